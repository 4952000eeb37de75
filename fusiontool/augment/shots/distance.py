"""How far apart two shots are."""

import numpy as np


def rms_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The root mean square difference of each pair, over the points that both have."""
    first, second = first.reshape(len(first), -1), second.reshape(len(second), -1)
    has_y = np.isfinite(second) * 1.0
    y = np.where(has_y, second, 0)
    if (has_x := np.isfinite(first)).all():
        counts, squares = has_y.sum(axis=1), first**2 @ has_y.T + (y**2).sum(axis=1)
    else:
        first = np.where(has_x, first, 0)
        counts, squares = has_x @ has_y.T, first**2 @ has_y.T + has_x @ (y**2).T
    squares -= 2 * (first @ y.T)
    return np.sqrt(squares.clip(min=0) / np.where(counts, counts, np.nan))
