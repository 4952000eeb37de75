"""What a look at users' files yields: a description, and the lines of a first config."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

WIDEST_LINE = 96


class Setting(NamedTuple):
    """One line of a config, with a dotted `key`. Unless `is_active`, it is commented out."""

    key: str
    value: Any
    comment: str = ""
    is_active: bool = True


@dataclass(frozen=True)
class Survey:
    """What was found in the user's files: a `summary`, and the `settings` of a first config.

    `settings` raises if no config would run. `failures` are the files that could not be read.
    """

    summary: dict[str, Any]
    settings: Callable[[], list[Setting]]
    failures: dict[str, str] = field(default_factory=dict)


def as_yaml(heading: Sequence[str], settings: Sequence[Setting]) -> str:
    """Write a commented config. Of settings with one key the last counts, in the first's place."""
    sections: dict[str, dict[str, Setting]] = {"": {}}
    for setting in settings:
        section, name = setting.key.split(".", 1) if "." in setting.key else ("", setting.key)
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


def _lines(name: str, setting: Setting) -> list[str]:
    """Write a setting as YAML. A long list is wrapped, and a long comment goes above."""
    lines = [f"{name}: {_flow(setting.value)}"]
    if isinstance(setting.value, list) and len(lines[0]) > WIDEST_LINE:
        lines = [f"{name}: [", " "]
        for item in map(_flow, setting.value):
            lines += [" "] if len(lines[-1] + item) > WIDEST_LINE else []
            lines[-1] += f" {item},"
        lines += ["]"]
    if not setting.comment:
        return lines
    comment = _comment(setting.comment)
    beside = f"{lines[0]}  {comment}"
    return [beside, *lines[1:]] if len(beside) <= WIDEST_LINE else [comment, *lines]


def _flow(value: Any) -> str:
    text = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=math.inf)
    return text.strip()[1:-1]


def _comment(text: str) -> str:
    """Make a one-line YAML comment, so that a line break in a user's text cannot end it."""
    return "# " + " ".join(text.splitlines())
