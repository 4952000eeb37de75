"""Stretch time, so that shots share one mean though their precursors and starts differ.

All times are in grid steps from the start of the grid.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fusiontool.augment.models.hierarchical.averages import common_course, variance_within_shots
from fusiontool.runtime.jit import compiled

# Starts are aligned only if that leaves less than this share of the variance on average, or half
# of it in one signal.
ALIGNED_VARIANCE = 0.7
# This share of the shortest shot is shifted with its start but not stretched.
RAMP_SHARE = 0.25


class Timeline(NamedTuple):
    """Each shot's start and the onset of its precursor (or NaN) on a grid of `steps`.

    The starts are 0 unless the shots open alike, with a ramp-up say, each at its own time.
    """

    starts: np.ndarray
    onsets: np.ndarray
    steps: int

    @classmethod
    def of(cls, shots: np.ndarray) -> "Timeline":
        """The timeline of `shots` (shot, time, signal), as yet without onsets."""
        count, steps, _ = shots.shape
        plain = cls(np.zeros(count), np.full(count, np.nan), steps)
        starts = np.isfinite(shots).any(axis=2).argmax(axis=1).astype(float)
        if not starts.any() or starts.max() > steps - 8:
            return plain
        aligned = plain._replace(starts=starts)
        mean = common_course(aligned.to_template(shots))
        expected = aligned.from_template([mean] * count, starts, plain.onsets)
        unaligned = variance_within_shots(shots - common_course(shots))
        ratios = variance_within_shots(shots - expected) / (unaligned + 1e-30)
        helps_one = ratios[ratios > 0].min(initial=1) < ALIGNED_VARIANCE / 2 and ratios.mean() < 1
        return aligned if helps_one or ratios.mean() < ALIGNED_VARIANCE else plain

    def to_template(self, shots: np.ndarray) -> np.ndarray:
        """Stretch each shot to start at 0 and to have the typical onset."""
        knots, template = self.knots(self.starts, self.onsets), self.template
        return np.array([warp(s, own, template) for s, own in zip(shots, knots, strict=True)])

    def from_template(
        self, courses: Iterable[np.ndarray], starts: np.ndarray, onsets: np.ndarray
    ) -> np.ndarray:
        pairs, template = zip(courses, self.knots(starts, onsets), strict=True), self.template
        return np.array([warp(course, template, own) for course, own in pairs])

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """New starts, from between the shots' own, and onsets with log-normal leads."""
        lead, scatter = self._leads()
        starts = np.rint(np.quantile(self.starts, rng.random(count)))
        return starts, self.steps - 1 - lead * rng.lognormal(0, scatter, count)

    @property
    def template(self) -> np.ndarray:
        return self.knots(np.zeros(1), np.array([self.steps - 1 - self._leads()[0]]))[0]

    def knots(self, starts: np.ndarray, onsets: np.ndarray) -> np.ndarray:
        """Per shot, the five times that a warp pins.

        The final step is never stretched: the collapse takes no longer after a slow precursor.
        """
        ramp = RAMP_SHARE * (self.steps - 2 - self.starts.max()) if self.starts.any() else 0.01
        ramp_ends, last = starts + ramp, np.full(len(starts), self.steps - 2.0)
        typical = self.steps - 1 - self._leads()[0]
        onsets = np.where(np.isnan(onsets), typical, onsets)
        onsets = np.where(np.isnan(onsets), (ramp_ends + last) / 2, onsets)
        margin = (last - ramp_ends) / 50
        onsets = np.clip(onsets, ramp_ends + margin, last - margin)
        return np.column_stack([starts, ramp_ends, onsets, last, last + 1])

    def _leads(self) -> tuple[float, float]:
        """The geometric mean of the time from onset to the end, and a new shot's log deviation."""
        logs = np.log(self.steps - 1 - self.onsets[self.onsets < self.steps - 1])
        if len(logs) < 2:
            return (float(np.exp(logs[0])) if len(logs) else np.nan), 0.0
        return float(np.exp(logs.mean())), float(logs.std(ddof=1) * np.sqrt(1 + 1 / len(logs)))


@compiled
def warp(course: np.ndarray, knots: np.ndarray, new_knots: np.ndarray) -> np.ndarray:
    """Move the `knots` of `course` (time, signal) to `new_knots`. Before the first, hold still."""
    result, piece = np.empty_like(course), 0
    for k in range(len(course)):
        while piece < len(knots) - 2 and k >= new_knots[piece + 1]:
            piece += 1
        along = max(k - new_knots[piece], 0) / (new_knots[piece + 1] - new_knots[piece])
        source = knots[piece] + along * (knots[piece + 1] - knots[piece])
        left = int(source + 1e-9)
        share = source - left
        for signal in range(course.shape[1]):
            result[k, signal] = course[left, signal]
            # Skipping a share of 0 keeps a NaN from spreading to its neighbour.
            if share > 1e-9:
                result[k, signal] += share * (course[left + 1, signal] - course[left, signal])
    return result
