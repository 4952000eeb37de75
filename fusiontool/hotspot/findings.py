"""All that `hotspot classify` found, and how it compares with any labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.events import with_regions
from fusiontool.hotspot.guard.readings import Readings
from fusiontool.hotspot.guard.regions import Regions
from fusiontool.hotspot.learning.examples import Examples
from fusiontool.hotspot.learning.scores import headline, score
from fusiontool.hotspot.live.delays import AlarmScorer
from fusiontool.hotspot.live.replay import Replay, timing
from fusiontool.hotspot.recurrence import CameraMap, camera_maps
from fusiontool.hotspot.tracking.boxes import BOX_COLUMNS, CORNERS
from fusiontool.hotspot.tracking.store import VideoTracks, per_minute
from fusiontool.hotspot.trends import region_trends

ALARM_HEADLINES = (
    "hot_spots",
    "in_time",
    "median_delay",
    "harmless_tracks",
    "false_alarms",
    "false_alarms_per_minute",
)


@dataclass(frozen=True)
class Online:
    """The `alarms` of an online run, and the `rule` by which they were raised."""

    alarms: pd.DataFrame
    rule: dict[str, Any]
    timing: dict[str, Any]
    scores: dict[str, Any] | None


@dataclass(frozen=True)
class Findings:
    """The classified videos. `outcomes` and `scores` are of those with labels, if any."""

    videos: Sequence[VideoTracks]
    events: pd.DataFrame
    outcomes: pd.DataFrame | None
    scores: dict[str, Any] | None
    online: Online | None
    maps: list[CameraMap]
    unfamiliar: Mapping[str, str]
    readings: Mapping[str, Readings]
    trends: pd.DataFrame

    @classmethod
    def of(
        cls,
        config: HotspotConfig,
        labels: Mapping[str, pd.DataFrame],
        readings: Mapping[str, Readings],
        videos: Sequence[VideoTracks],
        events: pd.DataFrame,
        replays: Mapping[str, Replay],
        unfamiliar: Mapping[str, str],
    ) -> Findings:
        regions = {v.name: Regions(config, v.name, v.frame_shape, v.offset) for v in videos}
        parts = (
            with_regions(events[events["video"] == v.name], v, regions[v.name], own.alarms)
            for v, own in zip(videos, readings.values(), strict=True)
        )
        events, examples, outcomes, scores = pd.concat(parts), None, None, None
        if labelled := [video for video in videos if video.name in labels]:
            examples = Examples.match(labelled, labels, config, for_training=False)
            outcomes = examples.outcomes(examples.all_groups, events[events["video"].isin(labels)])
            scores = score(outcomes, config.seed)
        online = _online(config, replays, examples, readings, regions) if replays else None
        maps = camera_maps(videos, events, config.train.names)
        trends = region_trends(videos, readings, config)
        return cls(videos, events, outcomes, scores, online, maps, unfamiliar, readings, trends)

    @property
    def blind(self) -> pd.DataFrame:
        """A row for each time that a camera was blind."""
        return _by_video({name: each.blind for name, each in self.readings.items()})

    def labels_of(self, video: VideoTracks) -> dict[int, str]:
        return self._labels.get(video.name, {})

    @cached_property
    def _labels(self) -> dict[str, dict[int, str]]:
        by_video = self.events.set_index("track").groupby("video")["label"]
        return {name: labels.to_dict() for name, labels in by_video}

    def boxes_of(self, video: VideoTracks) -> pd.DataFrame:
        """A video's detections as the rows of a label file."""
        boxes = video.detections.sort_values(["frame", "track"]).assign(video=video.name)
        return boxes[BOX_COLUMNS].assign(label=boxes["track"].map(self.labels_of(video)))

    def summary(self) -> dict[str, Any]:
        counts = self.events.value_counts(["video", "label"])
        names = [video.name for video in self.videos]
        videos = {name: {c: int(counts.get((name, c), 0)) for c in CLASSES} for name in names}
        summary: dict[str, Any] = {"videos": videos}
        summary["blank"] = {video.name: video.blank for video in self.videos if video.blank}
        for key, table, column in (
            ("blind", self.blind, "why"),
            ("over_limit", self.trends.query("alarms > 0"), "region"),
        ):
            summary[key] = {
                n: list(dict.fromkeys(rows)) for n, rows in table.groupby("video")[column]
            }
        summary["unfamiliar"] = dict(self.unfamiliar)
        if self.scores:
            summary |= headline(self.scores, "scores")
        if online := self.online:
            summary["online"] = {
                "alarms": len(online.alarms),
                "withdrawn": int((self.events["alarm"] == "withdrawn").sum()),
                "alarms_per_minute": per_minute(len(online.alarms), self.videos),
                **online.rule,
                **online.timing,
            }
            if online.scores:
                summary["online"] |= {name: online.scores[name] for name in ALARM_HEADLINES}
        return summary


def _by_video(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["video"]).reset_index("video").reset_index(drop=True)


def _online(
    config: HotspotConfig,
    replays: Mapping[str, Replay],
    examples: Examples | None,
    readings: Mapping[str, Readings],
    regions: Mapping[str, Regions],
) -> Online:
    def alarms_of(name: str) -> pd.DataFrame:
        tracked = replays[name].alarms
        tracked = tracked.assign(region=regions[name].names_at(tracked[CORNERS].to_numpy()))
        return pd.concat([readings[name].alarms, tracked]).sort_values("frame", kind="stable")

    alarms = _by_video({name: alarms_of(name) for name in replays})
    rule, scores = next(iter(replays.values())).rule, None
    if examples is not None:
        scores = AlarmScorer(examples, replays, rule).scores(config.alarm.deadline, config.seed)
    return Online(alarms, rule.settings, timing(list(replays.values())), scores)
