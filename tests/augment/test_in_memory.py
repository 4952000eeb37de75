"""The model inside a program: `Augmenter`, its wishes, a pipeline's sampler and a dataset."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from imblearn.pipeline import make_pipeline
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GroupKFold, cross_validate

from fusiontool.augment import Augmenter, FreshWindows, ShotSampler
from fusiontool.runtime.errors import InputError
from tests.conftest import Project

SIGNALS = ["ip", "n_e", "li", "q95"]


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("simulated"))
    data = {"path": "out/simulated/shots.h5", "signals": SIGNALS}
    keys = {"simulate": {"kind": "whole_discharges", "shots": 16}, "data": data}
    project.configure(**keys, sample={"count": 20, "format": "table"})
    for command in ("simulate", "fit", "sample"):
        project.run(f"augment {command}")
    return project


@pytest.fixture(scope="module")
def dataset(simulated):
    return xr.load_dataset(simulated.output / "simulated" / "shots.h5")


@pytest.fixture(scope="module")
def table(dataset):
    return dataset.to_dataframe().reset_index(drop=True)


@pytest.fixture(scope="module")
def augmenter(table):
    return Augmenter(signals=SIGNALS).fit(table)


def plateaus(rows):
    """Each shot's median values while its current is within a tenth of its usual top."""
    size = rows["ip"].abs()
    top = size.groupby(rows["shot"]).transform(lambda own: own.quantile(0.8))
    return rows[size > 0.9 * top].groupby("shot")[SIGNALS].median()


def test_the_rows_are_those_of_the_commands(augmenter, simulated, table):
    expected = xr.load_dataset(simulated.output / "samples.nc").to_dataframe()
    found, columns = augmenter.sample(20), ["time", *SIGNALS, "time_until_disrupt", "phase"]
    np.testing.assert_allclose(found[columns], expected[columns], rtol=1e-7)
    assert found.groupby("class")["shot"].nunique().to_dict() == {"disruptive": 20, "quiet": 20}
    assert sorted(augmenter.fitted_on) == sorted(table["shot"].unique())


def test_samples_repeat_unless_the_seed_changes_and_never_share_ids(augmenter):
    first, again = (augmenter.sample(3, "quiet") for _ in range(2))
    pd.testing.assert_frame_equal(first, again)
    pd.testing.assert_frame_equal(first, pickle.loads(pickle.dumps(augmenter)).sample(3, "quiet"))
    others = [augmenter.sample(3, "quiet", seed=1), augmenter.sample(3, "disruptive")]
    assert not np.isin(others[0]["li"], first["li"]).any()
    assert pd.concat([first, *others])["shot"].nunique() == 9


def test_a_dataset_gives_a_dataset_that_joins_it(dataset):
    more = Augmenter(signals=SIGNALS).fit(dataset).sample(2, "quiet")
    both = xr.concat([dataset, more], dim="idx")
    assert len(np.unique(both.shot)) == 34
    assert more.ip.attrs["units"] == "A"


def test_the_table_of_samples_joins_disruption_pys(measured, project):
    path = measured / "shots" / "disruptionpy" / "dataset.h5"
    project.configure(data={"path": str(path)}, sample={"count": 2, "format": "table"})
    parts = [xr.load_dataset(path)]
    for step in (0.01, 0.02):
        for command in ("fit", "sample"):
            project.run(f"augment {command}", f"data.step={step}")
        parts.append(xr.load_dataset(project.output / "samples.nc"))
    assert len(np.unique(xr.concat(parts, dim="idx").shot)) == len(np.unique(parts[0].shot)) + 4


def test_samples_have_the_tables_names_units_index_and_labels(table):
    own = table[["shot", "time", "ip", "li"]].assign(time=1000 * table["time"])
    own = own.assign(kind=table["shot"] < 6000, shot="S" + table["shot"].astype(str))
    own = own.set_axis(["Pulse", "t [ms]", "Ip [A]", "li", "kind"], axis=1)
    keys = {"shot_column": "pulse", "time_column": "t", "signals": "ip", "classes": "kind"}
    more = Augmenter(**keys).fit(own.set_index(["Pulse", "t [ms]"])).sample(4, True)
    assert (more.index.names, more.columns[0]) == (["Pulse", "t [ms]"], "Ip [A]")
    assert more["kind"].tolist() == [True] * len(more)
    assert isinstance(more.index[0][0], str)
    assert 500 < more.index.get_level_values(1).max() < 2500


def test_numpy_integers_name_shots(table):
    ids = table["shot"].unique()
    classes = {"a": ids[:3], "b": list(ids[3:5])}
    fitted = Augmenter(signals=np.array(["li"]), classes=classes, seed=np.int64(3)).fit(table)
    assert sorted(fitted.fitted_on) == sorted(ids[:5])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a, t: Augmenter(signal=["ip"]), "Did you mean 'signals'"),
        (lambda a, t: Augmenter(window=-1), "data.window"),
        (lambda a, t: Augmenter().sample(1), "not fitted"),
        (lambda a, t: Augmenter().fit(t.to_numpy()), "ndarray"),
        (lambda a, t: Augmenter().fit(t.drop(columns="shot")), "no column 'shot'"),
        (lambda a, t: Augmenter(shots=[1]).fit(t), "No shot 1 in the table"),
        (lambda a, t: a.sample(0), "sample.count"),
        (lambda a, t: a.sample(1, "calm"), "disruptive, quiet"),
        (lambda a, t: a.sample(1, at={"ipp": 1}), "Did you mean 'ip'"),
        (lambda a, t: a.sample(1, "quiet", at={"ip": -3e6}), "too far from the ip of class"),
        (lambda a, t: a.sample(1, "quiet", at={"li": -1}), "too far"),
        (lambda a, t: a.sample(1, "quiet", at={"length": 5}), "too far"),
        (
            lambda a, t: Augmenter(method="published", signals="li").fit(t).sample(1, at={"li": 1}),
            "hierarchical",
        ),
    ],
)
def test_what_cannot_work_is_refused(augmenter, table, call, message):
    with pytest.raises(InputError, match=message):
        call(augmenter, table)


