"""What a stage hands back to the command line or a notebook."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Result:
    """A stage's files and summary.

    `skipped` is true if the outputs were already current. `failures` maps each input of a batch
    that could not be processed to the reason.
    """

    outputs: list[Path]
    summary: dict[str, Any]
    skipped: bool = False
    failures: dict[str, str] = field(default_factory=dict)
