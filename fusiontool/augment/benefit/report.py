"""Sum up the splits, with paired intervals, and lay them out."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fusiontool.augment.benefit.experiment import UNAUGMENTED
from fusiontool.augment.benefit.tasks import FALSE_ALARM_RATES, DisruptionTask, Measures, Problem
from fusiontool.augment.evaluation.scores import half_interval
from fusiontool.report.page import Marked, Page
from fusiontool.report.plots import as_png, panels, plot_style

TITLES = {
    "true_positive_rate": "Disruptions caught",
    "false_alarm_rate": "Healthy shots alarmed",
    "shot_auc": "AUC by shot",
    "warning_time": "Mean warning (s)",
    "accuracy": "Accuracy",
    "average_precision": "Average precision",
    "auc": "AUC",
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
            found[name]["low"] = float(values.mean()) - half_interval(values)
    return results


def as_rows(results: Results) -> Iterator[tuple[Any, ...]]:
    for predictor, methods in results.items():
        for method, measures in methods.items():
            for name in (name for name in measures if name in TITLES):
                yield predictor, method, name, *(measures[name][each] for each in STATISTICS)


def verdicts(results: Results, sizes: Sequence[int]) -> Iterator[str]:
    """Say what each augmentation does for each predictor, by the measures per shot."""
    for predictor, methods in results.items():
        for method in (method for method in methods if method != UNAUGMENTED):
            found, subject = methods[method], f"the {predictor} predictor"
            auc = found["shot_auc" if "shot_auc" in found else "auc"]
            scores, changes = [auc], f"AUC by shot goes {_from_to(auc, '.2f')}"
            if caught := found.get("true_positive_rate"):
                scores.append(caught)
                changes += f", and disruptions caught in time {_from_to(caught, '.0%')}"
            is_better = any(score["change_low"] > 0 for score in scores)
            is_worse = any(score["change_high"] < 0 for score in scores)
            if auc["low"] <= 0.5:
                yield f"With {method}, {subject} is no better than chance: {changes}."
            elif is_better == is_worse:
                yield f"{method} makes no clear difference to {subject}: {changes}."
            elif is_worse:
                yield f"{method} harms {subject}: {changes}."
            else:
                worth = _worth(sizes, methods[UNAUGMENTED]["curve"], *found["curve"])
                yield f"{method} helps {subject}: {changes}.{worth}"


def _from_to(score: Mapping[str, float], style: str) -> str:
    return f"from {score['mean'] - score['change']:{style}} to {score['mean']:{style}}"


def _worth(sizes: Sequence[int], curve: Sequence[float], reached: float) -> str:
    """Say how many real shots give the AUC that the samples have `reached`, if the curve tells."""
    best = np.maximum.accumulate(curve)
    if reached <= best[0] or best[-1] == best[0]:
        return ""
    count = np.exp(np.interp(reached, best, np.log(sizes)))
    roughly = "more than" if reached > best[-1] else "about"
    return f" {sizes[0]} shots with samples are worth {roughly} {count:.0f} without."


def benefit_page(results: Results, splits: int, problem: Problem, sizes: Sequence[int]) -> Page:
    """Lay out the report. `sizes` are the numbers of real shots along each curve."""
    page = Page("Do synthetic shots make a predictor better?")
    page.heading("Summary")
    page.bullets(verdicts(results, sizes))
    task = "name each shot's class"
    if isinstance(problem, DisruptionTask):
        task = (
            f"warn {problem.least_warning:.3g} to {problem.earliest:.3g} s before a disruption, "
            f"with a threshold that is to alarm in {problem.false_alarm_rate:.0%} of healthy shots"
        )
    page.paragraph(
        f"The task is to {task}. All scores are on real shots that neither the augmentation nor "
        f"the predictor saw, averaged over {splits} random splits. Brackets give the 95% interval "
        "of the paired change. It covers the luck of the split, not that of having these shots."
    )
    for predictor, methods in results.items():
        page.heading(predictor)
        names = [name for name in methods[UNAUGMENTED] if name in TITLES]
        best = {name: max(found[name]["mean"] for found in methods.values()) for name in names}
        # The threshold aims at one rate, so none is best.
        best["false_alarm_rate"] = np.nan
        rows = [
            [method, *(_cell(found[name], method, best[name]) for name in names)]
            for method, found in methods.items()
        ]
        page.table(["Augmentation", *map(TITLES.__getitem__, names)], rows, "The best is marked.")
    if len(sizes) > 1:
        page.heading("Samples against more real shots")
        figure = _curves(results, "curve", sizes, "Real training shots per class", "AUC by shot")
        page.figure(figure, "On the test shots that even the largest training set leaves.")
    if isinstance(problem, DisruptionTask):
        page.heading("Warning time")
        labels = "False alarms aimed at (% of healthy shots)", "Mean warning time (s)"
        page.figure(
            _curves(results, "warning_curve", (100 * FALSE_ALARM_RATES).tolist(), *labels),
            "An alarm that is missing, late or premature counts as no warning. The thresholds "
            "come from training shots.",
        )
    return page


def _cell(score: Mapping[str, float], method: str, best: float) -> str | Marked:
    change = " ({change_low:+.3f} to {change_high:+.3f})".format(**score)
    text = f"{score['mean']:.3f}" + ("" if method == UNAUGMENTED else change)
    return Marked(text) if score["mean"] == best else text


def _curves(results: Results, name: str, x: Sequence[float], x_label: str, y_label: str) -> bytes:
    """Draw a panel per predictor. A measure with a single value is drawn as a level."""
    with plot_style():
        figure, axes = panels(1, len(results), 3, sharey=True)
        for axis, (predictor, methods) in zip(axes[0], results.items(), strict=True):
            for method, found in methods.items():
                style = "k.--" if method == UNAUGMENTED else "-"
                axis.plot(x, np.broadcast_to(found[name], len(x)), style, label=method)
            axis.set(title=predictor, xlabel=x_label, xticks=x)
        axes[0, 0].set_ylabel(y_label)
        figure.legend(*axis.get_legend_handles_labels(), loc="outside lower center", ncols=5)
        return as_png(figure)
