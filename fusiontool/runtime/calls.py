"""A piece of work that a thread, a process or a SLURM job can be given."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fusiontool.runtime.errors import FusiontoolError, describe
from fusiontool.runtime.parallel import limited_threads

Outcome = tuple[str, Any]
"""A call's name, and its value or the exception that it ended with."""


class Call(NamedTuple):
    """Work that takes about `seconds`. `run` gets the CPUs that it may use, and must pickle."""

    name: str
    run: Callable[[int], Any]
    is_done: Callable[[], bool]
    seconds: float


def attempt(name: str, run: Callable[[int], Any], cpus: int) -> Outcome:
    try:
        return name, run(cpus)
    except Exception as error:  # One call must not cost the others.
        return name, error


def attempt_alone(name: str, run: Callable[[int], Any], cpus: int) -> Outcome:
    """Attempt a call in a process of its own, from which only our own errors can be sent back."""
    with limited_threads(cpus):
        _, value = attempt(name, run, cpus)
    if isinstance(value, Exception) and not isinstance(value, FusiontoolError):
        value = FusiontoolError(f"{name} failed with {describe(value)}")
    return name, value
