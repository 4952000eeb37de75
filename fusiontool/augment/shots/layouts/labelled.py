"""Read shots from Zarr and classic netCDF, whose arrays have named dimensions, through xarray."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.layouts.record import (
    COLUMN_REMEDY,
    ShotRecord,
    check_length,
    given_unit,
    in_seconds,
    is_shot_number,
    lazy_record,
    name_of_file,
    number_type,
    shot_ids,
)
from fusiontool.augment.shots.layouts.signals import is_clock_name
from fusiontool.augment.shots.shot import Trace
from fusiontool.runtime.coding import DEFAULT_FILLS, Coding
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.names import match_name
from fusiontool.runtime.units import stated_unit

# A second axis of up to this many names counts channels. Other arrays are profiles or images.
MOST_CHANNELS = 1000


def labelled_records(path: Path, config: DataConfig) -> Iterator[ShotRecord]:
    """The shots of a long table, of a group per shot, or the one shot that the file is."""
    try:
        with _open(path) as tree:
            for name, group in _shots(name_of_file(path), tree, config.shot_column):
                yield from _Reader(path, config).records(name, group)
    except KeyError as error:
        raise InputError(
            f"{path} has arrays whose dimensions have no names. Write it with xarray's to_zarr."
        ) from error
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error


def _shots(own: str, tree: xr.DataTree, shot_column: str) -> list[tuple[str, xr.DataTree]]:
    """The parts of a tree that each hold one shot or a long table, with their names."""
    axis = match_name(shot_column, map(str, tree.dims))
    if (
        axis
        and axis in tree.variables
        and any(axis in v.dims and v.ndim > 1 for v in tree.variables.values())
    ):
        ids = shot_ids(tree.variables[axis].values, own)
        return [(str(shot), tree.isel({axis: row}, drop=True)) for row, shot in enumerate(ids)]
    level = list(tree.children.values())
    # Below a shot's number, deeper numbers count diagnostics.
    while level and not is_shot_number(own) and not any(is_shot_number(str(g.name)) for g in level):
        level = [child for group in level for child in group.children.values()]
    return [(str(g.name), g) for g in level if is_shot_number(str(g.name))] or [(own, tree)]


def _open(path: Path) -> xr.DataTree:
    # `Coding` decodes all containers alike, and knows valid ranges, which xarray does not.
    raw: dict[str, Any] = {
        "mask_and_scale": False,
        "decode_times": False,
        "decode_timedelta": False,
    }
    if path.is_file():
        return xr.DataTree(xr.open_dataset(path, engine="scipy", **raw))
    with warnings.catch_warnings(action="ignore"):
        return xr.open_datatree(path, engine="zarr", create_default_indexes=False, **raw)


class _Reader:
    def __init__(self, path: Path, config: DataConfig) -> None:
        self._path, self._config = path, config

    def records(self, name: str, tree: xr.DataTree) -> Iterator[ShotRecord]:
        found, arrays = {}, tree.to_dataset().variables
        id_name = match_name(self._config.shot_column, map(str, arrays))
        for place, group in tree.subtree_with_keys:
            for key, clock, read in self._signals(group.to_dataset()):
                found[key if place == "." else f"{place}/{key}"] = clock, read
        if not found:
            raise InputError(
                f"{name} in {self._path} has no array along '{self._config.time_column}'. "
                f"{COLUMN_REMEDY}"
            )
        facts = {
            str(key): (
                self._numbers(array) if array.dtype.kind in "fiu" else array.values,
                _unit(array),
            )
            for key, array in arrays.items()
            if array.ndim == 0 or (array.ndim == 1 and array.dtype.kind not in "fiub")
        }
        signals = {key: read for key, (_, read) in found.items() if key != id_name}
        unit = _unit(next(iter(found.values()))[0])
        record = lazy_record(
            name, signals, {str(k): (v, "") for k, v in tree.attrs.items()} | facts, unit
        )
        unstated = tuple(key for key in signals if not self._clock_unit(key, found[key][0]))
        record = replace(record, unstated_clocks=unstated)
        if id_name and arrays[id_name].size > 1:
            return record.split(shot_ids(arrays[id_name].values, self._path))
        return iter([record])

    def _signals(self, group: xr.Dataset) -> Iterator[tuple[str, xr.Variable, Callable[[], Trace]]]:
        """Each signal's name, its clock, and a function that reads it."""
        arrays, time = {str(k): v for k, v in group.variables.items()}, self._config.time_column
        clocks = {n: v for n, v in arrays.items() if v.dims == (n,) and is_clock_name(n, time)}
        if (name := match_name(time, arrays)) and arrays[name].ndim == 1:
            clocks[name] = arrays[name]
        by_axis = {clock.dims[0]: clock for clock in clocks.values()}
        for name, array in arrays.items():
            axes = [axis for axis in array.dims if axis in by_axis]
            if name in clocks or len(axes) != 1 or array.dtype.kind not in "fiub":
                continue
            clock = by_axis[axes[0]]
            for key, values in _channels(name, array, axes[0], arrays).items():
                yield key, clock, partial(self._trace, key, clock, values)

    def _trace(self, name: str, clock: xr.Variable, values: xr.Variable) -> Trace:
        check_length(values.size, f"'{name}' in {self._path}")
        unit = self._clock_unit(name, clock)
        time = in_seconds(self._numbers(clock), unit, self._config, self._path)
        return Trace(time, self._numbers(values), _unit(values))

    def _clock_unit(self, name: str, clock: xr.Variable) -> str:
        return _unit(clock) or given_unit(name, self._config)

    def _numbers(self, array: xr.Variable) -> np.ndarray:
        coding = Coding.of(array.dtype, array.attrs, DEFAULT_FILLS.get(array.dtype.str[1:]))
        return coding.decode(np.ravel(array.values), number_type(_unit(array)))


def _unit(array: xr.Variable) -> str:
    return stated_unit(array.attrs)


def _channels(
    name: str, array: xr.Variable, time_axis: object, arrays: dict[str, xr.Variable]
) -> dict[str, xr.Variable]:
    """The array itself if it has only time, or its rows if these have names."""
    others = [str(axis) for axis in array.dims if axis != time_axis]
    if not others:
        return {name: array}
    names = arrays.get(others[0]) if len(others) == 1 else None
    if names is None or names.dtype.kind not in "OSTU" or names.size > MOST_CHANNELS:
        return {}
    rows = enumerate(np.array(names.values.tolist()).astype(str))
    return {f"{name}/{channel}": array.isel({others[0]: row}) for row, channel in rows}
