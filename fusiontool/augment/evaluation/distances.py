"""The paper's distances from a class's training shots to any other set of series."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import comb
from typing import NamedTuple

import numpy as np

from fusiontool.augment.evaluation.scores import SIGNIFICANCE, Score, Scores, Unsupported
from fusiontool.augment.metrics.correlation import as_correlation, cross_covariance
from fusiontool.augment.metrics.dtw import dtw_matrix
from fusiontool.augment.metrics.embedding import KernelPca, functional_residuals
from fusiontool.augment.metrics.mmd import MmdTest, median_bandwidth
from fusiontool.augment.metrics.spectra import mean_spectrum
from fusiontool.augment.metrics.wasserstein import (
    joint_wasserstein,
    sliced_wasserstein,
    wasserstein,
)
from fusiontool.runtime.parallel import SameThread
from fusiontool.runtime.seeds import random_stream

PROJECTIONS = 1000
MOST_FITTED_POINTS = 600
MOST_EMBEDDED_POINTS = 5000
MOST_TRANSPORTED_POINTS = 500
MOST_PERMUTED_VALUES, FEWEST_PERMUTED_SHOTS = 5000, 10
MOST_DTW_STEPS = 2000
MOST_DTW_ENTRIES = 2e10


def thinned(series: np.ndarray, steps: int) -> np.ndarray:
    """Average `series` (member, time, signal) over runs of steps, leaving at most `steps`."""
    starts = np.arange(0, series.shape[1], -(-series.shape[1] // steps))
    return np.add.reduceat(series, starts, axis=1) / np.diff([*starts, series.shape[1]])[:, None]


def some_points(series: np.ndarray, most: int, seed: int) -> np.ndarray:
    """A random choice of time points (point, signal) with all signals, from all members."""
    points = series.reshape(-1, series.shape[2])
    points = points[np.isfinite(points.sum(axis=1))]
    rng = random_stream(seed, "points")
    return points[rng.choice(len(points), min(most, len(points)), replace=False)]


class KernelPcaProjection:
    """Projects time points onto a class's kernel PCA, in units of its first component's spread."""

    def __init__(self, real: np.ndarray, seed: int) -> None:
        self._real, self._seed = real, seed

    @cached_property
    def pca(self) -> KernelPca:
        if self._real[..., 0].size < 8 or not np.ptp(self._real, axis=(0, 1)).any():
            raise Unsupported("it needs at least 8 time points that differ")
        return KernelPca.tuned(some_points(self._real, MOST_FITTED_POINTS, self._seed))

    @cached_property
    def _spread(self) -> float:
        return self.pca.embed(self.pca.points)[:, 0].std() or 1.0

    def __call__(self, series: np.ndarray) -> np.ndarray:
        return self.pca.embed(some_points(series, MOST_EMBEDDED_POINTS, self._seed)) / self._spread


class Series(NamedTuple):
    """Shots or samples (member, time, signal), min-max scaled by the class's training shots.

    `whole` is NaN before and after each member. `shared` is cut to the span that all training
    shots have, and holds no NaN. `onsets` are the first unstable steps in `whole`, or NaN.
    """

    whole: np.ndarray
    shared: np.ndarray
    onsets: np.ndarray

    def select(self, members: np.ndarray) -> Series:
        return Series(*(part[members] for part in self))


@dataclass(frozen=True)
class Pair:
    """The training `shots`, and the `others` to compare with them."""

    shots: Series
    others: Series
    embedding: KernelPcaProjection
    seed: int
    pool: Executor
    permutations: int = 0

    @property
    def real(self) -> np.ndarray:
        return self.shots.shared

    @property
    def other(self) -> np.ndarray:
        return self.others.shared

    def on_shared(self, real: np.ndarray, other: np.ndarray) -> Pair:
        """The same pair with other values on the shared span."""
        shots, others = self.shots._replace(shared=real), self.others._replace(shared=other)
        return replace(self, shots=shots, others=others)

    def leaving_out(self, shot: int) -> Pair:
        """The pair of one training shot and the remaining ones."""
        is_left_out = np.arange(len(self.real)) == shot
        rest, left_out = self.shots.select(~is_left_out), self.shots.select(is_left_out)
        return replace(self, shots=rest, others=left_out)

    def each_signal(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return list(zip(*(np.moveaxis(s, 2, 0) for s in (self.real, self.other)), strict=True))

    @cached_property
    def covariances(self) -> tuple[np.ndarray, np.ndarray]:
        if len(self.real) < 2:
            raise Unsupported("it needs the spread of at least two shots")
        # A single series has no mean of its own to deviate from.
        mean = self.real.mean(axis=0) if len(self.other) == 1 else None
        return cross_covariance(self.real), cross_covariance(self.other, mean)


def _wasserstein(pair: Pair) -> Scores:
    distances = pair.pool.map(wasserstein, pair.shots.whole.T, pair.others.whole.T)
    return {"wasserstein": Score(np.array(list(distances)), reason="it has no values")}


def _joint_wasserstein(pair: Pair) -> Scores:
    both = pair.shots.whole, pair.others.whole
    points = [some_points(series, MOST_TRANSPORTED_POINTS, pair.seed) for series in both]
    if not min(map(len, points)):
        raise Unsupported("no time point has all signals")
    return {"joint_wasserstein": Score.single(joint_wasserstein(*points))}


def _mmd(pair: Pair) -> Scores:
    shots, steps, signals = pair.real.shape
    tested = min(max(MOST_PERMUTED_VALUES // steps, FEWEST_PERMUTED_SHOTS), shots)
    stride = max(tested * steps // MOST_PERMUTED_VALUES, 1)
    chosen = random_stream(pair.seed, "mmd").permutation(shots)[:tested]

    def measure(signal: int, both: tuple[np.ndarray, np.ndarray]) -> list[float]:
        if (bandwidth := median_bandwidth(*both)) <= 1e-12:
            return [np.nan] * 3
        test = whole = MmdTest(*both, bandwidth)
        if not pair.permutations:
            return [whole.statistic, np.nan, np.nan]
        if tested < shots or stride > 1:
            test = MmdTest(both[0][chosen, ::stride], both[1][:, ::stride], bandwidth)
        p_value = partial(test.p_value, random_stream(pair.seed, "mmd", signal), pair.permutations)
        return [whole.statistic, p_value(SameThread(), False), p_value(SameThread(), True)]

    values = np.transpose(list(pair.pool.map(measure, range(signals), pair.each_signal())))
    reason = "most values are equal, so the kernel has no width"
    limits = [f"on {tested} shots chosen at random"] * (tested < shots)
    note = ", ".join(limits + [f"on one step in {stride}"] * (stride > 1))
    scores = {
        "mmd": Score(values[0], reason=reason),
        "mmd_p_pooled": Score(values[1], reason=reason, note=note),
        "mmd_p_shots": Score(values[2], reason=reason, note=note),
    }
    regroupings = min(comb(tested + len(pair.other), tested), 1 + pair.permutations)
    if pair.permutations and 1 / regroupings >= SIGNIFICANCE / signals:
        reason = "with so few shots, samples or permutations it could not find a difference"
        scores["mmd_p_shots"] = Score(reason=reason)
    return scores


def _correlation_error(pair: Pair) -> Scores:
    real, other = map(as_correlation, pair.covariances)
    errors = np.where(np.diagonal(real[0]) > 0, ((real - other) ** 2).mean(axis=(0, 2)), np.nan)
    return {"correlation_error": Score(errors, reason="the shots do not differ")}


def _covariance_difference(pair: Pair) -> Scores:
    real, other = pair.covariances
    return {"covariance_difference": Score(np.abs(real[0] - other[0]).mean(axis=1))}


def _psd_error(pair: Pair) -> Scores:
    difference = mean_spectrum(pair.real) - mean_spectrum(pair.other)
    return {"psd_error": Score((difference**2).mean(axis=0))}


def _kernel_pca(pair: Pair) -> Scores:
    # In a plane, evenly spaced directions converge faster than random ones.
    angles = np.linspace(0, np.pi, PROJECTIONS, endpoint=False)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    real, other = pair.embedding(pair.real), pair.embedding(pair.other)
    distances = sliced_wasserstein(real, other, directions)
    note = f"coefficient {pair.embedding.pca.coefficient:.3g}"
    return {"kernel_pca": Score(distances, per_signal=False, note=note)}


def _fpca(pair: Pair) -> Scores:
    if len(pair.real) < 2:
        raise Unsupported("it needs at least two shots")
    residuals, own = (functional_residuals(pair.real, s) for s in (pair.other, pair.real))
    return {
        "fpca_error": Score((residuals**2).mean(axis=(0, 1))),
        "fpca_residual_variance": Score(residuals.var(axis=(0, 1))),
        "fpca_training_error": Score((own**2).mean(axis=(0, 1)).round(20)),
    }


def _dtw(pair: Pair) -> Scores:
    real = thinned(pair.real, MOST_DTW_STEPS)
    count = max(int(MOST_DTW_ENTRIES / (real.size * real.shape[1])), 32)
    short = pair.on_shared(real, thinned(pair.other[:count], MOST_DTW_STEPS))
    by_size = (sorted(both, key=len) for both in short.each_signal())
    means = [dtw_matrix(few, many, pair.pool).mean() for few, many in by_size]
    is_whole = short.other.shape == pair.other.shape
    note = "" if is_whole else f"on {len(short.other)} series averaged to {real.shape[1]} steps"
    return {"dtw": Score(np.array(means), note=note)}


def _phases(pair: Pair) -> Scores:
    if not np.isfinite(pair.shots.onsets).any():
        raise Unsupported("the shots have no onset times; see data.onset")
    real, other = _by_phase(pair.shots), _by_phase(pair.others)

    def distance(first: np.ndarray, second: np.ndarray) -> Score:
        distances = pair.pool.map(wasserstein, first.T, second.T)
        return Score(np.array(list(distances)), reason="a phase has no points in the window")

    return {
        "wasserstein_stable": distance(real[0], other[0]),
        "wasserstein_unstable": distance(real[1], other[1]),
        "wasserstein_between_phases": distance(*real),
        "wasserstein_between_phases_samples": distance(*other),
    }


def _by_phase(series: Series) -> tuple[np.ndarray, np.ndarray]:
    is_unstable = np.arange(series.whole.shape[1]) >= series.onsets[:, None]
    return series.whole[~is_unstable], series.whole[is_unstable]


DISTANCES: dict[str, Callable[[Pair], Scores]] = {
    "wasserstein": _wasserstein,
    "joint_wasserstein": _joint_wasserstein,
    "mmd": _mmd,
    "correlation_error": _correlation_error,
    "covariance_difference": _covariance_difference,
    "psd_error": _psd_error,
    "kernel_pca": _kernel_pca,
    "fpca": _fpca,
    "dtw": _dtw,
    "phases": _phases,
}
