"""The CPU budget, and the threads that spend it."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from threadpoolctl import threadpool_limits

# What BLAS, OpenMP, torch, XGBoost, Arrow and OpenCV read when they are loaded.
THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"),
)


def cpu_budget(jobs: int | None) -> int:
    """Return `jobs`, or the CPUs that SLURM, the container and the affinity mask all allow."""
    if jobs is not None:
        return jobs
    allotted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(_usable_cpus(), int(allotted or _usable_cpus()))


@cache
def _usable_cpus() -> int:
    from joblib import cpu_count

    return cpu_count()


@contextmanager
def limited_threads(jobs: int | None) -> Iterator[None]:
    """Hold the libraries to the budget, whether they are loaded already or within the block."""
    budget = cpu_budget(jobs)
    with ExitStack() as undo:
        for name in THREAD_VARIABLES:
            undo.callback(_set_variable, name, os.environ.get(name))
            _set_variable(name, str(budget))
        undo.enter_context(threadpool_limits(budget))
        if cv2 := sys.modules.get("cv2"):
            undo.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(budget)
        if arrow := sys.modules.get("pyarrow"):
            undo.callback(arrow.set_cpu_count, arrow.cpu_count())
            arrow.set_cpu_count(budget)
        yield


def library_threads() -> int:
    """The budget of the enclosing `limited_threads`, for a library that must be told."""
    stated = os.environ.get(THREAD_VARIABLES[0], "")
    return int(stated) if stated.isdecimal() else cpu_budget(None)


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


class SameThread(Executor):
    """Runs work in the calling thread, since a helper thread would exceed a budget of one CPU."""

    def submit[T](
        self, function: Callable[..., T], /, *arguments: Any, **keywords: Any
    ) -> Future[T]:
        done: Future[T] = Future()
        done.set_result(function(*arguments, **keywords))
        return done

    def map[T](self, fn: Callable[..., T], *iterables: Iterable[Any], **_: Any) -> Iterator[T]:
        return map(fn, *iterables, strict=False)


@contextmanager
def thread_pool(jobs: int | None) -> Iterator[Executor]:
    """Yield one thread per CPU, for work that releases the GIL. BLAS adds none of its own."""
    pool = ThreadPoolExecutor(threads) if (threads := cpu_budget(jobs)) > 1 else SameThread()
    with threadpool_limits(1, user_api="blas"):
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def one_ahead[T](items: Iterator[T], jobs: int | None) -> Iterator[Iterator[T]]:
    """Yield an iterator whose next item is made on a thread while the present one is in use."""

    def prefetched() -> Iterator[T]:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item

    with ThreadPoolExecutor(1) as thread:
        yield prefetched() if cpu_budget(jobs) > 1 else items
