"""Find videos, and open each with the reader for its container."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from fusiontool.hotspot.config import VideoConfig
from fusiontool.hotspot.video.arrays import mapped_stack, open_array
from fusiontool.hotspot.video.images import IMAGE_SUFFIXES, frame_files, has_pages, open_images
from fusiontool.hotspot.video.stack import is_stack, open_stack
from fusiontool.hotspot.video.video import Video, video_name
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.hdf5 import nodes, open_hdf5, reading
from fusiontool.runtime.inputs import entries, matches
from fusiontool.runtime.progress import log

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".nc", ".cdf", ".mat")
MOVIE_SUFFIXES = (".mp4", ".avi", ".gif", ".mov", ".mkv", ".cine")
SUFFIXES = (*HDF5_SUFFIXES, *MOVIE_SUFFIXES, *IMAGE_SUFFIXES, ".npy")
# Beside videos, such files often hold a mask or a calibration.
SELDOM_VIDEOS = (".npy", ".mat", ".cdf")
MOST_IMAGES_PER_VIDEO = 8


def find_videos(patterns: Sequence[Path], key: str, skip: Collection[Path] = ()) -> dict[str, Path]:
    """Each video's file or folder of images, by name. Folders and globs pass over `skip`."""
    if not patterns:
        raise InputError(f"'{key}' is missing: it names the videos.")
    videos: dict[str, Path] = {}
    for pattern in patterns:
        if not (found := _videos_at(pattern, skip)):
            if pattern.is_dir():
                raise InputError(f"{key}: the folder {pattern} holds no {listing(SUFFIXES)} video.")
            raise InputError(f"{key}: no file found at {pattern}.")
        for path in found:
            if (other := videos.setdefault(video_name(path), path)) != path:
                raise InputError(f"{key}: {other} and {path} have the same name.")
    return videos


def _videos_at(pattern: Path, skip: Collection[Path]) -> list[Path]:
    if pattern.is_file():
        return [pattern]
    is_folder = pattern.is_dir()
    paths = [path for path in (entries if is_folder else matches)(pattern) if path not in skip]
    videos = [path for path in paths if path.is_dir() and frame_files(path)]
    images = defaultdict(set)
    for path in filter(Path.is_file, paths):
        suffix = path.suffix.lower()
        if suffix in IMAGE_SUFFIXES:
            images[path.parent].add(path)
        elif suffix in SELDOM_VIDEOS and is_folder:
            videos += [path] * _holds_stack(path)
        elif suffix in SUFFIXES or not (is_folder or suffix in (".json", ".csv")):
            videos.append(path)
    for folder, found in images.items():
        frames = set(frame_files(folder))
        videos += filter(has_pages, found - frames)
        # A few images beside videos are plots or thumbnails, and a video beside many is a preview.
        if is_folder and len(frames) > MOST_IMAGES_PER_VIDEO * len(videos):
            if videos:
                log.warning("%s is read as one video, without %s.", folder, listing(videos))
            return [folder]
        if not is_folder and found & frames:
            if not found >= frames:
                raise InputError(f"{pattern} is a part of the images in {folder}. Name the folder.")
            videos.append(folder)
    stacks = {path.with_suffix("") for path in videos if path.suffix.lower() in HDF5_SUFFIXES}
    movies = [path for path in videos if path.suffix.lower() in MOVIE_SUFFIXES]
    previews = {path for path in movies if path.with_suffix("") in stacks}
    # An array that begins with another video's name was as a rule made from it.
    usual = {video_name(path) for path in videos if path.suffix.lower() not in SELDOM_VIDEOS}
    seldom = [path for path in videos if is_folder and path.suffix.lower() in SELDOM_VIDEOS]
    previews |= {p for p in seldom if any(re.match(rf"{re.escape(n)}[._-]", p.name) for n in usual)}
    return sorted(set(videos) - previews)


def _holds_stack(path: Path) -> bool:
    with suppress(InputError):
        if path.suffix.lower() == ".npy":
            return min(mapped_stack(path).shape) > 4
        with open_hdf5(path) as file, reading(path):
            return any(is_stack(node) for _, node in nodes(file))
    return False


@contextmanager
def open_video(path: Path, config: VideoConfig, frame_rate: float | None) -> Iterator[Video]:
    """Open any video. `frame_rate` serves without a clock, and overrides a movie's own rate."""
    with ExitStack() as stack:
        if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
            video = stack.enter_context(open_images(path, config, frame_rate))
        elif path.suffix.lower() == ".npy":
            video = open_array(path, config)
        elif path.suffix.lower() in MOVIE_SUFFIXES:
            from fusiontool.hotspot.video.movies import open_movie

            video = open_movie(path, frame_rate)
        else:
            video = stack.enter_context(open_stack(path, config))
        if video.times is None and frame_rate is not None:
            video = replace(video, times=np.arange(video.length) / frame_rate, clock="frame_rate")
        _check(video)
        times = None if video.times is None else _without_ties(video.times)
        yield replace(video, times=times, offset=config.offset or video.offset)


def _without_ties(times: np.ndarray) -> np.ndarray:
    """Spread the frames that share a time stamp over the time until the next one."""
    ticks, firsts = np.unique(times, return_index=True)
    if len(ticks) in (1, len(times)):
        return times
    step = np.median(np.diff(ticks) / np.diff(firsts))
    end = ticks[-1] + step * (len(times) - firsts[-1])
    return np.interp(np.arange(len(times)), [*firsts, len(times)], [*ticks, end])


def _check(video: Video) -> None:
    if not video.length:
        raise InputError(f"{video.path} has no frames.")
    if video.times is None:
        return
    if len(video.times) != video.length:
        raise InputError(
            f"{video.path} has {video.length} frames but {len(video.times)} time stamps."
        )
    if not (is_given := np.isfinite(video.times)).all():
        raise InputError(f"The clock of {video.path} has no time for frame {is_given.argmin()}.")
    if not (forward := np.diff(video.times) >= 0).all():
        raise InputError(
            f"The clock of {video.path} runs backwards at frame {forward.argmin() + 1}."
        )
