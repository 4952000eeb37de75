"""An open video, whatever holds its frames."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from fusiontool.runtime.errors import InputError

SMALLEST_SIDE, LARGEST_SIDE, MOST_FRAMES = 16, 8192, 20_000_000


@dataclass(frozen=True)
class Video:
    """An open video. `batches` yields arrays (frame, row, column) and reuses their memory.

    A batch is valid only until the next but one is read. `times` are seconds from the first
    frame, and `clock` names their source. `offset` is the frames' top left (x, y) on the sensor.
    """

    path: Path
    layout: str
    length: int
    frame_shape: tuple[int, int]
    pixel_type: np.dtype
    batches: Callable[[Executor], Iterator[np.ndarray]]
    times: np.ndarray | None = None
    clock: str | None = None
    offset: tuple[int, int] = (0, 0)

    @property
    def name(self) -> str:
        return video_name(self.path)


def video_name(path: Path) -> str:
    """A file's stem, or a folder's whole name, since `20181018.040` has no suffix."""
    return path.name if path.is_dir() else path.stem


def luminance(colours: np.ndarray) -> np.ndarray:
    """The grey of an image whose last axis begins with red, green and blue."""
    is_usual = colours.dtype.name in ("uint8", "uint16")
    return cv2.cvtColor(
        colours[..., :3].astype(colours.dtype if is_usual else "f4"), cv2.COLOR_RGB2GRAY
    )


def check_frame_shape(path: Path, shape: tuple[int, int], remedy: str = "") -> None:
    if min(shape) < SMALLEST_SIDE or max(shape) > LARGEST_SIDE:
        raise InputError(
            f"{path} would have frames of {shape[1]} x {shape[0]} pixels, but sides must be "
            f"{SMALLEST_SIDE} to {LARGEST_SIDE}. {remedy}".strip()
        )