@pytest.mark.parametrize(("current", "is_beyond"), [(-0.9e6, 0), (0.9e6, 0), (-1.4e6, 1)])
def test_a_level_is_met_and_the_others_follow(augmenter, table, current, is_beyond):
    rows = augmenter.sample(50, "quiet", at={"ip": current})
    found, real = plateaus(rows), plateaus(table[table["shot"] > 6000])
    np.testing.assert_allclose(found["ip"], current, rtol=0.03)
    assert (rows["extrapolated"] == is_beyond).all()
    # The simulator's q95 is inversely proportional to its current.
    products = [(each["q95"] * each["ip"].abs()).median() for each in (found, real)]
    assert products[0] == pytest.approx(products[1], rel=0.06)


def test_a_range_and_a_length_are_met_together(augmenter):
    rows = augmenter.sample(60, "disruptive", at={"li": (1.26, 1.3), "length": 1.5})
    np.testing.assert_allclose(rows.groupby("shot")["time"].max(), 1.5, atol=0.021)
    levels = plateaus(rows)["li"]
    assert 1.24 < levels.min() < levels.max() - 0.01 < 1.32


def test_the_command_meets_a_level_too(simulated):
    keys = "sample.at={ip: -1.3e6}", "output=steered"
    for command in ("fit", "sample"):
        simulated.run(f"augment {command}", *keys)
    cube = xr.load_dataset(simulated.folder / "steered" / "samples.h5", group="quiet")
    assert cube.extrapolated.all()
    current = cube.samples.sel(signal="ip", time=slice(-1.2, -0.8)).median("time")
    np.testing.assert_allclose(current, -1.3e6, rtol=0.03)
    simulated.run("augment evaluate", *keys, "evaluate.metrics=wasserstein")


def test_a_pipeline_fits_the_sampler_on_each_folds_training_shots_alone(table):
    model = make_pipeline(
        ShotSampler(10, {"signals": SIGNALS}),
        make_column_transformer(("passthrough", SIGNALS)),
        HistGradientBoostingClassifier(max_iter=20),
    )
    labels, folds = table["time_until_disrupt"] < 0.1, GroupKFold(2)
    options = {"scoring": "roc_auc", "return_estimator": True, "return_indices": True}
    found = cross_validate(model, table, labels, groups=table["shot"], cv=folds, **options)
    assert found["test_score"].mean() > 0.6
    for fitted, rows in zip(found["estimator"], found["indices"]["train"], strict=True):
        assert set(fitted[0].augmenter_.fitted_on) == set(table["shot"].iloc[rows])


@pytest.mark.parametrize("kind", ["countdown", "no countdown", "own onsets", "per shot"])
def test_the_samplers_labels_follow_the_rule_of_the_real_ones(table, kind):
    lead = 0.09 + 0.1 * (table["shot"] % 3) * (kind == "own onsets")
    labels = (table["time_until_disrupt"] < lead).astype(int)
    labels = np.where(table["shot"] < 6000, "a", "b") if kind == "per shot" else labels
    given = table[["shot", "time", *SIGNALS, *["time_until_disrupt"] * (kind == "countdown")]]
    rows, found = ShotSampler(20).fit_resample(given, labels)
    np.testing.assert_array_equal(found[: len(given)], labels)
    assert list(rows) == list(given)
    more = rows.assign(label=found)[len(given) :]
    assert more.groupby("shot")["label"].max().value_counts().tolist() == [20, 20]
    if kind != "per shot":
        left = more.groupby("shot")["time"].transform("max") - more["time"]
        leads = left[more["label"] == 1].groupby(more["shot"]).max()
        assert leads.median() == pytest.approx(np.median(lead), abs=0.05)
        assert (leads.std() > 0.04) == (kind == "own onsets")


def test_windows_are_fresh_each_epoch_and_the_same_for_any_workers(augmenter):
    windows = FreshWindows(augmenter, steps=4, length=600, shots=10, horizon=0.1)

    def two_epochs(**options):
        loader, epochs = torch.utils.data.DataLoader(windows, 100, **options), []
        for epoch in range(2):
            windows.set_epoch(epoch)
            epochs.append([torch.cat(part) for part in zip(*loader, strict=True)])
        return epochs

    (first, labels), (second, _) = alone = two_epochs()
    torch.testing.assert_close(two_epochs(num_workers=2, persistent_workers=True), alone)
    assert (first.shape, first.dtype) == ((600, 4, 4), torch.float32)
    assert first.isfinite().all()
    assert not torch.isin(first[:, 1], second[:, 1]).float().mean() > 0.1
    assert 0.01 < labels.float().mean() < 0.1
