"""The errors that users see as a sentence instead of a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class FusiontoolError(Exception):
    """The run failed for a reason that the message explains."""

    exit_code = 1


class InputError(FusiontoolError):
    """The config or an input is at fault; the message names the file, shot or key."""

    exit_code = 2


class WriteError(FusiontoolError):
    """An output did not fit on its disk."""


def describe(error: Exception) -> str:
    """Return an error's message, after its type if the message may not explain itself."""
    is_explained = isinstance(error, FusiontoolError | OSError)
    return str(error) if is_explained else f"{type(error).__name__}: {error}"


def listing(names: Iterable[object], limit: int = 12) -> str:
    """Join names for a message, cutting a long list short."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest if texts else "none"


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, or else lists them."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    if nearest := get_close_matches(name.lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    return f"Available: {listing(by_lower_case.values())}."
