"""Add physically plausible events to any video.

Heights are in units of the noise at an event's place, and sizes follow the frame's, so that the
same events suit a small 8-bit camera and a large infrared one.
"""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

import cv2
import numpy as np

from fusiontool.hotspot.classes import ANOMALY, HOT_SPOT, NO_HOT_SPOT
from fusiontool.hotspot.video import sprites
from fusiontool.hotspot.video.scene import Event, flight, lag
from fusiontool.hotspot.video.sprites import Sprite
from fusiontool.hotspot.video.video import Video
from fusiontool.runtime.parallel import SameThread

LABELS = {
    "spot": HOT_SPOT,
    "slow spot": HOT_SPOT,
    "saturating spot": HOT_SPOT,
    "structure": HOT_SPOT,
    "area": HOT_SPOT,
    "debris": ANOMALY,
    "reflection": NO_HOT_SPOT,
    "flash": NO_HOT_SPOT,
}
USUAL_MIX = dict(zip(LABELS, (6, 1.5, 1, 1.5, 1, 2.5, 5, 3), strict=True))
DARK_WALL, LIT_WALL, BRIGHT_STRUCTURE = PLACES = ("dark wall", "lit wall", "bright structure")
# In units of the noise.
FAINTEST, BRIGHTEST, VISIBLE = 12.0, 150.0, 3.0
SURVEYED_PAIRS = 24
# Events cover at most this share of a frame at one time, so that the view stays what it was.
MOST_COVER = 0.06
# Events keep this far apart, in pixels, or else this many frames apart.
SPACING, RESTING_FRAMES = 14, 55


