"""Check each stored video's health and limits, apart from its tracks.

A change of regions thus costs one reading of the videos, and outdates neither tracks nor models.
"""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.guard.readings import write_readings
from fusiontool.hotspot.guard.regions import region_inputs, regions_of
from fusiontool.hotspot.tasks.tracks import READINGS, reading_seconds
from fusiontool.hotspot.video.read import open_video
from fusiontool.hotspot.video.video import video_name
from fusiontool.runner import Batch, Draft, Locally, Recipe, Task
from fusiontool.runtime.hdf5 import create_hdf5
from fusiontool.runtime.parallel import thread_pool


def readings_recipe(config: HotspotConfig, video: Path) -> Recipe:
    name = video_name(video)
    values, masks = region_inputs(regions_of(config, name))
    outputs, keys = [f"{READINGS}/{name}.h5"], ("video", "frame_rate")
    return Recipe("hotspot classify", 2, config, outputs, keys, [video, *masks], values=values)


def guarding(config: HotspotConfig, videos: Mapping[str, Path]) -> Batch:
    tasks = [
        Task(
            name,
            partial(_write, config, path),
            reading_seconds(path),
            readings_recipe(config, path),
        )
        for name, path in videos.items()
    ]
    return Batch("Checking health and limits", tasks, Locally.IN_THREADS)


def _write(config: HotspotConfig, path: Path, draft: Draft) -> None:
    with (
        open_video(path, config.video, config.frame_rate) as video,
        create_hdf5(draft.path) as file,
        thread_pool(draft.cpus) as pool,
    ):
        write_readings(file, video, config, pool)
