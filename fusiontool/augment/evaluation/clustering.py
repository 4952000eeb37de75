"""Whether self-organising maps of the training shots sort the samples as well (section 3.8)."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fusiontool.augment.evaluation.distances import thinned
from fusiontool.augment.evaluation.scores import Score, Scores
from fusiontool.augment.metrics.som import DtwMap
from fusiontool.augment.models.scaling import Scaling
from fusiontool.augment.shots.shot_class import FEWEST_STEPS
from fusiontool.runtime.seeds import random_stream

MOST_SOM_STEPS, MOST_SOM_MEMBERS, MOST_SOM_SIGNALS = 100, 200, 12


def _as_single_signals(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every signal of every member as a series of its own, labelled by which signal it is."""
    short = thinned(series[:MOST_SOM_MEMBERS, :, :MOST_SOM_SIGNALS], MOST_SOM_STEPS)
    members, steps, signals = short.shape
    return short.mT.reshape(-1, steps, 1), np.tile(np.arange(signals), members)


def _som_seed(seed: int) -> int:
    return int(random_stream(seed, "som").integers(2**32))


class SignalMap:
    """A map of one class's scaled training shots, which tells the signals apart."""

    def __init__(self, real: np.ndarray, seed: int) -> None:
        has_several = real.shape[2] > 1
        self._map = DtwMap(*_as_single_signals(real), _som_seed(seed)) if has_several else None
        self._training = self._f1(real)

    def scores(self, series: np.ndarray) -> Scores:
        return {"som_f1_training": self._training, "som_f1": self._f1(series)}

    def _f1(self, series: np.ndarray) -> Score:
        if self._map is None:
            return Score(reason="it needs at least two signals")
        values = self._map.f1(*_as_single_signals(series))
        return Score(np.pad(values, (0, series.shape[2] - len(values)), constant_values=np.nan))


def for_class_map(series: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """A few of a class's series, at the `steps` that all classes share."""
    shared = series[:MOST_SOM_MEMBERS, steps, :MOST_SOM_SIGNALS]
    return thinned(shared, MOST_SOM_STEPS) if shared.size else shared


class ClassMap:
    """A map that tells the classes apart. It takes each class's series from `for_class_map`."""

    def __init__(self, real: Sequence[np.ndarray], seed: int) -> None:
        self._real, self._seed = real, seed

    def scores(self, samples: Sequence[np.ndarray]) -> list[Scores]:
        names = ("som_class_f1_training", "som_class_f1")
        if len(self._real) < 2 or self._real[0].shape[1] < FEWEST_STEPS:
            missing = Score(reason="it needs at least two classes that share some times")
            return [dict.fromkeys(names, missing)] * len(self._real)
        f1 = [self._map.f1(*self._labelled(sets)) for sets in (self._real, samples)]
        by_class = zip(*f1, strict=True)
        return [dict(zip(names, map(Score.single, both), strict=True)) for both in by_class]

    @cached_property
    def _map(self) -> DtwMap:
        return DtwMap(*self._labelled(self._real), _som_seed(self._seed))

    def _labelled(self, sets: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        labels = np.repeat(np.arange(len(sets)), [len(series) for series in sets])
        return Scaling.of(np.concatenate(self._real)).to_unit(np.concatenate(sets)), labels
