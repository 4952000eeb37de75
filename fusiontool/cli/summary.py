"""Lay out a stage's summary as plain text."""

from collections.abc import Iterator, Mapping
from typing import Any

from fusiontool.runtime.errors import listing

MOST_ROWS = 30


def as_text(summary: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    """Yield `key: value` lines, indenting nested mappings and aligning those that form a table."""
    for key, value in summary.items():
        if _are_sentences(value):
            yield f"{indent}{key}:"
            yield from (f"{indent}  - {sentence}" for sentence in value)
        elif not isinstance(value, Mapping):
            yield f"{indent}{key}: {_cell(value)}"
        elif value:
            yield f"{indent}{key}:"
            yield from (_table if _is_table(value) else as_text)(value, indent + "  ")


def _are_sentences(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(str(v).endswith(".") for v in value)


def _is_table(rows: Mapping[str, Any]) -> bool:
    first = next(iter(rows.values()))
    return all(
        isinstance(row, Mapping)
        and row.keys() == first.keys()
        and not any(isinstance(cell, Mapping | list) for cell in row.values())
        for row in rows.values()
    )


def _table(rows: Mapping[str, Mapping[str, Any]], indent: str) -> Iterator[str]:
    lines = [["", *next(iter(rows.values()))]]
    lines += [[name, *map(_cell, row.values())] for name, row in list(rows.items())[:MOST_ROWS]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        yield indent + "  ".join(map(str.ljust, line, widths, strict=True)).rstrip()
    if len(rows) > MOST_ROWS:
        yield f"{indent}... and {len(rows) - MOST_ROWS} more (--json lists all)"


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return listing(map(_cell, value))
    if value is None:
        return "n/a"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
