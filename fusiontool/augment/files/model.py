"""`model.h5`: a group per class with its shots, its mean and its model's parameters."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fusiontool.augment.files.netcdf import class_group, coordinate, text, variable
from fusiontool.augment.models.constraints import Bounds, Product, find_bounds
from fusiontool.augment.models.fitted import FittedClass
from fusiontool.augment.models.hierarchical.model import HierarchicalModel
from fusiontool.augment.models.published import PublishedModel
from fusiontool.augment.shots.fine_rows import FineRows
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.augment.statespace.filtering import Hyperparameters
from fusiontool.runtime.hdf5 import open_hdf5, reading
from fusiontool.runtime.parallel import SameThread

BAND_COVERAGE = 0.95


def write_model(file: h5py.File, fitted: Sequence[FittedClass]) -> None:
    file.attrs["classes"] = text([one.shots.name for one in fitted])
    for shots, model, products in fitted:
        group = class_group(file, shots)
        coordinate(group, "shot", text(shots.shots))
        variable(group, "shots", ("shot", "time", "signal"), shots.values)
        variable(group, "clean", ("shot", "time", "signal"), shots.clean)
        variable(group, "onset", ("shot",), shots.onsets)
        variable(group, "disruption", ("shot",), shots.disruptions)
        mean, lower, upper, slope = model.curves(BAND_COVERAGE)
        curves = {"mean": mean, "lower": lower, "upper": upper, "derivative": slope / shots.step}
        for name, values in curves.items():
            variable(group, name, ("time", "signal"), values)
        group.attrs["kernel_order"] = model.order
        for index, product in enumerate(products):
            _write_fields(group, f"products/{index}", product._asdict())
        _write_hyperparameters(group, model.hyperparameters, shots.step)
        if isinstance(model, HierarchicalModel):
            fields = {"flat_tops": shots.flat_tops, **model.bounds._asdict()}
            _write_fields(group, "hierarchical", fields)
            _write_fields(group, "hierarchical/fine", shots.fine._asdict())
            if shots.lost_noise is not None:
                group["hierarchical/lost_noise"] = shots.lost_noise


def read_model(path: Path) -> list[FittedClass]:
    with open_hdf5(path) as file, reading(path):
        return [_read_class(name, file[name]) for name in file.attrs["classes"]]


def _read_class(name: str, group: h5py.Group) -> FittedClass:
    names, signals, units = (group[key].asstr()[()].tolist() for key in ("shot", "signal", "units"))
    keys = ("time", "shots", "clean", "onset", "disruption")
    time, values, clean, onsets, ends = (group[key][()] for key in keys)
    parts, order = group.get("hierarchical"), int(group.attrs["kernel_order"])
    flat_tops, fine = np.full((len(names), 2), np.nan), FineRows.none(len(names), len(signals))
    if parts is not None and "fine" in parts:
        flat_tops, fine = parts["flat_tops"][()], FineRows(**_read_fields(parts["fine"]))
    shots = ShotClass(
        name, names, signals, units, time, values, clean, onsets, ends, flat_tops, fine
    )
    products = [Product(**_read_fields(part)) for part in group.get("products", {}).values()]
    if "length" not in group:
        return _refitted(shots.trimmed(), order, products, group.file)
    table = np.column_stack([group[key] for key in Hyperparameters._fields])
    parameters = [Hyperparameters(*row) for row in (table / [shots.step, 1, 1, 1]).tolist()]
    if parts is None:
        return FittedClass(shots, PublishedModel(shots.values, order, parameters), products)
    if "lost_noise" in parts:
        shots = replace(shots, lost_noise=parts["lost_noise"][()])
    bounds = Bounds(parts["lower"][()], parts["upper"][()])
    return FittedClass(shots, HierarchicalModel(shots, bounds, order, parameters), products)


def _refitted(
    shots: ShotClass, order: int, products: list[Product], file: h5py.File
) -> FittedClass:
    """Formats 1 and 2 hold another hierarchical model, but also its shots and its config."""
    bounds = find_bounds(shots, json.loads(file.attrs["provenance"])["config"]["model"]["bounds"])
    return FittedClass(shots, HierarchicalModel.fit(shots, bounds, order, SameThread()), products)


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
    return {field: dataset[()] for field, dataset in group.items()}
