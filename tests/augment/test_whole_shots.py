"""Whole discharges through the commands: labels, last rows, and faults in the files."""

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.load import ShotSource
from fusiontool.augment.shots.simulate_whole import simulate_discharge
from tests.augment.files import whole_shots, write_csv, write_groups, write_time_bases
from tests.test_start import start

SIGNALS = ["ip", "n_e", "p_rad"]


@pytest.fixture
def load(tmp_path):
    def load(table, writer=write_csv, **keys):
        values = {"path": writer(tmp_path, table), **keys}
        config = DataConfig.model_validate(values, context={"folder": tmp_path})
        return {
            shots.name: (shots, account) for shots, account in ShotSource.find(config).load(True)
        }

    return load


def sampled_table(project, table, **keys):
    data = {"path": write_csv(project.folder, table), **keys}
    project.configure(data=data, sample={"count": 60, "format": "table"})
    project.run("augment fit")
    project.run("augment sample")
    with xr.open_dataset(project.output / "samples.nc") as dataset:
        return dataset.to_dataframe()


@pytest.mark.parametrize("align", ["end", "start"])
@pytest.mark.parametrize("classes", [{}, {"mixed": list(range(500, 512))}])
def test_each_sample_has_its_own_right_label(project, align, classes):
    rows = sampled_table(project, whole_shots(), align=align, classes=classes)
    last = rows.groupby("shot").tail(1)
    # Only a disruption ends at full current.
    assert ((last.ip > 5e5) == last.time_until_disrupt.notna()).all()
    assert last.time_until_disrupt.notna().mean() == 0.5
    assert last.time_until_disrupt.abs().max() < 1e-6
    assert (rows.time + rows.time_until_disrupt).groupby(rows.shot).std().max() < 1e-6
    assert rows.groupby("shot").time.diff().min() > 0
    with h5py.File(project.output / "samples.h5") as file:
        assert list(file) == (list(classes) or ["disruptive", "quiet"])
    with xr.open_dataset(
        project.output / "samples.h5", group=next(iter(classes), "disruptive")
    ) as cube:
        final = cube.isel(signal=0).sel(time=cube.end)
        assert ((final.samples > 5e5) == (abs(final.time_until_disrupt) < 0.02)).all()


def test_the_table_keeps_the_finer_steps_unless_a_step_is_set(project):
    rows = sampled_table(project, whole_shots(quiet=0))
    ending = rows.groupby("shot").tail(20)
    np.testing.assert_allclose(
        ending.time_until_disrupt, np.tile(np.arange(20)[::-1] / 1000, 60), atol=1e-9
    )
    # The fine rows are measurements with their noise, not a line between two coarse ones.
    noise = (ending.n_e / ending.groupby("shot").n_e.transform("mean")).std()
    assert noise == pytest.approx(0.01, rel=0.3)
    with xr.open_dataset(project.output / "samples.h5", group="all") as cube:
        np.testing.assert_allclose(rows.groupby("shot").last()[SIGNALS], cube.samples[:, -1])
    rows = sampled_table(project, whole_shots(quiet=0), step=0.02)
    np.testing.assert_allclose(rows.groupby("shot").time.diff().dropna(), 0.02)


def test_the_tables_rows_are_as_noisy_as_the_shots_though_the_grid_lies_between_those(project):
    def noise(rows):
        flat = rows[(rows.time > 0.45) & (rows.time_until_disrupt > 0.05)]
        return (flat.groupby("shot").ip.diff().groupby(flat.shot).diff() / flat.ip).std()

    table = whole_shots(12, 0)
    assert noise(sampled_table(project, table)) == pytest.approx(noise(table), rel=0.25)
    assert noise(sampled_table(project, table, step=0.02)) < 0.65 * noise(table)


def test_a_sample_starts_with_its_ramp_up_or_fills_the_window(project):
    rows = sampled_table(project, whole_shots(12, 0), window=1.3)
    first = rows.groupby("shot").head(1)
    fills = first.time_until_disrupt > 1.299
    assert 0.2 < fills.mean() < 0.8
    assert first.ip[~fills].max() < 4e5


def test_shots_that_fill_the_window_give_samples_without_nan(project):
    sampled_table(project, whole_shots(), window=0.6)
    with h5py.File(project.output / "samples.h5") as file:
        assert all(np.isfinite(group["samples"]).all() for group in file.values())


