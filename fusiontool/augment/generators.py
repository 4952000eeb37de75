"""Every way of making more shots, by name: the two methods and two simple baselines."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from typing import get_args

import numpy as np

from fusiontool.augment.config import AugmentConfig, Colouring
from fusiontool.augment.models.drawing import Draw, Samples
from fusiontool.augment.models.fitted import FittedClass
from fusiontool.augment.models.methods import METHODS
from fusiontool.augment.models.scaling import Scaling
from fusiontool.augment.shots.distance import rms_distances
from fusiontool.augment.shots.shot_class import ShotClass

# Of a signal's range without its outliers.
JITTER = 0.03
NEIGHBOURS = 5


class Generators:
    """Fits each method to `shots` once, when it is first needed."""

    def __init__(self, shots: ShotClass, config: AugmentConfig, pool: Executor) -> None:
        self._shots, self._config, self._pool = shots, config, pool
        self.fitted: dict[str, FittedClass] = {}

    def __call__(self, name: str, others: Sequence[FittedClass] = ()) -> tuple[np.ndarray, Draw]:
        """Return the times that the generator covers, and its function to draw with.

        It may borrow from one of the `others`.
        """
        if name in BASELINES:
            return self._shots.time, partial(BASELINES[name], self._shots)
        # A few of the shots could not meet the wishes that all of them do.
        method, settings = name, self._config.sample.model_copy(update={"at": {}})
        if name in get_args(Colouring):
            method, settings = "published", settings.model_copy(update={"colouring": name})
        fitted = self.fit(method).among(others, self._config.model)
        return fitted.shots.time, fitted.sampler(settings)

    def fit(self, method: str) -> FittedClass:
        if method not in self.fitted:
            self.fitted[method] = METHODS[method].fit(self._shots, self._config.model, self._pool)
        return self.fitted[method]


def _jitter(shots: ShotClass, rng: np.random.Generator, count: int) -> Samples:
    """Copies of the shots, without their outliers, with white noise added."""
    chosen = rng.integers(len(shots.shots), size=count)
    noise = JITTER * Scaling.of(shots.clean).span * rng.standard_normal(shots.mended[chosen].shape)
    return Samples.of(shots.mended[chosen] + noise, shots.onsets[chosen], shots.disruptions[chosen])


def _smote(shots: ShotClass, rng: np.random.Generator, count: int) -> Samples:
    """Random points on the line from a shot to one of its nearest neighbours."""
    scaled = Scaling.of(shots.clean).to_unit(shots.clean)
    nearest = np.argsort(rms_distances(scaled, scaled), axis=1)
    neighbours = nearest[:, 1 : NEIGHBOURS + 1] if len(nearest) > 1 else nearest
    chosen = rng.integers(len(nearest), size=count)
    partners = neighbours[chosen, rng.integers(neighbours.shape[1], size=count)]
    way = np.nan_to_num(shots.mended[partners] - shots.mended[chosen])
    values = shots.mended[chosen] + rng.random((count, 1, 1)) * way
    return Samples.of(values, shots.onsets[chosen], shots.disruptions[chosen])


BASELINES = {"jitter": _jitter, "smote": _smote}
