"""A folder of numbered images, or the pages of one TIFF file."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from functools import partial
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from fusiontool.hotspot.video.batches import buffers, usual_type
from fusiontool.hotspot.video.video import Video, check_frame_shape
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.inputs import entries

IMAGE_SUFFIXES = (".png", ".tif", ".tiff", ".pgm", ".bmp", ".jpg", ".jpeg")


def has_pages(path: Path) -> bool:
    return path.suffix.lower() in (".tif", ".tiff") and cv2.imcount(str(path)) > 1


def frame_files(folder: Path) -> list[Path]:
    """The folder's series of numbered images, with 9 before 10. Lone images are left out."""
    return [path for series in _series(folder).values() for path in series]


def _series(folder: Path) -> dict[str, list[Path]]:
    series = defaultdict(list)
    for path in entries(folder):
        if path.suffix.lower() in IMAGE_SUFFIXES and re.search(r"\d", path.stem):
            series[re.sub(r"\d+", "#", path.name.lower())].append(path)
    return {
        name: [path for _, path in sorted(zip(_numbers(paths), paths, strict=True))]
        for name, paths in series.items()
        if len(paths) > 1 and not has_pages(paths[0])
    }


def _numbers(series: list[Path]) -> list[tuple[int, ...]]:
    """The numbers in each name, for sorting."""
    # Digits after a point are decimals (0.15 < 0.2), unless a trailing 0 shows a count (7.10).
    columns = []
    found = (re.findall(r"((?<=\d)\.)?(\d+)", path.stem) for path in series)
    for column in zip(*found, strict=True):
        points, digits = zip(*column, strict=True)
        is_fraction = all(points) and not any(len(d) > 1 and d.endswith("0") for d in digits)
        width = max(map(len, digits)) if is_fraction else 0
        columns.append([int(each.ljust(width, "0")) for each in digits])
    return list(zip(*columns, strict=True))


def open_images(path: Path, frame_rate: float | None) -> Video:
    """Open a folder or a multi-page file. Numbers missing from a folder are dropped frames."""
    read: Callable[[int], np.ndarray]
    if path.is_dir():
        files, ticks = _frames_in(path)
        layout, read = f"a folder of {files[0].suffix} images", lambda k: _read(files[k], 0)
    else:
        ticks = np.arange(max(cv2.imcount(str(path)), 1))
        layout, read = "the pages of an image file", partial(_read, path)
    first = read(0)
    if len(ticks) == 1:
        raise InputError(f"{path} is a single image. Name the folder that holds the frames.")
    check_frame_shape(path, first.shape)

    def batches(pool: Executor) -> Iterator[np.ndarray]:
        def fill(index: int, frame: np.ndarray) -> None:
            image = read(index)
            if (image.shape, image.dtype) != (first.shape, first.dtype):
                raise InputError(
                    f"Frame {index} of {path} has {_describe(image)}, but the first has "
                    f"{_describe(first)}."
                )
            frame[:] = image

        for start, batch in buffers(len(ticks), first.shape, pixel_type):
            list(pool.map(fill, range(start, start + len(batch)), batch))
            yield batch

    pixel_type = usual_type(first.dtype)
    times, clock = (ticks / frame_rate, "frame_rate") if frame_rate else (None, None)
    return Video(path, layout, len(ticks), first.shape, pixel_type, batches, times, clock)


def _frames_in(folder: Path) -> tuple[list[Path], np.ndarray]:
    """The files, and their distances from the first in frames."""
    series = _series(folder)
    if len(series) != 1:
        raise InputError(
            f"{folder} should hold one series of numbered images, but has: {listing(series)}."
        )
    (files,) = series.values()
    numbers = np.array(_numbers(files), dtype=object)
    varying = [column for column in numbers.T if len(set(column)) > 1]
    counters = [column for column in varying if (np.diff(column) > 0).all()]
    # cam1_001 to cam2_300 are two series, but 0.98 to 1.02 and 105959 to 110000 are one each.
    if not varying or (not counters and _counter_restarts(varying)):
        raise InputError(
            f"{folder} mixes several series of images, such as {files[0].name} and "
            f"{files[-1].name}. Give each video a folder of its own."
        )
    counter = counters[0] if counters else range(len(files))
    steps = np.array([_step(*pair) for pair in pairwise(counter)], float)
    # Names that are times, and not counts, say nothing certain about dropped frames.
    steps = steps if np.median(steps) == 1 else np.ones_like(steps)
    return files, np.r_[0, np.cumsum(steps)]


def _step(number: int, following: int) -> int:
    """The difference of two frame numbers. It is 1 for a time of day like 105959 to 110000."""
    last_of_minute = re.search(r"\d{3}(599*)$", str(number))
    is_new_minute = last_of_minute and str(following).endswith("0" * len(last_of_minute[1]))
    return 1 if is_new_minute else following - number


def _counter_restarts(varying: list[np.ndarray]) -> bool:
    """Whether the last number starts anew from the same value for each of the others."""
    starts = np.r_[0, np.flatnonzero(np.diff(varying[-1]) <= 0) + 1]
    return len(set(varying[-1][starts])) == 1


def _read(path: Path, page: int) -> np.ndarray:
    _, pages = cv2.imreadmulti(str(path), page, 1, flags=cv2.IMREAD_UNCHANGED)
    if not pages:
        raise InputError(f"Cannot read {path} as an image.")
    image = pages[0]
    return image if image.ndim == 2 else cv2.cvtColor(image[..., :3], cv2.COLOR_BGR2GRAY)


def _describe(image: np.ndarray) -> str:
    return f"{image.shape[1]} x {image.shape[0]} pixels of {image.dtype}"
