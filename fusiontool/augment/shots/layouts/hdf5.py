"""Read shots from HDF5 and netCDF: a long table, one shot, or a group per shot at any depth."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fusiontool.augment.config import DataConfig
from fusiontool.augment.shots.columns import Needs
from fusiontool.augment.shots.layouts.imas import imas_record, is_imas
from fusiontool.augment.shots.layouts.record import (
    COLUMN_REMEDY,
    ShotRecord,
    as_words,
    check_length,
    fact_as_trace,
    given_unit,
    in_seconds,
    is_shot_number,
    name_of_file,
    number_type,
    shot_ids,
)
from fusiontool.augment.shots.layouts.signals import (
    all_signals,
    is_column,
    lone_signal,
    own_signals,
    unit_of,
)
from fusiontool.augment.shots.shot import Trace
from fusiontool.runtime.coding import Coding
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.hdf5 import member, require_sources, take_rows
from fusiontool.runtime.names import match_name


def hdf5_records(
    path: Path, file: h5py.File, config: DataConfig, needs: Needs
) -> Iterator[ShotRecord]:
    if is_imas(file):
        yield imas_record(path, file)
        return
    groups = list(_shot_groups(path, name_of_file(path), file, config, needs))
    if not groups:
        raise InputError(
            f"{path} has no '{config.time_column}' dataset, at the top or in a group per shot, "
            f"among {listing(file)}. {COLUMN_REMEDY}"
        )
    for name, group in groups:
        if "pandas_type" in group.attrs:
            from fusiontool.augment.shots.layouts.tables import pandas_records

            yield from pandas_records(path, name, group, config, needs)
        else:
            yield from _group_records(path, name, group, config, needs)


def _shot_groups(
    path: Path, own: str, group: h5py.Group, config: DataConfig, needs: Needs
) -> Iterator[tuple[str, h5py.Group]]:
    """The groups that each hold one shot or a table of shots, with their names.

    `own` is the group's. One in a linked file does not know the name of the link.
    """
    if "pandas_type" in group.attrs or _is_jddb(group):
        yield own, group
        return
    # Of thousands of groups, only the wanted ones are opened.
    names = [name for shot in needs.shots for name in (shot, f"df_{shot}") if name in group]
    if not names and _holds_one_shot(own, group, config.time_column):
        yield own, group
        return
    if not names or len(names) < len(needs.shots):
        names += [name for name in group if not names or not is_shot_number(name)]
    found = False
    for name in dict.fromkeys(names):
        if isinstance(child := member(group, name), h5py.Group):
            for shot in _shot_groups(path, name, child, config, needs):
                found = True
                yield shot
    if not found and own != name_of_file(path) and is_shot_number(own):
        raise InputError(
            f"Shot {own} in {path} has no '{config.time_column}' dataset. {COLUMN_REMEDY}"
        )


def _holds_one_shot(own: str, group: h5py.Group, time: str) -> bool:
    """Whether a group holds one shot.

    Under a shot's number, subgroups are signals or diagnostics. Elsewhere they may be shots.
    """
    if own_signals(group, time):
        return True
    children = {name: node for name, node in group.items() if isinstance(node, h5py.Group)}
    if any(is_shot_number(name) or "pandas_type" in node.attrs for name, node in children.items()):
        return False
    if is_shot_number(own):
        return bool(all_signals(group, time))
    lone = [name for name, child in children.items() if lone_signal(child, time)]
    return any(not name[-1].isdigit() for name in lone)


def _is_jddb(group: h5py.Group) -> bool:
    """Whether a group has the layout of J-TEXT's disruption database, JDDB."""
    data = group.get("data")
    return isinstance(data, h5py.Group) and any("SampleRate" in data[tag].attrs for tag in data)


def _group_records(
    path: Path, name: str, group: h5py.Group, config: DataConfig, needs: Needs
) -> Iterator[ShotRecord]:
    id_name = match_name(config.shot_column, group)
    if id_name is None or not is_column(group[id_name]) or group[id_name].size == 1:
        yield _GroupReader(path, name, group, config, None).record()
        return
    ids = shot_ids(_readable(path, group[id_name])[()], path)
    rows = None
    if needs.shots:
        is_text = ids.dtype.kind == "U"
        wanted = list(needs.shots) if is_text else [int(s) for s in needs.shots if s.isdecimal()]
        rows = np.flatnonzero(np.isin(ids, wanted))
    reader = _GroupReader(path, name, group, config, rows, id_name)
    yield from reader.record().split(ids if rows is None else ids[rows])


def _readable(path: Path, dataset: h5py.Dataset) -> h5py.Dataset:
    check_length(dataset.size, f"{dataset.name} in {path}")
    require_sources(dataset)
    return dataset


