"""The table and the page that `hotspot sweep` writes."""

from collections.abc import Mapping
from typing import Any

from fusiontool.hotspot.classes import CLASSES, HOT_SPOT
from fusiontool.hotspot.learning.scores import RATIOS
from fusiontool.hotspot.reports.scores import score_section, with_interval
from fusiontool.hotspot.reports.training import as_words
from fusiontool.report.page import Marked, Page
from fusiontool.runtime.errors import listing

TOTALS = ("macro_f1", "weighted_f1", "errors", "false_alarms_per_video")
SCORE_COLUMNS = [*(f"{ratio}_{name}" for ratio in RATIOS for name in CLASSES), *TOTALS]


def score_row(scores: Mapping[str, Any] | None) -> list[Any]:
    """The values under `SCORE_COLUMNS`."""
    if scores is None:
        return [None] * len(SCORE_COLUMNS)
    by_class = [scores["classes"][name][ratio] for ratio in RATIOS for name in CLASSES]
    return [*by_class, *(scores[total] for total in TOTALS)]


def cell_table(results: Mapping[str, Any]) -> tuple[list[str], list[list[Any]]]:
    """A header and a row per cell, with its scores on the validation groups."""
    notes = ("parameters", "resampling", "failed")
    rows = [
        [
            *map(cell["values"].get, results["keys"]),
            *score_row(cell.get("validation")),
            *(as_words(cell.get(note)) for note in notes),
        ]
        for cell in results["cells"]
    ]
    return [*results["keys"], *SCORE_COLUMNS, *notes], rows


def sweep_page(results: Mapping[str, Any]) -> Page:
    page, split, winner = Page("Hot-spot sweep"), results["split"], results["winner"]
    page.paragraph(
        f"Split by {results['split_by']}. Every cell was trained on "
        f"{listing(split['training'], 6)} and compared on {listing(split['validation'], 6)}."
    )
    page.bullets(results["caveats"])
    page.heading("Winner")
    options = " ".join(f"--set {key}={value}" for key, value in winner["values"].items())
    page.paragraph(
        f"To train it on everything, run hotspot train with {options}. These scores are from "
        f"{listing(split['test'], 6)}, which had no part in training or choosing it."
    )
    score_section(page, winner["test"], None)
    page.heading("Cells")
    keys, rows, failed = results["keys"], [], []
    for index, cell in enumerate(results["cells"]):
        values = [cell["values"].get(key, "") for key in keys]
        if "failed" in cell:
            failed.append([*values, cell["failed"]])
        else:
            row = [*values, *_main_scores(cell["validation"])]
            rows.append(list(map(Marked, row)) if index == winner["cell"] else row)
    names = [key.removeprefix("train.") for key in keys]
    page.table(
        [*names, "Hot-spot recall", "Hot-spot F1", "Macro F1", "Weighted F1", "Errors"],
        rows,
        "Scores on the validation data, with 95% intervals. The best of many is biased high, so "
        "quote the winner's scores above. sweep.csv has every class.",
    )
    if failed:
        page.heading("Cells that could not run")
        page.table([*names, "Reason"], failed)
    return page


def _main_scores(scores: Mapping[str, Any]) -> list[Any]:
    hot, intervals = scores["classes"][HOT_SPOT], scores["intervals"][HOT_SPOT]
    ratios = [with_interval(hot[ratio], intervals[ratio]) for ratio in ("recall", "f1")]
    return [*ratios, scores["macro_f1"], scores["weighted_f1"], scores["errors"]]
