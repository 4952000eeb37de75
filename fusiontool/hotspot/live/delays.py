"""Score live alarms against labels: how late they came, and how many were false."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import ANOMALY, CLASSES, HOT_SPOT, NO_HOT_SPOT
from fusiontool.hotspot.learning.alarms import AlarmRule, first_alarms, sustained_peaks
from fusiontool.hotspot.learning.examples import Examples
from fusiontool.hotspot.learning.scores import as_rows, finite, score, wilson
from fusiontool.hotspot.live.replay import Replay
from fusiontool.hotspot.tracking.store import per_minute

TRADE_OFF_POINTS = 40
# An alarm earlier than this before a hot spot's first label was about something else in its place.
MOST_FRAMES_EARLY = 25
_ORDER = ["track", "frame"]


class AlarmScorer:
    """Scores alarms. Delays count from an object's first label, not from its first detection.

    Every track that is no labelled hot spot counts as harmless, with or without a label.
    """

    def __init__(self, examples: Examples, replays: Mapping[str, Replay], rule: AlarmRule) -> None:
        self._examples, self._rule = examples, rule
        self._times = {video.name: video.frames["time"].to_numpy() for video in examples.videos}
        rows = examples.tracks[["video", "track"]].reset_index(names="row")

        def by_row(part: str) -> pd.DataFrame:
            parts = (getattr(replays[name], part).assign(video=name) for name in self._times)
            table = pd.concat(parts).merge(rows)
            return table.assign(track=table["row"]).sort_values(_ORDER, ignore_index=True)

        table, heating = by_row("scores"), by_row("alarms").query("reason == 'heating'")
        # No threshold keeps heating from raising an alarm.
        peaks = [sustained_peaks(table, rule.persistence), heating[_ORDER].assign(peak=1.0)]
        self._peaks = pd.concat(peaks).sort_values(_ORDER, ignore_index=True)
        is_anomaly = 1.0 * (table["likeliest"] == CLASSES.index(ANOMALY))
        anomalies = sustained_peaks(table.assign(score=is_anomaly), rule.persistence)
        self._anomalies = first_alarms(anomalies, 0.5)["track"]
        truth = examples.tracks["truth"]
        self._is_harmless = (truth != HOT_SPOT).to_numpy(bool, na_value=True)

    def scores(self, deadline: float, seed: int) -> dict[str, Any]:
        examples, threshold = self._examples, self._rule.threshold
        labels = np.full(len(examples.tracks), NO_HOT_SPOT, object)
        labels[self._anomalies] = ANOMALY
        labels[first_alarms(self._peaks, threshold)["track"]] = HOT_SPOT
        predicted = examples.tracks[["video"]].assign(label=labels)
        delays = self._delays(threshold)
        by_track = score(examples.outcomes(examples.all_groups, predicted), seed)
        return {
            "deadline": deadline,
            **self._figures(threshold, deadline),
            "unlabelled_alarms": by_track["unlabelled_called_hot_spot"],
            "confusion": by_track["confusion"],
            "delays": as_rows(delays),
            "trade_off": [self._figures(other, deadline) for other in self._other_thresholds()],
        }

    def _figures(self, threshold: float, deadline: float) -> dict[str, Any]:
        """Count the alarms at one threshold. A hot spot that never alarms is infinitely late."""
        delays, alarmed = self._delays(threshold), first_alarms(self._peaks, threshold)["track"]
        has_clock = all(np.isfinite(times).all() for times in self._times.values())
        seconds = delays["seconds"].fillna(np.inf)
        in_time = int((seconds <= deadline).sum()) if has_clock else None
        false, harmless = int(self._is_harmless[alarmed].sum()), int(self._is_harmless.sum())
        return {
            "threshold": threshold,
            "hot_spots": len(delays),
            "alarmed": int(delays["frames"].notna().sum()),
            "in_time": in_time,
            **_share("share_in_time", in_time, len(delays)),
            "median_delay": finite(seconds.median()) if has_clock else None,
            "mean_delay_of_alarmed": finite(delays["seconds"].mean()),
            "harmless_tracks": harmless,
            "false_alarms": false,
            "false_alarms_per_minute": per_minute(false, self._examples.videos),
            **_share("false_rate", false, harmless),
        }

    def _delays(self, threshold: float) -> pd.DataFrame:
        """A row per labelled hot spot. An alarm just before its first label has no delay."""
        alarms, examples = first_alarms(self._peaks, threshold), self._examples
        raised = examples.tracks.iloc[alarms["track"]].assign(frame=alarms["frame"].to_numpy())
        spots = examples.objects[examples.objects["truth"] == HOT_SPOT]
        raised = raised[["video", "object", "frame"]].dropna().merge(spots)
        raised = raised[raised["frame"] >= raised["first_frame"] - MOST_FRAMES_EARLY]
        first_frames = raised.groupby(["video", "object"])["frame"].min()
        spots = spots.join(first_frames, on=["video", "object"])
        frames = (spots["frame"] - spots["first_frame"]).clip(lower=0).astype(float)
        seconds = [
            np.nan if np.isnan(late) else np.ptp(self._times[video][[start, start + int(late)]])
            for video, start, late in zip(spots["video"], spots["first_frame"], frames, strict=True)
        ]
        share = frames / (spots["last_frame"] - spots["first_frame"] + 1)
        return spots[["video", "object", "first_frame"]].assign(
            frames=frames, seconds=np.array(seconds, float).round(6), share_of_track=share
        )

    def _other_thresholds(self) -> list[float]:
        """The thresholds at which one more harmless track alarms, thinned where they are many."""
        highest = self._peaks.groupby("track")["peak"].max()
        highest = np.sort(highest[self._is_harmless[highest.index]])[::-1]
        if not len(highest):
            return []
        ranks = np.geomspace(1, max(len(highest) // 5, 1), TRADE_OFF_POINTS).astype(int)
        return highest[np.unique(ranks) - 1].tolist()


def _share(name: str, count: int | None, total: int) -> dict[str, Any]:
    if count is None or not total:
        return {name: None, f"{name}_interval": None}
    interval = wilson(np.array(count), np.array(total)).tolist()
    return {name: count / total, f"{name}_interval": interval}
