"""The HDF5 files of the augment stages. xarray opens each class's group."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import h5py
import numpy as np

from fusiontool.augment.models.published import PublishedModel
from fusiontool.augment.shots.prepare import ShotClass
from fusiontool.augment.shots.simulate import SIGNAL_UNITS, SimulatedShot
from fusiontool.augment.statespace.filtering import Hyperparameters

BAND_COVERAGE = 0.95


class FittedClass(NamedTuple):
    shots: ShotClass
    model: PublishedModel


def write_model(file: h5py.File, fitted: Sequence[FittedClass]) -> None:
    file.attrs["classes"] = _text([shots.name for shots, _ in fitted])
    for shots, model in fitted:
        group = _class_group(file, shots)
        _coordinate(group, "shot", _text(shots.shots))
        _variable(group, "shots", ("shot", "time", "signal"), shots.values)
        _variable(group, "onset", ("shot",), shots.onsets)
        lower, upper = model.band(BAND_COVERAGE)
        curves = {"mean": model.mean, "lower": lower, "upper": upper}
        for name, values in {**curves, "derivative": model.slope / shots.step}.items():
            _variable(group, name, ("time", "signal"), values)
        table = np.array(model.hyperparameters) * [shots.step, 1, 1, 1]
        for name, values in zip(Hyperparameters._fields, table.T, strict=True):
            _variable(group, name, ("signal",), values)
        group["length"].attrs["units"] = "s"
        group.attrs["kernel_order"] = model.order


def read_model(file: h5py.File) -> list[FittedClass]:
    fitted = []
    for name in file.attrs["classes"]:
        group = file[name]
        texts = (group[key].asstr()[()].tolist() for key in ("shot", "signal", "units"))
        names, signals, units = texts
        shots = ShotClass(
            name, names, signals, units, *(group[key][()] for key in ("time", "shots", "onset"))
        )
        table = np.column_stack([group[key] for key in Hyperparameters._fields])
        parameters = [Hyperparameters(*row) for row in (table / [shots.step, 1, 1, 1]).tolist()]
        model = PublishedModel(shots.values, int(group.attrs["kernel_order"]), parameters)
        fitted.append(FittedClass(shots, model))
    return fitted


def write_samples(
    file: h5py.File, shots: ShotClass, count: int, batches: Iterable[np.ndarray]
) -> None:
    group = _class_group(file, shots)
    group.attrs["fitted_on"] = _text(shots.shots)
    _coordinate(group, "sample", np.arange(count))
    samples = _variable(group, "samples", ("sample", "time", "signal"))
    written = 0
    for batch in batches:
        samples[written : written + len(batch)] = batch
        written += len(batch)


def write_simulated(file: h5py.File, shots: Sequence[SimulatedShot]) -> None:
    """Write disruption-py's long table, with the shots interleaved by time as in real ones."""
    columns = {
        name: np.concatenate([shot.columns[name] for shot in shots]).astype(np.float32)
        for name in shots[0].columns
    }
    columns["shot"] = np.concatenate([[shot.number] * len(shot.columns["time"]) for shot in shots])
    order = np.argsort(columns["time"], kind="stable")
    file.attrs["source"] = "simulated"
    _coordinate(file, "idx", np.arange(len(order)))
    units = {**SIGNAL_UNITS, "time": "s", "time_until_disrupt": "s"}
    for name, values in columns.items():
        dataset = _variable(file, name, ("idx",), values[order])
        if units.get(name):
            dataset.attrs["units"] = units[name]


def _class_group(file: h5py.File, shots: ShotClass) -> h5py.Group:
    group = file.create_group(shots.name, track_order=True)
    _coordinate(group, "time", shots.time).attrs["units"] = "s"
    _coordinate(group, "signal", _text(shots.signals))
    _variable(group, "units", ("signal",), _text(shots.units))
    return group


def _text(values: Sequence[str]) -> np.ndarray:
    return np.array(values, dtype=h5py.string_dtype())


def _coordinate(group: h5py.Group, name: str, values: np.ndarray) -> h5py.Dataset:
    dataset = group.create_dataset(name, data=values)
    dataset.make_scale(name)
    return dataset


def _variable(
    group: h5py.Group, name: str, dimensions: Sequence[str], values: np.ndarray | None = None
) -> h5py.Dataset:
    shape = tuple(len(group[dimension]) for dimension in dimensions)
    dataset = group.create_dataset(name, shape, "f8" if values is None else values.dtype, values)
    for axis, dimension in zip(dataset.dims, dimensions, strict=True):
        axis.attach_scale(group[dimension])
    return dataset
