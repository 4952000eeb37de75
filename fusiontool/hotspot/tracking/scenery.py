"""Tell a view's fixed patterns, such as bright tiles and burnt-in text, from events.

Scenery has been there from the start, does not flicker with the plasma, and is one of a crowd of
its like. A lone steady spot is no scenery, and neither is one that outshines its neighbours.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import log
from statistics import median

import numpy as np

from fusiontool.hotspot.tracking.light import LARGEST_FLICKER
from fusiontool.hotspot.tracking.regions import AREA, LENGTH, PEAK, X, Y
from fusiontool.hotspot.tracking.tracker import Track

# A track is judged when it has had this many detections without a change.
QUIET_LIFE = 30
# A crowd has this many others, at least half as bright, of a like area and within so many lengths.
CROWD, LIKE_AREA, NEAR = 3, 4.0, 12.0
# In e-foldings per frame. With less, the light cannot tell what mirrors it.
LEAST_FLICKER = 0.008


class Scenery:
    """Sets each track's `is_in_crowd` while it awaits judgement, and then its `is_scenery`."""

    def __init__(self) -> None:
        self._steps: dict[Track, list[tuple[float, float]]] = defaultdict(list)

    def update(self, tracks: Sequence[Track], light_step: float) -> None:
        """Take the tracks that were seen in this frame."""
        quiet = [track for track in tracks if track.quiet_hits == track.hits or track.is_scenery]
        waiting = [track for track in quiet if track.hits <= QUIET_LIFE]
        self._steps = defaultdict(list, {t: s for t, s in self._steps.items() if t in quiet})
        for track in tracks:
            track.is_in_crowd = False
        if len(quiet) <= CROWD or not waiting:
            return
        for track, is_in_crowd in zip(waiting, _are_in_crowd(waiting, quiet), strict=True):
            self._steps[track].append((log(track.detection[PEAK]), light_step))
            track.is_in_crowd = is_in_crowd and track.hits < QUIET_LIFE
            if is_in_crowd and track.hits == QUIET_LIFE:
                track.is_scenery = not _flickers_along(self._steps[track])


def _are_in_crowd(tracks: Sequence[Track], others: Sequence[Track]) -> list[bool]:
    """`others` include `tracks`."""
    own = np.array([track.detection for track in tracks]).T[:, :, None]
    other = np.array([track.detection for track in others]).T
    is_peer = np.hypot(other[X] - own[X], other[Y] - own[Y]) <= NEAR * own[LENGTH]
    is_peer &= np.abs(np.log(other[AREA] / own[AREA])) <= log(LIKE_AREA)
    is_peer &= 2 * other[PEAK] >= own[PEAK]
    return (is_peer.sum(axis=1) > CROWD).tolist()


def _flickers_along(course: Sequence[tuple[float, float]]) -> bool:
    """From each frame's log peak and the light's step into that frame."""
    peaks, light = np.array(course).T
    own, light = np.diff(peaks, prepend=peaks[0]), light * (np.abs(light) < LARGEST_FLICKER)
    return median(np.abs(light)) > LEAST_FLICKER and bool(own @ light > 0.4 * light @ light)
