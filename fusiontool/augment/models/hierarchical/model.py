"""A sample is a real shot, its donor, played back with a new timing, new levels and new shapes.

docs/hierarchical.md has the equations.
"""

from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from fusiontool.augment.models.constraints import Bounds
from fusiontool.augment.models.drawing import Curves, Samples
from fusiontool.augment.models.hierarchical.conditions import Conditions
from fusiontool.augment.models.hierarchical.donors import Donors
from fusiontool.augment.models.hierarchical.replay import resize, retime, warp
from fusiontool.augment.models.hierarchical.timing import draw_marks, moved
from fusiontool.augment.models.hierarchical.traits import Traits, softly_limited
from fusiontool.augment.models.hierarchical.variation import Variation
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.augment.statespace.filtering import Hyperparameters


@dataclass(frozen=True)
class HierarchicalModel:
    """A class's shots and a Matérn kernel per signal. Only the kernels are fitted."""

    shots: ShotClass
    bounds: Bounds
    order: int
    hyperparameters: list[Hyperparameters]

    @classmethod
    def fit(cls, shots: ShotClass, bounds: Bounds, order: int, pool: Executor) -> HierarchicalModel:
        model = cls(shots, bounds, order, [])
        signals = model.donors.decompositions
        model.hyperparameters.extend(pool.map(lambda signal: signal.fit(order), signals))
        return model

    @cached_property
    def donors(self) -> Donors:
        return Donors.of(self.shots, self.bounds)

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self)

    def curves(self, coverage: float) -> Curves:
        """The shots' mean at each time, and its band. It describes them, and makes no sample."""
        values = self.shots.mended
        known, sums = np.isfinite(values), np.nansum(values, axis=1, keepdims=True)
        # A current of either sign would average to nothing.
        has_one_sign = np.abs(sums) == np.nansum(np.abs(values), axis=1, keepdims=True)
        is_reversed = has_one_sign & (sums * sums.sum(axis=0) < 0)
        values, counts = np.where(is_reversed, -values, values), known.sum(axis=0)
        mean = np.nansum(values, axis=0) / np.where(counts, counts, np.nan)
        freedom = np.where(counts > 1, counts - 1, np.nan)
        error = np.sqrt(np.nansum((values - mean) ** 2, axis=0) / (freedom * counts))
        factors = stdtrit(np.arange(len(values)), (1 + coverage) / 2)
        half = error * factors[np.maximum(counts - 1, 0)]
        return Curves(mean, mean - half, mean + half, np.gradient(mean, axis=0))


class Sampler:
    """Draws a model's samples."""

    def __init__(self, model: HierarchicalModel) -> None:
        self._shots, self._donors = model.shots, model.donors
        self._courses = self._donors.courses(model.order, model.hyperparameters)
        self._marks, self._rules = self._donors.marks, self._donors.rules
        self._knots = self._marks.knots
        disrupts = np.isfinite(self._shots.disruptions).astype(int)
        self.variation = Variation(self._donors.traits(self._courses), disrupts, model.order)
        lower, upper = self._rules.limits(len(disrupts))
        self._limits = np.maximum(lower, model.bounds.lower), np.minimum(upper, model.bounds.upper)
        extremes = np.array([self._rules.lowest, self._rules.highest])
        is_rest = np.array([self._rules.is_floor, self._rules.is_ceiling])
        # A gain leaves the origin in place anyway.
        is_rest &= extremes != self._donors.origins
        self._rests = np.where(is_rest, extremes, [[-np.inf], [np.inf]])
        self._headroom = self._find_headroom()
        noise = self._shots.lost_noise
        self._noisy = self._donors.values if noise is None else self._donors.values + noise

    @property
    def may_scale(self) -> np.ndarray:
        """Whether each signal's level can be changed at will."""
        return self._rules.is_continuous & np.isinf(self._rests).all(axis=0)

    def __call__(
        self, rng: np.random.Generator, count: int, for_table: bool, at: Conditions | None
    ) -> Samples:
        """Draw `count` samples. If `for_table`, also with the noise that the grid has lost."""
        shots, donors = self._shots, self._donors
        # Every shot gives about as many samples as any other.
        chosen = rng.permutation(np.resize(rng.permutation(len(shots.shots)), count))
        chosen = at.draw_donors(rng, count) if at else chosen
        change, own = self.variation.draw(rng, chosen), self._marks.select(chosen)
        has_onset, keeps_start = np.isfinite(donors.onsets), shots.time[0] >= 0
        lengths = at.draw_lengths(rng, chosen) if at else None
        new = draw_marks(rng, self._marks, chosen, change.timing, has_onset, keeps_start, lengths)
        places = warp(np.column_stack(own), np.column_stack(new), len(shots.time))
        gains, knots = self._gains(change, chosen), self._knots[chosen]

        def resized(values: np.ndarray, places: np.ndarray) -> np.ndarray:
            lower, upper = self._limits
            result = resize(values, places, knots, gains, donors.origins, lower, upper, self._rests)
            return self._rules.impose(result, values)

        def replayed(values: np.ndarray) -> np.ndarray:
            return resized(retime(values, self._courses, shots.spans, chosen, places), places)

        def label(steps: np.ndarray) -> np.ndarray:
            return np.round(shots.time[0] + moved(steps[chosen], own, new, places) * shots.step, 12)

        is_noisier = for_table and shots.lost_noise is not None
        no_steps = np.empty((count, 0, len(shots.signals)))
        delay = (new.last - own.last) * shots.step
        samples = Samples(
            values=replayed(donors.values),
            onsets=label(donors.onsets),
            disruptions=shots.disruptions[chosen] + delay,
            flat_tops=np.column_stack([label(each) for each in shots.in_steps(shots.flat_tops).T]),
            fine_time=shots.fine.time[chosen] + delay[:, None],
            fine_values=resized(donors.fine.values[chosen], donors.fine.time[chosen]),
            table_values=replayed(self._noisy) if is_noisier else no_steps,
            extrapolated=np.full(count, np.nan),
        )
        return at.impose(rng, samples, chosen) if at else samples

    def _gains(self, change: Traits, chosen: np.ndarray) -> np.ndarray:
        """The gains (sample, knot, signal): 1 for flags and angles, and constant for totals."""
        room = self._headroom[chosen]
        levels = np.where(change.levels > 0, softly_limited(change.levels, room), change.levels)
        shapes = change.shapes * (self._rules.trend == 0)
        return np.exp(self._rules.is_continuous * (levels[:, None] + shapes))

    def _find_headroom(self) -> np.ndarray:
        """The log gain (shot, signal) that takes each shot's peak to the signal's limit.

        A level that rose further would press the peak against the limit, and flatten it.
        """
        values, origins = self._donors.values, self._donors.origins
        low, high = (pick(values, axis=1) - origins for pick in (np.nanmin, np.nanmax))
        lower, upper = (limit - origins for limit in self._limits)
        peak, limit = np.where(high >= -low, high, low), np.where(high >= -low, upper, lower)
        return np.log(np.maximum(limit / np.where(peak, peak, np.inf), 1 + 1e-9))
