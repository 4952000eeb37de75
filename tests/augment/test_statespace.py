"""The O(T) recursions against dense Student-t regression and against celerite2."""

import celerite2
import numpy as np
import pytest
from scipy import stats
from sklearn.gaussian_process.kernels import Matern

from fusiontool.augment.statespace.filtering import Hyperparameters, negative_log_likelihood
from fusiontool.augment.statespace.fitting import fit_hyperparameters
from fusiontool.augment.statespace.sampling import PathSampler
from fusiontool.augment.statespace.smoothing import smooth

every_kernel = pytest.mark.parametrize("order", [1, 2, 3])
PARAMETERS = Hyperparameters(length=7.0, variance=0.6, noise_variance=0.02, degrees_of_freedom=4.5)


def series(steps=60):
    rng = np.random.default_rng(0)
    return np.sin(np.arange(steps) / 6) + 0.1 * rng.standard_t(3, steps), 0.05 * rng.random(steps)


def kernel(order, parameters, first, second):
    unit = Matern(parameters.length, nu=order - 0.5)
    return parameters.variance * unit(first[:, None], second[:, None])


def dense(order, parameters, y, extra_noise):
    """Equations 2.2 and 2.3, and the multivariate t density."""
    time, nu = np.arange(len(y)), parameters.degrees_of_freedom
    K = kernel(order, parameters, time, time)
    Ky = K + np.diag(parameters.noise_variance + extra_noise)
    alpha = np.linalg.solve(Ky, y)
    covariance = (nu - 2 + y @ alpha) / (nu - 2 + len(y)) * (K - K @ np.linalg.solve(Ky, K))
    value = -stats.multivariate_t(shape=Ky * (nu - 2) / nu, df=nu).logpdf(y)
    return value, K @ alpha, covariance, alpha


@every_kernel
@pytest.mark.parametrize("length", [0.5, 7.0, 600.0])
def test_likelihood_mean_and_variance_match_dense_regression(order, length):
    parameters = PARAMETERS._replace(length=length)
    value, mean, covariance, _ = dense(order, parameters, *series())
    posterior = smooth(order, parameters, *series())
    found, _ = negative_log_likelihood(order, parameters, *series())
    assert found == pytest.approx(value, abs=1e-8)
    np.testing.assert_allclose(posterior.mean, mean, rtol=0, atol=1e-8)
    np.testing.assert_allclose(posterior.variance, np.diag(covariance), rtol=1e-8)


@every_kernel
def test_gradient_matches_differences_of_the_dense_likelihood(order):
    shift = np.array([0, 0, 0, 2])

    def value(change):
        moved = (np.array(PARAMETERS) - shift) * np.exp(change) + shift
        return dense(order, Hyperparameters(*moved), *series())[0]

    expected = [(value(h) - value(-h)) / 2e-5 for h in 1e-5 * np.eye(4)]
    _, gradient = negative_log_likelihood(order, PARAMETERS, *series())
    np.testing.assert_allclose(gradient, expected, rtol=1e-6)


@pytest.mark.parametrize("order", [2, 3])
def test_slope_is_the_derivative_of_the_dense_mean(order):
    *_, alpha = dense(order, PARAMETERS, *series())
    time = np.arange(60)
    later, earlier = (kernel(order, PARAMETERS, time + h, time) @ alpha for h in (1e-5, -1e-5))
    slope = smooth(order, PARAMETERS, *series()).slope
    np.testing.assert_allclose(slope, (later - earlier) / 2e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("order", "term"),
    [
        (1, celerite2.terms.RealTerm(a=0.6, c=1 / 7)),
        (2, celerite2.terms.Matern32Term(sigma=0.6**0.5, rho=7, eps=1e-5)),
    ],
)
def test_gaussian_limit_matches_celerite2(order, term):
    y, extra_noise = series(500)
    process = celerite2.GaussianProcess(term, t=np.arange(500.0), diag=0.02 + extra_noise)
    mean, variance = process.predict(y, return_var=True)
    parameters = PARAMETERS._replace(degrees_of_freedom=1e9)
    posterior = smooth(order, parameters, y, extra_noise)
    value, _ = negative_log_likelihood(order, parameters, y, extra_noise)
    assert value == pytest.approx(-process.log_likelihood(y), abs=1e-4)
    np.testing.assert_allclose(posterior.mean, mean, atol=1e-7)
    np.testing.assert_allclose(posterior.variance, variance, rtol=1e-5)


@every_kernel
@pytest.mark.parametrize("length", [7.0, 600.0])
def test_paths_have_the_dense_posterior_covariance(order, length):
    parameters, count = PARAMETERS._replace(length=length), 40_000
    _, _, covariance, _ = dense(order, parameters, *series())
    sampler = PathSampler([smooth(order, parameters, *series())] * 2)
    paths = sampler.deviations(np.random.default_rng(1), count)
    scale = np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
    first, second = paths[:, :, 0], paths[:, :, 1]
    assert np.abs((first.T @ first / count - covariance) / scale).max() < 5 * np.sqrt(2 / count)
    assert np.abs(first.T @ second / count / scale).max() < 5 / np.sqrt(count)


def test_paths_have_student_t_tails_and_the_band_covers_them():
    y, extra_noise = series(3)
    posterior = smooth(2, PARAMETERS._replace(degrees_of_freedom=2.5), y, extra_noise)
    values = PathSampler([posterior]).deviations(np.random.default_rng(2), 200_000)[:, 1, 0]
    standard = values / np.sqrt(posterior.variance[1])
    assert stats.kstest(standard, stats.t(5.5, scale=np.sqrt(3.5 / 5.5)).cdf).pvalue > 0.001
    assert np.mean(np.abs(standard) > 4) > 20 * 2 * stats.norm.sf(4)
    assert np.mean(np.abs(values) < posterior.half_width(0.95)[1]) == pytest.approx(0.95, abs=0.002)


@every_kernel
def test_fit_recovers_the_length_scale_and_the_signal_to_noise_ratio(order):
    truth = Hyperparameters(12.0, 0.05, 0.002, 100.0)
    time = np.arange(2000)
    covariance = kernel(order, truth, time, time) + truth.noise_variance * np.eye(2000)
    y = np.linalg.cholesky(covariance) @ np.random.default_rng(3).normal(size=2000)
    found = fit_hyperparameters(order, y, np.zeros(2000))
    assert found.length == pytest.approx(12, rel=0.3)
    assert found.variance / found.noise_variance == pytest.approx(25, rel=0.5)
