"""Estimate what a frame would show without events, and how noisy it is there.

Everything comes from the frame itself. A spot that shines from the first frame therefore stands
out, and a flash or a dark frame leaves nothing behind in later ones.
"""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from fusiontool.runtime.jit import compiled
from fusiontool.runtime.ranks import at_rank

# The side of a bin in pixels, and of a block in bins. The background is kept per block.
BIN, BLOCK = 2, 4
NOISE_DOWNSAMPLING = 4
LINES_SAMPLED = 48
# Texture raises the threshold by at most this factor, so that it cannot hide a bright event.
MOST_CLUTTER_IN_NOISE = 5.0
TEXTURE_IN_SPREADS = 3.0
# Light this far above the usual background is an event however wide it is: in multiples of that
# background, and at least in multiples of the noise.
GLARE_IN_LEVELS, GLARE_IN_NOISE = 2.0, 50.0
# A stripe stronger than this many times the noise must run the whole length of the frame.
STRONG_STRIPE = 15.0
# The median of four normal values scatters this much less than one of them.
BINNED_NOISE_RATIO = 0.546
# Rounding to whole counts is the only noise in a black or saturated frame.
ROUNDING_NOISE = 0.5


class Background(NamedTuple):
    """A frame's background: level[y // BLOCK, x // BLOCK] + rows[y] + columns[x] in bin (y, x).

    `noise` is the standard deviation of a bin, per block. `light` is the frame's mean.
    `least_noise` is the deviation of a pixel in the frame's quiet parts, texture left out.
    """

    level: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    noise: np.ndarray
    light: float
    least_noise: float


