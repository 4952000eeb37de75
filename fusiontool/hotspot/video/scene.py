"""What a simulated camera sees: its fixed view, and the events of one discharge.

The scenes assume that a reflection follows the plasma's light at once, that a heated tile lags it
and glows on, and that debris moves. Real video may differ, so there is a second kind of scene in
which all classes behave alike and only look different.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.signal import lfilter

from fusiontool.hotspot.classes import ANOMALY, HOT_SPOT, NO_HOT_SPOT
from fusiontool.hotspot.config import Cue
from fusiontool.hotspot.video import sprites
from fusiontool.hotspot.video.sprites import Sprite, smooth_noise

EDICAM_PIXELS = 1280 * 1024
DARK_LEVEL, WALL_LIGHT, STRIPE_DEVIATION = 290.0, 310.0, 18.0


class Event(NamedTuple):
    """A simulated event, with its brightness in counts (`peaks`) and its shape in each frame."""

    label: str
    peaks: np.ndarray
    sprite_at: Callable[[int], Sprite]


@dataclass(frozen=True)
class SimulatedView:
    """A camera's sensor and wall, and the places where each kind of event can appear."""

    dark: np.ndarray
    wall: np.ndarray
    sites: dict[str, list[Sprite]]
    cue: Cue


def _crowding(shape: tuple[int, ...]) -> float:
    """The number of events, relative to a full EDICAM frame."""
    return (shape[0] * shape[1] / EDICAM_PIXELS) ** 0.7


def plasma_light(rng: np.random.Generator, frames: int) -> np.ndarray:
    """The discharge's brightness, about 1: a start, heating steps, flicker and bursts."""
    time = np.arange(frames)
    steps = np.cumsum(rng.random(frames) < 1 / 70)
    heating = lag(rng.uniform(0.75, 1.2, steps[-1] + 1)[steps], 3)
    flicker = 0.12 * lag(rng.standard_normal(frames), 4, start=0)
    bursts = lag((rng.random(frames) < 0.03) * rng.uniform(0.2, 0.7, frames), 2, start=0)
    start = 1 - rng.choice([0, 0.95]) * np.exp(-time / rng.uniform(3, 8))
    return start * heating * (1 + flicker + bursts)


def lag(values: np.ndarray, frames: float, start: float | None = None) -> np.ndarray:
    """Follow `values` with a first-order delay."""
    memory = np.exp(-1 / frames)
    before = values[0] if start is None else start
    return lfilter([1 - memory], [1, -memory], values, zi=[memory * before])[0]


def make_view(
    rng: np.random.Generator, shape: tuple[int, int], cue: Cue = "timing"
) -> SimulatedView:
    y, x = np.indices(shape, dtype=np.float32)
    centre = np.array(shape) * rng.uniform(0.46, 0.54, 2)
    radius = np.hypot(y - centre[0], x - centre[1]) / (max(shape) * rng.uniform(0.48, 0.56))
    field = (1 - 0.3 * radius**2) / (1 + radius ** rng.uniform(20, 60))
    texture = 1 + 0.07 * smooth_noise(rng, shape, 130) + 0.03 * smooth_noise(rng, shape, 25)
    dark = np.tile(DARK_LEVEL + STRIPE_DEVIATION * rng.standard_normal(shape[1]), (shape[0], 1))
    hot_pixels = rng.random(shape) < 1e-4
    dark[hot_pixels] += rng.uniform(300, 3500, hot_pixels.sum())
    wall = 1.1 * WALL_LIGHT * field * texture
    sites = _place_sites(rng, radius < 0.92, cue)
    return SimulatedView(dark.astype(np.float32), wall.astype(np.float32), sites, cue)


def _place_sites(rng: np.random.Generator, field: np.ndarray, cue: Cue) -> dict[str, list[Sprite]]:
    free, crowding = field.copy(), _crowding(field.shape)

    def place(sprite: Sprite, near: np.ndarray | None = None) -> list[Sprite]:
        """Take the first free place: at random, or on the way out from the point `near`."""
        heading = rng.uniform(0, 2 * np.pi)
        for attempt in range(60):
            if near is None:
                position = rng.uniform(0.06, 0.94, 2) * field.shape[::-1]
            else:
                position = near + 3 * attempt * np.array([np.cos(heading), np.sin(heading)])
            if claim(moved := sprite.centred_at(*position)):
                return [moved]
        return []

    def claim(sprite: Sprite) -> bool:
        area, part = sprite.within(field.shape)
        body = part >= sprites.EDGE
        if body.sum() < (sprite.image >= sprites.EDGE).sum() or not free[area][body].all():
            return False
        padded = Sprite(np.pad(sprite.image, 4), sprite.left - 4, sprite.top - 4)
        area, part = padded.within(field.shape)
        free[area] &= cv2.dilate(part, np.ones((7, 7), np.uint8)) < sprites.EDGE
        return True

    def several(count: float, make: Callable[[], Sprite]) -> list[Sprite]:
        return [site for _ in range(max(round(count * crowding), 1)) for site in place(make())]

    sites = {"arc": several(4, lambda: sprites.arc(rng, 0.6 * field.shape[0]))}
    sites["beside arc"] = [
        site for arc in sites["arc"][:2] for site in place(sprites.spot(rng), _peak_of(arc))
    ]
    sites["tile"] = several(6, lambda: sprites.spot(rng))
    sites["look-alike"] = several(6, lambda: sprites.spot(rng, 1 if cue == "timing" else 0.3))
    sites["tiny"] = several(1, sprites.tiny_spot)
    sites["sliver"] = several(36, lambda: sprites.sliver(rng))
    sites["glint"] = []
    for first in several(2, lambda: sprites.glint(rng)):
        heading = rng.uniform(0, 2 * np.pi)
        stride = rng.uniform(20, 34) * np.array([np.cos(heading), np.sin(heading)])
        row = [sprites.glint(rng).centred_at(*_peak_of(first) + k * stride) for k in range(1, 6)]
        sites["glint"] += [first, *filter(claim, row)]
    if cue == "appearance":
        sites["streak"] = several(
            5, lambda: sprites.streak(np.zeros(2), rng.uniform(-1, 1, 2) * 20 + 25, 2)
        )
    return sites


