"""Write CSV that spreadsheets cannot run."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fusiontool.runtime.outputs import atomic

if TYPE_CHECKING:
    import pandas as pd

FORMULA_START = ("=", "+", "-", "@", "\t", "\r")


def escape(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_START) else cell


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_START) else text


def as_cell(text: str) -> str:
    """`text` as `write_table` would write it, for a page that puts rows together itself."""
    csv.writer(line := io.StringIO()).writerow([escape(text)])
    return line.getvalue().removesuffix("\r\n")


def write_table(target: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write CSV. Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    with atomic(target) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(escape, header))
        writer.writerows(map(escape, row) for row in rows)


def frame_rows(frame: "pd.DataFrame") -> Iterator[tuple[Any, ...]]:
    """The rows of a data frame for `write_table`: NaN as an empty cell, floats to 7 digits."""

    def cells(column: "pd.Series") -> list[Any]:
        if column.dtype.kind != "f":
            return column.tolist()
        return [None if isnan(value) else float(f"{value:.7g}") for value in column.tolist()]

    return zip(*(cells(frame[name]) for name in frame), strict=True)
