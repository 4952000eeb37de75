"""Draw any number of samples in blocks, the same whatever the count or the number of threads."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from fusiontool.augment.shots.fine_rows import FineRows
from fusiontool.runtime.seeds import random_stream


class Samples(NamedTuple):
    """Synthetic shots: `values` (sample, time, signal), padded with NaN, and their labels.

    The labels are those of a `ShotClass`, and `fine_time` and `fine_values` its `FineRows`.
    `table_values` are `values` with the noise that the grid has lost, or have no steps at all.
    `extrapolated` is 1 where a wish took a sample beyond the shots, and NaN without wishes.
    """

    values: np.ndarray
    onsets: np.ndarray
    disruptions: np.ndarray
    flat_tops: np.ndarray
    fine_time: np.ndarray
    fine_values: np.ndarray
    table_values: np.ndarray
    extrapolated: np.ndarray

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        onsets: np.ndarray | float = np.nan,
        disruptions: np.ndarray | float = np.nan,
    ) -> Samples:
        """Samples without phase codes and fine rows."""
        count, _, signals = values.shape
        each, fine = np.zeros(count), FineRows.none(count, signals)
        labels = each + onsets, each + disruptions, np.full((count, 2), np.nan)
        return cls(values, *labels, *fine, fine.values, each + np.nan)

    @property
    def all_values(self) -> tuple[np.ndarray, ...]:
        return self.values, self.fine_values, self.table_values

    def first(self, count: int) -> Samples:
        return Samples(*(part[:count] for part in self))


class Curves(NamedTuple):
    """A class's mean (time, signal), the band of that mean, and its change per grid step."""

    mean: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    slope: np.ndarray


Draw = Callable[[np.random.Generator, int], Samples]

# Each batch has its own random stream, so changing these two changes every sample.
VALUES_PER_BATCH = 2**17
MOST_SAMPLES_PER_BATCH = 250

VALUES_PER_BLOCK = 2**22


def batch_size(values_per_sample: int) -> int:
    """The number of samples that are drawn from one random stream."""
    return min(max(VALUES_PER_BATCH // values_per_sample, 1), MOST_SAMPLES_PER_BATCH)


def draw_batches(
    draw: Draw,
    values_per_sample: int,
    count: int,
    pool: Executor,
    seed: int,
    name: str,
    skip: int = 0,
) -> Iterator[Samples]:
    """Yield the samples from `skip`, a multiple of the batch size, up to `count`, in order.

    Sample i depends only on `seed`, the class `name` and i.
    """
    size = batch_size(values_per_sample)
    starts = range(skip, count, size)
    batches_per_block = max(VALUES_PER_BLOCK // (size * values_per_sample), 4)

    def batch(start: int) -> Samples:
        return draw(random_stream(seed, "sample", name, start), size).first(count - start)

    for first in range(0, len(starts), batches_per_block):
        yield from pool.map(batch, starts[first : first + batches_per_block])


def join(batches: Iterable[Samples]) -> Samples:
    return Samples(*map(np.concatenate, zip(*batches, strict=True)))
