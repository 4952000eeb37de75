"""How shots deviate from their mode's mean: layers, their size over time, and correlations."""

from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from fusiontool.augment.models.hierarchical.averages import bin_means, even_bins, known_mean
from fusiontool.augment.statespace.layers import Layers, fit_layers, layered_likelihood

# Shots' worth of belief that the spread does not change with time.
PRIOR_SHOTS = 4.0
# Stretches in which the spread is larger than this are left out when the layers are fitted.
CALM_VARIANCE_RATIO = 4.0
# Removing each shot's mean also removes about half of its drift.
DRIFT_MARGIN = 2.0
MOST_FITTED_VALUES = 100_000
MOST_FITTED_SHOTS = 40


class Spread(NamedTuple):
    """Standard deviations (time, signal) of the three layers, and what shapes them.

    `roughness` (shot, signal) scales the fast layer as in each training shot. `correlations`
    holds a matrix (signal, signal) for the offsets, the slow layer and the fast layer.
    """

    offset: np.ndarray
    slow: np.ndarray
    fast: np.ndarray
    slow_length: np.ndarray
    fast_length: np.ndarray
    noise_share: np.ndarray
    roughness: np.ndarray
    correlations: np.ndarray

    @property
    def total(self) -> np.ndarray:
        return np.sqrt(self.offset**2 + self.slow**2 + self.fast**2)


def fit_spread(residuals: np.ndarray, freedom: np.ndarray, order: int, pool: Executor) -> Spread:
    """`freedom` is the share of each residual's variance that fitting the mean has left in it."""
    total, usual = _profile(residuals**2, freedom)
    growth = _jitter_growth(residuals)
    is_calm = (growth < CALM_VARIANCE_RATIO) & (
        (total <= CALM_VARIANCE_RATIO * usual) | (usual == 0)
    )
    calm = np.where(is_calm, residuals, np.nan)
    fitted = list(pool.map(lambda series: _fit_signal(order, series.T.copy()), calm.T))
    layers = Layers(*np.array([found for found, _ in fitted]).T)
    scales = np.column_stack([scale for _, scale in fitted])

    fast_variance = (layers.fast_variance + layers.noise_variance) * scales.mean(axis=0)
    # A signal that is flat between its steps has no usual jitter, and so a boundless growth.
    fast = np.minimum(fast_variance * growth, np.maximum(fast_variance, 2 * total))
    levels = known_mean(calm, 1)
    # What the fast layer leaves of the variance goes to the offset and the slow layer. The floors
    # keep a noisy signal's small offsets from vanishing in that subtraction.
    usual_level = np.maximum(usual - fast_variance, 0.7 * known_mean(levels**2, 0, 0))
    level = np.maximum(total - fast, np.minimum(usual_level, total) / 2)
    drift = _profile((residuals - levels[:, None]) ** 2, freedom)[1] - fast_variance
    offset_share = _offset_share(layers, drift.clip(min=0) / (usual_level + 1e-30))
    offset = offset_share * np.minimum(level, usual_level)
    drifts = (residuals - offset_share * levels[:, None]) / np.sqrt(level - offset + 1e-30)
    stretches = bin_means(drifts, even_bins(residuals.shape[1], 6))
    changes = np.diff(calm, axis=1) / np.sqrt(scales)[:, None]
    return Spread(
        offset=np.sqrt(offset),
        slow=np.sqrt(level - offset),
        fast=np.sqrt(fast),
        slow_length=np.asarray(layers.slow_length),
        fast_length=np.asarray(layers.fast_length),
        noise_share=np.divide(layers.noise_variance, layers.fast_variance + layers.noise_variance),
        roughness=np.sqrt(scales / scales.mean(axis=0)),
        correlations=np.array([_correlation(part) for part in (levels, stretches, changes)]),
    )


def _jitter_growth(residuals: np.ndarray) -> np.ndarray:
    """The variance of second differences as (time, signal), over its usual value."""
    squares = np.pad(np.diff(residuals, 2, axis=1), ((0, 0), (2, 0), (0, 0)), "edge") ** 2
    per_shot = known_mean(squares, 1, 0)[:, None]
    squares /= np.where(per_shot > 0, per_shot, np.nan)
    jitter, usual = _profile(squares, np.isfinite(squares) * 1.0, independent=True)
    return jitter / np.where(usual > 0, usual, 1)


def _offset_share(layers: Layers, drift_share: np.ndarray) -> np.ndarray:
    """The first rise of a precursor can make the likelihood take offsets for drifts.

    So the drift that shots show at a typical time, `drift_share`, sets a least share for offsets.
    """
    fitted = layers.offset_variance / (layers.offset_variance + layers.slow_variance)
    return np.maximum(fitted, 1 - DRIFT_MARGIN * drift_share).clip(max=0.99)


def _fit_signal(order: int, series: np.ndarray) -> tuple[Layers, np.ndarray]:
    if np.count_nonzero(np.abs(series) > 1e-12) < 2:
        return Layers(1e-40, 10, 1e-40, 1, 1e-40, 1e-40, 10), np.ones(len(series))
    count = np.clip(MOST_FITTED_VALUES // series.shape[1], 1, MOST_FITTED_SHOTS)
    fullest = np.argsort(np.isnan(series).sum(axis=1), kind="stable")[:count]
    layers = fit_layers(order, series[fullest])
    return layers, layered_likelihood(order, layers, series)[2]


def _profile(
    squares: np.ndarray, freedom: np.ndarray, independent: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """A variance as (time, signal), resolved finely towards the end, and its usual value.

    Unless the values along a shot are `independent`, a stretch counts each shot only once.
    """
    steps = squares.shape[1]
    widths = np.minimum(1.5 ** np.arange(40), max(steps / 8, 2)).astype(int)
    starts = np.unique(np.maximum(steps - np.cumsum(widths), 0))
    starts[0], widths = 0, np.diff(starts[1:], prepend=0, append=steps)
    sums = np.add.reduceat(np.nansum(np.where(freedom > 0, squares, 0), axis=0), starts)
    weights = np.add.reduceat(freedom.sum(axis=0), starts)
    variances = sums / np.maximum(weights, 1e-12)
    usual = np.quantile(variances, 0.5, axis=0, weights=weights + 1e-12, method="inverted_cdf")
    prior = PRIOR_SHOTS * (4 if independent else widths[:, None])
    shrunk = (sums + prior * usual) / (weights + prior)
    centres = starts + (widths - 1) / 2
    curves = [np.interp(np.arange(steps), centres, np.sqrt(column)) for column in shrunk.T]
    return np.column_stack(curves) ** 2, usual


def _correlation(values: np.ndarray) -> np.ndarray:
    """Correlation about zero, shrunk by its own sampling error (Schäfer and Strimmer)."""
    rows = np.nan_to_num(values.reshape(-1, values.shape[-1]))
    norms = np.linalg.norm(rows, axis=0)
    rows = rows / np.where(norms > 0, norms, 1)
    matrix, identity = rows.T @ rows, np.eye(len(norms))
    pairs = matrix[identity == 0]
    error = np.sum((1 - pairs**2) ** 2) / max(len(rows) - 1, 1)
    shrinkage = min(error / max(np.sum(pairs**2), 1e-12), 1)
    return np.where(identity, 1, (1 - shrinkage) * matrix)
