"""A new shot is a mode's mean, stretched to its own onset, plus layers of deviations."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import stdtrit

from fusiontool.augment.models.colouring import matrix_root
from fusiontool.augment.models.constraints import Limits
from fusiontool.augment.models.drawing import Curves, Samples
from fusiontool.augment.models.hierarchical.averages import common_course, filled, without_levels
from fusiontool.augment.models.hierarchical.link import Link
from fusiontool.augment.models.hierarchical.modes import find_modes
from fusiontool.augment.models.hierarchical.onsets import find_onsets
from fusiontool.augment.models.hierarchical.spread import Spread, fit_spread
from fusiontool.augment.models.hierarchical.timeline import Timeline
from fusiontool.augment.models.scaling import Scaling
from fusiontool.augment.statespace.fitting import fit_hyperparameters
from fusiontool.augment.statespace.sampling import PriorSampler, correlated_normals
from fusiontool.augment.statespace.smoothing import smooth
from fusiontool.runtime.seeds import random_stream

# The Student-t scale of a shot has the degrees of freedom of the spread's estimate, or these.
LEAST_FREEDOM = 4
LARGEST_SCALE = 3.0
ROUGHNESS_BLUR = 0.1
# The correlation of a sample's slow deviations with those of the shot that it takes after.
LIKENESS = 0.6
# Laplace's rule: few shots say little about how common their mode is.
PRIOR_SHOTS_PER_MODE = 1.0
CALIBRATION_VALUES = 100_000
FAST_FACTORS = np.linspace(0.5, 1.2, 8)


@dataclass(frozen=True)
class HierarchicalModel:
    """`means` (mode, time, signal) and `spread` are in the scaled space behind the `link`.

    `modes` and `traits` give each training shot's mode and its slow deviation from that mode's
    mean. Means and traits run on the `timeline`'s template.
    """

    order: int
    signs: np.ndarray
    link: Link
    scaling: Scaling
    modes: np.ndarray
    timeline: Timeline
    means: np.ndarray
    spread: Spread
    traits: np.ndarray

    @classmethod
    def fit(
        cls,
        shots: np.ndarray,
        onsets: np.ndarray | None,
        limits: Limits,
        order: int,
        pool: Executor,
    ) -> "HierarchicalModel":
        """`shots` (shot, time, signal) may hold NaN. Without `onsets`, the signals give them."""
        signs, lower, upper = limits
        shots = shots * signs[:, None]
        shots[(shots < lower) | (shots > upper)] = np.nan
        link = Link.of(shots, lower, upper)
        unbounded = link.forward(shots)
        scaling = Scaling.of(unbounded)
        scaled = scaling.to_unit(unbounded)
        modes = find_modes(scaled)
        timeline = Timeline.of(scaled)
        if onsets is None:
            onsets = find_onsets(without_levels(scaled), timeline)
        timeline = timeline._replace(onsets=onsets)
        aligned = timeline.to_template(scaled)
        overall = filled(common_course(aligned))
        members = [modes == mode for mode in np.unique(modes)]
        means = np.array([_mode_mean(aligned[some], overall, order, pool) for some in members])
        residuals = scaled - timeline.from_template(means[modes], timeline.starts, onsets)
        company = np.array(
            [np.isfinite(aligned[some]).sum(axis=0) for some in members], dtype=float
        )
        company = timeline.from_template(company[modes], timeline.starts, onsets)
        freedom = np.isfinite(scaled) * (1 - 1 / np.maximum(company, 1))
        spread = fit_spread(residuals, freedom, order, pool)
        traits = _traits(aligned - means[modes], spread.fast_length)
        model = cls(order, signs, link, scaling, modes, timeline, means, spread, traits)
        return model._as_rough_as(scaled)

    def curves(self, coverage: float) -> Curves:
        """Of the most common mode, with the typical onset."""
        mode = np.bincount(self.modes).argmax()
        error = np.hypot(self.spread.offset, self.spread.slow) / np.sqrt(np.sum(self.modes == mode))
        half = stdtrit(self._freedom, (1 + coverage) / 2) * error
        mean, lower, upper = self._to_physical(
            self.means[mode] + np.multiply.outer([0, -1, 1], half)
        )
        sign = np.sign(self.signs[self.modes == mode].sum(axis=0) + 0.5)
        lower, upper = np.sort([sign * lower, sign * upper], axis=0)
        return Curves(sign * mean, lower, upper, np.gradient(sign * mean, axis=0))

    def draw(self, rng: np.random.Generator, count: int) -> Samples:
        donors = self._donors(rng, count)
        slow, fast = self._draw_parts(rng, donors)
        fast += slow.values
        return slow._replace(values=self._to_physical(fast) * self.signs[donors, None])

    def _to_physical(self, values: np.ndarray) -> np.ndarray:
        return self.link.inverse(self.scaling.to_physical(values))

    @property
    def _freedom(self) -> int:
        return max(len(self.modes) - len(self.means), LEAST_FREEDOM)

    def _donors(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Each sample takes after one training shot: in mode, signs, roughness and partly shape."""
        odds = 1 + PRIOR_SHOTS_PER_MODE / np.bincount(self.modes)[self.modes]
        return rng.choice(len(odds), count, p=odds / odds.sum())

    def _draw_parts(
        self, rng: np.random.Generator, donors: np.ndarray
    ) -> tuple[Samples, np.ndarray]:
        """Scaled samples without their fast layer, and that layer."""
        spread, count, steps = self.spread, len(donors), self.means.shape[1]
        offset_root, fast_root, slow_paths, fast_paths = self._samplers
        sizes = np.bincount(self.modes)[self.modes]
        nu = self._freedom
        scale = np.minimum(np.sqrt(nu / rng.chisquare(nu, count)), LARGEST_SCALE)
        # The mean's own error adds 1/n of the variance between shots; the donor brings a share.
        scale *= np.sqrt(1 + 1 / sizes[donors] - LIKENESS**2 * (1 - 1 / sizes[donors]))
        slow = spread.slow * slow_paths(rng, count, steps)
        slow += spread.offset * correlated_normals(rng, offset_root, count, 1)
        slow *= scale[:, None, None]
        starts, onsets = self.timeline.draw(rng, count)
        courses = self.means[self.modes[donors]] + LIKENESS * self.traits[donors]
        slow += self.timeline.from_template(courses, starts, onsets)
        fast = fast_paths(rng, count, steps) * np.sqrt(1 - spread.noise_share)
        fast += correlated_normals(rng, fast_root * np.sqrt(spread.noise_share), count, steps)
        fast *= spread.fast
        fast *= (spread.roughness[donors] * rng.lognormal(0, ROUGHNESS_BLUR, (count, 1)))[:, None]
        return Samples(slow, starts, onsets), fast

    @cached_property
    def _samplers(self) -> tuple[np.ndarray, np.ndarray, PriorSampler, PriorSampler]:
        offset, slow, fast = matrix_root(self.spread.correlations)
        slow_paths = PriorSampler(self.order, self.spread.slow_length, slow)
        fast_paths = PriorSampler(self.order, self.spread.fast_length, fast)
        return offset, fast, slow_paths, fast_paths

    def _as_rough_as(self, shots: np.ndarray) -> "HierarchicalModel":
        """Scale the fast layer so that samples bend from step to step as much as the shots do.

        The likelihood alone overshoots, as it covers rare jolts by more noise throughout.
        """
        count = int(np.clip(CALIBRATION_VALUES // shots[0].size, 2, 200))
        rng = random_stream(0, "calibration")
        (slow, _, _), fast = self._draw_parts(rng, self._donors(rng, count))
        real, slow, fast = (np.diff(part, 2, axis=1) for part in (shots, slow, fast))
        # Each sample counts only where one of the shots has data.
        known = np.isfinite(real)[np.arange(count) % len(real)]
        factors = np.ones(shots.shape[2])
        for signal, mask in enumerate(np.moveaxis(known, 2, 0)):
            if mask.sum() >= 20:
                limit = np.nanquantile(np.abs(real[..., signal]), 0.97)
                wanted = np.nanmean(np.minimum(np.abs(real[..., signal]), limit))
                base, extra = slow[..., signal][mask], fast[..., signal][mask]
                found = [np.minimum(np.abs(base + f * extra), limit).mean() for f in FAST_FACTORS]
                factors[signal] = np.interp(wanted, np.maximum.accumulate(found), FAST_FACTORS)
        return replace(self, spread=self.spread._replace(fast=self.spread.fast * factors))


def _traits(deviations: np.ndarray, fast_lengths: np.ndarray) -> np.ndarray:
    """Each shot's deviation from its mode's mean, without the fast layer."""
    traits = np.array([filled(shot) for shot in deviations])
    for signal, length in enumerate(fast_lengths):
        for _ in range(2):
            width = 2 * int(np.ceil(length)) + 1
            traits[..., signal] = uniform_filter1d(traits[..., signal], width, mode="nearest")
    return traits


def _mode_mean(shots: np.ndarray, overall: np.ndarray, order: int, pool: Executor) -> np.ndarray:
    """Smooth the mode's mean. Where its shots have no data, it runs parallel to the class's."""
    course = overall + filled(common_course(shots) - overall)
    counts = np.maximum(np.isfinite(shots).sum(axis=0), 1)
    return np.column_stack(list(pool.map(_smoothed, [order] * len(course.T), course.T, counts.T)))


def _smoothed(order: int, course: np.ndarray, counts: np.ndarray) -> np.ndarray:
    if not (span := np.ptp(course)):
        return course
    values = (course - np.median(course)) / span
    noise = np.median(np.diff(values, 2) ** 2 * counts[2:]) / (6 * 0.455)
    extra = noise * (1 / counts - 1 / counts.max())
    smoothed = smooth(order, fit_hyperparameters(order, values, extra), values, extra).mean
    # One length scale cannot follow both a flat top and a collapse, so put back what it cut off.
    left_out = values - smoothed
    is_real = left_out**2 > 9 * noise / counts
    return course - span * np.where(is_real, 0, left_out)