@pytest.mark.parametrize(
    "columns", [["t-disrupt"], ["Current Quench Time"], ["TTD [ms]"], ["t-disrupt", "t_cq"]]
)
@pytest.mark.parametrize("keys", [{}, {"signals": SIGNALS}])
def test_countdowns_and_quench_times_are_labels(load, columns, keys):
    table = whole_shots()
    left = table.pop("time_until_disrupt")
    made = {"t-disrupt": left, "TTD [ms]": 1000 * left}
    table = table.assign(**{name: made.get(name, (left + table.time).round(6)) for name in columns})
    classes = load(table, **keys)
    assert list(classes) == ["disruptive", "quiet"]
    assert classes["disruptive"][0].signals == SIGNALS
    np.testing.assert_allclose(classes["disruptive"][0].disruptions, 0)
    assert classes["disruptive"][1]["aligned_on"] == "the disruption time"


def test_a_flag_says_which_shots_disrupt_and_a_label_is_no_signal_even_if_listed(load):
    table = whole_shots()
    table["disrupted"] = table.pop("time_until_disrupt").notna() * 1
    classes = load(table, signals=["ip", "disrupted"])
    assert [(shots.signals, len(shots.shots)) for shots, _ in classes.values()] == [(["ip"], 6)] * 2


def test_init_leaves_a_standardised_current_alone(project):
    table = whole_shots(quiet=0).rename(columns={"time_until_disrupt": "t-disrupt"})
    table["ip"] = (table.ip - table.ip.mean()) / table.ip.std()
    durations = table.groupby("shot").time.agg(np.ptp)
    for rows in (table, table.drop(columns="t-disrupt")):
        assert (
            start(project, write_csv(project.folder, rows), "--force")["data"]["signals"] == SIGNALS
        )
        found = project.run("augment fit")["classes"]["all"]["duration_range"]
        assert found == pytest.approx([durations.min(), durations.max()], abs=0.02)


def test_phase_codes_give_the_flat_top_and_label_the_samples(project, load):
    table = whole_shots(disruptive=0)
    left = table.groupby("shot").time.transform("max") - table.time
    table["time_domain"] = 1 + (table.time > 0.31) + (left < 0.39)
    flat, _ = load(table, flat_top="time_domain", align="start")["all"]
    assert flat.signals == SIGNALS
    assert np.nanmin(flat.values[:, :, 0]) > 0.78e6
    rows = sampled_table(project, table)
    share = (rows.ip / rows.groupby("shot").ip.transform("max")).groupby(rows.time_domain)
    assert share.min()[2] > 0.95
    assert share.mean()[[1, 3]].max() < 0.7


def running_on(table):
    """Add 0.2 s of noise about zero to each record."""
    rng, last = np.random.default_rng(0), table.groupby("shot").tail(1)
    later = [
        last.assign(time=last.time + 0.02 * k, ip=rng.normal(0, 3e3, len(last)))
        for k in range(1, 11)
    ]
    return pd.concat([table, *later], ignore_index=True)


@pytest.mark.parametrize("signals", [[], ["n_e"]])
def test_a_record_is_cut_where_the_plasma_ends(load, signals):
    table = whole_shots(disruptive=0)
    expected, _ = load(table, signals=signals)["all"]
    shots, account = load(running_on(table), signals=signals)["all"]
    assert account["aligned_on"] == "the end of the plasma current"
    np.testing.assert_allclose(shots.values, expected.values)
    whole, _ = load(running_on(table), signals=signals, end="last_sample")["all"]
    assert len(whole.time) == len(expected.time) + 10


@pytest.mark.parametrize(
    ("column", "factor", "reason"), [("ip", 0.001, "no plasma"), ("time", 1000, "another unit")]
)
def test_a_bad_shot_is_named_and_left_out(load, caplog, column, factor, reason):
    table = whole_shots(disruptive=0)
    expected, _ = load(table[table.shot != 503])["all"]
    table.loc[table.shot == 503, column] *= factor
    shots, account = load(table)["all"]
    assert reason in account["left_out"]["503"]
    assert "shot 503" in caplog.text
    np.testing.assert_array_equal(shots.values, expected.values)


