"""What a command gives the runner: its recipe, its tasks, and how it gathers them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from fusiontool.runner.recipe import Recipe
from fusiontool.runner.records import Record
from fusiontool.runtime.executors import Locally

type Summary = dict[str, Any]


@dataclass(frozen=True)
class Draft:
    """Where outputs are written until all are whole: the first at `path`, any at `draft / name`.

    `record` is for the footers of pages, and `cpus` are those that the writer may use.
    """

    folder: Path
    path: Path
    record: Record
    cpus: int

    def __truediv__(self, name: str) -> Path:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name


class Task(NamedTuple):
    """Work that another process may do, so `write` must pickle. `seconds` is a rough guess.

    Without a `recipe`, it writes one file or folder that lasts until its stage has gathered it.
    Tasks of one `group` run in one process, in their order. `write` may `make` the `byproducts`.
    """

    name: str
    write: Callable[[Draft], Summary | None]
    seconds: float
    recipe: Recipe | None = None
    group: str = ""
    byproducts: Sequence[Recipe] = ()


class Batch(NamedTuple):
    """Tasks that can run side by side.

    A batch that `is_shared` is needed whole by every shard, and a failure in it stops the run.
    `check` is called before any work on this machine. A process gets at least `least_cpus`.
    """

    description: str
    tasks: Sequence[Task]
    locally: Locally
    is_shared: bool = False
    check: Callable[[], object] | None = None
    least_cpus: int = 1


class Stage(ABC):
    """A command. Its constructor takes the config and any options, and sets the `recipe`.

    The runner then fills in the `failures` of tasks by name, and the paths of the `parts` that the
    tasks of `split` wrote. A stage that `can_work_alone` is split only for shards and SLURM.
    """

    recipe: Recipe
    failures: dict[str, str]
    parts: list[Path]
    can_work_alone = False

    def prepare(self) -> Iterable[Batch]:
        """Yield the tasks that have recipes of their own. Each batch runs before the next is asked.

        A task that fails does not stop the others, and later tasks of its name are left out.
        """
        return ()

    def leftovers(self) -> Iterable[Recipe]:
        """Yield the recipes of earlier outputs that would pass for current, to be removed."""
        return ()

    def split(self, scratch: Path) -> Batch | None:
        """Return the tasks of a run that is due. The folder `scratch` outlasts a killed run."""
        return None

    def succeeded[T](self, by_name: Mapping[str, T]) -> dict[str, T]:
        """Return the items whose tasks have not failed."""
        return {name: item for name, item in by_name.items() if name not in self.failures}

    @abstractmethod
    def gather(self, draft: Draft) -> Summary:
        """Write the outputs, and return what the command prints."""
