"""Sum up each track's past in a state of fixed size, one frame at a time.

Nothing here looks ahead, so a stored video and a live one give the same states. Time counts in
frames of the camera that the model was trained on.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from fusiontool.hotspot.tracking.blobs import (
    AREA,
    FLUX,
    HEATING,
    LENGTH,
    MIRRORING,
    NOISE,
    PEAK,
    RISE,
    WIDTH,
    X,
    Y,
)
from fusiontool.runtime.jit import compiled

SHAPE = ("area", "peak_over_noise", "peak_over_light", "length", "elongation", "fill", "solidity")
CHANGE = ("brightening", "unrest", "swelling", "speed")
# An event's own light, and two measures of the plasma's: the wall and the other events.
CURVES = ("own", "wall", "others")
# Each curve's changes are summed over these times. The first band is the step less its trend.
BAND_TIMES = np.array([3.0, 12.0, 48.0])
BANDS = ("flicker", "step", *(f"over_{time:.0f}" for time in BAND_TIMES))
# Averages reach back this far. The longer one spans most tracks, yet lets a very old one change.
HORIZONS = {"recent": 12.0, "overall": 400.0}
# In e-foldings per frame. Flares and faulty frames would otherwise drown the plasma's flicker.
LARGEST_STEP = 0.25
# In units of the wall's usual step.
LARGEST_WALL_STEP = 6.0
# Roughly the inverse of the share of a frame's mean that is plasma light, the rest being offset.
WALL_GAIN = 3.0
# An event that changes this fast is flaring or fading, and says little about following the plasma.
FLARING_TREND, FLARING_STEP = 0.05, 0.2
# The tracker has confirmed a track by then, so live and stored videos agree on who the others are.
ESTABLISHED = 3

_TERMS, _SIGNALS = len(SHAPE) + len(CHANGE), 1 + len(CURVES) * len(BANDS)
_HORIZONS = np.array(list(HORIZONS.values()))
STATE = np.dtype(
    [
        *((name, "f8") for name in ("hits", "frame", "start", "time", "path", "gain", "glow")),
        *((name, "f8") for name in ("first_flux", "flux", "top_flux", "top_time")),
        *((name, "f8") for name in ("first_x", "first_y", "x", "y", "first_area", "area")),
        *((name, "f8") for name in ("rise", "risen_hits", "heating", "top_heating", "mirroring")),
        ("wall", "f8"),
        ("others", "f8"),
        ("means", "f8", (len(HORIZONS), _TERMS)),
        ("sums", "f8", (len(CURVES), len(BAND_TIMES))),
        ("moments", "f8", (len(HORIZONS), _SIGNALS, _SIGNALS)),
    ]
)
"""A track's state. Fluxes and areas are logs. `wall` and `others` are as at its last detection."""

SCENE = np.dtype([(name, "f8") for name in ("pixels", "light", "usual", "steps", "wall", "others")])
"""A video's state: the plasma's light, summed from its steps, and the wall's `usual` step."""


class Histories:
    """The states of one video's living tracks."""

    def __init__(self, frame_shape: tuple[int, int]) -> None:
        self._slots: dict[Hashable, int] = {}
        self._free: list[int] = []
        self._states, self._scene = np.zeros(0, STATE), np.zeros(1, SCENE)
        self._scene["pixels"], self._scene["light"] = frame_shape[0] * frame_shape[1], np.nan

    def update(
        self,
        frame: int,
        time: float,
        light: float,
        tracks: Sequence[Hashable],
        detections: np.ndarray,
    ) -> np.ndarray:
        """Take a frame's mean `light` and a detection per track, and return the tracks' states."""
        slots = np.array([self._slot(track) for track in tracks], np.int64)
        now = (float(frame), float(time), float(light))
        return _update(self._states, slots, self._scene, np.ascontiguousarray(detections), now)

    def forget(self, tracks: Sequence[Hashable]) -> None:
        for track in tracks:
            self._free.append(slot := self._slots.pop(track))
            self._states[slot] = 0

    def _slot(self, track: Hashable) -> int:
        if track not in self._slots:
            if not self._free:
                self._free = list(range(len(self._states), len(self._states) + 64))
                self._states = np.concatenate([self._states, np.zeros(64, STATE)])
            self._slots[track] = self._free.pop()
        return self._slots[track]


@compiled
def _update(
    states: np.ndarray,
    slots: np.ndarray,
    scenes: np.ndarray,
    detections: np.ndarray,
    now: tuple[float, float, float],
) -> np.ndarray:
    (frame, time, light), scene = now, scenes[0]
    own, is_ongoing, of_events = np.zeros(len(slots)), np.zeros(len(slots), np.bool_), 0.0
    for k in range(len(slots)):
        state, found = states[slots[k]], detections[k]
        # The flux jumps when events merge and the peak saturates, so take both.
        glow = np.log(found[FLUX] * found[PEAK]) / 2
        own[k], state["glow"] = _limited(glow - state["glow"], LARGEST_STEP), glow
        is_ongoing[k] = state["frame"] == frame - 1 and state["hits"] >= ESTABLISHED - 1
        of_events += is_ongoing[k] * (found[FLUX] - np.exp(state["flux"]))
    ongoing = np.sort(own[is_ongoing])
    scene["wall"] += _wall_step(scene, light, of_events / scene["pixels"])
    scene["others"] += _median_without(ongoing, len(ongoing))
    updated = np.empty(len(slots), states.dtype)
    for k in range(len(slots)):
        state = states[slots[k]]
        if state["hits"] == 0:
            _begin(state, detections[k], time)
        else:
            others = scene["others"] - state["others"]
            if is_ongoing[k]:
                others = _median_without(ongoing, np.searchsorted(ongoing, own[k]))
            _add_steps(state, (own[k], scene["wall"] - state["wall"], others), time)
        _add_detection(state, detections[k], time, light)
        state["frame"], state["wall"], state["others"] = frame, scene["wall"], scene["others"]
        updated[k] = state
    return updated


