"""Take out what cannot be a measurement: fill values, stray rows, and shots gone wrong."""

from collections.abc import Collection, Mapping

import numpy as np

from fusiontool.augment.shots.current import without_plasma
from fusiontool.augment.shots.forms import MOST_LEVELS
from fusiontool.augment.shots.shot import Shot, Trace
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.progress import log

USUAL_FILLS = (-999, -999.9, -999.99, -9999, -9999.9, -99999, -999999)
# No quantity in a tokamak is this large in SI units. netCDF and IMAS mark empty values so.
LEAST_ABSURD = 1e30
# An extreme that repeats is a fill value if it is this many times as large as all other values.
FILL_IN_SIZES = 100
MOST_STRAY_ROWS = 5
# The least gap before a stray row: in the longest other step, and as a share of the record.
STRAY_IN_STEPS, STRAY_IN_DURATIONS = 20, 0.25
# Units of time differ by 1000, and the lengths of one machine's records by far less than this.
OTHER_UNIT = 150
# In seconds. A longer record or a coarser step suggests a clock in another unit.
LONGEST_LIKELY, LONGEST_LIKELY_STEP = 100, 0.999


def without_faults(trace: Trace, name: str) -> tuple[Trace, list[str]]:
    """Return the trace without stray rows and with NaN for fill values, and a note on each."""
    notes = []
    if len(strays := _stray_rows(trace.time)):
        for time in trace.time[strays]:
            notes.append(f"its row at {time:g} s lies far from all others, and is left out")
        trace = Trace(np.delete(trace.time, strays), np.delete(trace.values, strays), trace.units)
    if (is_fill := _fills(trace.values)).any():
        fill, count = trace.values[is_fill][0], is_fill.sum()
        notes.append(f"'{name}' is {fill:g} in {count} rows, a fill value that counts as missing")
        trace = trace._replace(values=np.where(is_fill, np.nan, trace.values))
    return trace, notes


def _stray_rows(time: np.ndarray) -> np.ndarray:
    """The rows at either end that a mistyped time has parted from the rest."""
    steps, margin = np.diff(time), min(MOST_STRAY_ROWS, len(time) // 6)
    if not margin:
        return np.zeros(0, int)
    inner = steps[margin:-margin]
    is_gap = steps > max(STRAY_IN_STEPS * inner.max(), STRAY_IN_DURATIONS * inner.sum())
    if not is_gap.any():
        return np.zeros(0, int)
    gaps, rows = np.flatnonzero(is_gap), np.arange(len(time))
    first = gaps[gaps < margin].max(initial=-1) + 1
    return np.r_[rows[:first], rows[gaps[gaps >= margin].min(initial=len(time)) + 1 :]]


def _fills(values: np.ndarray) -> np.ndarray:
    """Flag fill values: the usual ones, and an extreme that repeats and is far from all others."""
    is_fill = (np.abs(values) >= LEAST_ABSURD) & np.isfinite(values)
    known = values[np.isfinite(values) & ~is_fill]
    for extreme in {known.min(), known.max()} if len(known) else ():
        others = known[known != extreme]
        is_usual = round(float(extreme), 2) in USUAL_FILLS
        if not len(others):
            is_apart = is_usual
        elif is_usual:
            is_apart = extreme < 2 * others.min()
        else:
            # A noiseless switch repeats its extremes too, but has only a few other values.
            is_apart = (
                len(known) - len(others) > 2
                and abs(extreme) > FILL_IN_SIZES * np.abs(others).max()
                and len(np.unique(others)) > MOST_LEVELS
            )
        if is_apart:
            is_fill |= values == extreme
    return is_fill


def check_clocks(clocks: Mapping[str, np.ndarray], unstated: list[str], owner: str) -> None:
    """Refuse a shot if one of its `clocks` with an `unstated` unit seems to be in another unit."""
    spans = {name: time[-1] - time[0] for name, time in clocks.items() if len(time) > 1}
    shortest, longest = (pick(spans, key=spans.__getitem__, default="") for pick in (min, max))
    if longest in unstated and spans[longest] > OTHER_UNIT * spans[shortest]:
        raise InputError(
            f"The clock of '{longest}' in {owner} spans {spans[longest]:g} s, and that of "
            f"'{shortest}' {spans[shortest]:g} s. Give its unit, as in "
            f"data.clock_units: {{{longest}: ms}}, or in an attribute `units` of the clock."
        )


def doubt_about_unit(shots: Collection[Shot]) -> str | None:
    """Why most shots can hardly be in seconds, if their files do not say that they are."""
    doubtful = []
    for shot in (shot for shot in shots if not shot.has_time_unit):
        time = max((trace.time for trace in shot.signals.values()), key=len)
        if len(time) > 1 and (
            np.ptp(time) > LONGEST_LIKELY or np.diff(time).min() > LONGEST_LIKELY_STEP
        ):
            doubtful.append(f"{shot} would last {np.ptp(time):g} s in {len(time)} steps")
    return doubtful[0] if 2 * len(doubtful) > len(shots) else None


def usable_shots(shots: Mapping[str, Shot]) -> tuple[dict[str, Shot], dict[str, str]]:
    """Return the shots to use, and why each of the others is left out."""
    # A shot without any measurement is refused later, with the name of the signal.
    durations = {name: duration for name, shot in shots.items() if (duration := shot.duration)}
    reasons: dict[str, str] = {}
    usual = np.quantile(list(durations.values()) or [1], 0.5, method="lower")
    for name, duration in durations.items():
        if not 1 / OTHER_UNIT < duration / usual < OTHER_UNIT:
            reasons[name] = (
                f"it lasts {duration:g} s and others {usual:g} s, so its clock may be in another "
                "unit"
            )
    currents = {n: shot.current for n, shot in shots.items() if shot.current and n not in reasons}
    for name in without_plasma(currents) if currents else ():
        reasons[name] = "it has no plasma: its current stays below a tenth of the other shots'"
    for name, reason in reasons.items():
        log.warning("Left out %s, as %s.", shots[name], reason)
    return {name: shot for name, shot in shots.items() if name not in reasons}, reasons
