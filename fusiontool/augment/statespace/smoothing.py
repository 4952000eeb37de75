"""The Student-t smoother: the posterior of f and df/dt given a whole series."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from fusiontool.augment.statespace.filtering import Hyperparameters, Matrix, as_tuples, run_filter
from fusiontool.augment.statespace.kernels import matern
from fusiontool.runtime.jit import compiled


class Posterior(NamedTuple):
    """A Student-t process over the grid (eq. 2.2 and 2.3). Arrays have time as the first axis.

    `slope` is df/dt per grid step. `gains` and `loadings` factorise the covariance: with standard
    normal ε, the first component of zₖ = gainsₖ zₖ₊₁ + loadingsₖ εₖ has exactly that covariance.
    """

    mean: np.ndarray
    variance: np.ndarray
    slope: np.ndarray
    degrees_of_freedom: float
    gains: np.ndarray
    loadings: np.ndarray

    def half_width(self, coverage: float) -> np.ndarray:
        """Distance from the mean to either edge of the central band."""
        nu = self.degrees_of_freedom
        return stdtrit(nu, (1 + coverage) / 2) * np.sqrt(self.variance * (nu - 2) / nu)


def smooth(
    order: int, parameters: Hyperparameters, values: np.ndarray, extra_noise: np.ndarray
) -> Posterior:
    """Condition the process on `values` (T,), observed with variance σₙ² + `extra_noise`."""
    model = matern(order, parameters.length, parameters.variance)
    filtered = run_filter(model.dynamics, values, parameters.noise_variance + extra_noise)
    (A, Q, _), P = model.dynamics, filtered.covariances
    nu = parameters.degrees_of_freedom + np.count_nonzero(filtered.precisions)
    gamma = (parameters.degrees_of_freedom - 2 + filtered.misfit) / (nu - 2)

    # Given the data, xₖ = G xₖ₊₁ + (I − G A) mₖ + noise of covariance W.
    G = np.linalg.solve(A @ P @ A.T + Q, A @ P).mT.copy()
    G[-1] = 0
    rest = np.eye(order) - G @ A
    # Joseph's form of P − G P⁻ Gᵀ stays positive where the difference would cancel.
    W = gamma * (rest @ P @ rest.mT + G @ Q @ G.mT)
    means, variance, loadings = _backward(G, np.einsum("kij,kj->ki", rest, filtered.means), W)

    # A Matérn-1/2 path has no derivative, but its mean does between the grid points.
    slope = means[:, 1] * model.rate if order > 1 else np.gradient(means[:, 0])
    return Posterior(means[:, 0], variance, slope, nu, G, loadings)


def smoothed_mean(order: int, parameters: Hyperparameters, values: np.ndarray) -> np.ndarray:
    """The `mean` of `smooth` for `values` without NaN or extra noise, at a fraction of the cost."""
    model = matern(order, parameters.length, parameters.variance).dynamics
    filtered = run_filter(model, values, np.full(len(values), parameters.noise_variance))
    weighted = filtered.innovations * filtered.precisions
    _solve_back(as_tuples(model.transition), filtered.gains, weighted)
    return values - parameters.noise_variance * weighted


@compiled
def _solve_back(A: Matrix, gains: np.ndarray, weighted: np.ndarray) -> None:
    """Turn v/S into u = K⁻¹ y in place, by Durbin and Koopman's disturbance smoother."""
    n = len(A)
    r, Ar = np.zeros(n), np.zeros(n)
    for k in range(len(weighted) - 1, -1, -1):
        for i in range(n):
            Ar[i] = 0.0
            for j in range(n):
                Ar[i] += A[j][i] * r[j]
        for i in range(n):
            weighted[k] -= gains[k, i] * Ar[i]
            r[i] = Ar[i]
        r[0] += weighted[k]


@compiled
def _backward(
    G: np.ndarray, offsets: np.ndarray, W: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Run the smoother backwards in time. Return the means, variance and loadings."""
    steps, n = offsets.shape
    means, variance, loadings = offsets.copy(), np.empty(steps), np.zeros((steps, n))
    marginal, given_later_values = np.zeros((n, n)), np.zeros((n, n))
    for k in range(steps - 1, -1, -1):
        if k < steps - 1:
            for i in range(n):
                for j in range(n):
                    means[k, i] += G[k, i, j] * means[k + 1, j]
        marginal = _propagate(G[k], marginal, W[k])
        variance[k] = marginal[0, 0]
        # Conditioning each state on the later values of f leaves one normal to draw per step.
        C = given_later_values = _propagate(G[k], given_later_values, W[k])
        if C[0, 0] > 0:
            for i in range(n):
                loadings[k, i] = C[i, 0] / np.sqrt(C[0, 0])
        for i in range(n):
            for j in range(n):
                C[i, j] = C[i, j] - loadings[k, i] * loadings[k, j] if i and j else 0.0
    return means, variance, loadings


@compiled
def _propagate(G: np.ndarray, P: np.ndarray, W: np.ndarray) -> np.ndarray:
    """G P Gᵀ + W."""
    n = len(G)
    result = W.copy()
    for i in range(n):
        for j in range(n):
            for a in range(n):
                for b in range(n):
                    result[i, j] += G[i, a] * P[a, b] * G[j, b]
    return result
