"""The file layouts of discharges, each reduced to the same thing: named columns of numbers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import h5py
import numpy as np

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.shot import Trace
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.hdf5 import SECONDS_PER_UNIT, seconds_per_unit, text_attribute
from fusiontool.runtime.names import match_name

COLUMN_REMEDY = "Name the right one with data.shot_column or data.time_column."


@dataclass(frozen=True)
class Record:
    """A shot found in a file. `read` returns one of its `signals`, in the file's row order."""

    name: str
    signals: list[str]
    read: Callable[[str], Trace]
    disruption_time: float | None = None


def table_records(path: Path, config: DataConfig) -> Iterator[Record]:
    """A long CSV or Parquet table, or the table of one shot whose number is the file's name."""
    from fusiontool.runtime.tables import read_table

    table = read_table(path, [config.time_column], COLUMN_REMEDY)
    time = table.numbers(config.time_column) * SECONDS_PER_UNIT[config.time_unit]
    key_columns = [table.find(config.time_column), match_name(config.shot_column, table.columns)]
    if key_columns[1] is not None:
        ids = table.text(config.shot_column)
    elif (np.diff(time) > 0).all() and path.stem.isdigit():
        ids = np.full(len(time), path.stem)
    else:
        raise InputError(
            f"{path} has no column '{config.shot_column}' among {listing(table.columns, 20)}, and "
            f"is not one shot named by its number. {COLUMN_REMEDY}"
        )
    columns = [name for name in table.columns if name not in key_columns]
    # Named signals are taken as they are, so that a stray word in one is reported.
    signals = columns if config.signals else list(filter(table.is_numeric, columns))
    return _split_by_shot(ids, signals, lambda name: Trace(time, table.numbers(name)))


def hdf5_records(path: Path, file: h5py.File, config: DataConfig) -> Iterator[Record]:
    """JDDB, a long netCDF table, one shot's datasets, or a group per shot holding any of these."""
    nodes = [file] if _holds_shots(file, config) else list(file.values())
    if any("pandas_type" in node.attrs for node in nodes):
        raise InputError(
            f"{path} was written by pandas, whose reader can run code in the file. If you trust "
            'it, convert it: python -c "import pandas as pd, sys; s = pd.HDFStore(sys.argv[1], '
            "'r'); pd.concat([s[k] for k in s]).to_csv('shots.csv')\" FILE"
        )
    groups = [node for node in nodes if isinstance(node, h5py.Group)]
    if not any(_holds_shots(group, config) for group in groups):
        raise InputError(
            f"{path} has no '{config.time_column}' dataset, at the top or in a group per shot, "
            f"among {listing(file)}. {COLUMN_REMEDY}"
        )
    for group in groups:
        name = path.stem if group.name == "/" else group.name.lstrip("/")
        if _is_jddb(group):
            yield _jddb_record(path, name, group)
        elif _holds_shots(group, config):
            yield from _group_records(path, name, group, config)
        elif name.isdigit():
            raise InputError(f"Shot {name} in {path} has no '{config.time_column}' dataset.")


def _holds_shots(group: h5py.Group, config: DataConfig) -> bool:
    return _is_jddb(group) or match_name(config.time_column, group) is not None


def _is_jddb(group: h5py.Group) -> bool:
    data = group.get("data")
    return isinstance(data, h5py.Group) and any("SampleRate" in data[tag].attrs for tag in data)


def _numeric_datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    """Every 1-D dataset of numbers. A name with a slash, such as n/nG, lies in a subgroup."""
    found: dict[str, h5py.Dataset] = {}
    for name, node in group.items():
        if isinstance(node, h5py.Group):
            found |= {f"{name}/{key}": item for key, item in _numeric_datasets(node).items()}
        elif isinstance(node, h5py.Dataset) and node.ndim == 1 and node.dtype.kind in "fiub":
            found[name] = node
    return found


