"""The data frames in an HDF5 file that pandas wrote. Nothing in it is unpickled."""

import pickletools
from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa

from fusiontool.runtime.errors import InputError
from fusiontool.runtime.hdf5 import take_rows, text_attribute
from fusiontool.runtime.tables.table import Header, RowFilter, Table

CONVERSION = (
    'If you trust the file, convert it: python -c "import pandas as pd, sys; s = pd.HDFStore('
    "sys.argv[1], 'r'); pd.concat([s[k] for k in s]).to_csv('shots.csv')\" FILE"
)

# Reads a column's values in the given rows, or in all for None.
Column = Callable[[np.ndarray | None], np.ndarray]


class PandasTable:
    """A stored data frame, without the columns that pandas pickled, such as `fixed`-format text."""

    def __init__(self, path: Path, group: h5py.Group) -> None:
        kind = text_attribute(group, "pandas_type")
        try:
            self._columns = {"frame": _fixed_columns, "frame_table": _table_columns}[kind](group)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{group.name} in {path} is a pandas {kind} that only unpickling could read, "
                f"which can run code. {CONVERSION}"
            ) from error
        self.header = Header(path, list(self._columns))

    def read(self, columns: Collection[str], only: RowFilter | None) -> Table:
        rows = np.flatnonzero(only.mask(self._read(only.column, None))) if only else None
        return Table(self.header, pa.table({n: self._read(n, rows) for n in columns}), rows)

    def _read(self, name: str, rows: np.ndarray | None) -> pa.Array:
        values = self._columns[name](rows)
        return pa.array(_decoded(values) if values.dtype.kind == "S" else values)


def _fixed_columns(group: h5py.Group) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for level in range(group.attrs.get("axis1_nlevels", 0)):
        values, codes = group[f"axis1_level{level}"], group[f"axis1_label{level}"]
        if _is_plain(values):
            columns[text_attribute(values, "name")] = _categorical_column(values, codes)
    if "axis1" in group and _is_plain(group["axis1"]):
        name = text_attribute(group["axis1"], "name")
        columns["index" if name == "N." else name] = _dataset_column(group["axis1"])
    for block in range(group.attrs["nblocks"]):
        if _is_plain(values := group[f"block{block}_values"]):
            columns |= _block(_decoded(group[f"block{block}_items"][()]), _dataset_column(values))
    return columns


def _table_columns(group: h5py.Group) -> dict[str, Column]:
    table = group["table"]
    # The index's name follows the key `index_name`, where there is one.
    info = _strings(group.attrs["info"])
    index = info[info.index("index_name") + 1] if "index_name" in info else "index"
    is_date = table.attrs["index_kind"] == b"datetime64"
    columns = {} if is_date else {index: _dataset_column(table, "index")}
    for field in table.dtype.names[1:]:
        kind = text_attribute(table, f"{field}_dtype")
        names, read = _strings(table.attrs[f"{field}_kind"]), _dataset_column(table, field)
        if text_attribute(table, f"{field}_meta") == "category":
            categories = group[f"meta/{field}/meta/table"].fields("values")
            read = _categorical_column(categories, table.fields(field))
        if len(names) != np.prod(table.dtype[field].shape):
            raise ValueError("the columns' names are not text")
        columns |= {} if kind.startswith(("datetime", "timedelta")) else _block(names, read)
    return columns


def _is_plain(dataset: h5py.Dataset) -> bool:
    kind = text_attribute(dataset, "value_type") + text_attribute(dataset, "kind")
    return dataset.dtype.kind in "biufS" and not kind.startswith(("datetime", "timedelta"))


def _dataset_column(dataset: h5py.Dataset, field: str | None = None) -> Column:
    source = dataset if field is None else dataset.fields(field)
    return lambda rows: source[()] if rows is None else take_rows(source, rows)


def _categorical_column(values: h5py.Dataset, codes: h5py.Dataset) -> Column:
    def read(rows: np.ndarray | None) -> np.ndarray:
        known, chosen = values[()], _dataset_column(codes)(rows)
        # The code -1 is a missing value.
        return np.append(known, b"" if known.dtype.kind == "S" else np.nan)[chosen]

    return read


def _block(names: Collection[str], read: Column) -> dict[str, Column]:
    """The columns of an array (row, column), which is read once for all of them."""

    @cache
    def cells(rows: bytes | None) -> np.ndarray:
        return read(None if rows is None else np.frombuffer(rows, int)).reshape(-1, len(names))

    def column(index: int) -> Column:
        return lambda rows: cells(None if rows is None else rows.tobytes())[:, index]

    return {str(name): column(index) for index, name in enumerate(names)}


def _decoded(values: np.ndarray) -> np.ndarray:
    return np.char.decode(values, errors="replace") if values.dtype.kind == "S" else values


def _strings(pickled: bytes) -> list[str]:
    """The text in a pickle, found by listing its instructions without running them."""
    return [text for _, text, _ in pickletools.genops(bytes(pickled)) if isinstance(text, str)]
