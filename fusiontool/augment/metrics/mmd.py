"""The maximum mean discrepancy of pooled values and its permutation tests (section 3.2).

Each value is spread over the nearest nodes of a fine grid by polynomial interpolation. A sum of
the Gaussian kernel over pairs then becomes a banded form in the nodes' weights, which is exact to
1e-9 and linear in the number of values, however far the outliers lie.
"""

from concurrent.futures import Executor

import numpy as np
from scipy.optimize import brentq

from fusiontool.runtime.jit import compiled

NODES_PER_BANDWIDTH = 10
NODES_PER_VALUE = 8
# The kernel is below 1e-10 beyond this many nodes.
REACH = 7 * NODES_PER_BANDWIDTH
FEW_CELLS = 2000
# Permutations are split the same way for any number of threads.
STREAMS = 4
_LAGRANGE = np.linalg.inv(np.vander(np.arange(NODES_PER_VALUE) - 3.0, increasing=True))
_KERNEL = np.exp(-0.5 * (np.arange(-REACH, REACH + 1) / NODES_PER_BANDWIDTH) ** 2)


def median_bandwidth(*samples: np.ndarray) -> float:
    """The paper's σ: half the median distance between two of the pooled values."""
    return _median_distance(np.sort(np.concatenate([s.ravel() for s in samples]))) / 2


class MmdTest:
    """Compares the values of two sets of series (member, time) of equal length in time."""

    def __init__(self, first: np.ndarray, second: np.ndarray, bandwidth: float) -> None:
        smaller, larger = sorted((first, second), key=len)
        values = np.concatenate([smaller.ravel(), larger.ravel()])
        self._size, self._steps = smaller.size, first.shape[1]
        positions = (values - np.median(values[:: self._steps])) * (NODES_PER_BANDWIDTH / bandwidth)
        cells = np.floor(positions)
        self._places = _pack(cells) + (positions - cells)
        self._totals = _spread(self._places)
        self._field = np.convolve(self._totals, _KERNEL, "same")
        self.statistic = float(self._statistics(np.random.default_rng(0), 0, 1)[0])
        """The unbiased MMD²."""

    def p_value(
        self, rng: np.random.Generator, permutations: int, pool: Executor, whole_series: bool
    ) -> float:
        """Regroup single values, as the paper does, or whole series, which is the valid test."""
        unit = self._steps if whole_series else 1
        counts = [len(part) for part in np.array_split(range(permutations), STREAMS)]
        parts = pool.map(self._statistics, rng.spawn(STREAMS), counts, [unit] * STREAMS)
        permuted = np.concatenate([part[1:] for part in parts])
        # The margin makes a regrouping that equals the observed one count despite rounding.
        return (1 + np.count_nonzero(permuted >= self.statistic - 1e-12)) / (1 + len(permuted))

    def _statistics(self, rng: np.random.Generator, count: int, unit: int) -> np.ndarray:
        n, m = self._size, len(self._places) - self._size
        within, with_all = _sums(rng, self._places.copy(), self._field, n, unit, count)
        others = self._totals @ self._field - 2 * with_all + within
        between = with_all - within
        return (within - n) / (n * (n - 1)) + (others - m) / (m * (m - 1)) - 2 * between / (n * m)


def _pack(cells: np.ndarray) -> np.ndarray:
    """Number the cells so that empty stretches shrink to just over the kernel's reach."""
    margin = REACH + NODES_PER_VALUE
    if np.ptp(cells) < FEW_CELLS:
        return cells - cells.min() + margin
    occupied = np.unique(cells)
    packed = np.cumsum(np.minimum(np.diff(occupied, prepend=-np.inf), margin))
    return packed[np.searchsorted(occupied, cells)]


