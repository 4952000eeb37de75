"""`samples.h5`: a group per class with its samples and their labels."""

from collections.abc import Iterable

import h5py
import numpy as np

from fusiontool import migrations
from fusiontool.augment.files.netcdf import class_group, coordinate, text, variable
from fusiontool.augment.models.drawing import Samples
from fusiontool.augment.models.fitted import FittedClass
from fusiontool.augment.rows import ROUNDING, has_passed
from fusiontool.augment.shots.shot_class import ShotClass, spans_of


def write_samples(
    file: h5py.File, fitted: FittedClass, count: int, batches: Iterable[Samples]
) -> None:
    shots, group = fitted.shots, class_group(file, fitted.shots)
    group.attrs["fitted_on"] = text(
        [s for one in (fitted, *fitted.lenders) for s in one.shots.shots]
    )
    coordinate(group, "sample", np.arange(count))
    if shots.fine.time.size:
        coordinate(group, "fine_row", np.arange(shots.fine.time.shape[1]))
    shared = _shared_disruption(fitted)
    if shared is not None:
        variable(group, "time_until_disrupt", ("time",), shared - shots.time)
    has_phases, written = bool(np.isfinite(fitted.onsets).any()), 0
    datasets: dict[str, h5py.Dataset] = {}
    # An empty batch makes the variables of a class that gets no samples.
    for batch in batches if count else [Samples.of(shots.values[:0])]:
        rows = np.s_[written : (written := written + len(batch.values))]
        for name, (dimensions, values) in _variables(shots, batch, has_phases, shared is None):
            if name not in datasets:
                datasets[name] = variable(group, name, ("sample", *dimensions), values.dtype.type)
            datasets[name][rows] = values
    group["time_until_disrupt"].attrs["units"] = "s"


def _shared_disruption(fitted: FittedClass) -> float | None:
    """When all samples disrupt, or NaN if none does. None if each has a time of its own."""
    shots = fitted.shots
    if not fitted.models_whole_shots or np.isnan(shots.disruptions).all():
        return shots.common_disruption
    is_shared = shots.time[0] < 0 and np.ptp(shots.disruptions) <= ROUNDING * shots.step
    return shots.common_disruption if is_shared else None


def _variables(
    shots: ShotClass, batch: Samples, has_phases: bool, has_countdowns: bool
) -> Iterable[tuple[str, tuple[tuple[str, ...], np.ndarray]]]:
    """Each variable's name, its dimensions after `sample`, and its values."""
    time, (start, end) = shots.time, shots.time[spans_of(batch.values[:, :, :1]).T]
    found: dict[str, tuple[tuple[str, ...], np.ndarray]] = {
        "samples": (("time", "signal"), batch.values),
        "start": ((), start),
        "end": ((), end),
        "onset": ((), batch.onsets),
        "disruption": ((), batch.disruptions),
    }
    if has_countdowns:
        found["time_until_disrupt"] = ("time",), np.round(batch.disruptions[:, None] - time, 9)
    if has_phases:
        found["phase"] = ("time",), has_passed(time, batch.onsets[:, None], shots.step)
    if not np.isnan(shots.flat_tops).all():
        found["flat_top_start"], found["flat_top_end"] = (((), each) for each in batch.flat_tops.T)
    if batch.fine_time.size:
        found["fine_time"] = ("fine_row",), batch.fine_time
        found["fine_samples"] = ("fine_row", "signal"), batch.fine_values
    if np.isfinite(batch.extrapolated).any():
        found["extrapolated"] = (), batch.extrapolated.astype(np.int8)
    if batch.table_values.size:
        found["table_samples"] = ("time", "signal"), batch.table_values
    return found.items()


def read_samples(group: h5py.Group, rows: slice) -> Samples:
    samples = Samples.of(migrations.sample_values(group, rows), group["onset"][rows])
    countdown = group["time_until_disrupt"]
    last = countdown[-1] if countdown.ndim == 1 else countdown[rows, -1]
    samples.disruptions[:] = np.round(group["time"][-1] + last, 9)
    if "extrapolated" in group:
        samples.extrapolated[:] = group["extrapolated"][rows]
    if "flat_top_start" in group:
        samples.flat_tops.T[:] = group["flat_top_start"][rows], group["flat_top_end"][rows]
    if "fine_time" in group:
        time, values = group["fine_time"][rows], group["fine_samples"][rows]
        return samples._replace(fine_time=time, fine_values=values)
    return samples
