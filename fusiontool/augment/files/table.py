"""Long tables in disruption-py's netCDF layout: a row per shot and time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import h5py
import numpy as np

from fusiontool.augment.config import stored_name
from fusiontool.augment.files.netcdf import group_of, text, variable
from fusiontool.augment.files.samples import read_samples
from fusiontool.augment.rows import Columns, as_rows, coarse_steps, first_shot, has_domains
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.augment.shots.simulate import SimulatedShot
from fusiontool.runtime.errors import InputError

VALUES_PER_BLOCK = 2**21
LABELS: tuple[str, ...] = (
    "shot",
    "time",
    "time_until_disrupt",
    "phase",
    "class",
    "synthetic",
    "idx",
)
LABELS += ("time_domain", "extrapolated")
# By this name netCDF knows a dimension without a coordinate, as disruption-py's `idx` is.
NO_COORDINATE = "This is a netCDF dimension but not a netCDF variable.{:10d}"


def write_simulated(
    file: h5py.File, shots: Sequence[SimulatedShot], units: Mapping[str, str]
) -> None:
    """Write simulated shots, with their rows interleaved by time as in real tables."""
    columns = {
        name: np.concatenate([shot.columns[name] for shot in shots]).astype(np.float32)
        for name in shots[0].columns
    }
    columns["shot"] = np.concatenate([[shot.number] * len(shot.columns["time"]) for shot in shots])
    order = np.argsort(columns["time"], kind="stable")
    file.attrs["source"] = "simulated"
    _write_rows(file, len(order), [{name: v[order] for name, v in columns.items()}], units)


def column_names(signals: Sequence[str]) -> list[str]:
    """Return each signal's name as a column."""
    names = list(map(stored_name, signals))
    for signal, name in zip(signals, names, strict=True):
        if name in LABELS or names.count(name) > 1:
            raise InputError(f"sample.format: the table has another column named like '{signal}'.")
    return names


def write_sample_table(
    file: h5py.File, samples: h5py.File, classes: Sequence[ShotClass], origin: str
) -> None:
    """Copy `samples` into rows. Shot ids depend on their `origin`."""
    file.attrs["classes"] = text([shots.name for shots in classes])
    file.attrs["fitted_on"] = text([shot for shots in classes for shot in shots.shots])
    rows = sum(_count_rows(group_of(samples, shots.name), shots) for shots in classes)
    units = dict(zip(column_names(classes[0].signals), classes[0].units, strict=True))
    _write_rows(file, rows, _sample_rows(samples, classes, first_shot(origin)), units)


def _count_rows(group: h5py.Group, shots: ShotClass) -> int:
    fine = group["fine_time"][()] if "fine_time" in group else np.empty((len(group["start"]), 0))
    first, stop = coarse_steps(shots, group["start"][()], group["end"][()], fine)
    return int(np.sum(stop - first) + np.isfinite(fine).sum())


def _sample_rows(file: h5py.File, classes: Sequence[ShotClass], shot: int) -> Iterator[Columns]:
    for number, shots in enumerate(classes):
        group = group_of(file, shots.name)
        size = max(VALUES_PER_BLOCK // (shots.values[0].size + shots.fine.values[0].size), 1)
        for first in range(0, len(group["samples"]), size):
            samples = read_samples(group, some := np.s_[first : first + size])
            if "table_samples" in group:
                samples = samples._replace(table_values=group["table_samples"][some])
            values, labels = as_rows(shots, samples, has_domains(classes))
            keys = {"shot": shot + labels.pop("shot"), "time": labels.pop("time")}
            signals = dict(zip(column_names(shots.signals), values.T, strict=True))
            yield keys | signals | labels | {"class": np.full(len(values), number, np.int16)}
            shot += len(samples.values)


def _write_rows(
    file: h5py.File, rows: int, blocks: Iterable[Columns], units: Mapping[str, str]
) -> None:
    file.create_dataset("idx", (rows,), np.float32).make_scale(NO_COORDINATE.format(rows))
    units, written = {**units, "time": "s", "time_until_disrupt": "s"}, 0
    for block in blocks:
        place = np.s_[written : (written := written + len(block["shot"]))]
        for name, values in block.items():
            if name not in file:
                attributes = variable(file, name, ("idx",), values.dtype.type).attrs
                attributes.update({} if name in LABELS[:2] else {"coordinates": "shot time"})
                attributes.update({"units": units[name]} if units.get(name) else {})
            file[name][place] = values
