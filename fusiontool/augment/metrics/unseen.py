"""How well samples stand in for shots that the model never saw.

All series are (member, time, signal) on one grid and scale. They may hold NaN.
"""

from typing import NamedTuple

import numpy as np

from fusiontool.augment.shots.distance import rms_distances

BAND = np.array([0.05, 0.95])
FEWEST_FOR_A_BAND = 20
# Leaving out the extremes keeps a few spikes from deciding the roughness.
ROUGHNESS_QUANTILES = np.linspace(0.025, 0.975, 39)


class UnseenScores(NamedTuple):
    coverage: float
    energy_distance: float
    roughness_distance: float
    near_copy_ratio: float


def score_unseen(
    samples: np.ndarray,
    training: np.ndarray,
    unseen: np.ndarray,
    shared: np.ndarray | slice = slice(None),
) -> UnseenScores:
    """Score `samples` against `unseen` shots, the energy distance only at the `shared` steps."""
    # At those steps the samples of every method have values.
    nearest_of_samples, nearest_of_unseen = (
        np.fmin.reduce(rms_distances(series, training), axis=1) for series in (samples, unseen)
    )
    ratio = np.nanmedian(nearest_of_samples) / (np.nanmedian(nearest_of_unseen) or np.nan)
    return UnseenScores(
        coverage=coverage(samples, unseen),
        energy_distance=energy_distance(*(s[:, shared] for s in (samples, training, unseen))),
        roughness_distance=roughness_distance(samples, unseen),
        near_copy_ratio=float(ratio),
    )


def coverage(samples: np.ndarray, unseen: np.ndarray) -> float:
    """The share of unseen values within the 90% band of the samples that have values then."""
    low, high = _quantiles(samples.T, BAND).T
    has_band = np.isfinite(samples).sum(axis=0) >= min(FEWEST_FOR_A_BAND, len(samples))
    counts = np.isfinite(unseen) & has_band & ((low < high) | (unseen != low))
    covered = ((unseen >= low) & (unseen <= high))[counts]
    return float(covered.mean()) if covered.size else np.nan


def energy_distance(samples: np.ndarray, training: np.ndarray, unseen: np.ndarray) -> float:
    """2 E|X − Y| − E|X − X′| − E|Y − Y′| for samples X and unseen shots Y, by whole series.

    Y′ is any other real shot, so one unseen shot is enough. A perfect model scores 0 on average.
    """
    unseen = unseen[np.isfinite(unseen).any(axis=(1, 2))]
    if not len(unseen):
        return np.nan
    # Two samples are compared at the points that each unseen shot has.
    has = np.isfinite(unseen).reshape(len(unseen), -1).T * 1.0
    flat = samples.reshape(len(samples), -1)
    among_samples = []
    for k in range(len(flat)):
        squares = (flat[k] - flat[k - np.arange(1, 4)]) ** 2
        is_known = np.isfinite(squares)
        sums, counts = np.where(is_known, squares, 0) @ has, is_known @ has
        among_samples.append(sums / np.where(counts, counts, np.nan))
    among_real = rms_distances(unseen, np.concatenate([unseen, training]))
    np.fill_diagonal(among_real, np.nan)
    between = np.nanmean(rms_distances(samples, unseen))
    return float(2 * between - np.nanmean(np.sqrt(among_samples)) - np.nanmean(among_real))


def roughness_distance(samples: np.ndarray, unseen: np.ndarray) -> float:
    """The mean gap between the quantiles of the second differences, averaged over signals."""
    gaps = []
    for drawn, real in zip(samples.T, np.diff(unseen, 2, axis=1).T, strict=True):
        if (known := np.isfinite(real)).any():
            # Samples count only at the times that the unseen shots have, and as often.
            times = np.nonzero(known)[0]
            pooled = np.diff(drawn[:, : max(40_000 // len(times), 1)], 2, axis=0)[times]
            quantiles = [_quantiles(v.ravel(), ROUGHNESS_QUANTILES) for v in (pooled, real[known])]
            gaps.append(np.abs(quantiles[0] - quantiles[1]).mean())
    return float(np.nanmean(gaps)) if np.isfinite(gaps).any() else np.nan


def _quantiles(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Along the last axis, as by `np.nanquantile`. NumPy sorts much faster than it selects."""
    ordered = np.array(values, order="C")
    ordered.sort()
    places = shares * (np.isfinite(ordered).sum(axis=-1, keepdims=True) - 1).clip(min=0)
    below = np.take_along_axis(ordered, np.floor(places).astype(int), -1)
    above = np.take_along_axis(ordered, np.ceil(places).astype(int), -1)
    return below + (above - below) * (places % 1)
