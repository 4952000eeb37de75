"""Write one table as CSV, Markdown and LaTeX."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fusiontool.report.page import Marked
from fusiontool.runtime.tables.write import write_table

LATEX_WORDS = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "±": r"$\pm$",
    "²": r"$^2$",
}


def export(stem: Path, caption: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Write STEM.csv, STEM.md and STEM.tex. `Marked` cells are bold where the format allows."""
    write_table(stem.with_suffix(".csv"), header, _cells(rows, str, "{}"))
    head, *body = _cells([header, *rows], _markdown, "**{}**")
    lines = [f"| {' | '.join(cells)} |" for cells in [head, ["---"] * len(head), *body]]
    stem.with_suffix(".md").write_text("\n".join([_markdown(caption), "", *lines, ""]), "utf-8")
    head, *body = (
        " & ".join(c) + r" \\" for c in _cells([header, *rows], _latex, r"\textbf{{{}}}")
    )
    lines = [r"\begin{table}", rf"\caption{{{_latex(caption)}}}"]
    lines += [rf"\begin{{tabular}}{{{'l' * len(header)}}}", head, r"\hline", *body]
    lines += [r"\end{tabular}", r"\end{table}", ""]
    stem.with_suffix(".tex").write_text("\n".join(lines), "utf-8")


def _cells(
    rows: Sequence[Sequence[Any]], escape: Callable[[str], str], bold: str
) -> list[list[str]]:
    def cell(value: Any) -> str:
        if isinstance(value, Marked):
            return bold.format(cell(value.value))
        if value is None:
            return "n/a"
        return escape(f"{value:.3g}" if isinstance(value, float) else str(value))

    return [[cell(value) for value in row] for row in rows]


def _markdown(text: str) -> str:
    return re.sub(r"([\\|*_<>\[\]$`])", r"\\\1", text)


def _latex(text: str) -> str:
    return "".join(LATEX_WORDS.get(c, f"\\{c}" if c in "&%$#_{}" else c) for c in text)
