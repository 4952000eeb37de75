"""The page that `hotspot classify` writes, and the table of events that other pages share."""

from collections.abc import Mapping, Sequence

import pandas as pd

from fusiontool.hotspot.classes import ANOMALY, CLASSES, HOT_SPOT
from fusiontool.hotspot.events import PROBABILITY_COLUMNS
from fusiontool.hotspot.findings import Findings
from fusiontool.hotspot.reports.alarms import alarm_section, frame_table
from fusiontool.hotspot.reports.maps import map_section
from fusiontool.hotspot.reports.pictures import LEGEND, EventPictures
from fusiontool.hotspot.reports.regions import region_section
from fusiontool.hotspot.reports.scores import score_section
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.report.page import Marked, Page
from fusiontool.runtime.errors import listing

MOST_EVENTS_SHOWN = 400
MOST_OVERVIEWS = 24


def events_page(findings: Findings, map_pictures: Mapping[str, bytes]) -> Page:
    page, videos, events = Page("Bright events"), findings.videos, findings.events
    counts = events["label"].value_counts()
    page.paragraph(
        f"Videos: {len(videos)}. Tracks: {len(events)}, of which "
        f"{counts.get(HOT_SPOT, 0)} are hot spots and {counts.get(ANOMALY, 0)} anomalies. "
        "fusiontool is a research aid, not a certified machine-protection system."
    )
    note_faulty_videos(page, videos)
    if unfamiliar := [f"{name} has {how}" for name, how in findings.unfamiliar.items()]:
        page.paragraph(
            f"Some views are unlike the model's training: {listing(unfamiliar)}. There its "
            "probabilities mean little, and whatever keeps brightening in one place counts as a "
            "hot spot. Train a model on that view, which needs no labels."
        )
    if len(blind := findings.blind):
        page.heading("Blind cameras")
        frame_table(page, blind, "blind.csv")
    region_section(page, findings)
    if online := findings.online:
        withdrawn = events[events["alarm"] == "withdrawn"][["video", "track"]]
        alarms = online.alarms.merge(withdrawn.assign(later="withdrawn"), how="left")
        alarm_section(page, alarms.fillna({"later": "hot spot"}), online.timing, online.scores)
    if (outcomes := findings.outcomes) is not None and (scores := findings.scores):
        page.heading("Scores")
        page.paragraph(f"On {listing(outcomes['video'].unique())}, which the model has not seen.")
        score_section(page, scores, outcomes)
        events = events.merge(outcomes[["video", "track", "truth"]].dropna(), how="left")
    map_section(page, findings.maps, map_pictures)
    event_section(page, "Events", videos, events)
    page.heading("Videos")
    hot_spots = events[events["label"] == HOT_SPOT]["video"].value_counts()
    for video in sorted(videos, key=lambda v: -hot_spots.get(v.name, 0))[:MOST_OVERVIEWS]:
        labels = findings.labels_of(video)
        caption = f"{video.name}: {len(labels)} tracks, drawn on its busiest frame. {LEGEND}"
        page.figure(EventPictures(video).overview(labels), caption)
    if len(videos) > MOST_OVERVIEWS:
        page.paragraph(f"These are the {MOST_OVERVIEWS} videos with the most hot spots.")
    return page


def note_faulty_videos(page: Page, videos: Sequence[VideoTracks]) -> None:
    if blank := [f"{video.name} is {video.blank}" for video in videos if video.blank]:
        page.paragraph(f"The camera showed nothing: {listing(blank)} throughout.")
    if capped := [video.name for video in videos if video.frames["capped"].any()]:
        page.paragraph(f"Crowded frames lost their faintest events in {listing(capped)}.")


def event_section(
    page: Page, title: str, videos: Sequence[VideoTracks], events: pd.DataFrame
) -> None:
    """Show each event's crops, light curve and place: mistakes first, then hot spots."""
    if events.empty:
        return
    page.heading(title)
    has_truth = "truth" in events
    priority = events["label"].map({HOT_SPOT: 2, ANOMALY: 1}).fillna(0)
    priority += events["p_hot_spot"].fillna(0)
    if has_truth:
        is_wrong = events["truth"].notna() & (events["truth"] != events["label"])
        priority += 4 * is_wrong + 2 * (is_wrong & (events["truth"] == HOT_SPOT))
    order = priority.sort_values(ascending=False, kind="stable").index
    shown = events.loc[order[:MOST_EVENTS_SHOWN]]
    by_name, rows = {video.name: video for video in videos}, {}
    for name, group in shown.groupby("video"):
        pictures = EventPictures(by_name[name])
        patches_of = by_name[name].patches(group["track"].tolist())
        for event, patches in zip(group.itertuples(), patches_of, strict=True):
            chances = (f"{getattr(event, column):.2f}" for column in PROBABILITY_COLUMNS)
            rows[event.Index] = [
                f"{name}, track {event.track}, frames {event.first_frame}–{event.last_frame}",
                *([None if pd.isna(event.truth) else event.truth] if has_truth else []),
                Marked(event.label) if event.label == HOT_SPOT else event.label,
                None if pd.isna(event.p_hot_spot) else " / ".join(chances),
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
