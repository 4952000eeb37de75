"""A support vector machine that is fitted by scikit-learn and stored as plain arrays."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import expit


class Svm(NamedTuple):
    """A support vector machine per pair of classes, on features scaled by `(x - low) / span`.

    `weights` are (support vector, pair). A `gamma` of 0 stands for the linear kernel.
    """

    low: np.ndarray
    span: np.ndarray
    vectors: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray
    gamma: np.ndarray

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """Return (row, class): the sigmoid of each class's lowest pairwise margin, normalised."""
        # These rank the classes, but are not calibrated.
        products = kernel((features - self.low) / self.span, self.vectors, float(self.gamma))
        margins = products @ self.weights + self.offsets
        count = 2 if len(self.offsets) == 1 else 3
        worst = np.full((len(features), count), np.inf)
        for margin, pair in zip(margins.T, combinations(range(count), 2), strict=True):
            worst[:, pair] = np.minimum(worst[:, pair], np.column_stack([margin, -margin]))
        scores = expit(2 * worst)
        return scores / scores.sum(axis=1, keepdims=True)


def min_max(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    span = np.ptp(features, axis=0)
    return features.min(axis=0), np.where(span > 0, span, 1)


def kernel(first: np.ndarray, second: np.ndarray, gamma: float) -> np.ndarray:
    first, second = first.astype(float), second.astype(float)
    products = first @ second.T
    if not gamma:
        return products
    distances = (first**2).sum(axis=1)[:, None] - 2 * products + (second**2).sum(axis=1)
    return np.exp(-gamma * distances)


def fit_svms(
    scaled: np.ndarray,
    classes: np.ndarray,
    scaling: tuple[np.ndarray, np.ndarray],
    candidates: list[dict[str, float]],
) -> list[Svm]:
    """Fit a machine for each `C` and `gamma`, which is in units of 1 / total variance."""
    from sklearn.svm import SVC

    unit, fitted = 1 / max(scaled.shape[1] * float(scaled.var()), 1e-12), []
    products, last_gamma = np.empty(0), None
    for candidate in candidates:
        if (gamma := unit * candidate["gamma"]) != last_gamma:
            products, last_gamma = kernel(scaled, scaled, gamma), gamma
        machine = SVC(kernel="precomputed", C=candidate["C"], class_weight="balanced")
        machine.fit(products, classes)
        owners = np.repeat(np.arange(len(machine.classes_)), machine.n_support_)
        pairs = combinations(range(len(machine.classes_)), 2)
        coefficients = machine.dual_coef_
        weights = [
            (owners == a) * coefficients[b - 1] + (owners == b) * coefficients[a] for a, b in pairs
        ]
        # With two classes, scikit-learn turns the sign round.
        sign = -1 if len(weights) == 1 else 1
        arrays = (sign * np.column_stack(weights), sign * machine.intercept_, np.array(gamma))
        fitted.append(Svm(*scaling, scaled[machine.support_], *arrays))
    return fitted