@pytest.mark.parametrize(
    ("signal", "fill", "rows"),
    [("p_rad", -9999, 40), ("ip", -999, 1), ("p_rad", 32767, 30), ("n_e", -9e40, 200)],
)
def test_fill_values_are_missing_and_reported(load, signal, fill, rows):
    table = whole_shots(disruptive=0)
    spoilt = table.index[table.shot == 502][:rows]
    table.loc[spoilt, signal] = np.nan
    expected, _ = load(table)["all"]
    table.loc[spoilt, signal] = fill
    shots, account = load(table)["all"]
    assert f"'{signal}' is {fill:g} in {len(spoilt)} rows" in account["faults"]["502"][0]
    np.testing.assert_array_equal(shots.values, expected.values)


def test_what_netcdf_never_wrote_is_missing(load):
    def write(folder, table):
        with h5py.File(folder / write_groups(folder, table), "a") as file:
            counts = file.create_dataset(
                "502/counts", file["502/time"].shape, "i2", fillvalue=-32767
            )
            counts[10:] = np.arange(len(counts) - 10) % 50
        return "shots.h5"

    shots, _ = load(whole_shots(disruptive=0), write, shots=["502"], signals=["ip", "counts"])[
        "all"
    ]
    assert np.isnan(shots.values[0, :, 1]).sum() == 10
    assert np.nanmin(shots.values[0, :, 1]) == 0


@pytest.mark.parametrize("time", [59, 4.9, -3])
def test_a_row_with_a_mistyped_time_is_named_and_left_out(load, time):
    table = whole_shots(disruptive=0)
    expected, _ = load(table.drop(20))["all"]
    table.loc[20, "time"] = time
    shots, account = load(table)["all"]
    assert account["faults"] == {
        "500": [f"its row at {time} s lies far from all others, and is left out"]
    }
    np.testing.assert_array_equal(shots.values, expected.values)


def test_a_clock_in_another_unit_is_refused_until_that_is_given(project):
    table = whole_shots(disruptive=0).drop(columns="time_until_disrupt")
    path = write_time_bases(project.folder, table, ["{shot}/{name}/data", "{shot}/{name}/time"])
    with h5py.File(project.folder / path, "a") as file:
        for shot in file.values():
            del shot["n_e/time"].attrs["units"]
    project.configure(data={"path": path})
    message = project.refused("augment fit")
    assert "clock of 'n_e' in shot 500" in message
    assert "data.clock_units: {n_e: ms}" in message
    found = project.run("augment fit", "data.clock_units={n_e: ms}")["classes"]["all"]
    assert found["duration_range"][1] == pytest.approx(2, abs=0.15)


def test_flags_and_switches_are_not_smeared_by_a_grid_between_the_rows(load):
    table = whole_shots(quiet=0)
    is_on = table.time.between(0.3, 0.5)
    table = table.assign(flag=1 * is_on, beam=is_on * table.n_e / 1e20)
    table.loc[40, "flag"] = 1
    shots, account = load(table)["all"]
    flag, beam = np.moveaxis(shots.mended[shots.lasting][:, -2:], 1, 0)
    assert set(flag) == {0, 1}
    assert beam[beam > 0].min() > 0.9 * table.beam[is_on].min()
    assert "flag" not in account["outliers"]


def test_a_few_negative_values_do_not_lift_a_floor(project):
    table = whole_shots(disruptive=0)
    table.loc[[0, 1, 2, 150, 300], "p_rad"] = [-0.01, -0.02, -0.01, -0.3, -0.02]
    assert sampled_table(project, table).p_rad.min() > 0


def test_simulated_discharges_have_the_timing_of_real_ones(shipped):
    rng = np.random.default_rng(0)
    quiet, disruptive = (
        [pd.DataFrame(simulate_discharge(rng, kind, k).columns) for k in range(60)]
        for kind in ("quiet", "disruptive")
    )
    ends = [[shot.time.max() for shot in shots] for shots in (quiet, disruptive)]
    assert np.median(ends[0]) == pytest.approx(1.92, abs=0.02)
    assert np.quantile(ends[1], [0.25, 0.5, 0.75]) == pytest.approx([0.96, 1.6, 1.74], abs=0.25)
    for shot in quiet:
        flat = shot[shot.time.between(0.5, 1.3)]
        assert (flat.ip / flat.ip.mean() - 1).abs().max() < 0.02
        assert shot.li.tail(3).max() > 1.6 * flat.li.median()
    assert np.mean([(shot.wmhd < 0).any() for shot in quiet]) > 0.3
    project = shipped("demo-whole.yaml")
    project.run("augment simulate", "simulate.shots=4")
    summary = project.run("augment fit", "data.path=out/simulated/shots.h5")
    assert list(summary["classes"]) == ["disruptive", "quiet"]


