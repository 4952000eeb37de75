"""The page that `hotspot train` writes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import CLASSES, HOT_SPOT
from fusiontool.hotspot.learning.examples import Examples
from fusiontool.hotspot.learning.scores import MISSED
from fusiontool.hotspot.reports.events import event_section, note_faulty_videos
from fusiontool.hotspot.reports.scores import CLASS_COLOURS, score_section
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.report.page import Page
from fusiontool.report.plots import as_png, panels, plot_style
from fusiontool.runtime.errors import listing

MOST_MISSES_SHOWN = 100
WITHOUT_LABELS = (
    "There are no labels, so the videos are taken for harmless, and the model learns from events "
    "implanted in them. `fusiontool hotspot sensitivity` tells what it would catch."
)


def unlabelled_page(
    metrics: Mapping[str, Any], videos: Sequence[VideoTracks], suspects: pd.DataFrame
) -> Page:
    page = Page("Hot-spot model")
    page.paragraph(WITHOUT_LABELS)
    page.paragraph(
        f"It learnt from {metrics['harmless_tracks']} tracks of {listing(metrics['videos'], 4)}, "
        f"and from {metrics['implanted_tracks']} implanted ones. Tracks in these videos that look "
        f"like hot spots: {len(suspects)}."
    )
    if len(suspects):
        page.paragraph(
            "They were not learnt as harmless, so similar events will raise alarms. If they "
            "are harmless, label them with `fusiontool hotspot review` and train again."
        )
        event_section(page, "To review", videos, suspects.assign(label=HOT_SPOT))
    note_faulty_videos(page, videos)
    page.heading("Fit")
    rows = [[key.replace("_", " "), as_words(value)] for key, value in metrics["model"].items()]
    page.table(["", "Value"], rows)
    return page


def training_page(
    metrics: Mapping[str, Any], examples: Examples, outcomes: pd.DataFrame | None
) -> Page:
    """The report on a model trained with labels. `outcomes` are of the held-out tracks, if any."""
    page, unit = Page("Hot-spot model"), metrics["split_by"]
    page.paragraph(
        f"A {metrics['method']} model, trained on {metrics['training_tracks']} labelled tracks of "
        f"{listing(metrics['videos'], 4)}."
    )
    reasons = [f"{name} has no score: {why}." for name, why in metrics["not_scored"].items()]
    page.bullets([*reasons, *metrics["caveats"]])
    if outcomes is not None:
        page.heading("Scores")
        page.paragraph(
            f"Each score comes from a model that saw nothing of that {unit} in any step of its fit."
        )
        score_section(page, metrics["held_out"], outcomes)
    _fits(page, metrics)
    _detector(page, metrics, examples)
    if outcomes is not None:
        events = outcomes[outcomes["label"] != MISSED]
        events = events.astype(dict.fromkeys(("track", "first_frame", "last_frame"), int))
        event_section(page, "Held-out events", examples.videos, events)
    return page


def _fits(page: Page, metrics: Mapping[str, Any]) -> None:
    page.heading("Fits")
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
    page.heading("Detector")
    rows = [[name, *counts.values()] for name, counts in metrics["detector"].items()]
    caption = "Labelled objects in all videos, and the tracks that overlap them."
    page.table(["Class", "Labelled", "Missed", "Tracks", "Detections"], rows, caption)
    if missed := metrics["missed_objects"]:
        missed = sorted(missed, key=lambda item: (CLASSES.index(item["label"]) - 1) % 3)
        rows = [list(item.values()) for item in missed[:MOST_MISSES_SHOWN]]
        caption = f"{len(rows)} of the {len(missed)} objects that have no track, hot spots first."
        page.table(["Video", "Track in the label file", "Class"], rows, caption)
    note_faulty_videos(page, examples.videos)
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
