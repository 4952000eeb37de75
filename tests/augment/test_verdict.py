"""`evaluate` must notice spoilt samples by itself."""

import json
import re
import shutil

import h5py
import numpy as np
import pytest
from scipy import stats
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from fusiontool.augment.metrics.realism import FEATURES, realism
from fusiontool.augment.metrics.wasserstein import joint_wasserstein
from fusiontool.augment.metrics.whole import kolmogorov_smirnov, rank_correlations
from tests.augment.files import whole_shots, write_csv
from tests.augment.test_hierarchical import population
from tests.conftest import Project

IP, DENSITY, RADIATION, CORE, BEAM, FLAG, TOTAL, ANGLE = range(8)


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    project, table = Project(tmp_path_factory.mktemp("verdict")), whole_shots(16, 0)
    is_on, rng = (table.time - table.shot % 4 / 20).between(0.3, 0.5), np.random.default_rng(0)
    table["n_core"] = table.n_e * rng.uniform(1.02, 1.1, len(table))
    table["beam"], table["flag"] = is_on * rng.normal(2e6, 2e4, len(table)), 1 * is_on
    table["total"] = table.beam.groupby(table.shot).cumsum()
    table["angle"] = ((10 + table.shot % 16) * table.time + rng.normal(table.shot, 0.03)) % (
        2 * np.pi
    ) - np.pi
    data = {"path": write_csv(project.folder, table)}
    project.configure(data=data, sample={"count": 200}, evaluate={"metrics": "wasserstein"})
    project.run("augment fit")
    project.run("augment sample")
    return project


def test_good_samples_are_trusted_in_the_summary_the_metrics_and_the_report(sampled):
    result = sampled.invoke("augment evaluate", "evaluate.metrics=[realism, unseen]")
    metrics = json.loads((sampled.output / "metrics.json").read_text())["all"]
    assert metrics["verdict"]["verdict"] == "trust", metrics["verdict"]
    assert "verdict: trust\n    reasons:\n      - " in result.stdout
    assert "all: trust" in (sampled.output / "report.html").read_text()
    assert metrics["realism_auc"]["mean"] < 0.7
    assert metrics["impossible_values"]["mean"] == metrics["label_error"]["mean"] == 0


def one_length(values):
    values[:, :-35] = np.nan


def crash_and_ramp_up(values):
    values[:, -25:-5, IP] *= 1 - 0.8 * np.hanning(20)


def negative_density(values):
    values[::4, -30, [DENSITY, CORE]] = -2e18, -1e18


def uncorrelated(values):
    values[:, -30:, RADIATION] = values[::-1, -30:, RADIATION]
    values[:, :, RADIATION] *= np.random.default_rng(0).lognormal(0, 0.5, (len(values), 1))


def out_of_order(values):
    values[::3, :, CORE] *= 0.93


def beam_half_on(values):
    values[:, :, BEAM] *= np.where(np.arange(len(values)) % 3, 1, 0.3)[:, None]


def blurred_flag(values):
    values[:, -1, FLAG] = 0.4


def falling_total(values):
    values[:, -1, TOTAL] *= 0.98


def unwrapped(values):
    values[:, :, ANGLE] *= 1.2


def jittered(values):
    values[:, :, IP] += np.random.default_rng(0).normal(0, 2e4, values.shape[:2])


def jump(values):
    values[:, -10:, IP] -= 4e5


def backwards(values):
    for sample in values:
        lasts = np.isfinite(sample[:, IP])
        sample[lasts, :BEAM] = sample[lasts, :BEAM][::-1]