def bin_frame(frame: np.ndarray) -> np.ndarray:
    """Return the median of each 2 x 2 bin, which a hot pixel cannot move."""
    binned = np.empty((frame.shape[0] // BIN, frame.shape[1] // BIN), np.float32)
    _median_of_bins(frame, binned)
    return binned


def estimate_background(frame: np.ndarray, binned: np.ndarray, size: int) -> Background:
    """Estimate background and noise. Light wider than `size` pixels counts as background."""
    means, roughness = _block_statistics(binned)
    level = _open(means, radius=size // (2 * BIN * BLOCK))
    noise = _local_noise(roughness)
    usual = np.sort(level[::2, ::2], axis=None)[3 * level[::2, ::2].size // 4]
    mean_noise = noise.mean()
    glare = max(GLARE_IN_LEVELS * abs(usual), GLARE_IN_NOISE * mean_noise)
    level = np.minimum(level, usual + glare)
    by_column = np.sort(_sampled_residuals(binned, level), axis=1)
    by_row = np.sort(_sampled_residuals(binned.T, level.T), axis=1)
    centre = _middle(by_column[:, by_column.shape[1] // 2])
    most_clutter = MOST_CLUTTER_IN_NOISE * mean_noise
    clutter = min(_lower_spread(by_column), _lower_spread(by_row), most_clutter)
    rounding = ROUNDING_NOISE if frame.dtype.kind != "f" else 1e-6 * np.abs(means).max() + 1e-30
    least = np.float32(max(rounding, BINNED_NOISE_RATIO * _clipped_noise(frame)))
    floor, noise = float(max(clutter, least)), np.maximum(noise, least)
    lift, spread = _local_texture(means - level)
    quiet = np.sort(noise[::4, ::4], axis=None)
    return Background(
        level=level + np.minimum(centre, np.maximum(lift, 0)),
        rows=_stripes(by_row - centre, floor),
        columns=_stripes(by_column - centre, floor),
        noise=np.maximum(noise, np.minimum(np.float32(floor), spread)),
        light=float(means.mean()),
        least_noise=float(quiet[(len(quiet) - 1) // 10]) / BINNED_NOISE_RATIO,
    )


def _local_texture(residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the typical residual and its spread around each block. A dark wall has neither."""
    lift = cv2.medianBlur(residuals, 5)
    spread = cv2.medianBlur(np.abs(residuals - lift), 5)
    return lift, np.float32(TEXTURE_IN_SPREADS) * spread + np.abs(lift)


@compiled
def _clipped_noise(frame: np.ndarray) -> float:
    """The noise of a camera whose black level is cut off, or 0 for any other.

    Most of its pixels are then equal, so only the lone ones that rise above black tell the noise.
    """
    rows = frame[:: max(len(frame) // LINES_SAMPLED, 1)]
    black, lone, dark = rows.min(), np.empty(rows.size, np.float32), 0
    count = 0
    for row in rows:
        for x in range(1, len(row) - 1):
            if row[x - 1] == black and row[x + 1] == black:
                lone[count] = row[x] - black
                count, dark = count + (row[x] > black), dark + 1
    # Hot pixels and neutron hits are rarer than this.
    if count < max(0.005 * dark, 10):
        return 0.0
    return 1.5 * (at_rank(lone[:count], 9 * count // 10) - at_rank(lone[:count], count // 2))


def _open(means: np.ndarray, radius: int) -> np.ndarray:
    """A grey opening by shapes that lie wholly inside the frame, so a spot at its edge stands out.

    Squares reach the frame's corners, and discs the rim of a round field. A little more
    dilation covers the blocks that the rim cuts.
    """
    side = 2 * min(radius, (min(means.shape) - 1) // 2) + 1
    shapes = [_shape(kind, side) for kind in (cv2.MORPH_RECT, cv2.MORPH_ELLIPSE)]
    outside = float(means.min())
    square, disc = (cv2.morphologyEx(means, cv2.MORPH_OPEN, s, borderValue=outside) for s in shapes)
    return cv2.dilate(np.maximum(square, disc), _shape(cv2.MORPH_ELLIPSE, 5))


@cache
def _shape(kind: int, side: int) -> np.ndarray:
    return cv2.getStructuringElement(kind, (side, side))


@compiled
def _middle(values: np.ndarray) -> np.float32:
    return np.float32(at_rank(values, len(values) // 2))


@compiled
def _lower_spread(residuals: np.ndarray) -> np.float32:
    """The deviation within a typical sorted line, from its lower half, where no events lie.

    Unlike the sensor's noise, this includes the wall's texture.
    """
    count = residuals.shape[1]
    return _middle(residuals[:, count // 2] - residuals[:, round(0.16 * count)])


@compiled
def _stripes(residuals: np.ndarray, noise: float) -> np.ndarray:
    """The offset that three quarters of each sorted line share: a long arc is not a stripe."""
    quarter = residuals.shape[1] // 4
    highest = residuals[:, quarter // 4] + np.float32(STRONG_STRIPE * noise)
    raised = np.minimum(residuals[:, quarter], highest)
    return np.maximum(raised, np.float32(0)) + np.minimum(residuals[:, -1 - quarter], np.float32(0))


def _local_noise(roughness: np.ndarray) -> np.ndarray:
    height, width = roughness.shape
    size = (-(-width // NOISE_DOWNSAMPLING), -(-height // NOISE_DOWNSAMPLING))
    coarse = cv2.medianBlur(cv2.resize(roughness, size, interpolation=cv2.INTER_AREA), 5)
    # The median would let a black surround lower the noise just inside a field's rim.
    return cv2.resize(cv2.dilate(coarse, _shape(cv2.MORPH_RECT, 3)), (width, height))


@compiled
def _median_of_bins(frame: np.ndarray, binned: np.ndarray) -> None:
    for y in range(binned.shape[0]):
        top, bottom, out = frame[2 * y], frame[2 * y + 1], binned[y]
        for x in range(binned.shape[1]):
            a, b, c, d = top[2 * x], top[2 * x + 1], bottom[2 * x], bottom[2 * x + 1]
            lower, upper = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
            out[x] = (np.float32(lower) + np.float32(upper)) * np.float32(0.5)


@compiled
def _block_statistics(binned: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each block's mean, and its noise from a difference that cancels stripes and slopes."""
    height, width = binned.shape
    shape = (-(-height // BLOCK), -(-width // BLOCK))
    means, roughness = np.empty(shape, np.float32), np.empty(shape, np.float32)
    for row in range(shape[0]):
        # A last, partial block borrows from its neighbour.
        y = min(row * BLOCK, height - BLOCK)
        a, b, c, d = binned[y], binned[y + 1], binned[y + 2], binned[y + 3]
        sums, upper, lower = a + b + c + d, a - b, c - d
        for column in range(shape[1]):
            x = min(column * BLOCK, width - BLOCK)
            means[row, column] = (sums[x] + sums[x + 1] + sums[x + 2] + sums[x + 3]) / 16
            mixed = abs(upper[x] - upper[x + 1]) + abs(upper[x + 2] - upper[x + 3])
            mixed += abs(lower[x] - lower[x + 1]) + abs(lower[x + 2] - lower[x + 3])
            roughness[row, column] = mixed * (np.sqrt(np.pi / 2) / 8)
    return means, roughness


@compiled
def _sampled_residuals(binned: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Subtract the level from evenly spread rows of bins. Returns (column, sampled row)."""
    height, width = binned.shape
    count = min(LINES_SAMPLED, height)
    residuals = np.empty((width, count), np.float32)
    for line in range(count):
        y = (2 * line + 1) * height // (2 * count)
        for x in range(width):
            residuals[x, line] = binned[y, x] - level[y // BLOCK, x // BLOCK]
    return residuals
