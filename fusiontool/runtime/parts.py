"""What a command's tasks leave for it to gather."""

import hashlib
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fusiontool.runtime.config import Experiment
from fusiontool.runtime.provenance import Provenance
from fusiontool.runtime.shards import Shard
from fusiontool.runtime.tasks import Batch, Locally, Task, run_tasks


def short_name(*values: object) -> str:
    """A file name that stands for anything, such as a user's name for a class."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:20]


class Parts:
    """A folder of files that only a run of the same `record` finds."""

    def __init__(
        self, config: Experiment, record: Provenance, force: bool, shard: Shard | None
    ) -> None:
        self._config, self._force, self._shard = config, force, shard
        self._prefix = record.command.replace(" ", "-") + "-"
        # The digest ignores the order of classes, which parts can depend on.
        name = self._prefix + short_name(record.digest, record.settings)
        self.folder = config.output / ".parts" / name

    @property
    def are_due(self) -> bool:
        """Even a current output is redone by force, or once shards or a killed run have begun."""
        return self._force or self.folder.exists()

    def __getitem__(self, name: str) -> Path:
        return self.folder / name

    def make(self, description: str, tasks: Sequence[Task], locally: Locally) -> Batch:
        force, shard = self._force, self._shard
        if force and not shard:
            self.remove()
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            return run_tasks(description, tasks, self._config, locally, force=force, shard=shard)
        except Exception:
            # With nothing in it, it would only make the next run redo a current output.
            with suppress(OSError):
                if not shard:
                    self.folder.rmdir()
                    self.folder.parent.rmdir()
            raise

    def remove(self) -> None:
        """With those that the command left under other settings."""
        for folder in self.folder.parent.glob(self._prefix + "*"):
            shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            self.folder.parent.rmdir()
