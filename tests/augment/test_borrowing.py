"""A few disruptions take their operating points from the many quiet shots."""

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from fusiontool.augment import Augmenter
from fusiontool.augment.benefit import experiment
from fusiontool.augment.models import methods

STEP = 0.02


def discharges(disruptive=4, quiet=20, differing=()):
    """Disruptions all at one density, among quiet shots at 0.6 to 1.6 times that.

    In its last 0.2 s a disruption loses half its density, and its mode grows to 1. The signals
    named in `differing` are three times as large in disruptive shots throughout.
    """
    rng, frames = np.random.default_rng(0), []
    for shot in range(disruptive + quiet):
        disrupts = shot < disruptive
        time = np.arange(60 + 5 * shot if disrupts else 100) * STEP
        growth = disrupts * np.clip(1 - (time[-1] - time) / 0.2, 0, 1)
        density = 1 if disrupts else np.exp(rng.uniform(-0.5, 0.5))
        noise = 1 + 0.005 * rng.normal(size=(4, len(time)))
        signals = {
            "n_e": density * (1 - growth / 2) * noise[0],
            "mode": 0.02 * rng.uniform(0.8, 1.2) * noise[1] + growth,
            "li": 30 * rng.uniform(0.9, 1.1) * noise[2],
            "b_t": 900 * rng.uniform(0.9, 1.1) * noise[3] * (-1 if shot > 14 else 1),
        }
        signals |= {name: signals[name] * (3 if disrupts else 1) for name in differing}
        columns = {
            "time_until_disrupt": time[-1] - time if disrupts else np.nan,
            "heated": 1.0 * (time > 0.3) * (shot % 2),
        }
        frames.append(pd.DataFrame({"shot": shot, "time": time, **signals, **columns}))
    return pd.concat(frames, ignore_index=True)


def sampled(table, at=None, **keys):
    augmenter = Augmenter(**keys).fit(table)
    return augmenter.sample(200, "disruptive", at=at).groupby("shot")


def test_samples_take_the_quiet_shots_levels_and_keep_their_own_ending():
    shots = sampled(discharges())
    first, last = shots.first(), shots.last()
    assert first["n_e"].quantile(0.1) < 0.8
    assert first["n_e"].quantile(0.9) > 1.25
    assert (last["n_e"] / first["n_e"]).median() == pytest.approx(0.5, abs=0.05)
    # The mode grows out of noise, so its size does not depend on where it starts.
    assert last["mode"].median() == pytest.approx(1, abs=0.1)
    assert last["time_until_disrupt"].abs().max() < STEP
    assert 0.1 < (first["b_t"] < 0).mean() < 0.7
    assert (shots["b_t"].min() * shots["b_t"].max() > 0).all()


def test_the_junction_shows_neither_as_a_step_nor_in_a_flag():
    shots = sampled(discharges())
    assert shots["li"].apply(lambda li: li.pct_change().abs().max()).max() < 0.04
    assert shots["heated"].apply(lambda flag: flag.is_monotonic_increasing).all()


@pytest.mark.parametrize(
    ("table", "keys"),
    [
        (discharges(), {"borrow": False}),
        (discharges(), {"at": {"li": 30}}),
        (discharges(quiet=7), {}),
        (discharges(differing=["li", "b_t"]), {}),
    ],
    ids=["switched off", "steered", "too few to lend", "another kind of discharge"],
)
def test_when_nothing_is_borrowed(table, keys):
    assert sampled(table, **keys).first()["n_e"].between(0.9, 1.1).all()


def test_a_signal_in_which_the_disruptions_clearly_differ_keeps_their_level():
    first = sampled(discharges(differing=["li"])).first()
    assert first["li"].between(70, 115).all()
    assert first["n_e"].std() > 0.15


def test_the_commands_say_so_store_it_and_accept_the_samples(project):
    discharges().to_csv(project.folder / "shots.csv", index=False)
    project.configure(
        data={"path": "shots.csv"}, sample={"count": 100}, evaluate={"metrics": ["unseen"]}
    )
    classes = project.run("augment fit")["classes"]
    assert [each["borrows_from"] for each in classes.values()] == ["quiet", None]
    project.run("augment sample")
    with h5py.File(project.output / "samples.h5") as file:
        assert sorted(map(int, file["disruptive"].attrs["fitted_on"])) == list(range(24))
        assert sorted(map(int, file["quiet"].attrs["fitted_on"])) == list(range(4, 24))
    samples = xr.load_dataset(project.output / "samples.h5", group="disruptive")["samples"]
    assert samples.sel(signal="n_e").max("time").std() > 0.15
    assert project.run("augment evaluate")["classes"]["disruptive"]["verdict"] == "trust"


def test_benefit_borrows_from_training_shots_alone(project, monkeypatch):
    lent, unseen = [], []
    split_shots, borrowing = experiment.split_shots, methods.Borrowing

    def split(*arguments):
        training, test = split_shots(*arguments)
        unseen.append({shot for shots in test for shot in shots.shots})
        return training, test

    def borrow(own, lender):
        lent.append({*own.shots.shots, *lender.shots.shots})
        assert not lent[-1] & unseen[-1]
        return borrowing(own, lender)

    monkeypatch.setattr(experiment, "split_shots", split)
    monkeypatch.setattr(methods, "Borrowing", borrow)
    discharges(disruptive=5).to_csv(project.folder / "shots.csv", index=False)
    settings = {"splits": 2, "training_shots": 2, "samples": 20, "predictors": "xgboost"}
    settings["methods"] = ["hierarchical"]
    project.configure(jobs=1, data={"path": "shots.csv"}, benefit=settings).run("augment benefit")
    assert [len(shots) for shots in unseen] == [13, 13]
    assert [len(shots) for shots in lent] == [12, 7, 7] * 2
