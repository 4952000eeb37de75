"""Columns that count down to a moment, in whichever unit of time."""

from collections.abc import Sequence
from itertools import islice, product

import numpy as np

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.shot import Trace
from fusiontool.runtime.units import SECONDS_PER_UNIT, seconds_per

# 85% of the rows must give one moment, to within 0.5% of their span. The rest may be mistyped.
LEAST_AGREEING, AGREEMENT = 0.85, 0.005
SHOTS_TRIED, MOST_ROWS_TRIED = 3, 500


def counts_down(traces: Sequence[Trace], config: DataConfig) -> bool:
    """Whether a column is the time left until one moment, or its negative, in most shots tried."""
    counting = (rows for rows in map(_counting, traces) if len(rows.time) > 2)
    found = [_agreed_moment(rows, config) is not None for rows in islice(counting, SHOTS_TRIED)]
    return 2 * sum(found) > len(found)


def countdown_end(countdown: Trace, config: DataConfig) -> float | None:
    """The moment that a column counts down to, or None if it does not count in this shot."""
    rows = _counting(countdown)
    if (moment := _agreed_moment(rows, config)) is not None:
        return moment
    moments = (rows.time + rows.values * _stated_unit(rows, config))[rows.values > 0]
    return float(np.median(moments)) if len(moments) else None


def _counting(countdown: Trace) -> Trace:
    """The rows that count down: not those with a cap, a 0 after the moment, or a "never" code."""
    time, values, units = countdown.measured()
    is_counting = values != 0
    for extreme in (values.min(), values.max()) if len(values) else ():
        is_counting &= (values != extreme) | (np.sum(values == extreme) == 1)
    rows = np.flatnonzero(is_counting)
    rows = rows[:: max(len(rows) // MOST_ROWS_TRIED, 1)]
    return Trace(time[rows], values[rows], units)


def _agreed_moment(rows: Trace, config: DataConfig) -> float | None:
    """The moment that the rows count down to, in the sign and unit in which they agree, if any."""
    if 2 * abs(np.sign(np.diff(rows.values)).sum()) < len(rows.values) - 1:
        return None
    for sign, unit in product((1, -1), (_stated_unit(rows, config), 1, 1e-3, 1e-6)):
        if (before := sign * rows.values > 0).sum() > 2:
            time = rows.time[before]
            moment = np.median(moments := time + sign * unit * rows.values[before])
            if np.mean(np.abs(moments - moment) < AGREEMENT * np.ptp(time)) >= LEAST_AGREEING:
                return float(moment)
    return None


def _stated_unit(countdown: Trace, config: DataConfig) -> float:
    return seconds_per(countdown.units) or SECONDS_PER_UNIT[config.time_unit]
