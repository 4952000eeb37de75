"""Shots in each format, written by that format's own library and read as that library does."""

import gzip
import io
import json
import zipfile

import h5py
import netCDF4
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
import zarr
from pyarrow import parquet
from typer.testing import CliRunner

from fusiontool.augment.config import DataConfig
from fusiontool.augment.files.model import read_model
from fusiontool.augment.shots.files import shot_files
from fusiontool.augment.shots.read import read_shots
from fusiontool.cli.main import app
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.fingerprints import fingerprint
from tests.augment.files import ramp_shots, write_groups, write_jddb

TABLE = ramp_shots().rename(columns={"n/nG": "b"})
FIRST = "1150805012"


def read(path, **keys):
    config = DataConfig(path=[path], **keys)
    return read_shots(shot_files(config, config.shots, ()), config, config.shots)


def assert_is_table(shots, table=TABLE, prefix=""):
    assert list(shots) == [str(shot) for shot in table["shot"].unique()]
    for shot, rows in table.groupby("shot"):
        for name in "ab":
            trace = shots[str(shot)].signals[prefix + name]
            assert trace.time.dtype == float
            np.testing.assert_allclose(trace.time, rows["time"], atol=2e-9)
            np.testing.assert_allclose(trace.values, rows[name])


def inspected(path):
    result = CliRunner().invoke(app, ["inspect", str(path), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("container", ["NETCDF4", "NETCDF3_64BIT_OFFSET"])
def test_netcdf_is_decoded_as_its_library_does(tmp_path, container):
    rng, path = np.random.default_rng(0), tmp_path / "30421.cdf"
    kinds = ["i1", "i2", "i4", "f4", "f8", *(["u2", "u4", "i8"] if container == "NETCDF4" else [])]
    with netCDF4.Dataset(path, "w", format=container) as file:
        file.createDimension("time", 60)
        file.createVariable("time", "f8", "time")[:] = np.arange(60) / 100
        for index in range(120):
            kind = np.dtype(rng.choice(kinds))
            stored = rng.integers(-100 * (kind.kind != "u"), 100, 60).astype(kind)
            fill = stored[3] if rng.random() < 0.4 else None
            values = file.createVariable(f"v{index}", kind, "time", fill_value=fill)
            values.set_auto_maskandscale(False)
            # Neither bytes nor values that are marked as unsigned have a default fill.
            is_unsigned = kind in ("i1", "i2", "i4") and rng.random() < 0.3
            written = 60 if is_unsigned or kind.itemsize == 1 else 50
            values[:written] = stored[:written]
            options = {
                "scale_factor": 0.25,
                "add_offset": -3.5,
                "missing_value": stored[5:7],
                **rng.choice(
                    [
                        {"valid_range": np.array([2, 80], kind)},
                        {"valid_min": kind.type(2), "valid_max": kind.type(80)},
                    ]
                ),
            }
            values.setncatts({key: each for key, each in options.items() if rng.random() < 0.4})
            values.setncatts({"_Unsigned": "true"} if is_unsigned else {})
    (shot,) = read(path).values()
    with netCDF4.Dataset(path) as file:
        assert len(shot.signals) == 120
        for name, trace in shot.signals.items():
            np.testing.assert_allclose(trace.values, file[name][:].astype(float).filled(np.nan))


def as_dates(table):
    start = pd.Timestamp("2023-05-04 10:00") + pd.to_timedelta(table["shot"] % 10 * 20, "min")
    return start + pd.to_timedelta(table["time"].round(6), "s")


@pytest.mark.parametrize("are_dates", [True, False])
@pytest.mark.parametrize("container", ["parquet", "csv", "fixed", "table", "nc", "zarr"])
def test_dates_and_durations_are_times(tmp_path, container, are_dates):
    time = as_dates(TABLE) if are_dates else pd.to_timedelta(TABLE["time"].round(6), "s")
    table = TABLE.assign(time=time, t_disrupt=time.groupby(TABLE["shot"]).transform("max"))
    path = tmp_path / f"shots.{container}"
    if container in ("fixed", "table"):
        table.to_hdf(path, key="shots", format=container)
    elif container == "nc":
        table.to_xarray().to_netcdf(path, engine="h5netcdf")
    elif container == "zarr":
        table.to_xarray().to_zarr(path, zarr_format=2)
    else:
        getattr(table, f"to_{container}")(path, index=False)
    # xarray's clock states its date: that of the first row.
    starts = np.array([0, 1200, 2400]) * (are_dates and container in ("nc", "zarr"))
    expected = TABLE.assign(time=TABLE["time"] + starts[TABLE["shot"] - int(FIRST)])
    assert_is_table(shots := read(path), expected)
    ends = [shot.disruption_time for shot in shots.values()]
    assert ends - starts == pytest.approx([0.5, 0.62, 0.8])


def test_days_since_a_date_count_from_the_shot_or_from_a_date_beside_it(tmp_path):
    seconds = np.arange(-5, 50) / 100
    for name, days in (("1", 0), ("2", 12.5)):
        clock = ("time", days + seconds / 86400, {"units": "days since 2023-5-4 10:00:00"})
        xr.Dataset({"a": ("time", seconds**2)}, {"time": clock}).to_netcdf(tmp_path / f"{name}.nc")
    first, second = (shot.signals["a"].time for shot in read(tmp_path).values())
    np.testing.assert_allclose([first, second - 0.05], [seconds, seconds], atol=1e-9)


def as_workbook(path, table):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the campaign"])
    sheet = book.create_sheet("shots")
    for row in (["Shots of May"], [], list(table), *table.to_numpy(object).tolist()):
        sheet.append(row)
    book.save(path)


def as_views(path, table):
    cells = pa.table(table.astype({"shot": str}))
    parquet.write_table(cells.set_column(0, "shot", cells["shot"].cast(pa.string_view())), path)


def with_header(*lines, encoding="utf-8", sep=",", last=""):
    def write(path, table):
        text = "".join(f"{line}\r\n" for line in lines) + table.to_csv(
            None, sep=sep, header=False, index=False
        )
        path.write_bytes((text + last).encode(encoding))

    return write


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("shots.csv.gz", lambda path, table: table.to_csv(path, index=False)),
        ("shots.xlsx", as_workbook),
        ("shots.parquet", as_views),
        ("parts", lambda path, table: table.to_parquet(path, partition_cols=["shot"])),
        ("shots.h5", lambda path, t: t.assign(on=t.a > 0).to_hdf(path, key="t", format="table")),
        ("shots.h5", lambda path, t: t.assign(on=t.a > 0).to_hdf(path, key="t")),
        ("shots.csv", with_header("Août", "shot,time,a [µT],b", encoding="cp1252")),
        ("shots.csv", with_header("shot,time,a [µT],b", encoding="utf-8-sig")),
        ("shots.txt", with_header("shot\ttime\ta [µT]\tb", encoding="utf-16", sep="\t")),
        ("shots.dat", with_header("# shot time a b", encoding="utf-16", sep=" ")),
        ("shots.csv", with_header("shot,time,a,b", "-,-,-,-")),
        ("shots.csv", with_header("shot,time,a,b", ",-,-,")),
        ("shots.csv", with_header("shot,time,a,b", "[-],[-],[kA],[–]")),
        ("shots.csv", with_header('A 5" probe', 'shot,"time\n[s]","a\r\n[µT]",b')),
        ("shots.csv", with_header("shot,time,a,b", last="Total,,1,2\n")),
    ],
)
def test_ordinary_tables_are_read_whole_or_in_part(tmp_path, name, write):
    write(tmp_path / name, TABLE)
    assert_is_table(shots := read(tmp_path / name, signals=["a", "b"]))
    assert shots[FIRST].signals["a"].units in ("", "µT", "kA")
    part = read(tmp_path / name, signals=["a", "b"], shots=[FIRST])
    assert_is_table(part, TABLE[TABLE["shot"] == int(FIRST)])
    assert len(inspected(tmp_path / name)["signals"]) == 2


