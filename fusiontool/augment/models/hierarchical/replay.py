"""Play a donor's rows back at another pace and another size. These loops make every sample."""

import numpy as np

from fusiontool.runtime.jit import compiled


@compiled
def warp(marks: np.ndarray, new_marks: np.ndarray, steps: int) -> np.ndarray:
    """For each sample and step, its place in its donor in steps, or NaN outside the sample.

    The map is a monotone cubic that takes `new_marks` (sample, mark) to `marks`. Its pace is 1 at
    the first mark and from the last but one, so a start and an ending keep their speed.
    """
    count, size = marks.shape
    places, paces = np.full((count, steps), np.nan), np.ones(size)
    secants = np.ones(size - 1)
    for sample in range(count):
        old, new = marks[sample], new_marks[sample]
        for m in range(size - 1):
            secants[m] = (old[m + 1] - old[m]) / (new[m + 1] - new[m])
        # A pace of up to three times either secant keeps a cubic monotone (Fritsch and Carlson).
        paces[0], paces[-2] = min(1, 3 * secants[0]), min(1, 3 * secants[-2])
        for m in range(1, size - 2):
            paces[m] = 2 / (1 / secants[m - 1] + 1 / secants[m])
        m = 0
        for step in range(round(new[0]), round(new[-1]) + 1):
            while m < size - 2 and step > new[m + 1]:
                m += 1
            width = new[m + 1] - new[m]
            u = (step - new[m]) / width
            bend = (1 - u) * (paces[m] - secants[m]) - u * (paces[m + 1] - secants[m])
            places[sample, step] = old[m] + width * u * (secants[m] + (1 - u) * bend)
    return places


@compiled
def retime(
    shots: np.ndarray,
    courses: np.ndarray,
    spans: np.ndarray,
    donors: np.ndarray,
    places: np.ndarray,
) -> np.ndarray:
    """The donors' values (sample, time, signal) at `places` between their steps.

    Each is the nearest measured value, plus the course's change from there. So noise and jumps are
    never interpolated. It stays between the two measured values around it, and a value that is
    held, such as the 0 of a beam that is off, stays exact.
    """
    values = np.full((*places.shape, shots.shape[2]), np.nan)
    for sample, donor in enumerate(donors):
        shot, course, (first, last) = shots[donor], courses[donor], spans[donor]
        for step, place in enumerate(places[sample]):
            if np.isnan(place):
                continue
            a, b, c, d, wa, wc, wd = _cubic(place, first, last)
            behind, near, far = (a, b, c) if place - b <= 0.5 else (d, c, b)
            for signal in range(shots.shape[2]):
                base = course[b, signal]
                change = base - course[near, signal] + wa * (course[a, signal] - base)
                change += wc * (course[c, signal] - base) + wd * (course[d, signal] - base)
                room = shot[far, signal] - shot[near, signal]
                if shot[behind, signal] == shot[near, signal] and behind != near:
                    room = 0.0
                change = min(max(change, min(room, 0)), max(room, 0))
                values[sample, step, signal] = shot[near, signal] + change
    return values


@compiled
def resize(
    values: np.ndarray,
    places: np.ndarray,
    knots: np.ndarray,
    gains: np.ndarray,
    origins: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    rests: np.ndarray,
) -> np.ndarray:
    """Multiply each value's distance from its signal's origin by a gain, within the limits.

    `gains` (sample, knot, signal) hold at the donor's places `knots` (sample, knot). A change
    shrinks smoothly as it nears a limit, so values neither pass a limit nor pile up on it. Near
    `rests` (2, signal), such as a saturation, it shrinks in either direction.
    """
    resized, last = np.full(values.shape, np.nan), knots.shape[1] - 1
    for sample in range(len(values)):
        own, gain, k = knots[sample], gains[sample], 0
        for step, place in enumerate(places[sample]):
            if np.isnan(place):
                continue
            while k < last - 1 and place > own[k + 1]:
                k += 1
            a, b, c, d, wa, wc, wd = _cubic(k + (place - own[k]) / (own[k + 1] - own[k]), 0, last)
            for signal in range(values.shape[2]):
                value, base = values[sample, step, signal], gain[b, signal]
                factor = base + wa * (gain[a, signal] - base) + wc * (gain[c, signal] - base)
                factor += wd * (gain[d, signal] - base)
                change = (max(factor, base / 2) - 1) * (value - origins[signal])
                room = upper[signal] - value if change > 0 else value - lower[signal]
                room = min(room, value - rests[0, signal], rests[1, signal] - value)
                if room > 0:
                    value += change / np.sqrt(1 + (change / room) ** 2)
                resized[sample, step, signal] = value
    return resized


@compiled
def _cubic(place: float, first: int, last: int) -> tuple[int, int, int, int, float, float, float]:
    """The four steps around `place`, and the Catmull-Rom weights of all but the second."""
    place = min(max(place, first), last)
    b = int(place)
    u = place - b
    wa, wc, wd = -u * (1 - u) ** 2 / 2, u * (1 + 4 * u - 3 * u * u) / 2, -u * u * (1 - u) / 2
    # Beyond an end the series goes on straight.
    if b == first:
        wa, wc = 0.0, wc - wa
    if b >= last - 1:
        wc, wd = wc + 2 * wd, 0.0
    return max(b - 1, first), b, min(b + 1, last), min(b + 2, last), wa, wc, wd
