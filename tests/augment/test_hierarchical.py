"""The hierarchical model on classes whose truth is known."""

import numpy as np
import pytest
from scipy import stats
from scipy.interpolate import CubicHermiteSpline
from scipy.signal import lfilter
from sklearn.gaussian_process.kernels import Matern

from fusiontool.augment.config import ModelConfig, SampleConfig
from fusiontool.augment.metrics.unseen import energy_distance, score_unseen
from fusiontool.augment.models.constraints import check_constraints
from fusiontool.augment.models.hierarchical.replay import retime, warp
from fusiontool.augment.models.hierarchical.variation import robust_spread
from fusiontool.augment.models.methods import Hierarchical
from fusiontool.augment.shots.outliers import find_outliers
from fusiontool.augment.shots.shot import Trace
from fusiontool.augment.shots.shot_class import spans_of
from fusiontool.augment.statespace.filtering import Hyperparameters
from fusiontool.augment.statespace.smoothing import smoothed_mean
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.parallel import SameThread
from tests.augment.files import as_class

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
    shots = as_class(values, TIME[-values.shape[1] :], onsets, disruptions, names)
    check_constraints(shots, config := ModelConfig(**keys))
    return Hierarchical.fit(shots, config, SameThread())


def draw(fitted, count=500):
    return fitted.sampler(SampleConfig())(np.random.default_rng(1), count)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_course_is_the_mean_of_dense_regression(order):
    values = population(1)[0, :, 0] - 10
    K = 0.3 * Matern(6, nu=order - 0.5)(np.arange(80.0)[:, None])
    expected = K @ np.linalg.solve(K + 0.01 * np.eye(80), values)
    found = smoothed_mean(order, Hyperparameters(6, 0.3, 0.01, 5), values)
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_the_warp_is_the_cubic_through_its_marks_and_leaves_the_ending_alone():
    old, new = np.array([[10.0, 30, 50, 57, 59], [2, 24, 52, 57, 59]])
    (places,) = warp(old[None], new[None], 60)
    paces = [1, stats.hmean([20 / 22, 20 / 28]), stats.hmean([20 / 28, 7 / 5]), 1, 1]
    np.testing.assert_allclose(places[2:], CubicHermiteSpline(new, old, paces)(np.arange(2, 60)))
    assert np.isnan(places[:2]).all()
    assert places[-3:].tolist() == [57, 58, 59]


def test_retiming_interpolates_the_course_but_not_the_noise():
    steps, places = np.arange(40.0), np.linspace(1, 38, 61)
    course, noise = steps**2, np.random.default_rng(0).normal(0, 0.1, 40)
    shots, courses = (each[None, :, None] for each in (course + noise, course))
    found = retime(shots, courses, np.array([[0, 39]]), np.array([0]), places[None]).ravel()
    np.testing.assert_allclose(found, places**2 + noise[np.ceil(places - 0.5).astype(int)])


def test_the_robust_spread_is_sigma_also_within_groups():
    values = np.random.default_rng(0).normal(0, 2, (200, 2))
    values[::2, 1] += 1000
    one_group, two_groups = robust_spread(values)
    assert one_group == pytest.approx(2, rel=0.15)
    assert two_groups == pytest.approx(2, rel=0.15)


def test_six_shots_give_a_band_that_covers_unseen_ones_without_copying():
    scores = []
    for seed in range(25):
        training, unseen = np.split(population(46, seed), [6])
        scores.append(score_unseen(draw(fit(training), 300).values, training, unseen))
    coverage, _, roughness, near_copy = np.mean(scores, axis=0)
    assert 0.85 < coverage < 0.95
    assert roughness < 0.15 * np.diff(training, 2, axis=1).std()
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
    shots[:, :, 1] *= 2.0 ** truth[:, None]
    fitted = fit(shots)
    assert fitted.model.sampler.variation.modes.tolist() == truth.tolist()
    levels = np.log2(draw(fitted, 2000).values[:, :, 1].mean(axis=1) / 10)
    assert np.mean(np.abs(levels - levels.round()) > 0.35) < 0.005
    np.testing.assert_allclose(
        np.bincount(levels.round().astype(int)) / 2000, np.divide(sizes, sum(sizes)), atol=0.1
    )


