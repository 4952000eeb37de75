"""`model.h5`: a group per class with its shots, its mean and its model's parameters."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fusiontool.augment.files.netcdf import class_group, coordinate, text, variable
from fusiontool.augment.models.constraints import Product
from fusiontool.augment.models.fitted import FittedClass
from fusiontool.augment.models.hierarchical.link import Link
from fusiontool.augment.models.hierarchical.model import HierarchicalModel
from fusiontool.augment.models.hierarchical.spread import Spread
from fusiontool.augment.models.hierarchical.timeline import Timeline
from fusiontool.augment.models.published import PublishedModel
from fusiontool.augment.models.scaling import Scaling
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.augment.statespace.filtering import Hyperparameters
from fusiontool.runtime.hdf5 import open_hdf5, reading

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
        if isinstance(model, PublishedModel):
            _write_published(group, model, shots.step)
        else:
            variable(group, "mode", ("shot",), model.modes)
            arrays = {name: getattr(model, name) for name in ("signs", "means", "traits")}
            _write_fields(group, "hierarchical", arrays)
            for part in ("link", "scaling", "timeline", "spread"):
                _write_fields(group, f"hierarchical/{part}", getattr(model, part)._asdict())


def read_model(path: Path) -> list[FittedClass]:
    with open_hdf5(path) as file, reading(path):
        return [_read_class(name, file[name]) for name in file.attrs["classes"]]


def _read_class(name: str, group: h5py.Group) -> FittedClass:
    names, signals, units = (group[key].asstr()[()].tolist() for key in ("shot", "signal", "units"))
    arrays = (group[key][()] for key in ("time", "shots", "clean", "onset", "disruption"))
    shots, order = ShotClass(name, names, signals, units, *arrays), int(group.attrs["kernel_order"])
    products = [Product(**_read_fields(part)) for part in group.get("products", {}).values()]
    if "hierarchical" not in group:
        table = np.column_stack([group[key] for key in Hyperparameters._fields])
        parameters = [Hyperparameters(*row) for row in (table / [shots.step, 1, 1, 1]).tolist()]
        return FittedClass(shots, PublishedModel(shots.values, order, parameters), products)
    parts = group["hierarchical"]
    model = HierarchicalModel(
        order=order,
        link=Link(**_read_fields(parts["link"])),
        scaling=Scaling(**_read_fields(parts["scaling"])),
        modes=group["mode"][()],
        timeline=Timeline(**_read_fields(parts["timeline"])),
        signs=parts["signs"][()],
        traits=parts["traits"][()],
        means=parts["means"][()],
        spread=Spread(**_read_fields(parts["spread"])),
    )
    return FittedClass(shots, model, products)


def _write_published(group: h5py.Group, model: PublishedModel, step: float) -> None:
    table = np.array(model.hyperparameters) * [step, 1, 1, 1]
    for name, values in zip(Hyperparameters._fields, table.T, strict=True):
        variable(group, name, ("signal",), values)
    group["length"].attrs["units"] = "s"


def _write_fields(group: h5py.Group, name: str, fields: dict[str, Any]) -> None:
    for field, value in fields.items():
        group[f"{name}/{field}"] = value


def _read_fields(group: h5py.Group) -> dict[str, Any]:
    return {field: dataset[()] for field, dataset in group.items()}
