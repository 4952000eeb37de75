"""Long tables in disruption-py's netCDF layout: a row per shot and time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import h5py
import numpy as np

from fusiontool.augment.files.netcdf import text, variable
from fusiontool.augment.files.samples import has_passed, read_samples
from fusiontool.augment.models.drawing import Samples
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.augment.shots.simulate import SimulatedShot
from fusiontool.runtime.errors import InputError

# Above every tokamak's shot numbers. Each seed gets a range of its own.
FIRST_SYNTHETIC_SHOT, SHOTS_PER_SEED, SEEDS = 9 * 10**14, 10**8, 10**6
VALUES_PER_BLOCK = 2**21
LABELS = ("shot", "time", "time_until_disrupt", "phase", "class", "synthetic", "idx", "time_domain")

Columns = Mapping[str, np.ndarray]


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
    """Return each signal's name as a column. netCDF names cannot hold a slash."""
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
    rows = sum(_count_rows(samples[shots.name], shots) for shots in classes)
    first_shot = FIRST_SYNTHETIC_SHOT + seed % SEEDS * SHOTS_PER_SEED
    units = dict(zip(column_names(classes[0].signals), classes[0].units, strict=True))
    _write_rows(file, rows, _sample_rows(samples, classes, first_shot), units)


def _count_rows(group: h5py.Group, shots: ShotClass) -> int:
    fine = group["fine_time"][()] if "fine_time" in group else np.empty((len(group["start"]), 0))
    first, stop = _coarse_steps(shots, group["start"][()], group["end"][()], fine)
    return int(np.sum(stop - first) + np.isfinite(fine).sum())


def _coarse_steps(
    shots: ShotClass, start: np.ndarray, end: np.ndarray, fine_time: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's first step on the grid, and the step from which its fine rows take over."""
    # A row just before the first fine one would only repeat it.
    fine_start = np.fmin.reduce(fine_time, axis=1, initial=np.inf) - shots.step / 20
    first = np.searchsorted(shots.time, start)
    return first, np.searchsorted(shots.time, np.minimum(end, fine_start), "right").clip(min=first)


def _sample_rows(file: h5py.File, classes: Sequence[ShotClass], shot: int) -> Iterator[Columns]:
    has_domains = not all(np.isnan(shots.flat_tops).all() for shots in classes)
    for number, shots in enumerate(classes):
        group = file[shots.name]
        size = max(VALUES_PER_BLOCK // (shots.values[0].size + shots.fine.values[0].size), 1)
        for first in range(0, len(group["samples"]), size):
            rows = np.s_[first : first + size]
            samples, start = read_samples(group, rows), group["start"][rows]
            if "table_samples" in group:
                samples = samples._replace(values=group["table_samples"][rows])
            sample, time, values = _rows_of(shots, samples, start, group["end"][rows])
            onset, domain = samples.onsets[sample], samples.flat_tops[sample].T
            columns = {
                "shot": shot + sample,
                "time": np.round(time - time[np.searchsorted(sample, sample)], 12),
                **dict(zip(column_names(shots.signals), values.T, strict=True)),
                "time_until_disrupt": np.round(samples.disruptions[sample] - time, 9),
                "phase": np.where(np.isnan(onset), np.nan, has_passed(time, onset, shots.step)),
                "class": np.full(len(time), number, np.int16),
                "synthetic": np.ones(len(time), np.int8),
            }
            if has_domains:
                codes = 1 + has_passed(time, domain, shots.step).sum(axis=0)
                columns["time_domain"] = np.where(np.isnan(domain[0]), np.nan, codes)
            yield columns
            shot += len(start)


def _rows_of(
    shots: ShotClass, samples: Samples, start: np.ndarray, end: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's sample, time and values: on the grid, and then at the fine times."""
    first, stop = _coarse_steps(shots, start, end, samples.fine_time)
    steps = np.arange(len(shots.time))
    coarse = np.where((steps >= first[:, None]) & (steps < stop[:, None]), shots.time, np.nan)
    time = np.hstack([coarse, samples.fine_time])
    is_row = np.isfinite(time)
    values = np.concatenate([samples.values, samples.fine_values], axis=1)
    return np.nonzero(is_row)[0], time[is_row], values[is_row]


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
