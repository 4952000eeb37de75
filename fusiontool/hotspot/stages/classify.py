"""`hotspot classify`: give every track a label and probabilities."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from urllib.parse import quote

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.findings import Findings
from fusiontool.hotspot.labels.coco import write_coco
from fusiontool.hotspot.labels.read import label_files
from fusiontool.hotspot.recurrence import SITE_COLUMNS
from fusiontool.hotspot.reports.events import events_page
from fusiontool.hotspot.reports.maps import draw_map
from fusiontool.hotspot.stages.extract import (
    named_inputs,
    tracks_record,
    videos_under,
)
from fusiontool.hotspot.stages.trained import TrainedModel
from fusiontool.hotspot.stages.verdicts import Judging
from fusiontool.hotspot.tracking.boxes import BOX_COLUMNS
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.hotspot.video.read import open_video
from fusiontool.runtime.folder import stage
from fusiontool.runtime.outputs import atomic, prepare_outputs, write_json
from fusiontool.runtime.parallel import SameThread, thread_pool
from fusiontool.runtime.progress import progress
from fusiontool.runtime.provenance import Provenance, current, read_provenance, recorded
from fusiontool.runtime.result import Result
from fusiontool.runtime.shards import Shard
from fusiontool.runtime.tables.write import write_frames

OUTPUT_KEYS = ("train.names", "classify.clips", "classify.coco")
SCORING_KEYS = ("seed", "train.unlabelled", "label_names")
ALWAYS_WRITTEN = ["events.csv", "boxes.csv", "recurrence.csv", "events.html"]
ONLINE_FILES = ["alarms.csv", "timing.json"]
REVISION = 1
SCORE_FILE, COCO_FILE = "scores.json", "boxes.coco.json"


@stage
def classify(
    config: HotspotConfig,
    force: bool = False,
    model: Path | None = None,
    online: bool = False,
    shard: Shard | None = None,
) -> Result:
    """Write `events.csv`, `boxes.csv`, `events.html` and the maps of where hot spots recur.

    It extracts what is not yet extracted. `model` is the folder of any trained model, by default
    this config's own. `online` also replays the videos causally, and writes `alarms.csv` and
    `timing.json`. Videos that have labels are scored in `scores.json`, unless the model was trained
    on their discharge.
    """
    paths = videos_under(config, "classify.videos")
    folder, record_path = config.output, config.output / "classify.provenance.json"
    clips = {name: folder / "clips" / f"{name}.mp4" for name in paths if config.classify.clips}
    every = [folder / name for name in (*_files(config, True, True), "maps")]
    prepare_outputs([*every, *clips.values()], [*named_inputs(config), *paths.values()])
    trained = TrainedModel.find(config, model)
    config, labels = trained.card.applied_to(config), trained.unseen_labels(config, paths)
    judging = Judging.of(config, trained, online)
    if shard:
        return judging.run(paths, force, shard).shard_result(shard)
    record_of = partial(_record, config, trained, bool(labels))
    outputs = [folder / name for name in _files(config, online, bool(labels))]
    # An online run does all that a plain one does.
    needed = (record_path, *outputs, *clips.values())
    readable = {name: path for name, path in paths.items() if os.access(path, os.R_OK)}
    replayed = current(record_of(readable, online=True), *needed)
    stored = replayed or current(record_of(readable, online), *needed)
    outputs += [folder / "clips"] if clips else []
    if stored and not force and readable == paths:
        return Result(outputs, stored.summary, skipped=True)

    failures = judging.run(paths, force).failures
    paths = {name: path for name, path in paths.items() if name not in failures}
    findings = Findings.of(config, labels, *judging.read(list(paths)))
    record = record_of(paths, online)
    maps = {found.camera: draw_map(found) for found in findings.maps if len(found.sites)}
    summary = {**findings.summary(), "maps": list(map(_map_file, maps))}
    page, earlier = events_page(findings, maps), read_provenance(record_path)
    # Alarms, scores or maps from other inputs would pass for this run's.
    kept = _files(config, online or bool(replayed), bool(labels))
    outdated = {*ONLINE_FILES, SCORE_FILE, COCO_FILE}.difference(kept)
    if earlier:
        outdated |= {f"maps/{Path(name).name}" for name in earlier.summary.get("maps", [])}
    with recorded(record_path, record.with_summary(summary), [folder / name for name in outdated]):
        _write(config, findings, maps, bool(labels))
        page.write(folder / "events.html", record)
        if clips:
            _write_clips(config, findings, paths, clips)
    return Result(outputs, summary, failures=failures)


def _files(config: HotspotConfig, online: bool, scored: bool) -> list[str]:
    optional = ONLINE_FILES * online + [SCORE_FILE] * scored + [COCO_FILE] * config.classify.coco
    return ALWAYS_WRITTEN + optional


def _map_file(camera: str) -> str:
    return f"maps/{quote(camera, safe=' ()')}.png"


def _record(
    config: HotspotConfig, trained: TrainedModel, scored: bool, paths: dict[str, Path], online: bool
) -> Provenance:
    keys = [*OUTPUT_KEYS, *(SCORING_KEYS if scored else ()), *(["alarm"] if online else ())]
    files = [*trained.files, *(label_files(config, required=False) if scored else [])]
    upstream = {f"tracks/{name}.h5": tracks_record(config, path) for name, path in paths.items()}
    command = "hotspot classify --online" if online else "hotspot classify"
    return Provenance.of(
        command, config, keys, files, {"model": trained.record, **upstream}, REVISION
    )


def _write(
    config: HotspotConfig, findings: Findings, maps: Mapping[str, bytes], scored: bool
) -> None:
    folder, events, videos = config.output, findings.events, findings.videos
    write_frames(folder / "events.csv", list(events), [events])
    write_frames(folder / "boxes.csv", [*BOX_COLUMNS, "label"], map(findings.boxes_of, videos))
    write_frames(folder / "recurrence.csv", SITE_COLUMNS, (found.sites for found in findings.maps))
    for camera, png in maps.items():
        prepare_outputs([target := folder / _map_file(camera)])
        with atomic(target) as draft:
            draft.write_bytes(png)
    if config.classify.coco:
        write_coco(
            folder / COCO_FILE, ((v.name, v.frame_shape, findings.boxes_of(v)) for v in videos)
        )
    if online := findings.online:
        write_frames(folder / "alarms.csv", list(online.alarms), [online.alarms])
        write_json(folder / "timing.json", online.timing)
    if scored:
        write_json(
            folder / SCORE_FILE, {"tracks": findings.scores, "alarms": online and online.scores}
        )


def _write_clips(
    config: HotspotConfig, findings: Findings, paths: Mapping[str, Path], clips: Mapping[str, Path]
) -> None:
    from fusiontool.hotspot.reports.clips import write_clip

    def render(tracks: VideoTracks, draft: Path) -> None:
        alarms = {}
        if online := findings.online:
            own = online.alarms[online.alarms["video"] == tracks.name]
            alarms = own.set_index("track")["frame"].to_dict()
        with open_video(paths[tracks.name], config.video, config.frame_rate) as video:
            frames = chain.from_iterable(video.blocks(SameThread()))
            write_clip(draft, frames, tracks, findings.labels_of(tracks), alarms, advance)

    with ExitStack() as stack:
        drafts = [stack.enter_context(atomic(clips[video.name])) for video in findings.videos]
        length = sum(len(video.frames) for video in findings.videos)
        advance = stack.enter_context(progress("Rendering clips", length))
        list(stack.enter_context(thread_pool(config.jobs)).map(render, findings.videos, drafts))
