"""Tables in text: find the header and the separator, then stream the cells."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import compress, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.names import MISSING_VALUES, Names, match_column
from fusiontool.runtime.parallel import library_threads, one_ahead
from fusiontool.runtime.tables.table import Header, RowFilter, Table, begins_like_number
from fusiontool.runtime.units import seconds_per

SEPARATORS = ",;\t| "
LINES_SEARCHED_FOR_HEADER = 100
PADDING = " \t\xa0"


class TextTable:
    """A table in a text file, whose header is the first line that has the `required` names."""

    def __init__(self, path: Path, required: Sequence[Names], remedy: str) -> None:
        with path.open(encoding="utf-8-sig") as file:
            head = list(islice(file, LINES_SEARCHED_FOR_HEADER))
        self._line, self._separator, names = _find_header(path, head, required, remedy)
        below = (_split(text, self._separator) for text in head[self._line + 1 :])
        units = _units(names, list(islice(filter(any, below), 2)))
        self.header = Header(path, names, units)

    def read(self, columns: Collection[str], only: RowFilter | None) -> Table:
        """Read `columns` in all rows or `only` some. The rest is dropped and costs no memory."""
        kept = [index for index, name in enumerate(self.header.names) if name in columns]
        names = [self.header.names[index] for index in kept]
        parts, rows, count, marks = [], [], 0, np.zeros((2, len(names)), int)
        for batch in self._batches(kept):
            if count < 1000:
                marks += [[_count_decimals(_trimmed(c[:1000]), m) for c in batch] for m in ",."]
            if only:
                ids = _trimmed(batch[names.index(only.column)])
                is_data = self._is_data([only.column], [ids])
                is_kept = is_data & only.mask(ids)
                rows.append(count + np.cumsum(is_data)[is_kept] - 1)
                cells = [_trimmed(column.filter(is_kept)) for column in batch]
            else:
                cells = list(map(_trimmed, batch))
                is_data = self._is_data(names, cells)
                cells = [column.filter(is_data) for column in cells]
            parts.append(pa.table(cells, names=names))
            count += is_data.sum()
        commas, points = marks
        # Where a column's own cells do not tell its decimal mark, the other columns do.
        is_usual = commas.any() or (self._separator == ";" and not points.any())
        has_commas = np.where(commas + points, commas > points, is_usual)
        places = np.concatenate(rows) if only else None
        with_decimal_comma = list(compress(names, has_commas))
        return Table(self.header, pa.concat_tables(parts), places, with_decimal_comma)

    def _batches(self, kept: list[int]) -> Iterator[list[pa.Array]]:
        """Yield the columns `kept`, as text, for some rows at a time."""

        def judge_uneven_row(row: arrow_csv.InvalidRow) -> str:
            is_blank = not row.text.strip(self._separator + " \t") or row.text.startswith("#")
            return "skip" if is_blank else "error"

        positions = [str(index) for index in range(len(self.header.names))]
        reader = arrow_csv.open_csv(
            self._aligned_text() if self._separator == " " else self.header.path,
            arrow_csv.ReadOptions(skip_rows=self._line, column_names=positions, use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=self._separator,
                newlines_in_values=True,
                invalid_row_handler=judge_uneven_row,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(positions, pa.string()),
                include_columns=[positions[index] for index in kept],
            ),
        )
        with one_ahead(iter(reader), library_threads()) as batches:
            for index, batch in enumerate(batches):
                yield batch[1 if index == 0 else 0 :].columns

    def _is_data(self, names: list[str], columns: list[pa.Array]) -> np.ndarray:
        """Which rows hold data: those that are not empty, the units or a repeated header."""
        others = [[""] * len(names), names, [self.header.units.get(name, "") for name in names]]
        return ~np.any([_rows_like(row, columns) for row in others], axis=0)

    def _aligned_text(self) -> io.BytesIO:
        lines = self.header.path.read_bytes().splitlines()
        lines[self._line] = lines[self._line].lstrip(b"#")
        return io.BytesIO(b"\n".join(b" ".join(line.split()) for line in lines) + b"\n")


def _trimmed(column: pa.Array) -> pa.Array:
    column = pc.utf8_trim(column, PADDING)
    # Quotes that follow a space are still there.
    if pc.any(pc.starts_with(column, '"')).as_py():
        return pc.replace_substring_regex(column, '^"([^"]*)"$', r"\1")
    return column


def _rows_like(row: list[str], columns: list[pa.Array]) -> np.ndarray:
    """Which rows have these cells, brackets aside."""
    alike = np.ones(len(columns[0]), bool)
    for text, column in zip(row, columns, strict=True):
        if alike.any():
            alike &= np.asarray(pc.is_in(column, pa.array([text, f"[{text}]", f"({text})"])))
    return alike


def _split(line: str, separator: str) -> list[str]:
    line = line.strip() if separator == " " else line
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _find_header(
    path: Path, lines: list[str], required: Sequence[Names], remedy: str
) -> tuple[int, str, list[str]]:
    candidates = [
        (line, separator, names)
        for line, text in enumerate(lines)
        for separator in SEPARATORS
        # NumPy's savetxt writes the header as a comment.
        if any(names := _split(re.sub(r"^# *", "", text), separator))
        # A title has spaces too, but no rows of as many cells below it.
        if separator != " " or _heads_rows(len(names), lines[line + 1 : line + 3])
    ]
    if not candidates:
        raise InputError(f"{path} is empty.")

    def absent(names: list[str]) -> list[str]:
        return [np.atleast_1d(one)[0] for one in required if not match_column(one, names)]

    def misfit(candidate: tuple[int, str, list[str]]) -> tuple[int, bool, bool, bool]:
        line, separator, names = candidate
        return len(absent(names)), len(names) < 2, separator == " ", lines[line].startswith("#")

    header = min(candidates, key=misfit)
    if missing := absent(header[2]):
        raise InputError(
            f"{path} has no column '{missing[0]}' among {listing(header[2], 20)}. {remedy}".strip()
        )
    return header


def _heads_rows(cells: int, below: list[str]) -> bool:
    """Whether the lines `below` have this many `cells`, separated by spaces."""
    return bool(below) and all(len(line.split()) == cells for line in below)


def _units(names: list[str], rows: list[list[str]]) -> dict[str, str]:
    """The units in the row below the header, if it has words where the next row has numbers."""
    if len(rows) < 2 or not len(names) == len(rows[0]) == len(rows[1]):
        return {}
    units = [re.sub(r"^[\[(](.*)[\])]$", r"\1", cell) for cell in rows[0]]
    above = [unit for unit, cell in zip(units, rows[1], strict=True) if begins_like_number(cell)]
    words = [unit for unit in above if unit.lower() not in MISSING_VALUES]
    is_sure = any(unit in ("px", "pixel", "pixels") or seconds_per(unit) for unit in words)
    is_likely = len(words) > 1 and not any(map(begins_like_number, words))
    return dict(zip(names, units, strict=True)) if is_sure or is_likely else {}


def _count_decimals(column: pa.Array, mark: str) -> int:
    """Count the cells in which `mark` must be a decimal mark. In "1,234" it need not be."""

    def count(pattern: str) -> int:
        return pc.sum(pc.match_substring_regex(column, pattern), min_count=0).as_py()

    decimal = rf"^[-+−]?(\d*|\d{{1,3}}([^\d{mark}]\d{{3}})+)[{mark}]\d+([eEdD][-+]?\d+)?$"
    return count(decimal) - count(rf"^[-+−]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$")
