"""Prepare a class's shots as donors: fill their gaps, and find their courses, marks and traits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fusiontool.augment.models.constraints import Bounds
from fusiontool.augment.models.hierarchical.courses import Decomposition
from fusiontool.augment.models.hierarchical.gaps import completed, completed_fine_rows
from fusiontool.augment.models.hierarchical.onsets import find_onsets
from fusiontool.augment.models.hierarchical.timing import Marks
from fusiontool.augment.models.hierarchical.traits import Traits, find_origins, level_and_shape
from fusiontool.augment.models.rules import Rules
from fusiontool.augment.shots.fine_rows import FineRows
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.augment.statespace.filtering import Hyperparameters


@dataclass(frozen=True)
class Donors:
    """The real shots from which samples are made, with each signal's course and noise apart.

    `values` (shot, time, signal) have no gaps, and their angles are unwrapped. `fine` and `onsets`
    have their times in grid steps.
    """

    shots: ShotClass
    rules: Rules
    values: np.ndarray
    fine: FineRows
    decompositions: list[Decomposition]
    onsets: np.ndarray
    origins: np.ndarray

    @classmethod
    def of(cls, shots: ShotClass, bounds: Bounds) -> Donors:
        """Prepare `shots`. Values beyond the `bounds` count as missing."""
        clean = bounds.without_excess(shots.clean)
        rules = Rules.of(clean)
        values = completed(clean, shots.spans, rules)
        fine = FineRows(shots.in_steps(shots.fine.time), bounds.without_excess(shots.fine.values))
        fine = completed_fine_rows(fine, values, rules)
        each = [values[shot, first : last + 1] for shot, (first, last) in enumerate(shots.spans)]
        for signal, circle in rules.circles.items():
            for shot in each:
                shot[:, signal] = np.unwrap(shot[:, signal], period=circle.period)
        parts = [Decomposition.of([shot[:, k] for shot in each]) for k in range(len(shots.signals))]
        onsets = shots.in_steps(shots.onsets)
        if np.isnan(onsets).all():
            measured = [shot[:, rules.is_continuous] for shot in each]
            onsets = shots.spans[:, 0] + find_onsets(measured, np.isfinite(shots.disruptions))
        return cls(shots, rules, values, fine, parts, onsets, find_origins(clean, rules))

    @property
    def marks(self) -> Marks:
        fine_starts = np.fmin.reduce(self.fine.time, axis=1, initial=np.nan)
        return Marks.of(self.shots.spans, self.onsets, fine_starts)

    def courses(self, order: int, hyperparameters: Sequence[Hyperparameters]) -> np.ndarray:
        """The smooth part of `values`, without noise and jumps. A flag has none, and gets 0."""
        courses, lasting = np.zeros_like(self.values), self.shots.lasting
        for signal, parts in enumerate(self.decompositions):
            if signal not in self.rules.levels:
                courses[:, :, signal][lasting] = parts.course(order, hyperparameters[signal])
        return courses

    def traits(self, courses: np.ndarray) -> Traits:
        """Measure each shot's timing, levels and shapes on its `courses`."""
        marks, lasting = self.marks, self.shots.lasting
        jumps = np.column_stack([parts.jumps for parts in self.decompositions])
        # Smoothing would move a signal that is off slightly away from its origin.
        is_exact = ~self.rules.is_continuous | (self.values[lasting] == self.origins)
        smooth = np.where(is_exact, self.values[lasting], courses[lasting] + jumps)
        sizes = np.split(np.abs(smooth - self.origins), np.cumsum(lasting.sum(axis=1))[:-1])
        found = map(level_and_shape, sizes, marks.knots - marks.first[:, None], strict=True)
        levels, shapes = map(np.array, zip(*found, strict=True))
        leads = np.where(np.isnan(self.onsets), np.nan, marks.ending - marks.turn)
        return Traits(np.log([marks.last - marks.first, leads]).T, levels, shapes)
