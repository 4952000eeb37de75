"""A class of shots with its model, whichever the method."""

from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from fusiontool.augment.config import ModelConfig, SampleConfig
from fusiontool.augment.models.constraints import Product, find_limits, find_products
from fusiontool.augment.models.drawing import Draw, Samples
from fusiontool.augment.models.hierarchical.model import HierarchicalModel
from fusiontool.augment.models.published import PublishedModel
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.augment.statespace.kernels import ORDERS
from fusiontool.runtime.errors import InputError


class FittedClass(NamedTuple):
    shots: ShotClass
    model: PublishedModel | HierarchicalModel
    products: list[Product]

    @classmethod
    def fit(
        cls, shots: ShotClass, method: str, config: ModelConfig, pool: Executor
    ) -> "FittedClass":
        """The result's `shots` are cut to the times that the method can use."""
        is_absent = np.isnan(shots.clean).all(axis=(0, 1))
        if is_absent.any():
            absent = shots.signals[is_absent.argmax()]
            raise InputError(f"Signal '{absent}' is all NaN in class '{shots.name}'.")
        order, products = ORDERS[config.kernel], find_products(shots, config.derived)
        if method == "published":
            shots = shots.shared()
            return cls(shots, PublishedModel.fit(shots.values, order, pool), products)
        shots = shots.trimmed()
        onsets = shots.onset_steps if np.isfinite(shots.onsets).any() else None
        return cls(
            shots,
            HierarchicalModel.fit(
                shots.clean, onsets, find_limits(shots, config.bounds), order, pool
            ),
            products,
        )

    @property
    def has_phases(self) -> bool:
        """Onsets that were found from the signals are labels only if the shots disrupt."""
        if np.isfinite(self.shots.onsets).any():
            return True
        if isinstance(self.model, PublishedModel) or np.isnan(self.shots.time_until_disrupt).any():
            return False
        return bool(np.isfinite(self.model.timeline.onsets).any())

    def sampler(self, config: SampleConfig) -> Draw:
        model = self.model
        draw_free = (
            model.draw if isinstance(model, HierarchicalModel) else self._published(model, config)
        )

        def draw(rng: np.random.Generator, count: int) -> Samples:
            samples = draw_free(rng, count)
            for product in self.products:
                samples.values[..., product.signal] = product.of(samples.values)
            return samples

        return draw

    def _published(self, model: PublishedModel, config: SampleConfig) -> Draw:
        """As in the paper, every sample takes the shots' mean onset."""
        paths = model.sampler(config.colouring, config.keep_positive)
        onsets = self.shots.onset_steps
        onset = np.nanmean(onsets) if np.isfinite(onsets).any() else np.nan
        return lambda rng, count: Samples(paths(rng, count), np.zeros(count), np.full(count, onset))