def test_the_row_at_the_disruption_survives_float32(project):
    table = whole_shots(quiet=0)
    table.loc[table.groupby("shot").tail(1).index, "n_e"] /= 2
    table[["time", "time_until_disrupt"]] = (
        table[["time", "time_until_disrupt"]].astype("f4").astype(float)
    )
    rows = sampled_table(project, table)
    assert (rows.n_e / rows.n_e.shift())[rows.shot != rows.shot.shift(-1)].max() < 0.6


@pytest.mark.parametrize("name", ["time_until_disrupt", "ttd"])
@pytest.mark.parametrize(
    "written",
    [
        lambda left: left.clip(upper=0.3),
        lambda left: left.fillna(10),
        lambda left: left.fillna(np.inf),
        lambda left: -left,
        lambda left: left.mask(left.index == 7, 55),
    ],
    ids=["capped", "ten for never", "infinite for never", "negative", "one wrong"],
)
def test_countdowns_as_people_write_them(load, name, written):
    table = whole_shots()
    expected = load(table)
    table[name] = written(table.pop("time_until_disrupt"))
    for kind, (shots, _) in load(table).items():
        np.testing.assert_allclose(shots.values, expected[kind][0].values)


def test_a_column_of_true_and_false_says_which_shots_disrupt(load):
    table = whole_shots()
    table["Disrupted"] = table.pop("time_until_disrupt").notna()
    assert load(table)["disruptive"][0].shots == list(map(str, range(500, 506)))


def test_heating_that_is_off_is_no_fault(load):
    table = whole_shots(disruptive=0)
    table["p_nbi"] = table.n_e / 1e14 * ~table.time.between(0.99, 1.03)
    table["p_lh"] = table.ip * (table.shot != 501)
    assert load(table)["all"][1]["outliers"] == {}


def test_a_glitch_in_the_current_is_an_outlier_and_no_plasma_of_its_own(load):
    table = whole_shots(disruptive=0)
    expected, _ = load(table)["all"]
    table.loc[30:33, "ip"] = 3e7
    shots, account = load(table)["all"]
    assert len(account["outliers"]["ip"]) == 4
    np.testing.assert_allclose(shots.mended, expected.mended, rtol=0.01)


def test_most_shots_may_lack_a_plasma(load):
    table = whole_shots(disruptive=0, quiet=4)
    noise = np.random.default_rng(0).normal(0, 1e3, len(table))
    assert load(table.assign(ip=table.ip.where(table.shot == 502, noise)))["all"][0].shots == [
        "502"
    ]


def test_a_slow_signal_is_interpolated_and_one_that_a_class_lacks_is_left_out(project):
    table = whole_shots()
    table["te"] = (1 + table.time).where(table.index % 10 == 0)
    table["only_quiet"] = table.n_e.where(table.time_until_disrupt.isna())
    rows = sampled_table(project, table)
    assert "only_quiet" not in rows
    assert rows.groupby("shot").te.diff().abs().max() < 0.1


def test_a_shot_too_short_for_the_grid_is_named(project):
    table = whole_shots(quiet=0)
    table = table[(table.shot != 501) | (table.time_until_disrupt < 0.021)]
    found = project.configure(data={"path": write_csv(project.folder, table)}).run("augment fit")
    assert found["classes"]["all"]["left_out"] == {"501": "it is too short for the grid"}
    assert found["classes"]["all"]["shots"] == 5


def test_a_sum_stays_above_its_part_that_it_equals_at_times(project):
    table = whole_shots(quiet=0)
    table["p_total"] = table.p_rad + (table.time > 0.6) * (1 + table.shot % 3)
    table.loc[::37, "p_rad"] = np.nan
    rows = sampled_table(project, table)
    assert (rows.p_total >= rows.p_rad).all()
