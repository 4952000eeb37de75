"""Open HDF5 and netCDF-4 files, with errors that name the file."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401 (registers the usual compression filters)
import numpy as np

from fusiontool.runtime.errors import InputError

ROWS_PER_READ = 2**16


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


def take_rows(dataset: h5py.Dataset, rows: np.ndarray) -> np.ndarray:
    """Read the sorted `rows`, and little else. h5py's own indexing by a list is far slower."""
    runs = np.split(rows, np.flatnonzero(np.diff(rows // ROWS_PER_READ)) + 1) if len(rows) else []
    return np.concatenate([dataset[:0], *(dataset[r[0] : r[-1] + 1][r - r[0]] for r in runs)])


def ids_of_floats(ids: np.ndarray, owner: str) -> np.ndarray:
    """Refuse floats that are too coarse, and fractions such as 20181018.040, which lose a zero."""
    if not ((ids == np.round(ids)) & (np.spacing(np.abs(ids)) <= 1)).all():
        raise InputError(
            f"{owner} stores shot ids as {ids.dtype}, which loses digits. Use integers or text."
        )
    return ids.astype(np.int64).astype(str)


class Sink(io.FileIO):
    """Keeps a failed write from HDF5, which would crash over it later, and raises it at the end."""

    _failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        with self._noting_failure():
            while rest and not self._failure:
                rest = rest[super().write(rest) :]
        return size

    def truncate(self, size: int | None = None) -> int:
        with self._noting_failure():
            super().truncate(size)
        return size or 0

    def __exit__(self, *_: object) -> None:
        self.close()
        if self._failure:
            raise self._failure

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._failure = self._failure or error
