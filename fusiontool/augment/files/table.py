"""Long tables in disruption-py's netCDF layout: a row per shot and time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import h5py
import numpy as np

from fusiontool.augment.files.netcdf import text, variable
from fusiontool.augment.files.samples import read_samples
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.augment.shots.simulate import SimulatedShot
from fusiontool.runtime.errors import InputError

# Above every tokamak's shot numbers. Each seed gets a range of its own.
FIRST_SYNTHETIC_SHOT, SHOTS_PER_SEED, SEEDS = 9 * 10**14, 10**8, 10**6
VALUES_PER_BLOCK = 2**21
LABELS = ("shot", "time", "time_until_disrupt", "phase", "class", "synthetic", "idx")

Columns = Mapping[str, np.ndarray]


def write_simulated(file: h5py.File, shots: Sequence[SimulatedShot], units: Mapping[str, str]) -> None:
    """Interleave the shots by time, as in real tables."""
    columns = {
        name: np.concatenate([shot.columns[name] for shot in shots]).astype(np.float32)
        for name in shots[0].columns
    }
    columns["shot"] = np.concatenate([[shot.number] * len(shot.columns["time"]) for shot in shots])
    order = np.argsort(columns["time"], kind="stable")
    file.attrs["source"] = "simulated"
    _write_rows(file, len(order), [{name: v[order] for name, v in columns.items()}], units)


def column_names(signals: Sequence[str]) -> list[str]:
    """netCDF names cannot hold a slash."""
    names = [signal.replace("/", "_") for signal in signals]
    for signal, name in zip(signals, names, strict=True):
        if name in LABELS or names.count(name) > 1:
            raise InputError(f"sample.format: the table has another column named like '{signal}'.")
    return names


def write_sample_table(
    file: h5py.File, samples: h5py.File, classes: Sequence[ShotClass], seed: int
) -> None:
    """Copy `samples` into rows. Times count from each sample's start."""
    file.attrs["classes"] = text([shots.name for shots in classes])
    file.attrs["fitted_on"] = text([shot for shots in classes for shot in shots.shots])
    starts = [np.searchsorted(shots.time, samples[shots.name]["start"]) for shots in classes]
    rows = sum(
        np.sum(len(shots.time) - first) for shots, first in zip(classes, starts, strict=True)
    )
    first_shot = FIRST_SYNTHETIC_SHOT + seed % SEEDS * SHOTS_PER_SEED
    units = dict(zip(column_names(classes[0].signals), classes[0].units, strict=True))
    _write_rows(file, rows, _sample_rows(samples, classes, first_shot), units)


def _sample_rows(file: h5py.File, classes: Sequence[ShotClass], shot: int) -> Iterator[Columns]:
    for number, shots in enumerate(classes):
        group, size = file[shots.name], max(VALUES_PER_BLOCK // shots.values[0].size, 1)
        for first in range(0, len(group["samples"]), size):
            values, starts, onsets = read_samples(group, np.s_[first : first + size])
            sample, step = np.nonzero(np.arange(len(shots.time)) >= starts[:, None])
            yield {
                "shot": shot + sample,
                "time": np.round((step - starts[sample]) * shots.step, 12),
                **dict(zip(column_names(shots.signals), values[sample, step].T, strict=True)),
                "time_until_disrupt": shots.time_until_disrupt[step],
                "phase": np.where(np.isnan(onsets[sample]), np.nan, step >= onsets[sample]),
                "class": np.full(len(step), number, np.int16),
                "synthetic": np.ones(len(step), np.int8),
            }
            shot += len(values)


def _write_rows(
    file: h5py.File, rows: int, blocks: Iterable[Columns], units: Mapping[str, str]
) -> None:
    index = file.create_dataset("idx", (rows,), np.int64)
    index.make_scale("idx")
    units, written = {**units, "time": "s", "time_until_disrupt": "s"}, 0
    for block in blocks:
        place = np.s_[written : (written := written + len(block["shot"]))]
        index[place] = np.arange(place.start, place.stop)
        for name, values in block.items():
            if name not in file:
                attributes = variable(file, name, ("idx",), values.dtype.type).attrs
                attributes.update({} if name in LABELS[:2] else {"coordinates": "shot time"})
                attributes.update({"units": units[name]} if units.get(name) else {})
            file[name][place] = values