def test_a_workbook_with_a_sheet_per_shot_is_not_read_in_part(tmp_path):
    with pd.ExcelWriter(tmp_path / "shots.xlsx") as book:
        for shot, rows in TABLE.groupby("shot"):
            rows.to_excel(book, sheet_name=str(shot))
    with pytest.raises(InputError, match=f"several sheets: {FIRST}"):
        read(tmp_path)


@pytest.mark.parametrize("version", [2, 3])
def test_fair_masts_zarr(tmp_path, version):
    for shot, rows in TABLE.groupby("shot"):
        time, path = ("time", rows["time"], {"units": "s"}), tmp_path / f"{shot}.zarr"
        coils = (("channel", "time"), rows[["a", "b"]].to_numpy().T)
        summary = {name: ("time", rows[name]) for name in "ab"}
        profile = (("time", "radius"), np.ones((len(rows), 3)))
        groups = {
            "summary": xr.Dataset({**summary, "profile": profile}, {"time": time}),
            "pf": xr.Dataset(
                {"coil": coils}, {"time": time, "channel": np.array(["a", "b"], object)}
            ),
        }
        xr.DataTree.from_dict(groups).to_zarr(path, zarr_format=version, consolidated=False)
    assert_is_table(shots := read(tmp_path), prefix="summary/")
    assert_is_table(shots, prefix="pf/coil/")
    assert len(inspected(tmp_path)["signals"]) == 4
    before = fingerprint(path)
    (groups["summary"] + 1).to_zarr(path, group="summary", mode="a", consolidated=False)
    assert fingerprint(path) != before


