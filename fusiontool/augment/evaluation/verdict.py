"""Give each class one verdict, and say in plain words what its scores mean."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fusiontool.augment.evaluation.assess import Assessment
from fusiontool.augment.evaluation.catalogue import METRICS
from fusiontool.augment.evaluation.scores import (
    SIGNIFICANCE,
    Concern,
    Score,
    Scores,
    concern,
    half_interval,
)
from fusiontool.runtime.errors import listing

RIVALS = {
    "published": "the published model",
    "jitter": "the simple baseline of jittered copies",
    "smote": "the simple baseline of SMOTE interpolation",
}
VERDICTS = ("trust", "take care", "do not trust")
# Beyond the first of each pair the verdict is `take care`, and beyond the second `do not trust`.
REALISM_LIMITS = (0.72, 0.85)
UNCOVERED_LIMITS = (0.22, 0.5)
COPY_LIMITS = (0.5, 0.85)
DISTANCE_LIMITS = (0.15, 0.3)
MOST_COVERAGE = 0.995


class Verdict(NamedTuple):
    """How far to trust a class: an index into `VERDICTS`, and sentences, the gravest first."""

    level: int
    reasons: list[str]

    def __str__(self) -> str:
        return VERDICTS[self.level]


def verdict(assessment: Assessment) -> Verdict:
    """Judge a class by its gravest concern. Without any, the reasons say what speaks for it."""
    concerns = [*map(Concern._make, assessment.concerns), *_concerns_from_scores(assessment)]
    concerns.sort(key=lambda each: -each.level)
    reasons = [each.reason for each in concerns] or [
        "Their lengths, correlations, roughness and labels match the shots', and they keep what "
        "holds in every shot."
    ]
    realism = assessment.checks.get("realism_auc", Score(reason="evaluate.metrics leaves it out"))
    if realism.mean is None:
        reasons.append(f"The realism test was not run, as {realism.reason}.")
    elif realism.mean <= REALISM_LIMITS[0]:
        reasons.append(
            f"Refits pass the realism test with an AUC of {realism.mean:.2f}; 0.5 is chance."
        )
    return Verdict(concerns[0].level if concerns else 0, reasons)


def _concerns_from_scores(assessment: Assessment) -> Iterator[Concern]:
    if (realism := assessment.checks.get("realism_auc", Score())).mean is not None:
        text = f"A classifier tells them from real shots with an AUC of {realism.mean:.2f}"
        yield from concern(realism.mean, REALISM_LIMITS, f"{text}; {realism.note}.")
    distance = next(iter(assessment.samples.values())).get("wasserstein", Score())
    if distance.mean is not None and len(assessment.shots.shots) > 2:
        worst = int(np.nanargmax(distance.values))
        name, share = assessment.shots.signals[worst], distance.values[worst]
        text = f"'{name}' lies {share:.0%} of its range from the shots' values."
        yield from concern(share, DISTANCE_LIMITS, text)
    is_tested = any(scores["coverage"].mean for scores in assessment.unseen.values())
    if len(assessment.shots.shots) <= 2 and not is_tested:
        yield Concern(1, "So few shots cannot show how shots differ, or test the samples.")
    unseen = next(iter(assessment.unseen.values()), {})
    if (coverage := unseen.get("coverage", Score()).mean) is not None:
        text = f"Their 90% band holds {coverage:.0%} of the values of unseen shots."
        yield from concern(1 - coverage, UNCOVERED_LIMITS, text)
        yield from concern(coverage, (MOST_COVERAGE, 1), text)
    if (ratio := unseen.get("near_copy_ratio", Score()).mean) is not None:
        text = f"They are near-copies: {ratio:.2f} times as far from the shots as new shots are."
        yield from concern(1 - ratio, COPY_LIMITS, text)


def details(assessment: Assessment) -> Iterator[str]:
    """Yield sentences on the first set of samples, which is the one in samples.h5."""
    scores, signals = next(iter(assessment.samples.values())), assessment.shots.signals
    yield from on_unseen_shots(assessment.unseen)
    if (distance := scores.get("wasserstein", Score())).mean is not None:
        worst = int(np.nanargmax(distance.values))
        yield (
            f"The samples' values lie {distance.mean:.1%} of a signal's range from the training "
            f"shots' on average, and {distance.values[worst]:.1%} for {signals[worst]}, the worst."
        )
    farther, compared = _farther(scores, assessment.one_real_shot)
    if compared:
        yield (
            f"On {len(compared) - len(farther)} of {len(compared)} distances they are at least as "
            "close to the training shots as one real shot is to the others."
            + (f" They are farther on: {listing(farther)}." if farther else "")
        )
    elif len(assessment.shots.shots) == 1:
        yield "One shot cannot show how shots differ, so the samples only vary in their timing."
    farther, compared = _farther(scores, assessment.reference)
    if compared:
        yield (
            f"They are closer to this class than the reference shots are on "
            f"{len(compared) - len(farther)} of {len(compared)} distances."
        )
    if (p_values := scores.get("mmd_p_shots", Score())).mean is not None:
        rejected = differs(p_values)
        names = listing(np.array(signals)[rejected])
        found = f"a difference in {names}" if rejected.any() else "no difference"
        yield f"Against the training shots, the whole-shot MMD test finds {found}."


def differs(p_values: Score) -> np.ndarray:
    """Which signals fail a test. They are tested together, so with Bonferroni's correction."""
    return p_values.values < SIGNIFICANCE / np.isfinite(p_values.values).sum()


def on_unseen_shots(unseen: dict[str, Scores]) -> Iterator[str]:
    if not unseen:
        return
    (_, own), *rivals = unseen.items()
    coverage, energy = own["coverage"], own["energy_distance"]
    if coverage.mean is None or energy.mean is None:
        yield f"There is no score on unseen shots, as {coverage.reason}."
        return
    yield f"The samples' 90% band holds {coverage.mean:.0%} of the values of unseen shots."
    winners: list[str] = []
    losers: list[str] = []
    for name, scores in rivals:
        lead = energy.values - scores["energy_distance"].values
        margin = "clearly" if abs(lead.mean()) > half_interval(lead) else "within the noise"
        (winners if lead.mean() > 0 else losers).append(f"{RIVALS[name]} ({margin})")
    if winners:
        yield f"By energy distance to unseen shots, these do better: {listing(winners)}."
    if losers:
        yield f"By energy distance to unseen shots, these do worse: {listing(losers)}."


def _farther(scores: Scores, context: Scores) -> tuple[list[str], list[str]]:
    """The titles of the distances that exceed their context, and of all that have one."""
    means = {METRICS[name].title: (scores[name].mean, context[name].mean) for name in context}
    known = {title: (a, b) for title, (a, b) in means.items() if a is not None and b is not None}
    return [title for title, (ours, theirs) in known.items() if ours > theirs], list(known)
