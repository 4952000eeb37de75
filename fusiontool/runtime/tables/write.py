"""Write CSV that spreadsheets cannot run."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

FORMULA_START = ("=", "+", "-", "@", "\t", "\r")


def escape(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_START) else cell


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_START) else text


def as_cell(text: str) -> str:
    """Return `text` as `write_table` would write it, for a page that joins rows itself."""
    csv.writer(line := io.StringIO()).writerow([escape(text)])
    return line.getvalue().removesuffix("\r\n") if text else ""


def write_table(target: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write CSV. Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    with target.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(escape, header))
        writer.writerows(map(escape, row) for row in rows)


def write_frames(target: Path, header: Sequence[str], frames: Iterable[pd.DataFrame]) -> None:
    """Like `write_table`, for many rows. NaN is an empty cell, and floats keep about 7 digits."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def cells(column: pd.Series) -> pa.Array:
        if column.dtype.kind in "iuf":
            values = column.to_numpy("float32" if column.dtype.kind == "f" else None)
            return pa.array(values, from_pandas=True).cast(pa.string()).fill_null("")
        codes, texts = column.factorize(use_na_sentinel=False)
        return pa.array([as_cell(str(text)) for text in texts], pa.string()).take(codes)

    with target.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(map(as_cell, header)) + "\n")
        for frame in (frame for frame in frames if len(frame)):
            lines = pc.binary_join_element_wise(*(cells(frame[name]) for name in header), ",")
            file.write("\n".join(lines.to_pylist()) + "\n")
