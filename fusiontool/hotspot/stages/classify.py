"""`hotspot classify`: give every track a label and probabilities."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.events import event_table, with_labels
from fusiontool.hotspot.findings import Findings
from fusiontool.hotspot.live.monitor import LiveModel
from fusiontool.hotspot.live.replay import Replay
from fusiontool.hotspot.reports.events import events_page
from fusiontool.hotspot.stages.extract import (
    ensure_tracks,
    find_videos,
    named_inputs,
    tracks_record,
)
from fusiontool.hotspot.stages.trained import TrainedModel
from fusiontool.hotspot.tracking.boxes import BOX_COLUMNS
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.runtime.outputs import prepare_outputs, write_json
from fusiontool.runtime.provenance import Provenance, current, recorded
from fusiontool.runtime.result import Result
from fusiontool.runtime.tables import frame_rows, write_table

SCORING_KEYS = ("seed", "train.unlabelled", "train.names")


def classify(
    config: HotspotConfig, force: bool = False, model: Path | None = None, online: bool = False
) -> Result:
    """Write `events.csv`, `boxes.csv` and `events.html`. Extracts what is not yet extracted.

    `model` is the folder of any trained model. By default it is this config's own. `online` also
    replays the videos causally, and writes `alarms.csv` and `timing.json`. Videos that have labels
    are scored in `scores.json`, unless the model was trained on their discharge.
    """
    key = "classify.videos" if config.classify.videos else "videos"
    paths = find_videos(config.classify.videos or config.videos, key)
    folder, record_path = config.output, config.output / "classify.provenance.json"
    prepare_outputs([folder / name for name in _files(True, True)], named_inputs(config))
    trained = TrainedModel.find(config, model)
    config, labels = trained.card.applied_to(config), trained.unseen_labels(config, paths)
    record_of = partial(_record, config, trained, bool(labels))
    outputs = [folder / name for name in _files(online, bool(labels))]
    # An online run does all that a plain one does.
    replayed = current(record_of(paths, online=True), record_path, *outputs)
    stored = replayed or current(record_of(paths, online), record_path, *outputs)
    if stored and not force:
        return Result(outputs, stored.summary, skipped=True)

    findings, failures = _find(config, trained, paths, labels, online)
    record = record_of({name: paths[name] for name in paths if name not in failures}, online)
    summary, page = findings.summary(), events_page(findings)
    with recorded(record_path, record.with_summary(summary)):
        # Alarms or scores from other inputs would pass for this run's.
        for name in {*_files(True, True)} - {*_files(online or bool(replayed), bool(labels))}:
            (folder / name).unlink(missing_ok=True)
        _write(folder, findings, bool(labels))
        page.write(folder / "events.html", record)
    return Result(outputs, summary, failures=failures)


def _files(online: bool, scored: bool) -> list[str]:
    names = ["events.csv", "boxes.csv", "events.html"]
    return names + ["alarms.csv", "timing.json"] * online + ["scores.json"] * scored


def _record(
    config: HotspotConfig, trained: TrainedModel, scored: bool, paths: dict[str, Path], online: bool
) -> Provenance:
    keys = [*(SCORING_KEYS if scored else ()), *(["alarm"] if online else ())]
    files = [*trained.files, *([config.labels] if scored and config.labels else [])]
    upstream = {f"tracks/{name}.h5": tracks_record(config, path) for name, path in paths.items()}
    command = "hotspot classify --online" if online else "hotspot classify"
    return Provenance.of(command, config, keys, files, {"model": trained.record, **upstream})


def _find(
    config: HotspotConfig,
    trained: TrainedModel,
    paths: dict[str, Path],
    labels: dict[str, pd.DataFrame],
    online: bool,
) -> tuple[Findings, dict[str, str]]:
    """Also returns why some videos could not be read. One pass serves tracks and alarms."""
    model = trained.load(config)
    replay = Replay(LiveModel(model, config)) if online else None
    if replay:
        extracted = ensure_tracks(config, paths, force=True, observer=replay.observer)
    else:
        extracted = ensure_tracks(config, paths)
    videos = [trained.read_tracks(config, name) for name in extracted.records]
    events = with_labels(event_table(videos), model.probabilities(videos), model.card.threshold)
    return Findings.of(config, videos, events, labels, replay), extracted.failures


def _write(folder: Path, findings: Findings, scored: bool) -> None:
    events = findings.events
    write_table(folder / "events.csv", list(events), frame_rows(events))
    write_table(folder / "boxes.csv", [*BOX_COLUMNS, "label"], _boxes(findings.videos, events))
    if online := findings.online:
        write_table(folder / "alarms.csv", list(online.alarms), frame_rows(online.alarms))
        write_json(folder / "timing.json", online.timing)
    if scored:
        write_json(
            folder / "scores.json", {"tracks": findings.scores, "alarms": online and online.scores}
        )


def _boxes(videos: Sequence[VideoTracks], events: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    for video in videos:
        labels = events[events["video"] == video.name].set_index("track")["label"]
        boxes = video.detections.sort_values(["frame", "track"]).assign(video=video.name)
        yield from frame_rows(boxes[BOX_COLUMNS].assign(label=boxes["track"].map(labels)))
