"""Maximum-likelihood hyperparameters of one signal."""

import numpy as np
from scipy.optimize import minimize

from fusiontool.augment.statespace.filtering import Hyperparameters, negative_log_likelihood

# Bounds for values scaled to [−0.5, 0.5].
VARIANCE_BOUNDS = (1e-10, 1e4)
NOISE_VARIANCE_BOUNDS = (1e-10, 1e2)
DEGREES_OF_FREEDOM_BOUNDS = (2.01, 1000.0)
SHORTEST_LENGTH_IN_STEPS = 0.5
LONGEST_LENGTH_IN_SPANS = 10


def fit_hyperparameters(
    order: int,
    values: np.ndarray,
    extra_noise: np.ndarray,
    tolerance: float = 1e-4,
) -> Hyperparameters:
    """Minimise the negative log likelihood by L-BFGS-B, until no slope exceeds `tolerance`.

    The likelihood often has one optimum that calls the fast variation signal and one that calls
    it noise, so the search starts from a short, a middling and a long length scale.
    """
    steps = len(values)
    lengths = (SHORTEST_LENGTH_IN_STEPS, LONGEST_LENGTH_IN_SPANS * steps)
    limits = (lengths, VARIANCE_BOUNDS, NOISE_VARIANCE_BOUNDS, DEGREES_OF_FREEDOM_BOUNDS)
    lower, upper = (Hyperparameters(*side) for side in zip(*limits, strict=True))

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = negative_log_likelihood(order, _from_logs(point), values, extra_noise)
        return value / steps, gradient / steps

    known = values[np.isfinite(values)]
    variance, noise = np.mean(known**2), np.var(np.diff(known)) / 4
    starts = [
        np.clip((length, variance, noise, 4.0), lower, upper)
        for length in np.geomspace(2, max(steps / 2, 3), 3)
    ]
    bounds = np.column_stack([_to_logs(np.array(lower)), _to_logs(np.array(upper))])
    options = {"ftol": 1e-12, "gtol": tolerance / steps}
    results = [
        minimize(
            objective, _to_logs(start), jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        for start in starts
    ]
    return _from_logs(min(results, key=lambda result: result.fun).x)


_SHIFT = np.array([0.0, 0.0, 0.0, 2.0])


def _to_logs(parameters: np.ndarray) -> np.ndarray:
    return np.log(parameters - _SHIFT)


def _from_logs(point: np.ndarray) -> Hyperparameters:
    return Hyperparameters(*(np.exp(point) + _SHIFT).tolist())
