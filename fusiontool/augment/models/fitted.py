"""A class of shots with its model, whichever the method."""

from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np

from fusiontool.augment.config import ModelConfig, SampleConfig
from fusiontool.augment.models.constraints import Bounds, Product, find_bounds, find_products
from fusiontool.augment.models.drawing import Draw, Samples
from fusiontool.augment.models.hierarchical.model import HierarchicalModel
from fusiontool.augment.models.published import PublishedModel
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.augment.statespace.kernels import ORDERS
from fusiontool.runtime.errors import InputError

MOST_REDRAWS = 10


class FittedClass(NamedTuple):
    shots: ShotClass
    model: PublishedModel | HierarchicalModel
    products: list[Product]

    @classmethod
    def fit(cls, shots: ShotClass, method: str, config: ModelConfig, pool: Executor) -> FittedClass:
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
        return cls(
            shots,
            HierarchicalModel.fit(shots, find_bounds(shots, config.bounds), order, pool),
            products,
        )

    @property
    def onsets(self) -> np.ndarray:
        """The shots' onsets in seconds. `hierarchical` finds them, if they are not given."""
        if isinstance(self.model, PublishedModel):
            return self.shots.onsets
        return self.shots.time[0] + self.model.donors.onsets * self.shots.step

    def sampler(self, config: SampleConfig) -> Draw:
        model = self.model
        if isinstance(model, HierarchicalModel):
            draw_free: Draw = partial(model.sampler, for_table=config.format == "table")
        else:
            draw_free = self._published(model, config)

        def draw(rng: np.random.Generator, count: int) -> Samples:
            samples = draw_free(rng, count)
            for values in samples.all_values:
                for product in self.products:
                    values[..., product.signal] = product.of(values)
            return samples

        if isinstance(model, HierarchicalModel) and np.isfinite(model.bounds).any():
            return partial(_draw_within, model.bounds, draw)
        return draw

    def _published(self, model: PublishedModel, config: SampleConfig) -> Draw:
        """As in the paper, every sample takes the shots' mean onset."""
        paths = model.sampler(config.colouring, config.keep_positive)
        onsets, disruption = self.shots.onsets, self.shots.common_disruption
        onset = np.nanmean(onsets) if np.isfinite(onsets).any() else np.nan
        return lambda rng, count: Samples.of(paths(rng, count), onset, disruption)


def _draw_within(bounds: Bounds, draw: Draw, rng: np.random.Generator, count: int) -> Samples:
    """Replace the samples that a product or a rule has taken past a bound.

    Clipping them would break that product or rule, and is the last resort.
    """
    samples = draw(rng, count)
    for _ in range(MOST_REDRAWS):
        values = np.concatenate(samples.all_values, axis=1)
        if not (is_out := bounds.are_passed(values).any(axis=(1, 2))).any():
            return samples
        for old, new in zip(samples, draw(rng, int(is_out.sum())), strict=True):
            old[is_out] = new
    for values in samples.all_values:
        np.clip(values, *bounds, out=values)
    return samples
