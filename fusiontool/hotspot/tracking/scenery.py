"""Tell a view's fixed patterns, such as bright tiles and burnt-in text, from events.

Scenery does not move, grow or flicker with the plasma, and is one of a crowd of its like. A lone
steady spot is no scenery, and neither is one that outshines its neighbours.
"""

from collections import deque
from collections.abc import Sequence
from math import log
from statistics import median, median_low
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from fusiontool.hotspot.tracking.blobs import AREA, LENGTH, PEAK, X, Y
from fusiontool.hotspot.tracking.boxes import overlap
from fusiontool.hotspot.tracking.light import LARGEST_FLICKER, LONGEST_ELM_FRAMES, Plasma
from fusiontool.hotspot.tracking.tracker import SAME_PLACE, Track

# A track is judged when it has had this many detections without a change.
QUIET_LIFE = 30
# A crowd has this many others, at least half as bright, of a like area and within so many lengths.
CROWD, LIKE_AREA, NEAR = 3, 4.0, 12.0
# In e-foldings per frame. With less flicker than this, a reflection cannot be recognised.
LEAST_FLICKER = 0.008
# Scenery brightens by at most this many e-foldings, beyond any growth of the light.
MOST_GROWTH = 0.35


class _LightCurve:
    """A track's first and latest rows of its log peak, the log light, and the light's last step."""

    def __init__(self) -> None:
        self._first: list[tuple[float, float, float]] = []
        self._latest: deque[tuple[float, float, float]] = deque(maxlen=LONGEST_ELM_FRAMES)

    def add(self, peak: float, light: float, step: float) -> None:
        self._latest.append((log(peak), light, step))
        if len(self._first) < QUIET_LIFE:
            self._first.append(self._latest[-1])

    def has_grown(self) -> bool:
        _, peak, light = median_low((p - x, p, x) for p, x, _ in self._first[:LONGEST_ELM_FRAMES])
        return all(p - peak - max(x - light, 0) > MOST_GROWTH for p, x, _ in self._latest)

    def flickers_along(self) -> bool:
        peaks, _, steps = np.array(self._first).T
        own, steps = np.diff(peaks, prepend=peaks[0]), steps * (np.abs(steps) < LARGEST_FLICKER)
        return median(np.abs(steps)) > LEAST_FLICKER and bool(own @ steps > 0.4 * steps @ steps)


class Scenery:
    """Recognises scenery: sets a track's `is_in_crowd` while undecided, then its `is_scenery`."""

    def __init__(self) -> None:
        self._curves: WeakKeyDictionary[Track, _LightCurve] = WeakKeyDictionary()
        self._newcomers: WeakSet[Track] = WeakSet()
        self._light = 0.0

    def has_outgrown(self, track: Track) -> bool:
        """Whether scenery has since become an event, unnoticed by the change channel."""
        return track.is_scenery and self._curves[track].has_grown()

    def update(self, tracks: Sequence[Track], plasma: Plasma) -> None:
        """Take the tracks that were seen in this frame."""
        self._light += plasma.step
        if plasma.is_evolving:
            # The change channel would miss that these are new.
            self._newcomers.update(track for track in tracks if track.hits == 1)
        quiet = [track for track in tracks if track.quiet_hits == track.hits or track.is_scenery]
        waiting = [t for t in quiet if t.hits <= QUIET_LIFE and t not in self._newcomers]
        for track in tracks:
            track.is_in_crowd = False
        for track in quiet:
            if track.is_scenery or track.hits <= QUIET_LIFE:
                curve = self._curves.setdefault(track, _LightCurve())
                curve.add(track.detection[PEAK], self._light, plasma.step)
        if len(quiet) <= CROWD or not waiting:
            return
        for track, is_in_crowd in zip(waiting, _are_in_crowd(waiting, quiet), strict=True):
            track.is_in_crowd = is_in_crowd and track.hits < QUIET_LIFE
            if is_in_crowd and track.hits == QUIET_LIFE:
                curve = self._curves[track]
                has_stayed = overlap(track.origin, track.detection) >= SAME_PLACE
                track.is_scenery = has_stayed and not (curve.flickers_along() or curve.has_grown())


def _are_in_crowd(tracks: Sequence[Track], others: Sequence[Track]) -> list[bool]:
    """Whether each track has `CROWD` similar neighbours among `others`, which include `tracks`."""
    own = np.array([track.detection for track in tracks]).T[:, :, None]
    other = np.array([track.detection for track in others]).T
    is_peer = np.hypot(other[X] - own[X], other[Y] - own[Y]) <= NEAR * own[LENGTH]
    is_peer &= np.abs(np.log(other[AREA] / own[AREA])) <= log(LIKE_AREA)
    is_peer &= 2 * other[PEAK] >= own[PEAK]
    return (is_peer.sum(axis=1) > CROWD).tolist()
