"""Dynamic time warping (eq. 3.3): the root of the least sum of squared differences."""

from concurrent.futures import Executor

import numpy as np

from fusiontool.runtime.jit import compiled

# One pair's recursion cannot be vectorised, so this many pairs are computed side by side.
LANES = 32


def dtw_matrix(few: np.ndarray, many: np.ndarray, pool: Executor | None = None) -> np.ndarray:
    """Distances (len(few), len(many)) between series (member, time), without a warping window."""
    few = np.ascontiguousarray(few, dtype=float)

    def distances_from(start: int) -> np.ndarray:
        group = many[start : start + LANES]
        lanes = np.zeros((many.shape[1], LANES))
        lanes[:, : len(group)] = group.T
        return _warp(few, lanes)[:, : len(group)]

    return np.hstack(list((pool.map if pool else map)(distances_from, range(0, len(many), LANES))))


@compiled
def _warp(few: np.ndarray, lanes: np.ndarray) -> np.ndarray:
    steps = lanes.shape[0]
    other = lanes.copy().reshape(-1)
    result = np.empty((len(few), LANES))
    above, below = np.empty((steps + 1) * LANES), np.empty((steps + 1) * LANES)
    for member in range(len(few)):
        above[:] = np.inf
        above[:LANES] = 0
        for value in few[member]:
            below[:LANES] = np.inf
            # The entry to the left lies LANES back, so that many entries are independent.
            for entry in range(steps * LANES):
                diagonal, up, left = above[entry], above[entry + LANES], below[entry]
                best = diagonal if diagonal < up else up
                best = left if left < best else best
                below[entry + LANES] = best + (value - other[entry]) ** 2
            above, below = below, above
        result[member] = np.sqrt(above[steps * LANES :])
    return result
