"""The one parallel map: in turn, in threads, in joblib's processes, or as a SLURM array.

A task writes its own file, and its stage gathers the files. So a rerun or a shard leaves only what
is missing to do, and it cannot matter where a task ran.
"""

import os
import time
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from threading import Thread
from typing import Any, NamedTuple

from fusiontool.runtime.config import Experiment
from fusiontool.runtime.errors import FusiontoolError, WriteError
from fusiontool.runtime.parallel import cpu_budget, limited_threads, thread_pool
from fusiontool.runtime.progress import progress, without_progress
from fusiontool.runtime.result import Result
from fusiontool.runtime.shards import Shard

# Less work than this does not repay starting processes, which must import and load again.
SECONDS_WORTH_PROCESSES = 30


class Task(NamedTuple):
    """`run` takes the CPUs that it may use, and must pickle. `seconds` is a rough guess."""

    name: str
    run: Callable[[int], Any]
    is_done: Callable[[], bool]
    seconds: float


class Locally(Enum):
    """How tasks share one machine."""

    IN_TURN = auto()
    IN_THREADS = auto()
    IN_PROCESSES = auto()


Outcome = tuple[str, Any]
"""A task's name, and its value or the exception that it ended with."""


@dataclass
class Batch:
    """`values` are of the tasks that ran. `total` includes those that were done before."""

    total: int
    values: dict[str, Any] = field(default_factory=dict)
    errors: dict[str, Exception] = field(default_factory=dict)

    @property
    def failures(self) -> dict[str, str]:
        return {name: describe(error) for name, error in self.errors.items()}

    def shard_result(self, shard: Shard) -> Result:
        summary = {"shard": str(shard), "tasks": self.total, "run_now": len(self.values)}
        return Result([], summary, not self.values and not self.errors, self.failures)


def run_tasks(
    description: str,
    tasks: Sequence[Task],
    config: Experiment,
    locally: Locally,
    *,
    force: bool = False,
    shard: Shard | None = None,
    keep_going: bool = False,
    least_cpus: int = 1,
) -> Batch:
    """Run those of the tasks, or of a shard's share, that are not done.

    Unless `keep_going`, the first failure is raised, and a full disk always is. A process
    gets at least `least_cpus`.
    """
    tasks = shard.of(tasks) if shard else tasks
    batch, pending = Batch(len(tasks)), [task for task in tasks if force or not task.is_done()]
    if not pending:
        return batch
    budget = cpu_budget(config.jobs)
    workers = max(min(len(pending), budget // least_cpus), 1)
    is_worth_processes = sum(task.seconds for task in pending) >= SECONDS_WORTH_PROCESSES
    # Even on one CPU, so that a crash costs only its own task.
    is_apart = len(pending) > 1 and (workers > 1 or least_cpus == 1)
    if locally == Locally.IN_PROCESSES and not (is_worth_processes and is_apart):
        locally = Locally.IN_TURN
    is_remote = config.executor == "slurm"
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        # joblib's advice to programmers, when a failure or Ctrl-C ends the batch.
        warnings.filterwarnings("ignore", r"\d+ tasks .*adjusting the input task iterator")
        if is_remote:
            from fusiontool.runtime.slurm import run_on_slurm

            outcomes = run_on_slurm(pending, config)
        elif locally == Locally.IN_PROCESSES:
            outcomes = _in_processes(pending, workers, budget // workers)
        elif locally == Locally.IN_THREADS and workers > 1:
            outcomes = _in_threads(pending, workers, budget // workers)
        else:
            outcomes = (attempt(task.name, task.run, budget) for task in pending)
        # Long tasks that run here in turn show their own progress.
        advance = None
        if is_remote or locally != Locally.IN_TURN:
            advance = stack.enter_context(progress(description, len(pending)))
        for name, value in stack.enter_context(closing(outcomes)):
            if not isinstance(value, Exception):
                batch.values[name] = value
            elif keep_going and not isinstance(value, WriteError):
                batch.errors[name] = value
            else:
                raise value
            if advance:
                advance(1)
    return batch


def describe(error: Exception) -> str:
    is_explained = isinstance(error, FusiontoolError | OSError)
    return str(error) if is_explained else f"{type(error).__name__}: {error}"


def attempt(name: str, run: Callable[[int], Any], cpus: int) -> Outcome:
    try:
        return name, run(cpus)
    except Exception as error:  # One task must not cost the others.
        return name, error


def attempt_alone(name: str, run: Callable[[int], Any], cpus: int) -> Outcome:
    """In a process of its own. Not every library's exceptions survive the way back."""
    with limited_threads(cpus):
        _, value = attempt(name, run, cpus)
    if isinstance(value, Exception) and not isinstance(value, FusiontoolError):
        value = FusiontoolError(f"{name} failed with {describe(value)}")
    return name, value


@cache
def _die_with(parent: int) -> None:
    """Otherwise the workers of a killed run would go on writing, without its lock."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    Thread(target=watch, daemon=True).start()


def _attempt_in_worker(name: str, run: Callable[[int], Any], cpus: int, parent: int) -> Outcome:
    _die_with(parent)
    with without_progress():
        return attempt_alone(name, run, cpus)


def _in_threads(tasks: Sequence[Task], workers: int, cpus: int) -> Generator[Outcome]:
    """A failure waits for the running tasks. One left behind could hold HDF5's lock at exit."""
    with thread_pool(workers) as pool:
        yield from pool.map(lambda task: attempt(task.name, task.run, cpus), tasks)


def _in_processes(tasks: Sequence[Task], workers: int, cpus: int) -> Generator[Outcome]:
    """A process that dies takes the pool with it, so those in flight are tried again one by one."""
    from joblib import Parallel, delayed
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    waiting, suspects = {task.name: task for task in tasks}, 0
    options = {"batch_size": 1, "pre_dispatch": workers, "max_nbytes": None}
    while waiting:
        some = list(waiting.values())[: 1 if suspects else None]
        # A pool of one would run in this process. `pre_dispatch` holds it to `workers` at a time.
        pool = Parallel(max(workers, 2), "loky", return_as="generator_unordered", **options)
        try:
            calls = (delayed(_attempt_in_worker)(t.name, t.run, cpus, os.getpid()) for t in some)
            for outcome in pool(calls):
                del waiting[outcome[0]]
                yield outcome
        except TerminatedWorkerError:
            if len(some) > 1:
                suspects = workers + 1
            else:
                name = waiting.pop(some[0].name).name
                yield (
                    name,
                    FusiontoolError(f"{name}: its process died, perhaps for lack of memory."),
                )
        suspects = max(suspects - 1, 0)
