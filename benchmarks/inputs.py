"""Choosing 6 shots from a table of 10,000, against reading it with the usual library."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr
from pyarrow import csv

from benchmarks.rows import Row, against
from benchmarks.timing import best_times
from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.read import read_shots

TITLE = "Choosing 6 of 10,000 shots, and 5 of their 20 signals"
SHOTS, STEPS, SIGNALS = 10_000, 100, 20
CHOSEN, COLUMNS = [12, 13, 2500, 4100, 7777, 9990], ["s0", "s3", "s4", "s9", "s17"]


def measure(folder: Path) -> Iterator[Row]:
    shot, step = np.divmod(np.arange(SHOTS * STEPS), STEPS)
    values = np.random.default_rng(0).random((SIGNALS, len(shot)), np.float32)
    signals = {f"s{index}": column for index, column in enumerate(values)}
    table = pd.DataFrame({"shot": shot, "time": step / 100, **signals})
    config, wanted = DataConfig(signals=COLUMNS), list(map(str, CHOSEN))
    paths = [folder / f"shots.{suffix}" for suffix in ("csv", "parquet", "nc", "h5")]
    csv.write_csv(pa.table(table), paths[0])
    table.to_parquet(paths[1], row_group_size=50_000)
    table.rename_axis("idx").to_xarray().to_netcdf(paths[2], engine="h5netcdf")
    with warnings.catch_warnings(action="ignore"):
        table.to_hdf(paths[3], key="df")
    peers = {
        "CSV": _pandas_csv,
        "Parquet": _pandas_parquet,
        "netCDF": _xarray,
        "pandas HDF5": _pandas_store,
    }
    for path, (kind, peer) in zip(paths, peers.items(), strict=True):
        ours, theirs = best_times(partial(read_shots, [path], config, wanted), partial(peer, path))
        yield against(f"From {kind}", ours, peer.__doc__, theirs, 1)


def _pandas_csv(path: Path) -> None:
    """pandas with `usecols`"""
    table = pd.read_csv(path, usecols=["shot", "time", *COLUMNS])
    list(table[table["shot"].isin(CHOSEN)].groupby("shot"))


def _pandas_parquet(path: Path) -> None:
    """pandas with `filters`"""
    table = pd.read_parquet(
        path, columns=["shot", "time", *COLUMNS], filters=[("shot", "in", CHOSEN)]
    )
    list(table.groupby("shot"))


def _xarray(path: Path) -> None:
    """xarray with `isel`"""
    with xr.open_dataset(path, engine="h5netcdf") as file:
        rows = np.flatnonzero(file["shot"].isin(CHOSEN))
        list(file[["shot", "time", *COLUMNS]].isel(idx=rows).to_dataframe().groupby("shot"))


def _pandas_store(path: Path) -> None:
    """pandas"""
    table = pd.read_hdf(path)
    list(table.loc[table["shot"].isin(CHOSEN), ["shot", "time", *COLUMNS]].groupby("shot"))
