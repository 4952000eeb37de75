"""The change channel: find what is brighter than the same place used to be.

The past is kept as a *reference* image, in bins. Each frame is steadied, and compared with the
reference times a gain plus an offset, which stand for the plasma's light and the camera's gain.
What is left is the *excess*. Its deviation is measured in time, so a wall's texture is no noise.
A change must last three frames, which speckle and fast debris do not.
"""

from collections.abc import Iterable
from math import log
from typing import NamedTuple

import cv2
import numpy as np

from fusiontool.hotspot.config import DetectConfig
from fusiontool.hotspot.tracking import reference, shake
from fusiontool.hotspot.tracking.background import BIN, BLOCK
from fusiontool.hotspot.tracking.blobs import (
    EDGE_RATIO,
    FLUX,
    GROW_RATIO,
    PEAK,
    X0,
    X1,
    Y0,
    Y1,
    group_bins,
)
from fusiontool.hotspot.tracking.light import EVOLVING_MISMATCH, Light, Plasma, fit_light, quantiles
from fusiontool.hotspot.tracking.sifting import sift
from fusiontool.hotspot.tracking.view import View
from fusiontool.runtime.jit import compiled

# A change starts at this many deviations for each unit of `detect.threshold`.
DEVIATIONS_PER_THRESHOLD = 1.5
# No change is reported in these first frames. Where the plasma evolves, the reference ages no more.
LEARNING_FRAMES = 8
# The reference forgets over this time, and moves by at most `MOST_PULL` deviations within it.
MEMORY_SECONDS, LEAST_MEMORY_FRAMES, MOST_PULL = 10.0, 400, 3.0
# No deviation counts as less than these multiples of the quietest blocks', of a neighbour's, and of
# the noise from pixel to pixel, which a compressed video keeps while it holds each pixel still.
OVER_QUIETEST, OVER_NEIGHBOUR, OVER_PIXEL_NOISE = 1.4, 0.7, 0.12
# A change must be this much stronger than any darkening beside it. Else something has only moved.
OVER_DARKENING = 1.5
# This share of its light must be new. A glint that comes into focus takes it from its own rim.
LEAST_NET_SHARE = 0.5
# The reference follows such a change by this share in each frame.
REFOCUSING_RATE = 0.1
# As a share of the light around it, a change must be this many times the plasma's mismatch.
OVER_MISMATCH = 15.0
# As a share of a bright structure on or beside which it lies, this many times the light's flicker.
OVER_FLICKER = 7.0
# A limit that `tolerate` has raised decays over this time.
TOLERATED_SECONDS = 60.0
# The assumed ratio of a change's peak excess to its mean.
PEAK_OVER_MEAN = 1.5
# A change's halo reaches down to this excess.
HALO_DEVIATIONS = 1.5
# A younger reference may have learnt an event that has no track yet.
SETTLED_FRAMES = 30
FRAMES_BETWEEN_SURVEYS, FRAMES_BETWEEN_VIEWS = 32, 4
SAMPLED_BINS = 1500
NEIGHBOURS = np.ones((3, 3), np.uint8)


class Step(NamedTuple):
    """A change's mean `excess`, and how it (`own`) and the plasma's `light` grew in this frame.

    Growth is in e-foldings. `underneath` is the light that was there before, over the excess.
    """

    excess: float
    own: float
    light: float
    underneath: float


class _Surroundings(NamedTuple):
    """Near each block: the deepest `darkening`, the broad light `around`, and the height of any
    `structure` above that light.
    """

    darkening: np.ndarray
    around: np.ndarray
    structure: np.ndarray


