"""Each metric against an independent implementation, and on spoilt samples."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import ot
import pytest
from dtaidistance import dtw
from scipy import signal, stats
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA, KernelPCA
from sklearn.metrics import f1_score

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.evaluation.assess import assess
from fusiontool.augment.evaluation.comparison import Comparison
from fusiontool.augment.evaluation.distances import KernelPcaProjection
from fusiontool.augment.metrics.correlation import as_correlation, cross_covariance
from fusiontool.augment.metrics.dtw import dtw_matrix
from fusiontool.augment.metrics.embedding import COEFFICIENTS, KernelPca, functional_residuals
from fusiontool.augment.metrics.mmd import MmdTest, median_bandwidth
from fusiontool.augment.metrics.som import DtwMap
from fusiontool.augment.metrics.spectra import mean_spectrum
from fusiontool.augment.metrics.wasserstein import sliced_wasserstein, wasserstein
from tests.augment.files import as_class

TIME = np.arange(-59, 1) * 0.01


@pytest.fixture(scope="module")
def pool():
    with ThreadPoolExecutor(2) as pool:
        yield pool


def population(count, seed):
    """Three signals with offsets, shared slow wiggles and a change in the last 0.15 s."""
    rng = np.random.default_rng(seed)
    wiggles = signal.lfilter([0.03], [1, -0.8], rng.normal(size=(count, 60, 1)), axis=1)
    offsets = 0.05 * rng.normal(size=(count, 1, 1))
    trend = np.column_stack([TIME > -0.15, TIME < -0.15, 0.5 + 0.5 * np.sin(20 * TIME)])
    return trend + (wiggles + offsets) * [1, -1, 1] + 0.01 * rng.normal(size=(count, 60, 3))


def test_wasserstein_matches_scipy_and_pot():
    first, second = population(6, 0), population(17, 1)
    expected = stats.wasserstein_distance(first.ravel(), second.ravel())
    assert wasserstein(first, second) == pytest.approx(expected, rel=1e-12)
    first, second = first.reshape(-1, 3), second.reshape(-1, 3)
    directions = ot.sliced.get_random_projections(3, 70, seed=0)
    expected = ot.sliced_wasserstein_distance(first, second, p=1, projections=directions)
    assert sliced_wasserstein(first, second, directions.T).mean() == pytest.approx(expected)


def test_dtw_matches_dtaidistance_for_unequal_lengths(pool):
    few, many = population(3, 0)[:, :41, 0], population(70, 1)[:, :, 0]
    expected = [
        [dtw.distance_fast(a.copy(), b.copy(), use_pruning=False) for b in many] for a in few
    ]
    np.testing.assert_allclose(dtw_matrix(few, many, pool), expected, rtol=1e-12)


def dense_mmd(first, second, bandwidth):
    def mean_kernel(a, b):
        kernel = np.exp(-0.5 * (np.subtract.outer(a, b) / bandwidth) ** 2)
        return kernel[~np.eye(len(a), dtype=bool)].mean() if a is b else kernel.mean()

    x, y = first.ravel(), second.ravel()
    return mean_kernel(x, x) + mean_kernel(y, y) - 2 * mean_kernel(x, y)


@pytest.mark.parametrize("outlier", [0, 1e9])
def test_mmd_and_its_bandwidth_match_the_dense_formulae(outlier):
    first, second = population(3, 0)[:, :59, 2], 1.3 * population(15, 1)[:, :59, 2]
    first[0, 5] += outlier
    bandwidth = median_bandwidth(first, second)
    distances = pdist(np.r_[first.ravel(), second.ravel()][:, None])
    assert bandwidth == pytest.approx(np.median(distances) / 2, rel=1e-8)
    expected = dense_mmd(first, second, bandwidth)
    assert MmdTest(first, second, bandwidth).statistic == pytest.approx(expected, rel=1e-7)
    assert MmdTest(second, first, bandwidth).statistic == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(("whole_series", "shape"), [(True, (-1, 10)), (False, (-1, 1))])
def test_mmd_p_values_match_scipys_permutation_test(pool, whole_series, shape):
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(3, 10)), rng.normal(0.1, size=(7, 10))
    units = np.r_[first, second].reshape(shape)
    split = len(units) * 3 // 10
    expected = stats.permutation_test(
        (np.arange(split), np.arange(split, len(units))),
        lambda a, b: dense_mmd(units[a], units[b], 0.5),
        alternative="greater",
        n_resamples=4000,
        random_state=0,
    ).pvalue
    found = MmdTest(first, second, 0.5).p_value(rng, 20_000, pool, whole_series)
    assert 0.02 < expected < 0.9
    assert found == pytest.approx(expected, abs=0.025)


def test_under_the_null_only_the_whole_shot_test_keeps_its_level(pool):
    rng, rejections = np.random.default_rng(4), []
    for seed in range(1000):
        series = population(46, seed)[:, :40, 0]
        test = MmdTest(series[:6], series[6:], median_bandwidth(series))
        rejections.append([test.p_value(rng, 199, pool, whole) <= 0.05 for whole in (True, False)])
    by_shots, by_values = np.mean(rejections, axis=0)
    assert by_shots == pytest.approx(0.05, abs=3 * np.sqrt(0.05 * 0.95 / 1000))
    assert by_values > 0.4


@pytest.mark.parametrize("steps", [59, 60])
def test_spectrum_matches_scipy(steps):
    series = population(4, 0)[:, :steps]
    expected = signal.periodogram(series, window="hann", axis=1)[1].mean(axis=0)
    np.testing.assert_allclose(mean_spectrum(series), expected, atol=1e-14)


def test_correlation_at_each_lag_matches_numpy():
    series = population(5, 0)
    deviations = series - series.mean(axis=0)
    found = as_correlation(cross_covariance(series))
    for lag in (0, 3, 59):
        both = np.concatenate([deviations, np.roll(deviations, -lag, axis=1)], axis=2)
        np.testing.assert_allclose(found[lag], np.corrcoef(both.reshape(-1, 6).T)[:3, 3:])


def test_kernel_pca_matches_scikit_learn_and_is_tuned():
    points, new = (population(3, seed).reshape(-1, 3) - 0.5 for seed in (0, 1))
    pca = KernelPca.tuned(points)
    reference = KernelPCA(2, kernel="poly", degree=3, gamma=pca.coefficient, eigen_solver="dense")
    expected, found = reference.fit(points).transform(new), pca.embed(new)
    np.testing.assert_allclose(found * np.sign(found[0] * expected[0]), expected, atol=1e-7)
    errors = [KernelPca.fit(points, c).reconstruction_error(new) for c in COEFFICIENTS]
    assert pca.reconstruction_error(new) < min(1.2 * min(errors), 0.1 * new.var())


def test_functional_pca_matches_scikit_learn():
    training, series = population(12, 0), population(4, 1)
    pca, rows = PCA(5, svd_solver="full").fit(training.reshape(12, -1)), series.reshape(4, -1)
    expected = rows - pca.inverse_transform(pca.transform(rows))
    np.testing.assert_allclose(
        functional_residuals(training, series).reshape(4, -1), expected, atol=1e-12
    )


def test_the_map_predicts_by_its_nearest_node_and_scores_like_scikit_learn():
    training, labels = population(6, 0).mT.reshape(-1, 60, 1), np.tile([0, 1, 2], 6)
    som = DtwMap(training, labels, seed=0)
    assert som.f1(training, labels).tolist() == [1, 1, 1]
    noisy = training + np.random.default_rng(0).normal(0, 1.5, training.shape)
    nearest = [np.argmin([dtw.distance(s[:, 0], node) for node in som.nodes]) for s in noisy]
    expected = f1_score(labels, som.node_labels[nearest], average=None)
    assert expected.mean() < 1
    np.testing.assert_allclose(som.f1(noisy, labels), expected)


def scrambled_signals(samples):
    return np.stack([np.roll(samples[:, :, k], k, axis=0) for k in range(3)], axis=2)


SPOILERS = {
    "shifted": lambda samples: samples + 0.15,
    "uncorrelated": scrambled_signals,
    "oscillating": lambda samples: samples + 0.4 * np.sin(90 * TIME)[:, None],
    "swapped": lambda samples: samples[:, :, [1, 2, 0]],
    "no precursor": lambda samples: np.where((TIME > -0.15)[:, None], samples[:, :1], samples),
}


@pytest.fixture(scope="module")
def scores(pool):
    good, comparison = population(200, 1), Comparison(as_class(population(20, 0), TIME, -0.145))
    sets = {"good": good, **{name: spoil(good) for name, spoil in SPOILERS.items()}}
    sets = {name: comparison.series(TIME, s, np.full(200, -0.145)) for name, s in sets.items()}
    config = AugmentConfig(output=".", evaluate={"permutations": 500})
    embedding = KernelPcaProjection(comparison.real.shared, 0)
    return assess(comparison, sets, None, embedding, config, pool).samples


@pytest.mark.parametrize(
    ("metric", "spoiler"),
    [
        ("wasserstein", "shifted"),
        ("joint_wasserstein", "shifted"),
        ("mmd", "shifted"),
        ("kernel_pca", "shifted"),
        ("correlation_error", "uncorrelated"),
        ("covariance_difference", "uncorrelated"),
        ("psd_error", "oscillating"),
        ("fpca_error", "oscillating"),
        ("fpca_residual_variance", "oscillating"),
        ("dtw", "oscillating"),
        ("wasserstein_stable", "shifted"),
        ("wasserstein_unstable", "no precursor"),
    ],
)
def test_each_distance_rises_when_it_should(scores, metric, spoiler):
    assert scores[spoiler][metric].mean > 2 * abs(scores["good"][metric].mean)


def test_tests_and_clustering_notice_spoilt_samples(scores):
    assert scores["shifted"]["mmd_p_shots"].mean < 0.01 < scores["good"]["mmd_p_shots"].values.min()
    assert scores["swapped"]["som_f1"].mean < 0.1 < 0.95 < scores["good"]["som_f1"].mean
    stable = [scores[name]["wasserstein_stable"].mean for name in ("good", "no precursor")]
    assert stable[0] == stable[1]
