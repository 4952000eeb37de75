"""Measure how far a camera has shaken, and take that out of a frame.

A shift (x, y) is in pixels: what the reference shows at p, the frame shows at p + shift.
"""

import numpy as np

from fusiontool.hotspot.tracking.background import BIN, BLOCK
from fusiontool.runtime.jit import compiled
from fusiontool.runtime.ranks import median

MOST_SHIFT = 6
LANDMARKS_PER_SIDE, LEAST_SLOPES = 16, 16
TAPS = 6
# Smoothing leaves this share of the pixels' noise in a bin.
SMOOTHED_NOISE_RATIO = 0.28
# A far shift must fit this much better than the last one, since on a plain wall any would do.
# It must also win over this share of the landmarks, since in rising light all shifts cost little.
BETTER_FIT, LEAST_WON = 0.8, 0.04
# Bins this near the edge hold no landmark, so that every tap of every shift lies in the frame.
_RIM = MOST_SHIFT // BIN + 4


@compiled
def steadied(frame: np.ndarray, shift: np.ndarray, smoothed: np.ndarray) -> None:
    """Fill `smoothed` with a Gaussian-like mean of 1 px deviation around each shifted bin.

    Shifting before binning is exact at any phase. Shifting the bins would blur sharp edges.
    """
    (left, across), (top, down) = _taps(shift[0]), _taps(shift[1])
    height, width = frame.shape
    pad = MOST_SHIFT + TAPS
    line = np.empty(width + 2 * pad, np.float32)
    inner, shifted = line[pad : pad + width], line[pad + left :]
    for y in range(smoothed.shape[0]):
        first, last = BIN * y + top, height - 1
        a, b = frame[min(max(first, 0), last)], frame[min(max(first + 1, 0), last)]
        c, d = frame[min(max(first + 2, 0), last)], frame[min(max(first + 3, 0), last)]
        e, f = frame[min(max(first + 4, 0), last)], frame[min(max(first + 5, 0), last)]
        for x in range(width):
            upper = down[0] * np.float32(a[x]) + down[1] * np.float32(b[x])
            middle = down[2] * np.float32(c[x]) + down[3] * np.float32(d[x])
            inner[x] = upper + middle + down[4] * np.float32(e[x]) + down[5] * np.float32(f[x])
        line[:pad], line[pad + width :] = inner[0], inner[-1]
        out = smoothed[y]
        for x in range(smoothed.shape[1]):
            total = np.float32(0)
            for tap in range(TAPS):
                total += across[tap] * shifted[BIN * x + tap]
            out[x] = total


@compiled
def _taps(shift: float) -> tuple[int, tuple[np.float32, ...]]:
    """The first tap's place and the weights: [1 3 3 1] / 8 convolved with a quadratic B-spline."""
    whole = round(shift)
    part = shift - whole
    a, b, c = (0.5 - part) ** 2 / 16, (0.75 - part**2) / 8, (0.5 + part) ** 2 / 16
    weights = np.array([a, 3 * a + b, 3 * (a + b) + c, a + 3 * (b + c), b + 3 * c, c], np.float32)
    return whole - 2, (weights[0], weights[1], weights[2], weights[3], weights[4], weights[5])


