"""A class of shots on one regular grid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from fusiontool.augment.shots.fine_rows import FineRows
from fusiontool.augment.shots.resample import bridged, within_spans
from fusiontool.runtime.errors import InputError

FEWEST_STEPS = 3


@dataclass(frozen=True)
class ShotClass:
    """The shots of one class, aligned in time and resampled to one regular grid.

    `values` (shot, time, signal) are in physical units, with gaps filled by straight lines.
    They are NaN only before or after a signal's measurements. `clean` is also NaN in the gaps,
    and holds no spikes or failed fits. `onsets` and `disruptions` are the times at which the
    shots turn unstable and disrupt, or NaN. `flat_tops` (shot, 2) are those at which their
    phase codes turn to flat-top and to ramp-down, or NaN. `fine` holds their finer last rows, and
    `lost_noise` what `clean` lacks of their noise where the grid lies between their rows.

    What counts as an outlier depends on the other shots, so a class that was read from its files
    has `clean_among(shots, times)`, which works out `clean` from those shots alone.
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
    flat_tops: np.ndarray
    fine: FineRows
    lost_noise: np.ndarray | None = None
    clean_among: Callable[[list[str], np.ndarray], np.ndarray] | None = None

    @property
    def step(self) -> float:
        return float(self.time[-1] - self.time[0]) / (len(self.time) - 1)

    @cached_property
    def spans(self) -> np.ndarray:
        """Each shot's first and last step, as (shot, 2)."""
        return spans_of(self.values)

    @property
    def lasting(self) -> np.ndarray:
        """Whether each step lies between each shot's first and last, as (shot, time)."""
        return within_spans(self.spans, len(self.time))

    @cached_property
    def mended(self) -> np.ndarray:
        """`values` with outliers interpolated over, like gaps. Samples are scored against it."""
        return np.where(np.isnan(self.values), np.nan, bridged(self.clean, self.spans))

    def in_steps(self, times: np.ndarray) -> np.ndarray:
        """Turn seconds from the alignment point into steps from the start of the grid."""
        return (times - self.time[0]) / self.step

    @property
    def common_disruption(self) -> float:
        """The time near which all shots disrupt, or NaN if they do not."""
        is_common = np.ptp(self.disruptions) <= max(2 * self.step, np.ptp(self.time) / 20)
        return float(np.round(np.median(self.disruptions), 6)) if is_common else np.nan

    def select(self, shots: np.ndarray, steps: np.ndarray | slice = slice(None)) -> ShotClass:
        return replace(
            self,
            shots=[self.shots[index] for index in shots],
            time=self.time[steps],
            values=self.values[shots][:, steps],
            clean=self.clean[shots][:, steps],
            onsets=self.onsets[shots],
            disruptions=self.disruptions[shots],
            flat_tops=self.flat_tops[shots],
            fine=FineRows(*(part[shots] for part in self.fine)),
            lost_noise=None if self.lost_noise is None else self.lost_noise[shots][:, steps],
        )

    def for_training(self, shots: np.ndarray) -> ShotClass:
        """Select `shots` and find their outliers anew, so that the others have no influence."""
        assert self.clean_among, "a stored model does not keep the measurements"
        chosen = self.select(shots)
        return replace(chosen, clean=self.clean_among(chosen.shots, self.time))

    def trimmed(self) -> ShotClass:
        """Drop the shots of fewer than `FEWEST_STEPS`, and the times before and after all data."""
        is_long = np.isfinite(self.values).any(axis=2).sum(axis=1) >= FEWEST_STEPS
        if not is_long.any():
            raise InputError(f"No shot of class '{self.name}' has {FEWEST_STEPS} steps.")
        first, last = self.spans[is_long].T
        return self.select(np.flatnonzero(is_long), slice(first.min(), last.max() + 1))

    def shared(self) -> ShotClass:
        """Cut the class to the span in which every shot has every signal.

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


def spans_of(series: np.ndarray) -> np.ndarray:
    """The first and last step at which each of `series` (member, time, signal) has a value."""
    has_data = np.isfinite(series).any(axis=2)
    last = series.shape[1] - 1 - has_data[:, ::-1].argmax(axis=1)
    return np.column_stack([has_data.argmax(axis=1), last])


def from_starts(*sets: np.ndarray) -> np.ndarray:
    """Join `sets` (member, time, signal) in one array, in which every member starts at step 0."""
    members = [
        member[first : last + 1]
        for series in sets
        for member, (first, last) in zip(series, spans_of(series), strict=True)
    ]
    joined = np.full((len(members), max(map(len, members)), sets[0].shape[2]), np.nan)
    for row, member in zip(joined, members, strict=True):
        row[: len(member)] = member
    return joined


def shared_steps(classes: Sequence[ShotClass]) -> list[np.ndarray]:
    """For each class, the indices of the grid points that all classes have."""
    grids = [np.rint(shots.time / classes[0].step).astype(int) for shots in classes]
    shared = reduce(np.intersect1d, grids)
    return [np.searchsorted(grid, shared) for grid in grids]
