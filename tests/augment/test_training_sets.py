"""The default method through the commands: labels, tables, unseen shots and `benefit`."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.metrics import roc_auc_score

from fusiontool.augment.benefit import experiment, report
from fusiontool.augment.benefit.tasks import DisruptionTask
from fusiontool.augment.benefit.windows import Windows
from fusiontool.augment.evaluation.scores import Score
from fusiontool.augment.evaluation.verdict import on_unseen_shots
from fusiontool.runtime import executors
from tests.augment.files import ramp_shots, write_csv
from tests.conftest import Project

CLASSES = {"locked": list(range(1001, 1005)), "quiet": list(range(4001, 4011))}


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    data = {"path": "out/simulated/shots.h5", "signals": ["beta_n", "li", "q95"], "window": 1.5}
    project = Project(tmp_path_factory.mktemp("simulated"))
    project.configure(simulate={"shots": 10}, data={**data, "classes": CLASSES, "onset": "phase"})
    project.run("augment simulate")
    project.run("augment fit")
    return project


def test_spikes_are_reported_and_do_not_reach_the_samples(project):
    table = ramp_shots(ends=(0.5, 0.62, 0.8, 0.7))
    table.loc[20, "n/nG"], table.loc[70, "a"] = 11, 0
    table.loc[table.shot == 1150805015, "a"] = np.nan
    project.configure(data={"path": write_csv(project.folder, table)})
    result = project.invoke("augment fit --json")
    assert "'a' of shot 1150805015" in result.stderr
    outliers = json.loads(result.stdout)["classes"]["all"]["outliers"]
    assert outliers == {"a": ["1150805013 at -0.43 s"], "n/nG": ["1150805012 at -0.3 s"]}
    project.run("augment sample")
    with xr.open_dataset(project.output / "samples.h5", group="all") as dataset:
        assert dataset.time[0] == -0.8
        assert dataset.samples.sel(signal="n/nG").max() < 1.4
        assert dataset.time_until_disrupt.isnull().all()
    write_csv(project.folder, table.assign(a=np.nan))
    assert "'a' of shot 1150805012" in project.refused("augment fit")


def test_balanced_samples_as_a_table_that_reads_back(simulated, project):
    overrides = ("sample.count=balance", "sample.format=table")
    summary = simulated.run("augment sample", *overrides)
    assert [found["samples"] for found in summary["classes"].values()] == [6, 0]
    with xr.open_dataset(simulated.output / "samples.nc") as dataset:
        table, fitted_on = dataset.to_dataframe(), dataset.attrs["fitted_on"]
    with xr.open_dataset(simulated.output / "samples.h5", group="locked") as cube:
        # The last 0.1 s are in the shots' own finer steps.
        coarse, early = table[table.time_until_disrupt > 0.124], cube.sel(time=slice(None, -0.124))
        for name, tolerance in (("table_samples", 0), ("samples", 0.03)):
            np.testing.assert_allclose(
                coarse.li, early[name].sel(signal="li").values.ravel(), tolerance
            )
        np.testing.assert_array_equal(coarse.phase, early.phase.values.ravel())
        np.testing.assert_array_equal(cube.phase, (cube.time >= cube.onset).T)
        np.testing.assert_allclose(cube.time_until_disrupt, -cube.time)
    assert list(map(int, fitted_on)) == CLASSES["locked"] + CLASSES["quiet"]
    assert (table.shot.nunique(), table.synthetic.min()) == (6, 1)
    assert table.shot.min() > 10**12
    project.configure(data={"path": str(simulated.output / "samples.nc")})
    again = project.run("augment fit")["classes"]["all"]
    assert (again["shots"], again["aligned_on"]) == (6, "the disruption time")
    assert list(again["hyperparameters"]) == ["beta_n", "li", "q95"]
    simulated.run("augment evaluate", *overrides, "evaluate.metrics=wasserstein")


def test_evaluate_scores_unseen_shots_beside_the_baselines(simulated):
    simulated.run("augment sample")
    simulated.run("augment evaluate", "evaluate.metrics=unseen")
    metrics = json.loads((simulated.output / "metrics.json").read_text())["quiet"]
    assert list(metrics["coverage"]["baselines"]) == ["published", "jitter", "smote"]
    assert 0.75 < metrics["coverage"]["mean"] < 0.99
    assert metrics["coverage"]["baselines"]["smote"]["mean"] < metrics["coverage"]["mean"]
    roughness = metrics["roughness_distance"]
    assert roughness["mean"] < roughness["baselines"]["jitter"]["mean"]


def test_the_summary_says_when_a_baseline_wins():
    def scores(energy):
        values = {"coverage": [0.9] * 3, "near_copy_ratio": [1.0] * 3, "energy_distance": energy}
        return {name: Score(np.array(found), False) for name, found in values.items()}

    unseen = {
        "hierarchical": scores([3, 3.1, 3]),
        "jitter": scores([1, 1, 1]),
        "smote": scores([4] * 3),
    }
    assert "do better: the simple baseline of jittered copies (clearly)." in " ".join(
        on_unseen_shots(unseen)
    )


def test_benefit_trains_without_its_test_shots(simulated, monkeypatch, browser):
    monkeypatch.setattr(executors, "SECONDS_WORTH_PROCESSES", 1000)
    splits, fitted_on = [], []
    split_shots, generators = experiment.split_shots, experiment.Generators
    monkeypatch.setattr(
        experiment, "split_shots", lambda *a: splits.append(split_shots(*a)) or splits[-1]
    )
    monkeypatch.setattr(
        experiment, "Generators", lambda s, *a: fitted_on.append(s.shots) or generators(s, *a)
    )
    summary = simulated.run(
        "augment benefit", "benefit={splits: 2, training_shots: 2, samples: 10}"
    )
    assert summary["task"] == "disruption"
    assert len(fitted_on) == 2 * 4
    for index, (training, test) in enumerate(splits):
        seen = {shot for shots in fitted_on[4 * index : 4 * index + 4] for shot in shots}
        assert seen == {*training[0].shots, *training[1].shots}
        assert not seen & {*test[0].shots, *test[1].shots}
    table = pd.read_csv(simulated.output / "benefit.csv")
    assert len(table) == 2 * 5 * 6
    assert table.query("measure == 'auc'")["mean"].min() > 0.65
    browser.get((simulated.output / "benefit.html").as_uri())
    assert "Warning time" in browser.find_element("tag name", "body").text
    assert "leaves none to test on" in simulated.refused("augment benefit")


@pytest.mark.parametrize(("difference", "low", "high"), [(3, 0.95, 1), (0, 0.3, 0.7)])
def test_benefit_serves_plain_classes_and_finds_nothing_in_noise(project, difference, low, high):
    rng = np.random.default_rng(0)
    rows = [(s, t, rng.normal() + difference * (s % 2)) for s in range(80) for t in range(12)]
    path = write_csv(project.folder, pd.DataFrame(rows, columns=["shot", "time", "x"]))
    classes = {"even": list(range(0, 80, 2)), "odd": list(range(1, 80, 2))}
    settings = {"splits": 3, "methods": "hierarchical", "predictors": "xgboost"}
    project.configure(
        data={"path": path, "classes": classes, "time_unit": "s"}, benefit=settings
    ).run("augment benefit")
    results = json.loads((project.output / "benefit.json").read_text())["results"]
    assert low <= results["xgboost"]["hierarchical"]["accuracy"]["mean"] <= high


def test_benefit_refuses_a_shot_that_could_reach_both_sides_of_a_split(simulated):
    classes = "data.classes={a: [1001, 1002, 1003], b: [1003, 1004, 1005]}"
    message = simulated.refused("augment benefit", classes, "benefit.training_shots=2")
    assert "shot 1003 in several classes" in message


def test_windows_are_causal():
    shots = np.array([[np.nan, 1, 2, 3], [5, 6, 7, 8]])[:, :, None]
    windows = Windows.cut(shots, 0, np.array([3, 2, 1, 0]), steps=2)
    assert windows.values[:, 0].tolist() == [[1, 1], [1, 2], [2, 3], [5, 5], [5, 6], [6, 7], [7, 8]]
    assert windows.countdown.tolist() == [2, 1, 0, 3, 2, 1, 0]


def test_only_a_timely_first_alarm_catches_a_disruption():
    # Four disruptions: timely, too late, premature and missed. Then two quiet shots.
    countdown = np.r_[np.tile([0.9, 0.2, 0.01], 4), [np.nan] * 2]
    shots = np.r_[np.repeat(range(4), 3), 4, 5]
    windows = Windows(np.empty(14), shots, np.zeros(14), countdown)
    risk = np.array([0, 0.9, 0.9, 0, 0.2, 0.9, 0.9, 0.9, 0.9, 0, 0.05, 0, 0.6, 0.1])
    task, peaks = DisruptionTask(0.2, 0.05, 0.2), np.linspace(0.05, 0.45, 9)
    found = task.measure(windows, np.column_stack([1 - risk, risk]), peaks)
    assert (found["true_positive_rate"], found["false_alarm_rate"]) == (0.25, 0.5)
    assert found["warning_time"] == pytest.approx(0.2 / 4)
    assert found["shot_auc"] == roc_auc_score([1, 1, 1, 1, 0, 0], [0.9, 0.2, 0.9, 0.05, 0.6, 0.1])


def disruptions(project, precursor):
    """Forty shots that all disrupt, after `precursor` has been added over their last 8 steps."""
    rng, steps = np.random.default_rng(0), np.arange(60)
    shots = (
        {"shot": shot, "time": steps / 100, "time_until_disrupt": (60 - steps) / 100}
        | {"x": rng.normal(size=60) + precursor * (steps > 51)}
        for shot in range(40)
    )
    path = write_csv(project.folder, pd.concat(map(pd.DataFrame, shots)))
    settings = {"splits": 4, "methods": "jitter", "samples": 20, "horizon": 0.08}
    return project.configure(data={"path": path}, benefit=settings)


def test_a_set_in_which_every_shot_disrupts_and_the_users_own_predictor(project):
    own = "sklearn.linear_model:LogisticRegression"
    disruptions(project, 3).run("augment benefit", f"benefit.predictors={own}")
    found = json.loads((project.output / "benefit.json").read_text())
    plain = found["results"][own]["no augmentation"]
    assert (found["curve_shots"], len(plain["curve"])) == ([5, 10, 20], 3)
    assert plain["true_positive_rate"]["mean"] > 0.6 > 0.4 > plain["false_alarm_rate"]["mean"]
    assert "cannot import" in project.refused("augment benefit", "benefit.predictors=nowhere:model")


def test_a_predictor_without_skill_is_called_so(project):
    summary = disruptions(project, 0).run("augment benefit", "benefit.predictors=xgboost")
    assert "is no better than chance" in summary["verdicts"][0]


@pytest.mark.parametrize(
    ("reached", "words"), [(0.85, "worth about 14 without"), (0.95, "more than 20"), (0.6, "")]
)
def test_samples_are_weighed_against_real_shots(reached, words):
    said = report._worth([5, 10, 20], [0.7, 0.8, 0.9], reached)
    assert words in said
    assert bool(said) == bool(words)
