"""Open an HDF5 video: find its frames and their axes, and decode them."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from fusiontool.hotspot.config import VideoConfig
from fusiontool.hotspot.video.axes import require_time_first
from fusiontool.hotspot.video.batches import read_batches, read_frame, transposed, usual_type
from fusiontool.hotspot.video.clocks import Clock, clock_candidates, find_clock
from fusiontool.hotspot.video.video import (
    LARGEST_SIDE,
    MOST_FRAMES,
    SMALLEST_SIDE,
    Video,
    check_frame_shape,
)
from fusiontool.hotspot.video.w7x import Placement, is_edicam, placement
from fusiontool.runtime.coding import Coding
from fusiontool.runtime.errors import InputError, listing, suggestion
from fusiontool.runtime.hdf5 import (
    is_open_for_writing,
    member,
    nodes,
    open_hdf5,
    reading,
    require_sources,
)
from fusiontool.runtime.progress import log

OFFSET_ATTRIBUTE = "sensor_offset"


class Stack(NamedTuple):
    """A dataset of frames. It `is_transposed` if a frame's first axis is x.

    `offset` is where the frames begin on the sensor.
    """

    dataset: h5py.Dataset
    time_last: bool
    is_transposed: bool
    offset: tuple[int, int]
    coding: Coding

    @classmethod
    def of(
        cls, path: Path, dataset: h5py.Dataset, clock: Clock | None, config: VideoConfig
    ) -> Stack:
        time_last = _is_time_last(dataset, clock.stamps.size if clock else None, config)
        offset, has_x_first = placement(dataset) if is_edicam(dataset) else Placement()
        if np.shape(stated := dataset.attrs.get(OFFSET_ATTRIBUTE)) == (2,):
            offset = int(stated[0]), int(stated[1])
        # MATLAB stores the axes of every array in reverse.
        has_x_first |= "MATLAB_class" in dataset.attrs
        is_transposed = has_x_first if config.transpose is None else config.transpose
        stack = cls(dataset, time_last, is_transposed, offset, Coding.of_dataset(dataset))
        check_frame_shape(path, stack.frame_shape, "Set video.time_axis to first or last.")
        return stack

    @property
    def length(self) -> int:
        return self.dataset.shape[-1 if self.time_last else 0]

    @property
    def frame_shape(self) -> tuple[int, int]:
        shape = self.dataset.shape[:2] if self.time_last else self.dataset.shape[1:]
        return shape[::-1] if self.is_transposed else shape

    @property
    def pixel_type(self) -> np.dtype:
        return self._decoded(np.zeros((0, 1, 1), usual_type(self.dataset.dtype))).dtype

    def batches(self, pool: Executor, length: int) -> Iterator[np.ndarray]:
        return map(self._decoded, read_batches(self.dataset, self.time_last, pool, length))

    def frame(self, index: int) -> np.ndarray:
        return self._decoded(read_frame(self.dataset, index, self.time_last)[None])[0]

    def _decoded(self, frames: np.ndarray) -> np.ndarray:
        coding = self.coding
        if coding.is_unsigned and coding.type == np.int16 and not coding.numbers:
            frames = frames.view(np.uint16)
        elif coding.is_stated or (coding.unwritten and coding.type.kind == "f"):
            frames = coding.decode(frames, np.float32)
        elif coding.unwritten:
            # The default fill of counts is also their saturation, so only whole frames are blank.
            for index in np.flatnonzero(frames[:, 0, 0] == coding.unwritten):
                frames[index] *= (frames[index] != coding.unwritten).any()
        return transposed(frames) if self.is_transposed else frames


@contextmanager
def open_stack(path: Path, config: VideoConfig) -> Iterator[Video]:
    def batches(pool: Executor) -> Iterator[np.ndarray]:
        with reading(path):
            yield from stack.batches(pool, length)

    is_unfinished = is_open_for_writing(path)
    with open_hdf5(path, swmr=is_unfinished) as file:
        with reading(path):
            dataset, home = find_frames(path, file, config.dataset)
            if max(dataset.shape) > MOST_FRAMES or sorted(dataset.shape)[1] > LARGEST_SIDE:
                raise InputError(
                    f"{path} has a stack of {dataset.shape}. The limits are {MOST_FRAMES:,} "
                    f"frames, and sides of {SMALLEST_SIDE} to {LARGEST_SIDE} pixels."
                )
            require_sources(dataset)
            clock = find_clock(candidates := clock_candidates(dataset, home, config))
            if clock is None and any(len(np.unique(stamps)) > 1 for stamps, _ in candidates):
                log.warning(
                    "%s: its times have no unit and are ignored. Set video.time_unit.", path
                )
            stack, times = Stack.of(path, dataset, clock, config), clock and clock.seconds()
        length = stack.length
        if is_unfinished:
            log.warning("%s was not closed by its writer. It is read as far as it goes.", path)
            # A writer may have died between a frame and its stamp.
            length = length if times is None else min(length, _stamped_frames(times))
            times = None if times is None else times[:length]
        if {"valid_max", "valid_range"} & set(stack.coding.numbers):
            log.warning("%s: pixels above its valid range count as missing, and not as hot.", path)
        if clock and times is not None:
            clock.check_steps(np.diff(times))
        layout = f"{dataset.name} with time {'last' if stack.time_last else 'first'}"
        layout += ", transposed" * stack.is_transposed
        frames = (length, stack.frame_shape, stack.pixel_type, batches)
        yield Video(path, layout, *frames, times, clock and clock.stamps.name, stack.offset)


def _stamped_frames(times: np.ndarray) -> int:
    """The number of frames before any last stamps that were made room for, but not written."""
    return int(np.flatnonzero(times >= np.fmax.accumulate(times))[-1]) + 1


def find_frames(path: Path, file: h5py.File, name: str | None) -> tuple[h5py.Dataset, h5py.Group]:
    """The frames, and the group that holds them or the link to them."""
    if name is None or not is_stack(member(file, name)):
        stacks, lost = [], []
        for key, node in nodes(file):
            stacks += [key] * is_stack(node)
            lost += [key] * (node is None)
        if name is not None:
            raise InputError(f"{path} has no frame stack '{name}'. {suggestion(name, stacks)}")
        if not stacks:
            for key in lost:
                member(file, key)
            raise InputError(f"{path} holds no three-dimensional dataset of grey frames.")
        if len(stacks) > 1:
            raise InputError(f"{path} holds several stacks: {listing(stacks)}. Set video.dataset.")
        name = stacks[0]
    return file[name], file[name.rpartition("/")[0] or "/"]


def is_stack(node: object) -> bool:
    return isinstance(node, h5py.Dataset) and node.ndim == 3 and node.dtype.kind in "uif"


def _is_time_last(dataset: h5py.Dataset, stamps: int | None, config: VideoConfig) -> bool:
    """Whether time is the last axis. It is first by default, and a doubtful stack is refused."""
    first, _, last = dataset.shape
    if config.time_axis is not None:
        return config.time_axis == "last"
    if dataset.maxshape.count(None) == 1 and dataset.maxshape[1] is not None:
        # The one axis along which the stack can grow.
        return dataset.maxshape[2] is None
    if is_edicam(dataset) or (first != last and stamps in (first, last)):
        return is_edicam(dataset) or stamps == last
    require_time_first(dataset.file.filename, dataset, dataset.chunks)
    return False
