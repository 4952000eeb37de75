"""Read a shot from IMAS's HDF5 files: a master file that links to one file per data structure.

A structure's tree is flattened into names such as `flux_loop[]&flux&data`. Each `[]` adds a leading
axis, and `..._SHAPE` holds each row's true length.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from fusiontool.augment.shots.layouts.record import ShotRecord, lazy_record
from fusiontool.augment.shots.shot import Trace
from fusiontool.runtime.errors import listing
from fusiontool.runtime.progress import log

MASTER = "master.h5"
EMPTY_FLOAT = -9e40
DISRUPTION_KEY = "summary/disruption&time&value"
PULSE_KEYS = ("dataset_description/data_entry&pulse", "summary/pulse")


def is_imas(file: h5py.File) -> bool:
    return "HDF5_BACKEND_VERSION" in file.attrs


def imas_record(path: Path, file: h5py.File) -> ShotRecord:
    structures = {name: file.get(name) for name in file}
    if missing := [name for name, group in structures.items() if group is None]:
        log.warning("%s links to files that are missing: %s.", path, listing(missing))
    signals = {
        f"{name}/{key}": read
        for name, group in structures.items()
        if isinstance(group, h5py.Group)
        for key, read in _signals(group)
    }
    time = file.get(DISRUPTION_KEY)
    facts = {"t_disrupt": (time[()], "s")} if time is not None and time[()] != EMPTY_FLOAT else {}
    return lazy_record(_shot_name(path, file), signals, facts, "s")


def _shot_name(path: Path, file: h5py.File) -> str:
    """The pulse that the files state, or else their folder's name."""
    for key in PULSE_KEYS:
        if (pulse := file.get(key)) is not None and pulse[()] > 0:
            return str(pulse[()])
    folder = path.absolute().parent
    # IMAS's own folders are PULSE/RUN.
    own, above = folder.name, folder.parent.name
    return above if (own + above).isdigit() and len(above) > len(own) else own


def _signals(group: h5py.Group) -> Iterator[tuple[str, Callable[[], Trace]]]:
    """Each quantity that depends on time alone. Several probes are numbered from 0."""
    for key, values in group.items():
        *parts, leaf = key.split("&")
        if values.dtype.kind != "f" or leaf == "time" or "_error_" in leaf:
            continue
        is_sliced = key.startswith("time_slice[]")
        axes = key.count("[]") - is_sliced
        clock = _clock(group, "time_slice[]" if is_sliced else "&".join(parts))
        is_signal = leaf in ("data", "value")
        if clock is None or values.ndim != axes + 1 or (axes and (is_sliced or not is_signal)):
            continue
        if not is_signal and values.shape != clock.shape:
            continue
        for index in np.ndindex(values.shape[:-1]):
            if len(_row(values, index, most=1)):
                name = _name(parts[is_sliced:] + [leaf] * (not is_signal), index, values.shape)
                yield name, partial(_trace, values, clock, index)


def _clock(group: h5py.Group, parent: str) -> h5py.Dataset | None:
    """The structure's shared times if it says that all have those, else the signal's own."""
    is_shared = np.array(group.get("ids_properties&homogeneous_time", 0)) == 1
    return group.get("time") if is_shared else group.get(f"{parent}&time", group.get("time"))


def _name(parts: list[str], index: tuple[int, ...], shape: tuple[int, ...]) -> str:
    numbers = (f"/{k}" if count > 1 else "" for k, count in zip(index, shape, strict=False))
    return "/".join(p.replace("[]", next(numbers)) if "[]" in p else p for p in parts)


def _row(dataset: h5py.Dataset, index: tuple[int, ...], most: int | None = None) -> np.ndarray:
    index = index[: dataset.ndim - 1]
    lengths = dataset.file.get(f"{dataset.name}_SHAPE") if index else None
    return dataset[*index, :most][: None if lengths is None else lengths[*index, 0]]


def _trace(values: h5py.Dataset, clock: h5py.Dataset, index: tuple[int, ...]) -> Trace:
    rows = (_row(dataset, index) for dataset in (clock, values))
    time, found = (np.where(row == EMPTY_FLOAT, np.nan, row) for row in rows)
    return Trace(time, found)
