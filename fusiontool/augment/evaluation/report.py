"""Lay out the scores as a page, as JSON and as table rows."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from fusiontool.augment.evaluation import figures
from fusiontool.augment.evaluation.assess import Assessment
from fusiontool.augment.evaluation.catalogue import METRICS
from fusiontool.augment.evaluation.comparison import Comparison
from fusiontool.augment.evaluation.distances import KernelPcaProjection, Series
from fusiontool.augment.evaluation.scores import Score, Scores, Unsupported
from fusiontool.augment.evaluation.verdict import VERDICTS, details, differs, verdict
from fusiontool.augment.models.fitted import FittedClass
from fusiontool.report.page import Flagged, Marked, Page, Picture
from fusiontool.report.plots import as_png, plot_style
from fusiontool.runtime.errors import listing

TABLE_HEADER = ["class", "metric", "of", "signal", "mean", "std", "reason"]
MOST_REASONS_AT_FIRST, TESTS = 3, ("mmd_p_pooled", "mmd_p_shots")
REFERENCE = "Reference shots are the real ones in evaluate.reference, and should score worse."


def metric_names(assessment: Assessment) -> list[str]:
    return [name for name in METRICS if name in next(iter(assessment.samples.values()))]


def as_json(assessment: Assessment) -> dict[str, Any]:
    signals, (own, *others) = assessment.shots.signals, assessment.samples.items()
    context = {"one_real_shot": assessment.one_real_shot, "reference": assessment.reference}
    found = verdict(assessment)
    # A number too, so that a script can read every entry's mean.
    trust = 1 - found.level / (len(VERDICTS) - 1)
    metrics = {"verdict": {"mean": trust, "verdict": str(found), "reasons": found.reasons}}
    metrics |= {name: score.as_json(signals) for name, score in assessment.checks.items()}
    chosen, *rivals = assessment.unseen.items() or [("", {})]
    for name, score in chosen[1].items():
        baselines = {rival: scores[name].as_json(signals) for rival, scores in rivals}
        metrics[name] = {**score.as_json(signals), "baselines": baselines}
    for name in metric_names(assessment):
        metrics[name] = own[1][name].as_json(signals)
        metrics[name] |= {key: s[name].as_json(signals) for key, s in context.items() if name in s}
        if others:
            metrics[name]["compare"] = {key: s[name].as_json(signals) for key, s in [own, *others]}
    return metrics


def as_rows(assessment: Assessment) -> Iterator[tuple[Any, ...]]:
    """Yield rows under `TABLE_HEADER`. One with an empty signal holds the mean over signals."""
    context = {"one_real_shot": assessment.one_real_shot, "reference": assessment.reference}
    checks = next(iter(assessment.samples)), assessment.checks
    subjects = [checks, *assessment.unseen.items(), *assessment.samples.items(), *context.items()]
    for name in METRICS:
        for subject, scores in subjects:
            if (score := scores.get(name)) is not None:
                start = (assessment.shots.name, name, subject)
                yield *start, "", score.mean, score.std, score.why_missing
                for signal, value in score.by_signal(assessment.shots.signals).items():
                    yield *start, signal, value, None, ""


def contest(sets: Mapping[str, Scores], names: Iterable[str]) -> list[list[Any]]:
    """A table row per metric: its title and each set's score, with the best one marked if any."""
    rows = []
    for name in names:
        scores = [scores[name] for scores in sets.values()]
        means = [score.mean for score in scores if score.mean is not None]
        is_contest = METRICS[name].kind != "context" and len(set(means)) > 1
        best = (min if METRICS[name].kind == "distance" else max)(means) if is_contest else np.nan
        cells = [Marked(str(score)) if score.mean == best else str(score) for score in scores]
        rows.append([_title(name), *cells])
    return rows


def _title(name: str) -> str:
    """A metric's title, and which way is better."""
    better = {"distance": " (lower is better)", "higher is better": " (higher is better)"}
    return METRICS[name].title + ("" if name in TESTS else better.get(METRICS[name].kind, ""))


def class_pictures(
    fitted: FittedClass,
    stored: np.ndarray,
    comparison: Comparison,
    groups: Collection[str],
    samples: Mapping[str, Series],
    embedding: KernelPcaProjection,
) -> list[Picture]:
    """Draw a class's figures, the first look first. `stored` are the samples in physical units."""
    shots, every = comparison.shared, {"Training shots": comparison.real, **samples}
    sets = {name: series.shared[:2000] for name, series in every.items()}

    has_spread = min(map(len, sets.values())) > 1
    with plot_style():
        drawn = {
            "Training shots, without outliers, above some of your samples.": figures.first_look(
                fitted, stored
            ),
            "Training shots beside samples.": figures.shots_beside_samples(fitted, stored),
        }
        if "correlation_error" in groups and has_spread:
            caption = "Auto- and cross-covariance of the scaled deviations from the mean, by lag."
            drawn[caption] = figures.cross_covariances(shots, sets)
        if "covariance_difference" in groups and has_spread:
            caption = "Covariance of the scaled signals at lag 0. Each colour scale is different."
            drawn[caption] = figures.covariance_differences(shots, sets)
        if "kernel_pca" in groups:
            caption = "Density of time points in the kernel PCA. Grey dots are the training shots'."
            with suppress(Unsupported):
                drawn[caption] = figures.embeddings(embedding, sets)
        if "psd_error" in groups:
            caption = "Mean power spectral density."
            drawn[caption] = figures.spectra(shots, sets, comparison.scaling.span)
        return [Picture(as_png(figure), caption) for caption, figure in drawn.items()]


