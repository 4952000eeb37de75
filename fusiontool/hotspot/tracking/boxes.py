"""Boxes (x0, y0, x1, y1) with exclusive upper edges."""

import numpy as np

from fusiontool.runtime.jit import compiled

CORNERS = ["x0", "y0", "x1", "y1"]
BOX_COLUMNS = ["video", "frame", "track", *CORNERS]


@compiled
def overlap(first: np.ndarray, second: np.ndarray) -> float:
    """Intersection over union of two boxes, each given by the first four values of a row."""
    shared = _intersection(first, second)
    return shared / (_area(first) + _area(second) - shared)


@compiled
def covered(box: np.ndarray, cover: np.ndarray) -> float:
    """The share of `box` that lies inside `cover`."""
    return _intersection(box, cover) / _area(box)


@compiled
def _intersection(first: np.ndarray, second: np.ndarray) -> float:
    width = min(first[2], second[2]) - max(first[0], second[0])
    height = min(first[3], second[3]) - max(first[1], second[1])
    return max(width, 0.0) * max(height, 0.0)


@compiled
def _area(box: np.ndarray) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])
