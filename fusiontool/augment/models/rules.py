"""What holds in every shot of a class. The model keeps these rules, and `evaluate` checks them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusiontool.augment.shots.forms import Circle, circle_of, levels_of
from fusiontool.augment.shots.shot_class import from_starts

# A sensor at rest, or a poor fit, reads a little on the wrong side of zero: this share of the sum.
MOST_ON_OTHER_SIDE = 0.02
LEAST_POINTS_HELD = 3
# A share of the points. A few faulty values do not undo the order of two signals.
MOST_OUT_OF_ORDER = 0.005
# Two signals that are equal at times cross slightly where one is interpolated: by this share of
# their size, in up to this share of the points.
SLIGHT_CROSSING, MOST_SLIGHT_CROSSINGS = 0.01, 0.04
# Signals whose sizes differ by more than this are in different units, and have no order.
MOST_SIZE_RATIO = 30
POINTS_TO_SCREEN_PAIRS = 500
# Ordered signals keep this share of the donor's gap, so they do not meet where real ones never do.
LEAST_GAP = 0.25


class Rules(NamedTuple):
    """The properties that every shot of a class has, such as a sign or a floor.

    Arrays have an entry per signal, and dictionaries the signals' numbers as keys.

    Attributes
    ----------
    lowest, highest
        The extremes of all shots.
    is_one_sided
        The signal keeps to one side of zero within each shot, so its zero has a meaning.
    is_floor, is_ceiling
        The signal rests exactly at that extreme, as when it is switched off or saturated.
    trend
        1 if it never falls, as a running total; -1 if it never rises; else 0.
    is_whole
        All its values are whole numbers.
    levels
        The values of each signal that takes only a few.
    circles
        The range of each angle.
    orders
        Pairs (upper, lower) of signals whose ranges overlap, but that never cross.
    """

    lowest: np.ndarray
    highest: np.ndarray
    is_one_sided: np.ndarray
    is_floor: np.ndarray
    is_ceiling: np.ndarray
    trend: np.ndarray
    is_whole: np.ndarray
    levels: dict[int, np.ndarray]
    circles: dict[int, Circle]
    orders: list[tuple[int, int]]

    @classmethod
    def of(cls, shots: np.ndarray) -> Rules:
        """Find the rules of `shots` (shot, time, signal), which may hold NaN."""
        series = [[v[np.isfinite(v)] for v in shots[:, :, k]] for k in range(shots.shape[2])]
        pooled = [np.concatenate(each) for each in series]
        lowest, highest = np.array([(values.min(), values.max()) for values in pooled]).T
        levels = {k: few for k, each in enumerate(series) if (few := levels_of(each)) is not None}
        circles = {k: circle for k, each in enumerate(series) if (circle := circle_of(each))}
        return cls(
            lowest=lowest,
            highest=highest,
            is_one_sided=np.array([_is_one_sided(each) for each in series]),
            is_floor=np.array(list(map(_rests_at, series, lowest, strict=True))),
            is_ceiling=np.array(list(map(_rests_at, series, highest, strict=True))),
            trend=np.array([_trend(each) for each in series]),
            is_whole=np.array([(values == np.rint(values)).all() for values in pooled]),
            levels=levels,
            circles={k: circle for k, circle in circles.items() if k not in levels},
            orders=[pair for pair in _orders(shots, lowest, highest) if not circles.keys() & pair],
        )

    @classmethod
    def of_several(cls, first: np.ndarray, *others: np.ndarray) -> Rules:
        """Find the rules that hold in each of several classes."""
        own = cls.of(first)
        if not others:
            return own
        pooled = cls.of(from_starts(first, *others))
        # Among many other shots, what the few always do would pass for a rare fault.
        return pooled._replace(orders=[pair for pair in pooled.orders if pair in own.orders])

    @property
    def is_continuous(self) -> np.ndarray:
        return ~np.isin(np.arange(len(self.lowest)), [*self.levels, *self.circles])

    def signs(self, series: np.ndarray) -> np.ndarray:
        """-1 where a member has a one-sided signal below zero, else 1, as (member, 1, signal)."""
        return np.where(self.is_one_sided & (np.nansum(series, axis=1, keepdims=True) < 0), -1, 1)

    def in_words(self, signals: Sequence[str]) -> list[str]:
        """Describe the rules other than signs and extremes, in a phrase each."""
        trends = {1: "never falls", -1: "never rises"}
        return [
            *(f"{signals[k]} takes {len(v)} values" for k, v in self.levels.items() if len(v) > 1),
            *(f"{signals[k]} is an angle" for k in self.circles),
            *(f"{signals[k]} {trends[trend]}" for k, trend in enumerate(self.trend) if trend),
            *(f"{signals[top]} >= {signals[bottom]}" for top, bottom in self.orders),
        ]

    def limits(self, shots: int) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest value that a sample may take, given the number of `shots`.

        A new shot passes the extremes of n others by less the larger n is, so a sample may do so by
        1/√n of their range. It passes no value at which the signal rests, and keeps its sign.
        """
        margin = (self.highest - self.lowest) / np.sqrt(shots) * self.is_continuous
        lower = self.lowest - margin * ~self.is_floor
        upper = self.highest + margin * ~self.is_ceiling
        # Noise about a zero may double, but a signal that has none stays on its side.
        floor, ceiling = 2 * self.lowest.clip(max=0), 2 * self.highest.clip(min=0)
        lower = np.where(self.is_one_sided, np.maximum(lower, floor), lower)
        upper = np.where(self.is_one_sided, np.minimum(upper, ceiling), upper)
        return lower, upper

    def impose(self, values: np.ndarray, donors: np.ndarray) -> np.ndarray:
        """Make `values` (sample, time, signal) obey the rules in place, given their donors'."""
        for top, bottom in self.orders:
            # Where the two came too close, each moves back in proportion to how far it moved.
            fallen = (donors[..., top] - values[..., top]).clip(min=0)
            risen = (values[..., bottom] - donors[..., bottom]).clip(min=0)
            least_gap = LEAST_GAP * (donors[..., top] - donors[..., bottom])
            lack = least_gap - (values[..., top] - values[..., bottom])
            share = (lack / np.maximum(fallen + risen, np.abs(lack) + 1e-300)).clip(min=0)
            values[..., top] += share * fallen
            values[..., bottom] -= share * risen
            if self.is_continuous[top]:
                np.maximum(values[..., bottom], values[..., top], out=values[..., top])
        for signal, circle in self.circles.items():
            values[..., signal] = circle.wrap(values[..., signal])
        for signal in np.flatnonzero(self.trend).tolist():
            running, series = np.fmax if self.trend[signal] > 0 else np.fmin, values[..., signal]
            np.copyto(series, running.accumulate(series, axis=1), where=np.isfinite(series))
        for signal in np.flatnonzero(self.is_whole).tolist():
            values[..., signal] = np.rint(values[..., signal])
        return values


