"""Units as files state them: in an attribute, or in a column's name."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

SINCE_1970 = "seconds since 1970-01-01"

_TIME_UNITS = {
    86400.0: "d day days",
    3600.0: "h hr hour hours",
    60.0: "min mins minute minutes",
    1.0: "s sec secs second seconds",
    1e-3: "ms msec msecs millisec millisecond milliseconds",
    1e-6: "us µs μs usec microsec microsecond microseconds",
    1e-9: "ns nsec nanosecond nanoseconds",
}
SECONDS_PER_UNIT = {word: size for size, words in _TIME_UNITS.items() for word in words.split()}

_NAMES_WITH_UNIT = [
    r"(.+?)\s*\[([^\[\]]*)\]",
    r"(.+?)\s+\(([^()]*)\)",
    r"(.+?)\(([mµμun]?s|sec)\)",
    r"(.+?)(?:_|\s*/\s*|\s+in\s+)([mµμun]s)",
    r"(t|time)(?:_|\s*/\s*|\s+in\s+)(s|sec)",
]


def seconds_per(unit: str) -> float | None:
    """The size of a unit of time such as `ms` or `seconds since breakdown`, or else None."""
    return SECONDS_PER_UNIT.get(unit.strip(" []()").lower().partition(" ")[0])


def stated_unit(attributes: Mapping[Any, Any]) -> str:
    """The text of an attribute `units` or `unit`, in any letter case, or ""."""
    stated = (np.ravel(attributes[key]) for key in attributes if key.lower() in ("units", "unit"))
    unit = next((each[0] for each in stated if len(each)), "")
    return (
        unit.decode(errors="replace")
        if isinstance(unit, bytes)
        else unit
        if isinstance(unit, str)
        else ""
    )


@lru_cache(2**14)
def epoch_of(unit: str) -> np.longdouble | None:
    """The date in a unit such as `days since 2020-01-01`, in seconds since 1970, or else None."""
    if not (found := re.search(r" since (\d{1,4}-\d\d?-\d.*)", unit)):
        return None
    import pandas as pd

    date = pd.to_datetime(found[1], utc=True, errors="coerce")
    if date is pd.NaT:
        return None
    return np.longdouble(date.floor("s").timestamp()) + date.microsecond / 1e6


@lru_cache(2**14)
def split_unit(name: str) -> tuple[str, str]:
    """Split `ip [kA]`, `time (ms)` or `time_ms` into name and unit. Others have the unit ""."""
    matches = (re.fullmatch(pattern, name, re.IGNORECASE) for pattern in _NAMES_WITH_UNIT)
    found = next(filter(None, matches), None)
    return (found[1], found[2].strip()) if found else (name, "")
