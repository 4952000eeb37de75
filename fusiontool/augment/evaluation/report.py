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
from fusiontool.augment.evaluation.scores import Scores, Unsupported
from fusiontool.augment.evaluation.verdict import VERDICTS, details, verdict
from fusiontool.augment.models.fitted import FittedClass
from fusiontool.report.page import Marked, Page, Picture
from fusiontool.report.plots import as_png, plot_style
from fusiontool.runtime.errors import listing

TABLE_HEADER = ["class", "metric", "of", "signal", "mean", "std", "reason"]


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
        rows.append([METRICS[name].title, *cells])
    return rows


def class_pictures(
    fitted: FittedClass,
    stored: np.ndarray,
    comparison: Comparison,
    groups: Collection[str],
    samples: Mapping[str, Series],
    embedding: KernelPcaProjection,
) -> list[Picture]:
    """Draw a class's figures, the overview first. `stored` are the samples in physical units."""
    shots, every = comparison.shared, {"Training shots": comparison.real, **samples}
    sets = {name: series.shared[:2000] for name, series in every.items()}

    has_spread = min(map(len, sets.values())) > 1
    with plot_style():
        drawn = {"Training shots beside samples.": figures.shots_beside_samples(fitted, stored)}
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
    page = Page("Can these synthetic shots be trusted?")
    page.heading("Summary")
    for assessment, _ in classes:
        found = verdict(assessment)
        page.heading(f"{assessment.shots.name}: {found}", level=3)
        page.bullets(found.reasons)
    page.paragraph(
        "Apart from those on unseen shots, the distances compare the samples with the shots that "
        "they were fitted on, so plain copies would score best. One real shot is a lenient "
        "yardstick: it cannot cover its class as a whole set can."
    )
    for assessment, (overview, *pictures) in classes:
        page.heading(assessment.shots.name)
        page.figure(overview.content, overview.description)
        _class_section(page, assessment)
        for picture in pictures:
            page.figure(picture.content, picture.description)
    page.heading("What the metrics mean")
    page.paragraph(
        "Each signal is first scaled so that the class's training shots span a range of 1."
    )
    names = [name for name in as_json(classes[0][0]) if name in METRICS]
    page.table(["Metric", "Meaning"], [(METRICS[n].title, METRICS[n].meaning) for n in names])
    return page


def _class_section(page: Page, assessment: Assessment) -> None:
    shots, scores = assessment.shots, next(iter(assessment.samples.values()))
    names = [name for name in metric_names(assessment) if scores[name].mean is not None]
    page.bullets(details(assessment))
    page.heading("Whole shots", level=3)
    rows: list[list[Any]] = [
        [METRICS[n].title, str(s), s.note or s.why_missing] for n, s in assessment.checks.items()
    ]
    page.table(["Check", "Result", "Remark"], rows)
    if any(s["coverage"].mean is not None for s in assessment.unseen.values()):
        page.heading("On unseen shots", level=3)
        own = next(iter(assessment.unseen.values()))
        refits = len(own["coverage"].values)
        caption = f"Mean ± deviation over {refits} refits, each without some shots."
        page.table(["Metric", *assessment.unseen], contest(assessment.unseen, own), caption)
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
    rows = [
        [*row, *(str(found.get(name, "")) for found in context.values())]
        for name, row in zip(names, contest(assessment.samples, names), strict=True)
    ]
    notes = "".join(f" {METRICS[n].title}: {scores[n].note}." for n in names if scores[n].note)
    marks = " The best in a row is marked." if len(assessment.samples) > 1 else ""
    caption = f"Mean ± deviation over the signals.{marks}{notes}"
    page.table(["Metric", *assessment.samples, *context], rows, caption)
    missing: dict[str, list[str]] = {}
    for name in metric_names(assessment):
        if scores[name].mean is None:
            missing.setdefault(scores[name].reason, []).append(METRICS[name].title)
    lines = (f"Not available, as {why}: {'; '.join(some)}." for why, some in missing.items())
    page.bullets(lines)
    by_signal = {METRICS[name].title: scores[name].by_signal(shots.signals) for name in names}
    rows = [[title, *values.values()] for title, values in by_signal.items() if values]
    page.table(["Metric", *shots.signals], rows, "The samples' scores by signal.")
