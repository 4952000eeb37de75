"""When a run of live probabilities raises an alarm, and which rule does so soonest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

PERSISTENCES = (2, 3, 4, 6)
HIGHEST_FALSE_RATE = 0.2
# In frames: the delay that a hot spot without an alarm counts as when rules are compared.
NEVER = 1000


class AlarmRule(NamedTuple):
    """Alarm once the probability has exceeded `threshold` at `persistence` detections in a row.

    `false_rate` is the share of new harmless tracks that can be expected to do so.
    """

    threshold: float
    persistence: int
    false_rate: float


def sustained_peaks(scores: pd.DataFrame, persistence: int) -> pd.DataFrame:
    """Add the `peak` that each `track` has sustained so far. Rows go by track and frame.

    Rows that do not raise it are dropped, since only the others can be the first to alarm.
    """
    tracks = scores.groupby("track")["score"]
    lowest = np.minimum.reduce([tracks.shift(k, fill_value=0) for k in range(persistence)])
    peaks = scores.assign(peak=pd.Series(lowest, scores.index).groupby(scores["track"]).cummax())
    return peaks.drop_duplicates(["track", "peak"])


def first_alarms(peaks: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """The row of `sustained_peaks` at which each track alarms, if it does."""
    return peaks[peaks["peak"] > threshold].drop_duplicates("track")


def alarm_rules(scores: pd.DataFrame, least_threshold: float) -> list[AlarmRule]:
    """The fastest rule for each false rate, from validation tracks' `score` at every detection.

    With k of n harmless tracks above a threshold that is the next one's peak, a new harmless track
    exceeds it with the chance (k + 1) / (n + 1).
    """
    scores = scores.sort_values(["track", "frame"], ignore_index=True)
    scores["age"] = scores["frame"] - scores.groupby("track")["frame"].transform("first")
    hot, harmless = scores[scores["is_hot"]], scores[~scores["is_hot"]]
    count, hot_count = harmless["track"].nunique(), hot["track"].nunique()
    if not (count and hot_count):
        return [AlarmRule(0.5, PERSISTENCES[1], 1.0)]
    ranks = np.unique(np.geomspace(1, max(HIGHEST_FALSE_RATE * count, 1), 60).astype(int))
    candidates = []
    for persistence in PERSISTENCES:
        highest = sustained_peaks(harmless, persistence).groupby("track")["peak"].max().to_numpy()
        peaks = sustained_peaks(hot, persistence)
        for rank in ranks.tolist():
            threshold = max(float(np.sort(highest)[-rank]), least_threshold)
            delays = first_alarms(peaks, threshold)["age"]
            slowness = np.log(10 + delays).sum() + (hot_count - len(delays)) * np.log(NEVER)
            candidates.append(
                (rank, slowness, AlarmRule(threshold, persistence, rank / (count + 1)))
            )
    rules: list[AlarmRule] = []
    fastest = np.inf
    for _, slowness, rule in sorted(candidates):
        if slowness < fastest:
            rules, fastest = [*rules, rule], slowness
    return rules


def choose_rule(rules: Sequence[AlarmRule], false_rate: float) -> AlarmRule:
    """The fastest rule that meets `false_rate`, or else the strictest."""
    return next((rule for rule in reversed(rules) if rule.false_rate <= false_rate), rules[0])
