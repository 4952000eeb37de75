"""Open an HDF5 video: find its frames, its time axis and its clock."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from fusiontool.hotspot.config import VideoConfig
from fusiontool.hotspot.video.blocks import read_blocks
from fusiontool.runtime.errors import InputError, listing, suggestion
from fusiontool.runtime.hdf5 import open_hdf5, reading, seconds_per_unit
from fusiontool.runtime.names import match_name

SUFFIXES = (".h5", ".hdf5", ".hdf", ".nc")
SMALLEST_SIDE, LARGEST_SIDE = 16, 8192
CLOCK_NAMES = ("time", "times", "timestamps", "t")
EDICAM_CLOCKS = {"W7XTime": 1e-9, "ETU": 1e-7}


@dataclass(frozen=True)
class Video:
    """An open video. `times` are seconds from the first frame, or None without a clock."""

    path: Path
    dataset: h5py.Dataset
    time_last: bool
    times: np.ndarray | None

    @property
    def length(self) -> int:
        return self.dataset.shape[-1 if self.time_last else 0]

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.dataset.shape[:2] if self.time_last else self.dataset.shape[1:]

    def blocks(self, pool: Executor) -> Iterator[np.ndarray]:
        """Yield the video as arrays (frame, row, column). Each outlasts only the next one."""
        with reading(self.path):
            yield from read_blocks(self.dataset, self.time_last, pool)


class Clock(NamedTuple):
    stamps: h5py.Dataset
    unit: float

    def seconds(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """The times of some frames, from the first frame of all."""
        # Subtracting as integers keeps nanoseconds since 1970 exact.
        exact = np.float64 if self.stamps.dtype.kind == "f" else np.int64
        along = int(np.argmax(self.stamps.shape))
        first, some = (
            np.ravel(self.stamps[(*[slice(None)] * along, part)]).astype(exact)
            for part in (slice(1), slice(start, stop))
        )
        return (some - first[0]) * self.unit


@contextmanager
def open_video(path: Path, config: VideoConfig, frame_rate: float | None) -> Iterator[Video]:
    """`frame_rate` serves only if the file has no clock."""
    with open_hdf5(path) as file:
        with reading(path):
            dataset = find_frames(path, file, config.dataset)
            found = find_clock(clock_candidates(dataset))
            clock = None if found is None else found.seconds()
        time_last = is_time_last(dataset, clock, config)
        length = dataset.shape[-1 if time_last else 0]
        if clock is None and frame_rate is not None:
            clock = np.arange(length) / frame_rate
        video = Video(path, dataset, time_last, clock)
        _check(video)
        yield video


def find_frames(path: Path, file: h5py.File, name: str | None) -> h5py.Dataset:
    stacks: dict[str, h5py.Dataset] = {}

    def collect(key: str, node: h5py.HLObject) -> None:
        if _is_stack(node):
            stacks[key] = node

    if name is not None and _is_stack(file.get(name)):
        return file[name]
    file.visititems(collect)
    if name is not None:
        raise InputError(f"{path} has no frame stack '{name}'. {suggestion(name, stacks)}")
    if not stacks:
        raise InputError(f"{path} holds no three-dimensional dataset of grey frames.")
    if len(stacks) > 1:
        raise InputError(f"{path} holds several stacks: {listing(stacks)}. Set video.dataset.")
    return stacks.popitem()[1]


def _is_stack(node: object) -> bool:
    return isinstance(node, h5py.Dataset) and node.ndim == 3 and node.dtype.kind in "uif"


def _is_edicam(dataset: h5py.Dataset) -> bool:
    return dataset.name.startswith("/ROIP/") and dataset.name.endswith("Data")


def clock_candidates(frames: h5py.Dataset) -> list[tuple[h5py.Dataset, float | None]]:
    """The datasets that may hold the frames' times, each with its unit if its name tells."""
    clocks: list[tuple[object, float | None]]
    if _is_edicam(frames):
        prefix = frames.name.removesuffix("Data")
        clocks = [(frames.file.get(prefix + name), unit) for name, unit in EDICAM_CLOCKS.items()]
    else:
        names = filter(None, (match_name(name, frames.parent) for name in CLOCK_NAMES))
        clocks = [(frames.parent[name], None) for name in names]
    return [
        (c, unit) for c, unit in clocks if isinstance(c, h5py.Dataset) and c.dtype.kind in "uif"
    ]


def find_clock(candidates: list[tuple[h5py.Dataset, float | None]]) -> Clock | None:
    for clock, unit in candidates:
        # An unused clock is all zeros, and one of unknown unit is no use.
        is_used = clock.size and np.ptp(stamps := np.ravel(clock)) != 0
        if is_used and (unit := unit or seconds_per_unit(clock) or _unit_of(stamps)):
            return Clock(clock, unit)
    return None


def _unit_of(stamps: np.ndarray) -> float | None:
    """Floats are seconds, and integers of 19 digits are nanoseconds since 1970."""
    return 1e-9 if stamps[0] > 1e18 else 1.0 if stamps.dtype.kind == "f" else None


def is_time_last(dataset: h5py.Dataset, clock: np.ndarray | None, config: VideoConfig) -> bool:
    if config.time_axis is not None:
        return config.time_axis == "last"
    if dataset.maxshape.count(None) == 1 and dataset.maxshape[1] is not None:
        # The one axis along which the stack can grow.
        return dataset.maxshape[2] is None
    fits_last_only = clock is not None and dataset.shape[0] != len(clock) == dataset.shape[-1]
    first, middle, last = dataset.shape
    if (
        clock is None
        and not _is_edicam(dataset)
        and first <= middle < 2 * first
        and middle > 2 * last
    ):
        raise InputError(
            f"{dataset.file.filename} may hold {first} frames of {last} x {middle} pixels or "
            f"{last} frames of {middle} x {first}. Set video.time_axis to first or last."
        )
    return _is_edicam(dataset) or fits_last_only


def check_frame_shape(video: Video) -> None:
    rows, columns = video.frame_shape
    if min(rows, columns) < SMALLEST_SIDE or max(rows, columns) > LARGEST_SIDE:
        raise InputError(
            f"{video.path} would have frames of {columns} x {rows} pixels, but sides must be "
            f"{SMALLEST_SIDE} to {LARGEST_SIDE}. Check video.time_axis."
        )


def _check(video: Video) -> None:
    if not video.length:
        raise InputError(f"{video.path} has no frames.")
    check_frame_shape(video)
    if video.times is None:
        return
    if len(video.times) != video.length:
        raise InputError(
            f"{video.path} has {video.length} frames but {len(video.times)} time stamps."
        )
    if not (forward := np.diff(video.times) >= 0).all():
        raise InputError(
            f"The clock of {video.path} runs backwards at frame {forward.argmin() + 1}."
        )
