"""Find a config's videos, and extract their tracks."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import cast

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.guard.regions import region_inputs
from fusiontool.hotspot.labels.read import label_files
from fusiontool.hotspot.tracking.extraction import extract_video
from fusiontool.hotspot.tracking.following import Observation, detection_pool
from fusiontool.hotspot.video.read import find_videos, open_video
from fusiontool.hotspot.video.video import Video, video_name
from fusiontool.runner import PRIVATE, Batch, Draft, Locally, Recipe, Stage, Summary, Task, ledger
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.hdf5 import create_hdf5
from fusiontool.runtime.progress import log, progress

TRACKS_KEYS = ("video", "frame_rate", "detect", "track", "train.crops")
TRACKS_REVISION = 3
# Each holds a file VIDEO.h5 for each video.
TRACKS = "tracks"
PREDICTIONS, REPLAYS, READINGS = (f"{PRIVATE}/{n}" for n in ("predictions", "replays", "readings"))
SECONDS_PER_VIDEO, BYTES_PER_SECOND = 0.3, 300e6

Observer = Callable[[Video], AbstractContextManager[Callable[[Observation], object] | None]]


def videos_under(config: HotspotConfig, key: str) -> dict[str, Path]:
    """The videos of `videos` or `classify.videos`. The second defaults to the first."""
    skip = [config.output / name for name in ("maps", "clips")]
    if key == "classify.videos" and config.classify.videos:
        return find_videos(config.classify.videos, key, skip)
    return find_videos(config.videos, "videos", skip)


def all_videos(config: HotspotConfig) -> dict[str, Path]:
    both = config.model_copy(update={"videos": [*config.videos, *config.classify.videos]})
    return videos_under(both, "videos")


def tracks_recipe(config: HotspotConfig, video: Path, folder: str = TRACKS) -> Recipe:
    name = f"{folder}/{video_name(video)}.h5"
    return Recipe("hotspot extract", TRACKS_REVISION, config, [name], TRACKS_KEYS, [video])


def table_recipe(config: HotspotConfig) -> Recipe:
    values, masks = region_inputs(config.regions)
    return Recipe("hotspot extract", 2, config, ["tracks.csv"], inputs=masks, values=values)


def extraction(config: HotspotConfig, videos: Mapping[str, Path], folder: str = TRACKS) -> Batch:
    tasks = [
        Task(
            name,
            partial(write_tracks, config, path, None),
            reading_seconds(path),
            tracks_recipe(config, path, folder),
        )
        for name, path in videos.items()
    ]
    return Batch("Extracting videos", tasks, Locally.IN_PROCESSES)


def reading_seconds(video: Path) -> float:
    size = video.stat().st_size if video.is_file() else BYTES_PER_SECOND
    return SECONDS_PER_VIDEO + size / BYTES_PER_SECOND


def write_tracks(
    config: HotspotConfig, path: Path, observer: Observer | None, draft: Draft
) -> Summary:
    """Extract one video. An `observer` opens a function that gets each frame on the way."""
    config = config.model_copy(update={"jobs": draft.cpus})
    with (
        open_video(path, config.video, config.frame_rate) as video,
        create_hdf5(draft.path) as file,
        detection_pool(draft.cpus) as pool,
        observer(video) if observer else nullcontext() as observe,
        progress(f"Extracting {video.name}", video.length) as advance,
    ):
        summary = extract_video(video, config, file, pool, advance, observe)
    if (shows := summary["shows"]) in ("black", "constant"):
        log.warning("%s is %s throughout: the camera showed nothing.", video.name, shows)
    if capped := summary["capped_frames"]:
        log.warning("%s: %d frames had more events than detect.max_per_frame.", video.name, capped)
    return summary


class VideoStage(Stage):
    """A stage that extracts videos, and so keeps `tracks` in step with the config."""

    def leftovers(self) -> Iterator[Recipe]:
        config = cast(HotspotConfig, self.recipe.config)

        def recipe(name: str, verb: str = "extract") -> Recipe:
            return Recipe(f"hotspot {verb}", 0, config, [name])

        # Videos that cannot be found may only be on a disk that is not mounted.
        with suppress(InputError):
            # A linked folder may serve other configs too.
            found = config.output.glob(f"{TRACKS}/*.h5")
            stems = {path.stem for path in found if not path.parent.is_symlink()}
            for name in sorted(stems - all_videos(config).keys()):
                yield recipe(f"{TRACKS}/{name}.h5")
                for folder in (PREDICTIONS, REPLAYS, READINGS):
                    yield recipe(f"{folder}/{name}.h5", "classify")
        table = table_recipe(config)
        if (record := ledger.stored(table)) and table.path not in label_files(config, False):
            now = {name: ledger.stored(recipe(name)) for name in record.upstream}
            if {name: found and found.content for name, found in now.items()} != record.upstream:
                yield table
