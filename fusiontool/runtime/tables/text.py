"""Tables in text: find the header and the separator, then stream the cells."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import compress, islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from bs4 import UnicodeDammit
from pyarrow import csv as arrow_csv

from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.names import MISSING_VALUES, Names, match_column
from fusiontool.runtime.parallel import library_threads, one_ahead
from fusiontool.runtime.tables.table import Header, RowFilter, Table, begins_like_number, is_dash
from fusiontool.runtime.units import seconds_per

SEPARATORS = ",;\t| "
LINES_SEARCHED_FOR_HEADER = 100
LINES_IN_A_HEADER = 50
PADDING = " \t\xa0"
# UTF-16 shows by its byte-order mark.
ENCODINGS, BYTES_THAT_SHOW_ENCODING = ["utf-8", "windows-1252"], 2**20
TOTALS = r"(?i)(grand )?(totals?|sum|summe|gesamt|totale|average|mean):?"


class TextTable:
    """A table in text, whose header is the first line that has the `required` names.

    `content` opens its bytes.
    """

    def __init__(
        self, path: Path, required: Sequence[Names], remedy: str, content: Callable[[], BinaryIO]
    ) -> None:
        self._content = content
        with content() as file:
            # The last character may be cut in two.
            start = file.read(BYTES_THAT_SHOW_ENCODING).rstrip(bytes(range(128, 256)))
        found = UnicodeDammit(start, user_encodings=ENCODINGS).original_encoding
        self._encoding = found or ENCODINGS[0]
        with self._text() as text:
            head = list(islice(text, LINES_SEARCHED_FOR_HEADER))
        head[:1] = [line.removeprefix("\ufeff") for line in head[:1]]
        self._line, self._separator, names = _find_header(path, head, required, remedy)
        first = self._line + len(_header_at(head, self._line))
        below = (_split(text, self._separator) for text in head[first:])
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
        table = _without_totals(pa.concat_tables(parts))
        return Table(self.header, table, places, with_decimal_comma)

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self._content(), self._encoding)

    def _batches(self, kept: list[int]) -> Iterator[list[pa.Array]]:
        """Yield the columns `kept`, as text, for some rows at a time."""

        def judge_uneven_row(row: arrow_csv.InvalidRow) -> str:
            is_blank = not row.text.strip(self._separator + " \t") or row.text.startswith("#")
            return "skip" if is_blank else "error"

        positions = [str(index) for index in range(len(self.header.names))]
        reader = arrow_csv.open_csv(
            self._aligned_text() if self._separator == " " else self._content(),
            arrow_csv.ReadOptions(
                skip_rows=self._line,
                column_names=positions,
                use_threads=False,
                encoding=self._encoding,
            ),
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
        with self._text() as text:
            lines = list(text)
        lines[self._line] = lines[self._line].lstrip("\ufeff#")
        aligned = "".join(" ".join(line.split()) + "\n" for line in lines)
        return io.BytesIO(aligned.encode(self._encoding))


def _without_totals(cells: pa.Table) -> pa.Table:
    """Drop a last row that begins with a word such as Total, which the row above does not."""
    if cells.num_rows < 2:
        return cells
    pairs = (column[-2:].to_pylist() for column in cells)
    above, last = next((pair for pair in pairs if pair[1]), ("", ""))
    return cells[:-1] if last != above and re.fullmatch(TOTALS, last) else cells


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
    lines = line.split("\n")
    cells = next(
        csv.reader((f"{each}\n" for each in lines), delimiter=separator, skipinitialspace=True), []
    )
    return [re.sub(r"\s*\n\s*", " ", cell.strip()) for cell in cells]


def _header_at(lines: list[str], first: int) -> list[str]:
    """The line `first`, and those into which a quoted name runs on."""
    quotes = 0
    for count, line in enumerate(lines[first : first + LINES_IN_A_HEADER], 1):
        if (quotes := quotes + line.count('"')) % 2 == 0:
            return lines[first : first + count]
    return [lines[first]]


def _find_header(
    path: Path, lines: list[str], required: Sequence[Names], remedy: str
) -> tuple[int, str, list[str]]:
    candidates = [
        (line, separator, names)
        for line in range(len(lines))
        for separator in SEPARATORS
        # NumPy's savetxt writes the header as a comment.
        if any(names := _split(re.sub(r"^# *", "", "".join(_header_at(lines, line))), separator))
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
    words = [unit for unit in above if unit.lower() not in MISSING_VALUES and not is_dash(unit)]
    is_sure = any(unit in ("px", "pixel", "pixels") or seconds_per(unit) for unit in words)
    is_likely = len(words) > 1 and not any(map(begins_like_number, words))
    # Without an id in its first column, a row that has dashes and no number cannot be data.
    has_dashes = any(map(is_dash, above)) and (not units[0] or is_dash(units[0]))
    has_dashes &= not any(map(begins_like_number, units))
    return dict(zip(names, units, strict=True)) if is_sure or is_likely or has_dashes else {}


def _count_decimals(column: pa.Array, mark: str) -> int:
    """Count the cells in which `mark` must be a decimal mark. In "1,234" it need not be."""

    def count(pattern: str) -> int:
        return pc.sum(pc.match_substring_regex(column, pattern), min_count=0).as_py()

    decimal = rf"^[-+−]?(\d*|\d{{1,3}}([^\d{mark}]\d{{3}})+)[{mark}]\d+([eEdD][-+]?\d+)?$"
    return count(decimal) - count(rf"^[-+−]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$")
