"""DTW against dtaidistance, the MMD test against NumPy, and sliced Wasserstein against POT."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import ot
from dtaidistance import dtw

from benchmarks.rows import Row, against
from benchmarks.timing import best_times
from fusiontool.augment.metrics.dtw import dtw_matrix
from fusiontool.augment.metrics.mmd import MmdTest, median_bandwidth
from fusiontool.augment.metrics.wasserstein import sliced_wasserstein
from fusiontool.runtime.parallel import thread_pool
from fusiontool.runtime.seeds import random_stream

TITLE = "Metrics"
PERMUTATIONS = 10_000


def measure(_: Path) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    series = 0.02 * np.cumsum(rng.normal(size=(1006, 200)), axis=1)
    yield _dtw(series)
    yield _mmd(series[:6], series[6:106])
    yield _sliced(rng.normal(size=(1200, 2)), rng.normal(size=(5000, 2)))


def _dtw(series: np.ndarray) -> Row:
    def ours() -> np.ndarray:
        with thread_pool(None) as pool:
            return dtw_matrix(series[:6], series[6:], pool)

    def peer() -> np.ndarray:
        return dtw.distance_matrix_fast(series, block=((0, 6), (6, 1006)), compact=True)

    np.testing.assert_allclose(ours().ravel(), peer(), rtol=1e-12)
    ours_time, peer_time = best_times(ours, peer, rounds=10)
    return against("DTW, 6 x 1000 pairs, T = 200", ours_time, "dtaidistance", peer_time, 10)


def _mmd(first: np.ndarray, second: np.ndarray) -> Row:
    bandwidth = median_bandwidth(first, second)

    def ours() -> float:
        test = MmdTest(first, second, bandwidth)
        with thread_pool(None) as pool:
            test.p_value(random_stream(0), PERMUTATIONS, pool, whole_series=False)
        return test.statistic

    started = time.perf_counter()
    expected = _dense_test(first.ravel(), second.ravel(), bandwidth)
    peer_time = time.perf_counter() - started
    np.testing.assert_allclose(ours(), expected, rtol=1e-6)
    job = "MMD test, 1200 against 20,000 values, 10,000 permutations"
    return against(job, best_times(ours)[0], "NumPy", peer_time, 100)


def _dense_test(first: np.ndarray, second: np.ndarray, bandwidth: float) -> float:
    """Sums the kernel's rows once, and per permutation only the smaller group's block."""
    values, n, m = np.r_[first, second] / (2**0.5 * bandwidth), len(first), len(second)

    def kernel_rows(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        block = np.subtract.outer(rows, columns)
        np.negative(np.square(block, out=block), out=block)
        return np.exp(block, out=block).sum(axis=1)

    row_sums = np.concatenate([kernel_rows(part, values) for part in np.array_split(values, 2000)])
    total, rng = row_sums.sum(), np.random.default_rng(0)

    def statistic(group: np.ndarray, dtype: type) -> float:
        chosen = values[group].astype(dtype)
        within, with_all = kernel_rows(chosen, chosen).sum(), row_sums[group].sum()
        others, between = total - 2 * with_all + within, with_all - within
        return (within - n) / (n * (n - 1)) + (others - m) / (m * (m - 1)) - 2 * between / (n * m)

    for _ in range(PERMUTATIONS):
        statistic(rng.choice(n + m, n, replace=False), np.float32)
    return statistic(np.arange(n), np.float64)


def _sliced(first: np.ndarray, second: np.ndarray) -> Row:
    angles = np.linspace(0, np.pi, 1000, endpoint=False)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    ours, peer = best_times(
        lambda: sliced_wasserstein(first, second, directions),
        lambda: ot.sliced_wasserstein_distance(first, second, p=1, projections=directions.T),
        rounds=3,
    )
    return against("Sliced Wasserstein, 1200 against 5000 points", ours, "POT", peer, 2)
