"""One split: train with each augmentation and without, and score on the shots left out."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import suppress

import numpy as np

from fusiontool.augment.benefit.predictors import TrainingSet, find_predictor
from fusiontool.augment.benefit.tasks import DisruptionTask, Measures, Problem
from fusiontool.augment.benefit.windows import Windows
from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.generators import Generators
from fusiontool.augment.models.drawing import Draw
from fusiontool.augment.models.methods import METHODS
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.parallel import cpu_budget
from fusiontool.runtime.seeds import random_stream

UNAUGMENTED = "no augmentation"
MOST_SYNTHETIC_WINDOWS = 50_000
# The samples' share of the training weight, however many there are. Real shots keep the rest.
SYNTHETIC_SHARE = 0.8
# Of each class, for the curve over the number of real shots.
LEAST_TESTED = 5


def split_shots(
    classes: Sequence[ShotClass],
    task: Problem,
    count: int,
    rng: np.random.Generator,
) -> tuple[list[ShotClass], list[ShotClass]]:
    """Split each class into training and test shots. `count` train, or half of a quiet class."""
    training, test = [], []
    for shots in classes:
        order = rng.permutation(len(shots.shots))
        # One training shot must have every signal.
        first = int(np.isfinite(shots.values).all(axis=2).any(axis=1)[order].argmax())
        order[[0, first]] = order[[first, 0]]
        size = max(len(order) // 2, 1) if _is_quiet(shots, task) else count
        if size >= len(order):
            raise InputError(
                f"Class '{shots.name}' has {len(order)} shots, so training on {size} leaves none "
                "to test on. Add shots"
                + (", or lower benefit.training_shots." if size > 1 else ".")
            )
        training.append(shots.for_training(order[:size]))
        test.append(shots.select(order[size:]))
    return training, test


def curve_sizes(classes: Sequence[ShotClass], task: Problem, count: int) -> list[int]:
    """The numbers of real training shots to compare, doubling while test shots are left."""
    fewest = min(len(shots.shots) for shots in classes if not _is_quiet(shots, task))
    return [count, *(size for size in (2 * count, 4 * count) if size + LEAST_TESTED <= fewest)]


def run_split(
    classes: Sequence[ShotClass], task: Problem, config: AugmentConfig, split: int, pool: Executor
) -> dict[tuple[str, str], Measures]:
    """Train and score on one random split. Return the measures by (predictor, augmentation)."""
    settings, rng = config.benefit, random_stream(config.seed, "benefit", split)
    training, test = split_shots(classes, task, settings.training_shots, rng)
    trials = Trials(training, task, config, split, int(rng.integers(2**31)), pool)
    sizes = curve_sizes(classes, task, settings.training_shots)
    # The curve's further training shots come from the test shots, so it is scored on the rest.
    spare = [0 if _is_quiet(shots, task) else sizes[-1] - sizes[0] for shots in classes]
    rest = [s.select(np.arange(n, len(s.shots))) for s, n in zip(test, spare, strict=True)]
    unseen, rest_windows = trials.windows(test), trials.windows(rest)
    measures: dict[tuple[str, str], Measures] = {}
    for name in (UNAUGMENTED, *settings.methods):
        found = trials.predict(training, name, [unseen, rest_windows, trials.windows(training)])
        peaks = trials.healthy_peaks(name) if isinstance(task, DisruptionTask) else {}
        for predictor, (on_test, on_rest, on_training) in found.items():
            own = peaks.get(predictor)
            if own is None:
                own = task.healthy_peaks(trials.windows(training), on_training)
            measures[predictor, name] = task.measure(unseen, on_test, own)
            measures[predictor, name]["curve"] = np.array([task.shot_auc(rest_windows, on_rest)])
    for size in sizes[1:]:
        more = []
        for shots, seen, left_out, most in zip(classes, training, test, spare, strict=True):
            names = [*seen.shots, *left_out.shots[: min(size - sizes[0], most)]]
            more.append(shots.for_training(np.array(list(map(shots.shots.index, names)))))
        for predictor, (on_rest,) in trials.predict(more, UNAUGMENTED, [rest_windows]).items():
            plain = measures[predictor, UNAUGMENTED]
            plain["curve"] = np.append(plain["curve"], task.shot_auc(rest_windows, on_rest))
    return measures


class Trials:
    """Trains the predictors of one split. All windows are scaled by its `training` shots."""

    def __init__(
        self,
        training: Sequence[ShotClass],
        task: Problem,
        config: AugmentConfig,
        split: int,
        seed: int,
        pool: Executor,
    ) -> None:
        self._training, self._task, self._config = training, task, config
        self._split, self._seed, self._pool = split, seed, pool
        pooled = np.concatenate([s.clean.reshape(-1, len(s.signals)) for s in training])
        self._centre, spread = np.nanmean(pooled, axis=0), np.nanstd(pooled, axis=0)
        self._spread = np.where(spread, spread, 1)
        self._generators: dict[tuple[str, ...], Generators] = {}

    def windows(self, classes: Sequence[ShotClass]) -> Windows:
        return self._cut([(s.values, s.disruptions[:, None] - s.time) for s in classes])

    def predict(
        self, classes: Sequence[ShotClass], name: str, tests: Sequence[Windows]
    ) -> dict[str, list[np.ndarray]]:
        """Train each predictor with the augmentation `name`, and return its probabilities."""
        config, task, settings = self._config, self._task, self._config.benefit
        windows = real = self.windows(classes)
        weights = np.ones(len(real.values))
        if name != UNAUGMENTED:
            rng = random_stream(config.seed, "benefit", self._split, name)
            generators = list(map(self._fitted, classes))
            fitted = [each.fit(name) for each in generators if name in METHODS]
            drawn = [_draw(*each(name, fitted), settings.samples, rng) for each in generators]
            synthetic = self._cut(drawn).at_most(MOST_SYNTHETIC_WINDOWS, rng)
            windows = Windows.join([real, synthetic])
            weights = np.r_[(1 - SYNTHETIC_SHARE) * weights, _weights(task, real, synthetic)]
        examples = TrainingSet(windows.values, task.labels(windows), weights)
        inputs = np.concatenate([each.values for each in tests])
        ends, cpus = np.cumsum([len(each.values) for each in tests[:-1]]), cpu_budget(config.jobs)
        return {
            each: np.split(find_predictor(each)(examples, inputs, self._seed, cpus), ends.tolist())
            for each in settings.predictors
        }

    def healthy_peaks(self, name: str) -> dict[str, np.ndarray]:
        """Each predictor's highest risks in healthy training shots that it was not trained on.

        A threshold from the shots that it has seen would be far too low. So each half of the quiet
        shots, or of all if none is quiet, is left out in turn. With too few, there are no peaks.
        """
        is_halved = [_is_quiet(shots, self._task) for shots in self._training]
        is_halved = is_halved if any(is_halved) else [True] * len(is_halved)
        peaks: dict[str, list[float]] = defaultdict(list)
        for half in range(2):
            kept, left_out = list(self._training), []
            for index, shots in enumerate(self._training):
                if is_halved[index] and len(numbers := np.arange(len(shots.shots))) > 1:
                    kept[index] = shots.for_training(numbers[1 - half :: 2])
                    left_out.append(shots.select(numbers[half::2]))
            # A half cannot be fitted if none of its shots has some signal.
            with suppress(InputError):
                for windows in [self.windows(left_out)] if left_out else []:
                    for predictor, (found,) in self.predict(kept, name, [windows]).items():
                        peaks[predictor] += self._task.healthy_peaks(windows, found).tolist()
        return {predictor: np.array(found) for predictor, found in peaks.items() if found}

    def _fitted(self, shots: ShotClass) -> Generators:
        if (key := tuple(shots.shots)) not in self._generators:
            self._generators[key] = Generators(shots, self._config, self._pool)
        return self._generators[key]

    def _cut(self, sets: Sequence[tuple[np.ndarray, np.ndarray]]) -> Windows:
        """Standardise and cut into windows each class's (values, times to the disruption)."""
        steps = self._config.benefit.window_steps
        parts = [
            Windows.cut((values - self._centre) / self._spread, label, countdown, steps)
            for label, (values, countdown) in enumerate(sets)
        ]
        return Windows.join(parts)


def _is_quiet(shots: ShotClass, task: Problem) -> bool:
    return isinstance(task, DisruptionTask) and bool(np.isnan(shots.disruptions).all())


def _draw(
    time: np.ndarray, draw: Draw, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    samples = draw(rng, count)
    return samples.values, samples.disruptions[:, None] - time


def _weights(task: Problem, real: Windows, synthetic: Windows) -> np.ndarray:
    """Weight synthetic windows so that labels keep their real shares, and only variety differs."""
    labels = task.labels(synthetic)
    totals = np.bincount(task.labels(real), minlength=labels.max() + 1)
    return SYNTHETIC_SHARE * totals[labels] / np.bincount(labels)[labels]
