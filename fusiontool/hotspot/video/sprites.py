"""The shapes of simulated events, each as a small image with a peak of 1."""

from typing import NamedTuple

import cv2
import numpy as np

# An event's label covers the pixels that have this share of its peak.
EDGE = 0.25


class Sprite(NamedTuple):
    """An `image` whose top left corner lies at (`left`, `top`) in the frame."""

    image: np.ndarray
    left: int = 0
    top: int = 0

    def centred_at(self, x: float, y: float) -> Sprite:
        rows, columns = self.image.shape
        return Sprite(self.image, round(x - columns / 2), round(y - rows / 2))

    def moved(self, dx: float, dy: float) -> Sprite:
        if abs(dx) + abs(dy) < 0.1:
            return self
        left, top = int(np.floor(dx)), int(np.floor(dy))
        shift = np.array([[1, 0, dx - left], [0, 1, dy - top]], np.float32)
        image = cv2.warpAffine(self.image, shift, [side + 1 for side in self.image.shape[::-1]])
        return Sprite(image, self.left + left, self.top + top)

    def within(self, shape: tuple[int, ...]) -> tuple[tuple[slice, slice], np.ndarray]:
        """The part of a frame that the sprite covers, and the part of the image that lies there."""
        rows, columns = self.image.shape
        y0, y1 = np.clip([self.top, self.top + rows], 0, shape[0])
        x0, x1 = np.clip([self.left, self.left + columns], 0, shape[1])
        part = self.image[y0 - self.top :, x0 - self.left :][: y1 - y0, : x1 - x0]
        return np.s_[y0:y1, x0:x1], part

    def box(self, shape: tuple[int, ...]) -> tuple[int, int, int, int] | None:
        """The label's box, or None if the bright part lies outside the frame."""
        (rows, columns), part = self.within(shape)
        if not part.size or part.max() < 0.5:
            return None
        x, y, width, height = cv2.boundingRect((part >= EDGE).astype(np.uint8))
        x, y = int(x + columns.start), int(y + rows.start)
        return x, y, x + width, y + height


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], scale: float) -> np.ndarray:
    """A random field of unit spread whose features are about `scale` pixels wide."""
    coarse = rng.standard_normal([int(side / scale) + 3 for side in shape], dtype=np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def _axes(reach: float, angle: float) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates along and across the direction `angle`, on a square that reaches that far."""
    y, x = np.mgrid[-int(reach) : int(reach) + 1, -int(reach) : int(reach) + 1].astype(np.float32)
    return x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)


def _as_sprite(image: np.ndarray) -> Sprite:
    image = (image / image.max()).astype(np.float32)
    x, y, width, height = cv2.boundingRect((image > 0.004).astype(np.uint8))
    return Sprite(image[y : y + height, x : x + width])


def spot(rng: np.random.Generator, raggedness: float = 1.0) -> Sprite:
    """A glowing patch of wall, about 64 x 41 px, with a halo and by default a torn edge."""
    length = 64 * rng.lognormal(0, 0.35)
    width = min(length * rng.uniform(0.4, 0.85), 75)
    along, across = _axes(1.3 * length, rng.uniform(0, np.pi))
    radius = np.hypot(2 * along / length, 2 * across / width)
    torn = radius * (1 + 0.14 * raggedness * smooth_noise(rng, radius.shape, width / 4))
    mottle = 1 + 0.11 * raggedness * smooth_noise(rng, radius.shape, width / 6)
    return _as_sprite(mottle / (1 + np.abs(torn) ** 10) + 0.2 * np.exp(-(radius**2) / 1.6))


def patch(rng: np.random.Generator, width: float) -> Sprite:
    """Any glow of about this `width` at half height: round or long, soft or sharp, even or torn."""
    stretch = np.sqrt(rng.choice([1, 1.3, 2, 4]))
    along, across = _axes(1.8 * width * stretch + 2, rng.uniform(0, np.pi))
    radius = np.hypot(along / stretch, across * stretch) * 2 / width
    raggedness = rng.choice([0, 0.05, 0.15]) * (width > 8)
    radius *= np.abs(1 + raggedness * smooth_noise(rng, radius.shape, width / 4))
    mottle = np.abs(1 + raggedness * smooth_noise(rng, radius.shape, width / 6))
    halo = rng.choice([0, 0.15]) * 0.5 ** (radius**2 / 2)
    return _as_sprite(mottle * 0.5 ** np.minimum(radius ** rng.choice([2, 2, 3, 8]), 99) + halo)


def gaussian(width: float) -> Sprite:
    """A round spot of this `width` at half height."""
    return _as_sprite(0.5 ** (np.hypot(*_axes(2 * width, 0)) * 2 / width) ** 2)


def strike_line(rng: np.random.Generator, length: float) -> Sprite:
    """A thin, slightly bent band across the frame, uneven along its length."""
    along, across = _axes(0.6 * length, rng.normal(0, 0.15))
    across += rng.normal(0, 0.2) * along**2 / length
    uneven = 1 + 0.2 * np.sin(along / length * rng.uniform(10, 30))
    profile = np.exp(-((across / rng.uniform(3, 6)) ** 2) / 2 - (2 * along / length) ** 8)
    return _as_sprite(uneven * profile)


def bloomed(rng: np.random.Generator, sprite: Sprite) -> Sprite:
    """Add the charge that a saturated sensor spills along its columns."""
    reach = rng.uniform(0.1, 0.4) * len(sprite.image) + 1
    image = np.pad(sprite.image, [(int(3 * reach),) * 2, (0, 0)])
    return _as_sprite(image + 0.5 * cv2.GaussianBlur(image, (1, 0), sigmaX=0, sigmaY=reach))


def tiny_spot() -> Sprite:
    """A hot spot of 4 x 4 px, as seen on JET."""
    return Sprite(np.ones((4, 4), np.float32))


def sliver(rng: np.random.Generator) -> Sprite:
    """A reflection on an edge, about 26 x 62 px."""
    length, width = 62 * rng.lognormal(0, 0.3), 16 * rng.lognormal(0, 0.3)
    along, across = _axes(1.2 * length, rng.uniform(0, np.pi))
    across += rng.normal(0, 0.4) * along**2 / length
    return _as_sprite(np.exp(-1.4 * ((2 * along / length) ** 4 + (2 * across / width) ** 2)))


def glint(rng: np.random.Generator) -> Sprite:
    along, across = _axes(12, rng.uniform(0, np.pi))
    size = rng.uniform(1.8, 3)
    return _as_sprite(np.exp(-((along / 1.3) ** 2 + across**2) / (2 * size**2)))


def arc(rng: np.random.Generator, longest: float) -> Sprite:
    """A band of plasma light, 130 to 290 px across, and uneven along its length."""
    chord = rng.uniform(130, min(290, longest))
    radius, thickness = chord * rng.uniform(0.6, 1.5), rng.uniform(4, 10)
    along, across = _axes(0.8 * chord, rng.uniform(0, 2 * np.pi))
    across += radius - chord**2 / (16 * radius)
    position = np.arctan2(along, across) / np.arcsin(chord / (2 * radius))
    distance = (np.hypot(along, across) - radius) / thickness
    profile = np.exp(-(distance**2) / 2) + 0.08 * np.exp(-(distance**2) / 12)
    uneven = 1 + 0.25 * np.sin(rng.uniform(2, 7) * position + rng.uniform(0, 7))
    return _as_sprite(profile * uneven * np.exp(-1.2 * position**6))


def streak(start: np.ndarray, end: np.ndarray, thickness: float) -> Sprite:
    """The trail of something that flew from `start` to `end` (x, y) during the exposure."""
    (dx, dy), half = end - start, np.linalg.norm(end - start) / 2
    along, across = _axes(half + 4 * thickness, np.arctan2(dy, dx))
    distance = np.hypot(np.maximum(np.abs(along) - half, 0), across)
    return _as_sprite(np.exp(-((distance / thickness) ** 2) / 2)).centred_at(*(start + end) / 2)
