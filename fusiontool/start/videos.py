"""Describe videos, and propose a hotspot config for them."""

from pathlib import Path
from typing import Any

import numpy as np

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.tasks.tracks import videos_under
from fusiontool.hotspot.video.read import open_video
from fusiontool.hotspot.video.scale import Drops, brightest, frame_rate, full_scale
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.parallel import thread_pool
from fusiontool.runtime.progress import log
from fusiontool.start.starter import Setting, Survey

# The detector's default background suits frames of this width.
USUAL_WIDTH, SMALLEST_BACKGROUND = 1280, 48


def survey_videos(config: HotspotConfig) -> Survey:
    """Describe each video, and propose settings. It fails only if no video can be read."""
    paths, videos, failures = videos_under(config, "videos"), {}, dict[str, str]()
    for name, path in paths.items():
        try:
            videos[name] = _describe(path, config)
        except InputError as error:
            if len(failures) == len(paths) - 1:
                raise
            log.error("Error: %s", error)
            failures[name] = str(error)
    return Survey({"holds": "video", "videos": videos}, lambda: _settings(videos, config), failures)


def _describe(path: Path, config: HotspotConfig) -> dict[str, Any]:
    """Describe a video's size and timing, and its bit depth as judged by the first frames."""
    with (
        open_video(path, config.video, config.frame_rate) as video,
        thread_pool(config.jobs) as pool,
    ):
        top = max(map(brightest, next(video.batches(pool))))
    scale = full_scale(video.pixel_type, top, config.video.bit_depth)
    drops, is_float = Drops(), video.pixel_type.kind == "f"
    return {
        "frames": video.length,
        "width": video.frame_shape[1],
        "height": video.frame_shape[0],
        "type": video.pixel_type.name,
        "bit_depth": None if is_float else int(scale).bit_length(),
        "frame_rate": None if video.times is None else frame_rate(video.times),
        "dropped": None if video.times is None else sum(map(drops.before, video.times.tolist())),
        "offset": "{}, {}".format(*video.offset),
        "clock": video.clock,
        "layout": video.layout,
    }


def _settings(videos: dict[str, dict[str, Any]], config: HotspotConfig) -> list[Setting]:
    settings = []
    if any(video["clock"] is None for video in videos.values()):
        comment = "Set it: without a clock there are no seconds."
        settings.append(Setting("frame_rate", 100, comment, False))
    elif rates := [v["frame_rate"] for v in videos.values() if v["clock"] == "the playback rate"]:
        comment = "Set it if the movies are slowed down."
        settings.append(Setting("frame_rate", rates[0], comment, False))
    side = np.median([max(video["width"], video["height"]) for video in videos.values()])
    size = max(round(config.detect.background_size * side / USUAL_WIDTH), SMALLEST_BACKGROUND)
    is_small = bool(side < USUAL_WIDTH / 2)
    return [
        *settings,
        Setting("detect.threshold", config.detect.threshold, "In units of the noise.", False),
        Setting("detect.background_size", size, "Wider light is background, in pixels.", is_small),
        Setting("detect.mask", "mask.png", "Its black pixels are ignored.", False),
        Setting("classify.videos", "new", "Default: the videos above.", False),
        Setting("classify.clips", True, "Render each video with its events outlined.", False),
    ]
