"""Test videos: made-up events and disturbances on frames that were measured at MAST.

Nothing here comes from the package, so that its own implants cannot flatter it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import h5py
import numpy as np
from scipy import ndimage

RATE = 100
VIEWS = ("infrared", "visible", "turbulent")
FLAT_TOP = slice(38, 60)
# Seconds from an event's start to its full height.
RISES = (0.0, 0.1, 0.4, 1.5)
SLOW_RISE = 20.0
# Boxes (x0, y0, x1, y1) in which an event's centre may lie.
INFRARED_PLACES = {
    "dark wall": (85, 45, 165, 85),
    "textured wall": (20, 185, 235, 270),
    "glow": (40, 112, 215, 140),
    "glint": (116, 205, 122, 211),
    "strike line": (70, 186, 180, 192),
}
VISIBLE_PLACES = {
    "dark wall": (6, 12, 34, 50),
    "textured wall": (60, 70, 135, 150),
    "glow": (122, 30, 140, 42),
    "glint": (205, 124, 225, 128),
    "strike line": (116, 190, 122, 198),
}
PLACEMENTS = (*VISIBLE_PLACES, "on a reflection", "whole area", "slow rise")


@dataclass(frozen=True)
class Wall:
    """`frames` are played in a random walk. `noise` is added, and `sigma` is all that results."""

    frames: np.ndarray
    noise: np.ndarray
    sigma: np.ndarray
    black: float
    white: int
    flicker: float
    places: dict[str, tuple[int, int, int, int]]


class Spot(NamedTuple):
    """An `image` with a peak of 1 at (`x`, `y`), and its height in counts in each frame.

    A spot that `mirrors` is multiplied by the plasma's light. `sigma` is the noise at its place.
    """

    x: int
    y: int
    image: np.ndarray
    heights: np.ndarray
    sigma: float
    mirrors: bool = False

    def reaches(self, sigmas: float) -> int:
        return int(np.argmax(self.heights >= sigmas * self.sigma * (1 - 1e-9)))

    def is_in(self, x0: int, y0: int, x1: int, y1: int) -> bool:
        """Whether a box is about this spot: it holds its bright part, and little else."""
        inside = self.image[max(y0 - 3, 0) : y1 + 3, max(x0 - 3, 0) : x1 + 3]
        most_area = 6 * (np.ptp(np.nonzero(self.image > 0.1), axis=1) + 6).prod()
        return bool(inside.max(initial=0) > 0.5 and (x1 - x0) * (y1 - y0) <= most_area)


def discharge(data: Path) -> np.ndarray:
    with h5py.File(data / "video" / "mast_discharge.h5") as file:
        return file["frames"][()]


def wall(data: Path, view: str, for_training: bool = False) -> Wall:
    """`visible` is the flat top's mean, and `turbulent` its frames: the even ones for training."""
    if view == "infrared":
        with h5py.File(data / "video" / "mast_infrared.h5") as file:
            frames = file["frames"][2:3].astype(np.float32)
        noise = np.full(frames.shape[1:], 2.1, np.float32)
        return Wall(frames, noise, noise, 1400, 2**14 - 1, 0.005, INFRARED_PLACES)
    frames = discharge(data)[FLAT_TOP][int(not for_training) :: 2].astype(np.float32)
    if view == "visible":
        frames = frames.mean(axis=0, keepdims=True)
        noise = np.sqrt(4 + 0.08 * frames[0])
    else:
        noise = np.ones(frames.shape[1:], np.float32)
    sigma = np.sqrt(ndimage.uniform_filter(frames.var(axis=0), 5) + noise**2)
    return Wall(frames, noise, sigma, 0, 255, 0.03, VISIBLE_PLACES)


def blob(rng: np.random.Generator, shape: tuple[int, ...], x: int, y: int, r: float) -> np.ndarray:
    """From a cusp to a flat top, and up to twice as long as it is wide."""
    rows, columns = np.indices(shape)
    turned = (columns - x + 1j * (rows - y)) * np.exp(1j * rng.uniform(0, np.pi))
    distance = np.hypot(turned.real / rng.uniform(1, 2), turned.imag) / r
    return (0.5 ** (distance ** rng.choice([1.5, 2, 2, 6]))).astype(np.float32)


def spot_at(rng: np.random.Generator, wall: Wall, place: str, heights: np.ndarray) -> Spot:
    """`heights` are in units of the noise at the spot."""
    x0, y0, x1, y1 = wall.places[place]
    x, y = int(rng.integers(x0, x1)), int(rng.integers(y0, y1))
    image = blob(rng, wall.sigma.shape, x, y, np.exp(rng.uniform(np.log(1.8), np.log(9))))
    return Spot(x, y, image, heights * wall.sigma[y, x], float(wall.sigma[y, x]))


