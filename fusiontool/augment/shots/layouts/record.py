"""The form in which every file layout hands over a shot: named columns, read on demand."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.shot import Trace
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.units import SECONDS_PER_UNIT, seconds_per

COLUMN_REMEDY = "Name the right one with data.shot_column or data.time_column."


@dataclass(frozen=True)
class ShotRecord:
    """A shot found in a file. Its `facts` are text columns, single values and attributes.

    `read` returns a signal in the file's row order, or a numeric fact as a trace of one point.
    `words` returns the values of either as text. `time_unit` is the one that the file states. If
    `is_sparse`, other shots may have columns that this one lacks. `unstated_clocks` are the
    signals whose clock has no unit.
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


def is_shot_number(name: str) -> bool:
    """Whether a name looks like a shot's number: 30421, 20181018.040, shot_7 or AUG30421."""
    pattern = r"(shot|pulse|discharge|df)?[ _#-]?\d[\d._-]*|[a-z][a-z\d-]{0,7}[ _#-]?\d{5,}"
    return bool(re.fullmatch(pattern, name, re.IGNORECASE))


def time_scale(unit: str, config: DataConfig, owner: object) -> float:
    """Seconds per `unit`. A unit that the file states overrides `data.time_unit`."""
    if unit and seconds_per(unit) is None and "time_unit" not in config.model_fields_set:
        raise InputError(f"{owner} has times in '{unit}', which is unknown. Set data.time_unit.")
    return seconds_per(unit) or SECONDS_PER_UNIT[config.time_unit]
