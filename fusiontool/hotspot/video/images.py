"""A folder of numbered images, or the pages of one TIFF file."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager, suppress
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from fusiontool.hotspot.config import VideoConfig
from fusiontool.hotspot.video.batches import buffers, usual_type
from fusiontool.hotspot.video.video import Video, check_frame_shape, luminance
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.inputs import entries

TIFF_SUFFIXES = (".tif", ".tiff")
IMAGE_SUFFIXES = (".png", *TIFF_SUFFIXES, ".pgm", ".bmp", ".jpg", ".jpeg")
NUMBER = r"\d+(?:\.\d+)?"
RENAME = "Number the frames of each video from 0, in a folder of its own."


def has_pages(path: Path) -> bool:
    """Whether a file holds several frames. A damaged TIFF may, and its reader will say so."""
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return False
    from fusiontool.hotspot.video.tiffs import open_tiff

    with suppress(InputError), open_tiff(path, None) as frames:
        return len(frames) > 1
    return True


def frame_files(folder: Path) -> list[Path]:
    """The folder's series of numbered images, with 9 before 10. Lone images are left out."""
    return [path for series in _series(folder).values() for path in series]


def _series(folder: Path) -> dict[str, list[Path]]:
    series = defaultdict(list)
    for path in entries(folder):
        if path.suffix.lower() in IMAGE_SUFFIXES and re.search(r"\d", path.stem):
            series[re.sub(NUMBER, "#", path.name.lower())].append(path)
    return {
        name: sorted(paths, key=_numbers)
        for name, paths in series.items()
        if len(paths) > 1 and not (has_pages(paths[0]) and has_pages(paths[-1]))
    }


def _numbers(path: Path) -> list[Decimal]:
    return list(map(Decimal, re.findall(NUMBER, path.stem)))


@contextmanager
def open_images(path: Path, config: VideoConfig, frame_rate: float | None) -> Iterator[Video]:
    """Open a folder or a TIFF stack. Numbers missing from a folder are dropped frames."""
    with ExitStack() as stack:
        if path.is_dir():
            files, ticks = _frames_in(path)
            layout = f"a folder of {files[0].suffix} images"
            yield _video(path, layout, lambda k: _read(files[k], config.channel), ticks, frame_rate)
            return
        from fusiontool.hotspot.video.tiffs import open_tiff

        is_tiff = path.suffix.lower() in TIFF_SUFFIXES
        if not is_tiff or len(frames := stack.enter_context(open_tiff(path, config.channel))) == 1:
            raise InputError(f"{path} is a single image. Name the folder that holds the frames.")
        layout = "the pages of an image file"
        yield _video(path, layout, frames.read, np.arange(len(frames)), frame_rate)


def _video(
    path: Path,
    layout: str,
    read: Callable[[int], np.ndarray],
    ticks: np.ndarray,
    rate: float | None,
) -> Video:
    check_frame_shape(path, (first := read(0)).shape)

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
    times, clock = (ticks / rate, "frame_rate") if rate else (None, None)
    return Video(path, layout, len(ticks), first.shape, pixel_type, batches, times, clock)


def _frames_in(folder: Path) -> tuple[list[Path], np.ndarray]:
    """The files, and their distances from the first in frames."""
    series = _series(folder)
    if len(series) != 1:
        raise InputError(
            f"{folder} should hold one series of numbered images, but has: {listing(series)}."
        )
    (files,) = series.values()
    columns = zip(*map(_numbers, files), strict=True)
    counter = next((each for each in columns if all(a < b for a, b in pairwise(each))), None)
    as_integers = sorted(files, key=lambda path: list(map(int, re.findall(r"\d+", path.stem))))
    if counter is None or as_integers != files:
        raise InputError(
            f"{folder} mixes several series of images, or names such as {files[0].name} and "
            f"{files[-1].name} leave their order open. {RENAME}"
        )
    steps = np.diff(counter).astype(float)
    # Names that are times, and not counts, say nothing certain about dropped frames.
    if np.median(steps) != 1:
        return files, np.arange(len(files))
    for index in np.flatnonzero(steps > 1):
        if re.fullmatch(r"\d{3,}599* \d+00", f"{counter[index]} {counter[index + 1]}"):
            raise InputError(
                f"{files[index]} and {files[index + 1].name} may be times of day, or have frames "
                f"missing between them. {RENAME}"
            )
    return files, np.r_[0, np.cumsum(steps)]


def _read(path: Path, channel: int | None) -> np.ndarray:
    if path.suffix.lower() in TIFF_SUFFIXES:
        from fusiontool.hotspot.video.tiffs import open_tiff

        with open_tiff(path, channel) as frames:
            if len(frames) > 1:
                raise InputError(f"{path} has {len(frames)} pages, but lies among single frames.")
            return frames.read(0)
    if (image := cv2.imread(str(path), cv2.IMREAD_UNCHANGED)) is None:
        raise InputError(f"Cannot read {path} as an image.")
    return image if image.ndim == 2 else luminance(image[..., 2::-1])


def _describe(image: np.ndarray) -> str:
    return f"{image.shape[1]} x {image.shape[0]} pixels of {image.dtype}"
