"""Power spectral densities (section 3.4)."""

import numpy as np
from scipy import fft


def mean_spectrum(series: np.ndarray) -> np.ndarray:
    """The mean one-sided periodogram (frequency, signal) of `series` (member, time, signal).

    Each series loses its mean and gets a Hann window. Frequencies are in cycles per step.
    """
    steps = series.shape[1]
    window = np.hanning(steps + 1)[:-1, None]
    spectra = fft.rfft((series - series.mean(axis=1, keepdims=True)) * window, axis=1)
    density = (spectra.real**2 + spectra.imag**2).mean(axis=0) / (window**2).sum()
    density[1 : (steps + 1) // 2] *= 2
    return density
