"""Kernel PCA of single time points (section 3.5) and functional PCA of whole shots (3.6)."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

COEFFICIENTS = np.geomspace(0.01, 100, 9)
RIDGE = 1e-3
FUNCTIONAL_COMPONENTS = 5


def cubic_kernel(first: np.ndarray, second: np.ndarray, coefficient: float) -> np.ndarray:
    linear = coefficient * first @ second.T + 1
    return linear * linear * linear


@dataclass(frozen=True)
class KernelPca:
    """The two leading components of `points` (point, signal) under (coefficient · x·y + 1)³."""

    points: np.ndarray
    coefficient: float
    axes: np.ndarray
    origin: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray, coefficient: float) -> KernelPca:
        kernel = cubic_kernel(points, points, coefficient)
        means = kernel.mean(axis=0)
        centred = kernel - means - means[:, None] + means.mean()
        values, vectors = eigh(centred, subset_by_index=(len(points) - 2, len(points) - 1))
        is_real = values > 1e-12 * len(points)
        axes = (vectors * is_real / np.sqrt(np.where(is_real, values, 1)))[:, ::-1]
        return cls(points, coefficient, axes, means @ axes)

    @classmethod
    def tuned(cls, points: np.ndarray) -> KernelPca:
        """Fit with the coefficient at which half of the points best reconstruct the other half."""
        errors = [cls.fit(points[::2], c).reconstruction_error(points[1::2]) for c in COEFFICIENTS]
        return cls.fit(points, float(COEFFICIENTS[np.argmin(errors)]))

    def embed(self, points: np.ndarray) -> np.ndarray:
        return cubic_kernel(points, self.points, self.coefficient) @ self.axes - self.origin

    def reconstruction_error(self, points: np.ndarray) -> float:
        """Mean squared error of mapping the embedding back by kernel ridge regression."""
        known, new = self.embed(self.points), self.embed(points)
        # In units of the embedding's spread, so that the ridge means the same for each coefficient.
        scale = 1 / max((known**2).sum(axis=1).mean(), 1e-300)
        gram = cubic_kernel(known, known, scale) + RIDGE * np.eye(len(known))
        restored = cubic_kernel(new, known, scale) @ np.linalg.solve(gram, self.points)
        return float(np.mean((restored - points) ** 2))


def functional_residuals(training: np.ndarray, series: np.ndarray) -> np.ndarray:
    """The residuals of `series` (member, time, signal) from the leading training eigenfunctions.

    On a common grid, with equal weights, the multivariate functional PCA of Happ and Greven
    (2018) is the PCA of the signals laid end to end.
    """
    mean = training.mean(axis=0)
    _, values, basis = np.linalg.svd((training - mean).reshape(len(training), -1), False)
    basis = basis[values > 1e-10 * values[0]][:FUNCTIONAL_COMPONENTS]
    deviations = (series - mean).reshape(len(series), -1)
    return (deviations - deviations @ basis.T @ basis).reshape(series.shape)
