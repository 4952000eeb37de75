"""Give a class of few disruptions the operating points of a larger class, its *lender*.

A sample keeps its own ending. What comes before is replaced by a *host*, which is a sample of the
lender. At the *junction*, some time before the precursor, the ending goes on from the host's
values. Both count their steps from their own start.
"""

from typing import NamedTuple

import numpy as np

from fusiontool.augment.models.drawing import Samples
from fusiontool.augment.models.hierarchical.donors import Donors
from fusiontool.augment.models.hierarchical.timing import USUAL_TURN
from fusiontool.augment.models.rules import Rules
from fusiontool.augment.shots.shot_class import ShotClass, from_starts, spans_of

# docs/hierarchical.md gives the reason for each of these.
MOST_SHOTS, LEAST_RATIO = 10, 2
CLEAR_OFFSET, CLEAR_SCATTER, MOST_DIFFERING = 2.5, 2, 0.25
LEADS_KEPT, HOSTS_TRIED, LARGEST_GAIN = 1.5, 16, 3
TREND_STEPS, TREND_IN_USUAL, TREND_IN_RANGES = 5, 4, 0.05
# The level at a step is the median of this many up to it, so that noise does not shift an ending.
LEVEL_STEPS = 3


def could_borrow(own: ShotClass, lender: ShotClass) -> bool:
    """Whether `own` is a few disruptions, and `lender` many other shots at the same step."""
    count = len(own.shots)
    is_few = count <= MOST_SHOTS and LEAST_RATIO * count <= len(lender.shots)
    are_apart = set(own.shots).isdisjoint(lender.shots) and np.isclose(own.step, lender.step)
    return bool(is_few and are_apart and np.isfinite(own.disruptions).all())


class _Members(NamedTuple):
    """Samples or hosts from their first steps on, with each one-sided signal turned positive.

    `flat_tops` and `junctions`, the last steps before any ending, count from there too.
    """

    values: np.ndarray
    flat_tops: np.ndarray
    junctions: np.ndarray