@pytest.mark.parametrize("name", ["30421/data.zarr", "30421.cdf", "30421.nc"])
def test_single_values_keep_their_unit_and_fill_in_every_container(tmp_path, name):
    clock, end = ("time", np.arange(900.0), {"Unit": "ms"}), ((), 0.8, {"units": "s"})
    onset = ((), 9999.0, {"_FillValue": 9999.0})
    shot = xr.Dataset(
        {"a": ("time", np.sin(clock[1])), "t_disrupt": end, "t_onset": onset}, {"time": clock}
    )
    if name.endswith("zarr"):
        shot.to_zarr(tmp_path / name, zarr_format=2)
    else:
        shot.to_netcdf(tmp_path / name, engine="scipy" if name.endswith("cdf") else "h5netcdf")
    found = read(tmp_path, onset="t_onset")["30421"]
    assert (found.disruption_time, found.duration) == (0.8, pytest.approx(0.899))
    assert not len(found.signals["t_onset"].values)


def test_zarr_with_an_axis_or_a_nested_group_per_shot_or_without_names(tmp_path):
    table = TABLE[TABLE["time"] <= 0.5]
    grid = table.astype({"shot": object}).set_index(["shot", "time"]).to_xarray()
    grid.assign_coords(shot=grid["shot"].astype(int)).to_zarr(tmp_path / "grid.zarr", zarr_format=2)
    assert_is_table(read(tmp_path / "grid.zarr"), table)
    for shot, rows in table.set_index("time").groupby("shot"):
        rows[["a", "b"]].to_xarray().to_zarr(
            tmp_path / "all.zarr", group=f"shots/{shot}", zarr_format=2
        )
    assert_is_table(read(tmp_path / "all.zarr"), table)
    zarr.open_group(tmp_path / "7.zarr")["time"] = np.arange(9.0)
    with pytest.raises(InputError, match="no names"):
        read(tmp_path / "7.zarr")


