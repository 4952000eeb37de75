"""Reading and preparing shots."""

import h5py
import numpy as np
import pandas as pd
import pytest

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.load import ShotSource
from fusiontool.augment.shots.simulate import SCENARIOS, simulate_shot
from fusiontool.runtime.errors import InputError
from tests.augment.files import WRITERS, ramp_shots, write_csv, write_groups, write_netcdf

FIRST = "1150805012"


@pytest.fixture
def load(tmp_path):
    def load(table, writer=write_csv, **keys):
        values = {"path": writer(tmp_path, table), "signals": ["a"], **keys}
        config = DataConfig.model_validate(values, context={"folder": tmp_path})
        return ShotSource.find(config).load(ragged=False)[0]

    return load


def assert_aligned(shots, offset=0.0):
    expected = 100 + np.arange(len(shots.shots))[:, None] + offset - shots.time
    np.testing.assert_allclose(shots.values[:, :, 0], expected, atol=1e-4)


@pytest.mark.parametrize("writer", WRITERS)
def test_every_layout_gives_the_same_shots(load, writer):
    table = ramp_shots()
    shots, _ = load(table, writer, signals=["a", "n/nG"])
    assert shots.shots == [FIRST, "1150805013", "1150805014"]
    np.testing.assert_allclose(shots.time, np.arange(-50, 1) / 100)
    assert_aligned(shots)
    np.testing.assert_allclose(shots.values[0, :, 1], table["n/nG"][:51])


def test_without_signals_all_but_labels_and_counters_are_taken(load):
    table = ramp_shots().assign(idx=1, commit_hash="1f3c", comment="good")
    assert load(table, signals=[])[0].signals == ["a", "n/nG"]


def test_uneven_float32_time_bases_align_on_the_disruption(load):
    frames = []
    for index, end in enumerate([6.3, 6.512]):
        time = np.r_[np.arange(4, end - 0.1, 0.025), end - 0.002 * np.arange(50)[::-1], end + 0.01]
        columns = {"time": time, "a": 100 + index + end - time, "time_until_disrupt": end - time}
        frames.append(pd.DataFrame(columns, dtype="float32").assign(shot=index, **{"n/nG": 1.0}))
    table = pd.concat(frames)
    table.loc[table.time_until_disrupt < 0, "a"] = 0
    shots, account = load(table, write_netcdf, window=2.0)
    assert (account["aligned_on"], account["step"]) == ("the disruption time", 0.025)
    assert account["time_range"] == [-2.0, 0.0]
    assert account["points_dropped"] in range(2 * 45, 2 * 48)
    assert_aligned(shots)


def test_gaps_are_filled_linearly_but_ends_are_not_extrapolated(load):
    table = ramp_shots()
    table.loc[[0, 1, 20, 21, 22], "a"] = np.nan
    shots, _ = load(table, window=5.0)
    assert shots.time[0] == pytest.approx(-0.48)
    assert_aligned(shots)


def test_a_fast_signal_is_averaged_not_picked(load):
    table = ramp_shots(step=2e-5)
    table["a"] += np.cos(2 * np.pi * 1000 * table.time)
    shots, _ = load(table, step=0.01)
    expected = 100 + np.arange(3)[:, None] - shots.time
    np.testing.assert_allclose(shots.values[:, 1:-1, 0], expected[:, 1:-1], atol=1e-6)


def test_averaging_keeps_a_signal_that_switches_off_at_zero(load):
    table = ramp_shots(step=0.001)
    table["a"] = np.where(table.time < 0.3, 2.7e6 * table["n/nG"], 0)
    assert load(table, step=0.02)[0].values.min() == 0


def test_a_table_per_shot_takes_its_number_from_the_file(load):
    def write_each(folder, table):
        for shot, rows in table.groupby("shot"):
            rows.drop(columns="shot").to_parquet(folder / f"{shot}.parquet")
        return "*.parquet"

    assert_aligned(load(ramp_shots(), write_each)[0])


def test_times_in_milliseconds(load):
    table = ramp_shots()
    assert_aligned(load(table.assign(time=table.time * 1000), time_unit="ms", window=0.3)[0])


def test_alignment_at_the_start(load):
    shots, _ = load(ramp_shots(), align="start", window=0.2)
    assert (shots.time[0], shots.time[-1]) == (0, 0.2)
    np.testing.assert_allclose(shots.values[:, 0, 0], [100.5, 101.62, 102.8])


