"""Read a frame's brightest value without being misled by bad pixels."""

import cv2
import numpy as np

# Stands for a pixel that is NaN. Its opposite stands for one beyond the camera's range.
NO_VALUE = float(np.finfo(np.float32).min)


def finite(pixels: np.ndarray) -> np.ndarray:
    return np.nan_to_num(pixels, nan=NO_VALUE) if pixels.dtype.kind == "f" else pixels


def despeckled(pixels: np.ndarray) -> np.ndarray:
    """The median of each 3 x 3 pixels, which no line and no cluster of up to four survives."""
    # Repeating the edge would count a bad pixel there two or four times.
    padded = cv2.copyMakeBorder(pixels, 1, 1, 1, 1, cv2.BORDER_REFLECT_101)
    return cv2.medianBlur(padded, 3)[1:-1, 1:-1]


def with_rim(box: tuple[int, int, int, int]) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
    """Where a box and the pixels around it lie in a frame, and where the box lies in those."""
    x0, y0, x1, y1 = box
    left, top = max(x0 - 1, 0), max(y0 - 1, 0)
    return np.s_[top : y1 + 1, left : x1 + 1], np.s_[y0 - top : y1 - top, x0 - left : x1 - left]


def peak_in(frame: np.ndarray, box: tuple[int, int, int, int]) -> float:
    """The highest value in a box, in the video's own units."""
    outer, inner = with_rim(box)
    return float(despeckled(finite(frame[outer]))[inner].max())
