"""The methods that a config can name."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fusiontool.augment.config import ModelConfig, SampleConfig
from fusiontool.augment.models.constraints import Bounds, find_bounds
from fusiontool.augment.models.drawing import Draw, Samples
from fusiontool.augment.models.fitted import FittedClass
from fusiontool.augment.models.hierarchical.borrowing import Borrowing, could_borrow
from fusiontool.augment.models.hierarchical.conditions import Conditions
from fusiontool.augment.models.hierarchical.gaps import unmeasured_shares
from fusiontool.augment.models.hierarchical.model import HierarchicalModel
from fusiontool.augment.models.published import PublishedModel
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.augment.statespace.filtering import Hyperparameters
from fusiontool.augment.statespace.fitting import DEGREES_OF_FREEDOM_BOUNDS
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.progress import log

MOST_REDRAWS = 10


class Published(FittedClass[PublishedModel]):
    method, models_whole_shots = "published", False

    @staticmethod
    def _fit(shots: ShotClass, order: int, config: ModelConfig, pool: Executor) -> PublishedModel:
        return PublishedModel.fit(shots.values, order, pool)

    @staticmethod
    def restore(
        shots: ShotClass, order: int, kernels: list[Hyperparameters], arrays: Mapping[str, Any]
    ) -> PublishedModel:
        return PublishedModel(shots.values, order, kernels)

    def sampler(self, config: SampleConfig) -> Draw:
        if config.at:
            raise InputError("sample.at needs method: hierarchical.")
        paths = self.model.sampler(config.colouring, config.keep_positive)
        # As in the paper, every sample takes the shots' mean onset.
        onset = np.nanmean(self.onsets) if np.isfinite(self.onsets).any() else np.nan
        end = self.shots.common_disruption
        return lambda rng, count: self._with_products(Samples.of(paths(rng, count), onset, end))

    def variant(self, config: SampleConfig) -> str:
        return config.colouring

    def describe(self) -> dict[str, Any]:
        kernels = zip(self.shots.signals, self.model.hyperparameters, strict=True)
        step = self.shots.step
        table = {
            signal: {"length_s": length * step, "variance": own, "noise_variance": noise, "nu": nu}
            for signal, (length, own, noise, nu) in kernels
        }
        at_bound = [s for s in table if np.isclose(table[s]["nu"], DEGREES_OF_FREEDOM_BOUNDS).any()]
        return {"hyperparameters": table, "nu_at_bound": at_bound}


class Hierarchical(FittedClass[HierarchicalModel]):
    method, models_whole_shots = "hierarchical", True

    @staticmethod
    def _fit(
        shots: ShotClass, order: int, config: ModelConfig, pool: Executor
    ) -> HierarchicalModel:
        return HierarchicalModel.fit(shots, find_bounds(shots, config.bounds), order, pool)

    @staticmethod
    def restore(
        shots: ShotClass, order: int, kernels: list[Hyperparameters], arrays: Mapping[str, Any]
    ) -> HierarchicalModel:
        return HierarchicalModel(shots, Bounds(arrays["lower"], arrays["upper"]), order, kernels)

    def arrays(self) -> dict[str, np.ndarray]:
        return self.model.bounds._asdict()

    def among(self, classes: Sequence[FittedClass], config: ModelConfig) -> Self:
        largest = max(classes, key=lambda each: len(each.shots.shots), default=None)
        if config.borrow and largest and largest.method == self.method:
            borrower = replace(self, lender=largest)
            if could_borrow(self.shots, largest.shots) and borrower._borrowing.are_alike:
                return borrower
        return self

    @cached_property
    def _borrowing(self) -> Borrowing:
        assert self.lender
        return Borrowing(self.model.donors, self.lender.model.donors)

    @property
    def onsets(self) -> np.ndarray:
        """The given onsets, or else those that the model has found."""
        return self.shots.time[0] + self.model.donors.onsets * self.shots.step

    def sampler(self, config: SampleConfig) -> Draw:
        bounds, sampler, for_table = self.model.bounds, self.model.sampler, config.format == "table"

        may_scale = sampler.may_scale
        may_scale[[product.signal for product in self.products]] = False
        at = Conditions(config.at, self.model.donors, may_scale, bounds) if config.at else None

        def draw(rng: np.random.Generator, count: int) -> Samples:
            samples = sampler(rng, count, for_table, at)
            # A host would undo what a sample was steered to.
            if self.lender and not at:
                hosts = self.lender.model.sampler(rng, count, for_table, None)
                samples = self._borrowing(rng, samples, hosts)
            return self._with_products(samples)

        def draw_within_bounds(rng: np.random.Generator, count: int) -> Samples:
            # Clipping would break the product or rule that passed a bound, so it comes last.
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

        return draw_within_bounds if np.isfinite(bounds).any() else draw

    def describe(self) -> dict[str, Any]:
        """Describe the fit. `level_spread` is a share of the level, `length_s` a time scale."""
        shots, model, onsets = self.shots, self.model, self.onsets[np.isfinite(self.onsets)]
        variation, names = model.sampler.variation, np.array(shots.shots)
        modes, durations = variation.modes, np.diff(shots.time[shots.spans])
        for signal, share in unmeasured_shares(shots).items():
            log.warning(
                "No shot of class '%s' has '%s' for %.0f%% of the time, so the samples' values "
                "there are made up. Leave out that signal, or narrow data.window.",
                *(shots.name, signal, 100 * share),
            )
        kernels = zip(shots.signals, model.hyperparameters, variation.level_spread, strict=True)
        onset_range = np.round([onsets.min(), onsets.max()], 6).tolist() if len(onsets) else None
        return {
            "duration_range": np.round([durations.min(), durations.max()], 9).tolist(),
            "modes": {str(mode): names[modes == mode].tolist() for mode in np.unique(modes)},
            "onset_range": onset_range,
            "borrows_from": self.lender and self.lender.shots.name,
            "rules": model.donors.rules.in_words(shots.signals),
            "hyperparameters": {
                signal: {"length_s": kernel.length * shots.step, "level_spread": float(spread)}
                for signal, kernel, spread in kernels
            },
        }


METHODS: dict[str, type[FittedClass]] = {each.method: each for each in (Hierarchical, Published)}
