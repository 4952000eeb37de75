"""Draw any number of samples in blocks, the same whatever the count or the number of threads."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor

import numpy as np

from fusiontool.runtime.seeds import random_stream

Draw = Callable[[np.random.Generator, int], np.ndarray]
"""Returns that many samples (sample, time, signal)."""

# A batch has its own random stream, so changing these two changes every sample.
VALUES_PER_BATCH = 2**17
MOST_SAMPLES_PER_BATCH = 250

VALUES_PER_BLOCK = 2**22


def draw_batches(
    draw: Draw, values_per_sample: int, count: int, pool: Executor, seed: int, name: str
) -> Iterator[np.ndarray]:
    """Yield `count` samples in order. Sample i depends only on `seed`, the class `name` and i."""
    size = min(max(VALUES_PER_BATCH // values_per_sample, 1), MOST_SAMPLES_PER_BATCH)
    starts = range(0, count, size)
    batches_per_block = max(VALUES_PER_BLOCK // (size * values_per_sample), 4)

    def batch(start: int) -> np.ndarray:
        return draw(random_stream(seed, "sample", name, start), size)[: count - start]

    for first in range(0, len(starts), batches_per_block):
        yield from pool.map(batch, starts[first : first + batches_per_block])
