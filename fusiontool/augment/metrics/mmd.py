"""The maximum mean discrepancy of pooled values and its permutation tests (section 3.2).

Each value falls in a bin of a fine grid, and is spread over the nearest nodes by polynomial
interpolation. A sum of the Gaussian kernel over pairs then becomes a banded form in the nodes'
weights, which is exact to 1e-9 and linear in the number of values, however far the outliers lie.
"""

from concurrent.futures import Executor

import numpy as np
from scipy.optimize import brentq

from fusiontool.runtime.jit import compiled

NODES_PER_BANDWIDTH = 10
NODES_PER_VALUE = 8
# The kernel is below 1e-10 beyond this many nodes.
REACH = 7 * NODES_PER_BANDWIDTH
FEW_BINS = 2000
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
        bins = np.floor(positions)
        self._places = _pack(bins) + (positions - bins)
        self._totals = _spread(self._places)
        self._kernel_sums = np.convolve(self._totals, _KERNEL, "same")
        self.statistic = float(self._statistics(np.random.default_rng(0), 0, 1)[0])
        """The unbiased MMD²."""

    def p_value(
        self, rng: np.random.Generator, permutations: int, pool: Executor, whole_series: bool
    ) -> float:
        """Test by permuting single values, as the paper does, or whole series, which is valid."""
        unit = self._steps if whole_series else 1
        counts = [len(part) for part in np.array_split(range(permutations), STREAMS)]
        parts = pool.map(self._statistics, rng.spawn(STREAMS), counts, [unit] * STREAMS)
        permuted = np.concatenate([part[1:] for part in parts])
        # The margin makes a regrouping that equals the observed one count despite rounding.
        return (1 + np.count_nonzero(permuted >= self.statistic - 1e-12)) / (1 + len(permuted))

    def _statistics(self, rng: np.random.Generator, count: int, unit: int) -> np.ndarray:
        """MMD² of the observed groups, then of `count` permutations of runs of `unit` values."""
        n, m = self._size, len(self._places) - self._size
        within, with_all = _sums(rng, self._places.copy(), self._kernel_sums, n, unit, count)
        others = self._totals @ self._kernel_sums - 2 * with_all + within
        between = with_all - within
        return (within - n) / (n * (n - 1)) + (others - m) / (m * (m - 1)) - 2 * between / (n * m)


def _pack(bins: np.ndarray) -> np.ndarray:
    """Renumber the bins so that runs of empty ones shrink to just over the kernel's reach."""
    margin = REACH + NODES_PER_VALUE
    if np.ptp(bins) < FEW_BINS:
        return bins - bins.min() + margin
    occupied = np.unique(bins)
    packed = np.cumsum(np.minimum(np.diff(occupied, prepend=-np.inf), margin))
    return packed[np.searchsorted(occupied, bins)]


@compiled
def _spread(places: np.ndarray) -> np.ndarray:
    """The weight of each node, summed over all values at their `places` on the grid."""
    moments = np.zeros((int(places.max()) + 1, NODES_PER_VALUE))
    for place in places:
        _add_powers(moments, np.uint32(place), place - np.uint32(place))
    totals = np.zeros(len(moments) + 2 * (REACH + NODES_PER_VALUE))
    for index in range(len(moments)):
        for node in range(NODES_PER_VALUE):
            totals[index + node] += _weight(moments, index, node)
    return totals


@compiled
def _add_powers(moments: np.ndarray, index: np.uint32, offset: float) -> None:
    power = 1.0
    for k in range(NODES_PER_VALUE):
        moments[index, k] += power
        power *= offset


@compiled
def _weight(moments: np.ndarray, index: int, node: int) -> float:
    """A node's summed Lagrange weight, which is linear in the summed powers of the offsets."""
    total = 0.0
    for k in range(NODES_PER_VALUE):
        total += moments[index, k] * _LAGRANGE[k, node]
    return total


@compiled
def _sums(
    rng: np.random.Generator,
    places: np.ndarray,
    kernel_sums: np.ndarray,
    size: int,
    unit: int,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Kernel sums within a group of `size` values, and between it and all values.

    The first group is the observed one. The `count` others are drawn in runs of `unit` values.
    """
    within, with_all = np.zeros(count + 1), np.zeros(count + 1)
    by_bin, node_weights = np.zeros((len(kernel_sums), NODES_PER_VALUE)), np.zeros(len(kernel_sums))
    last_used = np.full(len(kernel_sums), -1, np.int32)
    bins = np.empty(size + 1, np.uint32)
    weighted_nodes = np.empty(size * NODES_PER_VALUE, np.uint32)
    for draw in range(count + 1):
        _regroup(places, unit, rng.random(size // unit if draw else 0))
        used = 0
        for place in places[:size]:
            index = np.uint32(place)
            bins[used] = index
            used += last_used[index] != draw
            last_used[index] = draw
            _add_powers(by_bin, index, place - index)
        touched = 0
        for index in bins[:used]:
            for k in range(NODES_PER_VALUE):
                weight = _weight(by_bin, index, k)
                if node_weights[index + k] == 0 and weight != 0:
                    weighted_nodes[touched] = index + k
                    touched += 1
                node_weights[index + k] += weight
            for k in range(NODES_PER_VALUE):
                by_bin[index, k] = 0
        # Emptying each node once it is counted leaves every pair to be met exactly once.
        for node in weighted_nodes[:touched]:
            weight, node_weights[node] = node_weights[node], 0
            nearby = np.dot(node_weights[node - REACH : node + REACH + 1], _KERNEL)
            within[draw] += weight * (weight + 2 * nearby)
            with_all[draw] += weight * kernel_sums[node]
    return within, with_all


@compiled
def _regroup(places: np.ndarray, unit: int, uniforms: np.ndarray) -> None:
    """Shuffle in part: for each of `uniforms`, bring a random run of `unit` values to the front.

    Memory latency limits this. In a loop of its own, the processor fetches many values at once.
    """
    runs = len(places) // unit
    for run, uniform in enumerate(uniforms):
        chosen = run + int(uniform * (runs - run))
        for k in range(unit):
            here, there = np.uint64(run * unit + k), np.uint64(chosen * unit + k)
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
