"""One split: train with each augmentation and without, and score on the shots left out."""

from collections.abc import Sequence
from concurrent.futures import Executor

import numpy as np

from fusiontool.augment.benefit.predictors import PREDICTORS, TrainingSet
from fusiontool.augment.benefit.tasks import ClassTask, DisruptionTask, Measures
from fusiontool.augment.benefit.windows import Windows
from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.generators import Generators
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.parallel import cpu_budget
from fusiontool.runtime.seeds import random_stream

UNAUGMENTED = "no augmentation"
MOST_SYNTHETIC_WINDOWS = 50_000
# The samples' share of the training weight, however many there are. Real shots keep the rest.
SYNTHETIC_SHARE = 0.8


def split_shots(
    classes: Sequence[ShotClass],
    task: DisruptionTask | ClassTask,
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
        is_quiet = isinstance(task, DisruptionTask) and np.isnan(shots.disruptions).all()
        size = max(len(order) // 2, 1) if is_quiet else count
        if size >= len(order):
            raise InputError(
                f"Class '{shots.name}' has {len(order)} shots, so training on {size} leaves none "
                "to test on. Add shots"
                + (", or lower benefit.training_shots." if size > 1 else ".")
            )
        training.append(shots.for_training(order[:size]))
        test.append(shots.select(order[size:]))
    return training, test


def run_split(
    classes: Sequence[ShotClass],
    task: DisruptionTask | ClassTask,
    config: AugmentConfig,
    split: int,
    pool: Executor,
) -> dict[tuple[str, str], Measures]:
    """Train and score on one random split. Return the measures by (predictor, augmentation)."""
    settings, rng = config.benefit, random_stream(config.seed, "benefit", split)
    training, test = split_shots(classes, task, settings.training_shots, rng)
    pooled = np.concatenate([shots.clean.reshape(-1, len(shots.signals)) for shots in training])
    centre, spread = np.nanmean(pooled, axis=0), np.nanstd(pooled, axis=0)
    spread = np.where(spread, spread, 1)

    def cut(sets: Sequence[tuple[np.ndarray, np.ndarray]]) -> Windows:
        """Standardise and cut into windows each class's (values, times to the disruption)."""
        parts = [
            Windows.cut((values - centre) / spread, label, countdown, settings.window_steps)
            for label, (values, countdown) in enumerate(sets)
        ]
        return Windows.join(parts)

    real = cut([(shots.values, shots.disruptions[:, None] - shots.time) for shots in training])
    unseen = cut([(shots.values, shots.disruptions[:, None] - shots.time) for shots in test])
    generators = [Generators(shots, config, pool) for shots in training]
    seed = int(rng.integers(2**31))
    measures: dict[tuple[str, str], Measures] = {}
    for name in (UNAUGMENTED, *settings.methods):
        windows, weights = real, np.ones(len(real.values))
        if name != UNAUGMENTED:
            rng = random_stream(config.seed, "benefit", split, name)
            drawn = [_draw(each, name, settings.samples, rng) for each in generators]
            synthetic = cut(drawn).at_most(MOST_SYNTHETIC_WINDOWS, rng)
            windows = Windows.join([real, synthetic])
            weights = np.r_[(1 - SYNTHETIC_SHARE) * weights, _weights(task, real, synthetic)]
        examples = TrainingSet(windows.values, task.labels(windows), weights)
        for predictor in settings.predictors:
            predict = PREDICTORS[predictor]
            probabilities = predict(examples, unseen.values, seed, cpu_budget(config.jobs))
            measures[predictor, name] = task.measure(unseen, probabilities)
    return measures


def _draw(
    generators: Generators, name: str, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    time, draw = generators(name)
    samples = draw(rng, count)
    return samples.values, samples.disruptions[:, None] - time


def _weights(task: DisruptionTask | ClassTask, real: Windows, synthetic: Windows) -> np.ndarray:
    """Weight synthetic windows so that labels keep their real shares, and only variety differs."""
    labels = task.labels(synthetic)
    totals = np.bincount(task.labels(real), minlength=labels.max() + 1)
    return SYNTHETIC_SHARE * totals[labels] / np.bincount(labels)[labels]
