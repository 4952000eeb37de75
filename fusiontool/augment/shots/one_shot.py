"""Take from a file's record of a shot what the config needs: signals, times, class and current."""

from functools import cached_property
from pathlib import Path

import numpy as np

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.classes import class_of
from fusiontool.augment.shots.columns import (
    COUNTDOWN,
    CURRENT_COLUMNS,
    DISRUPTION_COLUMNS,
    DOMAIN_COLUMNS,
    Needs,
    is_measurement,
    names_a_disruption,
)
from fusiontool.augment.shots.countdowns import countdown_end, counts_down
from fusiontool.augment.shots.faults import check_clocks, without_faults
from fusiontool.augment.shots.forms import is_continuous
from fusiontool.augment.shots.layouts.record import ShotRecord, in_seconds
from fusiontool.augment.shots.shot import Shot, Trace, sorted_trace
from fusiontool.augment.shots.timing import disruption_time
from fusiontool.runtime.errors import InputError, suggestion
from fusiontool.runtime.names import MISSING_VALUES, match_column
from fusiontool.runtime.units import epoch_of

# In seconds. A clock's own date is the shot's time 0 if the shot starts this near to it.
NEAR_ITS_DATE = 86400


def load_shot(record: ShotRecord, path: Path, config: DataConfig) -> Shot:
    """Read a record's signals without their faults, and its class, current and disruption."""
    columns = _Columns(record, path, config)
    names = config.signals or list(filter(is_measurement, record.signals))
    helpful = Needs.of(config, ()).helpful_among(record.signals)
    signals, faults = {}, []
    for name in dict.fromkeys([*names, *helpful, *config.time_columns]):
        signals[name], notes = columns.checked(name)
        faults += notes
    unstated = [name for name in names if columns.find(name) in record.unstated_clocks]
    check_clocks({name: signals[name].time for name in names}, unstated, columns.owner)
    current = match_column(CURRENT_COLUMNS, signals) or _named_current(signals, config)
    domain = match_column(DOMAIN_COLUMNS, record.signals)
    return Shot(
        record.name,
        path,
        signals,
        disruption_time=columns.disruption_time(),
        label=columns.label(),
        current=_if_measured(signals[current]) if current else None,
        phases=_if_measured(columns.trace(domain)) if domain else None,
        disrupts=columns.is_flagged(),
        faults=tuple(dict.fromkeys(faults)),
        has_time_unit=len(unstated) < len(set(names) - set(record.facts)),
    )


class _Columns:
    """A record's columns, under the names that the config gives them."""

    def __init__(self, record: ShotRecord, path: Path, config: DataConfig) -> None:
        self._record, self._path, self._config = record, path, config
        self._known = [*record.signals, *record.facts]
        self.owner = f"shot {record.name} in {path}"

    def find(self, name: str, required: bool = True) -> str | None:
        record = self._record
        stored = match_column(name, record.signals) or match_column(name, self._known)
        if stored is None and required:
            hint = suggestion(name, record.signals)
            raise InputError(f"Shot {record.name} in {self._path} has no signal '{name}'. {hint}")
        return stored

    def trace(self, name: str, required: bool = True) -> Trace:
        if (stored := self.find(name, required)) is None:
            return Trace(np.zeros(0), np.zeros(0))
        time, values, units = self._record.read(stored)
        if time.dtype.type is np.longdouble:
            time = (time - self._origin).astype(float)
        if epoch_of(units) is not None:
            dates = in_seconds(values, units, self._config, self.owner)
            values, units = (dates - self._origin).astype(float), "s"
        return sorted_trace(time, values, units, f"Signal '{name}' of {self.owner}")

    @cached_property
    def _origin(self) -> np.longdouble:
        """The date of the shot's time 0, in seconds since 1970."""
        record = self._record
        if (epoch := epoch_of(record.time_unit)) is None:
            raise InputError(f"The {self.owner} mixes dates with times that have no date.")
        first = np.nanmin(record.read(record.signals[0]).time)
        return epoch if abs(first - epoch) < NEAR_ITS_DATE else first

    def checked(self, name: str) -> tuple[Trace, list[str]]:
        """Read a column without its faults, with a note on each. One of times stays as it is."""
        is_signal = name in self._config.signals or name not in self._config.time_columns
        found = self.trace(name, required=is_signal or not self._record.is_sparse)
        if names_a_disruption(name) or (not is_signal and _is_fixed(found)):
            return self._with_time_unit(found), []
        return without_faults(found, name)

    def disruption_time(self) -> float | None:
        """The disruption time, from a column of a usual name, or else as the file states it."""
        if match_column(COUNTDOWN, self._record.signals):
            return countdown_end(self.trace(COUNTDOWN).measured(), self._config)
        if column := match_column(DISRUPTION_COLUMNS, self._known):
            words = {word.lower() for word in np.unique(self._record.words(column)).tolist()}
            if not words <= set(MISSING_VALUES):
                times = self._with_time_unit(self.trace(column)).measured()
                return disruption_time(times, self._config, f"'{column}' of {self.owner}")
        return self._record.disruption_time

    def is_flagged(self) -> bool:
        """Whether a column of True and False, or an attribute, says that the shot disrupts."""
        for name in filter(names_a_disruption, self._record.facts):
            words = {word.lower() for word in np.unique(self._record.words(name)).tolist()}
            if words - {"false", "no", "0", *MISSING_VALUES} in ({"true"}, {"yes"}, {"1"}):
                return True
        return False

    def label(self) -> str:
        column = self._config.classes
        if isinstance(column, str) and (stored := self.find(column, not self._record.is_sparse)):
            return class_of(self._record.words(stored), column, self.owner)
        return ""

    def _with_time_unit(self, column: Trace) -> Trace:
        """Give a fixed time that has no unit the unit of the shot's clock."""
        is_time, unit = not column.units and _is_fixed(column), self._record.time_unit
        return column._replace(units=unit.partition(" since ")[0]) if is_time else column


def _is_fixed(column: Trace) -> bool:
    return len(np.unique(column.measured().values)) <= 1


def _named_current(signals: dict[str, Trace], config: DataConfig) -> str | None:
    """The continuous signal that `data.end` or `data.flat_top` names, taken as the current."""
    for name in (config.end, config.flat_top):
        if isinstance(name, str) and name in signals:
            trace = signals[name].measured()
            if is_continuous([trace.values]) and not counts_down([trace], config):
                return name
    return None


def _if_measured(trace: Trace) -> Trace | None:
    return measured if len((measured := trace.measured()).time) > 1 else None
