"""`samples.h5`: a group per class with its samples and their labels."""

from collections.abc import Iterable

import h5py
import numpy as np

from fusiontool.augment.files.netcdf import class_group, coordinate, text, variable
from fusiontool.augment.models.drawing import Samples
from fusiontool.augment.models.fitted import FittedClass


def write_samples(
    file: h5py.File, fitted: FittedClass, count: int, batches: Iterable[Samples]
) -> None:
    shots, group = fitted.shots, class_group(file, fitted.shots)
    group.attrs["fitted_on"] = text(shots.shots)
    coordinate(group, "sample", np.arange(count))
    variable(group, "time_until_disrupt", ("time",), shots.time_until_disrupt).attrs["units"] = "s"
    values = variable(group, "samples", ("sample", "time", "signal"))
    starts, onsets = (variable(group, name, ("sample",)) for name in ("start", "onset"))
    phases = variable(group, "phase", ("sample", "time"), np.int8) if fitted.has_phases else None
    written = 0
    for batch in batches:
        rows = np.s_[written : (written := written + len(batch.values))]
        values[rows], starts[rows] = batch.values, shots.time[batch.starts.astype(int)]
        onsets[rows] = np.nan if phases is None else shots.time[0] + batch.onsets * shots.step
        if phases is not None:
            phases[rows] = np.arange(len(shots.time)) >= batch.onsets[:, None]


def read_samples(group: h5py.Group, rows: slice) -> Samples:
    time = group["time"][()]
    starts, onsets = (
        (group[name][rows] - time[0]) / np.diff(time).mean() for name in ("start", "onset")
    )
    return Samples(group["samples"][rows], np.rint(starts), onsets)
