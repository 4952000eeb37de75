"""A metric's value, or the reason why the data cannot give one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

# The significance level of the MMD tests of all signals together.
SIGNIFICANCE = 0.05


class Unsupported(Exception):
    """The data cannot support a metric. The message completes "Not available: ..."."""


@dataclass(frozen=True)
class Score:
    """A metric's result, or the `reason` why there is none.

    If `per_signal`, `values` has an entry per signal, NaN where undefined. Otherwise it holds
    repeated measurements of one value for all signals.
    """

    values: np.ndarray = field(default_factory=lambda: np.empty(0))
    per_signal: bool = True
    reason: str = ""
    note: str = ""

    @classmethod
    def single(cls, value: float, note: str = "") -> Score:
        return cls(np.array([value], float), per_signal=False, note=note)

    @classmethod
    def average(cls, scores: Sequence[Score]) -> Score:
        """Average scores entry by entry, over those that are defined."""
        known = [score for score in scores if score.mean is not None]
        if not known:
            return scores[0]
        values = np.ma.masked_invalid([score.values for score in known]).mean(axis=0)
        return cls(values.filled(np.nan), known[0].per_signal)

    def as_stored(self) -> dict[str, Any]:
        return {**vars(self), "values": self.values.tolist()}

    @classmethod
    def revive(cls, stored: dict[str, Any]) -> Score | dict[str, Any]:
        """The hook for `json.loads` that undoes `as_stored`."""
        if "per_signal" not in stored:
            return stored
        return cls(**{**stored, "values": np.array(stored["values"], float)})

    @property
    def mean(self) -> float | None:
        return float(np.nanmean(self.values)) if np.isfinite(self.values).any() else None

    @property
    def std(self) -> float | None:
        known = self.values[np.isfinite(self.values)]
        return float(np.std(known - known[0])) if len(known) > 1 else None

    @property
    def why_missing(self) -> str:
        return self.reason if self.mean is None else ""

    def __str__(self) -> str:
        if self.mean is None:
            return "n/a"
        return f"{self.mean:.3g}" + ("" if self.std is None else f" ± {self.std:.2g}")

    def by_signal(self, signals: Sequence[str]) -> dict[str, float | None]:
        if not self.per_signal or self.mean is None:
            return {}
        values = [value if np.isfinite(value) else None for value in self.values.tolist()]
        return dict(zip(signals, values, strict=True))

    def as_json(self, signals: Sequence[str]) -> dict[str, Any]:
        if self.mean is None:
            return {"mean": None, "reason": self.reason}
        extras = {"per_signal": self.by_signal(signals), "note": self.note}
        return {"mean": self.mean, "std": self.std, **{k: v for k, v in extras.items() if v}}


Scores = dict[str, Score]


class Concern(NamedTuple):
    """A reason to doubt the samples. Its `level` is 1 for `take care` and 2 for `do not trust`."""

    level: int
    reason: str


def concern(value: float, limits: tuple[float, float], reason: str) -> list[Concern]:
    """A concern whose level is the number of `limits` that `value` exceeds, if it exceeds any."""
    level = sum(bool(value > limit) for limit in limits)
    return [Concern(level, reason)] if level else []


def half_interval(differences: np.ndarray) -> float:
    """Half the width of the 95% t-interval of the mean of paired differences."""
    if (count := len(differences)) < 2:
        return np.inf
    return float(stdtrit(count - 1, 0.975) * differences.std(ddof=1) / count**0.5)
