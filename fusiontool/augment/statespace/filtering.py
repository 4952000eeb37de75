"""The Student-t filter, its likelihood and the exact gradient (Solin and Särkkä 2015).

The filter's scale γ multiplies every covariance and cancels from the gains. So the recursion runs
at γ = 1, and γ after N observations is (ν − 2 + β) / (ν − 2 + N), with β = Σ v²/S.
"""

from math import lgamma, log, pi
from typing import NamedTuple

import numpy as np
from scipy.special import digamma

from fusiontool.augment.statespace.kernels import Dynamics, matern
from fusiontool.runtime.jit import compiled

# A matrix passed as nested tuples has its size in its type, so numba unrolls the loops over it.
Matrix = tuple[tuple[float, ...], ...]


class Hyperparameters(NamedTuple):
    """One signal's length scale l in grid steps, variance σ², noise variance σₙ² and ν."""

    length: float
    variance: float
    noise_variance: float
    degrees_of_freedom: float


class Filtered(NamedTuple):
    """The forward pass at γ = 1, with time as each array's first axis."""

    means: np.ndarray
    covariances: np.ndarray
    gains: np.ndarray
    innovations: np.ndarray
    precisions: np.ndarray

    @property
    def misfit(self) -> float:
        """The squared Mahalanobis distance of the data, β = yᵀ K⁻¹ y."""
        return float(self.innovations @ (self.innovations * self.precisions))


def as_tuples(matrix: np.ndarray) -> Matrix:
    return tuple(map(tuple, matrix.tolist()))


def run_filter(model: Dynamics, values: np.ndarray, noise: np.ndarray) -> Filtered:
    """Filter `values` (T,), observed with the variances `noise` (T,). NaN values are skipped."""
    steps, order = len(values), len(model.transition)
    filtered = Filtered(
        means=np.empty((steps, order)),
        covariances=np.empty((steps, order, order)),
        gains=np.empty((steps, order)),
        innovations=np.empty(steps),
        precisions=np.empty(steps),
    )
    A, Q = as_tuples(model.transition), as_tuples(model.process_noise)
    _forward(A, Q, model.stationary, np.ascontiguousarray(values), noise, *filtered)
    return filtered


class Likelihood(NamedTuple):
    """−log p, its derivatives by the model's matrices, by the noise and by log(ν − 2), and γ."""

    value: float
    by_matrices: Dynamics
    by_noise: float
    by_degrees_of_freedom: float
    scale: float


def student_t_likelihood(
    model: Dynamics, nu: float, values: np.ndarray, noise: np.ndarray
) -> Likelihood:
    """Filter `values` (T,) with the variances `noise` (T,), and differentiate the likelihood."""
    filtered = run_filter(model, values, noise)
    precisions = filtered.precisions
    if not precisions.all():
        precisions = precisions[precisions != 0]
    N, beta = len(precisions), filtered.misfit
    log_ratio = np.log1p(beta / (nu - 2))
    value = lgamma(nu / 2) - lgamma((nu + N) / 2)
    value += (N * log((nu - 2) * pi) - np.log(precisions).sum() + (nu + N) * log_ratio) / 2
    weight = (nu + N) / (nu - 2 + beta)
    dA, dQ, dP0, dr = _backward(as_tuples(model.transition), weight, *filtered)
    dnu = ((nu - 2) * (digamma(nu / 2) - digamma((nu + N) / 2) + log_ratio) + N - weight * beta) / 2
    return Likelihood(float(value), Dynamics(dA, dQ, dP0), dr, dnu, (nu - 2 + beta) / (nu - 2 + N))