@pytest.mark.parametrize(("name", "sizes"), [("x", [1, -1, 1]), ("Ip", [1, -0.35, 0.6, -0.8])])
def test_a_current_keeps_one_direction_in_each_sample(name, sizes):
    shots = population(len(sizes), signals=1) * np.reshape(sizes, (-1, 1, 1))
    samples = draw(fit(shots, names=[name])).values[:, :, 0]
    assert np.abs(np.sign(samples).mean(axis=1)).min() == 1
    assert 0.2 < np.mean(samples > 0) < 0.8
    assert np.mean(np.abs(samples) < 2) < 0.1


def test_a_signal_that_follows_the_current_stays_with_its_plateau():
    shots = population(10) / 10
    shots[:, :, 0] = np.resize([0.8, 1], (10, 1)) * (1 + 0.02 * (shots[:, :, 0] - 1))
    shots[:, :, 1] /= shots[:, :, 0]
    real, drawn = ((s[..., 0] * s[..., 1]).mean(axis=1) for s in (shots, draw(fit(shots)).values))
    assert drawn.std() < 1.6 * real.std()


def test_a_hundredfold_rise_keeps_its_quiet_level_and_its_onset():
    leads = np.random.default_rng(4).uniform(0.25, 0.45, (6, 1, 1))
    shots = (
        1e-4
        * np.exp(0.4 * (population(6, signals=1) - 10))
        * 100 ** np.maximum(1 + TIME[:, None] / leads, 0)
    )
    values, onsets, *_ = draw(fit(shots))
    low, high = np.quantile(values[:, :40], [0.05, 0.95])
    assert 0.4e-4 < low < high < 2.5e-4
    assert np.median(-onsets) == pytest.approx(np.median(leads), rel=0.2)


@pytest.mark.parametrize("is_labelled", [True, False])
def test_onsets_vary_as_in_the_shots_and_label_the_samples(is_labelled):
    leads = np.random.default_rng(3).lognormal(np.log(0.4), 0.35, 15)
    shots = population(15)
    shots[:, :, 0] -= 6 * np.maximum(1 + TIME / leads[:, None], 0)
    fitted = fit(shots, onsets=-leads if is_labelled else np.nan)
    values, onsets, *_ = draw(fitted)
    labelled = -onsets
    middle = (values[:, :20, :1].mean(axis=1) + values[:, -1, :1]) / 2
    halfway = -2 * TIME[(values[:, :, 0] < middle).argmax(axis=1)]
    assert np.median(labelled) == pytest.approx(np.median(leads), rel=0.2)
    assert np.log(labelled).std() == pytest.approx(np.log(leads).std(), rel=0.35)
    assert stats.spearmanr(labelled, halfway).statistic > (0.9 if is_labelled else 0.8)


def test_a_class_without_a_precursor_or_a_disruption_gets_no_phases():
    assert np.isnan(fit(population(6)).onsets).all()
    falling = population(6) - 6 * np.maximum(1 + TIME / 0.4, 0)[:, None]
    assert np.isnan(fit(falling, disruptions=np.nan).onsets).all()


def test_the_final_collapse_keeps_its_depth():
    shots = population(6)
    shots[:, -1] *= 0.1
    expected, shots[0, -1, 0] = shots[:, -3:, 0].mean(axis=0), np.nan
    ends = draw(fit(shots)).values[:, -3:, 0]
    np.testing.assert_allclose(np.median(ends, axis=0), expected, atol=0.2)
    assert ends[:, -1].max() < 3


def test_a_sample_has_every_signal_while_it_lasts():
    shots = population(6)
    shots[3:, :40] = shots[0, :, 2] = shots[1, 50:60] = shots[:, -9:, 1] = np.nan
    samples = draw(fit(shots)).values
    first, last = spans_of(samples).T
    assert (last == STEPS - 1).all()
    assert (np.isfinite(samples) == (np.arange(STEPS) >= first[:, None])[:, :, None]).all()
    # What was filled in is as rough as the rest, and joins it without a step.
    assert np.nanmax(np.abs(np.diff(samples, axis=1))) < 2 * np.nanmax(
        np.abs(np.diff(shots, axis=1))
    )
    assert np.diff(samples[:, -9:, 1], 2).std() == pytest.approx(
        np.nanstd(np.diff(shots[..., 1], 2)), rel=0.3
    )


