"""Print docs/config.md from the config schemas. `make docs` runs this."""

import inspect
import json
from collections.abc import Iterator
from typing import Literal, get_args, get_origin

from fusiontool.augment.config import AugmentConfig
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.runtime.config import Section

INTRODUCTION = """\
# Config reference

One YAML file describes one experiment, and all commands of a group read the same file.

- Paths are relative to the file, also in `--set`, and expand `${VAR}` and `~`.
- `--set dotted.key=value` overrides a key. The value is YAML: `--set data.signals=[li,q95]`.
- A key left empty takes its default. An unknown or repeated key is an error.
- Values are converted by what the key expects, so `1e-3` is a number and the shot `20181018.040`
  keeps its last zero.
"""


def is_section(kind: object) -> bool:
    return inspect.isclass(kind) and issubclass(kind, Section)


def rows(section: type[Section], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        if is_section(field.annotation):
            yield from rows(field.annotation, f"{prefix}{name}.")
            continue
        if get_origin(field.annotation) is dict and is_section(
            own := get_args(field.annotation)[1]
        ):
            yield from rows(own, f"{prefix}{name}.NAME.")
            continue
        meaning = " ".join((field.description or "").split())
        if get_origin(field.annotation) is Literal:
            meaning += f" One of: {', '.join(f'`{v}`' for v in get_args(field.annotation))}."
        default = json.dumps(field.default).strip('"') if not field.is_required() else ""
        shown = "" if default in ("", "null", "[]", "{}") else f"`{default}`"
        yield f"| `{prefix}{name}` | {shown} | {meaning.strip()} |"


def reference() -> str:
    parts = [INTRODUCTION]
    for group, schema in (("augment", AugmentConfig), ("hotspot", HotspotConfig)):
        table = "\n".join(["| Key | Default | Meaning |", "|---|---|---|", *rows(schema)])
        parts.append(f"## {group}\n\n{table}\n")
    return "\n".join(parts)


if __name__ == "__main__":
    print(reference(), end="")
