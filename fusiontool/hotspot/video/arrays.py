"""A stack of frames that NumPy saved as `.npy`."""

from collections.abc import Iterator
from concurrent.futures import Executor
from pathlib import Path

import numpy as np

from fusiontool.hotspot.config import VideoConfig
from fusiontool.hotspot.video.axes import require_time_first
from fusiontool.hotspot.video.batches import buffers, usual_type
from fusiontool.hotspot.video.video import Video, check_frame_shape
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.formats import refuse_known_format


def open_array(path: Path, config: VideoConfig) -> Video:
    def frames() -> np.ndarray:
        stack = mapped_stack(path)
        stack = np.moveaxis(stack, -1, 0) if config.time_axis == "last" else stack
        return stack.swapaxes(1, 2) if config.transpose else stack

    if config.time_axis is None:
        require_time_first(path, mapped_stack(path), None)
    (length, rows, columns), pixel_type = frames().shape, usual_type(frames().dtype)
    check_frame_shape(path, shape := (rows, columns), "Set video.time_axis to first or last.")

    def batches(_: Executor) -> Iterator[np.ndarray]:
        for start, batch in buffers(length, shape, pixel_type):
            # Mapped anew each time, or the pages that were read would count as memory in use.
            batch[:] = frames()[start : start + len(batch)]
            yield batch

    layout = f"a NumPy array with time {config.time_axis or 'first'}"
    return Video(path, layout, length, shape, pixel_type, batches)


def mapped_stack(path: Path) -> np.ndarray:
    try:
        stack = np.lib.format.open_memmap(path, "r")
    except (OSError, ValueError) as error:
        refuse_known_format(path, "a NumPy array")
        raise InputError(f"Cannot read {path} as a NumPy array: {error}") from error
    if stack.ndim != 3 or stack.dtype.kind not in "uif":
        raise InputError(
            f"{path} holds {stack.dtype} of {stack.shape}, and no stack of grey frames."
        )
    return stack
