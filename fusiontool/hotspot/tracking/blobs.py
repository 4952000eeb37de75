"""Group the bins that stand above the background into blobs, and measure them."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fusiontool.hotspot.tracking.background import BIN, BLOCK, Background
from fusiontool.runtime.jit import compiled

# Two peaks are separate events if the light between them falls below this share of the lower one.
SADDLE_RATIO = 0.5
# A blob ends where it meets another, or at this share of its peak: a halo is not in the box.
EDGE_RATIO = 0.2
# A blob reaches down to this share of the height that starts one.
GROW_RATIO = 0.45
# A fainter speck of at most this share of a compact blob's area, at its edge, is part of it.
FRAGMENT_AREA = 0.15
# Mean over peak. Glowing tiles are flat-topped; lobes of plasma light are not.
FLAT_TOP = 0.45


class Detection(NamedTuple):
    """A bright blob in one frame. Lengths are in pixels, and light in counts over background.

    `x1` and `y1` are exclusive. `length` and `width` are those of the bar with the same second
    moments, and `angle` is its direction in radians from the x axis. `rise` is how far it stands
    above the same place's past, in deviations, or 0. `heating` is the rise that its track has held,
    and `mirroring` the log-odds that it follows the plasma's light. `change_only` is 1 if the
    frame by itself does not show it. `heated` is the seconds for which its heating was suspect.
    """

    x0: float
    y0: float
    x1: float
    y1: float
    x: float
    y: float
    area: float
    flux: float
    peak: float
    noise: float
    length: float
    width: float
    angle: float
    rise: float = 0.0
    heating: float = 0.0
    mirroring: float = 0.0
    change_only: float = 0.0
    heated: float = 0.0


FIELDS = len(Detection._fields)
X0, Y0, X1, Y1, X, Y, AREA, FLUX, PEAK, NOISE, LENGTH, WIDTH, ANGLE = range(13)
RISE, HEATING, MIRRORING, CHANGE_ONLY, HEATED = range(13, FIELDS)


def find_blobs(
    frame: np.ndarray, binned: np.ndarray, background: Background, watched: np.ndarray, seed: float
) -> np.ndarray:
    """Return a row of `Detection` fields for each blob with a peak of `seed` times its noise."""
    level, rows, columns, noise, *_ = background
    find = partial(_bright_bins, binned, level, rows, columns, noise, watched, GROW_RATIO * seed)
    places, heights = find()
    if _bridge_lines(frame, binned, places, heights, noise, seed):
        places, heights = find()
    return group_bins(frame, binned, places, heights, noise, seed)


def group_bins(
    frame: np.ndarray | None,
    binned: np.ndarray,
    places: np.ndarray,
    heights: np.ndarray,
    noise: np.ndarray,
    seed: float,
) -> np.ndarray:
    """Group the bins at `places` into blobs. Without a `frame`, whole bins are measured."""
    if not len(heights):
        return np.zeros((0, FIELDS))
    order = np.argsort(-heights)
    places, heights = places.take(order, axis=0), heights.take(order)
    peaks, saddles = _watershed(places, heights, noise, binned.shape, seed)
    return _measure(frame, binned, places, heights, peaks, saddles, noise, seed)


@compiled
def find_fragments(blobs: np.ndarray) -> np.ndarray:
    """Flag the specks at the torn edge of a brighter, ragged spot. `blobs` go brightest first.

    Arcs and slivers have no fragments: a hot spot may be starting beside them.
    """
    flags = np.zeros(len(blobs), np.bool_)
    for index in range(len(blobs)):
        for spot in blobs[:index]:
            flags[index] |= _is_fragment_of(blobs[index], spot)
    return flags


@compiled
def _is_fragment_of(speck: np.ndarray, spot: np.ndarray) -> bool:
    if speck[AREA] > FRAGMENT_AREA * spot[AREA] or not (_is_compact(speck) and _is_compact(spot)):
        return False
    if spot[FLUX] < FLAT_TOP * spot[PEAK] * spot[AREA]:
        return False
    dx, dy = speck[X] - spot[X], speck[Y] - spot[Y]
    cos, sin = np.cos(spot[ANGLE]), np.sin(spot[ANGLE])
    return np.hypot((dx * cos + dy * sin) / spot[LENGTH], (dy * cos - dx * sin) / spot[WIDTH]) < 1.1


@compiled
def _is_compact(blob: np.ndarray) -> bool:
    bar = blob[LENGTH] * blob[WIDTH]
    return blob[LENGTH] < 3 * blob[WIDTH] and blob[AREA] > 0.7 * bar


@compiled
def _bright_bins(
    binned: np.ndarray,
    level: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    noise: np.ndarray,
    watched: np.ndarray,
    threshold: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The places and heights of the watched bins over `threshold` times their noise."""
    height, width = binned.shape
    places, heights = np.empty((binned.size, 2), np.uint16), np.empty(binned.size, np.float32)
    base, limit = np.empty(width, np.float32), np.empty(width, np.float32)
    count = 0
    for y in range(height):
        if y % BLOCK == 0:
            for x in range(width):
                base[x] = level[y // BLOCK, x // BLOCK] + columns[x]
                limit[x] = base[x] + np.float32(threshold) * noise[y // BLOCK, x // BLOCK]
        line, offset = binned[y], rows[y]
        for x in range(width):
            if line[x] - offset > limit[x] and watched[y, x]:
                places[count, 0], places[count, 1] = y, x
                heights[count] = line[x] - offset - base[x]
                count += 1
    return places[:count], heights[:count]


@compiled
def _bridge_lines(
    frame: np.ndarray,
    binned: np.ndarray,
    places: np.ndarray,
    heights: np.ndarray,
    noise: np.ndarray,
    seed: float,
) -> bool:
    """Raise the bins that a thin line crosses with one pixel only, which their median drops.

    Returns whether there were any.
    """
    is_bridged = False
    for index in range(len(heights)):
        y, x = int(np.int64(places[index, 0])), int(np.int64(places[index, 1]))
        height, level = heights[index], binned[y, x]
        # A line that fills two of a bin's pixels gives it half its height.
        bright = level + height / 2
        if height < seed * noise[y // BLOCK, x // BLOCK] or _brightest_in(frame, y, x) < bright:
            continue
        ends = [(y, x)]
        while ends:
            y, x = ends.pop()
            for row in range(max(y - 1, 0), min(y + 2, binned.shape[0])):
                for column in range(max(x - 1, 0), min(x + 2, binned.shape[1])):
                    is_gap = binned[row, column] < level - height / 2
                    if is_gap and _brightest_in(frame, row, column) >= bright:
                        binned[row, column], is_bridged = level, True
                        ends.append((row, column))
    return is_bridged


@compiled
def _brightest_in(frame: np.ndarray, row: int, column: int) -> float:
    y, x = BIN * row, BIN * column
    return max(frame[y, x], frame[y, x + 1], frame[y + 1, x], frame[y + 1, x + 1])


@compiled
def _watershed(
    places: np.ndarray, heights: np.ndarray, noise: np.ndarray, shape: tuple[int, int], seed: float
) -> tuple[np.ndarray, np.ndarray]:
    """Assign the bins, sorted from high to low, to peaks by lowering a water level over them.

    Islands that meet merge, unless the lower one is prominent enough to be an event of its own.
    Returns each bin's peak, and for each peak the level at which it first met another event.
    """
    unvisited = len(heights)
    rank = np.full((shape[0] + 2, shape[1] + 2), unvisited, np.int32)
    peaks, saddles = np.arange(unvisited, dtype=np.int32), np.zeros(unvisited, np.float32)
    for index in range(unvisited):
        y, x = places[index, 0], places[index, 1]
        highest, last_seen = unvisited, unvisited
        for dy in range(3):
            for dx in range(3):
                highest = min(highest, rank[y + dy, x + dx])
        if highest < unvisited:
            own = peaks[index] = _root(peaks, highest)
            saddle = heights[index]
            needed = max(saddle / SADDLE_RATIO, saddle + seed * noise[y // BLOCK, x // BLOCK])
            for dy in range(3):
                for dx in range(3):
                    neighbour = rank[y + dy, x + dx]
                    if neighbour == unvisited or peaks[neighbour] in (own, last_seen):
                        continue
                    other = last_seen = _root(peaks, neighbour)
                    higher, lower = min(own, other), max(own, other)
                    if heights[lower] < needed:
                        peaks[lower] = own = higher
                    elif lower != higher:
                        saddles[lower] = max(saddles[lower], saddle)
                        saddles[higher] = max(saddles[higher], saddle)
        rank[y + 1, x + 1] = index
    for index in range(unvisited):
        peaks[index] = peaks[peaks[index]]
    return peaks, saddles


@compiled
def _root(peaks: np.ndarray, index: int) -> int:
    while peaks[index] != index:
        peaks[index] = peaks[peaks[index]]
        index = peaks[index]
    return index


@compiled
def _measure(
    frame: np.ndarray | None,
    binned: np.ndarray,
    places: np.ndarray,
    heights: np.ndarray,
    peaks: np.ndarray,
    saddles: np.ndarray,
    noise: np.ndarray,
    seed: float,
) -> np.ndarray:
    """Return a row of `Detection` fields per blob, brightest first, at full resolution."""
    slots = np.full(len(peaks), -1, np.int32)
    count = 0
    for index in range(len(peaks)):
        y, x = places[index, 0], places[index, 1]
        if peaks[index] == index and heights[index] >= seed * noise[y // BLOCK, x // BLOCK]:
            slots[index] = count
            count += 1
    blobs, moments = np.zeros((count, FIELDS)), np.zeros((count, 5))
    blobs[:, :2] = np.inf
    for index in range(len(peaks)):
        slot, peak = slots[peaks[index]], heights[peaks[index]]
        edge = max(EDGE_RATIO * peak, saddles[peaks[index]])
        if slot < 0 or heights[index] < edge:
            continue
        row, column = np.int64(places[index, 0]), np.int64(places[index, 1])
        blob, sums = blobs[slot], moments[slot]
        if peaks[index] == index:
            blob[PEAK], blob[NOISE] = peak, noise[row // BLOCK, column // BLOCK]
        base = binned[row, column] - heights[index]
        edge = max(edge, GROW_RATIO * seed * blob[NOISE])
        for y in range(BIN * row, BIN * row + BIN):
            for x in range(BIN * column, BIN * column + BIN):
                light = np.float64(heights[index])
                if frame is not None:
                    # Capping at the peak keeps a hot pixel inside the blob from weighing in.
                    light = np.float64(min(frame[y, x] - base, peak))
                if light >= edge:
                    blob[X0], blob[Y0] = min(blob[X0], x), min(blob[Y0], y)
                    blob[X1], blob[Y1] = max(blob[X1], x + 1), max(blob[Y1], y + 1)
                    blob[AREA] += 1
                    blob[FLUX] += light
                    sums[0] += light * x
                    sums[1] += light * y
                    sums[2] += light * x * x
                    sums[3] += light * y * y
                    sums[4] += light * x * y
    for slot in range(count):
        _add_shape(blobs[slot], moments[slot] / blobs[slot, FLUX])
    return blobs


@compiled
def _add_shape(blob: np.ndarray, means: np.ndarray) -> None:
    x, y = means[0], means[1]
    xx, yy, xy = means[2] - x * x, means[3] - y * y, means[4] - x * y
    middle, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    blob[X], blob[Y] = x + 0.5, y + 0.5
    # A bar of n pixels has the variance (n² − 1) / 12.
    blob[LENGTH] = np.sqrt(12 * (middle + spread) + 1)
    blob[WIDTH] = np.sqrt(12 * max(middle - spread, 0) + 1)
    blob[ANGLE] = np.arctan2(2 * xy, xx - yy) / 2
