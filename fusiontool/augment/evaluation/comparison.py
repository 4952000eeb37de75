"""Bring shots and samples onto one grid and one scale, whole and on the span that all share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fusiontool.augment.evaluation.distances import Series
from fusiontool.augment.models.scaling import Scaling
from fusiontool.augment.shots.shot_class import ShotClass


@dataclass(frozen=True)
class Comparison:
    """The grid and scale for scoring: those of a class's `whole` shots at the modelled times."""

    whole: ShotClass

    @cached_property
    def shared(self) -> ShotClass:
        """The shots that have all signals on a common span, cut to that."""
        return self.whole.shared()

    @cached_property
    def scaling(self) -> Scaling:
        """The shots' min-max scaling, without outliers, or one spike would shrink every score."""
        return Scaling.of(self.whole.clean)

    @cached_property
    def real(self) -> Series:
        return self.series(self.whole.time, self.whole.mended, self.whole.onsets)

    def series(self, time: np.ndarray, values: np.ndarray, onsets: np.ndarray) -> Series:
        """Scale and regrid `values` (member, time, signal), given on any grid of the same step."""
        whole = self.scaling.to_unit(on_grid(values, time, self.whole.time))
        shared = on_grid(whole, self.whole.time, self.shared.time)
        # Slightly early, so that rounding cannot put the onset's own step before it.
        return Series(whole, _without_nan(shared), self.whole.in_steps(onsets) - 1e-3)

    def physical(self, series: Series) -> np.ndarray:
        """The values on the shared span in their own units, in which classes can be compared."""
        return self.scaling.to_physical(series.shared)


def on_grid(values: np.ndarray, time: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Cut `values` (member, time, signal) to `grid`, or pad them with NaN."""
    shift = round((grid[0] - time[0]) / (grid[1] - grid[0]))
    cut = values[:, max(shift, 0) : max(shift + len(grid), 0)]
    before = min(max(-shift, 0), len(grid))
    if not (missing := len(grid) - cut.shape[1]):
        return cut
    return np.pad(cut, ((0, 0), (before, missing - before), (0, 0)), constant_values=np.nan)


def _without_nan(values: np.ndarray) -> np.ndarray:
    """Fill each NaN with the last value before, the first after, or else the members' mean."""
    if (known := np.isfinite(values)).all():
        return values
    steps = np.arange(values.shape[1])[:, None]
    places = np.maximum.accumulate(np.where(known, steps, known.argmax(axis=1)[:, None]), axis=1)
    held = np.take_along_axis(values, places, axis=1)
    has = known.any(axis=1, keepdims=True)
    mean = np.where(has, held, 0).sum(axis=0) / np.maximum(has.sum(axis=0), 1)
    return np.where(has, held, mean)
