"""The hierarchical model on classes whose truth is known."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter
from sklearn.gaussian_process.kernels import Matern

from fusiontool.augment.config import ModelConfig, SampleConfig
from fusiontool.augment.metrics.unseen import energy_distance, score_unseen
from fusiontool.augment.models.constraints import check_constraints
from fusiontool.augment.models.fitted import FittedClass
from fusiontool.augment.models.hierarchical.link import Link
from fusiontool.augment.models.hierarchical.modes import find_modes
from fusiontool.augment.shots.outliers import find_outliers
from fusiontool.augment.shots.shot import Trace
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.augment.statespace.layers import Layers, layered_likelihood
from fusiontool.augment.statespace.sampling import PriorSampler
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.parallel import SameThread

STEPS = 80
TIME = np.arange(1 - STEPS, 1) * 0.02


def population(count, seed=0, signals=3):
    """Levels near 10 whose offsets are correlated (+, +, −), with drifts and noise."""
    rng = np.random.default_rng(seed)
    common = rng.normal(size=(count, 1, 1)) * np.resize([1, 1, -1], signals)
    offsets = 0.5 * common + 0.15 * rng.normal(size=(count, 1, signals))
    drifts = lfilter([0.04], [1, -0.95], rng.normal(size=(count, 2 * STEPS, signals)), axis=1)
    return 10 + offsets + drifts[:, STEPS:] + 0.03 * rng.normal(size=(count, STEPS, signals))


def fit(values, onsets=np.nan, disruptions=0.0, names=None, **keys):
    count, steps, signals = values.shape
    names = [list(map(str, range(count))), names or list(map(str, range(signals)))]
    labels = [np.broadcast_to(times, count) for times in (onsets, disruptions)]
    shots = ShotClass("c", *names, [""] * signals, TIME[-steps:], values, values, *labels)
    check_constraints(shots, config := ModelConfig(**keys))
    with ThreadPoolExecutor(2) as pool:
        return FittedClass.fit(shots, "hierarchical", config, pool)


def draw(fitted, count=500):
    return fitted.sampler(SampleConfig())(np.random.default_rng(1), count)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_layered_likelihood_and_gradient_match_the_dense_density_with_gaps(order):
    series = population(3)[:, :30, 0] - 10
    series[0, :7] = series[1, 12:15] = np.nan
    layers = Layers(0.2, 15.0, 0.05, 2.0, 0.01, 0.002, 4.0)

    def dense(change):
        offset, slow_length, slow, fast_length, fast, noise, excess = layers * np.exp(change)
        total = 0
        for values in series:
            t = np.flatnonzero(np.isfinite(values))[:, None]
            K = offset + noise * np.eye(len(t)) + slow * Matern(slow_length, nu=order - 0.5)(t)
            K += fast * Matern(fast_length, nu=order - 0.5)(t)
            density = stats.multivariate_t(shape=K * excess / (excess + 2), df=excess + 2)
            total -= density.logpdf(values[t[:, 0]])
        return total

    value, gradient, _ = layered_likelihood(order, layers, series)
    assert value == pytest.approx(dense(np.zeros(7)), abs=1e-8)
    expected = [(dense(h) - dense(-h)) / 2e-5 for h in 1e-5 * np.eye(7)]
    np.testing.assert_allclose(gradient, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_prior_paths_have_the_kernels_covariance_and_the_correlation_asked_for(order):
    root = np.linalg.cholesky([[1, 0.7], [0.7, 1]]).T
    paths = PriorSampler(order, np.array([5.0, 5.0]), root)(np.random.default_rng(0), 40_000, 12)
    expected = np.kron(Matern(5, nu=order - 0.5)(np.arange(12.0)[:, None]), root.T @ root)
    np.testing.assert_allclose(np.cov(paths.reshape(40_000, -1).T), expected, atol=0.03)


def test_six_shots_give_a_band_that_covers_unseen_ones_without_copying():
    scores = []
    for seed in range(25):
        training, unseen = np.split(population(46, seed), [6])
        scores.append(score_unseen(draw(fit(training), 300).values, training, unseen))
    coverage, _, roughness, near_copy = np.mean(scores, axis=0)
    assert 0.85 < coverage < 0.95
    assert roughness < 0.1 * np.diff(training, 2, axis=1).std()
    assert 0.7 < near_copy < 1.5


def test_offsets_are_correlated_and_the_spread_grows_only_at_the_end():
    shots = population(30)
    shots[:, :, 0] += np.random.default_rng(2).normal(0, 3, (30, 1)) * np.exp(TIME / 0.08)
    samples = draw(fit(shots), 3000).values
    real, drawn = (np.corrcoef(values[:, :50].mean(axis=1).T) for values in (shots, samples))
    np.testing.assert_allclose(drawn, real, atol=0.12)
    np.testing.assert_allclose(
        samples.std(axis=0)[[0, 40, -1]], shots.std(axis=0)[[0, 40, -1]], rtol=0.3
    )


@pytest.mark.parametrize("sizes", [(4, 4), (5, 3, 1)])
def test_modes_are_found_and_nothing_is_drawn_between_them(sizes):
    truth = np.repeat(np.arange(len(sizes)), sizes)
    shots = population(len(truth))
    shots[:, :, 1] += 20 * truth[:, None]
    fitted = fit(shots)
    assert fitted.model.modes.tolist() == truth.tolist()
    levels = (draw(fitted, 2000).values[:, :, 1].mean(axis=1) - 10) / 20
    assert np.abs(levels - levels.round()).max() < 0.35
    np.testing.assert_allclose(
        np.bincount(levels.round().astype(int)) / 2000, np.divide(sizes, sum(sizes)), atol=0.1
    )


def test_modes_may_differ_only_in_how_they_end():
    shots = population(10)
    shots[:4, -12:, 2] -= np.linspace(0, 12, 12)
    assert len(set(zip(fit(shots).model.modes, np.arange(10) < 4, strict=True))) == 2


@pytest.mark.parametrize(("name", "sizes"), [("x", [1, -1, 1]), ("Ip", [1, -0.35, 0.6, -0.8])])
def test_a_current_keeps_one_direction_in_each_sample(name, sizes):
    shots = population(len(sizes), signals=1) * np.reshape(sizes, (-1, 1, 1))
    samples = draw(fit(shots, names=[name])).values[:, :, 0]
    assert np.abs(np.sign(samples).mean(axis=1)).min() == 1
    assert 0.2 < np.mean(samples > 0) < 0.8
    assert np.mean(np.abs(samples) < 2) < 0.1


def test_a_hundredfold_rise_keeps_its_quiet_level_and_its_onset():
    leads = np.random.default_rng(4).uniform(0.25, 0.45, (6, 1, 1))
    shots = (
        1e-4
        * np.exp(0.4 * (population(6, signals=1) - 10))
        * 100 ** np.maximum(1 + TIME[:, None] / leads, 0)
    )
    values, _, onsets = draw(fit(shots))
    low, high = np.quantile(values[:, :40], [0.05, 0.95])
    assert 0.4e-4 < low < high < 2.5e-4
    assert np.median(0.02 * (STEPS - 1 - onsets)) == pytest.approx(np.median(leads), rel=0.2)


@pytest.mark.parametrize("count", [4, 6, 30])
def test_one_mode_is_rarely_split(count):
    splits = [find_modes(population(count, seed)).any() for seed in range(150)]
    assert np.mean(splits) <= 0.04


@pytest.mark.parametrize("is_labelled", [True, False])
def test_onsets_vary_as_in_the_shots_and_label_the_samples(is_labelled):
    leads = np.random.default_rng(3).lognormal(np.log(0.4), 0.35, 15)
    shots = population(15)
    shots[:, :, 0] -= 6 * np.maximum(1 + TIME / leads[:, None], 0)
    fitted = fit(shots, onsets=-leads if is_labelled else np.nan)
    values, _, onsets = draw(fitted)
    labelled = 0.02 * (STEPS - 1 - onsets)
    halfway = -2 * TIME[(values[:, :, 0] < values[:, :20, :1].mean(axis=1) - 3).argmax(axis=1)]
    assert fitted.has_phases
    assert np.median(labelled) == pytest.approx(np.median(leads), rel=0.2)
    assert np.log(labelled).std() == pytest.approx(np.log(leads).std(), rel=0.25)
    assert stats.spearmanr(labelled, halfway).statistic > 0.9


def test_a_class_without_a_precursor_or_a_disruption_gets_no_phases():
    assert not fit(population(6)).has_phases
    assert not fit(
        population(6) - 6 * np.maximum(1 + TIME / 0.4, 0)[:, None], disruptions=np.nan
    ).has_phases


def test_the_final_collapse_keeps_its_depth():
    shots = population(6)
    shots[:, -1] *= 0.1
    ends = np.median(draw(fit(shots)).values[:, -3:, 0], axis=0)
    np.testing.assert_allclose(ends, shots[:, -3:, 0].mean(axis=0), atol=0.2)


def test_short_shots_and_a_missing_signal_cut_nothing():
    shots = population(6) + np.arange(6)[:, None, None] / 2
    shots[3:, :40] = shots[0, :, 2] = shots[1, 50:60] = np.nan
    samples = draw(fit(shots), 4000).values
    assert samples.shape[1] == STEPS
    assert np.isfinite(samples).all()
    # The three highest shots start halfway, which must not put a step into the mean.
    assert np.abs(np.diff(samples.mean(axis=0)[:, 0])).max() < 0.15


def test_ramp_ups_at_different_times_stay_sharp():
    starts, shots = np.array([0, 6, 11, 17, 24, 30])[:, None], population(6)
    since = np.arange(STEPS) - starts
    shots *= np.where(since < 0, np.nan, np.minimum(0.2 + since / 10, 1))[:, :, None]
    values, drawn_starts, _ = draw(fit(shots))
    after_ramp = values[np.arange(500), drawn_starts.astype(int) + 9, 0]
    assert np.median(after_ramp) == pytest.approx(10, abs=0.6)
    assert drawn_starts.std() > 5


def test_signals_that_are_flat_in_each_shot_stay_near_their_levels():
    # These gaps leave the flat signals with no jitter at all, but for one stretch.
    shots = np.tile(np.array([0.0, 1.0])[:, None, None], (1, 30, 3))
    shots[:, :, 0] = population(2, 45)[:, :30, 0]
    shots[np.random.default_rng(45).random(shots.shape) < 0.3] = np.nan
    assert draw(fit(shots), 100).values[:, :, 1:].max() < 20


def test_bounds_hold_without_piling_up():
    shots = population(6)
    shots[:, :, 0] = np.exp(3 * (shots[:, :, 0] - 10))
    top = shots[:, :, 1].max() + 0.01
    samples = draw(fit(shots, bounds={"1": (None, top)}), 2000).values
    assert samples[:, :, 0].min() > 0
    assert samples[:, :, 1].max() < top
    assert np.mean(samples[:, :, 1] > top - 1e-3) < 0.01
    with pytest.raises(InputError, match="of '1' in class 'c' lies outside"):
        fit(shots, bounds={"1": (0, 1)})


def test_bounds_may_exclude_exactly_a_twentieth():
    values = population(20)
    bounds = {"1": (None, values[:, :, 1].max() + 0.01)}
    values[:2, : len(TIME) // 2, 1] += 5
    assert np.mean(values[:, :, 1] > bounds["1"][1]) == 0.05
    assert draw(fit(values, bounds=bounds)).values[:, :, 1].max() < bounds["1"][1]


def test_a_refit_on_few_shots_is_not_refused_for_what_its_class_may_hold():
    values = population(12)
    bounds = {"1": (None, values[:, :, 1].max() + 0.01)}
    values[0, : len(TIME) // 2, 1] += 5
    few = fit(values, bounds=bounds).shots.select(np.arange(3))
    refitted = FittedClass.fit(few, "hierarchical", ModelConfig(bounds=bounds), SameThread())
    assert draw(refitted).values[:, :, 1].max() < bounds["1"][1]


def test_the_link_inverts_exactly():
    values = np.random.default_rng(0).uniform(0.05, 0.95, (2, 50, 3))
    link = Link.of(values, np.array([0, 0, -np.inf]), np.array([1, np.inf, np.inf]))
    np.testing.assert_allclose(link.inverse(link.forward(values)), values)


def test_a_derived_signal_follows_from_the_samples():
    shots = population(6) * [1, -1, 1]
    shots[:, :, 2] = 0.3 * shots[:, :, 0] ** 2 / np.abs(shots[:, :, 1])
    samples = draw(fit(shots, derived={"2": {"0": 2, "1": -1}})).values
    np.testing.assert_allclose(samples[..., 2], -0.3 * samples[..., 0] ** 2 / samples[..., 1])
    with pytest.raises(InputError, match="'2' is not that product"):
        fit(shots, derived={"2": {"0": -2, "1": 3}})


@pytest.mark.parametrize(
    ("count", "steps", "signals"), [(1, 80, 3), (2, 3, 2), (3, 5, 50), (500, 20, 2)]
)
def test_any_size_and_a_constant_signal_are_valid(count, steps, signals):
    shots = population(count, signals=signals)[:, :steps]
    shots[:, :, 0] = 3.7e19
    samples = draw(fit(shots), 50).values
    assert (samples[:, :, 0] == 3.7e19).all()
    assert np.abs(samples[:, :, 1:] - 10).max() < 8
    assert samples[:, :, 1].std(axis=0).min() > 0


@pytest.mark.parametrize(
    ("shots", "place", "value", "is_fault"),
    [
        ([0], [20], 100, True),
        ([0], [0, 1], 100, True),
        ([0], [20, 21, 22], 100, True),
        ([0], [78, 79], 100, True),
        ([1], [30, 31, 32], 0, True),
        ([0, 1, 2, 3], [77, 78, 79], 0, True),
        ([0, 1, 2, 3], [79], 0, False),
        ([0, 1, 2], [79], 100, False),
        ([0, 1, 2, 3], list(range(5, 70, 6)), 40, False),
        ([0], list(range(50, 80)), 0, False),
    ],
)
def test_outliers_are_spikes_and_failed_fits_not_collapses_or_elms(shots, place, value, is_fault):
    values = population(4)[:, :, 0].copy()
    values[:, -3:] = [6, 2, 0.5]
    values[np.ix_(shots, place)] = value
    found = [
        np.flatnonzero(flags).tolist() for flags in find_outliers([Trace(TIME, v) for v in values])
    ]
    assert found == [place if is_fault and shot in shots else [] for shot in range(4)]


def test_energy_distance_matches_the_plain_formula_and_is_least_for_the_truth():
    samples, training, unseen = np.split(population(706), [600, 606])

    def mean_distance(first, second):
        distances = np.sqrt(((first[:, None] - second[None, :]) ** 2).mean(axis=(2, 3)))
        return distances[distances > 0].mean()

    narrow = 10 + (samples - 10) / 3
    real = np.concatenate([unseen, training])
    expected = 2 * mean_distance(narrow, unseen) - mean_distance(narrow[:200], narrow)
    expected -= mean_distance(unseen, real)
    found = [
        energy_distance(s, training, unseen) for s in (samples, narrow, 10 + (samples - 10) * 3)
    ]
    assert found[1] == pytest.approx(expected, abs=0.015)
    assert abs(found[0]) < 0.03 < min(found[1:])
    assert score_unseen(training, training, unseen).near_copy_ratio < 1e-4
