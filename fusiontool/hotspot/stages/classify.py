"""`hotspot classify`: give every track a label and probabilities."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.events import event_table, with_labels
from fusiontool.hotspot.learning.examples import Examples
from fusiontool.hotspot.learning.scores import headline, score
from fusiontool.hotspot.reports.events import events_page
from fusiontool.hotspot.stages.extract import ensure_tracks, find_videos, named_inputs, tracks_path
from fusiontool.hotspot.stages.trained import TrainedModel
from fusiontool.hotspot.tracking.boxes import BOX_COLUMNS
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.runtime.outputs import prepare_outputs
from fusiontool.runtime.provenance import Provenance, current, recorded
from fusiontool.runtime.result import Result
from fusiontool.runtime.tables import frame_rows, write_table

SCORING_KEYS = ("seed", "train.unlabelled", "train.names")


def classify(config: HotspotConfig, force: bool = False, model: Path | None = None) -> Result:
    """Write `events.csv`, `boxes.csv` and `events.html`. Extracts what is not yet extracted.

    `model` is the folder of any trained model. By default it is this config's own. Videos that
    have labels are scored, unless the model was trained on their discharge.
    """
    outputs = [config.output / name for name in ("events.csv", "boxes.csv", "events.html")]
    events_path, boxes_path, page_path = outputs
    record_path = config.output / "classify.provenance.json"
    prepare_outputs(outputs, named_inputs(config))
    key = "classify.videos" if config.classify.videos else "videos"
    paths = find_videos(config.classify.videos or config.videos, key)
    trained = TrainedModel.find(config, model)
    config, labels = trained.card.applied_to(config), trained.unseen_labels(config, paths)
    extracted = ensure_tracks(config, paths)
    upstream = {"model": trained.record}
    upstream |= {f"tracks/{name}.h5": record for name, record in extracted.records.items()}
    files = [*trained.files, *([config.labels] if labels and config.labels else [])]
    record = Provenance.of(
        "hotspot classify", config, SCORING_KEYS if labels else (), files, upstream
    )
    if not force and (stored := current(record, record_path, *outputs)):
        return Result(outputs, stored.summary, True, extracted.failures)

    videos = [VideoTracks.read(tracks_path(config, name)) for name in extracted.records]
    videos = [trained.card.rescaled(video, config) for video in videos]
    for video in videos:
        trained.warn_of_other_rate(video.name, video.frame_rate)
    probabilities = trained.load(config).probabilities(videos)
    events = with_labels(event_table(videos), probabilities, trained.card.threshold)
    counts = events.value_counts(["video", "label"])
    summary: dict[str, Any] = {
        "videos": {v.name: {c: int(counts.get((v.name, c), 0)) for c in CLASSES} for v in videos}
    }
    outcomes = _outcomes(config, videos, labels, events)
    scores = None if outcomes is None else score(outcomes, config.seed)
    summary |= headline(scores, "scores") if scores else {}
    page = events_page(videos, events, outcomes, scores)
    with recorded(record_path, record.with_summary(summary)):
        write_table(events_path, list(events), frame_rows(events))
        write_table(boxes_path, [*BOX_COLUMNS, "label"], _boxes(videos, events))
        page.write(page_path, record)
    return Result(outputs, summary, failures=extracted.failures)


def _outcomes(
    config: HotspotConfig,
    videos: Sequence[VideoTracks],
    labels: dict[str, pd.DataFrame],
    events: pd.DataFrame,
) -> pd.DataFrame | None:
    if not (labelled := [video for video in videos if video.name in labels]):
        return None
    examples = Examples.for_scoring(labelled, labels, config)
    return examples.outcomes(examples.all_groups, events[events["video"].isin(labels)])


def _boxes(videos: Sequence[VideoTracks], events: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    for video in videos:
        labels = events[events["video"] == video.name].set_index("track")["label"]
        boxes = video.detections.sort_values(["frame", "track"]).assign(video=video.name)
        yield from frame_rows(boxes[BOX_COLUMNS].assign(label=boxes["track"].map(labels)))
