"""A table's columns, and its cells as checked text or numbers."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fusiontool.runtime.errors import InputError, suggestion
from fusiontool.runtime.hdf5 import ids_of_floats
from fusiontool.runtime.names import MISSING_VALUES, Names, match_column, plain_id
from fusiontool.runtime.tables.write import unescape
from fusiontool.runtime.units import SINCE_1970, split_unit

# As ISO 8601 writes a date, and as pandas or a spreadsheet writes a duration.
DATE, DURATION = r"\d{4}-\d\d-\d\d[ T]\d\d:", r"(-?\d+ days?,? \+?)?\d+:\d\d:\d\d"


class RowFilter(NamedTuple):
    """Selects the rows whose `column` holds one of `ids`."""

    column: str
    ids: Collection[str]

    @property
    def integers(self) -> list[int]:
        return [int(each) for each in self.ids if re.fullmatch(r"-?\d{1,18}", each)]

    def mask(self, cells: pa.ChunkedArray | pa.Array) -> np.ndarray:
        """Which of `cells` hold a wanted id. Each distinct value is looked at only once."""
        if pa.types.is_integer(cells.type):
            return np.asarray(pc.is_in(cells, pa.array(self.integers, pa.int64())))
        values, ids = pc.unique(cells), set(self.ids)
        is_wanted = [plain_id(unescape(str(value))) in ids for value in values.to_pylist()]
        return np.asarray(pc.is_in(cells, values.filter(pa.array(is_wanted, pa.bool_()))))


@dataclass(frozen=True)
class Header:
    """A table's column `names`, and the `units` that the file states apart from the names."""

    path: Path
    names: list[str]
    units: Mapping[str, str] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        return [name for name in dict.fromkeys(self.names) if name]

    def match(self, names: Names) -> str | None:
        return match_column(names, self.columns)

    def find(self, names: Names) -> str:
        """Return a column's name as the table spells it."""
        if (found := self.match(names)) is None:
            name = names if isinstance(names, str) else names[0]
            hint = suggestion(name, self.columns)
            raise InputError(f"{self.path} has no column '{name}'. {hint}")
        return found

    def unit(self, name: str) -> str:
        found = self.find(name)
        stated = self.units.get(found, "")
        unit = split_unit(found)[1] if not stated or is_dash(stated) else stated
        return "" if is_dash(unit) else unit


