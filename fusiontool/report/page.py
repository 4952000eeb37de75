"""Build a self-contained HTML page. All text is escaped."""

import base64
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2

from fusiontool.runner.records import Record

FOOTER_FIELDS = ("config", "inputs", "upstream")


@dataclass(frozen=True)
class Picture:
    """PNG or JPEG bytes, with the text that stands in for them."""

    content: bytes = field(repr=False)
    description: str

    @property
    def address(self) -> str:
        kind = "png" if self.content.startswith(b"\x89PNG") else "jpeg"
        return f"data:image/{kind};base64,{base64.b64encode(self.content).decode()}"


@dataclass(frozen=True)
class Marked:
    """A table cell that stands out, such as the best in its row."""

    value: Any


@dataclass(frozen=True)
class Flagged(Marked):
    """A table cell that shows a mistake or a failed test."""


@dataclass
class Page:
    title: str
    blocks: list[dict[str, Any]] = field(default_factory=list)

    def heading(self, text: str, level: int = 2) -> None:
        self.blocks.append({"kind": "heading", "text": text, "level": level})

    def lead(self, text: str) -> None:
        """Add the answer to the page's question, in large type."""
        self.blocks.append({"kind": "paragraph", "text": text, "style": "lead"})

    def notice(self, text: str) -> None:
        """Add something that the reader must not overlook."""
        self.blocks.append({"kind": "paragraph", "text": text, "style": "notice"})

    @contextmanager
    def folded(self, title: str) -> Iterator[None]:
        """Hide what the block adds until the reader opens `title`."""
        self.blocks.append({"kind": "fold", "text": title})
        yield
        self.blocks.append({"kind": "end of fold"})

    def paragraph(self, text: str) -> None:
        self.blocks.append({"kind": "paragraph", "text": text, "style": ""})

    def bullets(self, texts: Iterable[str]) -> None:
        self.blocks.append({"kind": "bullets", "texts": list(texts)})

    def table(
        self, header: Sequence[str], rows: Iterable[Sequence[Any]], caption: str = ""
    ) -> None:
        """Add a table whose cells are text, numbers, None for "n/a", `Picture` or `Marked`."""
        self.blocks.append({"kind": "table", "header": header, "rows": list(rows), "text": caption})

    def figure(self, png: bytes, caption: str) -> None:
        self.blocks.append({"kind": "figure", "picture": Picture(png, caption)})

    def write(self, target: Path, record: Record) -> None:
        render("page.html", target, record, page=self)


def counted(count: int, noun: str) -> str:
    """Such as `no hot spots`, `1 hot spot` or `2 hot spots`."""
    return f"{count or 'no'} {noun}{'' if count == 1 else 's'}"


def render(template: str, target: Path, record: Record, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fusiontool.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.tests["picture"] = lambda cell: isinstance(cell, Picture)
    environment.tests["marked"] = lambda cell: isinstance(cell, Marked)
    environment.tests["flagged"] = lambda cell: isinstance(cell, Flagged)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    details = json.dumps({key: getattr(record, key) for key in FOOTER_FIELDS}, indent=2)
    page = environment.get_template(template).render(record=record, details=details, **values)
    target.write_text(page, encoding="utf-8")
