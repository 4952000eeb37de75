"""When a run of live probabilities raises an alarm, and which rule does so soonest."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

# `watch` starts sooner without pandas.
if TYPE_CHECKING:
    import pandas as pd

# In detections at 100 frames/s or more. For a slower camera they shrink in proportion, down to 2.
PERSISTENCES = (5, 8, 12)
FALSE_RATES = (1e-4, 2e-4, 5e-4, 0.001, 0.002, 0.003, 0.005, 0.0075, 0.01, 0.02, 0.05, 0.1, 0.2)
# A few hundred validation tracks understate the tail, so the threshold's odds are never below
# this over the false rate.
EVEN_ODDS_RATE = 0.005
LEAST_TAIL_TRACKS = 15
# A new track's log-odds are lowered by this much, and ever less until it is this old. Most false
# alarms would come in the first frames, when there is still time to wait.
CAUTION, CAUTION_FRAMES, CAUTION_SECONDS = 3.0, 40, 0.4
# In frames. When rules are compared, a longer delay counts as this one, and so does no alarm.
LONGEST_DELAY = 100


class AlarmRule(NamedTuple):
    """A rule: alarm once the score exceeds `threshold` at `persistence` detections in a row.

    It was set so that the share `false_rate` of harmless tracks would alarm.
    """

    threshold: float
    persistence: int
    false_rate: float

    @property
    def settings(self) -> dict[str, float | None]:
        meant_for = None if np.isnan(self.false_rate) else self.false_rate
        return {**self._asdict(), "false_rate": meant_for}


# The rule where there is no model.
NEVER = AlarmRule(threshold=1.0, persistence=1, false_rate=float("nan"))


def cautious(probabilities: np.ndarray, ages: np.ndarray, frame_rate: float | None) -> np.ndarray:
    """Turn probabilities into alarm scores by lowering young tracks' odds. `ages` are in frames."""
    # Frames are those of the model, which has this `frame_rate`.
    span = min(CAUTION_FRAMES, CAUTION_SECONDS * (frame_rate or np.inf))
    odds = np.exp(-CAUTION * np.maximum(1 - ages / span, 0))
    return probabilities * odds / (probabilities * odds + 1 - probabilities)


def sustained_peaks(scores: pd.DataFrame, persistence: int) -> pd.DataFrame:
    """Add each track's `peak`: the highest score yet held for `persistence` detections in a row.

    Rows go by track and frame. Those that do not raise it cannot alarm first, and are dropped.
    """
    tracks = scores.groupby("track")["score"]
    lowest = np.minimum.reduce([tracks.shift(k, fill_value=0) for k in range(persistence)])
    peaks = scores.assign(peak=scores.assign(peak=lowest).groupby("track")["peak"].cummax())
    return peaks.drop_duplicates(["track", "peak"])


def first_alarms(peaks: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """The row of `sustained_peaks` at which each track alarms, if it does."""
    return peaks[peaks["peak"] > threshold].drop_duplicates("track")


def alarm_rules(
    scores: pd.DataFrame, frame_rate: float | None, extrapolates: bool = True
) -> list[AlarmRule]:
    """The fastest rule for each of `FALSE_RATES`, from validation tracks' every `score`.

    Unless it `extrapolates`, a few harmless tracks raise no threshold far above their own scores.
    """
    scores = scores.sort_values(["track", "frame"], ignore_index=True)
    scores["age"] = scores["frame"] - scores.groupby("track")["frame"].transform("first")
    hot, harmless = scores[scores["is_hot"]], scores[~scores["is_hot"]]
    candidates: dict[float, list[tuple[float, AlarmRule]]] = {rate: [] for rate in FALSE_RATES}
    pace = min((frame_rate or np.inf) / 100, 1)
    for persistence in sorted({max(round(pace * each), 2) for each in PERSISTENCES}):
        highest = sustained_peaks(harmless, persistence).groupby("track")["peak"].max().to_numpy()
        peaks = sustained_peaks(hot, persistence)
        for rate, found in candidates.items():
            rule = AlarmRule(_threshold(highest, rate, extrapolates), persistence, rate)
            delays = first_alarms(peaks, rule.threshold)["age"].clip(upper=LONGEST_DELAY)
            found.append((float((delays**2 - LONGEST_DELAY**2).sum()), rule))
    return [min(found, key=lambda pair: pair[0])[1] for found in candidates.values()]


def _threshold(peaks: np.ndarray, rate: float, extrapolates: bool) -> float:
    """The score that the share `rate` of harmless tracks' `peaks` exceed.

    For calibrated scores that share falls in proportion to the odds. So each of the highest peaks
    gives an estimate, and their median is not swayed by a wrong label or two.
    """
    odds = EVEN_ODDS_RATE / rate
    if len(peaks):
        top = np.sort(peaks)[::-1][: max(LEAST_TAIL_TRACKS, round(2 * rate * len(peaks)))]
        shares = np.arange(1, len(top) + 1) / len(peaks)
        rate = rate if extrapolates else max(rate, 1 / (3 * len(peaks)))
        odds = max(odds, float(np.median(top / (1 - top + 1e-9) * shares / rate)))
    return odds / (1 + odds)


def choose_rule(rules: Sequence[AlarmRule], false_rate: float) -> AlarmRule:
    """The laxest rule that meets `false_rate`."""
    return [rule for rule in rules if rule.false_rate <= false_rate][-1]
