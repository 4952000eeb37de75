"""The model of Rath et al. (2022): a Student-t process per signal, coloured afterwards."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fusiontool.augment.models import colouring as colour
from fusiontool.augment.models.drawing import Curves
from fusiontool.augment.models.scaling import Scaling
from fusiontool.augment.statespace.filtering import Hyperparameters
from fusiontool.augment.statespace.fitting import fit_hyperparameters
from fusiontool.augment.statespace.sampling import PathSampler
from fusiontool.augment.statespace.smoothing import Posterior, smooth
from fusiontool.runtime.jit import compiled

Paths = Callable[[np.random.Generator, int], np.ndarray]


@dataclass(frozen=True)
class PublishedModel:
    """The training `shots` (shot, time, signal) in physical units, and each signal's kernel."""

    shots: np.ndarray
    order: int
    hyperparameters: list[Hyperparameters]

    @classmethod
    def fit(cls, shots: np.ndarray, order: int, pool: Executor) -> PublishedModel:
        series = _observations(Scaling.of(shots).to_unit(shots))
        found = pool.map(lambda pair: fit_hyperparameters(order, *pair), series)
        return cls(shots, order, list(found))

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling.of(self.shots)

    @cached_property
    def posteriors(self) -> list[Posterior]:
        series = _observations(self.scaling.to_unit(self.shots))
        return [
            smooth(self.order, parameters, *pair)
            for parameters, pair in zip(self.hyperparameters, series, strict=True)
        ]

    @cached_property
    def mean(self) -> np.ndarray:
        """The smoothed mean (time, signal) in physical units."""
        return self.scaling.to_physical(np.column_stack([p.mean for p in self.posteriors]))

    def curves(self, coverage: float) -> Curves:
        span = self.scaling.span
        half = np.column_stack([p.half_width(coverage) for p in self.posteriors]) * span
        slope = np.column_stack([p.slope for p in self.posteriors]) * span
        return Curves(self.mean, self.mean - half, self.mean + half, slope)

    def sampler(self, colouring: str, keep_positive: bool = True) -> Paths:
        """Return a function that draws samples in physical units.

        With `keep_positive`, signals that no training shot has below zero are mirrored at zero.
        """
        deviations = self._deviations(colouring if len(self.shots) > 1 else "none")
        mirrored = (self.shots.min(axis=(0, 1)) >= 0) & keep_positive
        mean, span = self.mean, self.scaling.span

        def draw(rng: np.random.Generator, count: int) -> np.ndarray:
            samples = deviations(rng, count)
            _to_physical(samples, mean, span, mirrored)
            return samples

        return draw

    def _deviations(self, colouring: str) -> Paths:
        paths = PathSampler(self.posteriors)
        if colouring == "none":
            return paths.deviations
        scaled = self.scaling.to_unit(self.shots)
        residuals = scaled - scaled.mean(axis=0)
        if colouring == "cross_covariance":
            root = colour.CrossCovarianceRoot(residuals)
            return lambda rng, count: root.colour(paths.whitened(rng, count))
        # Signals are independent in the model, so ZCA whitening (eq. 2.8) only rescales each.
        whitening = np.array([[p.variance.mean() ** -0.5] for p in self.posteriors])
        covariances = colour.shot_covariances(residuals)
        if colouring == "covariance":
            matrix = whitening * colour.matrix_root(covariances.mean(axis=0))
            return lambda rng, count: paths.deviations(rng, count) @ matrix

        def with_sampled_covariance(rng: np.random.Generator, count: int) -> np.ndarray:
            roots = colour.matrix_root(colour.draw_covariances(rng, covariances, count))
            return paths.deviations(rng, count) @ (whitening * roots)

        return with_sampled_covariance


def _observations(scaled: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Per signal: the mean over shots, and the variance over shots that adds to its noise."""
    spread = scaled.var(axis=0, ddof=1) if len(scaled) > 1 else np.zeros(scaled.shape[1:])
    return list(zip(scaled.mean(axis=0).T.copy(), spread.T.copy(), strict=True))


@compiled
def _to_physical(
    deviations: np.ndarray, mean: np.ndarray, span: np.ndarray, mirrored: np.ndarray
) -> None:
    for sample in deviations:
        for k in range(mean.shape[0]):
            for signal in range(mean.shape[1]):
                value = mean[k, signal] + span[signal] * sample[k, signal]
                sample[k, signal] = abs(value) if mirrored[signal] else value
