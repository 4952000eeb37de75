"""The loops over a whole frame with which the change channel compares and learns."""

import numpy as np

from fusiontool.hotspot.tracking.background import BLOCK
from fusiontool.runtime.jit import compiled

# In frames. The variance grows faster than it shrinks: a plasma that has wandered will again.
GROWING_FRAMES, SHRINKING_FRAMES = 100, 400


@compiled
def compare(
    smoothed: np.ndarray,
    reference: np.ndarray,
    white_share: np.ndarray,
    light: np.ndarray,
    excess: np.ndarray,
) -> np.ndarray:
    """Fill `excess` with the frame less its prediction. `light` is (gain, offset, lift, white).

    The lift is added where the reference is white, and no prediction exceeds the white level.
    Returns six images of blocks: the deepest darkening, the brightest expected bin, the sum of
    squares and the number of the bins that darkened, and the means of the frame and of the excess.
    """
    (height, width), (gain, offset, lift, top) = excess.shape, light
    blocks = np.empty((6, -(-height // BLOCK), -(-width // BLOCK)), np.float32)
    sums = np.zeros((6, BLOCK * blocks.shape[2]), np.float32)
    deepest, brightest, squares, counts = sums[0], sums[1], sums[2], sums[3]
    found, surplus = sums[4], sums[5]
    for y in range(height):
        now, past, white, out = smoothed[y], reference[y], white_share[y], excess[y]
        for x in range(width):
            out[x] = now[x] - min(gain * past[x] + offset + lift * white[x], top)
        for x in range(width):
            darker = max(-out[x], np.float32(0))
            deepest[x] = max(deepest[x], darker)
            squares[x] += darker * darker
            counts[x] += np.float32(darker > 0)
        for x in range(width):
            found[x] += now[x]
            surplus[x] += out[x]
            brightest[x] = max(brightest[x], now[x] - out[x])
        if y % BLOCK == BLOCK - 1 or y == height - 1:
            for kind in range(6):
                _gather(sums[kind], kind < 2, blocks[kind, y // BLOCK])
            sums[:] = 0
    blocks[4:, -1] *= BLOCK / (height - BLOCK * (blocks.shape[1] - 1))
    blocks[4:, :, -1] *= BLOCK / (width - BLOCK * (blocks.shape[2] - 1))
    blocks[4:] *= np.float32(1 / BLOCK**2)
    return blocks


@compiled
def _gather(columns: np.ndarray, takes_largest: bool, blocks: np.ndarray) -> None:
    for block in range(len(blocks)):
        x = BLOCK * block
        a, b, c, d = columns[x], columns[x + 1], columns[x + 2], columns[x + 3]
        blocks[block] = max(max(a, b), max(c, d)) if takes_largest else (a + b) + (c + d)


@compiled
def learn_variance(
    variance: np.ndarray, squares: np.ndarray, counts: np.ndarray, frames: int, least: float
) -> None:
    """Update each block's running variance from the bins that darkened: no hot spot adds to it.

    An ELM or a faulty frame counts as no more than 3 deviations.
    """
    grows = np.float32(2 / BLOCK**2 / min(frames, GROWING_FRAMES))
    shrinks = np.float32(2 / BLOCK**2 / min(frames, SHRINKING_FRAMES))
    for y in range(variance.shape[0]):
        row, sums, numbers = variance[y], squares[y], counts[y]
        for x in range(len(row)):
            most = np.float32(9) * max(row[x], np.float32(least**2))
            sample = min(sums[x] / max(numbers[x], np.float32(1)), most)
            weight = numbers[x] * (grows if sample > np.float32(4) * row[x] else shrinks)
            row[x] += min(weight, np.float32(1)) * (sample - row[x])


@compiled
def learn_reference(
    reference: np.ndarray,
    smoothed: np.ndarray,
    excesses: tuple[np.ndarray, ...],
    blocks: np.ndarray,
) -> None:
    """Move the reference towards the frame, except in the bins that hold a change.

    `blocks` has five images: the rate of learning, the largest excess to learn from, 1 where an
    excess that two frames agree on is learnt whole, and the usual excess and the value of the
    frame from which a bin holds a change.
    """
    height, width = reference.shape
    line = np.empty((5, width), np.float32)
    rate, pull, is_young, least_excess, least_value = line[0], line[1], line[2], line[3], line[4]
    for y in range(height):
        if y % BLOCK == 0:
            for kind in range(5):
                _spread(blocks[kind, y // BLOCK], line[kind])
        past, value = reference[y], smoothed[y]
        latest, second, third = excesses[0][y], excesses[1][y], excesses[2][y]
        for x in range(width):
            reach = pull[x] + is_young[x] * abs(second[x])
            move = rate[x] * min(max(latest[x], -reach), reach)
            # The median, or one faulty frame would let a change into the reference.
            usual = max(min(latest[x], second[x]), min(max(latest[x], second[x]), third[x]))
            is_held = (usual > least_excess[x]) & (value[x] > least_value[x])
            past[x] += np.float32(0) if is_held else move


@compiled
def lasting_bins(
    excesses: tuple[np.ndarray, ...], limits: np.ndarray, watched: np.ndarray, rim: int
) -> tuple[np.ndarray, np.ndarray]:
    """The places and heights of the bins whose excess is over its block's limit in three frames."""
    height, width = watched.shape
    places, heights = np.empty((watched.size, 2), np.uint16), np.empty(watched.size, np.float32)
    limit, count = np.empty(width, np.float32), 0
    for y in range(rim, height - rim):
        if y % BLOCK == 0 or y == rim:
            _spread(limits[y // BLOCK], limit)
        latest, second, third, found = excesses[0][y], excesses[1][y], excesses[2][y], 0
        for x in range(width):
            found += min(latest[x], second[x], third[x]) > limit[x]
        for x in range(rim, width - rim if found else 0):
            lasting = min(latest[x], second[x], third[x])
            if lasting > limit[x] and watched[y, x]:
                places[count, 0], places[count, 1], heights[count] = y, x, lasting
                count += 1
    return places[:count], heights[:count]


@compiled
def _spread(blocks: np.ndarray, bins: np.ndarray) -> None:
    for column in range(len(bins) // BLOCK):
        for x in range(BLOCK):
            bins[BLOCK * column + x] = blocks[column]
    bins[len(bins) // BLOCK * BLOCK :] = blocks[-1]


@compiled
def weighted_levels(
    excesses: tuple[np.ndarray, ...], reference: np.ndarray, box: tuple[int, int, int, int]
) -> tuple[float, float, float, float]:
    """In a `box` of bins: the means of the last two excesses, the lasting one and the reference.

    The weight is the lasting excess, which also caps each value and so keeps speckle out.
    """
    (left, top, right, bottom), (now, before, earlier) = box, excesses
    level, previous, least, beneath, total = 1e-30, 1e-30, 1e-30, 0.0, 1e-30
    for y in range(top, bottom):
        for x in range(left, right):
            lasting = min(now[y, x], before[y, x], earlier[y, x])
            if lasting > 0:
                level += lasting * min(now[y, x], 4 * lasting)
                previous += lasting * min(before[y, x], 4 * lasting)
                least += lasting * lasting
                beneath += lasting * reference[y, x]
                total += lasting
    return level / total, previous / total, least / total, beneath / total
