"""Find the input files that a config names."""

import glob
from collections.abc import Collection, Iterable
from pathlib import Path

from fusiontool.runtime.errors import InputError, listing


def find_files(patterns: Iterable[Path], suffixes: Collection[str], key: str) -> list[Path]:
    """Expand files, folders and globs into a list of files without repeats.

    Folders yield their files with one of `suffixes`. `key` is the config key that errors name.
    """
    files: list[Path] = []
    for pattern in patterns:
        if pattern.is_file():
            files.append(pattern)
        elif found := files_at(pattern, suffixes):
            files += found
        elif pattern.is_dir():
            raise InputError(f"{key}: the folder {pattern} holds no {listing(suffixes)} file.")
        else:
            raise InputError(f"{key}: no file found at {pattern}.")
    if not files:
        raise InputError(f"'{key}' is missing: it names the input files.")
    return list(dict.fromkeys(files))


def entries(folder: Path) -> list[Path]:
    """A folder's files and folders, but for hidden ones and the lock files of open workbooks."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))


def matches(pattern: Path) -> list[Path]:
    # Brackets in the name of an existing folder are not a pattern.
    root = next(parent for parent in pattern.parents if parent.is_dir())
    found = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    return sorted(root / match for match in found if not Path(match).name.startswith("."))


def files_at(pattern: Path, suffixes: Collection[str]) -> list[Path]:
    if pattern.is_file():
        return [pattern]
    if pattern.is_dir():
        return [p for p in entries(pattern) if p.suffix.lower() in suffixes and p.is_file()]
    return [path for path in matches(pattern) if path.is_file()]
