"""The pages that `hotspot train` and `hotspot classify` write."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from fusiontool.hotspot.classes import ANOMALY, CLASSES, HOT_SPOT
from fusiontool.hotspot.events import PROBABILITY_COLUMNS
from fusiontool.hotspot.learning.scores import MISSED
from fusiontool.hotspot.pictures import LEGEND, EventPictures
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.report.page import Marked, Page
from fusiontool.runtime.errors import listing

MOST_EVENTS_SHOWN = 400
MOST_OVERVIEWS = 24


def events_page(videos: Sequence[VideoTracks], events: pd.DataFrame) -> Page:
    page = Page("Bright events")
    counts = events["label"].value_counts()
    page.paragraph(
        f"Videos: {len(videos)}. Tracks: {len(events)}, of which the model calls "
        f"{counts.get(HOT_SPOT, 0)} hot spots and {counts.get(ANOMALY, 0)} anomalies. "
        "fusiontool is a research aid, not a certified machine-protection system."
    )
    _note_capped_frames(page, videos)
    if len(events):
        page.heading("Events")
        is_flagged = events["label"].map({HOT_SPOT: 2, ANOMALY: 1}).fillna(0)
        _event_rows(page, videos, events, priority=is_flagged + events["p_hot_spot"])
    page.heading("Videos")
    hot_spots = events[events["label"] == HOT_SPOT]["video"].value_counts()
    for video in sorted(videos, key=lambda v: -hot_spots.get(v.name, 0))[:MOST_OVERVIEWS]:
        labels = events[events["video"] == video.name].set_index("track")["label"].to_dict()
        caption = f"{video.name}: {len(labels)} tracks, drawn on its busiest frame. {LEGEND}"
        page.figure(EventPictures(video).overview(labels), caption)
    if len(videos) > MOST_OVERVIEWS:
        page.paragraph(f"These are the {MOST_OVERVIEWS} videos with the most hot spots.")
    return page


def training_page(
    metrics: Mapping[str, Any], videos: Sequence[VideoTracks], events: pd.DataFrame | None
) -> Page:
    """`events` are the held-out videos' tracks, with their label file's class in `truth`."""
    page = Page("Hot-spot model")
    split = metrics["videos"]
    page.paragraph(f"Trained on {listing(split['training'])}.")
    if events is None:
        page.paragraph(f"The model has no score: {metrics['not_scored']}.")
    else:
        page.paragraph(f"Scored on {listing(split['held_out'])}, which no step of training saw.")
        _scores(page, metrics["held_out"])
    page.heading("Detector")
    rows = [[name, *counts.values()] for name, counts in metrics["detector"].items()]
    caption = "Labelled objects in all videos, and the tracks that overlap them."
    page.table(["Class", "Labelled", "Missed", "Tracks"], rows, caption)
    if missed := metrics["missed_objects"]:
        page.table(["Video", "Track in the label file", "Class"], [[*m.values()] for m in missed])
    _note_capped_frames(page, videos)
    page.heading("Fine-tuning")
    page.table(["Epoch", "Training loss"], list(enumerate(metrics["losses"], start=1)))
    if events is not None and len(events):
        page.heading("Held-out events")
        is_hot = (events["truth"] == HOT_SPOT) | (events["label"] == HOT_SPOT)
        is_wrong = events["truth"].notna() & (events["truth"] != events["label"])
        _event_rows(page, videos, events, priority=2 * is_hot + 2 * is_wrong + events["p_hot_spot"])
    return page


def _scores(page: Page, scores: Mapping[str, Any]) -> None:
    page.heading("Scores")
    page.table(
        ["Class", "Precision", "Recall", "F1", "Count"],
        [[name, *values.values()] for name, values in scores["classes"].items()],
        f"Macro F1 {scores['macro_f1']:.2f}, weighted F1 {scores['weighted_f1']:.2f}. "
        "A labelled object that the detector missed counts against recall. Of the "
        f"{scores['unlabelled_tracks']} tracks without a label, which are not scored, "
        f"{scores['unlabelled_called_hot_spot']} were called hot spots.",
    )
    rows = [
        [truth, *(Marked(count) if guess == truth else count for guess, count in row.items())]
        for truth, row in scores["confusion"].items()
    ]
    page.table(["True class", *CLASSES, MISSED], rows, "Confusion matrix: columns are predictions.")


def _note_capped_frames(page: Page, videos: Sequence[VideoTracks]) -> None:
    if capped := [video.name for video in videos if video.frames["capped"].any()]:
        page.paragraph(f"Crowded frames lost their faintest events in {listing(capped)}.")


def _event_rows(
    page: Page, videos: Sequence[VideoTracks], events: pd.DataFrame, priority: pd.Series
) -> None:
    shown = events.loc[
        priority.sort_values(ascending=False, kind="stable").index[:MOST_EVENTS_SHOWN]
    ]
    has_truth, by_name, rows = "truth" in events, {video.name: video for video in videos}, {}
    for name, group in shown.groupby("video"):
        pictures = EventPictures(by_name[name])
        patches_of = by_name[name].patches(group["track"].tolist())
        for event, patches in zip(group.itertuples(), patches_of, strict=True):
            rows[event.Index] = [
                f"{name}, track {event.track}, frames {event.first_frame}–{event.last_frame}",
                *([None if pd.isna(event.truth) else event.truth] if has_truth else []),
                Marked(event.label) if event.label == HOT_SPOT else event.label,
                " / ".join(f"{getattr(event, column):.2f}" for column in PROBABILITY_COLUMNS),
                pictures.crops(patches),
                pictures.light_curve(event.track, event.label),
                pictures.place(event.track, event.label),
            ]
    header = ["Event", *(["True class"] if has_truth else []), "Predicted", "Probabilities"]
    page.paragraph(
        f"{len(shown)} of {len(events)} tracks, {'mistakes and ' if has_truth else ''}hot spots "
        f"first. Probabilities are for {' / '.join(CLASSES)}. Each light curve spans the whole "
        "video; the grey line is the frame's mean light."
    )
    page.table([*header, "Crops", "Light curve", "Place"], [rows[index] for index in shown.index])
