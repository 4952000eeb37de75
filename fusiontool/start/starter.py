"""What a look at users' files yields: a description, and the lines of a first config."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

WIDEST_LINE = 100


class Setting(NamedTuple):
    """A dotted `key`. Unless `is_active`, the line is commented out, as an example."""

    key: str
    value: Any
    comment: str = ""
    is_active: bool = True


@dataclass(frozen=True)
class Survey:
    """`failures` are the files that could not be read, with the reasons."""

    summary: dict[str, Any]
    settings: list[Setting]
    failures: dict[str, str] = field(default_factory=dict)


def as_yaml(heading: Sequence[str], settings: Sequence[Setting]) -> str:
    """Of several settings of one key the last counts, in the place of the first."""
    sections: dict[str, dict[str, Setting]] = {"": {}}
    for setting in settings:
        section, _, name = (
            setting.key.partition(".") if "." in setting.key else ("", "", setting.key)
        )
        sections.setdefault(section, {})[name] = setting
    lines = [_comment(line) for line in heading]
    for section, members in sections.items():
        is_active = any(setting.is_active for setting in members.values())
        lines += [f"{'' if is_active else '# '}{section}:"] if section else []
        for name, setting in members.items():
            indent, mark = "  " if section else "", "" if setting.is_active else "# "
            start = indent + mark if is_active else mark + indent
            lines += [start + line for line in _lines(name, setting)]
    return "\n".join(lines) + "\n"


def _lines(name: str, setting: Setting) -> Iterator[str]:
    width = WIDEST_LINE - 20
    text = yaml.safe_dump([setting.value], default_flow_style=True, allow_unicode=True, width=width)
    text = text.strip()[1:-1]
    *lines, last = f"{name}: {text}".split("\n")
    yield from lines
    yield f"{last}  {_comment(setting.comment)}" if setting.comment else last


def _comment(text: str) -> str:
    """A line break in a user's name must not end the comment."""
    return "# " + " ".join(text.splitlines())
