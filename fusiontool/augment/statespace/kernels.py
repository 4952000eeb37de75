"""Matérn kernels as linear stochastic differential equations (Rath et al. 2022, eq. 2.4-2.6).

The state is (f, f'/λ, f''/λ²) up to the kernel's order, with λ = √(2·order − 1) / length.
In these units F is constant and the hyperparameters enter only through λΔt and the variance.
"""

from functools import cache
from math import comb, factorial, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import gammainc

ORDERS = {"matern12": 1, "matern32": 2, "matern52": 3}


class Dynamics(NamedTuple):
    """A, Q and P₀ of a state whose first component is observed."""

    transition: np.ndarray
    process_noise: np.ndarray
    stationary: np.ndarray


class Matern(NamedTuple):
    """One grid step of a Matérn process. `rate` is λΔt, and the slopes are by log(length)."""

    rate: float
    dynamics: Dynamics
    transition_slope: np.ndarray
    process_noise_slope: np.ndarray

    def gradient(self, by_matrices: Dynamics) -> tuple[float, float]:
        """Turn derivatives by A, Q and P₀ into those by log(length) and log(variance)."""
        (dA, dQ, dP0), (_, Q, P0) = by_matrices, self.dynamics
        by_length = np.vdot(dA, self.transition_slope) + np.vdot(dQ, self.process_noise_slope)
        return by_length, np.vdot(dQ, Q) + np.vdot(dP0, P0)


class _Expansion(NamedTuple):
    feedback: np.ndarray
    powers: np.ndarray
    moments: np.ndarray
    spectral_density: float


@cache
def _expansion(order: int) -> _Expansion:
    """Expand exp(Fs) = e⁻ˢ Σ sᵏ powers[k], and Q(x) = Σ moments[n] · gammainc(n + 1, 2x)."""
    F = np.eye(order, k=1)
    F[-1] = [-comb(order, i) for i in range(order)]
    nilpotent = F + np.eye(order)
    powers = np.array([np.linalg.matrix_power(nilpotent, k) / factorial(k) for k in range(order)])
    moments = np.zeros((2 * order - 1, order, order))
    for i, j in np.ndindex(order, order):
        integral = factorial(i + j) / 2 ** (i + j + 1)
        moments[i + j] += integral * np.outer(powers[i, :, -1], powers[j, :, -1])
    spectral_density = 1 / moments[:, 0, 0].sum()
    return _Expansion(F, powers, moments * spectral_density, spectral_density)


def matern(order: int, length: float, variance: float) -> Matern:
    """Discretise the Matérn kernel of smoothness `order` − 1/2, with `length` in grid steps.

    Q comes from its integral. The usual P₀ − A P₀ Aᵀ cancels to noise at long length scales.
    """
    F, powers, moments, spectral_density = _expansion(order)
    x = sqrt(2 * order - 1) / length
    A = np.exp(-x) * (powers.T @ x ** np.arange(order)).T
    Q = variance * (moments.T @ gammainc(np.arange(1, 2 * order), 2 * x))
    response = A[:, -1]
    return Matern(
        rate=x,
        dynamics=Dynamics(A, Q, variance * moments.sum(axis=0)),
        transition_slope=-x * F @ A,
        process_noise_slope=-x * variance * spectral_density * response[:, None] * response,
    )
