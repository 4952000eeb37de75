"""What the config says about a class's signals: their bounds, and which follow from others."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fusiontool.augment.config import ModelConfig
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.runtime.errors import InputError, suggestion

MOST_BEYOND_BOUNDS = 0.05
MOST_PRODUCT_ERROR = 0.1


class Bounds(NamedTuple):
    """What `model.bounds` allows each signal. A side without a bound is infinite."""

    lower: np.ndarray
    upper: np.ndarray

    def are_passed(self, values: np.ndarray) -> np.ndarray:
        """Which of `values` (..., signal) lie outside the bounds."""
        return (values < self.lower) | (values > self.upper)

    def without_excess(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.are_passed(values), np.nan, values)


def check_constraints(shots: ShotClass, config: ModelConfig) -> None:
    """Refuse bounds and products that a whole class breaks. Refits on a few shots skip this."""
    # Those shots may stray further from what is declared.
    find_bounds(shots, config.bounds, MOST_BEYOND_BOUNDS)
    find_products(shots, config.derived, MOST_PRODUCT_ERROR)


def find_bounds(
    shots: ShotClass,
    declared: Mapping[str, tuple[float | None, float | None]],
    most_beyond: float = 1,
) -> Bounds:
    """Build the bounds. Refuse any that exclude a whole signal, or over `most_beyond` of it."""
    lower, upper = np.outer([-np.inf, np.inf], np.ones(len(shots.signals)))
    for name, (low, high) in declared.items():
        index = _index(shots, name, "model.bounds")
        lower[index] = -np.inf if low is None else low
        upper[index] = np.inf if high is None else high
        values = shots.clean[:, :, index][np.isfinite(shots.clean[:, :, index])]
        beyond = np.mean((values < lower[index]) | (values > upper[index]))
        if beyond > most_beyond or beyond == 1 or lower[index] >= upper[index]:
            raise InputError(
                f"model.bounds: {beyond:.0%} of '{name}' in class '{shots.name}' lies outside "
                f"[{lower[index]:g}, {upper[index]:g}]; it runs from {values.min():g} to "
                f"{values.max():g}."
            )
    return Bounds(lower, upper)


class Product(NamedTuple):
    """A derived signal: number `signal` is `factor` times the others to their `powers` (signal,).

    If `is_signed`, it changes sign with those that have odd powers. Otherwise only sizes count.
    """

    signal: int
    powers: np.ndarray
    factor: float
    is_signed: bool

    def of(self, values: np.ndarray) -> np.ndarray:
        used = np.flatnonzero(self.powers)
        with np.errstate(divide="ignore", invalid="ignore"):
            product = self.factor * np.prod(np.abs(values[..., used]) ** self.powers[used], axis=-1)
        odd = self.is_signed & (self.powers % 2 == 1)
        return product * np.prod(np.sign(values[..., odd]), axis=-1)


def find_products(
    shots: ShotClass, declared: Mapping[str, Mapping[str, float]], most_error: float = np.inf
) -> list[Product]:
    """Fit each declared product's factor, and refuse one that the shots do not obey."""
    products = []
    for name, terms in declared.items():
        index, powers = _index(shots, name, "model.derived"), np.zeros(len(shots.signals))
        for term, power in terms.items():
            if term in declared:
                raise InputError(f"model.derived: '{name}' uses '{term}', which is itself derived.")
            powers[_index(shots, term, f"model.derived.{name}")] = power
        fits = [_fit(Product(index, powers, 1.0, signed), shots.clean) for signed in (False, True)]
        error, product = min(fits, key=lambda fit: fit[0])
        if not (np.isfinite(error) and error <= most_error):
            raise InputError(
                f"model.derived: '{name}' is not that product in class '{shots.name}': a tenth of "
                f"its values are off by {error:.0%} or more."
            )
        products.append(product)
    return products


def _fit(product: Product, values: np.ndarray) -> tuple[float, Product]:
    """Fit a product's factor. Return the 90th percentile of its relative error, and the product."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = values[..., product.signal] / product.of(values)
    ratios = ratios[np.isfinite(ratios) & (ratios != 0)]
    if not ratios.size:
        return np.inf, product
    factor = float(np.quantile(ratios, 0.5, method="lower"))
    return float(np.quantile(np.abs(ratios / factor - 1), 0.9)), product._replace(factor=factor)


def _index(shots: ShotClass, name: str, key: str) -> int:
    if name not in shots.signals:
        hint = suggestion(name, shots.signals)
        raise InputError(f"{key}: '{name}' is not in data.signals. {hint}")
    return shots.signals.index(name)
