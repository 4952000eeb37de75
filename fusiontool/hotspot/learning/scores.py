"""Precision, recall and F1 with intervals, counting what the detector missed as a miss."""

from typing import Any

import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import CLASSES, HOT_SPOT
from fusiontool.runtime.seeds import random_stream

MISSED = "missed"
OUTCOMES = [*CLASSES, MISSED]
RATIOS = ("precision", "recall", "f1")
RESAMPLES = 2000
NORMAL_QUANTILE_95 = 1.959964


def score(outcomes: pd.DataFrame, seed: int) -> dict[str, Any]:
    """Score rows of `video`, `share_of_video`, `group`, `truth` and the predicted `label`.

    `label` is `MISSED` for a labelled object without a track, and `truth` is empty for a track
    without a label. Undefined ratios are None. A 95% interval spans both Wilson's, which takes
    tracks as independent, and that from resampling whole groups.
    """
    known, unknown = outcomes[outcomes["truth"].notna()], outcomes[outcomes["truth"].isna()]
    groups, names = pd.factorize(known["group"])
    by_group = np.zeros((len(names), len(CLASSES), len(OUTCOMES)), int)
    cells = (pd.Index(OUTCOMES).get_indexer(known[column]) for column in ("truth", "label"))
    np.add.at(by_group, (groups, *cells), 1)
    confusion = by_group.sum(axis=0)
    rng = random_stream(seed, "intervals")
    draws = rng.multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLES)
    measured, resampled = _ratios(confusion), _ratios(np.tensordot(draws, by_group, 1))
    bounds, support = _wilson_bounds(confusion), confusion.sum(axis=1)
    classes = {
        name: {
            **{ratio: _number(measured[ratio][k]) for ratio in RATIOS},
            "support": int(support[k]),
        }
        for k, name in enumerate(CLASSES)
    }
    intervals = {
        name: {ratio: _interval(resampled[ratio][:, k], *bounds[ratio][:, k]) for ratio in RATIOS}
        for k, name in enumerate(CLASSES)
    }
    averages = {"macro_f1": np.isfinite(measured["f1"]), "weighted_f1": support}
    for name, weights in averages.items():
        edges = _average(bounds["f1"], weights)
        intervals[name] = _interval(_average(resampled["f1"], weights), *edges)  # type: ignore[assignment]
    unlabelled_hot = int((unknown["label"] == HOT_SPOT).sum())
    false_alarms = int(((known["label"] == HOT_SPOT) & (known["truth"] != HOT_SPOT)).sum())
    false_alarms += unlabelled_hot
    return {
        "classes": classes,
        **{name: _number(_average(measured["f1"], weights)) for name, weights in averages.items()},
        "intervals": intervals,
        "confusion": {
            name: dict(zip(OUTCOMES, row.tolist(), strict=True))
            for name, row in zip(CLASSES, confusion, strict=True)
        },
        "errors": int(confusion.sum() - confusion.trace()),
        "videos": outcomes["video"].nunique(),
        "false_alarms": false_alarms,
        "false_alarms_per_video": false_alarms / round(float(known["share_of_video"].sum()), 6),
        "unlabelled_tracks": len(unknown),
        "unlabelled_called_hot_spot": unlabelled_hot,
    }


def headline(scores: dict[str, Any], name: str) -> dict[str, Any]:
    """The part of `score`'s result that a command prints."""
    totals = ("videos", "errors", "false_alarms_per_video", "unlabelled_called_hot_spot")
    return {name: scores["classes"], f"{name}_totals": {key: scores[key] for key in totals}}


def _counts(confusion: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each class's hits, predictions and true members."""
    hits = confusion.diagonal(axis1=-2, axis2=-1)
    return hits, confusion.sum(axis=-2)[..., : len(CLASSES)], confusion.sum(axis=-1)


@np.errstate(invalid="ignore")
def _ratios(confusion: np.ndarray) -> dict[str, np.ndarray]:
    hits, predicted, support = _counts(confusion)
    values = (hits / predicted, hits / support, 2 * hits / (predicted + support))
    return dict(zip(RATIOS, values, strict=True))


def _wilson_bounds(confusion: np.ndarray) -> dict[str, np.ndarray]:
    """Wilson's interval of each ratio. F1's is from 2J / (1 + J), J being the Jaccard index."""
    hits, predicted, support = _counts(confusion)
    jaccard = wilson(hits, predicted + support - hits)
    values = (wilson(hits, predicted), wilson(hits, support), 2 * jaccard / (1 + jaccard))
    return dict(zip(RATIOS, values, strict=True))


@np.errstate(invalid="ignore")
def wilson(hits: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """The lower and upper end of the 95% interval of a share, or NaN without trials."""
    z = NORMAL_QUANTILE_95
    half = z * np.sqrt(hits * (trials - hits) / trials + z**2 / 4)
    return np.clip((hits + z**2 / 2 + np.array([-half, half])) / (trials + z**2), 0, 1)


@np.errstate(invalid="ignore")
def _average(f1: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.nansum(f1 * weights, axis=-1) / (np.isfinite(f1) * weights).sum(axis=-1)


def _interval(resampled: np.ndarray, low: float, high: float) -> list[float] | None:
    if np.isnan(low):
        return None
    lower, upper = np.nanquantile(resampled, [0.025, 0.975])
    return [float(min(low, lower)), float(max(high, upper))]


def _number(value: np.ndarray) -> float | None:
    return None if np.isnan(value) else float(value)


def finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def as_rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")
