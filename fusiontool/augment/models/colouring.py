"""Give uncorrelated deviations the training shots' correlations (eq. 2.8-2.12).

Each function takes `residuals` (shot, time, signal), the training shots less their mean.
"""

import numpy as np
from scipy import fft

from fusiontool.runtime.jit import compiled


def shot_covariances(residuals: np.ndarray) -> np.ndarray:
    """One covariance (signal, signal) per shot. Their mean is the unbiased Σ of eq. 2.9."""
    shots, steps, _ = residuals.shape
    return residuals.mT @ residuals * (shots / ((shots - 1) * steps))


def matrix_root(covariances: np.ndarray) -> np.ndarray:
    """Symmetric square roots, after projection onto the positive semidefinite cone."""
    values, vectors = np.linalg.eigh(covariances)
    return (vectors * np.sqrt(values.clip(min=0))[..., None, :]) @ vectors.mT


def draw_covariances(rng: np.random.Generator, covariances: np.ndarray, count: int) -> np.ndarray:
    """Draw from the Gaussian that has the mean and covariance of the shots' `covariances`."""
    mean = covariances.mean(axis=0)
    weights = rng.standard_normal((count, len(covariances))) / np.sqrt(len(covariances) - 1)
    return mean + np.tensordot(weights, covariances - mean, axes=1)


class CrossCovarianceRoot:
    """The square root Σ_g^½ of the shots' covariance over all times and signals (eq. 2.12).

    Σ_g is block-circulant, so this is one small matrix per frequency, of a rank below the number of
    shots. They are kept as U √s Uᴴ factors from the SVD of the shots' spectra, which is exact when
    they are singular and small for many signals.
    """

    def __init__(self, residuals: np.ndarray) -> None:
        shots, self._steps, _ = residuals.shape
        spectra = fft.rfft(residuals, axis=1) / np.sqrt((shots - 1) * self._steps)
        vectors, values, _ = np.linalg.svd(spectra.transpose(1, 2, 0), full_matrices=False)
        self._factor = vectors * np.sqrt(values)[:, None, :]

    def colour(self, whitened: np.ndarray) -> np.ndarray:
        """Multiply each of `whitened` (path, time, signal) by the root."""
        spectra = fft.rfft(whitened, axis=1)
        _multiply(self._factor, spectra)
        return fft.irfft(spectra, self._steps, axis=1, overwrite_x=True)


@compiled
def _multiply(factor: np.ndarray, spectra: np.ndarray) -> None:
    frequencies, signals, rank = factor.shape
    weights = np.empty(rank, dtype=np.complex128)
    for path in range(len(spectra)):
        for f in range(frequencies):
            for r in range(rank):
                total = 0j
                for signal in range(signals):
                    total += factor[f, signal, r].conjugate() * spectra[path, f, signal]
                weights[r] = total
            for signal in range(signals):
                total = 0j
                for r in range(rank):
                    total += factor[f, signal, r] * weights[r]
                spectra[path, f, signal] = total
