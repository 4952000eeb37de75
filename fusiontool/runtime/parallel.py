"""The CPU budget, and the threads that spend it."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")


def cpu_budget(jobs: int | None) -> int:
    """Return `jobs`, or the number of CPUs that this process may run on."""
    if jobs is not None:
        return jobs
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def thread_pool(jobs: int | None) -> Iterator[Executor]:
    """Yield one thread per CPU, for work that releases the GIL. BLAS adds none of its own."""
    pool = ThreadPoolExecutor(cpu_budget(jobs))
    with threadpool_limits(1, user_api="blas"):
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def one_ahead(items: Iterator[T]) -> Iterator[Iterator[T]]:
    """Yield an iterator whose next item is made on a thread while the present one is in use."""

    def prefetched() -> Iterator[T]:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item

    with ThreadPoolExecutor(1) as thread:
        yield prefetched()
