"""Open a CSV or Parquet file, and read as much of it as is needed."""

import csv
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from fusiontool.runtime.errors import InputError
from fusiontool.runtime.names import Names
from fusiontool.runtime.tables.table import Header, RowFilter, Table
from fusiontool.runtime.tables.text import TextTable


class TableFile(Protocol):
    header: Header

    def read(self, columns: Collection[str], only: RowFilter | None) -> Table:
        """Read `columns`, spelt as in the header, in all rows or `only` some."""


@contextmanager
def open_table(path: Path, required: Sequence[Names], remedy: str = "") -> Iterator[TableFile]:
    """Open a CSV or Parquet file. A CSV's header is its first line with the `required` names."""
    if path.suffix.lower() == ".xlsx":
        raise InputError(f"{path} is a workbook. Save its sheet as 'CSV UTF-8'.")
    try:
        is_parquet = path.suffix.lower() == ".parquet"
        yield _ParquetTable(path) if is_parquet else TextTable(path, required, remedy)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except (OSError, csv.Error, pa.ArrowInvalid) as error:
        raise InputError(f"Cannot read {path} as a table: {error}") from error


def read_table(path: Path, required: Sequence[Names], remedy: str = "") -> Table:
    with open_table(path, required, remedy) as file:
        return file.read(file.header.columns, None)


class _ParquetTable:
    def __init__(self, path: Path) -> None:
        from pyarrow import parquet

        self._file = parquet.ParquetFile(path)
        self.header = Header(path, self._file.schema_arrow.names)

    def read(self, columns: Collection[str], only: RowFilter | None) -> Table:
        if only is None:
            return Table(self.header, self._file.read(list(columns)))
        parts = [self._file.schema_arrow.empty_table().select(list(columns))]
        groups = [k for k in range(self._file.num_row_groups) if self._holds_any(k, only)]
        for batch in self._file.iter_batches(row_groups=groups, columns=list(columns)):
            parts.append(pa.table(batch.filter(only.mask(batch[only.column]))))
        return Table(self.header, pa.concat_tables(parts))

    def _holds_any(self, group: int, only: RowFilter) -> bool:
        """Whether a row group may hold a wanted id, by its stated range or else by its ids."""
        column = self._file.schema.names.index(only.column)
        known = self._file.metadata.row_group(group).column(column).statistics
        if known and known.has_min_max and isinstance(known.min, int):
            return any(known.min <= each <= known.max for each in only.integers)
        return bool(only.mask(self._file.read_row_group(group, [only.column])[0]).any())
