"""Open a table in text, a workbook or Parquet, and read as much of it as is needed."""

import csv
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from fusiontool.runtime.errors import InputError
from fusiontool.runtime.formats import refuse_known_format
from fusiontool.runtime.names import Names
from fusiontool.runtime.tables.table import Header, RowFilter, Table
from fusiontool.runtime.tables.text import TextTable


class TableFile(Protocol):
    header: Header

    def read(self, columns: Collection[str], only: RowFilter | None) -> Table:
        """Read `columns`, spelt as in the header, in all rows or `only` some."""


@contextmanager
def open_table(path: Path, required: Sequence[Names], remedy: str = "") -> Iterator[TableFile]:
    """Open a table. Except in Parquet, its header is the first row with the `required` names."""
    try:
        yield _open(path, required, remedy)
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} mixes encodings, or has an unknown one. Save it as 'CSV UTF-8'."
        ) from error
    except (OSError, csv.Error, pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError(f"Cannot read {path} as a table: {error}") from error


def _open(path: Path, required: Sequence[Names], remedy: str) -> TableFile:
    if path.suffix.lower() == ".xlsx":
        from fusiontool.runtime.tables.workbook import open_sheet

        return open_sheet(path, required, remedy)
    if path.is_dir() or path.suffix.lower() == ".parquet":
        from fusiontool.runtime.tables.parquet import ParquetTable, PartitionedTable

        if path.is_dir():
            return PartitionedTable(path)
        refuse_known_format(path, "Parquet")
        return ParquetTable(path)
    refuse_known_format(path, "compressed with gzip" if path.suffix == ".gz" else "text")
    # Arrow unpacks a file by its suffix.
    return TextTable(path, required, remedy, partial(pa.input_stream, path))


def read_table(path: Path, required: Sequence[Names], remedy: str = "") -> Table:
    with open_table(path, required, remedy) as file:
        return file.read(file.header.columns, None)