@dataclass(frozen=True)
class Wall:
    """What a video usually shows: its median frame, and the deviation of each pixel in time.

    `light` is the plasma's brightness in each frame, about 1. `shifts` is the camera's shake
    (frame, x and y). No pixel exceeds `white`, and events lie where pixels are `watched`.
    """

    usual: np.ndarray
    noise: np.ndarray
    light: np.ndarray
    shifts: np.ndarray
    white: float
    watched: np.ndarray
    frame_rate: float

    def frames_in(self, seconds: float) -> int:
        """The frames in `seconds`, at 100 frames/s or more so that a slow camera shows a rise."""
        return round(seconds * max(self.frame_rate, 100))

    @cached_property
    def structures(self) -> np.ndarray:
        """The light of what stands out from its surroundings."""
        side = max(min(self.usual.shape) // 10, 5)
        smooth = cv2.GaussianBlur(cv2.medianBlur(self.usual, 3), (0, 0), 1)
        return cv2.morphologyEx(smooth, cv2.MORPH_TOPHAT, np.ones((side, side), np.uint8))

    @cached_property
    def places(self) -> dict[str, np.ndarray]:
        """The flat indices of the watched pixels of each of `PLACES`."""
        pixels = np.flatnonzero(self.watched)
        pixels = pixels[np.argsort(self.structures.ravel()[pixels], kind="stable")]
        rest, bright = np.split(pixels, [len(pixels) - 1 - len(pixels) // 100])
        rest = rest[np.argsort(cv2.blur(self.usual, (9, 9)).ravel()[rest], kind="stable")]
        dark, lit = np.split(rest, [len(rest) // 4])
        return {DARK_WALL: dark, LIT_WALL: lit, BRIGHT_STRUCTURE: bright}


class Implant(NamedTuple):
    """An `event` of one of the kinds in `LABELS`. `noise` is that at its place, in counts."""

    event: Event
    kind: str
    place: str
    noise: float

    def frames_over(self, height: float) -> np.ndarray:
        return np.flatnonzero(self.event.peaks >= height * self.noise * (1 - 1e-6))

    def box(self, frame: int, shape: tuple[int, ...]) -> tuple[int, int, int, int] | None:
        return self.event.sprite_at(frame).box(shape)


def usual_and_noise(video: Video, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the median frame and each pixel's deviation, from the first `length` frames."""
    starts = set(np.linspace(0, max(length - 2, 0), SURVEYED_PAIRS).astype(int).tolist())
    surveyed = islice(chain.from_iterable(video.batches(SameThread())), length)
    frames = {
        index: np.nan_to_num(frame.astype(np.float32), posinf=0, neginf=0)
        for index, frame in enumerate(surveyed)
        if index in starts or index - 1 in starts
    }
    # Blurring the steps keeps the median from sticking at whole counts.
    steps = [cv2.blur(np.abs(frames.get(k + 1, frames[k]) - frames[k]), (5, 5)) for k in starts]
    usual = _median_image([frames[start] for start in starts])
    rounding = 1e-6 * np.abs(usual).max() + 1e-30 if video.pixel_type.kind == "f" else 0.5
    noise = _median_image(steps) * np.float32(np.sqrt(np.pi) / 2)
    return usual, np.maximum(noise, np.float32(rounding))


def _median_image(images: Sequence[np.ndarray]) -> np.ndarray:
    return np.sort(np.stack(images, axis=-1), axis=-1)[..., len(images) // 2].copy()


def plan(
    rng: np.random.Generator, wall: Wall, most: int, mix: Mapping[str, float] = USUAL_MIX
) -> list[Implant]:
    """Draw up to `most` events that keep apart, each kind about as often as `mix` says."""
    kinds, shares = list(mix), np.array(list(mix.values()))
    implants: list[Implant] = []
    taken, cover = np.zeros((0, 6)), np.zeros(len(wall.light))
    for kind in rng.choice(kinds, most, p=shares / shares.sum()).tolist():
        for _ in range(3):
            implant = _draw(rng, wall, kind)
            frames = implant.frames_over(VISIBLE)
            if not len(frames) or not (box := implant.box(frames[0], wall.usual.shape)):
                continue
            if kind != "debris":
                start = np.array([box[0] - SPACING, box[1] - SPACING, frames[0] - RESTING_FRAMES])
                end = np.array([box[2] + SPACING, box[3] + SPACING, frames[-1] + RESTING_FRAMES])
                is_near = ((start < taken[:, 3:]) & (end > taken[:, :3])).all(axis=1).any()
                if is_near or cover[frames].max() > MOST_COVER * wall.usual.size:
                    continue
                taken = np.vstack([taken, [*box[:2], frames[0], *box[2:], frames[-1]]])
                cover[frames] += (box[2] - box[0]) * (box[3] - box[1])
            implants.append(implant)
            break
    return implants


def _draw(rng: np.random.Generator, wall: Wall, kind: str) -> Implant:
    shape, frames = wall.usual.shape, len(wall.light)
    height = np.exp(rng.uniform(np.log(FAINTEST), np.log(BRIGHTEST)))
    if kind == "debris":
        event, noise = flight(rng, shape, frames), float(wall.noise[::8, ::8].mean())
        peaks = event.peaks * 2 * height * noise / event.peaks.max(initial=1)
        return Implant(event._replace(peaks=peaks), kind, LIT_WALL, noise)
    is_structure = kind == "structure"
    place = BRIGHT_STRUCTURE if is_structure else str(rng.choice(PLACES, p=[0.25, 0.45, 0.3]))
    pixels = wall.places[place] if len(wall.places[place]) else wall.places[BRIGHT_STRUCTURE]
    y, x = map(int, np.unravel_index(rng.choice(pixels), shape))
    sprite, noise = _shape(rng, wall, kind, x, y), float(wall.noise[y, x])
    counts = height * noise
    if kind == "flash":
        counts = noise * np.exp(rng.uniform(np.log(VISIBLE), np.log(3 * FAINTEST)))
    if kind == "saturating spot":
        counts = max(counts, rng.uniform(1.2, 3) * (wall.white - wall.usual[y, x]))
    peaks = counts * _light_curve(rng, wall, kind)
    return Implant(Event(LABELS[kind], peaks, lambda _: sprite), kind, place, noise)


def _shape(rng: np.random.Generator, wall: Wall, kind: str, x: int, y: int) -> Sprite:
    side = min(wall.usual.shape)
    if kind == "structure":
        window = sprites.patch(rng, side * rng.uniform(0.06, 0.2)).centred_at(x, y)
        area, part = window.within(wall.usual.shape)
        image = part * (wall.structures[area] + 1e-3 * wall.noise[area])
        return Sprite(image / image.max(), area[1].start, area[0].start)
    if kind == "area":
        return sprites.patch(rng, side * rng.uniform(0.15, 0.3)).centred_at(x, y)
    sprite = sprites.patch(rng, np.exp(rng.uniform(np.log(3), np.log(max(side / 10, 4)))))
    return (sprites.bloomed(rng, sprite) if kind == "saturating spot" else sprite).centred_at(x, y)


def _light_curve(rng: np.random.Generator, wall: Wall, kind: str) -> np.ndarray:
    """An event's brightness in each frame, from 0 to about 1."""
    frames, second = len(wall.light), wall.frames_in(1)
    rise = second * (rng.uniform(1.5, 8) if kind == "slow spot" else 10 ** rng.uniform(-2.3, 0))
    rise = min(rise, 0.6 * frames)
    length, fading = rise + second * rng.uniform(0.5, 1.5), second * rng.uniform(0.02, 0.1)
    if kind == "flash":
        rise, length, fading = second * rng.uniform([0.005, 0.02, 0.005], [0.03, 0.1, 0.03])
    latest = max(frames - rise - 0.4 * second, frames / 3)
    start = rng.uniform(min(0.12 * second, frames / 3), latest)
    # Some are hot before the camera starts.
    since = np.arange(frames) - (-rise if rng.random() < 0.15 * length / frames else start)
    progress = np.maximum(since, 0) / rise
    curve = np.minimum(progress, 1) ** rng.choice([0.5, 1, 2])
    curve = curve if rng.random() < 0.6 else 1 - np.exp(-2 * progress)
    curve *= np.exp(-np.maximum(since - length, 0) / fading)
    curve *= 1 + rng.uniform(0, 0.025) * rng.standard_normal(frames)
    if LABELS[kind] == NO_HOT_SPOT:
        # A reflection fades in like a hot spot, but follows the light without a lag.
        return curve * wall.light
    heated = lag(wall.light.clip(0.3, 2), second * rng.uniform(0.1, 1), start=1)
    return curve * (heated if rng.random() < 0.5 else 1)


def with_implants(
    video: Video, wall: Wall, implants: Sequence[Implant], rng: np.random.Generator
) -> Video:
    """The video's first frames, as many as the `wall` has, with the events added."""
    length = len(wall.light)
    lit = [np.flatnonzero(each.event.peaks > 0.2 * each.noise) for each in implants]

    def batches(pool: Executor) -> Iterator[np.ndarray]:
        first = 0
        for batch in video.batches(pool):
            batch = batch[: length - first].copy()
            for implant, frames in zip(implants, lit, strict=True):
                for frame in frames[(frames >= first) & (frames < first + len(batch))].tolist():
                    _add(batch[frame - first], implant, frame, wall, rng)
            yield batch
            if (first := first + len(batch)) == length:
                return

    times = None if video.times is None else video.times[:length]
    return replace(video, batches=batches, length=length, times=times)


def _add(
    pixels: np.ndarray, implant: Implant, frame: int, wall: Wall, rng: np.random.Generator
) -> None:
    """Add an implant to a frame's `pixels`, shaken with the wall and with shot noise of its own."""
    area, image = implant.event.sprite_at(frame).moved(*wall.shifts[frame]).within(pixels.shape)
    light = np.float32(implant.event.peaks[frame]) * image
    deviation = np.sqrt(0.02 * implant.noise * np.abs(light))
    light += deviation * rng.standard_normal(light.shape, np.float32)
    values = pixels[area] + light
    if pixels.dtype.kind != "f":
        highest = np.maximum(wall.white, pixels[area])
        values = np.rint(values).clip(np.iinfo(pixels.dtype).min, highest)
    pixels[area] = values