@compiled
def find_landmarks(reference: np.ndarray) -> np.ndarray:
    """The steepest bin in each part of a grid, as rows of (y, x, value, slopes per pixel)."""
    height, width = reference.shape[0] - 2 * _RIM, reference.shape[1] - 2 * _RIM
    rows, columns = min(LANDMARKS_PER_SIDE, height // 2), min(LANDMARKS_PER_SIDE, width // 2)
    landmarks = np.zeros((max(rows, 0) * max(columns, 0), 5))
    for part in range(len(landmarks)):
        row, column, steepest = part // columns, part % columns, -1.0
        for y in range(_RIM + row * height // rows, _RIM + (row + 1) * height // rows):
            start, stop = _RIM + column * width // columns, _RIM + (column + 1) * width // columns
            for x in range(start, stop):
                along_x = (reference[y, x + 1] - reference[y, x - 1]) / (2 * BIN)
                along_y = (reference[y + 1, x] - reference[y - 1, x]) / (2 * BIN)
                if along_x**2 + along_y**2 > steepest:
                    steepest = along_x**2 + along_y**2
                    landmarks[part] = (1.0 * y, 1.0 * x, 1.0 * reference[y, x], along_x, along_y)
    return landmarks


@compiled
def trusted(
    landmarks: np.ndarray, excesses: tuple[np.ndarray, ...], limits: np.ndarray
) -> np.ndarray:
    """Drop the landmarks that brightened beyond their block's limit, as they would seem to move.

    A slope within the limit is noise and becomes 0, as do all along an axis that has few others.
    """
    landmarks, is_unchanged = landmarks.copy(), np.empty(len(landmarks), np.bool_)
    for index, landmark in enumerate(landmarks):
        y, x = int(landmark[0]), int(landmark[1])
        limit = limits[y // BLOCK, x // BLOCK]
        is_unchanged[index] = min(excesses[0][y, x], excesses[1][y, x]) <= limit
        for axis in (3, 4):
            landmark[axis] *= is_unchanged[index] and 2 * BIN * abs(landmark[axis]) > limit
    for axis in (3, 4):
        landmarks[:, axis] *= np.count_nonzero(landmarks[:, axis]) >= LEAST_SLOPES
    return landmarks[is_unchanged]


@compiled
def measure_shift(frame: np.ndarray, landmarks: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Measure a frame's shift: to a whole pixel, then by robust Gauss-Newton (Lucas and Kanade).

    Gain and offset are fitted along, so that a change of light is not taken for motion.
    """
    if len(landmarks) < LANDMARKS_PER_SIDE:
        return last
    shift = _search(frame, landmarks, last)
    design = np.ones((len(landmarks), 4))
    design[:, :2], design[:, 2] = landmarks[:, 3:], landmarks[:, 2] - landmarks[:, 2].mean()
    weights = np.ones(len(landmarks))
    for _ in range(4):
        values = _values_at(frame, landmarks, shift)
        fit = _least_squares(design, values, weights)
        misfit = np.abs(values - (design * fit).sum(axis=1))
        weights = 1 / (1 + (misfit / (3 * median(misfit) + 1e-20)) ** 2) ** 2
        fit = _least_squares(design, values, weights)
        if not fit[2] > 0.1:
            # The frame does not show the landmarks: it is dark or faulty.
            return last
        shift = np.clip(shift - np.clip(fit[:2] / fit[2], -1, 1), -MOST_SHIFT, MOST_SHIFT)
    return shift


@compiled
def _search(frame: np.ndarray, landmarks: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Find the whole-pixel shift that best keeps each landmark's contrast, which no offset alters.

    Only lost contrast counts, or a structure that brightens would fit best beside its place.
    """
    side = 2 * MOST_SHIFT + 1
    costs = np.zeros((side, side), np.float32)
    for row, column, _, along_x, along_y in landmarks:
        is_along_x = abs(along_x) > abs(along_y)
        contrast = (along_x if is_along_x else along_y) * 2 * BIN
        if contrast == 0:
            continue
        dx, dy = (BIN, 0) if is_along_x else (0, BIN)
        top, left = BIN * int(row) - MOST_SHIFT, BIN * int(column) - MOST_SHIFT
        for y in range(side):
            after, before = frame[top + y + dy, left + dx :], frame[top + y - dy, left - dx :]
            for x in range(side):
                share = (np.float32(after[x]) - np.float32(before[x])) * np.float32(1 / contrast)
                costs[y, x] += min(max(np.float32(1) - share, np.float32(0)), np.float32(1))
    best = costs.argmin()
    staying = costs[round(last[1]) + MOST_SHIFT, round(last[0]) + MOST_SHIFT]
    if costs.min() >= min(BETTER_FIT * staying, staying - LEAST_WON * len(landmarks)):
        return last
    return np.array([best % side, best // side], np.float64) - MOST_SHIFT


@compiled
def _values_at(frame: np.ndarray, landmarks: np.ndarray, shift: np.ndarray) -> np.ndarray:
    (left, across), (top, down) = _taps(shift[0]), _taps(shift[1])
    values, weights = np.empty(len(landmarks)), np.outer(np.array(down), np.array(across))
    for index in range(len(landmarks)):
        y, x = BIN * int(landmarks[index, 0]) + top, BIN * int(landmarks[index, 1]) + left
        total = 0.0
        for i in range(TAPS):
            taps = frame[y + i, x:]
            for j in range(TAPS):
                total += weights[i, j] * taps[j]
        values[index] = total
    return values


@compiled
def _least_squares(design: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Fit shift, gain and offset. The shift is damped, as stripes hide any motion along them."""
    normal, right = np.zeros((4, 4)), np.zeros(4)
    for row in range(len(design)):
        for i in range(4):
            right[i] += weights[row] * design[row, i] * values[row]
            for j in range(4):
                normal[i, j] += weights[row] * design[row, i] * design[row, j]
    damping = 0.02 * (normal[0, 0] + normal[1, 1])
    for i in range(4):
        normal[i, i] += (damping if i < 2 else 0) + 1e-9 * normal[i, i] + 1e-30
    return np.linalg.solve(normal, right)
