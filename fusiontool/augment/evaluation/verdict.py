"""Say in plain words what one class's scores mean."""

from collections.abc import Iterator

import numpy as np

from fusiontool.augment.evaluation.assess import Assessment
from fusiontool.augment.evaluation.catalogue import METRICS
from fusiontool.augment.evaluation.scores import Score, Scores
from fusiontool.runtime.errors import listing

SIGNIFICANCE = 0.05


def verdict(assessment: Assessment) -> Iterator[str]:
    """Yield sentences on the first set of samples, which is the one in samples.h5."""
    scores, signals = next(iter(assessment.samples.values())), assessment.shots.signals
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
        names = listing(np.array(signals)[rejected]) if rejected.any() else "no signal"
        yield f"The whole-shot MMD test finds a difference from the training shots in {names}."


def _farther(scores: Scores, context: Scores) -> tuple[list[str], list[str]]:
    """The titles of the distances that exceed their context, and of all that have one."""
    means = {
        METRICS[name].title: (scores[name].mean, other.mean) for name, other in context.items()
    }
    known = {title: (a, b) for title, (a, b) in means.items() if a is not None and b is not None}
    return [title for title, (ours, theirs) in known.items() if ours > theirs], list(known)
