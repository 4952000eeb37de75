"""The Wasserstein-1 distance between sets of values (eq. 3.1)."""

import numpy as np

from fusiontool.runtime.jit import compiled


def wasserstein(first: np.ndarray, second: np.ndarray) -> float:
    """The distance between the pooled values of two arrays of any shape. NaN are left out."""
    known = [np.sort(values[np.isfinite(values)]) for values in (first, second)]
    return _area_between(*known) if min(map(len, known)) else np.nan


def joint_wasserstein(first: np.ndarray, second: np.ndarray) -> float:
    """The distance between point sets (point, signal), by POT's exact solver.

    Moving a point costs the root mean square of its signals' changes.
    """
    import ot

    costs = ot.dist(first, second, metric="euclidean") / np.sqrt(first.shape[1])
    return float(ot.emd2([], [], costs, numItermax=10**7))


@compiled
def _area_between(first: np.ndarray, second: np.ndarray) -> float:
    """Integrate the gap between two sorted samples' quantile functions."""
    n, m = len(first), len(second)
    i = j = position = 0
    area = 0.0
    # Quantiles count in units of 1/(nm), which keeps the edges exact.
    while i < n:
        edge = min((i + 1) * m, (j + 1) * n)
        area += (edge - position) * abs(first[i] - second[j])
        position = edge
        i += edge == (i + 1) * m
        j += edge == (j + 1) * n
    return area / (n * m)


def sliced_wasserstein(first: np.ndarray, second: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Wasserstein-1 between point sets (point, axis) along each of `directions` (n, axis)."""
    distances: list[float] = []
    for some in np.array_split(directions, -(-len(directions) // 32)):
        projections = [some @ points.T for points in (first, second)]
        for projection in projections:
            projection.sort(axis=1)
        distances += map(_area_between, *projections, strict=True)
    return np.array(distances)
