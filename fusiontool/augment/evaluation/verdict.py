"""Say in plain words what one class's scores mean."""

from collections.abc import Iterator

import numpy as np

from fusiontool.augment.evaluation.assess import Assessment
from fusiontool.augment.evaluation.catalogue import METRICS
from fusiontool.augment.evaluation.scores import SIGNIFICANCE, Score, Scores, half_interval
from fusiontool.runtime.errors import listing

RIVALS = {
    "published": "the published model",
    "jitter": "the simple baseline of jittered copies",
    "smote": "the simple baseline of SMOTE interpolation",
}


def verdict(assessment: Assessment) -> Iterator[str]:
    """Yield sentences on the first set of samples, which is the one in samples.h5."""
    scores, signals = next(iter(assessment.samples.values())), assessment.shots.signals
    yield from on_unseen_shots(assessment.unseen)
    if (distance := scores.get("wasserstein")) is not None:
        worst = int(np.argmax(distance.values))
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
        yield "One shot cannot show how shots differ, so the samples only vary within its noise."
    farther, compared = _farther(scores, assessment.reference)
    if compared:
        yield (
            f"They are closer to this class than the reference shots are on "
            f"{len(compared) - len(farther)} of {len(compared)} distances."
        )
    if (p_values := scores.get("mmd_p_shots", Score())).mean is not None:
        # Bonferroni's correction: the signals are tested together.
        rejected = p_values.values < SIGNIFICANCE / np.isfinite(p_values.values).sum()
        names = listing(np.array(signals)[rejected])
        found = f"a difference in {names}" if rejected.any() else "no difference"
        yield f"Against the training shots, the whole-shot MMD test finds {found}."


def on_unseen_shots(unseen: dict[str, Scores]) -> Iterator[str]:
    if not unseen:
        return
    (_, own), *rivals = unseen.items()
    coverage, copies, energy = (
        own[name] for name in ("coverage", "near_copy_ratio", "energy_distance")
    )
    if coverage.mean is None or energy.mean is None:
        yield f"There is no score on unseen shots, as {coverage.reason}."
        return
    width = (
        "too narrow"
        if coverage.mean < 0.8
        else "too wide"
        if coverage.mean > 0.97
        else "about right"
    )
    yield f"The samples' 90% band holds {coverage.mean:.0%} of the values of unseen shots: {width}."
    if copies.mean is not None and copies.mean < 0.5:
        yield "The samples lie much closer to the training shots than new shots do."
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
    means = {
        METRICS[name].title: (scores[name].mean, other.mean) for name, other in context.items()
    }
    known = {title: (a, b) for title, (a, b) in means.items() if a is not None and b is not None}
    return [title for title, (ours, theirs) in known.items() if ours > theirs], list(known)