class _GroupReader:
    """Reads a shot's group, or some `rows` of a long table whose ids are in `id_name`."""

    def __init__(
        self,
        path: Path,
        name: str,
        group: h5py.Group,
        config: DataConfig,
        rows: np.ndarray | None,
        id_name: str | None = None,
    ) -> None:
        self._path, self._config, self._rows = path, config, rows
        self._name, self._length = name, group[id_name].size if id_name else None
        self._signals = all_signals(group["data"] if _is_jddb(group) else group, config.time_column)
        self._signals.pop(id_name or "", None)
        self._times, self._unit_of = cache(self._read_times), cache(unit_of)
        holders = [group, *([group["meta"]] if isinstance(group.get("meta"), h5py.Group) else [])]
        self._holders = {name: each for each in holders for name in (*each.attrs, *each)}

    def record(self) -> ShotRecord:
        # A profile's radii, say, are read only if they are asked for.
        signals = [name for name, signal in self._signals.items() if signal.fits_its_clock]
        facts = [name for name in {**self._holders, **self._signals} if name not in signals]
        disruption = None
        if {"IsDisrupt", "DownTime"} <= set(facts):
            disrupts = self._words("IsDisrupt")[0].lower() in ("true", "1", "1.0", "yes")
            times = self._read("DownTime").values
            disruption = float(times[0]) if disrupts and len(times) else None
        clocks = (s.clock for s in self._signals.values() if s.clock is not None)
        unit, is_sparse = next(map(unit_of, clocks), ""), self._length is None
        unstated = tuple(name for name in signals if self._clock_unit(name) == "")
        return ShotRecord(
            self._name,
            signals,
            facts,
            self._read,
            self._words,
            time_unit=unit,
            disruption_time=disruption,
            is_sparse=is_sparse,
            unstated_clocks=unstated,
        )

    def _clock_unit(self, name: str) -> str:
        """The unit of a signal's times: what the file states, or else `data.clock_units`."""
        if (clock := self._signals[name].clock) is None:
            return "s"
        return self._unit_of(clock) or given_unit(name, self._config)

    def _read(self, name: str) -> Trace:
        if name not in self._signals:
            return self._read_fact(name)
        values, clock = self._signals[name]
        _readable(self._path, values)
        lengths = {values.size, values.size if clock is None else clock.size}
        if len(lengths | {self._length or values.size}) > 1:
            raise InputError(
                f"Signal '{name}' of {self._name} in {self._path} has {values.size} values for "
                f"{(clock if clock is not None else values).size} times"
                + (f" and {self._length} shot ids." if self._length else ".")
            )
        unit = self._clock_unit(name)
        time = self._sampled_times(name, values) if clock is None else self._times(clock, unit)
        return Trace(time, self._numbers(values), unit_of(values))

    def _read_fact(self, name: str) -> Trace:
        node, fact = self._holders[name].get(name), self._fact(name)
        unit = "" if node is None else unit_of(node)
        if isinstance(node, h5py.Dataset) and node.dtype.kind in "fiu":
            fact = Coding.of_dataset(node).decode(np.ravel(fact), number_type(unit))
        return fact_as_trace(fact, unit, f"'{name}' of {self._name} in {self._path}")

    def _words(self, name: str) -> np.ndarray:
        words = as_words(self._read(name).values if name in self._signals else self._fact(name))
        is_per_row = name not in self._signals and len(words) == self._length
        return words[self._rows] if is_per_row and self._rows is not None else words

    def _fact(self, name: str) -> Any:
        holder = self._holders[name]
        node = holder.get(name)
        return node[()] if isinstance(node, h5py.Dataset) else holder.attrs.get(name, "")

    def _read_times(self, clock: h5py.Dataset, unit: str) -> np.ndarray:
        return in_seconds(self._numbers(clock), unit, self._config, self._path)

    def _sampled_times(self, name: str, values: h5py.Dataset) -> np.ndarray:
        attributes = values.attrs
        # JDDB keeps uneven times in `Dim`, and then gives a rate of 1.
        if np.size(stated := attributes.get("Dim", ())) == values.size:
            return np.ravel(stated).astype(float)
        if np.size(stated) > 1:
            raise InputError(
                f"Signal '{name}' in {self._path} has {values.size} values for {np.size(stated)} "
                "times in its Dim."
            )
        rate, start = (np.ravel(attributes.get(k, np.nan))[0] for k in ("SampleRate", "StartTime"))
        if not (rate > 0 and np.isfinite(start)):
            raise InputError(f"Signal '{name}' in {self._path} lacks a SampleRate or a StartTime.")
        return float(start) + np.arange(values.size) / float(rate)

    def _numbers(self, dataset: h5py.Dataset) -> np.ndarray:
        _readable(self._path, dataset)
        if self._rows is not None and dataset.ndim == 1:
            stored = take_rows(dataset, self._rows)
        else:
            stored = dataset[()].ravel()[slice(None) if self._rows is None else self._rows]
        coding = Coding.of_dataset(dataset, dataset.fillvalue or None)
        return coding.decode(stored, number_type(self._unit_of(dataset)))
