"""Separate a signal's smooth course from its noise, with the Student-t smoother."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from fusiontool.augment.shots.forms import are_jumps
from fusiontool.augment.statespace.filtering import Hyperparameters
from fusiontool.augment.statespace.fitting import fit_hyperparameters
from fusiontool.augment.statespace.smoothing import smoothed_mean

# These values are enough to fit four hyperparameters. More would only take longer.
FITTED_PIECES, VALUES_PER_PIECE = 12, 250
# The slope of the log likelihood at which a fit stops. Going on would not move the course.
TOLERANCE = 1.0


class Decomposition(NamedTuple):
    """One signal of all shots, end to end: values = `jumps` + `lines` + `scale` x `rest`.

    `jumps` is the running sum of its sudden changes, which a smoother would blur. `lines` joins
    each shot's first and last value, so that `rest` runs from shot to shot without a break.
    """

    jumps: np.ndarray
    lines: np.ndarray
    rest: np.ndarray
    scale: float

    @classmethod
    def of(cls, shots: Sequence[np.ndarray]) -> Decomposition:
        values, lengths = np.concatenate(shots), np.array(list(map(len, shots)))
        lasts = np.cumsum(lengths) - 1
        firsts = lasts - lengths + 1
        changes = np.diff(values, prepend=values[0])
        changes[firsts] = changes[np.minimum(firsts + 1, lasts)] * (lengths > 1)
        sudden = are_jumps(changes) * (changes - median_filter(changes, size=5, mode="mirror"))
        jumps = np.cumsum(sudden)
        ends = np.unique([firsts, lasts])
        lines = np.interp(np.arange(len(values)), ends, (values - jumps)[ends])
        rest = values - jumps - lines
        # What is left of a flag or a straight line is rounding.
        scale = float(np.ptp(rest)) if np.ptp(rest) > 1e-9 * np.abs(values).max() else 0.0
        return cls(jumps, lines, rest / (scale or np.inf), scale)

    def fit(self, order: int) -> Hyperparameters:
        """Maximise the Student-t likelihood of `rest`, or of pieces spread over it."""
        values = self.rest
        if not self.scale:
            return Hyperparameters(1, 1, 1, 1000)
        if len(values) > FITTED_PIECES * VALUES_PER_PIECE:
            starts = np.linspace(0, len(values) - VALUES_PER_PIECE, FITTED_PIECES).astype(int)
            changes = np.diff(values[starts[:, None] + np.arange(VALUES_PER_PIECE)])
            values = np.cumsum(changes - changes.mean(axis=1, keepdims=True))
        return fit_hyperparameters(order, values, np.zeros(len(values)), TOLERANCE)

    def course(self, order: int, parameters: Hyperparameters) -> np.ndarray:
        """The values without their noise and without `jumps`."""
        return self.lines + self.scale * smoothed_mean(order, parameters, self.rest)
