"""A data frame that a program hands over, read as a table file would be."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from fusiontool.runtime.errors import InputError
from fusiontool.runtime.tables.table import Header, RowFilter, Table

if TYPE_CHECKING:
    import pandas as pd


class MemoryTable:
    def __init__(self, frame: pd.DataFrame, units: Mapping[str, str]) -> None:
        self._frame, self.header = frame, Header(Path("the table"), list(frame.columns), units)
        if frame.columns.has_duplicates:
            name = frame.columns[frame.columns.duplicated()][0]
            raise InputError(f"The table has several columns '{name}'.")

    def read(self, columns: Collection[str], only: RowFilter | None) -> Table:
        cells = pa.table({name: self._column(name) for name in columns})
        rows = np.flatnonzero(only.mask(cells[only.column])) if only else None
        return Table(self.header, cells if rows is None else cells.take(rows), rows)

    def _column(self, name: str) -> pa.Array:
        try:
            cells = pa.array(self._frame[name], from_pandas=True)
        except pa.ArrowException:
            # Values of mixed types are read as their text, as from a CSV file.
            cells = pa.array(self._frame[name].astype("string"), from_pandas=True)
        return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells
