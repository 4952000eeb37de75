"""The one parallel map: in turn, in threads, in joblib's processes, or as a SLURM array."""

import os
import time
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from enum import Enum, auto
from functools import cache
from threading import Thread
from typing import Any

from fusiontool.runtime.calls import Call, Outcome, attempt, attempt_alone
from fusiontool.runtime.config import Experiment
from fusiontool.runtime.errors import FusiontoolError, WriteError
from fusiontool.runtime.parallel import cpu_budget, thread_pool
from fusiontool.runtime.progress import progress, without_progress

# Less work than this does not repay starting processes, which must import and load again.
SECONDS_WORTH_PROCESSES = 30


class Locally(Enum):
    """How calls share one machine."""

    IN_TURN = auto()
    IN_THREADS = auto()
    IN_PROCESSES = auto()


def run_calls(
    description: str,
    calls: Sequence[Call],
    config: Experiment,
    locally: Locally,
    keep_going: bool = False,
    least_cpus: int = 1,
) -> dict[str, Any]:
    """Return each call's value, or the exception that it ended with.

    Unless `keep_going`, the first exception is raised, and a full disk always is. A process gets
    at least `least_cpus`.
    """
    budget, values = cpu_budget(config.jobs), dict[str, Any]()
    workers = max(min(len(calls), budget // least_cpus), 1)
    is_worth_processes = sum(call.seconds for call in calls) >= SECONDS_WORTH_PROCESSES
    # Even on one CPU, so that a crash costs only its own call.
    is_apart = len(calls) > 1 and (workers > 1 or least_cpus == 1)
    if locally == Locally.IN_PROCESSES and not (is_worth_processes and is_apart):
        locally = Locally.IN_TURN
    is_remote = config.executor == "slurm"
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        # joblib's advice to programmers, when a failure or Ctrl-C ends the batch.
        warnings.filterwarnings("ignore", r"\d+ tasks .*adjusting the input task iterator")
        if is_remote:
            from fusiontool.runtime.slurm import run_on_slurm

            outcomes = run_on_slurm(calls, config)
        elif locally == Locally.IN_PROCESSES:
            outcomes = _in_processes(calls, workers, budget // workers)
        elif locally == Locally.IN_THREADS and workers > 1:
            outcomes = _in_threads(calls, workers, budget // workers)
        else:
            outcomes = (attempt(call.name, call.run, budget) for call in calls)
        # Long calls that run here in turn show their own progress.
        advance = None
        if is_remote or locally != Locally.IN_TURN:
            advance = stack.enter_context(progress(description, len(calls)))
        for name, value in stack.enter_context(closing(outcomes)):
            if isinstance(value, WriteError if keep_going else Exception):
                raise value
            values[name] = value
            if advance:
                advance(1)
    return values


@cache
def _die_with(parent: int) -> None:
    """End this worker with its parent, or it would go on writing without the run's lock."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    Thread(target=watch, daemon=True).start()


def _attempt_in_worker(name: str, run: Callable[[int], Any], cpus: int, parent: int) -> Outcome:
    _die_with(parent)
    with without_progress():
        return attempt_alone(name, run, cpus)


def _in_threads(calls: Sequence[Call], workers: int, cpus: int) -> Generator[Outcome]:
    """Run calls in threads, and wait for all: one left behind could hold HDF5's lock at exit."""
    with thread_pool(workers) as pool:
        yield from pool.map(lambda call: attempt(call.name, call.run, cpus), calls)


def _in_processes(calls: Sequence[Call], workers: int, cpus: int) -> Generator[Outcome]:
    """Run calls in processes. If one dies, so does the pool, and its calls are retried singly."""
    from joblib import Parallel, delayed
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    waiting, suspects = {call.name: call for call in calls}, 0
    options = {"batch_size": 1, "pre_dispatch": workers, "max_nbytes": None}
    while waiting:
        some = list(waiting.values())[: 1 if suspects else None]
        # A pool of one would run in this process. `pre_dispatch` holds it to `workers` at a time.
        pool = Parallel(max(workers, 2), "loky", return_as="generator_unordered", **options)
        try:
            work = (delayed(_attempt_in_worker)(c.name, c.run, cpus, os.getpid()) for c in some)
            for outcome in pool(work):
                del waiting[outcome[0]]
                yield outcome
        except TerminatedWorkerError:
            if len(some) > 1:
                suspects = workers + 1
            else:
                name = waiting.pop(some[0].name).name
                reason = "its process died, perhaps for lack of memory"
                yield name, FusiontoolError(f"{name}: {reason}.")
        suspects = max(suspects - 1, 0)
