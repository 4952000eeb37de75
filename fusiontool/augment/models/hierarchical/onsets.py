"""Find when each shot's precursor starts, from the signals alone."""

import numpy as np

from fusiontool.augment.models.hierarchical.averages import (
    bin_means,
    common_course,
    even_bins,
    filled,
    known_mean,
    variance_within_shots,
    without_levels,
)
from fusiontool.augment.models.hierarchical.timeline import Timeline

SEARCH_BINS, FEWEST_BINS = 200, 12
STRETCHES = np.geomspace(1 / 3, 3, 45)
# A precursor moves the mean by this many times a shot's own variation before it.
LEAST_PRECURSOR = 4.0


def find_onsets(shots: np.ndarray, timeline: Timeline) -> np.ndarray:
    """Return onsets in grid steps, or NaN if the class has no precursor."""
    coarse = bin_means(timeline.to_template(shots), even_bins(timeline.steps, SEARCH_BINS))
    onsets = _register(coarse) * (timeline.steps - 1) / (coarse.shape[1] - 1)
    knots, template = timeline.knots(timeline.starts, timeline.onsets), timeline.template
    return np.array([np.interp(t, template, k) for t, k in zip(onsets, knots, strict=True)])


def _register(shots: np.ndarray) -> np.ndarray:
    """Alternately stretch the shots' mean to fit each shot, and rebuild it from the fits."""
    (count, steps, _), (onset, jitter) = shots.shape, _departure(shots)
    timeline = Timeline(np.zeros(count), np.full(count, onset), steps)
    if np.isnan(onset) or count == 1:
        return timeline.onsets
    leads = (steps - 1 - onset) * STRETCHES
    leads = leads[(leads > 1) & (leads < steps - 1)]
    # A slight pull to the middle settles shots that fit every stretch equally.
    pull = np.log(leads / (steps - 1 - onset)) ** 2
    for _ in range(3):
        mean = filled(common_course(timeline.to_template(shots)))
        options = timeline.from_template([mean] * len(leads), 0 * leads, steps - 1 - leads)
        best = [np.argmin(_misfit(shot - options, jitter) + pull) for shot in shots]
        timeline = timeline._replace(onsets=steps - 1 - leads[best])
    # Alignment has sharpened the mean's corner, so find it again.
    corner = _departure(timeline.to_template(shots))[0]
    correction = (steps - 1 - corner) / (steps - 1 - timeline.template[2])
    return steps - 1 - leads[best] * np.nan_to_num(correction, nan=1)


def _misfit(differences: np.ndarray, jitter: np.ndarray) -> np.ndarray:
    return np.nansum(np.log1p((without_levels(differences) / jitter) ** 2 / 4), axis=(1, 2))


def _departure(shots: np.ndarray) -> tuple[float, np.ndarray]:
    """Where the mean leaves its course for good, or NaN, and each signal's variation before."""
    course = common_course(shots)
    steps = np.flatnonzero((2 * np.isfinite(shots).sum(axis=0) >= len(shots)).all(axis=1))
    deviations = (shots - course)[:, steps[: 2 * len(steps) // 3]]
    jitter = np.sqrt(variance_within_shots(deviations))
    jitter = np.maximum(jitter, np.sqrt(known_mean(np.diff(shots, axis=1) ** 2, (0, 1), 0) / 2) / 2)
    jitter = np.maximum(jitter, 1e-6)
    # The final collapse would outweigh any precursor.
    steps = steps[: -max(len(steps) // 40, 1)]
    onset = np.nan
    while len(steps) >= FEWEST_BINS:
        bend, before, after = _best_bend(steps, course[steps] / jitter)
        if np.linalg.norm(after) <= 2 * np.linalg.norm(before):
            # The mean settled here, as after a ramp-up, so look further on.
            steps = steps[steps > bend]
        elif np.abs(after - before).max() * (steps[-1] - bend) > LEAST_PRECURSOR:
            # This may be the quench, with a gentler precursor before it.
            onset, steps = float(bend), steps[steps <= bend]
        else:
            break
    return onset, jitter


def _best_bend(steps: np.ndarray, mean: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
    """Fit a line with one bend to `mean` (time, signal); return it and the slopes either side."""
    bends = steps[len(steps) // 10 : -2]
    hinges = np.maximum(steps - bends[:, None], 0)
    designs = np.stack(np.broadcast_arrays(1.0, steps, hinges), axis=2)
    coefficients = np.linalg.pinv(designs) @ mean
    best = np.argmin(np.sum((mean - designs @ coefficients) ** 2, axis=(1, 2)))
    _, slope, change = coefficients[best]
    return bends[best], slope, slope + change
