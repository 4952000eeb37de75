"""What a command, or one of its tasks, declares about the files that it writes."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from fusiontool.runtime.config import Experiment, values_at

# Under `output`, for the records and for all that users need not see.
PRIVATE = ".fusiontool"


@dataclass(frozen=True)
class Recipe:
    """The files that a command may write, and all that they depend on.

    Attributes
    ----------
    revision
        Raised with each change of the command's results. The command redoes an output of another
        revision, but later commands accept it.
    outputs
        Names under `output`. The first is the one that later commands read. It alone may be a
        folder, written `name/`, which is then replaced whole.
    keys
        The config's dotted keys and sections that are read.
    inputs
        The user's files that are read, apart from single files that `keys` name.
    upstream
        The recipes of the outputs that are read.
    values
        Anything else that decides the result.
    may_be_edited
        Whether later commands accept a first output that the user has changed.
    """

    command: str
    revision: int
    config: Experiment
    outputs: Sequence[str]
    keys: Collection[str] = ()
    inputs: Sequence[Path] = ()
    upstream: Sequence[Recipe] = ()
    values: Mapping[str, Any] = field(default_factory=dict)
    may_be_edited: bool = False

    @property
    def name(self) -> str:
        return self.outputs[0].removesuffix("/")

    @property
    def path(self) -> Path:
        return self.config.output / self.name

    @property
    def is_folder(self) -> bool:
        return self.outputs[0].endswith("/")

    @property
    def is_private(self) -> bool:
        return self.name.startswith(PRIVATE)

    @cached_property
    def files(self) -> list[Path]:
        """All the user's files that are read."""
        named = values_at(self.config, self.keys).values()
        return [*self.inputs, *(value for value in named if isinstance(value, Path))]

    def settings(self, config: Experiment | None = None) -> dict[str, Any]:
        """Return the values of the keys as JSON holds them, by default from the recipe's config."""
        values = values_at(config or self.config, self.keys) | dict(self.values)
        # The files that it finds count as inputs, whichever folder or glob named them.
        values.pop("data.path", None)
        return json.loads(json.dumps(values, default=lambda path: path.name))