def _peak_of(sprite: Sprite) -> np.ndarray:
    y, x = np.unravel_index(sprite.image.argmax(), sprite.image.shape)
    return np.array([sprite.left + x, sprite.top + y], dtype=float)


def make_events(rng: np.random.Generator, view: SimulatedView, light: np.ndarray) -> list[Event]:
    events = []

    def add(label: str, kind: str, share: float, peaks: Callable[[], np.ndarray]) -> None:
        peaks = peaks if view.cue == "timing" else either
        for site in view.sites[kind]:
            if rng.random() < share:
                events.append(Event(label, peaks(), lambda _, site=site: site))  # type: ignore[misc]

    def heated() -> np.ndarray:
        return rng.uniform(1200, 3400) * _heating(rng, light)

    def mirrored(low: float, high: float, lasting: float) -> Callable[[], np.ndarray]:
        return lambda: rng.uniform(low, high) * light * _visibility(rng, len(light), lasting)

    def either() -> np.ndarray:
        return heated() if rng.random() < 0.5 else mirrored(1000, 3000, lasting=0.6)()

    add(HOT_SPOT, "tile", 0.35, heated)
    add(HOT_SPOT, "beside arc", 0.45, heated)
    add(HOT_SPOT, "tiny", 0.35, lambda: np.full(len(light), rng.uniform(1500, 3000)))
    add(NO_HOT_SPOT, "arc", 0.9, mirrored(1500, 3200, lasting=1))
    add(NO_HOT_SPOT, "look-alike", 0.6, mirrored(1000, 3000, lasting=0.8))
    add(NO_HOT_SPOT, "sliver", 0.8, mirrored(350, 1600, lasting=0.3))
    add(NO_HOT_SPOT, "glint", 0.8, mirrored(400, 1500, lasting=0.7))
    if view.cue == "appearance":
        add(ANOMALY, "streak", 0.7, either)
        return events
    flights = 1 + rng.poisson(2.5 * np.sqrt(_crowding(view.dark.shape)) * len(light) / 300)
    return events + [flight(rng, view.dark.shape, len(light)) for _ in range(flights)]


def _heating(rng: np.random.Generator, light: np.ndarray) -> np.ndarray:
    """A flare, a long hold that lags the plasma's light and creeps upwards, and a fade."""
    time = np.arange(len(light))
    since = np.maximum(time - rng.uniform(0.05, 0.65) * len(light), 0)
    rise = rng.uniform(1.5, 4) if rng.random() < 0.7 else rng.uniform(10, 35)
    fade = np.exp(-np.maximum(since - rng.uniform(100, 260), 0) / rng.uniform(5, 10))
    power = lag(light, rng.uniform(10, 40), start=1) * (0.8 + 0.25 * (1 - np.exp(-since / 80)))
    flicker = 1 + 0.015 * rng.standard_normal(len(light))
    return (1 - np.exp(-since / rise)) * fade * power * flicker


def _visibility(rng: np.random.Generator, frames: int, lasting: float) -> np.ndarray:
    """When a reflection faces the camera: throughout, after fading in, or for a short while."""
    time = np.arange(frames)
    shimmer = 1 + 0.02 * rng.standard_normal(frames)
    if rng.random() >= lasting:
        start, duration = rng.uniform(0, frames - 5), 3 + rng.lognormal(2.2, 0.8)
        return shimmer * np.clip(np.minimum(time - start, start + duration - time) / 1.5, 0, 1)
    if rng.random() < 0.5:
        return shimmer
    since = np.maximum(time - rng.uniform(0.05, 0.65) * frames, 0)
    return shimmer * (1 - np.exp(-since / rng.uniform(2, 30)))


def flight(rng: np.random.Generator, shape: tuple[int, ...], frames: int) -> Event:
    """Debris is a thin streak that speeds up and fades. A pellet is a slower, broad cloud."""
    is_debris = rng.random() < 0.7
    life = min(int(rng.integers(8, 15) if is_debris else rng.integers(12, 40)), frames - 1)
    first = int(rng.integers(0, frames - life))
    start = rng.uniform(0.15, 0.85, 2) * shape[::-1]
    inwards = np.array(shape[::-1]) / 2 - start
    heading = np.arctan2(inwards[1], inwards[0]) + rng.normal(0, 0.5)
    heading = heading + rng.normal(0, 0.02) * np.arange(life)
    slowest, fastest = ((12, 20), (30, 45)) if is_debris else ((2, 5), (3, 9))
    speed = np.linspace(rng.uniform(*slowest), rng.uniform(*fastest), life)
    moves = speed[:, None] * np.column_stack([np.cos(heading), np.sin(heading)])
    path = start + np.vstack([[0, 0], np.cumsum(moves, axis=0)])
    thickness = rng.uniform(1.2, 2.5) if is_debris else rng.uniform(7, 15)
    peaks = np.zeros(frames)
    peaks[first : first + life] = rng.uniform(900, 3000) * np.geomspace(1, 0.2, life)

    def sprite_at(frame: int) -> Sprite:
        return sprites.streak(path[frame - first], path[frame - first + 1], thickness)

    return Event(ANOMALY, peaks, sprite_at)
