"""Refit without some shots, and score the samples against those."""

from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import suppress

import numpy as np

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.evaluation.scores import Score, Scores
from fusiontool.augment.metrics.unseen import UnseenScores, score_unseen
from fusiontool.augment.models.generators import BASELINES, Generators
from fusiontool.augment.models.scaling import Scaling
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.parallel import SameThread
from fusiontool.runtime.seeds import random_stream

SAMPLES, MOST_VALUES = 300, 3_000_000


def score_split(
    training: ShotClass,
    unseen: ShotClass,
    names: Sequence[str],
    config: AugmentConfig,
    pool: Executor,
) -> dict[str, UnseenScores]:
    """Score each named generator at the times that all of them, and the training shots, cover."""
    shared, generators = training.shared(), Generators(training, config, pool)
    scale = Scaling.of(training.clean).to_unit
    real = scale(unseen.values[:, np.isin(unseen.time, shared.time)])
    real = real[np.isfinite(real).any(axis=(1, 2))]
    if not len(real):
        raise InputError(f"The shots of class '{training.name}' do not overlap in time.")
    count, scores = min(max(MOST_VALUES // training.values[0].size, 20), SAMPLES), {}
    for name in names:
        # Copies of a shot that lacks some of these times could not be scored on them.
        time, draw = (Generators(shared, config, pool) if name in BASELINES else generators)(name)
        values = draw(random_stream(config.seed, "unseen", *training.shots), count).values
        samples = scale(values.compress(np.isin(time, shared.time), axis=1))
        scores[name] = score_unseen(samples, scale(shared.values), real)
    return scores


def cross_validate(
    shots: ShotClass, own: str, config: AugmentConfig, pool: Executor
) -> dict[str, Scores]:
    """Scores of the generator `own` and its rivals, with a value per fold."""
    rivals = ["published"] if config.method != "published" else []
    names = [own, *rivals, *BASELINES]
    count = len(shots.shots)
    order = random_stream(config.seed, "folds", shots.name).permutation(count)

    def score_fold(left_out: np.ndarray) -> dict[str, UnseenScores] | None:
        training = shots.for_training(np.setdiff1d(order, left_out))
        # A fold cannot be fitted if the only shots that have some signal are left out.
        with suppress(InputError):
            return score_split(training, shots.select(left_out), names, config, SameThread())
        return None

    splits = np.array_split(order, min(config.evaluate.folds, count)) if count > 2 else []
    folds = list(filter(None, pool.map(score_fold, splits)))
    reason = "it needs three shots that overlap in time and differ"
    return {
        name: {
            metric: Score(np.array([fold[name][k] for fold in folds]), False, reason)
            for k, metric in enumerate(UnseenScores._fields)
        }
        for name in names
    }