def evaluation_page(classes: Sequence[tuple[Assessment, Sequence[Picture]]]) -> Page:
    page = Page("Can I use these samples?")
    verdicts = [(each.shots.name, verdict(each)) for each, _ in classes]
    page.lead(" · ".join(f"{name}: {found}" for name, found in verdicts))
    for (assessment, (first, *pictures)), (name, found) in zip(classes, verdicts, strict=True):
        if len(classes) > 1:
            page.heading(f"{name}: {found}")
        page.bullets(found.reasons[:MOST_REASONS_AT_FIRST])
        page.figure(first.content, first.description)
        with page.folded(f"The evidence on {name}"):
            page.bullets([*found.reasons[MOST_REASONS_AT_FIRST:], *details(assessment)])
            _class_section(page, assessment)
        with page.folded(f"All signals of {name}, their correlations and spectra"):
            for picture in pictures:
                page.figure(picture.content, picture.description)
    with page.folded("What the metrics mean"):
        page.paragraph(
            "Each signal is first scaled so that the class's training shots span a range of 1."
        )
        names = [name for name in as_json(classes[0][0]) if name in METRICS]
        page.table(["Metric", "Meaning"], [(METRICS[n].title, METRICS[n].meaning) for n in names])
    return page


def _columns(sets: Iterable[str]) -> list[str]:
    """Say whose each set of samples is. The first is the one in samples.h5."""
    own, *others = sets
    return [f"Your samples ({own})", *(f"If made by {name}" for name in others)]


def _against_training(name: str, score: Score, signals: Sequence[str]) -> Any:
    """A score's cell. Tests are counted, since a mean of p-values would hide one that fails."""
    if name not in TESTS or score.mean is None:
        return str(score)
    failed = listing(rejected := np.array(signals)[differs(score)], 3)
    if not len(rejected):
        return "no difference"
    is_valid = name == "mmd_p_shots"
    return (
        Flagged(f"differs in {failed}") if is_valid else f"differs in {failed}, as real shots may"
    )


def _class_section(page: Page, assessment: Assessment) -> None:
    shots, scores = assessment.shots, next(iter(assessment.samples.values()))
    names = [name for name in metric_names(assessment) if scores[name].mean is not None]
    page.heading("Whole shots", level=3)
    rows: list[list[Any]] = [
        [METRICS[n].title, str(s), s.note or s.why_missing] for n, s in assessment.checks.items()
    ]
    page.table(["Check", "Result", "Remark"], rows)
    if any(s["coverage"].mean is not None for s in assessment.unseen.values()):
        page.heading("On unseen shots", level=3)
        own = next(iter(assessment.unseen.values()))
        refits = len(own["coverage"].values)
        caption = (
            f"Mean ± deviation over {refits} refits, each without some shots. The best is marked. "
            "The deviation is mostly that between the shots left out, which all columns share. So "
            "a lead is called clear if it holds refit by refit, however large the deviation."
        )
        page.table(
            ["Metric", *_columns(assessment.unseen)], contest(assessment.unseen, own), caption
        )
    page.heading("Against the training shots", level=3)
    page.paragraph(
        f"Shots: {listing(shots.shots)}. Compared with {assessment.sample_count} samples: by the "
        f"Wasserstein distances as a whole, and otherwise on the {len(shots.time)} steps of "
        f"{shots.step:.4g} s that they share, from {shots.time[0]:g} to {shots.time[-1]:g} s."
    )
    context = {
        "One real shot against the others": assessment.one_real_shot,
        "Reference shots": assessment.reference,
    }
    context = {title: found for title, found in context.items() if found}
    columns = [*assessment.samples.values(), *context.values()]
    rows = [
        [
            _title(name),
            *(
                _against_training(name, own[name], shots.signals) if name in own else ""
                for own in columns
            ),
        ]
        for name in names
    ]
    notes = "".join(f" {METRICS[n].title}: {scores[n].note}." for n in names if scores[n].note)
    caption = (
        "Mean ± deviation over the signals. Plain copies of the training shots would score best "
        "here, so no winner is marked. One real shot is a lenient yardstick, as it cannot cover "
        "its class. " + REFERENCE * bool(assessment.reference) + notes
    )
    page.table(["Metric", *_columns(assessment.samples), *context], rows, caption)
    missing: dict[str, list[str]] = {}
    for name in metric_names(assessment):
        if scores[name].mean is None:
            missing.setdefault(scores[name].reason, []).append(METRICS[name].title)
    lines = (f"Not available, as {why}: {'; '.join(some)}." for why, some in missing.items())
    page.bullets(lines)
    by_signal = {METRICS[name].title: scores[name].by_signal(shots.signals) for name in names}
    rows = [[title, *values.values()] for title, values in by_signal.items() if values]
    page.table(["Metric", *shots.signals], rows, "The samples' scores by signal.")
