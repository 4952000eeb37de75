from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.signal import lfilter

from fusiontool.augment.metrics.correlation import cross_covariance
from fusiontool.augment.models import colouring
from fusiontool.augment.models.published import PublishedModel

COLOURINGS = ["none", "covariance", "cross_covariance", "sampled_covariance"]


def lagged_shots(count=5, steps=40):
    """Three signals in very different units; the second follows the first by three steps."""
    rng = np.random.default_rng(0)
    first = lfilter([1], [1, -0.6], rng.normal(size=(count, steps + 3)))
    signals = [first[:, 3:], first[:, :-3], rng.normal(size=(count, steps)) - first[:, 3:]]
    return np.stack(signals, axis=-1) * [1, 1e20, 1e-6]


def fit(shots):
    with ThreadPoolExecutor(1) as pool:
        return PublishedModel.fit(shots, 2, pool)


def dense_global_covariance(residuals):
    """Equations 2.10 and 2.11, summed term by term."""
    shots, steps, signals = residuals.shape
    matrix = np.empty((steps, signals, steps, signals))
    for t1, t2 in np.ndindex(steps, steps):
        shifted = np.roll(residuals, t1 - t2, axis=1)
        matrix[t1, :, t2] = np.einsum("ntr,nts->rs", residuals, shifted) / ((shots - 1) * steps)
    return matrix.reshape(steps * signals, -1)


@pytest.mark.parametrize(("shots", "steps"), [(2, 12), (3, 11), (7, 12)])
def test_fft_colouring_equals_the_dense_matrix_root(shots, steps):
    rng = np.random.default_rng(1)
    residuals = rng.normal(size=(shots, steps, 3))
    residuals -= residuals.mean(axis=0)
    values, vectors = np.linalg.eigh(dense_global_covariance(residuals))
    root = vectors * np.sqrt(np.where(values > 1e-12, values, 0)) @ vectors.T
    whitened = rng.normal(size=(4, steps, 3))
    coloured = colouring.CrossCovarianceRoot(residuals).colour(whitened)
    np.testing.assert_allclose(coloured.reshape(4, -1), whitened.reshape(4, -1) @ root, atol=1e-10)


def test_cross_covariance_equals_the_dense_sums():
    series = lagged_shots(4, 9) / [1, 1e20, 1e-6]
    expected = dense_global_covariance(series - series.mean(axis=0))[:3].reshape(3, 9, 3)
    np.testing.assert_allclose(cross_covariance(series), expected.transpose(1, 0, 2), atol=1e-12)


@pytest.mark.parametrize(
    ("name", "matches_at_lag_0", "matches_at_all_lags"),
    [
        ("none", False, False),
        ("covariance", True, False),
        ("sampled_covariance", True, False),
        ("cross_covariance", True, True),
    ],
)
def test_each_colouring_restores_what_it_should(name, matches_at_lag_0, matches_at_all_lags):
    model = fit(lagged_shots(12, 120))
    samples = model.sampler(name)(np.random.default_rng(2), 40_000)
    real, drawn = (cross_covariance(model.scaling.to_unit(s)) for s in (model.shots, samples))
    error = np.abs(real - drawn) / real[0].max()
    assert (error[0].max() < 0.03) == matches_at_lag_0
    assert (error.max() < 0.03) == matches_at_all_lags
    assert (
        np.abs(model.scaling.to_unit(samples.mean(0)) - model.scaling.to_unit(model.mean)).max()
        < 0.01
    )


def test_cross_covariance_spreads_the_noise_over_the_whole_window():
    # Whitening a smooth path as if it were periodic would pile the noise up at both ends.
    model = fit(np.random.default_rng(3).normal(size=(6, 200, 2)))
    spread = model.sampler("cross_covariance")(np.random.default_rng(4), 2000).std(axis=0)
    assert spread.max() < 1.2 * spread.min()


def test_sampled_covariances_vary_like_the_shots():
    rng = np.random.default_rng(5)
    covariances = colouring.shot_covariances(rng.normal(size=(5, 30, 2)))
    drawn = colouring.draw_covariances(rng, covariances, 50_000)
    np.testing.assert_allclose(drawn.std(axis=0), covariances.std(axis=0, ddof=1), rtol=0.02)


@pytest.mark.parametrize("name", COLOURINGS)
@pytest.mark.parametrize("count", [1, 2])
def test_few_shots_and_a_constant_signal_are_valid(name, count):
    shots = lagged_shots(count)
    shots[:, :, 1] = 3.7e19
    samples = fit(shots).sampler(name)(np.random.default_rng(6), 50)
    assert (samples[:, :, 1] == 3.7e19).all()
    assert np.isfinite(samples).all()
    assert samples[:, :, 2].std(axis=0).min() > 0


def test_a_positive_signal_stays_positive():
    model = fit(np.abs(lagged_shots()))
    assert model.sampler("cross_covariance", False)(np.random.default_rng(7), 100).min() < 0
    assert model.sampler("cross_covariance")(np.random.default_rng(7), 100).min() > 0
