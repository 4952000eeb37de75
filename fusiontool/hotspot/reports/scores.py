"""Scores on a page: tables with intervals, the confusion matrix and curves."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from fusiontool.hotspot.classes import ANOMALY, CLASSES, HOT_SPOT, NO_HOT_SPOT
from fusiontool.hotspot.learning.scores import OUTCOMES, RATIOS, wilson
from fusiontool.report.page import Flagged, Marked, Page
from fusiontool.report.plots import COLOURS, as_png, panels, plot_style

CLASS_COLOURS = {NO_HOT_SPOT: COLOURS[0], HOT_SPOT: COLOURS[1], ANOMALY: COLOURS[3]}
CALIBRATION_EDGES = [0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 1.01]


def with_interval(value: float | None, interval: Sequence[float] | None) -> str | None:
    if value is None or interval is None:
        return None
    return f"{value:.3f} ({interval[0]:.2f}–{interval[1]:.2f})"


def score_section(page: Page, scores: Mapping[str, Any], outcomes: pd.DataFrame | None) -> None:
    """Add the tables of scores and, given `outcomes` with probabilities, the curves."""
    intervals = scores["intervals"]
    rows = [
        [name, *(with_interval(values[r], intervals[name][r]) for r in RATIOS), values["support"]]
        for name, values in scores["classes"].items()
    ]
    total = sum(values["support"] for values in scores["classes"].values())
    for name in ("macro", "weighted"):
        average = with_interval(scores[f"{name}_f1"], intervals[f"{name}_f1"])
        rows.append([f"{name.title()} average", "", "", average, total])
    caption = (
        "With 95% intervals. A labelled object that the detector missed counts against recall."
    )
    page.table(["Class", "Precision", "Recall", "F1", "Tracks and missed objects"], rows, caption)
    page.paragraph(
        f"False alarms: {scores['false_alarms']} in {scores['videos']} videos, or "
        f"{scores['false_alarms_per_video']:.2f} per video. Of the {scores['unlabelled_tracks']} "
        f"tracks without a label, which are not scored, {scores['unlabelled_called_hot_spot']} "
        "were called hot spots."
    )
    confusion_table(page, scores["confusion"], "Confusion matrix: columns are predictions.")
    if outcomes is not None:
        caption = (
            "Left: precision against recall as each class's threshold falls; a dot marks the "
            "labels given. Right: how often tracks with a given probability were hot spots, with "
            "95% intervals. Calibrated probabilities lie on the diagonal."
        )
        page.figure(_curves(scores, outcomes[outcomes["truth"].notna()]), caption)


def confusion_table(page: Page, confusion: Mapping[str, Mapping[str, int]], caption: str) -> None:
    rows = []
    for truth, row in confusion.items():
        total = sum(row.values())
        cells = {k: f"{row[k]} ({row[k] / total:.1%})" if row[k] else "0" for k in OUTCOMES}
        marks = {k: Marked if k == truth else Flagged if row[k] else str for k in OUTCOMES}
        rows.append([truth, *(marks[k](cell) for k, cell in cells.items())])
    page.table(["True class", *OUTCOMES], rows, caption)


def precision_recall(is_member: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Precision and recall at each distinct threshold. A member with a NaN score was missed."""
    tracked = ~np.isnan(scores)
    _, level = np.unique(-scores[tracked], return_inverse=True)
    hits = np.cumsum(np.bincount(level, is_member[tracked]))
    return hits / np.cumsum(np.bincount(level)), hits / is_member.sum()


def _curves(scores: Mapping[str, Any], known: pd.DataFrame) -> bytes:
    with plot_style():
        figure, ((left, right),) = panels(1, 2, 3.2)
        for name in CLASSES:
            if (is_member := (known["truth"] == name).to_numpy(bool)).any():
                precision, recall = precision_recall(is_member, known[f"p_{name}"].to_numpy(float))
                style = {"color": CLASS_COLOURS[name], "clip_on": False}
                steps = [*precision[:1], *precision] or [0]
                left.plot([0, *recall], steps, label=name, drawstyle="steps", **style)
                given = scores["classes"][name]
                left.plot(given["recall"], given["precision"] or 0, "o", **style)
        left.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.01), ylim=(0, 1.02))
        left.legend(loc="lower left")
        _calibration(right, known.dropna(subset="p_hot_spot"))
        return as_png(figure)


def _calibration(axis: Axes, tracks: pd.DataFrame) -> None:
    bin_of = np.digitize(tracks["p_hot_spot"], CALIBRATION_EDGES)
    bins = tracks.assign(is_hot=tracks["truth"] == HOT_SPOT).groupby(bin_of)
    hot, count = bins["is_hot"].sum().to_numpy(), bins.size().to_numpy()
    errors = np.abs(wilson(hot, count) - hot / count)
    axis.plot([0, 1], [0, 1], color="0.8")
    style: dict[str, Any] = {"fmt": "o", "ms": 4, "color": CLASS_COLOURS[HOT_SPOT]}
    axis.errorbar(bins["p_hot_spot"].mean(), hot / count, errors, **style)
    axis.set(xlabel="Probability of hot_spot", ylabel="Share that were hot spots")
