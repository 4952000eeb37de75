"""Write HDF5 datasets with the dimension scales that make them netCDF variables."""

from collections.abc import Sequence

import h5py
import numpy as np

from fusiontool import migrations
from fusiontool.augment.config import stored_name
from fusiontool.augment.shots.shot_class import ShotClass


def class_group(file: h5py.File, shots: ShotClass) -> h5py.Group:
    group = file.create_group(stored_name(shots.name), track_order=True)
    coordinate(group, "time", shots.time).attrs["units"] = "s"
    coordinate(group, "signal", text(shots.signals))
    variable(group, "units", ("signal",), text(shots.units))
    return group


def group_of(file: h5py.File, name: str) -> h5py.Group:
    """The group of the class `name`."""
    return migrations.nested_class(file, name) or file[stored_name(name)]


def text(values: Sequence[str]) -> np.ndarray:
    return np.array(values, dtype=h5py.string_dtype())


def coordinate(group: h5py.Group, name: str, values: np.ndarray) -> h5py.Dataset:
    dataset = group.create_dataset(name, data=values)
    dataset.make_scale(name)
    return dataset


def variable(
    group: h5py.Group, name: str, dimensions: Sequence[str], content: np.ndarray | type = float
) -> h5py.Dataset:
    """Create a variable from its values, or from the type of values to be written later."""
    shape = tuple(len(group[dimension]) for dimension in dimensions)
    if isinstance(content, np.ndarray):
        dataset = group.create_dataset(name, shape, data=content)
    else:
        dataset = group.create_dataset(name, shape, content)
    for axis, dimension in zip(dataset.dims, dimensions, strict=True):
        axis.attach_scale(group[dimension])
    return dataset
