"""A class of shots on one regular grid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from fusiontool.runtime.errors import InputError

FEWEST_STEPS = 3


@dataclass(frozen=True)
class ShotClass:
    """`values` (shot, time, signal) are in physical units, with gaps filled by straight lines.

    They are NaN only before or after a signal's measurements. `clean` is also NaN in the gaps,
    and holds no spikes or failed fits. `onsets` and `disruptions` are the times at which the
    shots turn unstable and disrupt, or NaN. What counts as an outlier depends on the other shots,
    so a class that was read from its files can work out `clean_among` some of them, on some times.
    """

    name: str
    shots: list[str]
    signals: list[str]
    units: list[str]
    time: np.ndarray
    values: np.ndarray
    clean: np.ndarray
    onsets: np.ndarray
    disruptions: np.ndarray
    clean_among: Callable[[list[str], np.ndarray], np.ndarray] | None = None

    @property
    def step(self) -> float:
        return float(self.time[-1] - self.time[0]) / (len(self.time) - 1)

    @property
    def onset_steps(self) -> np.ndarray:
        # Slightly early, so that rounding cannot put the onset's own step before it.
        return (self.onsets - self.time[0]) / self.step - 1e-3

    @property
    def time_until_disrupt(self) -> np.ndarray:
        """Along the grid. NaN unless all shots disrupt, and at the same time on the grid."""
        is_common = np.ptp(self.disruptions) <= max(2 * self.step, np.ptp(self.time) / 20)
        return np.round(np.median(self.disruptions) if is_common else np.nan, 6) - self.time

    def select(self, shots: np.ndarray, steps: np.ndarray | slice = slice(None)) -> "ShotClass":
        return replace(
            self,
            shots=[self.shots[index] for index in shots],
            time=self.time[steps],
            values=self.values[shots][:, steps],
            clean=self.clean[shots][:, steps],
            onsets=self.onsets[shots],
            disruptions=self.disruptions[shots],
        )

    def for_training(self, shots: np.ndarray) -> "ShotClass":
        """Like `select`, but the shots left out have no say in what is an outlier."""
        assert self.clean_among, "a stored model does not keep the measurements"
        chosen = self.select(shots)
        return replace(chosen, clean=self.clean_among(chosen.shots, self.time))

    def trimmed(self) -> "ShotClass":
        """Without the times at either end at which no shot has data."""
        used = np.flatnonzero(np.isfinite(self.values).any(axis=(0, 2)))
        return self.select(np.arange(len(self.shots)), slice(used[0], used[-1] + 1))

    def shared(self) -> "ShotClass":
        """The span in which every shot has every signal.

        The shortest shots are left out if they would cut it below a quarter of the median length.
        """
        complete = np.isfinite(self.values).all(axis=2)
        lengths = complete.sum(axis=1)
        order = np.argsort(-lengths, kind="stable")
        spans = np.logical_and.accumulate(complete[order], axis=0)
        count = np.count_nonzero(spans.sum(axis=1) >= max(np.median(lengths) / 4, FEWEST_STEPS))
        if not count:
            raise InputError(f"No shot of class '{self.name}' has all signals at the same time.")
        return self.select(np.sort(order[:count]), spans[count - 1])


def shared_steps(classes: Sequence[ShotClass]) -> list[np.ndarray]:
    """For each class, the indices of the grid points that all classes have."""
    grids = [np.rint(shots.time / classes[0].step).astype(int) for shots in classes]
    shared = reduce(np.intersect1d, grids)
    return [np.searchsorted(grid, shared) for grid in grids]
