"""Refit without some shots, and score the samples against those."""

from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import suppress

import numpy as np

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.evaluation.scores import Score, Scores
from fusiontool.augment.generators import BASELINES, Generators
from fusiontool.augment.metrics.realism import FEATURES, WINDOW_STEPS, Realism, realism
from fusiontool.augment.metrics.unseen import UnseenScores, score_unseen
from fusiontool.augment.models.drawing import Draw
from fusiontool.augment.models.fitted import FittedClass
from fusiontool.augment.models.scaling import Scaling
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.parallel import SameThread
from fusiontool.runtime.seeds import random_stream

SAMPLES, MOST_VALUES = 300, 3_000_000
FEWEST_PER_QUARTER, MOST_PER_QUARTER = 3, 50


def score_split(
    training: ShotClass,
    unseen: ShotClass,
    names: Sequence[str],
    config: AugmentConfig,
    pool: Executor,
    lenders: Sequence[FittedClass] = (),
) -> dict[str, UnseenScores]:
    """Score each named generator at the times that it covers.

    The energy distance is over the span that the training shots share, which all of them cover.
    """
    shared = np.isin(training.time, training.shared().time)
    generators = Generators(training, config, pool)
    scale = Scaling.of(training.clean).to_unit
    if not np.isfinite(unseen.mended[:, shared]).any():
        raise InputError(f"The shots of class '{training.name}' do not overlap in time.")
    scores = {}
    for name in names:
        time, values = _draw(*generators(name, lenders), training, config.seed)
        steps = np.isin(training.time, time)
        seen, left_out = (scale(shots.mended[:, steps]) for shots in (training, unseen))
        scores[name] = score_unseen(scale(values), seen, left_out, shared[steps])
    return scores


def _draw(
    time: np.ndarray, draw: Draw, training: ShotClass, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    count = min(max(MOST_VALUES // training.values[0].size, 20), SAMPLES)
    return time, draw(random_stream(seed, "unseen", *training.shots), count).values


def cross_validate(
    shots: ShotClass,
    own: str,
    config: AugmentConfig,
    pool: Executor,
    lenders: Sequence[FittedClass],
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
            return score_split(
                training, shots.select(left_out), names, config, SameThread(), lenders
            )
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


def realism_of_quarters(
    quarters: Sequence[ShotClass], name: str, config: AugmentConfig, pool: Executor, rounds: int
) -> list[Realism]:
    """Learn to tell quarter A from samples fitted on B, and test on C and samples fitted on D.

    No shot is on both sides, so the classifier cannot win by knowing the shots behind the samples.
    A second round swaps the roles: the shots of B and D against samples fitted on A and C.
    """

    def samples(shots: ShotClass) -> np.ndarray:
        return _draw(*Generators(shots, config, SameThread())(name), shots, config.seed)[1]

    def one_round(number: int) -> Realism | None:
        a, b, c, d = (quarters[index ^ number] for index in range(4))
        rng = random_stream(config.seed, "realism", *a.shots)
        # A quarter cannot be fitted if none of its shots has some signal.
        with suppress(InputError):
            return realism((a.mended, samples(b)), (c.mended, samples(d)), rng)
        return None

    return list(filter(None, pool.map(one_round, range(rounds))))


def realism_score(shots: ShotClass, own: str, config: AugmentConfig, pool: Executor) -> Score:
    """The AUC of two rounds, with a note on what gives the samples away."""
    size = min(len(shots.shots) // 4, MOST_PER_QUARTER)
    if size < FEWEST_PER_QUARTER:
        count = len(shots.shots)
        return Score(reason=f"it needs {4 * FEWEST_PER_QUARTER} shots, and the class has {count}")
    order = random_stream(config.seed, "quarters", shots.name).permutation(len(shots.shots))
    quarters = [shots.for_training(some) for some in order[: 4 * size].reshape(4, size)]
    if not (rounds := realism_of_quarters(quarters, own, config, pool, 2)):
        return Score(reason=f"too few shots have all signals for {WINDOW_STEPS} steps in a row")
    clues = np.mean([each.clues for each in rounds], axis=0)
    signal, feature = np.unravel_index(clues.argmax(), clues.shape)
    note = f"the {FEATURES[feature]} of '{shots.signals[signal]}' gives the samples away most"
    return Score(np.array([each.auc for each in rounds]), False, note=note)
