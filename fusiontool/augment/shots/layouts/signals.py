"""The signals below an HDF5 group, each with the time base that belongs to it."""

from typing import NamedTuple

import h5py

from fusiontool.runtime.names import match_column, normalise

VALUE_NAMES = ("data", "values", "value", "signal", "y", "zdata")
# Times go by these names too in a group that holds one signal.
OTHER_TIME_NAMES = ("times", "t", "timebase", "time_base", "xdata")


class Signal(NamedTuple):
    """Without a `clock`, the times follow from the attributes SampleRate and StartTime."""

    values: h5py.Dataset
    clock: h5py.Dataset | None


def is_column(node: object) -> bool:
    """A dataset with one long axis. MATLAB gives it a second of length 1."""
    return isinstance(node, h5py.Dataset) and (
        node.ndim == 1 or node.shape[:2].count(1) == 1 == node.ndim - 1
    )


def shared_clock(group: h5py.Group, time_name: str) -> h5py.Dataset | None:
    """The group's own times, or else those of the nearest group above it."""
    name = match_column(time_name, group)
    if name is not None and _is_series(group[name]):
        return group[name]
    return None if group.name == "/" else shared_clock(group.parent, time_name)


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
    shared, found = shared_clock(group, time_name), {}
    for name, values in series.items():
        partners = (f"{name}_{time_name}", f"{time_name}_{name}", f"t_{name}")
        clocks = [series[other] for other in partners if other in series and _rises(series[other])]
        scales = list(values.dims[0].values()) if "DIMENSION_LIST" in values.attrs else []
        clocks += [scale for scale in scales if _is_named_like_time(scale, time_name)]
        if clocks or "SampleRate" in values.attrs:
            found[name] = Signal(values, clocks[0] if clocks else None)
        elif shared is not None and not (scales and values.size != shared.size):
            found[name] = Signal(values, shared)
    used = {signal.clock for signal in found.values()}
    return {n: s for n, s in found.items() if s.values not in used and not s.values.is_scale}


def all_signals(group: h5py.Group, time_name: str) -> dict[str, Signal]:
    """With those of subgroups, whose names have a slash, as n/nG does."""
    own, found = own_signals(group, time_name), {}
    for name, node in group.items():
        if name in own:
            found[name] = own[name]
        elif isinstance(node, h5py.Group):
            lone = lone_signal(node, time_name)
            below = {} if lone else all_signals(node, time_name)
            found |= {name: lone} if lone else {f"{name}/{key}": s for key, s in below.items()}
    return found


def _is_series(node: h5py.HLObject) -> bool:
    return is_column(node) and node.dtype.kind in "fiub" and node.size > 1


def _rises(dataset: h5py.Dataset) -> bool:
    """Unlike a column that repeats the shot's `disruption_time` in each row."""
    first, second = dataset[:2].ravel()[:2]
    return bool(second > first)


def _is_named_like_time(scale: h5py.Dataset, time_name: str) -> bool:
    name = normalise(scale.name.rpartition("/")[2])
    # netCDF stores a dimension without coordinates as a dataset too, and says so in its NAME.
    is_bare = b"not a netCDF variable" in bytes(scale.attrs.get("NAME", b""))
    return not is_bare and (normalise(time_name) in name or name.split("_")[0] in OTHER_TIME_NAMES)
