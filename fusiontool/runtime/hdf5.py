"""Open HDF5 and netCDF-4 files, with errors that name the file."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import hdf5plugin
import numpy as np

from fusiontool.runtime.errors import InputError
from fusiontool.runtime.formats import refuse_known_format
from fusiontool.runtime.inputs import matches

ROWS_PER_READ = 2**16
SIGNATURE = b"\x89HDF\r\n\x1a\n"
WRITER_MARK, SWMR_MARK = 1, 4

# Once netCDF4 is imported, HDF5 finds that library's compression filters first, and they fail here.
hdf5plugin.register(force=True)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the HDF5 library's failures inside the block into an error about `path`."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        raise InputError(f"Cannot read {path} as HDF5: {error}.") from error


@contextmanager
def open_hdf5(path: Path, swmr: bool = False) -> Iterator[h5py.File]:
    """Open a file read-only and without a lock, which cluster file systems often refuse."""
    with reading(path):
        try:
            file = h5py.File(path, "r", swmr=swmr, locking=False)
        except OSError:
            refuse_known_format(path, "HDF5")
            raise
    with file:
        yield file


def is_open_for_writing(path: Path, swmr: bool = False) -> bool:
    """Whether a writer, or one in `swmr` mode, has marked the file. One that dies leaves it so."""
    with suppress(OSError), path.open("rb", buffering=0) as file:
        return bool((writer_marks(file) or 0) & (SWMR_MARK if swmr else WRITER_MARK))
    return False


def writer_marks(file: BinaryIO) -> int | None:
    """The flags in the superblock, which may follow a user block. Older formats have none."""
    for start in (0, *(512 << power for power in range(16))):
        file.seek(start)
        if (block := file.read(12)).startswith(SIGNATURE) and len(block) == 12:
            version, flags = block[8], block[11]
            return flags if version >= 3 else None
    return None


@contextmanager
def create_hdf5(path: Path, mode: str = "w") -> Iterator[h5py.File]:
    """Create a file, or with the mode `r+` add to one."""
    with _Sink(path, f"{mode[0]}+") as sink, h5py.File(sink, mode, track_order=True) as file:
        yield file


def linked_files(path: Path) -> list[Path]:
    """The files that an HDF5 file's external links, virtual and external datasets refer to."""
    names: set[str] = set()

    def note(name: bytes, link: h5py.h5l.LinkInfo) -> None:
        if link.type == h5py.h5l.TYPE_EXTERNAL:
            names.add(file.id.links.get_val(name)[0].decode())
        # The low-level calls take a fifth of the time, and a shot may have thousands of signals.
        elif link.type == h5py.h5l.TYPE_HARD and isinstance(
            node := h5py.h5o.open(file.id, name), h5py.h5d.DatasetID
        ):
            layout = node.get_create_plist()
            external = map(layout.get_external, range(layout.get_external_count()))
            names.update(name.decode() for name, _, _ in external)
            if layout.get_layout() == h5py.h5d.VIRTUAL:
                names.update(map(layout.get_virtual_filename, range(layout.get_virtual_count())))

    # A file that is no HDF5 has no links, and a damaged one is for its reader to report.
    with suppress(InputError, KeyError, SystemError), open_hdf5(path) as file, reading(path):
        file.id.links.visit(note, info=True)
    # HDF5 also looks beside the file for what has moved, and `%b` stands for any number.
    places = [path.parent / re.sub("%b", "*", name) for name in sorted(names - {"."})]
    found = (matches(place) or matches(path.parent / place.name) or [place] for place in places)
    return [each.resolve() for some in found for each in some]


def member(group: h5py.Group, name: str) -> h5py.HLObject | None:
    """Like `group.get`, which would pass over a link to a missing file in silence."""
    node = group.get(name)
    if node is None and isinstance(link := group.get(name, getlink=True), h5py.ExternalLink):
        raise InputError(
            f"'{name}' in {group.file.filename} links to {link.path} in {link.filename}, which is "
            "missing."
        )
    return node


def nodes(file: h5py.File) -> Iterator[tuple[str, h5py.HLObject | None]]:
    """Each group and dataset once, also in linked files. A link that leads nowhere gives None."""
    groups, seen = [("", file)], {file.id}
    for prefix, group in groups:
        for name, node in group.items():
            is_alias = isinstance(group.get(name, getlink=True), h5py.SoftLink)
            if not is_alias and (node is None or node.id not in seen):
                seen |= set() if node is None else {node.id}
                groups += [(f"{prefix}{name}/", node)] * isinstance(node, h5py.Group)
                yield prefix + name, node


def require_sources(dataset: h5py.Dataset) -> None:
    """Refuse a virtual dataset that lacks a source, whose part HDF5 would read as zeros."""
    if not dataset.is_virtual:
        return
    path, layout = Path(dataset.file.filename), dataset.id.get_create_plist()
    sources = range(layout.get_virtual_count())
    for name, key in {
        (layout.get_virtual_filename(k), layout.get_virtual_dsetname(k)) for k in sources
    }:
        # A name with `%b` stands for as many sources as there are.
        if "%b" in name + key:
            continue
        # The places in which HDF5 looks.
        places = [path] if name == "." else [path.parent / name, path.parent / Path(name).name]
        source = None
        if place := next(filter(Path.is_file, [*places, Path(name)]), None):
            with open_hdf5(place) as file:
                if isinstance(source := file.get(key), h5py.Dataset) and source != dataset:
                    require_sources(source)
        if source is None:
            raise InputError(f"{dataset.name} in {path} needs {key} in {name}, which is missing.")


def has_plain_type(dataset: h5py.Dataset) -> bool:
    """Whether its bytes are as NumPy's. Only HDF5 converts an integer of 12 bits within 16."""
    return bool(dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype))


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
    """Return shot ids as text. Refuses floats that are too coarse, or fractions that lose a 0."""
    if not ((ids == np.round(ids)) & (np.spacing(np.abs(ids)) <= 1)).all():
        raise InputError(
            f"{owner} stores shot ids as {ids.dtype}, which loses digits. Use integers or text."
        )
    return ids.astype(np.int64).astype(str)


class _Sink(io.FileIO):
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
