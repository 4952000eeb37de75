"""Read HDF5 and netCDF-4 files, with errors that name the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401 (registers the usual compression filters)
import numpy as np

from fusiontool.runtime.errors import InputError

SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_UNIT_WORDS = {"milliseconds": "ms", "msec": "ms", "microseconds": "us", "nanoseconds": "ns"}


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the HDF5 library's failures inside the block into an error about `path`."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        raise InputError(f"Cannot read {path} as HDF5: {error}.") from error


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open a file read-only and without a lock, which cluster file systems often refuse."""
    with reading(path):
        file = h5py.File(path, "r", locking=False)
    with file:
        yield file


def text_attribute(node: h5py.HLObject, name: str) -> str:
    """Return an attribute as text, or "" if there is none."""
    value = node.attrs.get(name, "")
    if isinstance(value, h5py.Empty):
        return ""
    value = np.ravel(value)[0]
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def seconds_per_unit(dataset: h5py.Dataset) -> float | None:
    """Return the factor to seconds that a dataset's `units` attribute states, if it does."""
    unit = text_attribute(dataset, "units").strip().lower()
    return SECONDS_PER_UNIT.get(_UNIT_WORDS.get(unit, unit))
