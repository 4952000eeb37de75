"""One discharge as it is stored: signals on their own time bases."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fusiontool.runtime.errors import InputError


class Trace(NamedTuple):
    """A signal in float64, sorted by time in seconds. NaN marks a missing value."""

    time: np.ndarray
    values: np.ndarray
    units: str = ""

    def measured(self) -> Trace:
        """The trace without its missing values."""
        finite = np.isfinite(self.values)
        return self if finite.all() else Trace(self.time[finite], self.values[finite], self.units)


@dataclass(frozen=True)
class Shot:
    """One discharge as read from its file, with each signal on its own time base.

    `signals` holds every column that was read, also the `label_columns`. `disrupts` is set by a
    flag that gives no time. `label` is the class, `current` the plasma current if a column is known
    to be that, and `phases` the codes of ramp-up, flat-top and ramp-down. `faults` says what was
    taken out of it. Unless it `has_time_unit`, its file states none for any signal.
    """

    name: str
    source: Path
    signals: dict[str, Trace]
    disruption_time: float | None = None
    label: str = ""
    current: Trace | None = None
    phases: Trace | None = None
    faults: tuple[str, ...] = ()
    disrupts: bool = False
    label_columns: tuple[str, ...] = ()
    has_time_unit: bool = True

    def __str__(self) -> str:
        return f"shot {self.name} in {self.source}"

    @property
    def span(self) -> tuple[float, float]:
        """The first and last time of a measurement, or (0, 0)."""
        names = self.signals.keys() - set(self.label_columns)
        times = [time for name in names if len(time := self.signals[name].measured().time) > 1]
        return min((t[0] for t in times), default=0), max((t[-1] for t in times), default=0)

    @property
    def duration(self) -> float:
        first, last = self.span
        return last - first

    def measured(self, signal: str) -> Trace:
        """Return a signal's measured points, of which there must be at least two."""
        trace = self.signals[signal].measured()
        if len(trace.time) < 2:
            state = "has only one value" if len(trace.time) else "is all NaN (100% missing)"
            raise InputError(f"Signal '{signal}' of {self} {state}. Leave out the shot or signal.")
        return trace


def sorted_trace(time: np.ndarray, values: np.ndarray, units: str, owner: str) -> Trace:
    """Sort by time and merge repeated rows. `owner` names the signal and shot in errors."""
    if not (np.diff(time) > 0).all() or not np.isfinite(time[:1]).all():
        if (np.isfinite(values) & ~np.isfinite(time)).any():
            raise InputError(f"{owner} has values without a time.")
        # Sorting by value too puts a measurement before a NaN at the same time.
        order = np.lexsort((values, time))[: np.count_nonzero(~np.isnan(time))]
        time, values = time[order], values[order]
        repeated = np.diff(time, prepend=-np.inf) == 0
        if (clash := repeated & (values > np.roll(values, 1))).any():
            raise InputError(
                f"{owner} has different values at the same time, {time[clash][0]:g} s. If they "
                "are of several shots, set data.shot_column."
            )
        time, values = time[~repeated], values[~repeated]
    return Trace(time, values, units)
