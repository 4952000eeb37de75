"""Read tables as people save them, and write tables that spreadsheets cannot run."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from fusiontool.runtime.errors import InputError, listing, suggestion
from fusiontool.runtime.names import match_name
from fusiontool.runtime.outputs import atomic

if TYPE_CHECKING:
    import pandas as pd

SEPARATORS = ",;\t|"
LINES_SEARCHED_FOR_HEADER = 50
MISSING_VALUES = ["", "nan", "na", "n/a", "#n/a", "null", "none"]
FORMULA_START = ("=", "+", "-", "@", "\t", "\r")


# A column's name, or the names that it may go by.
Names = str | tuple[str, ...]


@dataclass(frozen=True)
class Table:
    """A table whose cells are converted, and checked, when a column is asked for."""

    path: Path
    cells: pa.Table
    decimal_comma: bool = False

    @property
    def columns(self) -> list[str]:
        return [name for name in dict.fromkeys(self.cells.column_names) if name]

    def find(self, names: Names) -> str:
        """Return a column's name as the table spells it."""
        if (found := _match(names, self.columns)) is None:
            name = names if isinstance(names, str) else names[0]
            raise InputError(
                f"{self.path} has no column '{name}'. {suggestion(name, self.columns)}"
            )
        return found

    def text(self, name: str) -> np.ndarray:
        """Return a column as strings, none of which may be empty."""
        column = pc.fill_null(pc.cast(self._column(name), pa.string()), "")
        self.require(~pc.equal(column, "").to_numpy(), f"'{name}' is empty")
        encoded = column.combine_chunks().dictionary_encode()
        values = [_unescape(value) for value in encoded.dictionary.to_pylist()]
        return np.array(values, dtype=str)[encoded.indices.to_numpy()]

    def numbers(self, name: str) -> np.ndarray:
        """Return a column as float64, with NaN for missing values."""
        original = column = self._column(name)
        if pa.types.is_string(column.type):
            missing = pc.is_in(pc.ascii_lower(column), pa.array(MISSING_VALUES))
            column = pc.if_else(missing, "nan", column)
            if self.decimal_comma:
                # Beside decimal commas a point may group thousands, so it must not parse.
                column = pc.replace_substring(pc.replace_substring(column, ".", "?"), ",", ".")
        try:
            return pc.cast(column, pa.float64(), safe=False).to_numpy()
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            row = next((k for k, cell in enumerate(column.to_pylist()) if not _parses(cell)), 0)
            mark = "comma" if self.decimal_comma else "point"
            raise InputError(
                f"{self.path}, data row {row + 1}: '{original[row]}' in column '{name}' "
                f"is not a plain number with a decimal {mark}."
            ) from error

    def is_numeric(self, name: str) -> bool:
        """Tell whether most of a column's first filled cells begin like numbers."""
        cells = pc.cast(self._column(name)[:1000], pa.string()).drop_null().to_pylist()
        filled = [cell for cell in cells if cell.lower() not in MISSING_VALUES]
        return 2 * sum(bool(re.match(r"[-+]?[.,]?\d", cell)) for cell in filled) >= len(filled)

    def require(self, valid: np.ndarray, problem: str) -> None:
        """Refuse the table, naming the first row that is not valid."""
        if not valid.all():
            raise InputError(f"{self.path}, data row {np.argmin(valid) + 1}: {problem}.")

    def _column(self, name: str) -> pa.ChunkedArray:
        found = self.find(name)
        first, *repeats = (self.cells[i] for i in self.cells.schema.get_all_field_indices(found))
        if not all(first.equals(repeat) for repeat in repeats):
            raise InputError(f"{self.path} has several columns '{found}' with different values.")
        return first


def read_table(path: Path, required: Sequence[Names], remedy: str = "") -> Table:
    """Read CSV or Parquet. In CSV, the header is the first line that has the `required` names."""
    try:
        if path.suffix.lower() == ".parquet":
            from pyarrow import parquet

            return Table(path, parquet.read_table(path))
        return _read_csv(path, required, remedy)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except (OSError, csv.Error, pa.ArrowInvalid) as error:
        raise InputError(f"Cannot read {path} as a table: {error}") from error


