"""Open an HDF5 video: find its frames, its time axis and its clock."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from fusiontool.hotspot.config import VideoConfig
from fusiontool.hotspot.video.batches import read_batches, usual_type
from fusiontool.hotspot.video.video import (
    LARGEST_SIDE,
    MOST_FRAMES,
    SMALLEST_SIDE,
    Video,
    check_frame_shape,
)
from fusiontool.runtime.errors import InputError, listing, suggestion
from fusiontool.runtime.hdf5 import is_open_for_writing, open_hdf5, reading, text_attribute
from fusiontool.runtime.names import match_column
from fusiontool.runtime.progress import log
from fusiontool.runtime.units import SECONDS_PER_UNIT, seconds_per, split_unit

CLOCK_NAMES = ("time", "times", "timestamps", "timestamp", "t")
OFFSET_ATTRIBUTE = "sensor_offset"
EDICAM_CLOCKS = {"W7XTime": 1e-9, "ETU": 1e-7}
MOST_VALUES_PROBED, PLACES_PROBED, CHUNKS_PROBED, ROWS_PROBED = 2**23, 24, 8, 32
# The time axis is in doubt if detail correlates this much more along the last axis than the first.
DOUBTFUL_CORRELATION = 0.1


class Stack(NamedTuple):
    dataset: h5py.Dataset
    time_last: bool

    @classmethod
    def of(
        cls, path: Path, dataset: h5py.Dataset, clock: Clock | None, config: VideoConfig
    ) -> Stack:
        stack = cls(dataset, _is_time_last(dataset, clock.stamps.size if clock else None, config))
        check_frame_shape(path, stack.frame_shape, "Set video.time_axis to first or last.")
        return stack

    @property
    def length(self) -> int:
        return self.dataset.shape[-1 if self.time_last else 0]

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.dataset.shape[:2] if self.time_last else self.dataset.shape[1:]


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
def open_stack(path: Path, config: VideoConfig) -> Iterator[Video]:
    def batches(pool: Executor) -> Iterator[np.ndarray]:
        with reading(path):
            yield from read_batches(stack.dataset, stack.time_last, pool, length)

    is_unfinished = is_open_for_writing(path)
    with open_hdf5(path, swmr=is_unfinished) as file:
        with reading(path):
            dataset = find_frames(path, file, config.dataset)
            if max(dataset.shape) > MOST_FRAMES or sorted(dataset.shape)[1] > LARGEST_SIDE:
                raise InputError(
                    f"{path} has a stack of {dataset.shape}. The limits are {MOST_FRAMES:,} "
                    f"frames, and sides of {SMALLEST_SIDE} to {LARGEST_SIDE} pixels."
                )
            clock = find_clock(candidates := clock_candidates(dataset, config))
            if clock is None and any(len(np.unique(stamps)) > 1 for stamps, _ in candidates):
                log.warning(
                    "%s: its times have no unit and are ignored. Set video.time_unit.", path
                )
            stack = Stack.of(path, dataset, clock, config)
            times, offset = clock.seconds() if clock else None, sensor_offset(dataset)
        length = stack.length
        if is_unfinished:
            log.warning("%s was not closed by its writer. It is read as far as it goes.", path)
            # A writer may have died between a frame and its stamp.
            length = length if times is None else min(length, _stamped_frames(times))
            times = None if times is None else times[:length]
        layout = f"{dataset.name} with time {'last' if stack.time_last else 'first'}"
        frames = (length, stack.frame_shape, usual_type(dataset.dtype), batches)
        yield Video(path, layout, *frames, times, clock.stamps.name if clock else None, offset)


def _stamped_frames(times: np.ndarray) -> int:
    """The number of frames before any last stamps that were made room for, but not written."""
    return int(np.flatnonzero(times >= np.fmax.accumulate(times))[-1]) + 1


def sensor_offset(frames: h5py.Dataset) -> tuple[int, int]:
    """Where the frames begin on the sensor, by a clip of `watch` or by EDICAM. Else (0, 0)."""
    if np.shape(stated := frames.attrs.get(OFFSET_ATTRIBUTE)) == (2,):
        return int(stated[0]), int(stated[1])
    settings = frames.file.get(f"/Settings{frames.parent.name}") if _is_edicam(frames) else None
    if not isinstance(settings, h5py.Group):
        return 0, 0
    x, y = (settings.get(key, settings.attrs.get(key, 0)) for key in ("X Start", "Y Start"))
    return int(np.ravel(x)[0]), int(np.ravel(y)[0])


def find_frames(path: Path, file: h5py.File, name: str | None) -> h5py.Dataset:
    stacks: dict[str, h5py.Dataset] = {}

    def collect(key: str, node: h5py.HLObject) -> None:
        if is_stack(node):
            stacks[key] = node

    if name is not None and is_stack(file.get(name)):
        return file[name]
    file.visititems(collect)
    if name is not None:
        raise InputError(f"{path} has no frame stack '{name}'. {suggestion(name, stacks)}")
    if not stacks:
        raise InputError(f"{path} holds no three-dimensional dataset of grey frames.")
    if len(stacks) > 1:
        raise InputError(f"{path} holds several stacks: {listing(stacks)}. Set video.dataset.")
    return stacks.popitem()[1]


def is_stack(node: object) -> bool:
    return isinstance(node, h5py.Dataset) and node.ndim == 3 and node.dtype.kind in "uif"


def _is_edicam(dataset: h5py.Dataset) -> bool:
    return dataset.name.startswith("/ROIP/") and dataset.name.endswith("Data")


def clock_candidates(
    frames: h5py.Dataset, config: VideoConfig
) -> list[tuple[h5py.Dataset, float | None]]:
    """The datasets that may hold the frames' times, each with its unit if that is known."""
    clocks: list[tuple[object, float | None]]
    if _is_edicam(frames):
        prefix = frames.name.removesuffix("Data")
        clocks = [(frames.file.get(prefix + name), unit) for name, unit in EDICAM_CLOCKS.items()]
    else:
        names = filter(None, (match_column(name, frames.parent) for name in CLOCK_NAMES))
        assumed = SECONDS_PER_UNIT[config.time_unit] if config.time_unit else None
        clocks = [(frames.parent[n], _stated_unit(frames.parent[n]) or assumed) for n in names]
    return [
        (c, unit)
        for c, unit in clocks
        if isinstance(c, h5py.Dataset) and c.dtype.kind in "uif" and c.size <= MOST_FRAMES
    ]


