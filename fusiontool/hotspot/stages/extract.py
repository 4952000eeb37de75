"""`hotspot extract`: find and track the bright events in each video."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import pandas as pd

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.labels.read import label_files
from fusiontool.hotspot.tracking.boxes import BOX_COLUMNS
from fusiontool.hotspot.tracking.extraction import extract_video
from fusiontool.hotspot.tracking.following import Observation, detection_pool
from fusiontool.hotspot.tracking.store import DETECTION, VideoTracks
from fusiontool.hotspot.video.read import find_videos, open_video
from fusiontool.hotspot.video.video import Video, video_name
from fusiontool.runtime.errors import FusiontoolError
from fusiontool.runtime.folder import stage
from fusiontool.runtime.outputs import prepare_outputs
from fusiontool.runtime.progress import log, progress
from fusiontool.runtime.provenance import (
    Provenance,
    create_hdf5,
    current,
    customised_keys,
    read_provenance,
    recorded,
    stamp,
)
from fusiontool.runtime.result import Result
from fusiontool.runtime.shards import Shard
from fusiontool.runtime.tables.write import write_frames
from fusiontool.runtime.tasks import Batch, Locally, Task, describe, run_tasks

EXTRACT_KEYS = (
    "video.dataset",
    "video.time_axis",
    "video.bit_depth",
    "frame_rate",
    "detect",
    "track",
)
# Models of format 1 refer to records without these keys, so they count only where they are set.
LATER_KEYS = {"train.crops", "video.time_unit", "video.offset"}
# Older tracks lack looks or the change channel, and are extracted anew. Models that were trained on
# them stay valid, so this is no revision of the record.
FIRST_CURRENT_FORMAT = 4
SECONDS_PER_VIDEO, BYTES_PER_SECOND = 0.3, 300e6
TRACK_COLUMNS = [*BOX_COLUMNS, "time", *(n for n in DETECTION.names or () if n not in BOX_COLUMNS)]

Observer = Callable[[Video], AbstractContextManager[Callable[[Observation], object] | None]]


@dataclass
class Extracted:
    """The records of the tracks files by video name, and why other videos have none."""

    records: dict[str, Provenance] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


@stage
def extract(config: HotspotConfig, force: bool = False, shard: Shard | None = None) -> Result:
    """Write `tracks/VIDEO.h5` for each of `videos`, and `tracks.csv` for all of them."""
    videos = videos_under(config, "videos" if config.videos else "classify.videos")
    table, record_path = config.output / "tracks.csv", config.output / "extract.provenance.json"
    prepare_outputs([table], named_inputs(config))
    if shard:
        return extract_all(config, videos, force, shard).shard_result(shard)
    extracted = ensure_tracks(config, videos, force)
    outputs = [config.output / "tracks", table]
    summary = {"videos": {name: record.summary for name, record in extracted.records.items()}}
    record = Provenance.of("hotspot extract", config, (), upstream=extracted.records)
    skipped = not force and _is_usable(current(record, record_path, table))
    if not skipped:
        with recorded(record_path, record.with_summary(summary)):
            write_frames(table, TRACK_COLUMNS, _tables(config, list(extracted.records)))
    return Result(outputs, summary, skipped, extracted.failures)


def videos_under(config: HotspotConfig, key: str) -> dict[str, Path]:
    """The videos of `videos` or `classify.videos`. The second defaults to the first."""
    skip = [config.output / name for name in ("maps", "clips")]
    if key == "classify.videos" and config.classify.videos:
        return find_videos(config.classify.videos, key, skip)
    return find_videos(config.videos, "videos", skip)


def all_videos(config: HotspotConfig) -> dict[str, Path]:
    both = config.model_copy(update={"videos": [*config.videos, *config.classify.videos]})
    return videos_under(both, "videos")


def named_inputs(config: HotspotConfig) -> list[Path]:
    """The files, apart from videos, that no stage may overwrite."""
    others = [path for path in (config.detect.mask, config.train.weights) if path]
    return [*config.labels, *label_files(config, required=False), *others]


def tracks_path(config: HotspotConfig, name: str) -> Path:
    return config.output / "tracks" / f"{name}.h5"


def tracks_record(config: HotspotConfig, video: Path) -> Provenance:
    return _record_of(config, [video, config.detect.mask] if config.detect.mask else [video])


def _record_of(config: HotspotConfig, files: list[Path]) -> Provenance:
    keys = [*EXTRACT_KEYS, *(LATER_KEYS & set(customised_keys(config)))]
    return Provenance.of("hotspot extract", config, keys, files)


def ensure_tracks(config: HotspotConfig, videos: dict[str, Path], force: bool = False) -> Extracted:
    """Extract the videos whose tracks are not current. A bad one does not stop the others."""
    batch = extract_all(config, videos, force, None)
    extracted = Extracted(failures=batch.failures)
    wanted = _record_of(config, [])
    for name in (name for name in videos if name not in batch.errors):
        stored = read_provenance(path := tracks_path(config, name))
        if stored is None or replace(wanted, inputs=stored.inputs).changes_since(stored):
            raise FusiontoolError(f"A run with other settings has just replaced {path}.")
        extracted.records[name] = stored
    return extracted


def extract_all(
    config: HotspotConfig, videos: dict[str, Path], force: bool, shard: Shard | None
) -> Batch:
    prepare_outputs([tracks_path(config, name) for name in videos], videos.values())
    run, is_done = partial(extract_one, config), partial(is_extracted, config)
    tasks = [
        Task(name, partial(run, path), partial(is_done, path), reading_seconds(path))
        for name, path in videos.items()
    ]
    return run_per_video("Extracting videos", tasks, config, Locally.IN_PROCESSES, force, shard)


def run_per_video(
    description: str,
    tasks: Sequence[Task],
    config: HotspotConfig,
    locally: Locally,
    force: bool,
    shard: Shard | None,
) -> Batch:
    """Names each video that fails. Where all of a whole run do, that is an error."""
    batch = run_tasks(
        description, tasks, config, locally, force=force, shard=shard, keep_going=True
    )
    errors = list(batch.errors.items())
    is_hopeless = len(errors) == len(tasks) and not shard
    for name, error in errors[: -1 if is_hopeless else None]:
        log.error("Error in %s: %s", name, describe(error))
    if is_hopeless:
        raise errors[-1][1]
    return batch


def is_extracted(config: HotspotConfig, video: Path) -> bool:
    target = tracks_path(config, video_name(video))
    # A video that cannot be read is its task's to report.
    is_there = target.exists() and os.access(video, os.R_OK)
    return is_there and _is_usable(current(tracks_record(config, video), target))


def reading_seconds(video: Path) -> float:
    size = video.stat().st_size if video.is_file() else BYTES_PER_SECOND
    return SECONDS_PER_VIDEO + size / BYTES_PER_SECOND


def _is_usable(stored: Provenance | None) -> bool:
    return stored is not None and stored.format_version >= FIRST_CURRENT_FORMAT


def extract_one(
    config: HotspotConfig, path: Path, cpus: int, observer: Observer | None = None
) -> None:
    """`observer` opens a function that gets each frame while it is extracted."""
    record, config = tracks_record(config, path), config.model_copy(update={"jobs": cpus})
    with (
        open_video(path, config.video, config.frame_rate) as video,
        create_hdf5(tracks_path(config, video.name)) as file,
        detection_pool(cpus) as pool,
        observer(video) if observer else nullcontext() as observe,
        progress(f"Extracting {video.name}", video.length) as advance,
    ):
        summary = extract_video(video, config, file, pool, advance, observe)
        stamp(file, record.with_summary(summary))
    if (shows := summary["shows"]) in ("black", "constant"):
        log.warning("%s is %s throughout: the camera showed nothing.", video.name, shows)
    if capped := summary["capped_frames"]:
        log.warning("%s: %d frames had more events than detect.max_per_frame.", video.name, capped)


def _tables(config: HotspotConfig, names: Sequence[str]) -> Iterator[pd.DataFrame]:
    for name in names:
        tracks = VideoTracks.read(tracks_path(config, name))
        table = tracks.detections.sort_values(["frame", "track"])
        yield table.assign(video=name, time=tracks.frames["time"].to_numpy()[table["frame"]])
