"""Whether each reader's time grows in step with its input."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import av
import h5py
import numpy as np
import pandas as pd
import tifffile

from benchmarks.rows import MOST_GROWTH, Row, duration
from benchmarks.timing import best_times
from benchmarks.videos import frames_of
from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.files import shot_files
from fusiontool.augment.shots.read import read_shots

SHOTS, ROWS, FRAMES = 20, 200, 300
TITLE = f"Reading {10 * SHOTS} shots of {ROWS} rows, or {10 * FRAMES} frames of 64 x 48"


def _per_shot(write: Callable[[pd.DataFrame, Path], Any]) -> Callable[[pd.DataFrame, Path], None]:
    def write_all(table: pd.DataFrame, folder: Path) -> None:
        folder.mkdir()
        for shot, rows in table.groupby("shot"):
            write(rows.drop(columns="shot").set_index("time"), folder / str(shot))

    return write_all


def _imas(rows: pd.DataFrame, folder: Path) -> None:
    folder.mkdir()
    with h5py.File(folder / "master.h5", "w") as file:
        file.attrs["HDF5_BACKEND_VERSION"] = "1.0"
        file["magnetics/time"], file["magnetics/flux_loop[]&flux&data"] = rows.index, rows.T


def _movie(frames: np.ndarray, path: Path) -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", 600, width=64, height=48, pix_fmt="gray16le")
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "gray16le")))
        container.mux(stream.encode())


def _stack(frames: np.ndarray, path: Path) -> None:
    with h5py.File(path, "w") as file:
        file["frames"] = frames
        file["frames"].attrs["scale_factor"] = 0.5


def _frame_by_frame(frames: np.ndarray, path: Path) -> None:
    with tifffile.TiffWriter(path) as file:
        for frame in frames:
            file.write(frame)


def _images(frames: np.ndarray, folder: Path) -> None:
    folder.mkdir()
    for index, frame in enumerate(frames):
        tifffile.imwrite(folder / f"{index}.tif", frame)


# The suffix of each format, and what writes it.
TABLES: dict[str, tuple[str, Callable[[pd.DataFrame, Path], Any]]] = {
    "CSV with gzip": (".csv.gz", pd.DataFrame.to_csv),
    "CSV in UTF-16": (".csv", partial(pd.DataFrame.to_csv, encoding="utf-16")),
    "A workbook": (".xlsx", pd.DataFrame.to_excel),
    "Partitioned Parquet": ("", partial(pd.DataFrame.to_parquet, partition_cols=["shot"])),
    "pandas HDF5": (".h5", partial(pd.DataFrame.to_hdf, key="shots", format="table")),
    "netCDF-4": (".nc", lambda table, path: table.to_xarray().to_netcdf(path, engine="h5netcdf")),
    "Classic netCDF": (
        ".cdf",
        lambda table, path: table.to_xarray().to_netcdf(path, engine="scipy"),
    ),
    "Zarr, a store per shot": (
        "",
        _per_shot(lambda rows, path: rows.to_xarray().to_zarr(f"{path}.zarr", zarr_format=2)),
    ),
    "IMAS": ("", _per_shot(_imas)),
}
VIDEOS: dict[str, tuple[str, Callable[[np.ndarray, Path], Any]]] = {
    "A TIFF stack": (".tif", lambda frames, path: tifffile.imwrite(path, frames, metadata=None)),
    "A TIFF that was written frame by frame": (".tif", _frame_by_frame),
    "A folder of TIFF": ("", _images),
    "FFV1 in Matroska": (".mkv", _movie),
    "NumPy": (".npy", lambda frames, path: np.save(path, frames)),
    "Packed HDF5": (".h5", _stack),
}


def measure(folder: Path) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(10 * SHOTS * ROWS, 4)), columns=list("abcd"))
    table = table.assign(shot=table.index // ROWS, time=table.index % ROWS / 1000)
    frames = rng.integers(4096, size=(10 * FRAMES, 48, 64), dtype=np.uint16)
    for formats, data, read in ((TABLES, table, _read_shots), (VIDEOS, frames, _read_video)):
        for name, (suffix, write) in formats.items():
            paths = [folder / f"{name} {size}{suffix}" for size in ("small", "large")]
            write(data[: len(data) // 10], paths[0])
            write(data, paths[1])
            small, large = best_times(*(partial(read, path) for path in paths), rounds=3)
            beside = f"{large / small:.1f} times {duration(small)} for a tenth"
            yield Row(
                name, duration(large), beside, f"{MOST_GROWTH} times", large <= MOST_GROWTH * small
            )


def _read_shots(path: Path) -> None:
    config = DataConfig(path=[path])
    assert len(read_shots(shot_files(config, (), ()), config, ())) in (SHOTS, 10 * SHOTS)


def _read_video(path: Path) -> None:
    deque(frames_of(path), maxlen=0)
