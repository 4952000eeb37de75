"""Boxes (x0, y0, x1, y1) with exclusive upper edges."""

import numpy as np

from fusiontool.runtime.jit import compiled

CORNERS = ["x0", "y0", "x1", "y1"]
BOX_COLUMNS = ["video", "frame", "track", *CORNERS]


@compiled
def overlap(first: np.ndarray, second: np.ndarray) -> float:
    """Intersection over union of the boxes with which two rows begin."""
    width = min(first[2], second[2]) - max(first[0], second[0])
    height = min(first[3], second[3]) - max(first[1], second[1])
    if width <= 0 or height <= 0:
        return 0.0
    areas = (first[2] - first[0]) * (first[3] - first[1])
    areas += (second[2] - second[0]) * (second[3] - second[1])
    return width * height / (areas - width * height)
