"""Progress on stderr: a bar on a terminal, plain lines in a batch log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("fusiontool")

SECONDS_BETWEEN_LINES = 10

_IS_HIDDEN = ContextVar("is hidden", default=False)

Advance = Callable[[int], None]


@contextmanager
def progress(description: str, total: int) -> Iterator[Advance]:
    """Yield a function to call with each amount of work done."""
    if _IS_HIDDEN.get():
        yield lambda _: None
        return
    with (_bar if sys.stderr.isatty() else _lines)(description, total) as advance:
        yield advance


@contextmanager
def without_progress() -> Iterator[None]:
    """Hide progress in a worker, whose bars would garble its parent's."""
    token = _IS_HIDDEN.set(True)
    try:
        yield
    finally:
        _IS_HIDDEN.reset(token)


@contextmanager
def _bar(description: str, total: int) -> Iterator[Advance]:
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with bars.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        yield lambda amount: bar.advance(task, amount)


@contextmanager
def _lines(description: str, total: int) -> Iterator[Advance]:
    started = last_line = time.monotonic()
    done = 0

    def advance(amount: int) -> None:
        nonlocal done, last_line
        done += amount
        now = time.monotonic()
        if done >= total or now - last_line >= SECONDS_BETWEEN_LINES:
            log.info("%s: %d/%d in %.1f s", description, done, total, now - started)
            last_line = now

    yield advance
