"""Sum up each track's past in a state of fixed size, one frame at a time.

Nothing here looks ahead, so a stored video and a live one give the same states. Time counts in
frames of the camera that the model was trained on.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from fusiontool.hotspot.tracking.regions import AREA, FLUX, LENGTH, NOISE, PEAK, WIDTH, X, Y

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
STATE = np.dtype(
    [
        *((name, "f8") for name in ("hits", "frame", "start", "time", "path", "gain")),
        *((name, "f8") for name in ("first_flux", "flux", "top_flux", "top_time", "glow")),
        ("plasma", "f8", 2),
        ("first_place", "f8", 2),
        ("place", "f8", 2),
        ("first_shape", "f8", len(SHAPE)),
        ("shape", "f8", len(SHAPE)),
        ("means", "f8", (len(HORIZONS), _TERMS)),
        ("sums", "f8", (len(CURVES), len(BAND_TIMES))),
        ("moments", "f8", (len(HORIZONS), _SIGNALS, _SIGNALS)),
    ]
)
_HORIZONS = np.array(list(HORIZONS.values()))


class Histories:
    """The states of one video's living tracks."""

    def __init__(self, frame_shape: tuple[int, int]) -> None:
        self._pixels = frame_shape[0] * frame_shape[1]
        self._slots: dict[Hashable, int] = {}
        self._states = np.zeros(0, STATE)
        self._free: list[int] = []
        self._light = np.nan
        self._plasma = np.zeros(2)
        self._usual_wall_step, self._wall_steps = 0.0, 0

    def update(
        self,
        frame: int,
        time: float,
        light: float,
        tracks: Sequence[Hashable],
        detections: np.ndarray,
    ) -> np.ndarray:
        """Take a frame's mean `light` and a detection per track, and return the tracks' states."""
        slots = [self._slot(track) for track in tracks]
        states = self._states[slots]
        flux, place = np.log(detections[:, FLUX]), detections[:, [X, Y]]
        shape = _shape(detections, light)
        if (new := states["hits"] == 0).any():
            _begin(states, new, time, flux, place, shape)
        elapsed = np.maximum(time - states["time"], 1e-3)
        _add_steps(states, self._steps(states, frame, light, detections), elapsed)
        _add_detection(states, elapsed, flux, place, shape)
        states["frame"], states["time"] = frame, time
        states["top_time"][flux >= states["top_flux"]] = time
        self._states[slots] = states
        return states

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

    def _steps(
        self, states: np.ndarray, frame: int, light: float, detections: np.ndarray
    ) -> np.ndarray:
        """How each of `CURVES` has changed since each track was last seen, in e-foldings."""
        # The flux jumps when events merge and the peak saturates, so take both.
        glow = np.log(detections[:, FLUX] * detections[:, PEAK]) / 2
        own = np.clip(glow - states["glow"], -LARGEST_STEP, LARGEST_STEP)
        follows = states["frame"] == frame - 1
        witnesses = follows & (states["hits"] >= ESTABLISHED - 1)
        of_events = (detections[:, FLUX] - np.exp(states["flux"]))[witnesses].sum() / self._pixels
        # Each track's others, and last everybody, which serves the tracks that were out of sight.
        medians = _medians(own, witnesses & ~np.eye(len(own) + 1, len(own), dtype=bool))
        self._plasma += self._wall_step(light, of_events), medians[-1]
        steps = np.column_stack([own, self._plasma - states["plasma"]])
        steps[follows, 2] = medians[:-1][follows]
        states["glow"], states["plasma"] = glow, self._plasma
        return steps * (states["hits"] > 0)[:, None]

    def _wall_step(self, light: float, of_events: float) -> float:
        """The change of the frame's light without the events, cut short in a faulty frame."""
        step, self._light = light - self._light - of_events, light
        if not abs(step) > 0 or not light:
            return 0.0
        usual = self._usual_wall_step or abs(step)
        step = np.clip(step, -LARGEST_WALL_STEP * usual, LARGEST_WALL_STEP * usual)
        # A geometric mean forgets the plasma's ignition within a few frames.
        self._wall_steps += 1
        change = np.log(max(abs(step) / usual, 1 / LARGEST_WALL_STEP))
        self._usual_wall_step = usual * np.exp(change / min(self._wall_steps, 30))
        return float(np.clip(WALL_GAIN * step / abs(light), -1, 1))


def _shape(detections: np.ndarray, light: float) -> np.ndarray:
    area, flux, peak, noise, length, width = detections.T[[AREA, FLUX, PEAK, NOISE, LENGTH, WIDTH]]
    ratios = (peak / noise, peak / np.maximum(light, noise), length, length / width)
    return np.log([area, *ratios, flux / (peak * area), area / (length * width)]).T


def _begin(
    states: np.ndarray,
    new: np.ndarray,
    time: float,
    flux: np.ndarray,
    place: np.ndarray,
    shape: np.ndarray,
) -> None:
    states["start"][new] = states["time"][new] = time
    states["top_flux"][new] = flux[new]
    for name, values in (("flux", flux), ("place", place), ("shape", shape)):
        states[name][new] = states[f"first_{name}"][new] = values[new]


def _medians(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """The median of the values that each row of `counted` flags; 0 if it flags none."""
    if not len(values):
        return np.zeros(len(counted))
    ordered, count = np.sort(np.where(counted, values, np.inf), axis=1), counted.sum(axis=1)
    rows = np.arange(len(counted))
    return np.where(count, (ordered[rows, (count - 1) // 2] + ordered[rows, count // 2]) / 2, 0)


def _add_steps(states: np.ndarray, steps: np.ndarray, elapsed: np.ndarray) -> None:
    """Filter the curves' `steps` (track, curve) into bands, and add up their products."""
    kept = np.exp(-elapsed[:, None] / BAND_TIMES)[:, None]
    trend = states["sums"][..., 0] * (1 - kept[..., 0])
    states["sums"] = kept * states["sums"] + steps[..., None]
    bands = np.concatenate([(steps - trend)[..., None], steps[..., None], states["sums"]], axis=2)
    signals = np.column_stack([np.ones(len(steps)), bands.reshape(len(steps), _SIGNALS - 1)])
    unrest = (1 + (trend[:, 0] / FLARING_TREND) ** 2) * (1 + (steps[:, 0] / FLARING_STEP) ** 8)
    weights = (states["hits"] > 0) / unrest
    products = (weights[:, None] * signals)[:, :, None] * signals[:, None]
    states["moments"] *= np.exp(-elapsed[:, None] / _HORIZONS)[..., None, None]
    states["moments"] += products[:, None]
    states["gain"] += steps[:, 0] - steps[:, 2]


def _add_detection(
    states: np.ndarray, elapsed: np.ndarray, flux: np.ndarray, place: np.ndarray, shape: np.ndarray
) -> None:
    moved = np.hypot(*(place - states["place"]).T)
    brightening, swelling = flux - states["flux"], shape[:, 0] - states["shape"][:, 0]
    change = np.array([brightening, np.abs(brightening), swelling, moved]) / elapsed
    states["hits"] += 1
    rates = np.minimum(np.maximum(1 / states["hits"][:, None], elapsed[:, None] / _HORIZONS), 1)
    terms = np.column_stack([shape, change.T])
    states["means"] += rates[..., None] * (terms[:, None] - states["means"])
    states["path"] += moved
    states["top_flux"] = np.maximum(states["top_flux"], flux)
    states["flux"], states["place"], states["shape"] = flux, place, shape
