"""The data frames in an HDF5 file that pandas wrote. Nothing in it is unpickled."""

import pickletools
import re
from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path
from typing import Any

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
            read = _typed(
                _categorical_column(values, _dataset_column(codes)), text_attribute(values, "kind")
            )
            columns[text_attribute(values, "name")] = read
    if "axis1" in group and _is_plain(index := group["axis1"]):
        name, kind = text_attribute(index, "name"), text_attribute(index, "kind")
        columns["index" if name == "N." else name] = _typed(_dataset_column(index), kind)
    for block in range(group.attrs["nblocks"]):
        if _is_plain(values := group[f"block{block}_values"]):
            is_flag = values.id.get_type().get_class() == h5py.h5t.BITFIELD
            kind = "bool" if is_flag else text_attribute(values, "value_type")
            names = _decoded(group[f"block{block}_items"][()])
            columns |= _block(names, _typed(_dataset_column(values), kind))
    return columns


def _table_columns(group: h5py.Group) -> dict[str, Column]:
    table = group["table"]
    # The index's name follows the key `index_name`, where there is one.
    info = _strings(group.attrs["info"])
    index = info[info.index("index_name") + 1] if "index_name" in info else "index"
    columns = {index: _typed(_dataset_column(table, "index"), text_attribute(table, "index_kind"))}
    for field in table.dtype.names[1:]:
        kind = text_attribute(table, f"{field}_dtype")
        names, read = _strings(table.attrs[f"{field}_kind"]), _dataset_column(table, field)
        if text_attribute(table, f"{field}_meta") == "category":
            categories = group[f"meta/{field}/meta/table"].fields("values")
            read = _categorical_column(categories, read)
        if len(names) != np.prod(table.dtype[field].shape):
            raise ValueError("the columns' names are not text")
        columns |= _block(names, _typed(read, kind))
    return columns


def _is_plain(dataset: h5py.Dataset) -> bool:
    return dataset.dtype.kind in "biufS"


def _typed(read: Column, kind: str) -> Column:
    """Give flags, dates and durations, which are stored as integers, the type that `kind` names."""
    found = re.match(r"(datetime64|timedelta64)(?:\[(\w+))?", kind)
    if not found and kind != "bool":
        return read
    return lambda rows: read(rows).astype(f"{found[1]}[{found[2] or 'ns'}]" if found else bool)


def _dataset_column(dataset: h5py.Dataset, field: str | None = None) -> Column:
    source: Any = _Rows(dataset, field)
    return lambda rows: source[:] if rows is None else take_rows(source, rows)


class _Rows:
    """Slices a dataset, or one `field` of it, in the file's own type.

    h5py cannot convert the type in which pandas stores flags.
    """

    def __init__(self, dataset: h5py.Dataset, field: str | None) -> None:
        self._dataset, self._type, self._kind = dataset, dataset.id.get_type(), dataset.dtype
        if field is not None:
            own = self._type.get_member_type(dataset.dtype.names.index(field))
            self._type, self._kind = (
                h5py.h5t.create(h5py.h5t.COMPOUND, own.get_size()),
                dataset.dtype[field],
            )
            self._type.insert(field.encode(), 0, own)
        # HDF5 would otherwise write pointers, or past the end of the array.
        if self._kind.hasobject or self._type.get_size() != self._kind.itemsize:
            raise TypeError(f"{dataset.name} has an unusual type")

    def __getitem__(self, rows: slice) -> np.ndarray:
        (length, *rest), space = self._dataset.shape, self._dataset.id.get_space()
        start, stop, _ = rows.indices(length)
        values = np.empty(shape := (stop - start, *rest), self._kind)
        if values.size:
            space.select_hyperslab((start, *[0] * len(rest)), shape)
            self._dataset.id.read(h5py.h5s.create_simple(shape), space, values, self._type)
        return values


def _categorical_column(values: h5py.Dataset, codes: Column) -> Column:
    def read(rows: np.ndarray | None) -> np.ndarray:
        known, chosen = values[()], codes(rows)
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