class ChangeChannel:
    """Finds the changes in one video, whose frames must come in order.

    `watched` flags the unmasked bins. `shift` is the latest shake, and `deviation` is per block.
    """

    def __init__(self, config: DetectConfig, watched: np.ndarray) -> None:
        self._config, self._watched = config, watched
        self._seed = config.threshold * DEVIATIONS_PER_THRESHOLD
        images = np.zeros((6, *watched.shape), np.float32)
        self._smoothed, self.reference, self._white_share, *excesses = images
        self._excesses = tuple(excesses)
        blocks = (-(-watched.shape[0] // BLOCK), -(-watched.shape[1] // BLOCK))
        per_block = np.zeros((4, *blocks), np.float32)
        self._variance, self._ages, self._tolerated, self.deviation = per_block
        self._frames, self._white = 0, np.inf
        self._landmarks, self._ranked = np.zeros((0, 5)), np.zeros(0, np.int64)
        self.plasma, self.shift, self.view = Plasma(), np.zeros(2), View()

    def __call__(self, frame: np.ndarray, seconds: float, least_noise: float) -> np.ndarray:
        """Return a row of `Detection` fields for each change. `seconds` have passed since the last.

        `least_noise` is that from pixel to pixel in the frame's quiet parts.
        """
        landmarks = shake.trusted(self._landmarks, self._excesses, self._seed * self.deviation)
        self.shift = shake.measure_shift(frame, landmarks, self.shift)
        shake.steadied(frame, self.shift, self._smoothed)
        self._prepare_reference(frame)
        self._frames += 1
        near = self._compare(seconds, least_noise)
        edges, limits = self._limits(near)
        self._learn(limits, near.around, seconds)
        return self._blobs(frame, edges, limits)

    def new_shares(self, detections: np.ndarray) -> np.ndarray:
        """The share of each detection's light that is excess. NaN if the reference is too young."""
        return _new_shares(detections, self._excesses[0], self._ages, self.shift)

    def step_in(self, detection: np.ndarray) -> Step:
        box, (gain, _, black) = self._bins_of(detection), self.plasma.light
        level, previous, _, beneath = reference.weighted_levels(self._excesses, self.reference, box)
        underneath = gain * (beneath - black) / level
        return Step(level, log(level / previous), self.plasma.step, underneath)

    def absorb(self, detection: np.ndarray, others: Iterable[np.ndarray]) -> bool:
        """Make a change part of the reference, so that a spot on top of it is a change again.

        Its halo goes with it, so this does nothing and returns False if it touches one of `others`.
        """
        lasting = cv2.blur(np.minimum(*self._excesses[1:]), (3, 3))
        is_raised = lasting > np.float32(HALO_DEVIATIONS * self.deviation.min())
        components = cv2.connectedComponents(is_raised.view(np.uint8))[1]

        def component_of(found: np.ndarray) -> int:
            left, top, right, bottom = self._bins_of(found)
            box = np.s_[top:bottom, left:right]
            weights = lasting[box].ravel().clip(0)
            return int(np.bincount(components[box].ravel(), weights, minlength=1).argmax())

        own = component_of(detection)
        if not own or own in map(component_of, others):
            return False
        bins = components == own
        excess = np.minimum(self._excesses[0][bins], 3 * lasting[bins])
        self.reference[bins] += excess / np.float32(self.plasma.light.gain)
        return True

    def tolerate(self, detection: np.ndarray, excess: float) -> None:
        """Raise the limit where a faint change came and went: the plasma may wander there again.

        A change that is still there has only lost its track and may be a slow rise, so is ignored.
        """
        if self.step_in(detection).excess > excess / 2:
            return
        left, top, right, bottom = (edge // BLOCK for edge in self._bins_of(detection, BLOCK))
        blocks = self._tolerated[top : bottom + 1, left : right + 1]
        np.maximum(blocks, np.float32(PEAK_OVER_MEAN * excess), out=blocks)

    def _bins_of(self, detection: np.ndarray, margin: int = 0) -> tuple[int, int, int, int]:
        (x0, y0, x1, y1), (dx, dy) = detection[:4].tolist(), self.shift.tolist()
        height, width = self.reference.shape
        return (
            max(int((x0 - dx) / BIN) - margin, 0),
            max(int((y0 - dy) / BIN) - margin, 0),
            min(int((x1 - dx) / BIN) + margin + 1, width),
            min(int((y1 - dy) / BIN) + margin + 1, height),
        )

    def _prepare_reference(self, frame: np.ndarray) -> None:
        """Start or rebase the reference, and now and then survey its landmarks and white pixels."""
        if self._frames < 2:
            # Speckle is in one frame only.
            earlier = self.reference if self._frames else np.inf
            np.minimum(earlier, self._smoothed, out=self.reference)
        if is_counted := frame.dtype.kind != "f":
            self._raise_white(self._smoothed.max())
        if is_rebased := self.plasma.has_left_reference:
            self._rebase()
        is_learning = self._frames < LEARNING_FRAMES
        if is_learning or is_rebased or self._frames % FRAMES_BETWEEN_SURVEYS == 0:
            self._choose_bins()
            if is_counted and (is_learning or self.plasma.is_evolving):
                self._find_white(frame)

    def _rebase(self) -> None:
        """Bring the reference up to the present light, and let it learn anew but under changes.

        No gain is exact over so wide a range, so each structure may be up to twice as bright.
        """
        gain, offset, lift, white = self._light_terms(self.plasma.light)
        expected = np.minimum(gain * self.reference + offset + lift * self._white_share, white)
        self.plasma.rebase()
        structure = np.maximum(expected - np.float32(self.plasma.light.black), 0)
        first, second, third = self._excesses
        usual = np.clip(third, np.minimum(first, second), np.maximum(first, second))
        surplus = np.clip(usual, 0, structure)
        self.reference[:] = expected + surplus
        for excess in self._excesses:
            excess -= surplus
        left = cv2.resize(usual - surplus, self._ages.shape[::-1], interpolation=cv2.INTER_AREA)
        self._ages[cv2.dilate(left, NEIGHBOURS) < self._seed * self.deviation] = 1

    def _choose_bins(self) -> None:
        """Choose the bins by which shake and light are measured."""
        self._landmarks, values = shake.find_landmarks(self.reference), self.reference.ravel()
        sampled = np.linspace(0, values.size - 1, min(SAMPLED_BINS, values.size)).astype(np.int64)
        self._ranked = sampled[np.argsort(values[sampled])]

    def _raise_white(self, brightest: float) -> None:
        """Set the clipping level to the full scale of the fewest bits that hold all values yet."""
        white = max(2.0 ** round(brightest).bit_length() - 1, 255)
        if white > self._white or self._white == np.inf:
            self._white, self._white_share[:] = white, 0

    def _find_white(self, frame: np.ndarray) -> None:
        """Note what is clipped or burnt in, since that stays white when the light falls."""
        shake.steadied((frame >= 0.9 * self._white).view("u1"), self.shift, self._white_share)
        # Speckle is white too, but is not in the reference.
        self._white_share *= self._white_share * self._white <= 1.5 * self.reference

    def _light_terms(self, light: Light) -> np.ndarray:
        lift = max(self._white * (1 - light.gain) - light.offset, 0) if self._white < np.inf else 0
        return np.array([light.gain, light.offset, lift, self._white], np.float32)

    def _compare(self, seconds: float, noise: float) -> _Surroundings:
        """Compute the excess, and update the deviation, the plasma's state and the view."""
        past, now = (image.ravel()[self._ranked] for image in (self.reference, self._smoothed))
        light = Light(*fit_light(past, now, least := OVER_PIXEL_NOISE * noise))
        self._excesses = (self._excesses[-1], *self._excesses[:-1])
        images = (self._smoothed, self.reference, self._white_share)
        deepest, brightest, squares, counts, found, excess = reference.compare(
            *images, self._light_terms(light), self._excesses[0]
        )
        reference.learn_variance(self._variance, squares, counts, self._frames, least)
        least, expected = self._measure_deviation(least), found - excess
        self.plasma.update(light, found, excess, least, seconds)
        broad = cv2.medianBlur(found, 5)
        if self._frames % FRAMES_BETWEEN_VIEWS == 1:
            self.view = View.of(broad, brightest - expected, self.deviation / least, noise)
        # Otherwise a wide hot area would be its own surroundings.
        most = np.inf
        if self.plasma.mismatch < EVOLVING_MISMATCH:
            most = 2 * cv2.medianBlur(expected, 5) - np.float32(light.black_in_frame)
        highest = cv2.dilate(np.maximum(brightest, found), NEIGHBOURS)
        return _Surroundings(
            darkening=cv2.dilate(deepest, NEIGHBOURS),
            around=cv2.dilate(np.minimum(broad, most), NEIGHBOURS),
            structure=np.subtract(highest, cv2.erode(broad, NEIGHBOURS, iterations=2)),
        )

    def _limits(self, near: _Surroundings) -> tuple[np.ndarray, np.ndarray]:
        """Per block, the excess down to which a change reaches, and that at which one starts.

        Only the second depends on what is nearby, or a spot's halo would fall apart into changes.
        """
        plasma, noisy = self.plasma, np.float32(self._seed) * self.deviation
        if self._frames <= LEARNING_FRAMES:
            return noisy + np.inf, noisy + np.inf
        lit = near.around - np.float32(plasma.light.black_in_frame)
        mismatched = np.float32(OVER_MISMATCH * plasma.mismatch) * lit
        nearby = np.maximum(
            np.float32(OVER_DARKENING) * near.darkening,
            np.float32(OVER_FLICKER * plasma.flicker) * near.structure,
        )
        if plasma.is_evolving:
            self._ages[mismatched > noisy] = LEARNING_FRAMES - 1
        usual = np.maximum(noisy, mismatched)
        starts = np.maximum(np.maximum(usual, nearby), self._tolerated)
        return np.float32(GROW_RATIO) * usual, starts

    def _measure_deviation(self, least: float) -> float:
        """Update each block's deviation, and return the floor that was applied to all."""
        own = cv2.sqrt(self._variance)
        least = max(OVER_QUIETEST * quantiles(own, 0.25)[0], least)
        beside = np.float32(OVER_NEIGHBOUR) * cv2.dilate(own, NEIGHBOURS)
        self.deviation = np.maximum(np.maximum(own, beside), np.float32(least))
        return least

    def _learn(self, limits: np.ndarray, around: np.ndarray, seconds: float) -> None:
        """Move the reference towards the frame, except under changes.

        Where it is young, only changes that also stand out in the frame itself are spared.
        Otherwise each place that the plasma's edge had once passed would stay a change.
        """
        self._ages = np.minimum(self._ages + 1, max(MEMORY_SECONDS / seconds, LEAST_MEMORY_FRAMES))
        self._tolerated *= np.float32(1 - min(seconds / TOLERATED_SECONDS, 0.01))
        is_young, faintest = self._ages <= LEARNING_FRAMES, np.float32(GROW_RATIO) * limits
        blocks = (
            np.float32(1 / max(self.plasma.light.gain, 1)) / self._ages,
            np.float32(MOST_PULL) * self.deviation,
            is_young,
            np.where(is_young, limits, faintest),
            np.where(is_young, around + faintest, np.float32(-np.inf)),
        )
        settings = np.array(blocks, np.float32)
        reference.learn_reference(self.reference, self._smoothed, self._excesses, settings)

    def _is_new_light(self, blob: np.ndarray) -> bool:
        """Whether a blob adds light, and does not just gather it from its rim."""
        left, top, right, bottom = self._bins_of(blob, margin=2)
        excess = self._excesses[0][top:bottom, left:right]
        if excess.sum() >= LEAST_NET_SHARE * excess[excess > EDGE_RATIO * excess.max()].sum():
            return True
        # Learn it whole. Otherwise only its rim would be learnt, and its middle would seem new.
        rate = np.float32(REFOCUSING_RATE / max(self.plasma.light.gain, 1))
        self.reference[top:bottom, left:right] += rate * excess
        return False

    def _blobs(self, frame: np.ndarray, edges: np.ndarray, limits: np.ndarray) -> np.ndarray:
        """Group the bins whose excess has lasted three frames into detections."""
        # Shake brings in at the rim what the reference has never seen.
        rim = int(np.abs(self.shift).max() / BIN + 1.4)
        places, heights = reference.lasting_bins(self._excesses, edges, self._watched, rim)
        noise = limits / np.float32(self._seed)
        blobs = group_bins(None, self._smoothed, places, heights, noise, self._seed)
        if not len(blobs):
            return blobs
        blobs = sift(blobs, frame, self.shift, self._config)
        blobs = blobs[np.array([self._is_new_light(blob) for blob in blobs], bool)]
        for blob in blobs:
            # The lasting excess lags, and would hide how a change flickers with the plasma.
            box = self._bins_of(blob)
            level, _, lasting, _ = reference.weighted_levels(self._excesses, self.reference, box)
            blob[[PEAK, FLUX]] *= level / lasting
        return blobs


@compiled
def _new_shares(
    detections: np.ndarray, excess: np.ndarray, ages: np.ndarray, shift: np.ndarray
) -> np.ndarray:
    shares = np.full(len(detections), np.nan)
    for index, found in enumerate(detections):
        left = max(int((found[X0] - shift[0]) / BIN) - 1, 0)
        top = max(int((found[Y0] - shift[1]) / BIN) - 1, 0)
        right, bottom = int((found[X1] - shift[0]) / BIN) + 2, int((found[Y1] - shift[1]) / BIN) + 2
        share = BIN**2 * excess[top:bottom, left:right].sum() / found[FLUX]
        age = ages[min(top // BLOCK, ages.shape[0] - 1), min(left // BLOCK, ages.shape[1] - 1)]
        if age >= SETTLED_FRAMES or share > 0.5:
            shares[index] = share
    return shares
