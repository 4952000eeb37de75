"""Users' own files: every layout, and classes and times from wherever they are kept."""

import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pyarrow import parquet

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.load import ShotSource
from fusiontool.runtime.errors import InputError
from tests.augment import files
from tests.augment.files import WRITERS, ramp_shots

SHOTS = ["1150805012", "1150805013", "1150805014"]
ENDS = np.array([0.5, 0.62, 0.8])


@pytest.fixture
def load(tmp_path):
    def load(path, **keys):
        config = DataConfig.model_validate({"path": path, **keys}, context={"folder": tmp_path})
        return {shots.name: shots for shots, _ in ShotSource.find(config).load(ragged=True)}

    return load


def per_shot(table, values):
    return table.shot.map(dict(zip(map(int, SHOTS), values, strict=True)))


def test_each_layout_of_the_same_shots_gives_the_same_samples(project):
    samples = {}
    for writer in WRITERS:
        (folder := project.folder / writer.__name__).mkdir()
        project.configure(data={"path": str(folder / writer(folder, ramp_shots()))})
        for stage in ("fit", "sample"):
            project.run(f"augment {stage}", "sample.count=5", "data.signals=[a,n/nG]")
        with h5py.File(project.output / "samples.h5") as file:
            samples[writer.__name__] = file["all/samples"][()]
    for name, values in samples.items():
        np.testing.assert_allclose(values, samples["write_csv"], rtol=1e-5, err_msg=name)


@pytest.mark.parametrize("writer", WRITERS)
def test_chosen_shots_and_default_signals_in_each_layout(load, tmp_path, writer):
    path = writer(tmp_path, ramp_shots())
    shots = load(path, shots=SHOTS[1:])["all"]
    assert (shots.shots, sorted(shots.signals)) == (SHOTS[1:], ["a", "n/nG"])
    np.testing.assert_allclose(shots.values[:, -1, shots.signals.index("a")], [101, 102])
    with pytest.raises(InputError, match=f"No shot 17 .* there: {', '.join(SHOTS)}"):
        load(path, shots=["17"])


def test_disruption_pys_layouts_agree(load, measured):
    folder = measured / "shots" / "disruptionpy"
    found = [load(str(path), signals=["ip", "n_e"])["all"] for path in sorted(folder.iterdir())]
    assert len(found) == 5
    for shots in found:
        np.testing.assert_allclose(shots.values, found[0].values, rtol=1e-3)


def test_a_netcdf_file_per_shot_with_diagnostics_on_their_own_dimensions(load, tmp_path):
    fast, slow = np.arange(101) / 100, np.arange(21) / 20
    variables = {"ip": ("time_ip", 2 * fast), "q": ("time_efit", 3 * slow), "psi": ("rho", [1, 2])}
    dataset = xr.Dataset(variables, {"time_ip": fast, "time_efit": slow, "rho": [0, 1]})
    dataset.to_netcdf(tmp_path / "30421.nc", group="summary", engine="h5netcdf")
    shots = load("30421.nc")["all"]
    assert (shots.shots, shots.signals) == (["30421"], ["summary/ip", "summary/q"])
    np.testing.assert_allclose(shots.values[0], np.outer(shots.time + 1, [2, 3]), atol=1e-9)