def test_the_configs_of_open_sets_run_on_measured_shots(shipped, measured):
    project = shipped("fair-mast.yaml")
    for path in (measured / "shots" / "mast_summary").iterdir():
        summary = pd.read_parquet(path, columns=["time", "ip", "power_radiated"])
        summary = summary.set_index("time") if "time" in summary else summary
        target = project.folder / "mast" / f"{path.stem}.zarr"
        summary.to_xarray().to_zarr(target, group="summary", zarr_format=2)
    assert project.run("augment fit", "data.path=mast")["classes"]["all"]["shots"] == 4
    vest = shipped("vest-imas.yaml").run("augment fit")["classes"]["all"]
    # Its current ends at 0.325 s, and leaves an offset of 5% until 0.34 s.
    assert vest["aligned_on"] == "the end of the plasma current"


def test_imas_is_read_as_its_library_wrote_it(tmp_path):
    import imas

    rng, folder = np.random.default_rng(0), tmp_path / "40282" / "1"
    time, expected = np.arange(40) / 100, {}
    with imas.DBEntry(f"imas:hdf5?path={folder}", "w", dd_version="3.41.0") as entry:
        magnetics, equilibrium = entry.factory.magnetics(), entry.factory.equilibrium()
        magnetics.ids_properties.homogeneous_time = 0
        magnetics.ip.resize(1), magnetics.flux_loop.resize(3)
        nodes = {
            "ip": magnetics.ip[0],
            **{f"flux_loop/{k}/flux": magnetics.flux_loop[k].flux for k in (0, 2)},
        }
        for length, (name, node) in enumerate(nodes.items(), 30):
            node.time, node.data = time[-length:], np.r_[rng.normal(size=length - 1), -9e40]
            expected[f"magnetics/{name}"] = time[-length:], np.r_[node.data[:-1], np.nan]
        equilibrium.ids_properties.homogeneous_time, equilibrium.time = 1, time
        equilibrium.time_slice.resize(40)
        for moment, value in zip(equilibrium.time_slice, q := rng.normal(size=40), strict=True):
            moment.global_quantities.q_95 = value
        expected["equilibrium/global_quantities/q_95"] = time, q
        entry.put(magnetics), entry.put(equilibrium)
    for path in (folder, folder.parent, folder / "master.h5", folder / "*.h5"):
        shot = read(path)["40282"]
        np.testing.assert_equal({name: each[:2] for name, each in shot.signals.items()}, expected)
        assert len(shot.current.time) == 29


def test_the_measured_imas_shot_has_its_probes_and_no_clock_as_a_signal(measured):
    summary = inspected(measured / "shots" / "vest_imas")
    assert summary["names"] == ["40282"]
    assert sum("b_field_pol_probe" in name for name in summary["signals"]) == 64
    assert not [name for name in summary["signals"] if "time" in name or "position" in name]


