"""Find when a disrupting shot's precursor starts, from its signals alone."""

from collections.abc import Sequence

import numpy as np

SEARCH_STEPS, FEWEST_STEPS = 200, 12
# The share of a shot before which no onset lies. A ramp-up falls in it, and is no precursor.
EARLIEST = 1 / 3
# A precursor moves a signal by this many times its variation before.
LEAST_PRECURSOR = 8.0
MOST_LEAD_RATIO = 3


def find_onsets(shots: Sequence[np.ndarray], disrupts: np.ndarray) -> np.ndarray:
    """The step from which each of `shots` (time, signal) is unstable, or NaN.

    An onset is a bend in the signals, and its lead the time from there to the end. Of several
    bends, a shot takes the one whose lead is nearest the class's usual one, and without such a
    bend that usual lead. A class in which most shots show no bend has no precursor.
    """
    leads = [_leads(shot) if ends else [] for shot, ends in zip(shots, disrupts, strict=True)]
    onsets = np.full(len(shots), np.nan)
    if 2 * sum(map(bool, leads)) <= disrupts.sum():
        return onsets
    usual = np.median([own[-1] for own in leads if own])
    for index in np.flatnonzero(disrupts).tolist():
        last = len(shots[index]) - 1
        likely = [n for n in leads[index] if 1 / MOST_LEAD_RATIO < n / usual < MOST_LEAD_RATIO]
        lead = min(likely, key=lambda lead: abs(np.log(lead / usual)), default=usual)
        onsets[index] = max(last - lead, EARLIEST * last)
    return onsets


def _leads(shot: np.ndarray) -> list[float]:
    """The number of steps from each of the shot's bends to its end, the shortest first."""
    # The final collapse would outweigh any precursor.
    steps = np.arange(int(EARLIEST * len(shot)), len(shot) - max(len(shot) // 100, 1))
    steps, leads = steps[:: max(len(steps) // SEARCH_STEPS, 1)], []
    while len(steps) >= FEWEST_STEPS and (bend := _find_bend(steps, shot[steps])) is not None:
        # This may be the quench, with a gentler precursor before it.
        leads.append(len(shot) - 1 - bend)
        steps = steps[steps <= bend]
    return leads


def _find_bend(steps: np.ndarray, values: np.ndarray) -> float | None:
    """Fit lines with one common bend. Return it if some signal runs away from there on."""
    line = np.linalg.qr(np.column_stack([np.ones(len(steps)), steps]))[0]
    bends = steps[len(steps) // 4 : -2]
    hinges = np.maximum(steps[:, None] - bends, 0.0)
    hinges, residuals = (each - line @ (line.T @ each) for each in (hinges, values))
    norms, totals = np.sum(hinges**2, axis=0)[:, None], np.sum(residuals**2, axis=0)
    changes = hinges.T @ residuals / norms
    rounding = 1e-12 * np.sum(values**2, axis=0) + 1e-300
    left = np.maximum(totals - changes**2 * norms, rounding)
    best = np.argmin(np.log(left).sum(axis=1))
    before = steps <= bends[best]
    slopes = np.polyfit(steps[before], values[before], 1)[0]
    variation = np.sqrt(np.var(values[before], axis=0) + rounding)
    runs_away = np.abs(changes[best]) * (steps[-1] - bends[best]) > LEAST_PRECURSOR * variation
    is_steeper = np.abs(slopes + changes[best]) > 2 * np.abs(slopes)
    return float(bends[best]) if (runs_away & is_steeper).any() else None
