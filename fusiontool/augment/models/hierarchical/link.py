"""Map bounded signals to the whole real line and back."""

from typing import NamedTuple

import numpy as np

from fusiontool.runtime.jit import compiled

# A signal keeps off its bound if its nearest values have this share of the median distance.
CLEARANCE = 0.15


class Link(NamedTuple):
    """The identity far from the bounds, and logarithmic within about `softness` of them.

    Samples thus approach a bound without reaching it, and unlike under a plain logarithm their
    upper tail does not explode. Values count as at least `least_distance` from a bound. All arrays
    have one value per signal.
    """

    lower: np.ndarray
    upper: np.ndarray
    softness: np.ndarray
    least_distance: np.ndarray

    @classmethod
    def of(cls, shots: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> "Link":
        distance = np.minimum(shots - lower, upper - shots)
        distance[np.isinf(distance)] = 1
        nearest, median, farthest = np.nanquantile(distance, [0.02, 0.5, 0.995], axis=(0, 1))
        # Such a signal varies by factors, so it is logarithmic over most of its range. For others
        # that would stretch the values near the bound far, and inflate the spread everywhere.
        keeps_off = nearest > CLEARANCE * median
        softness = np.where(
            keeps_off,
            np.maximum(nearest, farthest / 2),
            CLEARANCE * np.nanmean(distance, axis=(0, 1)),
        )
        softness = np.where(softness > 0, softness, 1)
        return cls(lower, upper, softness, np.where(keeps_off, nearest / 30, softness / 20))

    def forward(self, values: np.ndarray) -> np.ndarray:
        def pull(distance: np.ndarray) -> np.ndarray:
            return np.log(-np.expm1(-np.maximum(distance, self.least_distance) / self.softness))

        return values + self.softness * (pull(values - self.lower) - pull(self.upper - values))

    def inverse(self, values: np.ndarray) -> np.ndarray:
        rows = values.reshape(-1, values.shape[-1])
        return _inverse(rows, self.lower, self.upper, self.softness).reshape(values.shape)


@compiled
def _inverse(
    rows: np.ndarray, lower: np.ndarray, upper: np.ndarray, softness: np.ndarray
) -> np.ndarray:
    result = np.empty_like(rows)
    for k in range(len(rows)):
        for signal in range(rows.shape[1]):
            z, low, high, c = rows[k, signal], lower[signal], upper[signal], softness[signal]
            value = min(max(z, low), high)
            if low > -np.inf:
                value += c * np.log1p(np.exp(-abs(z - low) / c))
            if high < np.inf:
                value -= c * np.log1p(np.exp(-abs(z - high) / c))
            result[k, signal] = value
    return result