@compiled
def _spread(places: np.ndarray) -> np.ndarray:
    moments = np.zeros((int(places.max()) + 1, NODES_PER_VALUE))
    for place in places:
        _add_powers(moments, np.uint32(place), place - np.uint32(place))
    totals = np.zeros(len(moments) + 2 * (REACH + NODES_PER_VALUE))
    for cell in range(len(moments)):
        for node in range(NODES_PER_VALUE):
            totals[cell + node] += _weight(moments, cell, node)
    return totals


@compiled
def _add_powers(moments: np.ndarray, cell: np.uint32, offset: float) -> None:
    power = 1.0
    for k in range(NODES_PER_VALUE):
        moments[cell, k] += power
        power *= offset


@compiled
def _weight(moments: np.ndarray, cell: int, node: int) -> float:
    """A node's summed Lagrange weight, which is linear in the summed powers of the offsets."""
    total = 0.0
    for k in range(NODES_PER_VALUE):
        total += moments[cell, k] * _LAGRANGE[k, node]
    return total


@compiled
def _sums(
    rng: np.random.Generator,
    places: np.ndarray,
    field: np.ndarray,
    size: int,
    unit: int,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Kernel sums within a group of `size` values, and between it and all values.

    The first group is the observed one. The `count` others are drawn in runs of `unit` values.
    """
    within, with_all = np.zeros(count + 1), np.zeros(count + 1)
    by_cell, load = np.zeros((len(field), NODES_PER_VALUE)), np.zeros(len(field))
    last_used = np.full(len(field), -1, np.int32)
    cells, loaded = np.empty(size + 1, np.uint32), np.empty(size * NODES_PER_VALUE, np.uint32)
    for draw in range(count + 1):
        _regroup(places, unit, rng.random(size // unit if draw else 0))
        used = 0
        for place in places[:size]:
            cell = np.uint32(place)
            cells[used] = cell
            used += last_used[cell] != draw
            last_used[cell] = draw
            _add_powers(by_cell, cell, place - cell)
        touched = 0
        for cell in cells[:used]:
            for k in range(NODES_PER_VALUE):
                weight = _weight(by_cell, cell, k)
                if load[cell + k] == 0 and weight != 0:
                    loaded[touched] = cell + k
                    touched += 1
                load[cell + k] += weight
            for k in range(NODES_PER_VALUE):
                by_cell[cell, k] = 0
        # Emptying each node once it is counted leaves every pair to be met exactly once.
        for node in loaded[:touched]:
            weight, load[node] = load[node], 0
            nearby = np.dot(load[node - REACH : node + REACH + 1], _KERNEL)
            within[draw] += weight * (weight + 2 * nearby)
            with_all[draw] += weight * field[node]
    return within, with_all


@compiled
def _regroup(places: np.ndarray, unit: int, chances: np.ndarray) -> None:
    """Bring a random run of `unit` values to the front for each of the uniform `chances`.

    This waits for memory. With nothing else in the loop, it waits for many values at once.
    """
    runs = len(places) // unit
    for run, chance in enumerate(chances):
        chosen = run + int(chance * (runs - run))
        for step in range(unit):
            here, there = np.uint64(run * unit + step), np.uint64(chosen * unit + step)
            places[here], places[there] = places[there], places[here]


def _median_distance(ordered: np.ndarray) -> float:
    """Search for the distance within which half of all pairs lie."""
    half = (len(ordered) * (len(ordered) - 1) // 2 + 1) // 2

    def surplus(distance: float) -> float:
        return _pairs_within(ordered, distance) - half + 0.5

    if surplus(0.0) > 0:
        return 0.0
    return brentq(surplus, 0.0, ordered[-1] - ordered[0], xtol=1e-300, rtol=1e-9, maxiter=3000)


@compiled
def _pairs_within(ordered: np.ndarray, distance: float) -> int:
    pairs = start = end = 0
    while end < len(ordered):
        is_near = ordered[end] - ordered[start] <= distance
        pairs += (end - start) * is_near
        end += is_near
        start += not is_near
    return pairs