def test_nothing_in_a_pandas_file_is_unpickled(load, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    path = files.write_pandas_per_shot(tmp_path, ramp_shots())
    with h5py.File(tmp_path / path, "a") as file:
        file[f"df_{SHOTS[0]}"].attrs["info"] = np.bytes_(pickle.dumps(Trap(), 0))
    assert load(path)["all"].shots == SHOTS
    assert not (tmp_path / "sprung").exists()


def test_pickled_ids_are_refused_with_the_line_that_converts_them(load, tmp_path):
    with pytest.raises(InputError, match=r"pd\.HDFStore.*to_csv"):
        load(files.write_pandas(tmp_path, ramp_shots().astype({"shot": str})))


@pytest.mark.parametrize("name", ["shots.h5", "shots.parquet"])
def test_a_few_shots_of_many_are_read_without_the_others(load, tmp_path, name):
    shot, step = np.divmod(np.arange(400_000), 40)
    table, path = pd.DataFrame({"shot": shot, "time": step / 10, "a": 1.0 * shot}), tmp_path / name
    if name == "shots.h5":
        with h5py.File(path, "w") as file:
            for column in table:
                file.create_dataset(
                    column, data=table[column], chunks=(40_000,), compression="gzip"
                )
            middle = file["a"].id.get_chunk_info(5).byte_offset
    else:
        table.to_parquet(path, row_group_size=40_000, use_dictionary=False)
        middle = parquet.read_metadata(path).row_group(5).column(2).data_page_offset
    with path.open("r+b") as damaged:
        damaged.seek(middle)
        damaged.write(bytes(100))
    assert load(name, shots=["7", "9000"])["all"].values[:, 0, 0].tolist() == [7, 9000]
    with pytest.raises(InputError, match="Cannot read"):
        load(name)


def test_an_error_in_chosen_shots_names_the_row_in_the_whole_file(load, tmp_path):
    table = ramp_shots().astype({"a": object})
    table.loc[[3, 60], "a"] = "high"
    table.to_csv(tmp_path / "shots.csv", index=False)
    with pytest.raises(InputError, match="data row 61: 'high'"):
        load("shots.csv", shots=SHOTS[1], signals="a")


@pytest.mark.parametrize("source", ["column", "parquet", "category", "attribute", "table"])
def test_classes_from_each_source(load, tmp_path, source):
    table, kinds = ramp_shots(), ["Locked mode", "quiet", "Locked mode"]
    labelled, keys = table.assign(kind=per_shot(table, kinds)), {"classes": "Kind"}
    if source == "attribute":
        path = files.write_groups(tmp_path, table)
        with h5py.File(tmp_path / path, "a") as file:
            for shot, kind in zip(SHOTS, kinds, strict=True):
                file[shot].attrs["kind"] = kind
    elif source == "table":
        rows = f"{SHOTS[0]};Locked mode\n{SHOTS[1]};quiet\n{SHOTS[2]}; locked_mode\n7;quiet\n"
        (tmp_path / "kinds.csv").write_text(f"Shot;Class\n{rows}")
        path, keys = files.write_csv(tmp_path, table), {"classes": "kinds.csv"}
    elif source == "category":
        path = files.write_pandas(tmp_path, labelled.astype({"kind": "category"}), format="table")
    else:
        path = (files.write_csv if source == "column" else files.write_parquet)(tmp_path, labelled)
    classes = load(path, **keys, disruptive="Locked mode")
    assert {name: c.shots for name, c in classes.items()} == {
        "Locked mode": SHOTS[::2],
        "quiet": SHOTS[1:2],
    }
    assert classes["quiet"].signals == ["a", "n/nG"]
    assert classes["Locked mode"].disruptions.tolist() == [0, 0]


def test_a_phase_column_gives_both_class_and_onset(load, tmp_path):
    table = ramp_shots()
    table["unstable"] = 1.0 * (table.time >= per_shot(table, [0.395, 9, 0.595]))
    classes = load(files.write_netcdf(tmp_path, table), classes="unstable", onset="unstable")
    assert (classes["0"].shots, classes["1"].signals) == (SHOTS[1:2], ["a", "n/nG"])
    np.testing.assert_allclose(classes["1"].onsets, [-0.1, -0.2])
    with pytest.raises(InputError, match=f"'a' has several values in shot {SHOTS[0]}"):
        load("shots.h5", classes="a")


@pytest.mark.parametrize(
    ("column", "scale", "keys"),
    [
        ("t_disrupt", 1, {}),
        ("disruption_time [ms]", 1000, {}),
        ("T_Disrupt", 1, {"end": "t_disrupt"}),
        ("left", None, {"end": "left"}),
    ],
)
def test_disruption_times_from_a_column(load, tmp_path, column, scale, keys):
    table = ramp_shots()
    ends = per_shot(table, [0.4, -1, 0.7])
    table[column] = ends * scale if scale else ends - table.time
    shots = load(files.write_csv(tmp_path, table), classes={"all": SHOTS}, **keys)["all"]
    assert shots.signals == ["a", "n/nG"]
    np.testing.assert_allclose(shots.values[:, -1, 0], [100.1, 101, 102.1])
    np.testing.assert_array_equal(shots.disruptions, [0, np.nan, 0])


@pytest.mark.parametrize("flat_top", [["up", "down"], "flat"])
def test_flat_tops_and_onsets_from_columns(load, tmp_path, flat_top):
    table = ramp_shots().assign(up=0.1, down=0.4)
    table["flat"], table["first"] = 1 * table.time.between(0.095, 0.405), per_shot(table, ENDS / 2)
    keys = {"flat_top": flat_top, "onset": "first", "align": "start", "signals": "a"}
    shots = load(files.write_groups(tmp_path, table), **keys)["all"]
    assert (shots.time[0], shots.time[-1]) == (0, 0.3)
    np.testing.assert_allclose(shots.onsets, ENDS / 2 - 0.1)


def test_times_in_another_unit_are_refused_unless_it_is_stated(load, tmp_path):
    path, rows = files.write_csv(tmp_path, ramp_shots()), "".join(f"{s},400\n" for s in SHOTS)
    (tmp_path / "ends.csv").write_text(f"shot,t_disrupt\n{rows}")
    with pytest.raises(InputError, match=f"data.end is 400 s for shot {SHOTS[0]}"):
        load(path, end="ends.csv")
    (tmp_path / "ends.csv").write_text(f"shot,t_disrupt_ms\n{rows}")
    shots = load(path, end="ends.csv")["all"]
    np.testing.assert_allclose(shots.values[:, -1, 0], 99.6 + np.arange(3) + ENDS)


def write_tree(folder, tree):
    with h5py.File(folder / "shots.h5", "w") as file:
        file.update(tree)
    return "shots.h5"


TIME = np.arange(11) / 10


@pytest.mark.parametrize(
    ("tree", "shots", "signals"),
    [
        ({"7/time": TIME, "7/div": TIME, "7/t_div": 20 + 900 * TIME}, ["7"], ["div", "t_div"]),
        ({"7/time": TIME, "7/h": TIME, "7/h_time": 0.01 + TIME / 100}, ["7"], ["h", "h_time"]),
        ({"7/time": TIME, "7/a": TIME, "7/1/x": TIME, "7/r": [1, 2, 3]}, ["7"], ["1/x", "a"]),
        ({"7/time": TIME, "7/a": TIME, "7/b": h5py.Empty("f")}, ["7"], ["a"]),
        (
            {"7/Time": TIME, "7/a": TIME, "7_rerun/Time": TIME, "7_rerun/a": TIME},
            ["7", "7_rerun"],
            ["a"],
        ),
        ({f"{s}/{n}": TIME for s in ("A1", "A2") for n in ("time", "y")}, ["A1", "A2"], ["y"]),
        ({"time": TIME, "7/a": TIME, "8/a": TIME}, ["7", "8"], ["a"]),
    ],
)
def test_shots_signals_and_clocks_are_told_apart(load, tmp_path, tree, shots, signals):
    found = load(write_tree(tmp_path, tree))["all"]
    assert (found.shots, found.signals, found.time[0]) == (shots, signals, -1)


def test_a_diagnostics_own_clock_goes_before_the_shots(load, tmp_path):
    tree = {"7/time": TIME, "7/a": TIME, "7/ts/t": TIME / 2, "7/ts/te": TIME / 2}
    found = load(write_tree(tmp_path, tree), step=0.1)["all"]
    np.testing.assert_allclose(found.values[0, :6, 1], TIME[:6], atol=1e-9)


def test_minus_one_is_no_time_even_in_a_record_that_starts_before_it(load, tmp_path):
    table = ramp_shots()
    table = table.assign(time=4 * table.time - 1.5, t_disrupt=per_shot(table, [0.3, -1, 0.7]))
    shots = load(files.write_csv(tmp_path, table), end="t_disrupt", classes={"all": SHOTS})["all"]
    np.testing.assert_array_equal(shots.disruptions, [0, np.nan, 0])


@pytest.mark.parametrize("column", ["t_disrupt", "time_until_disrupt"])
def test_times_beside_a_clock_in_milliseconds(load, tmp_path, column):
    table = ramp_shots()
    table[column] = 400 if column == "t_disrupt" else 400 - 1000 * table.time
    shots = load(files.write_spreadsheet(tmp_path, table))["all"]
    np.testing.assert_allclose(shots.values[:, -1, 0], 99.6 + np.arange(3) + ENDS)


def test_an_unknown_unit_of_time_is_refused(load, tmp_path):
    path = files.write_csv(tmp_path, ramp_shots().rename(columns={"time": "time [ticks]"}))
    with pytest.raises(InputError, match="'ticks', which is unknown"):
        load(path)
    assert load(path, time_unit="s")["all"].time[0] == -0.8
