"""Map bounded signals to the whole real line and back."""

from typing import NamedTuple

import numpy as np

from fusiontool.runtime.jit import compiled

# Of the mean distance to the bound.
LEAST_SOFTNESS = 0.15
# Values on a bound are moved this share of the softness inside it.
LEAST_DISTANCE = 0.05


class Link(NamedTuple):
    """The identity far from the bounds, and logarithmic within about `softness` of them.

    Samples thus approach a bound without reaching it, and unlike under a plain logarithm their
    upper tail does not explode. All arrays have one value per signal.
    """

    lower: np.ndarray
    upper: np.ndarray
    softness: np.ndarray

    @classmethod
    def of(cls, shots: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> "Link":
        distance = np.minimum(shots - lower, upper - shots)
        distance[np.isinf(distance)] = 1
        # A signal that comes near its bound must not have those values stretched far.
        nearest, mean = (
            np.nanquantile(distance, 0.02, axis=(0, 1)),
            np.nanmean(distance, axis=(0, 1)),
        )
        softness = np.maximum(nearest, LEAST_SOFTNESS * mean)
        return cls(lower, upper, np.where(softness > 0, softness, 1))

    def forward(self, values: np.ndarray) -> np.ndarray:
        def pull(distance: np.ndarray) -> np.ndarray:
            return np.log(-np.expm1(-np.maximum(distance / self.softness, LEAST_DISTANCE)))

        return values + self.softness * (pull(values - self.lower) - pull(self.upper - values))

    def inverse(self, values: np.ndarray) -> np.ndarray:
        rows = values.reshape(-1, values.shape[-1])
        return _inverse(rows, *self).reshape(values.shape)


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
