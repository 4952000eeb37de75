"""Measures of whole series (member, time, signal), which are NaN before and after their data."""

from typing import NamedTuple

import numpy as np

MOST_RANKED_POINTS, MOST_RANKED_VALUES = 50_000, 500_000
JACKKNIFE_GROUPS = 20


def kolmogorov_smirnov(first: np.ndarray, second: np.ndarray) -> float:
    """The largest gap between two samples' cumulative distributions."""
    points = np.concatenate([first, second])
    cdfs = [np.searchsorted(np.sort(each), points, "right") / len(each) for each in (first, second)]
    return float(np.abs(cdfs[0] - cdfs[1]).max())


class RankCorrelations(NamedTuple):
    """Spearman's correlations (signal, signal), and their jackknife errors over the members."""

    values: np.ndarray
    errors: np.ndarray


def rank_correlations(series: np.ndarray, rng: np.random.Generator) -> RankCorrelations:
    """Correlate each pair of signals over the points that have both. A constant gives NaN."""
    member, step = np.nonzero(np.isfinite(series).any(axis=2))
    most = min(MOST_RANKED_POINTS, max(MOST_RANKED_VALUES // series.shape[2], 5000))
    chosen = rng.choice(len(member), min(most, len(member)), replace=False)
    ranks = np.column_stack([_centred_ranks(v) for v in series[member[chosen], step[chosen]].T])
    count = min(len(series), JACKKNIFE_GROUPS)
    sums = np.array([_moments(ranks[member[chosen] % count == group]) for group in range(count)])
    without_each = _correlation(np.moveaxis(sums.sum(axis=0) - sums, 1, 0))
    # A pair that varies in one member only has no correlation without it, and is wholly uncertain.
    errors = np.nan_to_num(np.sqrt(count - 1) * without_each.std(axis=0), nan=count > 1)
    return RankCorrelations(_correlation(sums.sum(axis=0)), errors)


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    known = np.isfinite(values)
    _, places, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    ranks = np.full(len(values), np.nan)
    ranks[known] = (np.cumsum(counts) - counts / 2)[places] / max(known.sum(), 1) - 0.5
    return ranks


def _moments(points: np.ndarray) -> np.ndarray:
    """For each pair (x, y) of signals: n, Σx, Σx² and Σxy over the points that have both."""
    has, x = np.isfinite(points) * 1.0, np.nan_to_num(points)
    return np.array([has.T @ has, x.T @ has, (x**2).T @ has, x.T @ x])


def _correlation(moments: np.ndarray) -> np.ndarray:
    n, sums, squares, products = moments
    variances = n * squares - sums**2
    variances = np.where(variances > 1e-9 * n**2, variances, np.nan)
    return (n * products - sums * sums.mT) / np.sqrt(variances * variances.mT)


def largest_jumps(series: np.ndarray) -> np.ndarray:
    """The largest change from one step to the next, as (member, signal)."""
    return np.fmax.reduce(np.abs(np.diff(series, axis=1)), axis=1, initial=0)


def deepest_dips(series: np.ndarray) -> np.ndarray:
    """The deepest fall that is followed by an equal rise, as (member, signal)."""
    before = np.fmax.accumulate(series, axis=1)
    after = np.fmax.accumulate(series[:, ::-1], axis=1)[:, ::-1]
    return np.fmax.reduce(np.minimum(before, after) - series, axis=1, initial=0)


def roughness(series: np.ndarray) -> np.ndarray:
    """Each signal's mean absolute second difference, without the largest twentieth of them."""
    sizes = np.abs(np.diff(series, 2, axis=1)).reshape(-1, series.shape[2]).T
    known = [np.sort(values[np.isfinite(values)]) for values in sizes]
    return np.array([v[: -(-19 * len(v) // 20)].mean() if len(v) else np.nan for v in known])
