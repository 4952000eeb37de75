"""Columns that count down to a moment, in whichever unit of time."""

from collections.abc import Sequence

import numpy as np

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.shot import Trace
from fusiontool.runtime.units import SECONDS_PER_UNIT, seconds_per


def counts_down(traces: Sequence[Trace], config: DataConfig) -> bool:
    """Whether a column's positive values are the time left until one moment of each shot."""
    moments = ((_moments(trace, config), trace) for trace in traces)
    is_steady = (_is_steady(some, trace) for some, trace in moments if len(some) > 2)
    return next(is_steady, False) and all(is_steady)


def countdown_end(countdown: Trace, config: DataConfig) -> float | None:
    moments = _moments(countdown, config)
    return float(np.median(moments)) if len(moments) else None


def _moments(countdown: Trace, config: DataConfig) -> np.ndarray:
    """What each row counts down to. The right unit is the one in which they all agree."""
    # Some tables hold the countdown at 0 after the disruption, and others mark quiet shots by -1.
    before = countdown.values > 0
    stated = seconds_per(countdown.units) or SECONDS_PER_UNIT[config.time_unit]
    tries = [countdown.time[before] + countdown.values[before] * s for s in (stated, 1, 1e-3, 1e-6)]
    return next((some for some in tries if len(some) > 2 and _is_steady(some, countdown)), tries[0])


def _is_steady(moments: np.ndarray, countdown: Trace) -> bool:
    return bool(np.ptp(moments) < 0.01 * np.ptp(countdown.time[countdown.values > 0]))
