"""Read the brightest value in a part of a frame without being misled by bad pixels."""

from typing import Any

import numpy as np

from fusiontool.runtime.jit import compiled

# Stands for a pixel that is NaN. Its opposite stands for one beyond the camera's range.
NO_VALUE: Any = np.finfo(np.float32).min

type Box = tuple[int, int, int, int]


def blank_memory(box: Box) -> np.ndarray:
    """What `lasting_medians` starts from: room for the box and a rim, which holds nothing back."""
    x0, y0, x1, y1 = box
    return np.full((y1 - y0 + 2, x1 - x0 + 2), np.inf, np.float32)


def peak_in(frame: np.ndarray, box: Box) -> float:
    """The highest 3 x 3 median in a box, in the video's own units."""
    return float(lasting_medians(frame, box, blank_memory(box)).max())


@compiled
def lasting_medians(frame: np.ndarray, box: Box, memory: np.ndarray) -> np.ndarray:
    """The 3 x 3 medians in a box, of the lower of each pixel and its value in the last frame.

    No line, no cluster of up to four pixels and no flash survives that. `memory` holds the last
    frame's pixels, and is updated. The frame's edge is mirrored, or a bad pixel there would count
    several times.
    """
    (x0, y0, x1, y1), (height, width), columns = box, frame.shape, memory.shape[1]
    rows, scratch = np.empty((3, columns), np.float32), np.empty((4, columns), np.float32)
    now, low, middle, high = scratch[0], scratch[1], scratch[2], scratch[3]
    medians = np.empty((y1 - y0, x1 - x0), np.float32)
    for y in range(len(memory)):
        line, before, row = frame[_mirrored(y0 + y - 1, height)], memory[y], rows[y % 3]
        inside, within = line[x0:x1], now[1:-1]
        for x in range(len(inside)):
            within[x] = inside[x]
        now[0], now[-1] = line[_mirrored(x0 - 1, width)], line[_mirrored(x1, width)]
        for x in range(columns):
            value = now[x] if now[x] > NO_VALUE else NO_VALUE
            value = _least(value, -NO_VALUE)
            row[x], before[x] = _least(value, before[x]), value
        if y < 2:
            continue
        first, second, third, out = rows[0], rows[1], rows[2], medians[y - 2]
        for x in range(columns):
            a, b, c = first[x], second[x], third[x]
            low[x], middle[x], high[x] = (
                _least(_least(a, b), c),
                _median(a, b, c),
                _most(_most(a, b), c),
            )
        for x in range(columns - 2):
            out[x] = _median(
                _most(_most(low[x], low[x + 1]), low[x + 2]),
                _median(middle[x], middle[x + 1], middle[x + 2]),
                _least(_least(high[x], high[x + 1]), high[x + 2]),
            )
    return medians


@compiled
def lasting_peak(
    frame: np.ndarray, box: Box, memory: np.ndarray, inside: np.ndarray
) -> tuple[np.ndarray, float]:
    """`lasting_medians` with `NO_VALUE` where not `inside`, and the highest of them."""
    medians, highest = lasting_medians(frame, box, memory), np.full(inside.shape[1], NO_VALUE)
    for y in range(len(medians)):
        row, is_inside = medians[y], inside[y]
        for x in range(len(row)):
            row[x] = row[x] if is_inside[x] else NO_VALUE
            highest[x] = _most(highest[x], row[x])
    return medians, float(highest.max())


@compiled
def _mirrored(index: int, size: int) -> int:
    return abs(index) if index < size else 2 * (size - 1) - index


# Unlike `min` and `max`, these two compile to vector instructions.
@compiled
def _least(a: float, b: float) -> float:
    return a if a < b else b


@compiled
def _most(a: float, b: float) -> float:
    return a if a > b else b


@compiled
def _median(a: float, b: float, c: float) -> float:
    return _most(_least(a, b), _least(_most(a, b), c))