def negative_log_likelihood(
    order: int, parameters: Hyperparameters, values: np.ndarray, extra_noise: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return −log p(values) and its gradient by the logarithms of l, σ², σₙ² and ν − 2.

    The measurement variance at step k is σₙ² + `extra_noise[k]`.
    """
    length, variance, noise_variance, nu = parameters
    kernel = matern(order, length, variance)
    found = student_t_likelihood(kernel.dynamics, nu, values, noise_variance + extra_noise)
    by_kernel = kernel.gradient(found.by_matrices)
    gradient = [*by_kernel, found.by_noise * noise_variance, found.by_degrees_of_freedom]
    return found.value, np.array(gradient)


@compiled
def _forward(
    A: Matrix,
    Q: Matrix,
    P0: np.ndarray,
    y: np.ndarray,
    r: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    gains: np.ndarray,
    innovations: np.ndarray,
    precisions: np.ndarray,
) -> None:
    n = len(A)
    m, P, AP = np.zeros(n), P0.copy(), np.empty((n, n))
    for k in range(len(y)):
        # Update: K = P Hᵀ / S, m ← m + K v, P ← P − K S Kᵀ.
        v, precision = y[k] - m[0], 1 / (P[0, 0] + r[k])
        if np.isnan(v):
            v = precision = 0.0
        innovations[k], precisions[k] = v, precision
        for i in range(n):
            gain = P[i, 0] * precision
            gains[k, i] = gain
            means[k, i] = m[i] + gain * v
            for j in range(n):
                covariances[k, i, j] = P[i, j] - gain * P[j, 0]
        # Predict: m ← A m, P ← A P Aᵀ + Q.
        for i in range(n):
            total = 0.0
            for j in range(n):
                total += A[i][j] * means[k, j]
                product = 0.0
                for h in range(n):
                    product += A[i][h] * covariances[k, h, j]
                AP[i, j] = product
            m[i] = total
        for i in range(n):
            for j in range(i + 1):
                total = Q[i][j]
                for h in range(n):
                    total += AP[i, h] * A[j][h]
                P[i, j] = P[j, i] = total


@compiled
def _backward(
    A: Matrix,
    weight: float,
    means: np.ndarray,
    covariances: np.ndarray,
    gains: np.ndarray,
    innovations: np.ndarray,
    precisions: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Differentiate ½ Σ log S + ½ weight · β by A, Q, P₀ and a constant added to r.

    r and N are the vector and matrix of Durbin and Koopman's smoother. By the predicted mean the
    derivative is −weight · r, and by the predicted covariance ½ (N − weight · r rᵀ).
    """
    n = len(A)
    r, N = np.zeros(n), np.zeros((n, n))
    Ar, NA, ANA = np.empty(n), np.empty((n, n)), np.empty((n, n))
    dA, dQ, dr = np.zeros((n, n)), np.zeros((n, n)), 0.0
    for k in range(len(innovations) - 1, -1, -1):
        # Back through the prediction of step k + 1.
        for i in range(n):
            total = 0.0
            for j in range(n):
                total += A[j][i] * r[j]
                product = 0.0
                for h in range(n):
                    product += N[i, h] * A[h][j]
                NA[i, j] = product
            Ar[i] = total
        for i in range(n):
            for j in range(n):
                dQ[i, j] += N[i, j] - weight * r[i] * r[j]
                total, product = -weight * r[i] * means[k, j], 0.0
                for h in range(n):
                    total += (NA[i, h] - weight * r[i] * Ar[h]) * covariances[k, h, j]
                    product += A[h][i] * NA[h, j]
                dA[i, j] += total
                ANA[i, j] = product
        # Back through the update of step k.
        u, D = innovations[k] * precisions[k], precisions[k]
        for i in range(n):
            r[i] = Ar[i]
            for j in range(n):
                N[i, j] = ANA[i, j]
        for i in range(n):
            total = 0.0
            for j in range(n):
                total += ANA[i, j] * gains[k, j]
            u -= gains[k, i] * Ar[i]
            D += gains[k, i] * total
            N[i, 0] -= total
            N[0, i] -= total
        r[0] += u
        N[0, 0] += D
        dr += D - weight * u * u
    for i in range(n):
        for j in range(n):
            N[i, j] -= weight * r[i] * r[j]
    return dA, dQ / 2, N / 2, dr / 2
