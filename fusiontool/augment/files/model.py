"""`model.h5`: a group per class with its shots, its mean and its model's parameters."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fusiontool import migrations
from fusiontool.augment.config import ModelConfig
from fusiontool.augment.files.netcdf import class_group, coordinate, group_of, text, variable
from fusiontool.augment.models.constraints import Product
from fusiontool.augment.models.fitted import FittedClass
from fusiontool.augment.models.methods import METHODS
from fusiontool.augment.shots.fine_rows import FineRows
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.augment.statespace.filtering import Hyperparameters
from fusiontool.runtime.hdf5 import create_hdf5, open_hdf5, reading
from fusiontool.runtime.parallel import SameThread

BAND_COVERAGE = 0.95


def write_model(path: Path, classes: Sequence[FittedClass]) -> None:
    with create_hdf5(path) as file:
        file.attrs["classes"] = text([fitted.shots.name for fitted in classes])
        for fitted in classes:
            _write_class(class_group(file, fitted.shots), fitted)


def read_model(path: Path) -> list[FittedClass]:
    with open_hdf5(path) as file, reading(path):
        groups = {name: group_of(file, name) for name in file.attrs["classes"]}
        classes = {name: _read_class(name, group) for name, group in groups.items()}
        return [
            replace(fitted, lender=classes.get(groups[name].attrs.get("borrows_from")))
            for name, fitted in classes.items()
        ]


def _write_class(group: h5py.Group, fitted: FittedClass) -> None:
    shots, model = fitted.shots, fitted.model
    coordinate(group, "shot", text(shots.shots))
    variable(group, "shots", ("shot", "time", "signal"), shots.values)
    variable(group, "clean", ("shot", "time", "signal"), shots.clean)
    variable(group, "onset", ("shot",), shots.onsets)
    variable(group, "disruption", ("shot",), shots.disruptions)
    mean, lower, upper, slope = model.curves(BAND_COVERAGE)
    curves = {"mean": mean, "lower": lower, "upper": upper, "derivative": slope / shots.step}
    for name, values in curves.items():
        variable(group, name, ("time", "signal"), values)
    group.attrs.update({"method": fitted.method, "kernel_order": model.order})
    if fitted.lender:
        group.attrs["borrows_from"] = fitted.lender.shots.name
    for index, product in enumerate(fitted.products):
        _write_fields(group, f"products/{index}", product._asdict())
    _write_hyperparameters(group, model.hyperparameters, shots.step)
    _write_fields(group, fitted.method, fitted.arrays())
    if fitted.models_whole_shots:
        noise = {} if shots.lost_noise is None else {"lost_noise": shots.lost_noise}
        _write_fields(group, fitted.method, {"flat_tops": shots.flat_tops, **noise})
        _write_fields(group, f"{fitted.method}/fine", shots.fine._asdict())


def _read_class(name: str, group: h5py.Group) -> FittedClass:
    method = METHODS[migrations.method_of(group)]
    names, signals, units = (group[key].asstr()[()].tolist() for key in ("shot", "signal", "units"))
    keys = ("time", "shots", "clean", "onset", "disruption")
    time, values, clean, onsets, ends = (group[key][()] for key in keys)
    no_phases = np.full((len(names), 2), np.nan), FineRows.none(len(names), len(signals))
    shots = ShotClass(name, names, signals, units, time, values, clean, onsets, ends, *no_phases)
    if settings := migrations.settings_to_refit(group):
        return method.fit(shots, ModelConfig(**settings), SameThread())
    own = _read_fields(group.get(method.method, {}))
    if method.models_whole_shots:
        fine, noise = FineRows(**own["fine"]), own.get("lost_noise")
        shots = replace(shots, flat_tops=own["flat_tops"], fine=fine, lost_noise=noise)
    table = np.column_stack([group[key] for key in Hyperparameters._fields])
    kernels = [Hyperparameters(*row) for row in (table / [shots.step, 1, 1, 1]).tolist()]
    model = method.restore(shots, int(group.attrs["kernel_order"]), kernels, own)
    products = _read_fields(group.get("products", {})).values()
    return method(shots, model, [Product(**fields) for fields in products])


def _write_hyperparameters(
    group: h5py.Group, parameters: Sequence[Hyperparameters], step: float
) -> None:
    table = np.array(parameters) * [step, 1, 1, 1]
    for name, values in zip(Hyperparameters._fields, table.T, strict=True):
        variable(group, name, ("signal",), values)
    group["length"].attrs["units"] = "s"


def _write_fields(group: h5py.Group, name: str, fields: dict[str, Any]) -> None:
    for field, value in fields.items():
        group[f"{name}/{field}"] = value


def _read_fields(group: h5py.Group) -> dict[str, Any]:
    return {k: _read_fields(v) if isinstance(v, h5py.Group) else v[()] for k, v in group.items()}
