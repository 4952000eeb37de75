"""The page that `hotspot train` writes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import CLASSES, HOT_SPOT
from fusiontool.hotspot.learning.examples import Examples
from fusiontool.hotspot.learning.scores import MISSED
from fusiontool.hotspot.reports.events import note_faulty_videos
from fusiontool.hotspot.reports.gallery import PICTURE_COLUMNS, PICTURE_NOTE, Gallery
from fusiontool.hotspot.reports.portraits import Portrait
from fusiontool.hotspot.reports.scores import CLASS_COLOURS, score_section
from fusiontool.report.page import Flagged, Page, counted
from fusiontool.report.plots import as_png, panels, plot_style
from fusiontool.runtime.errors import listing

MOST_SHOWN = 60
WITHOUT_LABELS = (
    "There are no labels, so the videos are taken for harmless, and the model learns from events "
    "implanted in them. `fusiontool hotspot sensitivity` tells what it would catch."
)


def unlabelled_page(metrics: Mapping[str, Any], gallery: Gallery, suspects: pd.DataFrame) -> Page:
    page = Page("What did the model learn from?")
    page.lead(f"Your videos hold {counted(len(suspects), 'suspected hot spot')}.")
    page.paragraph(
        f"{WITHOUT_LABELS} It learnt from {metrics['harmless_tracks']} tracks of "
        f"{listing(metrics['videos'], 4)}, and from {metrics['implanted_tracks']} implanted ones."
    )
    note_faulty_videos(page, list(gallery.videos.values()))
    if len(suspects):
        page.paragraph(
            "These were not learnt as harmless, so similar events will raise alarms. If they "
            "are harmless, label them with `fusiontool hotspot review` and train again."
        )
        shown = suspects.assign(label=HOT_SPOT, truth=None).head(MOST_SHOWN)
        _event_table(page, gallery, gallery.portraits(shown), shown, len(suspects))
    with page.folded("The fit"):
        rows = [[key.replace("_", " "), as_words(value)] for key, value in metrics["model"].items()]
        page.table(["", "Value"], rows)
    return page


def training_page(
    metrics: Mapping[str, Any], examples: Examples, outcomes: pd.DataFrame | None, gallery: Gallery
) -> Page:
    """The report on a model trained with labels. `outcomes` are of the held-out tracks, if any."""
    page, unit = Page("What does the model miss?"), metrics["split_by"]
    events = pd.DataFrame(columns=["video", "track", "object", "truth", "label", "p_hot_spot"])
    if outcomes is None:
        page.lead("That is not known: no video was held out to score it.")
    else:
        events = outcomes[(outcomes["label"] != MISSED) & outcomes["truth"].notna()]
        _answer(page, outcomes)
        page.paragraph(
            f"Each was judged by a model that saw nothing of that {unit} in any step of its fit."
        )
    for name, why in metrics["not_scored"].items():
        page.notice(f"{name} has no score: {why}.")
    for caveat in metrics["caveats"]:
        page.notice(caveat)
    note_faulty_videos(page, examples.videos)
    missed = examples.missed[["video", "object", "truth"]].assign(label=MISSED)
    _events(page, gallery, pd.concat([missed, events], ignore_index=True))
    if outcomes is not None:
        with page.folded("Scores"):
            score_section(page, metrics["held_out"], outcomes)
    with page.folded("What the detector found"):
        _detector(page, metrics, examples)
    with page.folded("The fits"):
        _fits(page, metrics)
    return page


def _answer(page: Page, outcomes: pd.DataFrame) -> None:
    """Count hot spots as they were labelled. One counts as found if any of its tracks is."""
    is_hot, is_called = outcomes["truth"] == HOT_SPOT, outcomes["label"] == HOT_SPOT
    found = is_called[is_hot].groupby([outcomes["video"], outcomes["object"]]).any()
    harmless = outcomes["truth"].notna() & ~is_hot & (outcomes["label"] != MISSED)
    missed, false = ((~found).sum() or "none"), ((harmless & is_called).sum() or "none")
    start = f"It missed {missed} of {counted(len(found), 'hot spot')}, and" if len(found) else "It"
    page.lead(f"{start} took {false} of {counted(harmless.sum(), 'other track')} for one.")


def _events(page: Page, gallery: Gallery, events: pd.DataFrame) -> None:
    """Show the mistakes about hot spots, and fold away the other ones and what was right."""
    is_hot, is_called = events["truth"] == HOT_SPOT, events["label"] == HOT_SPOT
    is_wrong = events["truth"] != events["label"]
    groups = {
        "Hot spots that were missed, or parts of one": events[is_hot & is_wrong],
        "Taken for hot spots": events[is_called & is_wrong],
        "Other mistakes": events[is_wrong & ~is_hot & ~is_called],
        "Hot spots that were found": events[is_hot & is_called].sort_values("p_hot_spot"),
    }
    portraits = gallery.portraits(pd.concat([own.head(MOST_SHOWN) for own in groups.values()]))
    for index, (title, own) in enumerate(groups.items()):
        if len(own) and index < 2:
            page.heading(title)
            _event_table(page, gallery, portraits, own.head(MOST_SHOWN), len(own))
        elif len(own):
            with page.folded(f"{title} ({counted(len(own), 'row')})"):
                _event_table(page, gallery, portraits, own.head(MOST_SHOWN), len(own))


def _event_table(
    page: Page,
    gallery: Gallery,
    portraits: Mapping[int, Portrait],
    events: pd.DataFrame,
    total: int,
) -> None:
    rows = []
    for event in events.itertuples():
        name, portrait, is_missed = event.video, portraits[event.Index], event.label == MISSED
        which = f"'{event.object}' in your labels" if is_missed else f"track {event.track:.0f}"
        verdict = "not detected" if is_missed else event.label.replace("_", " ")
        is_wrong = isinstance(event.truth, str) and event.truth != event.label
        rows.append(
            [
                f"{name}\n{which}",
                event.truth.replace("_", " ") if isinstance(event.truth, str) else None,
                Flagged(verdict) if is_wrong else verdict,
                "" if is_missed else f"{event.p_hot_spot:.2f}",
                f"frames {portrait.first}–{portrait.last}\n{gallery.where(name, portrait)}",
                *gallery.pictures(name, portrait, event.truth if is_missed else event.label),
            ]
        )
    header = ["Video", "Your label", "Result", "p(hot spot)", "When and where", *PICTURE_COLUMNS]
    page.table(header, rows, f"{len(rows)} of {total}. " * (len(rows) < total) + PICTURE_NOTE)


def _fits(page: Page, metrics: Mapping[str, Any]) -> None:
    page.paragraph(
        f"A {metrics['method']} model, trained on {metrics['training_tracks']} labelled tracks of "
        f"{listing(metrics['videos'], 4)}. A track is called a hot spot from the threshold on."
    )
    fits = {f"Round {k}": fit for k, fit in enumerate(metrics["rounds"], start=1)}
    fits["Delivered"] = {"held_out": [], **metrics["model"]}
    rows = [[name, *map(as_words, fit.values())] for name, fit in fits.items()]
    page.table(["Model", *(key.replace("_", " ").capitalize() for key in fits["Delivered"])], rows)


def as_words(value: Any) -> Any:
    if isinstance(value, Mapping):
        nested = any(isinstance(part, Mapping) for part in value.values())
        return ("; " if nested else ", ").join(f"{k}: {as_words(v)}" for k, v in value.items())
    if isinstance(value, list):
        return listing(map(as_words, value), 6)
    return f"{value:.3g}" if isinstance(value, float) else value


def _detector(page: Page, metrics: Mapping[str, Any], examples: Examples) -> None:
    rows = [[name, *counts.values()] for name, counts in metrics["detector"].items()]
    caption = "In all videos. An object that was lost for a while has several tracks."
    header = ["Class", "Labelled objects", "Not detected", "Tracks of the others", "Detections"]
    page.table(header, rows, caption)
    page.figure(track_lengths(examples.tracks), "Detections per track, by labelled class.")


def track_lengths(tracks: pd.DataFrame) -> bytes:
    edges = np.linspace(0, tracks["detections"].max(), 31)
    with plot_style():
        figure, axes = panels(1, len(CLASSES), 1.8, sharex=True)
        for axis, name in zip(axes[0], CLASSES, strict=True):
            lengths = tracks["detections"][tracks["truth"] == name]
            axis.hist(lengths, edges, color=CLASS_COLOURS[name])
            axis.set(title=f"{name}: {len(lengths)} tracks", xlabel="Detections")
        axes[0, 0].set_ylabel("Tracks")
        return as_png(figure)
