"""Min-max scaling of each signal to [−0.5, 0.5] and back to physical units."""

from typing import NamedTuple

import numpy as np


class Scaling(NamedTuple):
    """Each signal's midpoint and range in the training shots. A constant has range 0."""

    centre: np.ndarray
    span: np.ndarray

    @classmethod
    def of(cls, shots: np.ndarray) -> Scaling:
        """Measure `shots` (shot, time, signal)."""
        low, high = np.nanmin(shots, axis=(0, 1)), np.nanmax(shots, axis=(0, 1))
        return cls((low + high) / 2, high - low)

    def to_unit(self, values: np.ndarray) -> np.ndarray:
        return (values - self.centre) / np.where(self.span > 0, self.span, 1)

    def to_physical(self, values: np.ndarray) -> np.ndarray:
        return values * self.span + self.centre
