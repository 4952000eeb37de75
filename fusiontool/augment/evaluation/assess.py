"""Score every class's samples, with real shots for context."""

from collections.abc import Collection, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from itertools import repeat

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.evaluation.catalogue import METRICS
from fusiontool.augment.evaluation.clustering import SignalMap
from fusiontool.augment.evaluation.comparison import Comparison
from fusiontool.augment.evaluation.distances import DISTANCES, KernelPcaProjection, Pair, Series
from fusiontool.augment.evaluation.scores import Concern, Score, Scores, Unsupported
from fusiontool.augment.shots.shot_class import FEWEST_STEPS, ShotClass, shared_steps
from fusiontool.runtime.parallel import SameThread
from fusiontool.runtime.seeds import random_stream

MOST_SHOTS_LEFT_OUT = 10


@dataclass(frozen=True)
class Assessment:
    """One class's scores: of each set of samples, of one real shot, and of the reference shots.

    `unseen` holds the scores on left-out shots, of the chosen method first and then its rivals.
    `checks` holds the realism test and the checks of whole shots, and `concerns` what those found.
    `shots` are cut to the span that they share.
    """

    shots: ShotClass
    sample_count: int
    samples: dict[str, Scores]
    one_real_shot: Scores
    reference: Scores
    unseen: dict[str, Scores] = field(default_factory=dict)
    checks: Scores = field(default_factory=dict)
    concerns: list[Concern] = field(default_factory=list)


def assess(
    comparison: Comparison,
    samples: Mapping[str, Series],
    reference: ShotClass | None,
    embedding: KernelPcaProjection,
    config: AugmentConfig,
    pool: Executor,
) -> Assessment:
    """Measure the distances from the training shots to each set of `samples`, with context."""
    real, settings = comparison.real, config.evaluate
    base = Pair(real, real, embedding, config.seed, pool)
    signal_map = SignalMap(real.shared, config.seed) if "som" in settings.metrics else None
    scores = {}
    for name, series in samples.items():
        pair = replace(base, others=series, permutations=settings.permutations)
        scores[name] = _measure(pair, settings.metrics)
        if signal_map:
            scores[name] |= signal_map.scores(series.shared)
    return Assessment(
        shots=comparison.shared,
        sample_count=len(series.whole),
        samples=scores,
        one_real_shot=_one_real_shot(base, settings.metrics),
        reference=_reference(base, comparison, reference, settings.metrics) if reference else {},
    )


def _measure(pair: Pair, groups: Collection[str]) -> Scores:
    scores: Scores = {}
    for group in (group for group in DISTANCES if group in groups):
        try:
            scores |= DISTANCES[group](pair)
        except Unsupported as reason:
            names = [name for name, metric in METRICS.items() if metric.group == group]
            scores |= dict.fromkeys(names, Score(reason=str(reason)))
    return scores


def _only_distances(scores: Scores) -> Scores:
    return {name: score for name, score in scores.items() if METRICS[name].kind == "distance"}


def _one_real_shot(base: Pair, groups: Collection[str]) -> Scores:
    """The mean distances of one training shot from the others, as a yardstick for samples."""
    if len(base.real) < 2:
        return {}
    chosen = random_stream(base.seed, "left out").permutation(len(base.real))[:MOST_SHOTS_LEFT_OUT]
    pairs = (replace(base.leaving_out(shot), pool=SameThread()) for shot in chosen)
    each = list(map(_only_distances, base.pool.map(_measure, pairs, repeat(groups))))
    return {name: Score.average([scores[name] for scores in each]) for name in each[0]}


def _reference(
    base: Pair, comparison: Comparison, reference: ShotClass, groups: Collection[str]
) -> Scores:
    """The distances to the reference shots, over the aligned times that both sets have."""
    own, _ = shared_steps([comparison.shared, reference.shared()])
    groups = set(groups) & set(DISTANCES) - {"phases"}
    if len(own) < FEWEST_STEPS:
        reason = "the reference shots do not cover this class's times"
        return {n: Score(reason=reason) for n, m in METRICS.items() if m.group in groups}
    others = comparison.series(reference.time, reference.mended, reference.onsets)
    pair = replace(base, others=others).on_shared(base.real[:, own], others.shared[:, own])
    return _only_distances(_measure(pair, groups))