class Borrowing:
    """Joins the endings of the class `own` to hosts from the class `lender`."""

    def __init__(self, own: Donors, lender: Donors) -> None:
        self._own, self._lender = own.shots, lender.shots
        both = from_starts(own.shots.mended, lender.shots.mended)
        self._rules = rules = Rules.of_several(own.shots.clean, lender.shots.clean)
        lowers, uppers = zip(
            rules.limits(len(both)), own.rules.limits(len(own.values)), strict=True
        )
        self._limits = np.minimum(*lowers), np.maximum(*uppers)
        both *= rules.signs(both)
        changes = np.abs(both[:, TREND_STEPS:] - both[:, :-TREND_STEPS])
        usual = np.ma.median(np.ma.masked_invalid(changes), axis=(0, 1)).filled(0)
        span = np.nanmax(both, axis=(0, 1)) - np.nanmin(both, axis=(0, 1))
        self._trend_limits = TREND_IN_USUAL * usual + TREND_IN_RANGES * span
        ends = [_junctions(d.shots.spans, d.onsets, d.shots.disruptions) for d in (own, lender)]
        is_calm = np.arange(both.shape[1]) <= np.concatenate(ends)[:, None]
        calm = np.where(is_calm[:, :, None], both, np.nan)
        self._offsets, differs = self._differences(calm, len(own.values))
        compared = rules.is_continuous.sum()
        # Whether the two classes are the same kind of discharge until one starts to end.
        self.are_alike = bool(compared and differs.sum() <= MOST_DIFFERING * compared)

    def __call__(self, rng: np.random.Generator, samples: Samples, hosts: Samples) -> Samples:
        """Put `samples` on `hosts`, in place. A sample that no host suits stays as it is."""
        own, theirs = self._members(samples, self._own), self._members(hosts, self._lender)
        chosen, is_suited = self._choose(rng, own, theirs)
        first, signs = spans_of(samples.values)[:, :1], self._rules.signs(samples.values)
        steps = np.arange(len(self._own.time)) - first
        is_ending = (steps > own.junctions[:, None])[:, :, None]
        rows = chosen[:, None], steps.clip(0, theirs.junctions[chosen, None])
        before = _level(own.values, np.arange(len(chosen)), own.junctions)[:, None]
        at_junction = np.minimum(own.junctions, theirs.junctions[chosen])
        after = self._shifted(_level(theirs.values, chosen, at_junction))[:, None]
        rise = np.fmax.reduce(is_ending * (samples.values * signs - before), axis=1, keepdims=True)

        host_signs = self._rules.signs(hosts.values)[chosen]

        def ending(values: np.ndarray) -> np.ndarray:
            return self._continued(values * signs, before, after, rise) * host_signs

        def joined(values: np.ndarray, host: np.ndarray) -> np.ndarray:
            is_own = is_ending | np.isnan(values)
            result = np.where(is_own, ending(values), self._shifted(host[rows]) * host_signs)
            # An angle cannot be shifted to meet its host's.
            result[..., list(self._rules.circles)] = values[..., list(self._rules.circles)]
            return self._rules.impose(
                result, np.where(is_own, values * signs, host[rows]) * host_signs
            )

        new = samples._replace(
            values=joined(samples.values, theirs.values),
            fine_values=self._rules.impose(
                ending(samples.fine_values), samples.fine_values * signs * host_signs
            ),
        )
        if samples.table_values.size:
            noisy = hosts._replace(values=hosts.table_values) if hosts.table_values.size else hosts
            host = self._members(noisy, self._lender).values
            new = new._replace(table_values=joined(samples.table_values, host))
        times = np.round(self._own.time[first] + theirs.flat_tops[chosen] * self._own.step, 12)
        has_passed = own.flat_tops <= own.junctions[:, None]
        new = new._replace(flat_tops=np.where(has_passed, times, samples.flat_tops))
        lower, upper = self._limits
        is_suited &= ~((new.values < lower) | (new.values > upper)).any(axis=(1, 2))
        for old, part in zip(samples, new, strict=True):
            old[is_suited] = part[is_suited]
        return samples

    def _members(self, samples: Samples, shots: ShotClass) -> _Members:
        values, spans = from_starts(samples.values), spans_of(samples.values)
        junctions = _junctions(spans, shots.in_steps(samples.onsets), samples.disruptions)
        flat_tops = shots.in_steps(samples.flat_tops) - spans[:, :1]
        return _Members(values * self._rules.signs(values), flat_tops, junctions)

    def _choose(
        self, rng: np.random.Generator, own: _Members, hosts: _Members
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find each sample a host that is doing the same at the junction, and say if one was."""
        members = np.arange(len(own.values))
        tried = rng.integers(len(hosts.values), size=(HOSTS_TRIED, len(members)))
        steps = np.minimum(own.junctions, hosts.junctions[tried])
        state, trend = self._doing(own, members, own.junctions)
        states, trends = self._doing(hosts, tried, steps)
        is_suited = (steps == own.junctions) & (steps >= LEVEL_STEPS)
        is_suited &= (states == state).all(axis=-1)
        is_suited &= (np.abs(trends - trend) <= self._trend_limits).all(axis=-1)
        return tried[is_suited.argmax(axis=0), members], is_suited.any(axis=0)

    def _doing(
        self, of: _Members, members: np.ndarray, steps: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The state at `steps`, which is the phase, the flags and what is off, and the trends."""
        rules, level = self._rules, _level(of.values, members, steps)
        flags = of.values[members, steps][..., list(rules.levels)]
        is_off = (level == 0) & rules.is_continuous
        state = np.concatenate([of.flat_tops[members] <= steps[..., None], flags, is_off], axis=-1)
        trend = level - _level(of.values, members, steps - TREND_STEPS)
        return state, trend * rules.is_continuous

    def _continued(
        self, values: np.ndarray, before: np.ndarray, after: np.ndarray, rise: np.ndarray
    ) -> np.ndarray:
        """Move an ending's `values` from the level `before` to the level `after`.

        A fall is in proportion to the level, so it never passes zero. The more a `rise` outgrows
        the level, the more it keeps its own size, as a mode does that grows out of noise.
        """
        change = values - before
        extra = np.where(change > 0, rise.clip(min=0), 0) + 1e-300
        gain = (after.clip(min=0) + extra) / np.maximum(
            before + extra, 1e-9 * np.abs(after) + 1e-300
        )
        # What is left of a signal that has been switched off must stay exactly zero.
        scaled = np.where(values == 0, 0, after + change * gain.clip(max=LARGEST_GAIN))
        moved = np.where(self._rules.is_one_sided, scaled, after + change)
        return np.where(self._rules.is_continuous, moved, values)

    def _shifted(self, values: np.ndarray) -> np.ndarray:
        """Move the lender's `values` to where the class's own shots clearly lie."""
        is_one_sided = self._rules.is_one_sided
        return values * np.exp(is_one_sided * self._offsets) + ~is_one_sided * self._offsets

    def _differences(self, calm: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Compare the first `count` shots with the others: each signal's offset, and if it differs.

        An offset is a logarithm for a one-sided signal, and 0 where chance explains it. A signal
        also differs if the few shots lie far out on both sides.
        """
        logs = np.log(np.where(calm > 0, calm, np.nan))
        scaled = np.ma.masked_invalid(np.where(self._rules.is_one_sided, logs, calm))
        levels = np.ma.median(scaled - np.ma.median(scaled[count:], axis=0), axis=1)
        own, lender = levels[:count], levels[count:]
        offsets = own.mean(axis=0) - lender.mean(axis=0)
        chance = lender.var(axis=0) * (1 / own.count(axis=0).clip(min=1) + 1 / len(lender))
        kept = (1 - CLEAR_OFFSET**2 * chance / offsets**2).clip(0, 1)
        offsets = (offsets * kept).filled(0) * self._rules.is_continuous
        scatter = np.mean((own - lender.mean(axis=0)) ** 2, axis=0)
        is_wide = (scatter > CLEAR_SCATTER**2 * lender.var(axis=0)).filled(False)
        return offsets, (offsets != 0) | is_wide & self._rules.is_continuous


def _junctions(spans: np.ndarray, onsets: np.ndarray, disruptions: np.ndarray) -> np.ndarray:
    """The steps from each member's start to its junction, or to its end if it does not disrupt."""
    first, last = spans.T
    leads = np.where(np.isnan(onsets), (1 - USUAL_TURN) * (last - first), last - onsets)
    kept = np.ceil(LEADS_KEPT * np.maximum(leads, LEVEL_STEPS)).astype(int)
    return (last - first - kept * np.isfinite(disruptions)).clip(min=0)


def _level(values: np.ndarray, members: np.ndarray, steps: np.ndarray) -> np.ndarray:
    recent = (steps[..., None] - np.arange(LEVEL_STEPS)).clip(min=0)
    return np.median(values[members[..., None], recent], axis=-2)
