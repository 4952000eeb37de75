"""The one way in which this package compiles a function."""

from collections.abc import Callable
from typing import Any

import numba

# Fused multiply-add only: reordering sums would cost the filter its accuracy.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}


def compiled[FunctionT: Callable[..., Any]](function: FunctionT) -> FunctionT:
    """Compile with numba, releasing the GIL and caching wherever a cache can be written."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return numba.njit(**_OPTIONS)(function)
