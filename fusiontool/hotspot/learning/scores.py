"""Precision, recall and F1, counting what the detector missed as a miss."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fusiontool.hotspot.classes import CLASSES

MISSED = "missed"


def score(truth: Sequence[str], predicted: Sequence[str]) -> dict[str, Any]:
    """`predicted` is `MISSED` for a labelled object without a track. Undefined ratios are None."""
    outcomes = [*CLASSES, MISSED]
    confusion = np.zeros((len(CLASSES), len(outcomes)), int)
    for actual, guess in zip(truth, predicted, strict=True):
        confusion[CLASSES.index(actual), outcomes.index(guess)] += 1
    hits, support, claims = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    classes = {
        name: {
            "precision": _ratio(hits[index], claims[index]),
            "recall": _ratio(hits[index], support[index]),
            "f1": _ratio(2 * hits[index], support[index] + claims[index]),
            "support": int(support[index]),
        }
        for index, name in enumerate(CLASSES)
    }
    f1 = np.array([scores["f1"] for scores in classes.values()], dtype=float)
    return {
        "classes": classes,
        "macro_f1": _ratio(np.nansum(f1), np.isfinite(f1).sum()),
        "weighted_f1": _ratio(np.nansum(f1 * support), support.sum()),
        "confusion": {
            name: dict(zip(outcomes, row.tolist(), strict=True))
            for name, row in zip(CLASSES, confusion, strict=True)
        },
    }


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