@dataclass(frozen=True)
class Table:
    """Cells that are converted, and checked, when a column is asked for.

    If only some rows were read, `rows` has their positions in the file, for error messages.
    """

    header: Header
    cells: pa.Table
    rows: np.ndarray | None = None
    with_decimal_comma: Collection[str] = ()

    def text(self, name: str, may_be_empty: bool = False) -> np.ndarray:
        """Return a column as strings."""
        column = pc.fill_null(pc.cast(self._column(name), pa.string()), "")
        if not may_be_empty:
            self.require(~pc.equal(column, "").to_numpy(), f"'{name}' is empty")
        encoded = column.combine_chunks().dictionary_encode()
        values = [unescape(value).replace("\xa0", " ") for value in encoded.dictionary.to_pylist()]
        return np.array(values, dtype=str)[encoded.indices.to_numpy()]

    def ids(self, name: str) -> np.ndarray:
        """Return a column of ids, without what they gained on their way through a spreadsheet."""
        column = self._column(name)
        if pa.types.is_floating(column.type):
            numbers = column.to_numpy()
            self.require(np.isfinite(numbers), f"'{name}' is empty")
            return ids_of_floats(numbers, f"{self.header.path}, column '{name}',")
        written, positions = np.unique(self.text(name), return_inverse=True)
        ids = [plain_id(text) for text in written.tolist()]
        is_whole = [not re.fullmatch(r"\d[.,]\d+[eE]\+\d+", each) for each in ids]
        problem = f"'{name}' has lost digits to an exponent. Format that column as text"
        self.require(np.array(is_whole, bool)[positions], problem)
        is_given = [each.lower() not in MISSING_VALUES and each[-1] not in "!?" for each in ids]
        self.require(np.array(is_given, bool)[positions], f"'{name}' holds no id")
        return np.array(ids, str)[positions]

    def unit(self, name: str) -> str:
        """The unit of a column's `numbers`."""
        return self._unit_of_times(name) or self.header.unit(name)

    def numbers(self, name: str) -> np.ndarray:
        """Return a column as floats, with NaN for missing values.

        Durations become seconds. Dates become seconds since 1970, as long doubles.
        """
        if unit := self._unit_of_times(name):
            return self._seconds(name, are_dates=unit == SINCE_1970)
        original = column = self._column(name)
        decimal_comma = self.header.find(name) in self.with_decimal_comma
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            missing = pc.is_in(pc.ascii_lower(column), pa.array(MISSING_VALUES))
            column = pc.if_else(missing, "nan", column)
            if decimal_comma or not _parses(column):
                column = _plain_numbers(column, decimal_comma)
        try:
            return pc.cast(column, pa.float64(), safe=False).to_numpy()
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            row = next((k for k, cell in enumerate(column.to_pylist()) if not _parses(cell)), 0)
            mark = "comma" if decimal_comma else "point"
            raise InputError(
                f"{self.place(row)}: '{original[row]}' in column '{name}' "
                f"is not a plain number with a decimal {mark}."
            ) from error

    def is_numeric(self, name: str) -> bool:
        """Tell whether most of a column's first filled cells begin like numbers."""
        column = self._column(name)
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            return True
        if (unit := self._unit_of_times(name)) or pa.types.is_nested(column.type):
            return unit == "s" and self._is_duration(name)
        cells = pc.cast(column[:1000], pa.string()).drop_null().to_pylist()
        filled = [cell for cell in cells if cell.lower() not in (*MISSING_VALUES, "inf", "-inf")]
        return 2 * sum(map(begins_like_number, filled)) >= len(filled)

    def require(self, valid: np.ndarray, problem: str) -> None:
        """Refuse the table, naming the first row that is not valid."""
        if not valid.all():
            raise InputError(f"{self.place(int(np.argmin(valid)))}: {problem}.")

    def place(self, row: int) -> str:
        return f"{self.header.path}, data row {(row if self.rows is None else self.rows[row]) + 1}"

    def _unit_of_times(self, name: str) -> str:
        """The unit in which a column of dates or durations is read, or "" for any other."""
        kind = (column := self._column(name)).type
        if pa.types.is_string(kind) or pa.types.is_large_string(kind):
            first = _first_filled(column)
            return SINCE_1970 if re.match(DATE, first) else "s" * bool(re.match(DURATION, first))
        is_date = pa.types.is_timestamp(kind) or pa.types.is_date(kind)
        return SINCE_1970 if is_date else "s" * pa.types.is_temporal(kind)

    def _is_duration(self, name: str) -> bool:
        """Whether a column holds durations, and not times of day such as 16:19:34."""
        column = self._column(name)
        return pa.types.is_duration(column.type) or "day" in _first_filled(column.cast(pa.string()))

    def _seconds(self, name: str, are_dates: bool) -> np.ndarray:
        import pandas as pd

        column = self._column(name)
        cells = (column.cast(pa.string()) if pa.types.is_time(column.type) else column).to_pandas()
        if are_dates:
            times = pd.to_datetime(cells, errors="coerce", utc=True, format="ISO8601")
            times = times - pd.Timestamp(0, tz="UTC")
        else:
            times = pd.to_timedelta(cells, errors="coerce")
        is_missing = times.isna().to_numpy()
        if is_missing.any():
            is_blank = cells.isna() | cells.astype(str).str.lower().isin(["nat", *MISSING_VALUES])
            self.require(~is_missing | is_blank.to_numpy(), f"'{name}' is no date or duration")
        seconds = times.to_numpy("m8[ns]").view(np.int64).astype(np.longdouble) / 10**9
        return np.where(is_missing, np.nan, seconds if are_dates else seconds.astype(float))

    def _column(self, name: str) -> pa.ChunkedArray:
        found = self.header.find(name)
        first, *repeats = (self.cells[i] for i in self.cells.schema.get_all_field_indices(found))
        if not all(first.equals(repeat) for repeat in repeats):
            raise InputError(
                f"{self.header.path} has several columns '{found}' with different values."
            )
        return first


def _first_filled(column: pa.ChunkedArray) -> str:
    """The first cell with a digit, or ""."""
    for start in range(0, len(column), 1000):
        some = column[start : start + 1000]
        if len(filled := some.filter(pc.match_substring_regex(some, r"\d"))):
            return str(filled[0])
    return ""


def is_dash(cell: str) -> bool:
    return bool(re.fullmatch(r"[-–—]+", cell))


def begins_like_number(cell: str) -> bool:
    """Whether a cell begins like a number, and not like a date or a time of day."""
    return bool(re.match(r"(?!\d+[-/.]\d+[-/.]\d+\b(?!,)|\d+:\d\d)[-+−]?[.,]?\d", cell))


def _plain_numbers(column: pa.ChunkedArray, decimal_comma: bool) -> pa.ChunkedArray:
    """Rewrite decimal commas, grouped thousands, typeset minus signs and Fortran's exponents."""
    mark, other = (",", ".") if decimal_comma else (".", ",")
    column = pc.replace_substring(column, "−", "-")
    gap = f"[{other} '’\xa0\u202f]"
    thousands = rf"^[-+]?[1-9]\d{{0,2}}({gap}\d{{3}})+([{mark}]\d+)?$"
    grouped = pc.match_substring_regex(column, thousands)
    if pc.any(grouped).as_py():
        # "1,234" alone may as well be a fraction, so another cell must show that it is not.
        doubtful = pc.match_substring_regex(column, rf"^[-+]?\d+[{other}]\d{{3}}$")
        if pc.any(pc.and_not(grouped, doubtful)).as_py():
            column = pc.if_else(grouped, pc.replace_substring_regex(column, gap, ""), column)
    if decimal_comma:
        column = pc.replace_substring(pc.replace_substring(column, ".", "?"), ",", ".")
    return pc.replace_substring(pc.replace_substring(column, "D", "e"), "d", "e")


def _parses(cells: Any) -> bool:
    try:
        pc.cast(cells, pa.float64())
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return False
    return True