@pytest.mark.parametrize("source", ["per shot", "table", "current"])
def test_end_and_flat_top_from_each_source(load, tmp_path, source):
    table = ramp_shots()
    left = table.groupby("shot").time.transform("max") - table.time
    table["ip"] = -1e6 * np.clip(table.time / 0.11, 0, 1) * np.where(left > 0.095, 1, -0.12)
    table.loc[25, "ip"] = 0
    ends = {str(int(FIRST) + index): end - 0.1 for index, end in enumerate((0.5, 0.62, 0.8))}
    rows = [f"{shot};{end};0.1;{end}".replace(".", ",") for shot, end in ends.items()]
    header = "Shot;t_disrupt;flat_top_start;flat_top_end"
    (tmp_path / "times.csv").write_text("\n".join([header, *rows]))
    keys = {
        "per shot": {"end": ends, "flat_top": {shot: [0.1, end] for shot, end in ends.items()}},
        "table": {"end": "times.csv", "flat_top": "times.csv"},
        "current": {"end": "ip", "flat_top": "ip"},
    }
    shots, _ = load(table, **keys[source])
    assert (shots.time[0], shots.time[-1]) == (-0.3, 0)
    assert_aligned(shots, offset=0.1)


@pytest.mark.parametrize(
    ("missing_rows", "keys", "message"),
    [
        (range(51), {}, f"'a' of shot {FIRST} .* all NaN"),
        (range(40), {}, f"'a' of shot {FIRST} .* 80% missing"),
        (range(10, 30), {}, f"'a' of shot {FIRST} .* gap of 0.21 s"),
        ([], {"signals": ["A_"]}, "no signal 'A_'. Did you mean 'a'"),
        ([], {"classes": {"x": ["17"]}}, f"No shot 17 .* {FIRST}"),
        ([], {"end": {FIRST: 0.4}}, "data.end has no entry for shot 1150805013"),
        ([], {"step": 25}, "fewer than 3 steps"),
        ([], {"step": 1e-12}, "the limit is"),
        ([], {"shot_column": "pulse"}, "no column 'pulse'"),
    ],
)
def test_errors_name_the_shot_and_signal(load, missing_rows, keys, message):
    table = ramp_shots()
    table.loc[missing_rows, "a"] = np.nan
    with pytest.raises(InputError, match=message):
        load(table, **keys)


def test_repeated_rows_merge_unless_they_disagree(load):
    table = ramp_shots()
    assert_aligned(load(pd.concat([table, table[:9]]))[0])
    with pytest.raises(InputError, match="different values at the same time"):
        load(pd.concat([table, table[:9].assign(a=0)]))


def test_float32_shot_ids_are_refused(load):
    with pytest.raises(InputError, match="loses digits"):
        load(ramp_shots().astype({"shot": "float32"}), write_netcdf)


def test_a_signal_must_have_one_unit(load):
    def with_mixed_units(folder, table):
        name = write_groups(folder, table)
        with h5py.File(folder / name, "a") as file:
            file[f"{FIRST}/a"].attrs["units"], file["1150805013/a"].attrs["units"] = "A", "kA"
        return name

    with pytest.raises(InputError, match="kA in shot 1150805013"):
        load(ramp_shots(), with_mixed_units)


def test_simulated_shots_have_precursors_and_real_tables_dirt():
    rng = np.random.default_rng(0)
    tables = {
        name: pd.concat(
            pd.DataFrame(simulate_shot(rng, scenario, index).columns).assign(shot=index)
            for index in range(12)
        )
        for name, scenario in SCENARIOS.items()
    }
    assert tables["quiet"].time_until_disrupt.isna().all()
    assert not tables["quiet"].phase.any()
    by_phase = {name: table.groupby("phase").median() for name, table in tables.items()}
    assert by_phase["locked_mode"].beta_n[1] < 0.8 * by_phase["locked_mode"].beta_n[0]
    assert by_phase["density_limit"].greenwald_fraction[1] > 0.9
    everything = pd.concat(tables, names=["class"])
    assert 0.01 < everything.li.isna().mean() < 0.02
    assert (everything.q95 == 0).any()
    assert everything.greenwald_fraction.max() > 3
    assert everything.ip.min() < 0 < everything.ip.max()
    assert everything.groupby(["class", "shot"]).radiated_fraction.count().min() == 0


def test_shots_left_out_of_training_have_no_say_in_its_outliers(load):
    table = ramp_shots(ends=[1.0] * 6)
    # Most of the six shots have this burst, but only one of the first three.
    has_burst = ~table["shot"].isin([1150805013, 1150805014]) & table["time"].between(0.295, 0.345)
    table.loc[has_burst, "a"] = 1000
    everything, _ = load(table)
    training = everything.for_training(np.arange(3))
    assert np.isnan(everything.clean).sum() == 0
    assert np.isnan(training.clean).sum() == 5
    np.testing.assert_array_equal(training.clean, load(table, shots=training.shots)[0].clean)