def hole(values):
    values[::2, -12, IP] = np.nan


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (one_length, "The samples last 0.68 to 0.68 s"),
        (crash_and_ramp_up, "'ip' falling and rising again"),
        (negative_density, "'n_e' below zero"),
        (uncorrelated, "'p_rad' .*have a rank correlation"),
        (out_of_order, "'n_e' above 'n_core'"),
        (beam_half_on, "'beam' between off and on"),
        (blurred_flag, "'flag' between or beyond its few values"),
        (falling_total, "'total' falling"),
        (unwrapped, "'angle' outside its angle's range"),
        (jittered, "'ip' is .* times as rough"),
        (jump, "'ip' jumping"),
        (backwards, "At their (start|end), "),
        (hole, "'ip' missing"),
        (None, "100% of the shots disrupt, but 0% of the samples"),
    ],
)
def test_spoilt_samples_are_not_trusted(sampled, tmp_path, spoil, reason):
    project = Project(shutil.copytree(sampled.folder, tmp_path / "copy"))
    with h5py.File(project.output / "samples.h5", "a") as file:
        if spoil:
            spoil(values := file["all/samples"][()])
            file["all/samples"][()] = values
        else:
            file["all/time_until_disrupt"][()] = np.nan
    found = project.run("augment evaluate --force")["classes"]["all"]
    assert found["verdict"] == "do not trust"
    assert any(re.search(reason, each) for each in found["reasons"]), found["reasons"]


def test_the_finer_rows_are_checked_too(sampled, tmp_path):
    project = Project(shutil.copytree(sampled.folder, tmp_path / "copy"))
    with h5py.File(project.output / "samples.h5", "a") as file:
        file["all/fine_samples"][:, 3, DENSITY] = -1e20
    reason, *_ = project.run("augment evaluate --force")["classes"]["all"]["reasons"]
    assert reason.startswith("100% of the samples have 'n_e' below zero in their last rows")


def test_a_mean_over_whole_shots_fails_the_realism_test_and_loses_a_mixed_class_its_labels(project):
    data = {
        "path": write_csv(project.folder, whole_shots(8, 8)),
        "classes": {"mixed": list(range(500, 516))},
    }
    project.configure(
        method="published", data=data, sample={"count": 100}, evaluate={"metrics": "realism"}
    )
    *_, summary = (project.run(f"augment {command}") for command in ("fit", "sample", "evaluate"))
    found = summary["classes"]["mixed"]
    assert (found["verdict"], found["realism_auc"] > 0.9) == ("do not trust", True)
    for reason in (
        "of 'ip' gives the samples away",
        "The samples last",
        "50% of the shots disrupt",
    ):
        assert reason in " ".join(found["reasons"])


def test_a_spike_does_not_set_a_signals_range(project):
    table, distances = whole_shots(4, 0), []
    for size in (np.nan, 1e22):
        table.loc[20, "n_e"] = size
        project.configure(
            data={"path": write_csv(project.folder, table)}, evaluate={"metrics": "wasserstein"}
        )
        *_, summary = (
            project.run(f"augment {command}") for command in ("fit", "sample", "evaluate")
        )
        distances.append(summary["classes"]["all"]["wasserstein"])
    assert distances[0] == pytest.approx(distances[1], rel=0.02)


def test_the_realism_test_passes_real_shots_and_names_what_gives_others_away():
    rng = np.random.default_rng(0)
    a, b, c, d = np.split(population(400), 4)
    assert realism((a, b), (c, d), rng).auc == pytest.approx(0.5, abs=0.05)
    for samples in (b, d):
        samples[:, :, 1] += rng.normal(0, 0.1, samples.shape[:2])
    auc, clues = realism((a, b), (c, d), rng)
    assert auc > 0.9
    assert np.unravel_index(clues.argmax(), clues.shape) == (1, FEATURES.index("roughness"))


def test_the_measures_agree_with_scipy():
    rng, series = np.random.default_rng(0), population(9).round(1)
    series[:4, :30] = np.nan
    points = series[np.isfinite(series[:, :, 0])]
    np.testing.assert_allclose(
        rank_correlations(series, rng).values, stats.spearmanr(points).statistic
    )
    first, second = points[:200], points[200:400]
    expected = stats.ks_2samp(first[:, 0], second[:150, 0]).statistic
    assert kolmogorov_smirnov(first[:, 0], second[:150, 0]) == pytest.approx(expected)
    costs = cdist(first, second) / np.sqrt(3)
    assert joint_wasserstein(first, second) == pytest.approx(
        costs[linear_sum_assignment(costs)].mean()
    )