def discharges(count=12):
    """A ramp-up of 10 steps to a flat-top, in shots of 35 to 80 steps."""
    rng = np.random.default_rng(5)
    since = np.arange(STEPS) - np.r_[0, rng.integers(0, 45, count - 1)][:, None]
    shape = np.where(since < 0, np.nan, np.minimum(0.2 + 0.08 * since, 1))
    shots = population(count) * shape[:, :, None]
    shots[:, :, 0] = shape * rng.normal(1, 0.1, (count, 1)) * rng.normal(1, 0.001, shape.shape)
    return shots


def test_samples_have_lengths_of_their_own_a_ramp_up_and_a_flat_top():
    shots = discharges()
    samples = draw(fit(shots)).values
    real, drawn = (spans_of(each)[:, 0] for each in (shots, samples))
    assert stats.ks_2samp(real, drawn).statistic < 0.2
    assert len(set(drawn)) > 2 * len(set(real))
    current = samples[:, :, 0] / samples[:, -1:, 0]
    np.testing.assert_allclose(current[np.arange(500), drawn], 0.2, rtol=0.05)
    assert np.abs(current[np.arange(STEPS) > drawn[:, None] + 16] - 1).max() < 0.02


def test_steps_sawteeth_and_bursts_stay_what_they_are():
    rng, steps = np.random.default_rng(6), np.arange(STEPS)
    shots = population(8) / 10
    shots[:, :, 0] += steps > rng.integers(20, 60, (8, 1))
    shots[:, :, 1] += 0.5 * ((steps + rng.integers(0, 9, (8, 1))) % 9) / 9
    shots[:, :, 2] += 4 * (rng.random((8, STEPS)) < 0.06)
    samples = draw(fit(shots, disruptions=np.nan)).values
    changes, real = (np.diff(each, axis=1) for each in (samples, shots))
    rises = np.sort(changes[:, :, 0], axis=1)
    assert rises[:, -1].min() > 0.6 > 0.1 > rises[:, -2].max()
    assert stats.skew(changes[..., 1], None) == pytest.approx(
        stats.skew(real[..., 1], None), rel=0.1
    )
    assert np.mean(samples[..., 2] > 3) == pytest.approx(np.mean(shots[..., 2] > 3), rel=0.15)
    assert np.mean((samples[..., 2] > 1.6) & (samples[..., 2] < 3)) < 0.003


def test_switches_flags_totals_and_angles_keep_their_nature():
    rng, steps = np.random.default_rng(7), np.arange(STEPS)
    start = rng.integers(10, 40, (8, 1))
    is_on = (steps > start) & (steps < start + 25)
    beam = is_on * rng.normal(2e6, 1e5, (8, 1)) * rng.normal(1, 0.01, is_on.shape)
    angle = (rng.uniform(0.3, 0.6, (8, 1)) * steps + rng.uniform(0, 6, (8, 1))) % (
        2 * np.pi
    ) - np.pi
    counter = np.cumsum(rng.random(is_on.shape) < 0.3, axis=1)
    shots = np.stack([beam, is_on, beam.cumsum(axis=1), angle, counter], axis=2)
    beam, flag, total, angle, counter = np.moveaxis(draw(fit(shots)).values, 2, 0)
    assert set(flag.ravel()) == {0, 1}
    assert ((beam == 0) == (flag == 0)).all()
    assert 1.4e6 < beam[beam > 0].min() < beam.max() < 2.7e6
    assert (total[:, 0] == 0).all()
    assert np.diff(total).min() == np.diff(counter).min() == 0
    assert (counter % 1 == 0).all()
    assert np.abs(angle).max() <= np.pi
    assert 0.1 < np.diff(np.unwrap(angle)).min() < np.diff(np.unwrap(angle)).max() < 1


def test_a_close_pair_keeps_its_correlation_and_its_order():
    shots = population(8)
    shots[:, :, 1] = shots[:, :, 0] - np.abs(
        shots[:, :, 2] - shots[:, :, 2].mean(axis=1, keepdims=True)
    )
    samples = draw(fit(shots)).values
    real, drawn = (
        stats.spearmanr(s[..., 0], s[..., 1], axis=None).statistic for s in (shots, samples)
    )
    assert drawn == pytest.approx(real, abs=0.03)
    assert (samples[..., 0] >= samples[..., 1]).all()


def test_a_saturation_stays_at_its_value_without_a_jump_to_it():
    ramps = (
        np.random.default_rng(8).uniform(0.5, 1.5, (6, 1, 1)) * np.linspace(0.1, 2, STEPS)[:, None]
    )
    samples = draw(fit(np.minimum(ramps * population(6, signals=1), 15))).values
    assert samples.max() == 15
    assert np.abs(np.diff(samples, axis=1)).max() < 1.5