def _is_one_sided(shots: Sequence[np.ndarray]) -> bool:
    """Whether a signal keeps one sign in each shot. By sums, so that mere noise counts little."""
    above, below = np.array([(v[v > 0].sum(), -v[v < 0].sum()) for v in shots]).T
    return bool(np.minimum(above, below).sum() <= MOST_ON_OTHER_SIDE * np.sum(above + below))


def _rests_at(shots: Sequence[np.ndarray], extreme: float) -> bool:
    """Whether a shot holds `extreme` at several points, but not at all of them like a setting."""
    return any(LEAST_POINTS_HELD <= np.sum(values == extreme) < len(values) for values in shots)


def _trend(shots: Sequence[np.ndarray]) -> int:
    changes = np.concatenate([np.diff(values) for values in shots])
    rounding = 1e-9 * np.abs(changes).max(initial=0)
    return int((changes > rounding).any()) - int((changes < -rounding).any())


def _orders(shots: np.ndarray, lowest: np.ndarray, highest: np.ndarray) -> list[tuple[int, int]]:
    """Find the (upper, lower) pairs of signals that never cross, top down as they are imposed."""
    points = shots.reshape(-1, shots.shape[2])
    few = points[:: max(len(points) // POINTS_TO_SCREEN_PAIRS, 1)]
    middles, sizes, pairs = np.nanmean(points, axis=0), np.maximum(highest, -lowest), []
    tails = np.nanquantile(points[:: max(len(points) // 20_000, 1)], [0.01, 0.99], axis=0)
    for upper in np.argsort(-middles, kind="stable"):
        is_candidate = np.mean(few[:, [upper]] < few, axis=0) <= 2 * MOST_SLIGHT_CROSSINGS
        is_candidate &= (highest >= lowest[upper]) & (middles < middles[upper])
        larger, smaller = np.maximum(sizes, sizes[upper]), np.minimum(sizes, sizes[upper])
        is_candidate &= larger < MOST_SIZE_RATIO * smaller
        # Otherwise the order may hold only because one signal is missing where the other is low.
        is_candidate &= (tails <= tails[:, [upper]] + SLIGHT_CROSSING * sizes).all(axis=0)
        for lower in np.flatnonzero(is_candidate):
            gaps = shots[:, :, upper] - shots[:, :, lower]
            crosses, points_known = gaps < -SLIGHT_CROSSING * sizes[upper], np.isfinite(gaps).sum()
            # What a quench does in many shots is no fault, however briefly.
            in_few_shots = crosses.any(axis=1).mean() <= 1 / 3
            is_rare = in_few_shots and crosses.sum() <= MOST_OUT_OF_ORDER * points_known
            if is_rare and np.sum(gaps < 0) < MOST_SLIGHT_CROSSINGS * points_known:
                pairs.append((int(upper), int(lower)))
    return pairs