@compiled
def _limited(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@compiled
def _median_without(ordered: np.ndarray, left_out: int) -> float:
    """The median of sorted values but the one at `left_out`, or 0 if none remain."""
    count = len(ordered) - (left_out < len(ordered))
    if count == 0:
        return 0.0
    lower, upper = (count - 1) // 2, count // 2
    return (ordered[lower + (lower >= left_out)] + ordered[upper + (upper >= left_out)]) / 2


@compiled
def _wall_step(scene: np.void, light: float, of_events: float) -> float:
    """The relative change of the frame's light without the events, clipped in a faulty frame."""
    step, scene["light"] = light - scene["light"] - of_events, light
    if not abs(step) > 0 or light == 0:
        return 0.0
    usual = scene["usual"] if scene["steps"] else abs(step)
    step = _limited(step, LARGEST_WALL_STEP * usual)
    # A geometric mean forgets the plasma's ignition within a few frames.
    scene["steps"] = min(scene["steps"] + 1, 30)
    scene["usual"] = usual * max(abs(step) / usual, 1 / LARGEST_WALL_STEP) ** (1 / scene["steps"])
    return _limited(WALL_GAIN * step / abs(light), 1.0)


@compiled
def _begin(state: np.void, found: np.ndarray, time: float) -> None:
    state["start"] = state["time"] = time
    state["first_flux"] = state["top_flux"] = state["flux"] = np.log(found[FLUX])
    state["first_area"] = state["area"] = np.log(found[AREA])
    state["first_x"] = state["x"] = found[X]
    state["first_y"] = state["y"] = found[Y]


@compiled
def _add_steps(state: np.void, steps: tuple[float, float, float], time: float) -> None:
    """Filter the steps of `CURVES`, in e-foldings, into `BANDS`, and add up their products."""
    elapsed, sums, signals = max(time - state["time"], 1e-3), state["sums"], np.ones(_SIGNALS)
    for curve in range(len(CURVES)):
        bands = signals[1 + curve * len(BANDS) :]
        trend = sums[curve, 0] * (1 - np.exp(-elapsed / BAND_TIMES[0]))
        bands[0], bands[1] = steps[curve] - trend, steps[curve]
        for band in range(len(BAND_TIMES)):
            kept = np.exp(-elapsed / BAND_TIMES[band])
            bands[2 + band] = sums[curve, band] = kept * sums[curve, band] + steps[curve]
    own_trend = steps[0] - signals[1]
    weight = 1 / (1 + (own_trend / FLARING_TREND) ** 2) / (1 + (steps[0] / FLARING_STEP) ** 8)
    for horizon in range(len(_HORIZONS)):
        kept, moments = np.exp(-elapsed / _HORIZONS[horizon]), state["moments"][horizon]
        for i in range(_SIGNALS):
            for j in range(_SIGNALS):
                moments[i, j] = kept * moments[i, j] + weight * signals[i] * signals[j]
    state["gain"] += steps[0] - steps[2]


@compiled
def _add_detection(state: np.void, found: np.ndarray, time: float, light: float) -> None:
    elapsed, flux, area = max(time - state["time"], 1e-3), np.log(found[FLUX]), np.log(found[AREA])
    moved = np.hypot(found[X] - state["x"], found[Y] - state["y"])
    terms = (
        area,
        np.log(found[PEAK] / found[NOISE]),
        np.log(found[PEAK] / max(light, found[NOISE])),
        np.log(found[LENGTH]),
        np.log(found[LENGTH] / found[WIDTH]),
        flux - area - np.log(found[PEAK]),
        area - np.log(found[LENGTH] * found[WIDTH]),
        (flux - state["flux"]) / elapsed,
        abs(flux - state["flux"]) / elapsed,
        (area - state["area"]) / elapsed,
        moved / elapsed,
    )
    state["hits"] += 1
    for horizon in range(len(_HORIZONS)):
        rate = min(max(1 / state["hits"], elapsed / _HORIZONS[horizon]), 1)
        means = state["means"][horizon]
        for term in range(_TERMS):
            means[term] += rate * (terms[term] - means[term])
    if flux >= state["top_flux"]:
        state["top_flux"], state["top_time"] = flux, time
    state["path"] += moved
    state["rise"], state["heating"] = found[RISE], found[HEATING]
    state["mirroring"] = found[MIRRORING] if found[RISE] else state["mirroring"]
    state["risen_hits"] += found[RISE] > 0
    state["top_heating"] = max(state["top_heating"], found[HEATING])
    state["time"], state["flux"], state["area"] = time, flux, area
    state["x"], state["y"] = found[X], found[Y]