def _numbers(dataset: h5py.Dataset) -> np.ndarray:
    """Read as float64, applying netCDF's fill value and packing."""
    stored, attributes = dataset[()], dataset.attrs
    values = stored.astype(np.float64)
    for marker in {"_FillValue", "missing_value"} & set(attributes):
        values[np.isin(stored, attributes[marker])] = np.nan
    return values * attributes.get("scale_factor", 1.0) + attributes.get("add_offset", 0.0)


def _jddb_record(path: Path, name: str, group: h5py.Group) -> Record:
    datasets = _numeric_datasets(group["data"])

    def read(signal: str) -> Trace:
        dataset = datasets[signal]
        rate, start = (_scalar(dataset.attrs.get(key)) for key in ("SampleRate", "StartTime"))
        if not (rate > 0 and np.isfinite(start)):
            raise InputError(f"Signal '{signal}' in {path} lacks a SampleRate or a StartTime.")
        time = start + np.arange(len(dataset)) / rate
        return Trace(time, _numbers(dataset), text_attribute(dataset, "units"))

    disrupts, down_time = (_scalar(group.get(f"meta/{key}")) for key in ("IsDisrupt", "DownTime"))
    known = disrupts > 0 and np.isfinite(down_time)
    return Record(name, list(datasets), read, down_time if known else None)


def _scalar(value: object) -> float:
    return np.nan if value is None else float(np.ravel(np.asarray(value))[0])


def _group_records(
    path: Path, name: str, group: h5py.Group, config: DataConfig
) -> Iterator[Record]:
    datasets = _numeric_datasets(group)
    time_name = match_name(config.time_column, datasets)
    if time_name is None:
        raise InputError(f"'{config.time_column}' of {name} in {path} is not a list of numbers.")
    clock = datasets.pop(time_name)

    @cache
    def time() -> np.ndarray:
        return _numbers(clock) * (seconds_per_unit(clock) or SECONDS_PER_UNIT[config.time_unit])

    def read(signal: str) -> Trace:
        dataset = datasets[signal]
        if len(dataset) != len(clock):
            raise InputError(
                f"Signal '{signal}' of {name} in {path} has {len(dataset)} values "
                f"for {len(clock)} times."
            )
        return Trace(time(), _numbers(dataset), text_attribute(dataset, "units"))

    id_name = match_name(config.shot_column, group)
    signals = [key for key, item in datasets.items() if key != id_name and not item.is_scale]
    if id_name is not None and group[id_name].shape == clock.shape:
        return _split_by_shot(_ids(path, group[id_name]), signals, read)
    if id_name is not None and group[id_name].size != 1:
        raise InputError(f"{path} is not a long table: '{id_name}' and the times differ in length.")
    return iter([Record(name, signals, read)])


def _ids(path: Path, dataset: h5py.Dataset) -> np.ndarray:
    if dataset.dtype.kind in "iu":
        return dataset[()]
    if dataset.dtype.kind != "f":
        return dataset.asstr()[()].astype(str)
    ids = dataset[()]
    if not ((ids == np.round(ids)) & (np.spacing(np.abs(ids)) <= 1)).all():
        raise InputError(
            f"{path} stores shot ids as {dataset.dtype}, which loses digits. Use integers or text."
        )
    return ids.astype(np.int64)


def _split_by_shot(
    ids: np.ndarray, signals: list[str], read_column: Callable[[str], Trace]
) -> Iterator[Record]:
    column = cache(read_column)

    def read(rows: np.ndarray, signal: str) -> Trace:
        time, values, units = column(signal)
        return Trace(time[rows], values[rows], units)

    order = np.argsort(ids, kind="stable")
    names, starts = np.unique(ids[order], return_index=True)
    for name, rows in zip(names, np.split(order, starts[1:]), strict=False):
        yield Record(shot_name(str(name)), signals, partial(read, rows))


def shot_name(text: str) -> str:
    """Undo the ".0" that a table gains when its integer ids pass through floats."""
    return text.removesuffix(".0") if text.removesuffix(".0").isdigit() else text
