"""An Excel workbook's sheet, read as the same table in text would be."""

import csv
import io
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.formats import refuse_known_format
from fusiontool.runtime.names import Names
from fusiontool.runtime.tables.text import TextTable


def open_sheet(path: Path, required: Sequence[Names], remedy: str) -> TextTable:
    """Open the only sheet that has the `required` names."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {name: book.get_sheet_by_name(name).to_python() for name in book.sheet_names}
    except CalamineError as error:
        refuse_known_format(path, "a ZIP archive")
        raise InputError(f"Cannot read {path} as a workbook: {error}") from error
    tables, errors = {}, []
    for name, rows in sheets.items():
        csv.writer(text := io.StringIO()).writerows([map(_as_text, row) for row in rows])
        content = partial(io.BytesIO, text.getvalue().encode())
        try:
            tables[name] = TextTable(path, required, remedy, content)
        except InputError as error:
            errors += [error] if rows else []
    if len(tables) > 1:
        raise InputError(f"{path} has such a table on several sheets: {listing(tables)}. Keep one.")
    if not tables:
        raise errors[0] if errors else InputError(f"{path} is empty.")
    return tables.popitem()[1]


def _as_text(cell: object) -> str:
    # A workbook holds every number as a float.
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
