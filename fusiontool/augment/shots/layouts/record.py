"""The form in which every file layout hands over a shot: named columns, read on demand."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.shot import Trace
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.formats import plain_name
from fusiontool.runtime.hdf5 import ids_of_floats
from fusiontool.runtime.names import MISSING_VALUES, match_name
from fusiontool.runtime.units import SECONDS_PER_UNIT, epoch_of, seconds_per

MOST_ROWS = 500_000_000
COLUMN_REMEDY = "Name the right one with data.shot_column or data.time_column."


@dataclass(frozen=True)
class ShotRecord:
    """A shot found in a file. Its `facts` are text columns, single values and attributes.

    `read` returns a signal in the file's row order, or a numeric fact as a trace of one point.
    `words` returns the values of either as text. `time_unit` is the one that the file states. If
    `is_sparse`, other shots may have columns that this one lacks. `unstated_clocks` are the
    signals whose clock has no unit. A clock of dates gives seconds since 1970, as long doubles.
    """

    name: str
    signals: list[str]
    facts: list[str]
    read: Callable[[str], Trace]
    words: Callable[[str], np.ndarray]
    time_unit: str = ""
    disruption_time: float | None = None
    is_sparse: bool = False
    unstated_clocks: tuple[str, ...] = ()

    def split(self, ids: np.ndarray) -> Iterator[ShotRecord]:
        """The shots of a long table, whose rows have these `ids`."""
        column, text = cache(self.read), cache(self.words)

        def read(rows: np.ndarray, name: str) -> Trace:
            time, values, units = trace = column(name)
            return Trace(time[rows], values[rows], units) if len(values) == len(ids) else trace

        def words(rows: np.ndarray, name: str) -> np.ndarray:
            return text(name)[rows] if len(text(name)) == len(ids) else text(name)

        order = np.argsort(ids, kind="stable")
        names, starts = np.unique(ids[order], return_index=True)
        for name, rows in zip(names, np.split(order, starts[1:]), strict=False):
            yield replace(
                self, name=str(name), read=partial(read, rows), words=partial(words, rows)
            )


def lazy_record(
    name: str,
    signals: Mapping[str, Callable[[], Trace]],
    facts: Mapping[str, tuple[Any, str]],
    time_unit: str,
) -> ShotRecord:
    """The record of a shot with a function to read each of its `signals`, and some `facts`.

    Each fact comes with its unit.
    """

    def read(key: str) -> Trace:
        if key not in signals:
            return fact_as_trace(*facts[key], f"'{key}' of {name}")
        if len((trace := signals[key]()).time) != len(trace.values):
            raise InputError(
                f"Signal '{key}' of {name} has {len(trace.values)} values for {len(trace.time)} "
                "times."
            )
        return trace

    def words(key: str) -> np.ndarray:
        return as_words(read(key).values if key in signals else facts[key][0])

    others = [key for key in facts if key not in signals]
    return ShotRecord(name, list(signals), others, read, words, time_unit, is_sparse=True)


def as_words(values: Any) -> np.ndarray:
    if (values := np.ravel(values)).dtype.kind in "SOT":
        texts = (v.decode(errors="replace") if isinstance(v, bytes) else v for v in values)
        return np.array(list(map(str, texts)), str)
    return values.astype(str)


def fact_as_trace(fact: Any, unit: str, owner: str) -> Trace:
    """A single number as a trace of one point. As text it may have its unit, as in `70.0 ms`."""
    values = np.ravel(fact)
    try:
        if values.dtype.kind not in "fiub":
            words = [word for word in as_words(values) if word.lower() not in MISSING_VALUES]
            if len(words) == 1 and (found := re.fullmatch(r"(.*[\d.]) *([^\W\d]+)", words[0])):
                words, unit = [found[1]], found[2]
            values = np.array(words, float)
        if len(values := values[np.isfinite(values)].astype(number_type(unit))) <= 1:
            return Trace(np.zeros(len(values)), values, unit)
    except ValueError:
        pass
    raise InputError(f"{owner} is no single number and has no times.")


def shot_ids(stored: np.ndarray, owner: object) -> np.ndarray:
    """A column of ids as integers or as text."""
    if stored.dtype.kind == "f":
        return ids_of_floats(stored.ravel(), str(owner))
    return stored.ravel() if stored.dtype.kind in "iu" else np.char.strip(as_words(stored))


def check_length(size: int, owner: str) -> None:
    if size > MOST_ROWS:
        raise InputError(f"{owner} has {size:.3g} values; the limit is {MOST_ROWS:.0e}.")


def is_shot_number(name: str) -> bool:
    """Whether a name looks like a shot's number: 30421, 20181018.040, shot_7 or AUG30421."""
    pattern = r"(shot|pulse|discharge|df)?[ _#-]?\d[\d._-]*|[a-z][a-z\d-]{0,7}[ _#-]?\d{5,}"
    return bool(re.fullmatch(pattern, name, re.IGNORECASE))


def name_of_file(path: Path) -> str:
    """The shot that a file is, if it is one: its stem, or its folder as in `30421/data.nc`."""
    stem = plain_name(path).stem
    is_general = stem.lower() in ("data", "shot", "signals")
    return path.parent.name if is_general and is_shot_number(path.parent.name) else stem


def given_unit(signal: str, config: DataConfig) -> str:
    """The unit that `data.clock_units` gives a signal's clock, or ""."""
    return config.clock_units.get(match_name(signal, config.clock_units) or "", "")


def number_type(unit: str) -> type:
    """The floats that hold numbers of this unit. Nanoseconds since 1970 have 19 digits."""
    return np.float64 if epoch_of(unit) is None else np.longdouble


def in_seconds(times: np.ndarray, unit: str, config: DataConfig, owner: object) -> np.ndarray:
    """Convert times to seconds, which for dates count from 1970."""
    return times * time_scale(unit, config, owner) + (epoch_of(unit) or 0)


def time_scale(unit: str, config: DataConfig, owner: object) -> float:
    """Seconds per `unit`. A unit that the file states overrides `data.time_unit`."""
    if unit and seconds_per(unit) is None and "time_unit" not in config.model_fields_set:
        raise InputError(f"{owner} has times in '{unit}', which is unknown. Set data.time_unit.")
    return seconds_per(unit) or SECONDS_PER_UNIT[config.time_unit]
