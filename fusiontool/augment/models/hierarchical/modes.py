"""Split a class into modes where its shots fall into clearly separate groups.

A split must pass an F-test that is corrected for every way of grouping the shots and for every
feature tried. A class with one Gaussian mode is therefore split at most 2% of the time.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import betainc, gammaln

from fusiontool.augment.metrics.unseen import rms_distances
from fusiontool.augment.models.hierarchical.averages import (
    bin_means,
    common_course,
    even_bins,
    known_mean,
    variance_within_shots,
)

SIGNIFICANCE = 0.02
MOST_MODES = 8
# The empty stretch between two modes, in deviations within them.
LEAST_GAP = 3.0
STRETCHES = 5


def find_modes(shots: np.ndarray) -> np.ndarray:
    """Return each shot's mode, numbered from 0. `shots` is (shot, time, signal)."""
    modes = np.zeros(len(shots), int)
    while True:
        deviations, least, best = _within_modes(shots, modes), SIGNIFICANCE, None
        for feature, jitter, weight in _features(deviations):
            known = np.isfinite(feature)
            if len(np.unique(modes[known])) <= modes.max():
                continue
            for chance, split in _splits(feature[known], jitter, modes[known]):
                if chance / weight < least:
                    least, best = chance / weight, (known, split)
        if best is None:
            return modes
        # A shot that lacks the deciding feature follows the most similar one that has it.
        known, split = best
        distances = np.nan_to_num(rms_distances(shots, shots[known]), nan=1e9)
        modes = split[distances.argmin(axis=1)]
        modes[known] = split


def _within_modes(shots: np.ndarray, modes: np.ndarray) -> np.ndarray:
    """Deviations from the mode's mean, at the times when most of its shots have data."""
    deviations = np.empty_like(shots)
    for mode in np.unique(modes):
        members = shots[modes == mode]
        company = np.isfinite(members).sum(axis=0)
        members = np.where(company >= 0.8 * company.max(axis=0), members, np.nan)
        deviations[modes == mode] = members - common_course(members)
    return deviations


def _features(deviations: np.ndarray) -> Iterator[tuple[np.ndarray, float, float]]:
    """Yield a number per shot, the jitter that a gap must exceed, and its share of the test."""
    levels, (shots, steps, signals) = known_mean(deviations, 1), deviations.shape
    jitter = np.sqrt(variance_within_shots(deviations))
    for signal in range(signals):
        yield levels[:, signal], jitter[signal], 0.5 / signals
    stretches = bin_means(deviations, even_bins(steps, STRETCHES))
    for stretch, signal in np.ndindex(stretches.shape[1:]):
        yield stretches[:, stretch, signal], jitter[signal], 0.2 / stretches[0].size
    spread = np.sqrt(known_mean(deviations**2, (0, 1), 0))
    rows = np.nan_to_num(stretches / np.where(spread > 0, spread, 1)).reshape(shots, -1)
    yield np.linalg.svd(rows, full_matrices=False)[0][:, 0], 0, 0.3


def _splits(
    feature: np.ndarray, jitter: float, modes: np.ndarray
) -> Iterator[tuple[float, np.ndarray]]:
    """Cut at the widest gaps within the modes; yield a bound on each result's chance by luck."""
    order = np.lexsort((feature, modes))
    is_border = np.diff(modes[order]) > 0
    gaps = np.where(is_border, -np.inf, np.diff(feature[order]))
    before, count = _scatter(feature, modes), modes.max() + 1
    # Half of the shots must stay in company, or the spread within modes is unknown.
    most_cuts = min(MOST_MODES, (len(modes) + 1) // 2) - count
    for cuts, place in enumerate(np.argsort(-gaps)[: max(most_cuts, 0)], start=1):
        is_border[place] = True
        split = np.empty_like(modes)
        split[order] = np.r_[0, np.cumsum(is_border)]
        after, freedom = _scatter(feature, split), len(modes) - count - cuts
        if gaps[place] > max(LEAST_GAP * np.sqrt(after / freedom), jitter, 1e-9):
            p_value = betainc(freedom / 2, cuts / 2, after / before)
            log_groupings = len(modes) * np.log(cuts + 1) - gammaln(cuts + 2)
            # The factor 2 for each cut shares the significance among the numbers of cuts.
            log_chance = np.log(max(p_value, 1e-300)) + log_groupings + cuts * np.log(2)
            yield float(np.exp(min(log_chance, 0))), split


def _scatter(feature: np.ndarray, groups: np.ndarray) -> float:
    means = np.bincount(groups, feature) / np.bincount(groups)
    return float(np.sum((feature - means[groups]) ** 2))
