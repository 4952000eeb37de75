"""Medians and other ranks inside compiled code.

numba's own sort and median branch on each value, which takes several times as long on noise.
"""

import numpy as np

from fusiontool.runtime.jit import compiled


@compiled
def at_rank(values: np.ndarray, rank: int) -> float:
    """What `np.sort(values)[rank]` gives, for a row of values without NaN."""
    left = values.copy()
    while len(left):
        pivot, below, not_above = left[(rank + len(left) // 2) // 2], 0, 0
        for index in range(len(left)):
            below += left[index] < pivot
            not_above += left[index] <= pivot
        if below <= rank < not_above:
            return pivot
        is_below, kept = rank < below, 0
        for index in range(len(left)):
            left[kept] = value = left[index]
            kept += value < pivot if is_below else value > pivot
        left, rank = left[:kept], rank if is_below else rank - not_above
        if rank >= kept:
            break
    return left.dtype.type(np.nan)


@compiled
def median(values: np.ndarray) -> float:
    """What `np.median` gives, for a row of values without NaN."""
    upper = at_rank(values, len(values) // 2)
    return upper if len(values) % 2 else (at_rank(values, len(values) // 2 - 1) + upper) / 2
