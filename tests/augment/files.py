"""Small shot files in each layout."""

import h5py
import numpy as np
import pandas as pd
import xarray as xr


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


WRITERS = [write_csv, write_parquet, write_netcdf, write_groups, write_jddb]
