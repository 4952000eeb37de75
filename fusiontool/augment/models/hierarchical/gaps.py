"""Complete the shots, since a sample has every signal for as long as it lasts."""

from collections.abc import Callable

import numpy as np

from fusiontool.augment.models.rules import Rules
from fusiontool.augment.models.scaling import Scaling
from fusiontool.augment.shots.distance import rms_distances
from fusiontool.augment.shots.fine_rows import FineRows
from fusiontool.augment.shots.resample import bridged, interpolate, nearest, within_spans
from fusiontool.augment.shots.shot_class import ShotClass

# The most steps to interpolate over. A longer straight line would stand out from the noise.
LONGEST_BRIDGE = 4
MOST_SOURCES = 200
NOTABLE_SHARE = 0.05


def completed(clean: np.ndarray, spans: np.ndarray, rules: Rules) -> np.ndarray:
    """Fill the NaN of `clean` (shot, time, signal) within each shot's first and last step.

    A short gap is bridged. A longer one is taken from the most similar shot that has the signal
    there, shifted to meet the gap's edges. What no shot has is bridged too, or at an end of the
    shot mirrored from beside the gap.
    """
    # A gap at the end may hide the quench, so it comes from another shot even if it is short.
    is_measured_later = np.maximum.accumulate(np.isfinite(clean)[:, ::-1], axis=1)[:, ::-1]
    shots = np.where(is_measured_later, bridged(clean, spans, LONGEST_BRIDGE), np.nan)
    is_missing = np.isnan(shots) & within_spans(spans, shots.shape[1])[:, :, None]
    if not is_missing.any():
        return shots
    result, scaled = shots.copy(), Scaling.of(shots).to_unit(shots)
    for shot, signal in np.argwhere(is_missing.any(axis=1)):
        own = result[shot, spans[shot, 0] : spans[shot, 1] + 1, signal]
        sources = np.flatnonzero(np.isfinite(shots[:, :, signal]).any(axis=1))[:MOST_SOURCES]
        distances = rms_distances(scaled[[shot]], scaled[sources])[0]
        for source in sources[np.argsort(distances, kind="stable")]:
            if np.isnan(own).any():
                places = _matching_steps(len(own), *spans[source])
                _fill_from(own, shots[source, places, signal], rules.is_continuous[signal])
        read = interpolate if rules.is_continuous[signal] else nearest
        own[:] = _extended(own, read, shots[sources[0], :, signal])
        np.clip(own, rules.lowest[signal], rules.highest[signal], out=own)
    for top, bottom in rules.orders:
        upper, lower = result[:, :, top], result[:, :, bottom]
        ceiling = upper.clip(min=rules.lowest[bottom])
        np.minimum(lower, ceiling, out=lower, where=is_missing[:, :, bottom])
        floor = lower.clip(max=rules.highest[top])
        np.maximum(upper, floor, out=upper, where=is_missing[:, :, top])
    return result


def unmeasured_shares(shots: ShotClass) -> dict[str, float]:
    """The signals that every shot lacks for long, each with the least share that a shot lacks."""
    lacks = np.isnan(shots.values) & shots.lasting[:, :, None]
    steps, shares = lacks.sum(axis=1), lacks.sum(axis=1) / shots.lasting.sum(axis=1)[:, None]
    is_long = (steps.min(axis=0) > LONGEST_BRIDGE) & (shares.min(axis=0) > NOTABLE_SHARE)
    return {shots.signals[k]: float(shares[:, k].min()) for k in np.flatnonzero(is_long)}


def completed_fine_rows(fine: FineRows, shots: np.ndarray, rules: Rules) -> FineRows:
    """Fill what the `fine` rows, timed in steps, lack from the completed `shots`."""
    values, steps = fine.values.copy(), np.arange(shots.shape[1])
    is_missing = np.isnan(values) & np.isfinite(fine.time)[:, :, None]
    for shot, signal in np.argwhere(is_missing.any(axis=1)):
        read = interpolate if rules.is_continuous[signal] else nearest
        rows, series = is_missing[shot, :, signal], shots[shot, :, signal]
        known = np.isfinite(series)
        values[shot, rows, signal] = read(steps[known], series[known], fine.time[shot, rows])
    return FineRows(fine.time, values)


def _matching_steps(count: int, first: int, last: int) -> np.ndarray:
    """Stretch the steps `first` to `last` to `count`. The start and the end keep their pace."""
    kept = min(count - 1, last - first) / 4
    own = [0, kept, count - 1 - kept, count - 1]
    places = np.interp(np.arange(count), own, [first, first + kept, last - kept, last])
    return np.rint(places).astype(int)


def _fill_from(own: np.ndarray, source: np.ndarray, is_shifted: bool) -> None:
    """Fill the NaN of `own` in place from `source`, if `is_shifted` to meet the gaps' edges."""
    shared, missing = np.flatnonzero(np.isfinite(own - source)), np.flatnonzero(np.isnan(own))
    if is_shifted and len(shared):
        shift = np.interp(np.arange(len(own)), shared, (own - source)[shared])
        # A signal that is switched off stays off.
        source = source + (source != 0) * shift
    own[missing] = source[missing]


def _extended(values: np.ndarray, read: Callable[..., np.ndarray], other: np.ndarray) -> np.ndarray:
    """Fill gaps by `read` and mirror at the ends. Without any value, take the median of `other`."""
    if not len(known := np.flatnonzero(np.isfinite(values))):
        return np.full(len(values), np.nanmedian(other))
    inner = read(known, values[known], np.arange(known[0], known[-1] + 1))
    return np.pad(inner, (known[0], len(values) - 1 - known[-1]), "reflect")
