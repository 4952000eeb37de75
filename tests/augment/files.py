"""Small shot files in each layout."""

from itertools import cycle

import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import xarray as xr

from fusiontool.augment.shots.fine_rows import FineRows
from fusiontool.augment.shots.shot_class import ShotClass


def as_class(values, time, onsets=np.nan, disruptions=0.0, names=None):
    """A class of the shots `values` (shot, time, signal), none of which has an outlier."""
    count, _, signals = values.shape
    names = [list(map(str, range(count))), names or list(map(str, range(signals)))]
    labels = [np.full(count, times, float) for times in (onsets, disruptions)]
    extras = np.full((count, 2), np.nan), FineRows.none(count, signals)
    return ShotClass("c", *names, [""] * signals, time, values, values, *labels, *extras)


def whole_shots(disruptive=6, quiet=6, seed=0):
    """A long table of discharges at 20 ms, with 1 ms steps before each disruption."""
    rng, frames = np.random.default_rng(seed), []
    for index in range(disruptive + quiet):
        disrupts = index < disruptive
        end = round(rng.uniform(0.8, 1.7), 3) if disrupts else rng.uniform(1.9, 2.1)
        time = np.arange(0.04, end - 0.02 * disrupts, 0.02)
        time = np.r_[time, end - np.arange(20)[::-1] / 1000] if disrupts else time
        shape = np.minimum(0.2 + time / 0.4, 1) * (disrupts or np.clip((end - time) / 0.4, 0.2, 1))
        noise = 1 + rng.normal(size=(3, len(time))) * [[0.002], [0.01], [0.01]]
        density = rng.lognormal(0, 0.15) * shape * (1 + 0.05 * np.sin(5 * time + index))
        columns = {
            "time_until_disrupt": end - time if disrupts else np.nan,
            "ip": (0.8, 1.0)[index % 2] * 1e6 * shape * noise[0],
            "n_e": 1e20 * density * noise[1],
            "p_rad": density**2 * noise[2] * (1 + 2 * disrupts * np.exp((time - end) / 0.05)),
        }
        frames.append(pd.DataFrame({"shot": 500 + index, "time": time, **columns}))
    return pd.concat(frames, ignore_index=True)


def ramp_shots(ends=(0.5, 0.62, 0.8), step=0.01):
    """A long table in which `a` is 100 + shot + the time to the shot's end, so errors show."""
    rng = np.random.default_rng(0)
    frames = []
    for index, end in enumerate(ends):
        time = np.arange(round(end / step) + 1) * step
        columns = {"a": 100 + index + end - time, "n/nG": 1 + 0.1 * rng.random(len(time))}
        frames.append(pd.DataFrame({"shot": 1150805012 + index, "time": time, **columns}))
    return pd.concat(frames, ignore_index=True)


def write_csv(folder, table):
    table.sample(frac=1, random_state=0).to_csv(folder / "shots.csv", index=False)
    return "shots.csv"


def write_parquet(folder, table):
    table.to_parquet(folder / "shots.parquet")
    return "shots.parquet"


def write_netcdf(folder, table):
    shuffled = table.sample(frac=1, random_state=0).rename(columns={"n/nG": "fraction"})
    dataset = xr.Dataset({name: ("idx", shuffled[name]) for name in shuffled})
    dataset.set_coords(["shot", "time"]).to_netcdf(folder / "shots.h5", engine="h5netcdf")
    with h5py.File(folder / "shots.h5", "a") as file:
        file.move("fraction", "n/nG")
    return "shots.h5"


def write_groups(folder, table):
    with h5py.File(folder / "shots.h5", "w") as file:
        for shot, rows in table.groupby("shot"):
            for name in rows.columns.drop("shot"):
                file[f"{shot}/{name}"] = rows[name]
    return "shots.h5"


def write_jddb(folder, table):
    (folder / "jddb").mkdir()
    for shot, rows in table.groupby("shot"):
        with h5py.File(folder / "jddb" / f"{shot}.hdf5", "w") as file:
            for name in rows.columns.drop(["shot", "time"]):
                file[f"data/{name}"] = rows[name]
                file[f"data/{name}"].attrs.update(SampleRate=100, StartTime=0.0)
            file["meta/IsDisrupt"], file["meta/DownTime"] = True, rows.time.max()
    return "jddb"


def write_compressed(folder, table):
    filters = cycle(
        [hdf5plugin.Zstd(), hdf5plugin.Blosc(), hdf5plugin.LZ4(), {"compression": "lzf"}]
    )
    with h5py.File(folder / "shots.h5", "w") as file:
        for name in table:
            file.create_dataset(name, data=table[name], **next(filters))
    return "shots.h5"


def write_time_bases(folder, table, names):
    """Each signal has times of its own, in ms, and `a` lacks some."""
    with h5py.File(folder / "shots.h5", "w") as file:
        for shot, rows in table.groupby("shot"):
            for name in rows.columns.drop(["shot", "time"]):
                own = rows.drop(rows.index[5:20:2]) if name == "a" else rows
                values, times = (pattern.format(shot=shot, name=name) for pattern in names)
                file[values], file[times] = own[name], 1000 * own.time
                file[times].attrs["units"] = "ms"
    return "shots.h5"


def write_signal_groups(folder, table):
    return write_time_bases(folder, table, ["{shot}/{name}/data", "{shot}/{name}/time"])


def write_partner_times(folder, table):
    return write_time_bases(folder, table, ["shots/{shot}/{name}", "shots/{shot}/{name}_time"])


def write_pandas(folder, table, **options):
    table.assign(commit_hash="1f3c").to_hdf(folder / "shots.h5", key="data", **options)
    return "shots.h5"


def write_pandas_indexed(folder, table):
    return write_pandas(folder, table.set_index(["shot", "time"]), complib="blosc", complevel=5)


def write_pandas_per_shot(folder, table):
    for shot, rows in table.groupby("shot"):
        rows.assign(commit_hash="1f3c").to_hdf(
            folder / "shots.h5", key=f"df_{shot}", format="table"
        )
    return "shots.h5"


def write_spreadsheet(folder, table):
    renamed = table.assign(time=1000 * table.time).rename(
        columns={"time": " Time [ms]", "shot": "SHOT"}
    )
    text = renamed.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    (folder / "shots.csv").write_bytes(f"\ufeffShots of May;;;\r\n;;;\r\n{text};;;\r\n".encode())
    return "shots.csv"


def write_savetxt(folder, table):
    np.savetxt(folder / "shots.dat", table, "%26.18e", header=" ".join(table))
    return "shots.dat"


WRITERS = [
    *(write_csv, write_spreadsheet, write_savetxt, write_parquet, write_netcdf, write_compressed),
    *(write_groups, write_signal_groups, write_partner_times, write_jddb),
    *(write_pandas, write_pandas_indexed, write_pandas_per_shot),
]
