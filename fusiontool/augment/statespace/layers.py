"""A shot's deviation from its class as a sum of layers: offset, slow drift, fast wiggle, noise.

The layers' states are stacked, and changed so that the first component is their sum. The same
Student-t filter then gives the likelihood, with one scale per shot.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from fusiontool.augment.statespace.filtering import student_t_likelihood
from fusiontool.augment.statespace.kernels import Dynamics, matern

# Variances relative to the deviations' mean square.
VARIANCE_BOUNDS = (1e-9, 30.0)
EXCESS_FREEDOM_BOUNDS = (1.0, 200.0)


class Layers(NamedTuple):
    """Lengths are in grid steps. `excess_freedom` is ν − 2."""

    offset_variance: float
    slow_length: float
    slow_variance: float
    fast_length: float
    fast_variance: float
    noise_variance: float
    excess_freedom: float


def layered_likelihood(
    order: int, layers: Layers, series: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return −log p of `series` (shot, time), its gradient by log(layers), and each shot's γ."""
    slow = matern(order, layers.slow_length, layers.slow_variance)
    fast = matern(order, layers.fast_length, layers.fast_variance)
    blocks = (slice(1, 1 + order), slice(1 + order, None))
    stacked = np.zeros((3, 1 + 2 * order, 1 + 2 * order))
    stacked[:, 0, 0] = 1, 0, layers.offset_variance
    for block, kernel in zip(blocks, (slow, fast), strict=True):
        stacked[:, block, block] = kernel.dynamics
    to_sum, from_sum = np.eye(1 + 2 * order), np.eye(1 + 2 * order)
    to_sum[0, [1, 1 + order]], from_sum[0, [1, 1 + order]] = 1, -1
    right = np.array([from_sum, to_sum.T, to_sum.T])
    model = Dynamics(*to_sum @ stacked @ right)

    noise, nu = np.full(series.shape[1], layers.noise_variance), layers.excess_freedom + 2
    found = [student_t_likelihood(model, nu, values, noise) for values in series]
    values, by_matrices, by_noise, by_freedom, scales = map(np.array, zip(*found, strict=True))
    by_stacked = to_sum.T @ by_matrices.sum(axis=0) @ right.mT
    gradient = [
        by_stacked[2, 0, 0] * layers.offset_variance,
        *slow.gradient(Dynamics(*by_stacked[:, blocks[0], blocks[0]])),
        *fast.gradient(Dynamics(*by_stacked[:, blocks[1], blocks[1]])),
        by_noise.sum() * layers.noise_variance,
        by_freedom.sum(),
    ]
    return values.sum(), np.array(gradient), scales


def fit_layers(order: int, series: np.ndarray) -> Layers:
    """Maximise the likelihood of `series` (shot, time), which may hold NaN but not only zeros."""
    count, total = np.isfinite(series).sum(), np.nanmean(series**2)
    divide = max(series.shape[1] / 10, 2)
    variances = tuple(total * bound for bound in VARIANCE_BOUNDS)
    slow_lengths, fast_lengths = (divide, 20 * divide), (0.7, divide)
    limits = [variances, slow_lengths, variances, fast_lengths, variances, variances]
    bounds = np.log([*limits, EXCESS_FREEDOM_BOUNDS])
    changes = np.diff(series[np.isfinite(series)])
    rough = np.median(changes**2) + 1e-6 * total
    start = Layers(
        total / 2, 3 * divide, total / 4, divide**0.5, total / 20 + rough / 2, rough / 2, 10
    )

    def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient, _ = layered_likelihood(order, Layers(*np.exp(logs).tolist()), series)
        return value / count, gradient / count

    options = {"ftol": 0.002 / count, "gtol": 0.01 / count, "maxfun": 80}
    first = np.clip(np.log(start), *bounds.T)
    result = minimize(objective, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return Layers(*np.exp(result.x).tolist())
