"""A class of shots with its model: what the commands need from any method."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from fusiontool.augment.config import ModelConfig, SampleConfig
from fusiontool.augment.models.constraints import Product, find_products
from fusiontool.augment.models.drawing import Curves, Draw, Samples
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.augment.statespace.filtering import Hyperparameters
from fusiontool.augment.statespace.kernels import ORDERS
from fusiontool.runtime.errors import InputError


class Model(Protocol):
    """Has a kernel for each signal, and a mean."""

    @property
    def order(self) -> int: ...

    @property
    def hyperparameters(self) -> list[Hyperparameters]: ...

    def curves(self, coverage: float) -> Curves: ...


@dataclass(frozen=True)
class FittedClass[M: Model](ABC):
    """A model, and its `shots` cut to the times that it can use. Each method is a subclass.

    A method that `models_whole_shots` gives each sample its own length and labels, and keeps to
    bounds. Any other varies the mean of the span that all shots share. The `lender` is a larger
    class from which the samples take their operating points.
    """

    shots: ShotClass
    model: M
    products: list[Product]
    lender: FittedClass[Any] | None = None

    method: ClassVar[str]
    models_whole_shots: ClassVar[bool]

    @classmethod
    def fit(cls, shots: ShotClass, config: ModelConfig, pool: Executor) -> Self:
        is_absent = np.isnan(shots.clean).all(axis=(0, 1))
        if is_absent.any():
            absent = shots.signals[is_absent.argmax()]
            raise InputError(f"Signal '{absent}' is all NaN in class '{shots.name}'.")
        products = find_products(shots, config.derived)
        shots = shots.trimmed() if cls.models_whole_shots else shots.shared()
        return cls(shots, cls._fit(shots, ORDERS[config.kernel], config, pool), products)

    @staticmethod
    @abstractmethod
    def _fit(shots: ShotClass, order: int, config: ModelConfig, pool: Executor) -> M: ...

    @staticmethod
    @abstractmethod
    def restore(
        shots: ShotClass, order: int, kernels: list[Hyperparameters], arrays: Mapping[str, Any]
    ) -> M:
        """Rebuild the model from what `model.h5` holds, the method's own `arrays` included."""

    @abstractmethod
    def sampler(self, config: SampleConfig) -> Draw: ...

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Return what `fit` prints, with each signal's `hyperparameters`."""

    def among(self, classes: Sequence[FittedClass], config: ModelConfig) -> Self:
        """Return this class with its lender, if it should have one among `classes`."""
        return self

    @property
    def lenders(self) -> list[FittedClass[Any]]:
        return [self.lender] if self.lender else []

    def arrays(self) -> dict[str, np.ndarray]:
        """Return what `model.h5` must hold besides the shots and the kernels."""
        return {}

    def variant(self, config: SampleConfig) -> str:
        """Return the name under which `evaluate` shows this method's samples."""
        return self.method

    @property
    def onsets(self) -> np.ndarray:
        """When each shot turns unstable, in seconds."""
        return self.shots.onsets

    def _with_products(self, samples: Samples) -> Samples:
        for values in samples.all_values:
            for product in self.products:
                values[..., product.signal] = product.of(values)
        return samples
