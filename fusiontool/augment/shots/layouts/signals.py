"""The signals below an HDF5 group, each with the time base that belongs to it."""

import re
from typing import NamedTuple

import h5py
import numpy as np

from fusiontool.runtime.hdf5 import member
from fusiontool.runtime.names import match_column, normalise
from fusiontool.runtime.units import seconds_per, split_unit, stated_unit

VALUE_NAMES = ("data", "values", "value", "signal", "y", "zdata")
# Times go by these names too in a group that holds one signal.
OTHER_TIME_NAMES = ("times", "t", "timebase", "time_base", "xdata")
# TCABR names a clock by its number of points and its step: np50k_s4us.
TCABR_CLOCK = r"np\d+\w?_s\d+([mun]s)"


class Signal(NamedTuple):
    """A signal's datasets. Without a `clock`, its SampleRate and StartTime give the times."""

    values: h5py.Dataset
    clock: h5py.Dataset | None

    @property
    def fits_its_clock(self) -> bool:
        return self.clock is None or self.clock.size == self.values.size


def is_column(node: h5py.HLObject) -> bool:
    """Whether a node is a dataset with one long axis. MATLAB adds a second of length 1."""
    shape = node.shape if isinstance(node, h5py.Dataset) else None
    return shape is not None and (len(shape) == 1 or (len(shape) == 2 and 1 in shape))


def unit_of(node: h5py.HLObject) -> str:
    name = node.name.rpartition("/")[2]
    in_name = found[1] if (found := re.fullmatch(TCABR_CLOCK, name)) else split_unit(name)[1]
    return stated_unit(node.attrs) or in_name


def _shared_clock(
    group: h5py.Group, series: dict[str, h5py.Dataset], time_name: str
) -> h5py.Dataset | None:
    """The group's own times, or else those of the nearest group above it."""
    if name := match_column(time_name, series):
        return series[name]
    if (name := match_column(OTHER_TIME_NAMES, series)) and _rises(series[name][()]):
        return series[name]
    while group.name != "/":
        group = group.parent
        if time_name in group and _is_series(group[time_name]):
            return group[time_name]
    return None


def lone_signal(group: h5py.Group, time_name: str) -> Signal | None:
    """The signal of a group that holds nothing but values and their times."""
    values, clock = (match_column(n, group) for n in (VALUE_NAMES, (time_name, *OTHER_TIME_NAMES)))
    if values is None or clock is None or not _is_series(group[values]):
        return None
    is_lone = sum(map(_is_series, group.values())) == 2 and _is_series(group[clock])
    return Signal(group[values], group[clock]) if is_lone else None


def own_signals(group: h5py.Group, time_name: str) -> dict[str, Signal]:
    """The group's datasets of numbers for which there are times."""
    series = {name: node for name, node in group.items() if _is_series(node)}
    shared, found = _shared_clock(group, series, time_name), {}
    by_style = {normalise(name): node for name, node in series.items()}
    for name, values in series.items():
        partners = map(normalise, (f"{name}_{time_name}", f"{time_name}_{name}", f"t_{name}"))
        clocks = [by_style[other] for other in partners if other in by_style]
        clocks = [clock for clock in clocks if _is_clock_of(values, clock, shared)]
        scales = list(values.dims[0].values()) if "DIMENSION_LIST" in values.attrs else []
        clocks += [scale for scale in scales if _is_clock(scale, time_name)]
        if clocks or "SampleRate" in values.attrs:
            found[name] = Signal(values, clocks[0] if clocks else None)
        elif shared is not None:
            found[name] = Signal(values, shared)
    used = {signal.clock for signal in found.values()}
    return {n: s for n, s in found.items() if s.values not in used and not s.values.is_scale}


def all_signals(group: h5py.Group, time_name: str) -> dict[str, Signal]:
    """The signals of a group and its subgroups. The latter's names have a slash, as n/nG does."""
    own, found = own_signals(group, time_name), {}
    for name in group:
        if name in own:
            found[name] = own[name]
        elif isinstance(node := member(group, name), h5py.Group):
            lone = lone_signal(node, time_name)
            below = {} if lone else all_signals(node, time_name)
            found |= {name: lone} if lone else {f"{name}/{key}": s for key, s in below.items()}
    return found


def _is_series(node: h5py.HLObject) -> bool:
    return is_column(node) and node.dtype.kind in "fiub" and node.size > 1


def _rises(values: np.ndarray) -> bool:
    return bool((np.diff(values.ravel().astype(float)) > 0).all())


def _is_clock_of(values: h5py.Dataset, partner: h5py.Dataset, shared: h5py.Dataset | None) -> bool:
    """Whether `partner` is a clock by its values: rising, over much the `shared` clock's span."""
    # The name is not enough: `confinement_time` beside `confinement` is a signal.
    if shared is None or shared.size != values.size:
        return True
    own, usual = (clock[()] * (seconds_per(unit_of(clock)) or 1) for clock in (partner, shared))
    overlap = min(own.max(), usual.max()) - max(own.min(), usual.min())
    return _rises(own) and overlap > max(np.ptp(own), np.ptp(usual)) / 4


def is_clock_name(name: str, time_name: str) -> bool:
    """Whether a dimension's name says that it is time."""
    name = normalise(name)
    is_usual = name.split("_")[0] in OTHER_TIME_NAMES or re.fullmatch(TCABR_CLOCK, name)
    return normalise(time_name) in name or bool(is_usual)


def _is_clock(scale: h5py.Dataset, time_name: str) -> bool:
    # netCDF stores a dimension without coordinates as a dataset too, and says so in its NAME.
    is_bare = b"not a netCDF variable" in bytes(scale.attrs.get("NAME", b""))
    return not is_bare and is_clock_name(scale.name.rpartition("/")[2], time_name)
