"""The HDF5 layout of W7-X's EDICAM and Photron cameras."""

from typing import NamedTuple

import h5py
import numpy as np

EDICAM_CLOCKS = {"W7XTime": 1e-9, "ETU": 1e-7}


class Placement(NamedTuple):
    """Where the frames begin on the sensor, as (x, y), and whether their first axis is x."""

    offset: tuple[int, int] = (0, 0)
    has_x_first: bool = False


def is_edicam(dataset: h5py.Dataset) -> bool:
    return dataset.name.startswith("/ROIP/") and dataset.name.endswith("Data")


def placement(frames: h5py.Dataset) -> Placement:
    """The cameras store x first, but copies may not. EDICAM's lengths tell which it is."""
    own, shared = (frames.file.get(f"/Settings{below}") for below in (frames.parent.name, ""))
    if photron := _pair(shared, "pos"):
        return Placement(photron, has_x_first=True)
    return Placement(_pair(own, "Start") or (0, 0), _pair(own, "Len") == frames.shape[:2])


def _pair(settings: object, word: str) -> tuple[int, int] | None:
    """The settings `X word` and `Y word`, from datasets or attributes."""
    if not isinstance(settings, h5py.Group):
        return None
    x, y = (settings.get(key, settings.attrs.get(key)) for key in (f"X {word}", f"Y {word}"))
    if x is None and y is None:
        return None
    x, y = (0 if each is None else int(np.ravel(each)[0]) for each in (x, y))
    return x, y
