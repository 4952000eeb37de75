"""Auto- and cross-covariance of the deviations from a set's mean (eq. 2.10, section 3.3)."""

import numpy as np
from scipy import fft


def cross_covariance(series: np.ndarray, mean: np.ndarray | None = None) -> np.ndarray:
    """Return C[lag, r, s], the mean of y_r(t) y_s(t + lag), for `series` (member, time, signal).

    y is the deviation from `mean`, by default the series' own. Lags wrap around the window, as in
    the paper's periodic covariance (eq. 2.11).
    """
    members, steps, _ = series.shape
    centre, freedom = (series.mean(axis=0), members - 1) if mean is None else (mean, members)
    spectra = fft.rfft(series - centre, axis=1).transpose(1, 0, 2)
    return fft.irfft(spectra.conj().mT @ spectra, steps, axis=0) / (freedom * steps)


def as_correlation(covariance: np.ndarray) -> np.ndarray:
    """Normalise by the standard deviations. A signal without spread has no correlation: 0."""
    deviation = np.sqrt(np.diagonal(covariance[0]).clip(min=0))
    inverse = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 1e-12)
    return covariance * np.outer(inverse, inverse)
