"""The page that `hotspot classify` writes: what happened, where and when."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from fusiontool.hotspot.classes import ANOMALY, HOT_SPOT
from fusiontool.hotspot.findings import Findings
from fusiontool.hotspot.learning.split import discharge_of
from fusiontool.hotspot.reports.alarms import alarm_section, frame_table
from fusiontool.hotspot.reports.gallery import PICTURE_COLUMNS, PICTURE_NOTE, Gallery, as_seconds
from fusiontool.hotspot.reports.maps import map_section
from fusiontool.hotspot.reports.pictures import LEGEND, overview
from fusiontool.hotspot.reports.portraits import Footage
from fusiontool.hotspot.reports.regions import region_section
from fusiontool.hotspot.reports.scores import score_section
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.report.page import Flagged, Page, counted
from fusiontool.runtime.errors import listing
from fusiontool.runtime.names import natural_order

MOST_HOT_SPOTS_SHOWN, MOST_OTHERS_SHOWN, MOST_OVERVIEWS, MOST_NAMED = 400, 100, 24, 60


def events_page(findings: Findings, map_pictures: Mapping[str, bytes], footage: Footage) -> Page:
    page, events = Page("What happened on the wall?"), findings.events.reset_index(drop=True)
    discharges = {v.name: discharge_of(v.name, footage.config.train.names) for v in findings.videos}
    events = events.assign(discharge=events["video"].map(discharges))
    if (outcomes := findings.outcomes) is not None:
        events = events.merge(outcomes[["video", "track", "truth"]].dropna(), how="left")
    hot = events[events["label"] == HOT_SPOT]
    _answer(page, findings, hot, discharges)
    others = _likeliest(events.drop(hot.index), MOST_OTHERS_SHOWN)
    shown = _in_order(_likeliest(hot, MOST_HOT_SPOTS_SHOWN))
    table = _EventTable(findings, Gallery(footage, findings.videos), pd.concat([shown, others]))
    if len(hot):
        page.heading("Hot spots")
        table.add(page, shown, len(hot))
    region_section(page, findings)
    map_section(page, findings.maps, map_pictures)
    if len(blind := findings.blind):
        with page.folded("Blind cameras"):
            frame_table(page, blind, "blind.csv")
    if len(others):
        with page.folded(f"Other events ({len(events) - len(hot)})"):
            page.paragraph("Anomalies come first, and then what is nearest to a hot spot.")
            table.add(page, others, len(events) - len(hot))
    if online := findings.online:
        with page.folded(f"Live alarms ({len(online.alarms)})"):
            withdrawn = events[events["alarm"] == "withdrawn"][["video", "track"]]
            alarms = online.alarms.merge(withdrawn.assign(later="withdrawn"), how="left")
            alarm_section(page, alarms, table.gallery, online.timing, online.scores)
    if outcomes is not None and findings.scores:
        with page.folded("Scores against your labels"):
            page.paragraph(
                f"On {listing(outcomes['video'].unique())}, which the model has not seen."
            )
            score_section(page, findings.scores, outcomes)
    with page.folded("Each video's tracks on one frame"):
        _overviews(page, findings, hot["video"].value_counts())
    page.paragraph("fusiontool is a research aid, not a certified machine-protection system.")
    return page


def _answer(
    page: Page, findings: Findings, hot: pd.DataFrame, discharges: Mapping[str, str]
) -> None:
    """Count the hot spots, and name the discharges that were clean or that cannot be called so."""
    every = sorted(set(discharges.values()), key=natural_order)
    page.lead(
        f"{counted(len(hot), 'hot spot').capitalize()} in "
        + (f"{hot['discharge'].nunique()} of " if len(hot) and len(every) > 1 else "")
        + f"{counted(len(every), 'discharge')}."
    )
    over = findings.trends.query("alarms > 0")
    if len(over):
        places = (f"{region} in {video}" for video, region in over[["video", "region"]].to_numpy())
        page.notice(f"Over a limit: {listing(places)}.")
    blind = defaultdict(set)
    for video, why in findings.blind[["video", "why"]].to_numpy():
        blind[video].add(why)
    if blind:
        reasons = (f"{video} ({listing(sorted(why))})" for video, why in blind.items())
        page.notice(f"Blind for a time, so events may be missing: {listing(reasons)}.")
    note_faulty_videos(page, findings.videos)
    if unfamiliar := [f"{name} has {how}" for name, how in findings.unfamiliar.items()]:
        page.notice(
            f"Some views are unlike the model's training: {listing(unfamiliar, 3)}. There its "
            "probabilities mean little, and whatever keeps brightening in one place counts as a "
            "hot spot. Train a model on that view, which needs no labels."
        )
    blank = [video.name for video in findings.videos if video.blank]
    doubtful = {discharges[name] for name in (*hot["video"], *over["video"], *blind, *blank)}
    if clean := [discharge for discharge in every if discharge not in doubtful]:
        page.paragraph(f"Clean: {listing(clean, MOST_NAMED)}.")


def note_faulty_videos(page: Page, videos: Sequence[VideoTracks]) -> None:
    if blank := [f"{video.name} is {video.blank}" for video in videos if video.blank]:
        page.notice(f"The camera showed nothing: {listing(blank)} throughout.")
    if capped := [video.name for video in videos if video.frames["capped"].any()]:
        page.notice(f"Crowded frames lost their faintest events in {listing(capped)}.")


def _likeliest(events: pd.DataFrame, most: int) -> pd.DataFrame:
    priority = events["p_hot_spot"].fillna(0) + (events["label"] == ANOMALY)
    return events.loc[priority.sort_values(ascending=False, kind="stable").index[:most]]


def _in_order(events: pd.DataFrame) -> pd.DataFrame:
    length = events["discharge"].map(len)
    return events.assign(length=length).sort_values(["length", "discharge", "first_frame", "video"])


class _EventTable:
    """Rows of the `events`, with only those columns that have anything to say."""

    def __init__(self, findings: Findings, gallery: Gallery, events: pd.DataFrame) -> None:
        self.gallery, self._portraits = gallery, gallery.portraits(events)
        self._online, self._readings = findings.online, findings.readings

    def add(self, page: Page, events: pd.DataFrame, total: int) -> None:
        rows = [self._cells(event) for event in events.itertuples()]
        header = [name for name in rows[0] if any(row[name] != "" for row in rows)]
        part = f"The {len(rows)} likeliest of {total}; events.csv has all. " * (len(rows) < total)
        delay = "An alarm's delay counts from the start. " * ("Alarm" in header)
        caption = f"{part}Times count from each video's first frame. {delay}{PICTURE_NOTE}"
        page.table(header, ([row[name] for name in header] for row in rows), caption)

    def _cells(self, event: Any) -> dict[str, Any]:
        name, gallery, portrait = event.video, self.gallery, self._portraits[event.Index]
        truth = getattr(event, "truth", None)
        start, end = (gallery.when(name, frame) for frame in (portrait.first, portrait.last))
        pictures = gallery.pictures(name, portrait, event.label)
        return {
            "Discharge": event.discharge if event.discharge != name else "",
            "Video": f"{name}\ntrack {event.track}",
            "Class": "" if event.label == HOT_SPOT else event.label.replace("_", " "),
            "Start": f"{start}\nto {end}",
            "Place": gallery.where(name, portrait),
            "Region": event.region if isinstance(event.region, str) else "",
            "Peak": f"{portrait.peak:.5g}",
            "Alarm": self._alarm(event),
            "Your label": Flagged(truth.replace("_", " "))
            if isinstance(truth, str) and truth != event.label
            else "",
            **dict(zip(PICTURE_COLUMNS, pictures, strict=True)),
        }

    def _alarm(self, event: Any) -> str:
        """When the event's first alarm came, and how long after its start."""
        frames = []
        if self._online is not None:
            own = self._online.alarms
            frames += own["frame"][
                (own["video"] == event.video) & (own["track"] == event.track)
            ].tolist()
        if event.alarm == "raised":
            limits = self._readings[event.video].alarms
            is_then = (limits["frame"] <= event.last_frame) & ~(
                limits["cleared_frame"] < event.first_frame
            )
            is_there = (limits["x0"] < event.x1) & (limits["x1"] > event.x0)
            is_there &= (limits["y0"] < event.y1) & (limits["y1"] > event.y0)
            frames += limits["frame"][is_then & is_there].tolist()
        if not frames:
            return "none" if self._online and event.label == HOT_SPOT else ""
        video, frame = self.gallery.videos[event.video], min(frames)
        delay = as_seconds(video.frames["time"].iloc[frame] - event.start_time, video)
        late = f"after {delay or counted(frame - event.first_frame, 'frame')}"
        late = late if frame >= event.first_frame else "already on"
        return f"{self.gallery.when(event.video, frame)}\n{late}"


def _overviews(page: Page, findings: Findings, hot_spots: pd.Series) -> None:
    for video in sorted(findings.videos, key=lambda v: -hot_spots.get(v.name, 0))[:MOST_OVERVIEWS]:
        labels = findings.labels_of(video)
        caption = f"{video.name}: {len(labels)} tracks, drawn on its busiest frame. {LEGEND}"
        page.figure(overview(video, labels), caption)
    if len(findings.videos) > MOST_OVERVIEWS:
        page.paragraph(f"These are the {MOST_OVERVIEWS} videos with the most hot spots.")
