"""The Matérn-3/2 likelihood and posterior sampling, against celerite2."""

from collections.abc import Iterator
from pathlib import Path

import celerite2
import jax
import numpy as np

from benchmarks.rows import Row, against
from benchmarks.timing import best_times
from fusiontool.augment.models.drawing import Samples, draw_batches
from fusiontool.augment.models.published import PublishedModel
from fusiontool.augment.statespace.filtering import Hyperparameters, negative_log_likelihood
from fusiontool.runtime.parallel import thread_pool

TITLE = "The state-space model"
STEPS, SIGNALS, SAMPLES = 10_000, 5, 1000
PARAMETERS = Hyperparameters(length=80.0, variance=0.1, noise_variance=0.01, degrees_of_freedom=5.0)
TIME = np.arange(float(STEPS))


def measure(_: Path) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    shots = 0.3 * np.sin(TIME / 200)[:, None] + 0.05 * rng.normal(size=(6, STEPS, SIGNALS))
    yield _likelihood(shots[:, :, 0].mean(axis=0), shots[:, :, 0].var(axis=0))
    yield from _sampling(shots)


def _likelihood(values: np.ndarray, noise: np.ndarray) -> Row:
    jax.config.update("jax_enable_x64", True)
    from celerite2.jax import GaussianProcess, terms

    @jax.jit
    @jax.value_and_grad
    def peer(logs):
        length, variance, noise_variance = jax.numpy.exp(logs)
        process = GaussianProcess(terms.Matern32Term(sigma=variance**0.5, rho=length))
        process.compute(TIME, diag=noise_variance + noise, check_sorted=False)
        return process.log_likelihood(values)

    logs = jax.numpy.log(np.array(PARAMETERS[:3]))
    ours, theirs = best_times(
        lambda: negative_log_likelihood(2, PARAMETERS, values, noise),
        lambda: jax.block_until_ready(peer(logs)),
        calls=100,
    )
    return against("Likelihood with gradient, T = 10,000", ours, "celerite2 (JAX)", theirs, 5)


def _sampling(shots: np.ndarray) -> Iterator[Row]:
    def ours(colouring: str) -> None:
        paths = PublishedModel(shots, 2, [PARAMETERS] * SIGNALS).sampler(colouring)

        def draw(rng: np.random.Generator, count: int) -> Samples:
            return Samples.of(paths(rng, count))

        with thread_pool(None) as pool:
            for _ in draw_batches(draw, STEPS * SIGNALS, SAMPLES, pool, 0, "bench"):
                pass

    plain, coloured, peer = best_times(
        lambda: ours("none"), lambda: ours("cross_covariance"), lambda: _matheron(shots), rounds=3
    )
    job = f"{SAMPLES} x {SIGNALS} posterior paths, T = 10,000"
    yield against(job, plain, "celerite2", peer, 4)
    yield against("The same, coloured by FFT", coloured, "celerite2, not coloured", peer, 2)


def _matheron(shots: np.ndarray) -> None:
    """celerite2's own conditional sampler is dense. This is the O(T) way on its solver."""
    rng = np.random.default_rng(0)
    term = celerite2.terms.Matern32Term(sigma=PARAMETERS.variance**0.5, rho=PARAMETERS.length)
    for signal in shots.T:
        noise = PARAMETERS.noise_variance + signal.var(axis=1, keepdims=True)
        prior = celerite2.GaussianProcess(term, t=TIME, diag=1e-9)
        observed = celerite2.GaussianProcess(term, t=TIME, diag=noise[:, 0])
        for _ in range(SAMPLES // 50):
            paths = prior.dot_tril(rng.standard_normal((STEPS, 50)), inplace=True)
            noisy = signal.mean(axis=1, keepdims=True) - noise**0.5 * rng.standard_normal(
                paths.shape
            )
            noisy -= noise * observed.apply_inverse(noisy - paths, inplace=True)
