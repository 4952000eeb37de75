"""Steer samples to the levels or the length that `sample.at` asks for.

Donors are taken from near the wish. Each sample is then scaled to meet it exactly, and its other
signals follow the power laws that the shots show. All quantities here are logarithms.
"""

from collections.abc import Mapping

import numpy as np

from fusiontool.augment.models.constraints import Bounds
from fusiontool.augment.models.drawing import Samples
from fusiontool.augment.models.hierarchical.donors import Donors
from fusiontool.augment.models.hierarchical.traits import softly_limited
from fusiontool.augment.models.hierarchical.variation import LARGEST_LOG_GAIN
from fusiontool.augment.shots.columns import CURRENT_COLUMNS
from fusiontool.runtime.errors import InputError, suggestion
from fusiontool.runtime.names import match_column

LENGTH = "length"
# docs/hierarchical.md gives the reason for each of these.
FARTHEST_FACTOR, STEEPEST_POWER, FLAT_TOP_SHARE = 1.5, 2, 0.9

type Wishes = Mapping[str, float | tuple[float, float]]


class Conditions:
    """The wishes `at` for one class. Quantities are numbered as the signals, and then the length.

    Signals that are not `may_scale` are never changed, and cannot be asked for.
    """

    def __init__(self, at: Wishes, donors: Donors, may_scale: np.ndarray, bounds: Bounds) -> None:
        self._donors, shots = donors, donors.shots
        self._origins, self._may_scale = np.append(donors.origins, 0), np.append(may_scale, True)
        self._has_zero = np.append(donors.rules.is_one_sided, True)
        lengths = np.diff(shots.spans) * shots.step
        distances = np.hstack([self.distances(donors.values, shots.flat_tops), lengths])
        self._logs = np.log(np.where(distances != 0, np.abs(distances), np.nan))
        self._asked = [self._number(name) for name in at]
        for (name, wish), number in zip(at.items(), self._asked, strict=True):
            lower, upper = np.column_stack([bounds, (0, np.inf)])[:, number]
            if np.max(wish) < lower or np.min(wish) > upper:
                raise InputError(f"sample.at: {wish} is outside the bounds of '{name}'.")
        found = (self._wish(*each, distances) for each in zip(at.items(), self._asked, strict=True))
        self._wishes, self._seen, is_eligible = map(np.array, zip(*found, strict=True))
        self._weights = self._nearness(is_eligible.all(axis=0))
        self._powers = self._fit_powers()

    def distances(self, values: np.ndarray, flat_tops: np.ndarray) -> np.ndarray:
        """Each member's flat-top levels (member, signal), as signed distances from the origins."""
        shots, offsets = self._donors.shots, np.nan_to_num(values - self._donors.origins)
        sizes, has_zero = np.abs(offsets), self._donors.rules.is_one_sided
        # Weighted by its size, a signal's level is its plateau, or its value while it is on.
        weights = np.where(has_zero, sizes, sizes > 0)
        is_flat = (shots.time >= flat_tops[:, :1]) & (shots.time < flat_tops[:, 1:])
        current = match_column(CURRENT_COLUMNS, shots.signals)
        if current and has_zero[number := shots.signals.index(current)]:
            own = sizes[:, :, [number]]
            is_high = own[:, :, 0] >= FLAT_TOP_SHARE * _weighted_median(own, own)
            is_flat = np.where(is_flat.any(axis=1, keepdims=True), is_flat, is_high)
        weights *= (is_flat | ~is_flat.any(axis=1, keepdims=True))[:, :, None]
        return np.sign(np.sum(weights * offsets, axis=1)) * _weighted_median(sizes, weights)

    def draw_donors(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.choice(len(self._weights), count, p=self._weights)

    def draw_lengths(self, rng: np.random.Generator, donors: np.ndarray) -> np.ndarray | None:
        """Each sample's length in steps, if one is asked for."""
        if (number := len(self._origins) - 1) not in self._asked:
            return None
        targets = self._targets(rng, self._logs[donors][:, self._asked])
        return np.exp(targets[:, self._asked.index(number)]) / self._donors.shots.step

    def impose(self, rng: np.random.Generator, samples: Samples, donors: np.ndarray) -> Samples:
        """Scale `samples` in place to the wished levels, and flag those beyond the shots'."""
        lengths = np.isfinite(samples.values[:, :, :1]).sum(axis=1) - 1
        levels = np.abs(self.distances(samples.values, samples.flat_tops))
        now = np.log(np.hstack([levels, lengths * self._donors.shots.step]) + 1e-300)
        targets = self._targets(rng, now[:, self._asked])
        # The length is met already, but the other signals are still those of the donor's.
        now[:, -1] = self._logs[donors, -1]
        changes = targets - now[:, self._asked]
        gains = softly_limited(changes @ self._powers, LARGEST_LOG_GAIN) * self._may_scale
        gains[:, self._asked] = changes
        for values in samples.all_values:
            before = values.copy()
            values += (values - self._donors.origins) * np.expm1(gains[:, None, :-1])
            self._donors.rules.impose(values, before)
        is_beyond = (targets < self._seen[:, 0] - 1e-9) | (targets > self._seen[:, 1] + 1e-9)
        return samples._replace(extrapolated=is_beyond.any(axis=1).astype(float))

    def _number(self, name: str) -> int:
        shots = self._donors.shots
        if (signal := match_column(name, shots.signals)) is None and name != LENGTH:
            hint = suggestion(name, [*shots.signals, LENGTH])
            raise InputError(f"sample.at: there is no signal '{name}'. {hint}")
        number = shots.signals.index(signal) if signal else len(shots.signals)
        if not self._may_scale[number]:
            raise InputError(
                f"sample.at: the level of '{name}' cannot be set, since it is a flag or an angle, "
                "saturates, or is derived from other signals."
            )
        return number

    def _wish(
        self, item: tuple[str, float | tuple[float, float]], number: int, distances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The wished interval, the shots' interval, and which shots lie on its side of zero."""
        (name, wish), origin, own = item, self._origins[number], distances[:, number]
        ends = np.sort(np.broadcast_to(wish, 2)) - origin
        sides = [side for side in (1, -1) if (side * ends > 0).any() and (side * own > 0).any()]
        is_eligible = np.isin(np.sign(own), sides)
        if sides:
            seen = np.quantile(self._logs[is_eligible, number], [0, 1])
            margin = np.log(FARTHEST_FACTOR) if self._has_zero[number] else np.ptp(seen)
            # A sample's length must fit the grid.
            margin = 1e-9 if number == len(self._origins) - 1 else margin
            sizes = np.sort(np.abs(ends) if len(sides) > 1 else sides[0] * ends)
            least, most = np.log(np.maximum(sizes * [len(sides) == 1, 1], 1e-300))
            least, most = max(least, seen[0] - margin), min(most, seen[1] + margin)
            if least <= most:
                return np.array([least, most]), seen, is_eligible
        raise InputError(
            f"sample.at: {wish} is too far from the {name} of class '{self._donors.shots.name}', "
            f"whose shots have {origin + own.min():.4g} to {origin + own.max():.4g}."
        )

    def _nearness(self, is_eligible: np.ndarray) -> np.ndarray:
        """Each shot's chance to be a donor. It falls off beyond the √n nearest."""
        if not is_eligible.any():
            raise InputError(f"sample.at: no shot of '{self._donors.shots.name}' has these signs.")
        own = self._logs[is_eligible][:, self._asked]
        gaps = (own - own.clip(*self._wishes.T)) / (own.std(axis=0) + 1e-12)
        squares = np.sum(gaps**2, axis=1)
        squares -= squares.min()
        width = np.sort(squares)[int(np.sqrt(len(own) - 1))] + 1e-12
        weights = np.zeros(len(is_eligible))
        weights[is_eligible] = np.exp(-squares / (2 * width))
        return weights / weights.sum()

    def _fit_powers(self) -> np.ndarray:
        """The power (asked, quantity) by which each quantity follows, shrunk by 1 − 1/F."""
        powers = np.zeros((len(self._asked), len(self._origins)))
        for number, own in enumerate(self._logs.T):
            rows = np.column_stack([self._logs[:, self._asked], own])
            rows = rows[np.isfinite(rows).all(axis=1)]
            if (freedom := len(rows) - len(self._asked) - 1) > 0:
                x, y = np.split(rows - rows.mean(axis=0), [-1], axis=1)
                slopes = np.linalg.lstsq(x, y[:, 0], rcond=1e-6)[0]
                explained, rest = np.sum((x @ slopes) ** 2), np.sum((y[:, 0] - x @ slopes) ** 2)
                chance = rest / freedom * len(self._asked)
                powers[:, number] = slopes * max(1 - chance / (explained + 1e-300), 0)
        is_power_law = self._has_zero[self._asked, None] & self._has_zero
        return np.where(is_power_law, powers.clip(-STEEPEST_POWER, STEEPEST_POWER), powers)

    def _targets(self, rng: np.random.Generator, now: np.ndarray) -> np.ndarray:
        """Keep what meets its wish. Draw the rest within it, and where possible like the shots."""
        (least, most), (low, high) = self._wishes.T, self._seen.T
        overlaps = (least <= high) & (most >= low)
        start = np.where(overlaps, np.maximum(least, low), least)
        stop = np.where(overlaps, np.minimum(most, high), most)
        return np.where((now >= least) & (now <= most), now, rng.uniform(start, stop, now.shape))


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The median over time of `values` (member, time, signal)."""
    order = np.argsort(values, axis=1)
    below = np.cumsum(np.take_along_axis(weights, order, axis=1), axis=1)
    middle = np.sum(below < below[:, -1:] / 2, axis=1, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, middle, axis=1), axis=1)[:, 0]
