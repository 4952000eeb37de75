"""How well samples stand in for shots that the model never saw.

All series are (member, time, signal) on one grid and scale. Real shots may hold NaN.
"""

from typing import NamedTuple

import numpy as np

BAND = np.array([0.05, 0.95])
# Leaving out the extremes keeps a few spikes from deciding the roughness.
ROUGHNESS_QUANTILES = np.linspace(0.025, 0.975, 39)


class UnseenScores(NamedTuple):
    coverage: float
    energy_distance: float
    roughness_distance: float
    near_copy_ratio: float


def score_unseen(samples: np.ndarray, training: np.ndarray, unseen: np.ndarray) -> UnseenScores:
    low, high = _quantiles(samples.T, BAND).T
    varies = np.isfinite(unseen) & ((low < high) | (unseen != low))
    covered = ((unseen >= low) & (unseen <= high))[varies]
    nearest_of_samples, nearest_of_unseen = (
        np.nanmin(rms_distances(series, training), axis=1) for series in (samples, unseen)
    )
    return UnseenScores(
        coverage=float(covered.mean()) if covered.size else np.nan,
        energy_distance=energy_distance(samples, training, unseen),
        roughness_distance=roughness_distance(samples, unseen),
        near_copy_ratio=float(
            np.median(nearest_of_samples) / (np.median(nearest_of_unseen) or np.nan)
        ),
    )


def rms_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The root mean square difference of each pair, over the points that both have."""
    first, second = first.reshape(len(first), -1), second.reshape(len(second), -1)
    has_y = np.isfinite(second) * 1.0
    y = np.where(has_y, second, 0)
    if (has_x := np.isfinite(first)).all():
        counts, squares = has_y.sum(axis=1), first**2 @ has_y.T + (y**2).sum(axis=1)
    else:
        first = np.where(has_x, first, 0)
        counts, squares = has_x @ has_y.T, first**2 @ has_y.T + has_x @ (y**2).T
    squares -= 2 * (first @ y.T)
    return np.sqrt(squares.clip(min=0) / np.where(counts, counts, np.nan))


def energy_distance(samples: np.ndarray, training: np.ndarray, unseen: np.ndarray) -> float:
    """2 E|X − Y| − E|X − X′| − E|Y − Y′| for samples X and unseen shots Y, by whole series.

    Y′ is any other real shot, so one unseen shot is enough. A perfect model scores 0 on average.
    """
    has = np.isfinite(unseen).reshape(len(unseen), -1)
    flat, weights = samples.reshape(len(samples), -1), has.T / has.sum(axis=1)
    among_samples = np.mean(
        [np.sqrt((flat[k] - flat[k - np.arange(1, 4)]) ** 2 @ weights) for k in range(len(flat))]
    )
    among_real = rms_distances(unseen, np.concatenate([unseen, training]))
    np.fill_diagonal(among_real, np.nan)
    return float(2 * rms_distances(samples, unseen).mean() - among_samples - np.nanmean(among_real))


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
    return float(np.mean(gaps)) if gaps else np.nan


def _quantiles(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Along the last axis, as `np.quantile` has them. NumPy sorts much faster than it selects."""
    ordered = np.array(values, order="C")
    ordered.sort()
    places = shares * (ordered.shape[-1] - 1)
    below, above = (ordered[..., edge(places).astype(int)] for edge in (np.floor, np.ceil))
    return below + (above - below) * (places % 1)