def _read_csv(path: Path, required: Sequence[Names], remedy: str) -> Table:
    with path.open(encoding="utf-8-sig") as file:
        head = list(islice(file, LINES_SEARCHED_FOR_HEADER))
    line, separator, names = _find_header(path, head, required, remedy)

    def judge_uneven_row(row: arrow_csv.InvalidRow) -> str:
        is_blank = not row.text.strip(separator + " \t") or row.text.startswith("#")
        return "skip" if is_blank else "error"

    positions = [str(index) for index in range(len(names))]
    cells = arrow_csv.read_csv(
        path,
        arrow_csv.ReadOptions(skip_rows=line, column_names=positions, use_threads=False),
        arrow_csv.ParseOptions(delimiter=separator, invalid_row_handler=judge_uneven_row),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string())),
    )[1:]
    columns = [pc.utf8_trim(column, ' \t\xa0"') for column in cells.columns]
    filled = np.any([pc.not_equal(column, "").to_numpy() for column in columns], axis=0)
    cells = pa.table(columns, names=names).filter(filled)
    return Table(path, cells, _has_decimal_commas(cells, separator))


def _find_header(
    path: Path, lines: list[str], required: Sequence[Names], remedy: str
) -> tuple[int, str, list[str]]:
    candidates = [
        (line, separator, [name.strip() for name in names])
        for line, text in enumerate(lines)
        for separator in SEPARATORS
        for names in csv.reader([text], delimiter=separator, skipinitialspace=True)
        if any(names)
    ]
    if not candidates:
        raise InputError(f"{path} is empty.")

    def absent(names: list[str]) -> list[str]:
        return [np.atleast_1d(wanted)[0] for wanted in required if not _match(wanted, names)]

    header = min(candidates, key=lambda found: (len(absent(found[2])), len(found[2]) < 2))
    if missing := absent(header[2]):
        raise InputError(
            f"{path} has no column '{missing[0]}' among {listing(header[2], 20)}. {remedy}".strip()
        )
    return header


def _match(names: Names, columns: list[str]) -> str | None:
    matches = (match_name(name, columns) for name in ([names] if isinstance(names, str) else names))
    return next(filter(None, matches), None)


def _has_decimal_commas(cells: pa.Table, separator: str) -> bool:
    def count(pattern: str) -> int:
        matches = (pc.match_substring_regex(column[:1000], pattern) for column in cells.columns)
        return sum(pc.sum(match, min_count=0).as_py() for match in matches)

    # "1,234" and "1.234" could group thousands, so only other forms tell which mark is in use.
    grouped = r"^[-+]?[1-9]\d{{0,2}}[{0}]\d{{3}}$"
    decimal = r"^[-+]?\d*[{0}]\d+([eE][-+]?\d+)?$"
    commas, points = (count(decimal.format(m)) - count(grouped.format(m)) for m in ",.")
    return commas > points or (separator == ";" and not points)


def _parses(cell: Any) -> bool:
    try:
        pa.scalar(cell).cast(pa.float64())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return False
    return True


def _escape(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_START) else cell


def _unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_START) else text


def write_table(target: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write CSV. Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    with atomic(target) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_escape, header))
        writer.writerows(map(_escape, row) for row in rows)


def frame_rows(frame: "pd.DataFrame") -> Iterator[tuple[Any, ...]]:
    """The rows of a data frame for `write_table`: NaN as an empty cell, floats to 7 digits."""

    def cells(column: "pd.Series") -> list[Any]:
        if column.dtype.kind != "f":
            return column.tolist()
        return [None if isnan(value) else float(f"{value:.7g}") for value in column.tolist()]

    return zip(*(cells(frame[name]) for name in frame), strict=True)
