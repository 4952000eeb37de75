"""Sum up the splits, with paired intervals, and lay them out."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fusiontool.augment.benefit.experiment import UNAUGMENTED
from fusiontool.augment.benefit.tasks import (
    FALSE_ALARM_RATES,
    HEADLINE_RATE,
    PREMATURE_HORIZONS,
    Measures,
)
from fusiontool.augment.evaluation.scores import half_interval
from fusiontool.report.page import Marked, Page
from fusiontool.report.plots import as_png, panels, plot_style

TITLES = {
    "average_precision": "Average precision",
    "auc": "AUC",
    "accuracy": "Accuracy",
    "warning_time": f"Warning at {HEADLINE_RATE:.0%} false alarms (s)",
}
STATISTICS = ("mean", "change", "change_low", "change_high")
TABLE_HEADER = ["predictor", "augmentation", "measure", *STATISTICS]

Results = dict[str, dict[str, dict[str, Any]]]
"""By predictor, augmentation and measure."""


def summarise(splits: Sequence[Mapping[tuple[str, str], Measures]]) -> Results:
    """Average each measure over the splits, with the 95% interval of its paired change."""
    results: Results = {}
    for (predictor, method), measures in splits[0].items():
        found = results.setdefault(predictor, {}).setdefault(method, {})
        for name in measures:
            values = np.array([split[predictor, method][name] for split in splits])
            if name not in TITLES:
                found[name] = values.mean(axis=0).tolist()
                continue
            changes = values - [split[predictor, UNAUGMENTED][name] for split in splits]
            change, half = float(changes.mean()), half_interval(changes)
            numbers = float(values.mean()), change, change - half, change + half
            found[name] = dict(zip(STATISTICS, numbers, strict=True))
    return results


def as_rows(results: Results) -> Iterator[tuple[Any, ...]]:
    for predictor, methods in results.items():
        for method, measures in methods.items():
            for name in (name for name in measures if name in TITLES):
                yield predictor, method, name, *measures[name].values()


def benefit_page(results: Results, splits: int, horizon: float | None) -> Page:
    """Lay out the report. `horizon` is None if the task was to name each shot's class."""
    page = Page("Do synthetic shots make a predictor better?")
    page.heading("Summary")
    page.bullets(_verdicts(results))
    task = "name each shot's class"
    if horizon is not None:
        task = f"tell, step by step, whether a disruption comes within {horizon:.3g} s"
    page.paragraph(
        f"The task is to {task}. All scores are on real shots that neither the augmentation nor "
        f"the predictor saw, averaged over {splits} random splits. Brackets give the 95% interval "
        "of the paired change. It covers the luck of the split, not that of having these shots."
    )
    for predictor, methods in results.items():
        page.heading(predictor)
        names = [name for name in methods[UNAUGMENTED] if name in TITLES]
        best = {name: max(found[name]["mean"] for found in methods.values()) for name in names}
        rows = [
            [method, *(_cell(found[name], method, best[name]) for name in names)]
            for method, found in methods.items()
        ]
        page.table(["Augmentation", *map(TITLES.__getitem__, names)], rows, "The best is marked.")
    if horizon is not None:
        page.heading("Warning time")
        page.figure(
            _warning_figure(results),
            f"A missed disruption, or an alarm over {PREMATURE_HORIZONS * horizon:.3g} s early, "
            "counts as no warning. Each point takes the best threshold "
            "within that rate on the test shots.",
        )
    return page


def _verdicts(results: Results) -> Iterator[str]:
    for predictor, methods in results.items():
        for method in (method for method in methods if method != UNAUGMENTED):
            score = methods[method]["average_precision"]
            effect = "makes no clear difference to"
            if score["change_low"] > 0 or score["change_high"] < 0:
                effect = "helps" if score["change"] > 0 else "harms"
            yield (
                f"{method} {effect} the {predictor} predictor: average precision goes from "
                f"{score['mean'] - score['change']:.3f} to {score['mean']:.3f}."
            )


def _cell(score: Mapping[str, float], method: str, best: float) -> str | Marked:
    change = " ({change_low:+.3f} to {change_high:+.3f})".format(**score)
    text = f"{score['mean']:.3f}" + ("" if method == UNAUGMENTED else change)
    return Marked(text) if score["mean"] == best else text


def _warning_figure(results: Results) -> bytes:
    with plot_style():
        figure, axes = panels(1, len(results), 3, sharey=True)
        for axis, (predictor, methods) in zip(axes[0], results.items(), strict=True):
            for method, found in methods.items():
                style = "k--" if method == UNAUGMENTED else ".-"
                axis.plot(100 * FALSE_ALARM_RATES, found["warning_curve"], style, label=method)
            axis.set(title=predictor, xlabel="False alarms allowed (% of quiet shots)")
        axes[0, 0].set_ylabel("Mean warning time (s)")
        figure.legend(*axis.get_legend_handles_labels(), loc="outside lower center", ncols=5)
        return as_png(figure)
