"""Find the files that hold a config's shots."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import numpy as np

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.columns import SHOT_COLUMNS
from fusiontool.augment.shots.layouts.imas import MASTER
from fusiontool.augment.shots.layouts.record import is_shot_number, name_of_file
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.formats import is_store, plain_name
from fusiontool.runtime.hdf5 import linked_files
from fusiontool.runtime.inputs import entries, matches
from fusiontool.runtime.progress import log

TABLES = (".csv", ".tsv", ".xlsx", ".parquet")
SUFFIXES = (".h5", ".hdf5", ".hdf", ".nc", ".cdf", ".zarr", *TABLES)
LARGEST_SIDE_TABLE = 2**20
# JDDB's folders, such as 10500XX.
RANGE_OF_SHOTS = r"\d+X+"


def shot_files(config: DataConfig, wanted: Collection[str], skip: Collection[Path]) -> list[Path]:
    """List the data files. If each `wanted` shot has a file of its name, only those count.

    Folders and globs pass over `skip`.
    """
    if not config.path:
        raise InputError("'data.path' is missing: it names the input files.")
    found = (path for pattern in config.path for path in _files_at(pattern, config, skip))
    names = {path: name_of_file(path) for path in found}
    if wanted and set(wanted) <= set(names.values()):
        return [path for path in names if names[path] in wanted]
    return list(names)


def _files_at(pattern: Path, config: DataConfig, skip: Collection[Path]) -> list[Path]:
    if _is_one_file(pattern):
        return [pattern]
    if pattern.is_dir():
        if found := _files_in(pattern, config, skip):
            return found
        raise InputError(f"data.path: the folder {pattern} holds no {listing(SUFFIXES)} file.")
    paths = [path for path in matches(pattern) if path not in skip]
    if found := _without_companions(list(filter(_is_one_file, paths)), config):
        return found
    if found := [each for path in paths if path.is_dir() for each in _files_in(path, config, skip)]:
        return found
    raise InputError(f"data.path: no file found at {pattern}.")


def _is_one_file(path: Path) -> bool:
    return path.is_file() or is_store(path)


def _files_in(folder: Path, config: DataConfig, skip: Collection[Path]) -> list[Path]:
    """A folder's shot files. Only if it has none do all its subfolders count."""
    paths = [p for p in entries(folder) if p not in skip]
    own = [p for p in paths if plain_name(p).suffix.lower() in SUFFIXES and _is_one_file(p)]
    folders = [p for p in paths if p.is_dir(follow_symlinks=False) and p not in own]
    # Beside other files, a workbook or a packed file is as a rule their source or their copy.
    own = [path for path in own if plain_name(path) == path or plain_name(path) not in own]
    own = _without_companions(own, config, are_all=not folders)
    others = {path.stem for path in own if path.suffix.lower() != ".xlsx"}
    if others:
        own = [
            p
            for p in own
            if p.suffix.lower() != ".xlsx" or (is_shot_number(p.stem) and p.stem not in others)
        ]
    folders = [path for path in folders if not own or re.fullmatch(RANGE_OF_SHOTS, path.name)]
    return own + [path for each in folders for path in _files_in(each, config, skip)]


def _without_companions(paths: list[Path], config: DataConfig, are_all: bool = True) -> list[Path]:
    """Leave out side tables, and the files that an IMAS master file links to."""
    if len(paths) == 1 and are_all:
        return paths
    linked = {each for path in paths if path.name == MASTER for each in linked_files(path)}
    paths = [path for path in paths if not linked or path.resolve() not in linked]
    if side := [path for path in paths if _is_side_table(path, config)]:
        log.info("Passed over %s, with only one row per shot.", listing(side))
    return [path for path in paths if path not in side]


def _is_side_table(path: Path, config: DataConfig) -> bool:
    name = plain_name(path)
    if name.suffix.lower() not in TABLES or is_shot_number(name.stem) or not path.is_file():
        return False
    if path.stat().st_size > LARGEST_SIDE_TABLE:
        return False
    from fusiontool.runtime.tables.read import open_table

    id_names = (config.shot_column, *SHOT_COLUMNS)
    with suppress(InputError), open_table(path, [id_names]) as file:
        column = file.header.find(id_names)
        ids = file.read([column], None).ids(column)
        # A column `id` may also count one shot's rows.
        has_time = file.header.match(config.time_column) and column.lower() == "id"
        return len(np.unique(ids)) == len(ids) and not has_time
    return False