def find_clock(candidates: list[tuple[h5py.Dataset, float | None]]) -> Clock | None:
    for clock, unit in candidates:
        # An unused clock is all zeros, and one of unknown unit is no use.
        is_used = clock.size and np.ptp(stamps := np.ravel(clock)) != 0
        if is_used and (unit := unit or _unit_of(stamps)):
            return Clock(clock, unit)
    return None


def _stated_unit(clock: h5py.Dataset) -> float | None:
    return seconds_per(text_attribute(clock, "units")) or seconds_per(split_unit(clock.name)[1])


def _unit_of(stamps: np.ndarray) -> float | None:
    """Guess seconds per tick: integers of 19 digits are nanoseconds since 1970, floats seconds."""
    return 1e-9 if stamps[0] > 1e18 else 1.0 if stamps.dtype.kind == "f" else None


def _is_time_last(dataset: h5py.Dataset, stamps: int | None, config: VideoConfig) -> bool:
    """Whether time is the last axis. It is first by default, and a doubtful stack is refused."""
    first, middle, last = dataset.shape
    if config.time_axis is not None:
        return config.time_axis == "last"
    if dataset.maxshape.count(None) == 1 and dataset.maxshape[1] is not None:
        # The one axis along which the stack can grow.
        return dataset.maxshape[2] is None
    if _is_edicam(dataset) or (first != last and stamps in (first, last)):
        return _is_edicam(dataset) or stamps == last
    is_oddly_tall = first <= middle < 2 * first and middle > 2 * last
    if first >= SMALLEST_SIDE and (is_oddly_tall or _persists_along_last_axis(dataset)):
        raise InputError(
            f"{dataset.file.filename} may hold {first} frames of {last} x {middle} pixels or "
            f"{last} frames of {middle} x {first}. Set video.time_axis to first or last."
        )
    return False


def _persists_along_last_axis(dataset: h5py.Dataset) -> bool:
    """Whether fine detail correlates more along the last axis than along the first."""
    # A wall, its spots and the sensor's flaws stay from frame to frame, but not across a frame.
    if min(dataset.shape) < 4:
        return False
    is_small = dataset.size <= MOST_VALUES_PROBED
    steps = [1 if is_small else max(n // PLACES_PROBED, 1) for n in dataset.shape]
    bands = [slice(None)]
    if dataset.chunks and max(steps) > 1:
        # Each chunk that a probe touches is decompressed whole.
        steps[0] = max(dataset.shape[0] // CHUNKS_PROBED, 1)
        rows, height = dataset.shape[1], max(dataset.chunks[1], ROWS_PROBED)
        tops = {int(share * rows) // height * height for share in (0.3, 0.5, 0.7)}
        bands = [slice(top, top + height) for top in sorted(tops)]
    probes = (dataset[:: steps[0], band, :: steps[2]].astype(np.float32) for band in bands)
    # The middle axis is space either way, and differences along it are free of the overall light.
    differences = [np.diff(np.nan_to_num(p, posinf=0, neginf=0), axis=1) for p in probes]
    detail = np.concatenate(differences, axis=1, dtype=float)
    first, _, last = (size // 4 for size in detail.shape)
    along_first = np.mean(detail[first:] * detail[:-first])
    along_last = np.mean(detail[..., last:] * detail[..., :-last])
    return bool(along_last - along_first > DOUBTFUL_CORRELATION * np.mean(detail**2))