def test_samples_of_a_mixed_class_disrupt_if_their_donor_does():
    shots, disrupts = population(8), np.arange(8) < 3
    shots[disrupts, -5:, 0] *= 0.3
    samples = draw(fit(shots, disruptions=np.where(disrupts, 0, np.nan)), 400)
    assert ((samples.disruptions == 0) == (samples.values[:, -1, 0] < 6)).all()
    assert np.isnan(samples.disruptions).sum() == 250


def test_signals_that_are_flat_in_each_shot_stay_near_their_levels():
    # These gaps leave the flat signals with no jitter at all, but for one stretch.
    shots = np.tile(np.array([0.0, 1.0])[:, None, None], (1, 30, 3))
    shots[:, :, 0] = population(2, 45)[:, :30, 0]
    shots[np.random.default_rng(45).random(shots.shape) < 0.3] = np.nan
    assert np.nanmax(draw(fit(shots), 100).values[:, :, 1:]) == 1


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
    refitted = Hierarchical.fit(few, ModelConfig(bounds=bounds), SameThread())
    assert draw(refitted).values[:, :, 1].max() < bounds["1"][1]


def test_a_derived_signal_follows_from_the_samples():
    shots = population(6) * [1, -1, 1]
    shots[:, :, 2] = 0.3 * shots[:, :, 0] ** 2 / np.abs(shots[:, :, 1])
    samples = draw(fit(shots, derived={"2": {"0": 2, "1": -1}})).values
    np.testing.assert_allclose(samples[..., 2], -0.3 * samples[..., 0] ** 2 / samples[..., 1])
    with pytest.raises(InputError, match="'2' is not that product"):
        fit(shots, derived={"2": {"0": -2, "1": 3}})


def test_bounds_bind_a_derived_signal_and_keep_its_product():
    shots = population(6)
    shots[:, :, 2] = shots[:, :, 0] * shots[:, :, 1]
    derived, top = {"2": {"0": 1, "1": 1}}, shots[:, :, 2].max()
    assert draw(fit(shots, derived=derived)).values[..., 2].max() > top
    samples = draw(fit(shots, derived=derived, bounds={"2": (None, top)})).values
    assert samples[..., 2].max() < top
    np.testing.assert_allclose(samples[..., 2], samples[..., 0] * samples[..., 1])


@pytest.mark.parametrize(
    ("count", "steps", "signals"), [(1, 80, 3), (2, 3, 2), (3, 5, 50), (500, 20, 2)]
)
def test_any_size_and_a_constant_signal_are_valid(count, steps, signals):
    shots = population(count, signals=signals)[:, :steps]
    shots[:, :, 0] = 3.7e19
    samples = draw(fit(shots), 50).values
    assert (samples[:, :, 0] == 3.7e19).all()
    assert np.abs(samples[:, :, 1:] - 10).max() < 8
    assert samples[:, :, 1].std(axis=0).max() > 0


@pytest.mark.parametrize(
    ("shots", "place", "value", "is_fault"),
    [
        ([0], [20], 100, True),
        ([0], [0, 1], 100, True),
        ([0], [20, 21, 22], 100, True),
        ([0], [77, 78], 100, True),
        ([0], [78, 79], 1000, True),
        ([0], list(range(74, 80)), 1000, False),
        ([0, 1, 2, 3], [*range(20, 24), *range(50, 54)], 0, False),
        ([1], [30, 31, 32], 0, True),
        ([0, 1, 2, 3], [77, 78, 79], 0, True),
        ([0, 1, 2, 3], [79], 0, False),
        ([0, 1, 2], [79], 100, False),
        ([0, 1, 2, 3], list(range(5, 70, 6)), 40, False),
        ([0], list(range(50, 80)), 0, False),
        ([0], list(range(5, 70, 12)), 25, False),
        ([0], list(range(20, 26)), [16, 24, 36, 36, 24, 16], False),
        ([0], [78], -0.1, True),
        ([0], list(range(20, 50)), -1, True),
        ([0, 1, 2], [79], -0.1, False),
        ([2], list(range(80)), 0, True),
    ],
)
def test_outliers_are_spikes_and_failed_fits_not_collapses_elms_or_h_modes(
    shots, place, value, is_fault
):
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