def test_tcabrs_layout(tmp_path):
    with netCDF4.Dataset(tmp_path / "tcabr.nc", "w") as file:
        for shot, kind, end in (("20000", "Disruptive", "70.0 ms"), ("20001", "Normal", "None")):
            (group := file.createGroup(shot)).setncatts({"shot_type": kind, "disruption_time": end})
            for clock, step, name in (
                ("np50_s2000us", 2000, "IPlasma"),
                ("np99_s1000us", 1000, "V"),
            ):
                group.createDimension(clock, count := 100_000 // step)
                group.createVariable(clock, "f4", clock)[:] = step * np.arange(count)
                group.createVariable(name, "i2", clock)[:] = np.arange(count)
                group[name].sigscale = 0.5
    disruptive, quiet = read(tmp_path / "tcabr.nc", classes="shot_type").values()
    assert (disruptive.label, disruptive.disruption_time) == ("Disruptive", pytest.approx(0.07))
    assert (quiet.label, quiet.disruption_time) == ("Normal", None)
    np.testing.assert_allclose(quiet.current[:2], np.outer([0.002, 0.5], np.arange(50)))
    assert list(quiet.signals) == ["IPlasma", "V"]


def test_jddbs_folders_and_uneven_times_beside_a_side_table(tmp_path):
    uneven = TABLE.assign(time=TABLE["time"] ** 2)
    for path in sorted((tmp_path / write_jddb(tmp_path, TABLE)).iterdir()):
        with h5py.File(path, "a") as file:
            for signal in file["data"].values():
                signal.attrs.update(SampleRate=1, Dim=(np.arange(len(signal)) * 0.01) ** 2)
        (home := path.parent / "11508050XX" / f"{path.stem[:-1]}X").mkdir(
            parents=True, exist_ok=True
        )
        path.move_into(home)
    TABLE.groupby("shot").max().to_csv(tmp_path / "jddb" / "times.csv")
    assert_is_table(read(tmp_path / "jddb"), uneven)
    assert inspected(tmp_path / "jddb")["shots"] == 3


def test_a_folder_may_hold_side_tables_and_copies_but_no_faulty_shot(tmp_path):
    for shot, rows in TABLE.groupby("shot"):
        rows.drop(columns="shot").to_csv(tmp_path / f"{shot}.csv", index=False)
    rows.to_csv(tmp_path / f"{shot}.csv.gz")
    pd.DataFrame({"shot": [1, 2], "t_end": 0.5}).to_csv(tmp_path / "ends.csv")
    openpyxl.Workbook().save(tmp_path / "notes.xlsx")
    assert_is_table(read(tmp_path))
    TABLE.rename(columns={"time": "zeit"}).to_csv(tmp_path / "more.csv")
    with pytest.raises(InputError, match=r"more\.csv has no column 'time'"):
        read(tmp_path)


def test_linked_shots_keep_their_names_and_a_missing_file_is_named(tmp_path):
    with h5py.File(tmp_path / "index.h5", "w") as index:
        for shot, rows in TABLE.groupby("shot"):
            with h5py.File(tmp_path / f"part{shot}.h5", "w") as file:
                file.update(rows.drop(columns="shot").items())
            index[str(shot)] = h5py.ExternalLink(f"part{shot}.h5", "/")
    assert_is_table(read(tmp_path / "index.h5"))
    (tmp_path / f"part{FIRST}.h5").unlink()
    with pytest.raises(InputError, match=f"part{FIRST}.h5, which is missing"):
        read(tmp_path / "index.h5")


def test_a_clock_in_an_unstated_unit_is_refused_until_it_is_given(project):
    write_groups(project.folder, TABLE.assign(time=1000 * TABLE["time"]))
    project.configure(data={"path": "shots.h5"})
    assert "Set data.time_unit" in project.refused("augment fit")
    project.run("augment fit", "data.time_unit=ms")
    assert read_model(project.output / "model.h5")[0].shots.step == pytest.approx(0.01)


def test_slashes_and_dots_in_names_make_no_groups(project):
    TABLE.rename(columns={"b": "."}).assign(kind="LM/RMP").to_csv(
        project.folder / "s.csv", index=False
    )
    project.configure(
        data={"path": "s.csv", "classes": "kind"}, sample={"count": 3, "format": "table"}
    )
    project.run("augment fit"), project.run("augment sample")
    with (
        h5py.File(project.output / "samples.h5") as file,
        h5py.File(project.output / "samples.nc") as table,
    ):
        assert (list(file), table.attrs["classes"].tolist()) == (["LM_RMP"], ["LM/RMP"])
        assert len(table["_"]) == len(table["a"])
    with h5py.File(project.output / "model.h5", "a") as file:
        file.move("LM_RMP", "LM/RMP")
    assert read_model(project.output / "model.h5")[0].shots.name == "LM/RMP"


def zipped():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("shots.csv", "shot,time")
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("shots.zip", zipped(), "is a ZIP archive. Unpack"),
        ("shots.csv", zipped(), "is a ZIP archive. Unpack"),
        ("shots.h5.gz", gzip.compress(b"x", mtime=0), "gzip. Unpack"),
        ("shots.mat", b"MATLAB 5.0 MAT-file", "-v7.3"),
        ("shots.parquet", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("shots.pkl", b"\x80\x05.", "a pickle"),
        ("shots.nc", b"", "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_format_is_named_with_its_remedy(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(tmp_path / name)