def ramp(frames: int, start: int, seconds: float) -> np.ndarray:
    return np.clip((np.arange(frames) - start + 1) / max(seconds * RATE, 1), 0, 1)


def accident(rng: np.random.Generator, wall: Wall, placement: str) -> list[Spot]:
    """A hot spot, and then the harmless reflection on which it lies, if there is one."""
    rise = SLOW_RISE if placement == "slow rise" else rng.choice(RISES)
    start = int(rng.integers(120, 220))
    frames = start + round(rise * RATE) + 120
    heights = np.exp(rng.uniform(np.log(14), np.log(90))) * ramp(frames, start, rise)
    place = placement if placement in wall.places else "textured wall"
    spot, shape = spot_at(rng, wall, place, heights), wall.sigma.shape
    if placement == "whole area":
        return [spot._replace(image=blob(rng, shape, spot.x, spot.y, rng.uniform(16, 28)))]
    if placement == "strike line":
        scene = wall.frames.mean(axis=0)
        ridge = ndimage.white_tophat(ndimage.gaussian_filter(scene, 1), 15)
        ridge *= blob(rng, shape, spot.x, spot.y, 22)
        y, x = np.unravel_index(ridge.argmax(), shape)
        sigma = float(wall.sigma[y, x])
        return [Spot(int(x), int(y), ridge / ridge.max(), heights * sigma, sigma)]
    if placement == "on a reflection":
        image = blob(rng, shape, spot.x + 3, spot.y - 2, rng.uniform(6, 12))
        level = np.full(frames, min(40 * spot.sigma, 70))
        return [spot, spot._replace(image=image, heights=level, mirrors=True)]
    return [spot]


def reflection(rng: np.random.Generator, wall: Wall) -> Spot:
    """A harmless one that fades in."""
    heights = rng.uniform(14, 40) * ramp(400, int(rng.integers(120, 200)), rng.choice(RISES[1:]))
    return spot_at(rng, wall, "textured wall", heights)._replace(mirrors=True)


def film(
    rng: np.random.Generator, wall: Wall, frames: int, spots: list[Spot], disturbed: bool = True
) -> Iterator[np.ndarray]:
    """A `disturbed` video has flicker, ELMs, shake of up to 3 px, gain steps and speckle."""
    lit = ndimage.gaussian_filter(wall.frames.mean(axis=0) - wall.black, 4)
    divertor = 0.3 + 0.7 * (lit / lit.max()).clip(0) ** 2
    index, gain, elm, decay, flicker = int(rng.integers(len(wall.frames))), 1.0, 0.0, 0.0, 0.0
    sway, shaking = np.zeros(2), 0.1
    for frame in range(frames):
        index = (index + rng.choice([-1, 1])) % (2 * len(wall.frames))
        if disturbed:
            flicker = 0.7 * flicker + 0.7 * wall.flicker * rng.normal()
            elm *= decay
            if rng.random() < 2 / RATE:
                elm, decay = elm + rng.uniform(0.2, 1.2), np.exp(-1 / rng.uniform(0.5, 3))
            if rng.random() < 0.25 / RATE:
                gain = rng.uniform(0.8, 1.2)
            if rng.random() < 0.7 / RATE:
                shaking = rng.choice([0.0, 0.1, 0.5, 1.2])
            sway = (0.6 * sway + 0.8 * shaking * rng.normal(size=2)).clip(-3, 3)
        scene = wall.frames[min(index, 2 * len(wall.frames) - 1 - index)] - wall.black
        scene = scene + sum(float(s.heights[frame]) * s.image for s in spots if s.mirrors)
        scene *= float(1 + flicker) + float(elm) * divertor
        scene += sum(float(s.heights[frame]) * s.image for s in spots if not s.mirrors)
        if sway.any():
            move, size = np.column_stack([np.eye(2), sway]), scene.shape[::-1]
            scene = cv2.warpAffine(scene, move, size, borderMode=cv2.BORDER_REPLICATE)
        scene = gain * (scene + wall.black + wall.noise * rng.standard_normal(scene.shape, "f4"))
        for _ in range(rng.poisson(3 * disturbed)):
            y, x, height, width = rng.integers([0, 0, 1, 1], [*scene.shape, 4, 4])
            scene[y : y + height, x : x + width] += rng.uniform(60, 1500)
        yield np.rint(scene).clip(0, wall.white).astype(np.min_scalar_type(wall.white))


def write(path: Path, frames: Iterator[np.ndarray] | np.ndarray) -> None:
    with h5py.File(path, "w") as file:
        file["frames"] = stack = np.array(list(frames))
        file["time"] = np.arange(len(stack)) / RATE
