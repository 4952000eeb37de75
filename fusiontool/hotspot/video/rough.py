"""What makes a simulated scene as hard as a measured one: wall, camera and hot spots."""

from dataclasses import replace

import cv2
import numpy as np

from fusiontool.hotspot.classes import NO_HOT_SPOT
from fusiontool.hotspot.video import sprites
from fusiontool.hotspot.video.implants import Wall, plan
from fusiontool.hotspot.video.scene import Event, SimulatedView, lag
from fusiontool.hotspot.video.simulate import FRAME_RATE, FULL_SCALE, READ_NOISE, Camera
from fusiontool.hotspot.video.sprites import smooth_noise

SPOT_MIX = {"spot": 2.0, "slow spot": 1.0, "saturating spot": 1.0, "structure": 2.0, "area": 0.5}
HOT_SPOTS_PER_SECOND = 1.5
# Probabilities per frame.
ELM_RATE, GAIN_STEP_RATE, SHAKE_BURST_RATE = 0.03, 0.004, 0.01


def roughened(rng: np.random.Generator, view: SimulatedView) -> SimulatedView:
    """The same view with a wall of tiles, and a strike line across it."""
    shape = view.wall.shape
    y, x = np.indices(shape, dtype=np.float32)
    turned = (x + 1j * y) * np.exp(1j * rng.uniform(0, np.pi)) / (min(shape) / rng.uniform(7, 12))
    turned += 0.15 * smooth_noise(rng, shape, min(shape) / 2)
    across, down = np.floor(turned.real).astype(int), np.floor(turned.imag).astype(int)
    is_gap = np.minimum(turned.real - across, turned.imag - down) < 0.06
    tiles = rng.lognormal(0, 0.35, (64, 64))[across % 64, down % 64] * np.where(is_gap, 0.3, 1)
    texture = cv2.GaussianBlur(tiles * (1 + 0.1 * smooth_noise(rng, shape, 5)), (0, 0), 0.8)
    line = sprites.strike_line(rng, 0.6 * shape[1])
    line = line.centred_at(shape[1] / 2, shape[0] * rng.uniform(0.65, 0.8))
    wall = (2 * view.wall * texture).astype(np.float32)
    return replace(view, wall=wall, sites={**view.sites, "strike line": [line]})


def with_elms(rng: np.random.Generator, light: np.ndarray) -> np.ndarray:
    bursts = (rng.random(len(light)) < ELM_RATE) * rng.uniform(0.5, 2, len(light))
    return light * (1 + lag(bursts, 1.5, start=0))


def hard_events(rng: np.random.Generator, view: SimulatedView, light: np.ndarray) -> list[Event]:
    """The strike line, and hot spots that also lie on it, on glints and on whole areas."""
    (line,), shape = view.sites["strike line"], view.wall.shape
    usual, height = view.dark + view.wall, rng.uniform(900, 1600)
    area, image = line.within(shape)
    usual[area] += np.float32(height) * image
    noise, watched = np.full(shape, 1.3 * READ_NOISE, np.float32), view.wall > view.wall.mean() / 4
    wall = Wall(usual, noise, light, np.zeros((len(light), 2)), FULL_SCALE, watched, FRAME_RATE)
    count = max(round(HOT_SPOTS_PER_SECOND * len(light) / FRAME_RATE), 2)
    hot_spots = [implant.event for implant in plan(rng, wall, count, SPOT_MIX)]
    return [Event(NO_HOT_SPOT, height * light, lambda _: line), *hot_spots]


class RoughCamera(Camera):
    """Shakes by up to 3 px in bursts, steps its gain, and is hit by ten times the speckle."""

    speckles_per_pixel = 4e-5

    def __init__(self, rng: np.random.Generator, frames: int) -> None:
        def piecewise(rate: float, values: np.ndarray) -> np.ndarray:
            return values[np.cumsum(rng.random(frames) < rate)]

        strength = piecewise(SHAKE_BURST_RATE, rng.choice([0.1, 0.8, 2.0], frames + 1))
        sway = [lag(strength * rng.standard_normal(frames), 1, start=0) for _ in "xy"]
        self.shifts = np.transpose(sway).clip(-3, 3)
        self.gains = piecewise(GAIN_STEP_RATE, rng.uniform(0.75, 1.25, frames + 1))

    def record(self, frame: int, scene: np.ndarray, dark: np.ndarray) -> np.ndarray:
        """Apply the frame's shake and gain to the light. Stripes and hot pixels stay in place."""
        move, light = np.column_stack([np.eye(2), self.shifts[frame]]), scene - dark
        shaken = cv2.warpAffine(light, move, light.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        return dark + np.float32(self.gains[frame]) * shaken
