"""Link detections from frame to frame, using nothing but the past."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import hypot, pi
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from fusiontool.hotspot.config import TrackConfig
from fusiontool.hotspot.tracking.blobs import (
    ANGLE,
    AREA,
    CHANGE_ONLY,
    LENGTH,
    PEAK,
    WIDTH,
    X0,
    X1,
    Y0,
    Y1,
)
from fusiontool.hotspot.tracking.boxes import covered, overlap
from fusiontool.runtime.jit import compiled

# Boxes with this intersection over union are the same object, however far its centre moved.
SAME_PLACE = 0.25
# A fast object's gate widens by this share of the distance that it should have flown.
GATE_PER_DISTANCE = 0.35
GAP_OF_FAST_TRACK = 6
GAP_OF_UNCONFIRMED_TRACK = 2
# Neutron hits and speckle are no larger than this. A track with such a speck is confirmed once
# random specks would give its links with a probability below `SIGNIFICANCE`.
SPECK_AREA, SIGNIFICANCE = 16, 1e-6
STEADY_HITS = 4
# What only the change channel sees must show this often. A fainter piece of an event seldom does.
HITS_OF_A_CHANGE = 5
# After this many detections on one spot an object is tied to it, and can only drift.
SETTLING_HITS, DRIFT_RATE = 10, 0.05
VELOCITY_SMOOTHING = 0.3
MOST_UNLIKE_IN_A_LEAP, MOST_UNLIKE_IN_FLIGHT = 1.2, 1.8
# Leaving a track and a detection unlinked costs this much. A link on the gate's edge costs 1.
NO_LINK = 3.0


@dataclass(eq=False)
class Track:
    """An object's latest state. It gets its `number` once it is more than a speckle.

    `origin` is its first detection. `home` is the box near which its last `stays` detections lay.
    The camera has `dropped` frames since its latest. Specks would have fallen where its detections
    lie with the probability `p_value`. In `quiet_hits` of them it had no `rise`. `Scenery`
    sets the last two fields.
    """

    detection: np.ndarray
    frame: int
    origin: np.ndarray
    home: np.ndarray
    stays: int = 1
    hits: int = 1
    velocity: tuple[float, float] = (0.0, 0.0)
    is_fast: bool = False
    number: int | None = None
    dropped: int = 0
    p_value: float = 1.0
    quiet_hits: int = 0
    is_in_crowd: bool = False
    is_scenery: bool = False

    @property
    def is_event(self) -> bool:
        return self.number is not None and not self.is_in_crowd

    @property
    def is_speck(self) -> bool:
        return max(self.origin[AREA], self.detection[AREA]) <= SPECK_AREA

    @property
    def is_settled(self) -> bool:
        return self.stays >= SETTLING_HITS

    @property
    def is_flying(self) -> bool:
        return self.is_fast or not (self.is_settled or overlap(self.origin, self.detection))


class FrameTracks(NamedTuple):
    """The tracks that have a detection in this frame, and those that were given up."""

    seen: list[Track]
    ended: list[Track]


class Tracker:
    """Links detections into tracks by optimal assignment within a gate around each prediction."""

    def __init__(self, config: TrackConfig, pixels: int = 1280 * 1024) -> None:
        self._config, self._pixels = config, pixels
        self._confirmed, self._specks = 0, 0.0
        self.tracks: list[Track] = []

    def skip(self, frames: int) -> None:
        """Note that the camera dropped `frames`. Objects move on in them, but no gap is counted."""
        for track in self.tracks if frames else ():
            track.dropped += frames

    def update(
        self,
        frame: int,
        detections: np.ndarray,
        is_fragment: np.ndarray | None = None,
        is_old: np.ndarray | None = None,
    ) -> FrameTracks:
        """Take a frame's detections. Gaps count by `frame`, so empty frames may be left out.

        A fragment starts no track, but can continue one that was there before its neighbour.
        An old detection, which is part of the wall, can continue any track but starts none.
        """
        ended = [track for track in self.tracks if self._is_lost(track, frame - track.frame - 1)]
        if gone := set(ended):
            self.tracks = [track for track in self.tracks if track not in gone]
        is_fragment = np.zeros(len(detections), bool) if is_fragment is None else is_fragment
        left, gate = detections[~is_fragment], self._config.gate
        is_left = self._link(self.tracks, frame, left, _following_costs, gate)
        left = left[is_left if is_old is None else is_left & ~is_old[~is_fragment]]
        recent = [t for t in self.tracks if t.hits >= STEADY_HITS and 0 < frame - t.frame <= 2]
        self._link(recent, frame, detections[is_fragment], _following_costs, gate)
        # An object seen once has no velocity yet, so it may have leapt anywhere within reach.
        # Debris that tumbles is not seen in every frame.
        for elapsed in range(1, GAP_OF_UNCONFIRMED_TRACK + 2):
            new = [t for t in self.tracks if t.hits == 1 and t.frame == frame - elapsed]
            if new := [track for track in new if elapsed == 1 or not track.is_speck]:
                leap = self._config.max_speed * (1 + min(new[0].dropped, 2))
                left = left[self._link(new, frame, left, _leaping_costs, leap)]
        self.tracks += [Track(found, frame, found, found[:4].copy()) for found in left]
        seen = [track for track in self.tracks if track.frame == frame]
        self._specks += 0.2 * (sum(t.number is None and t.is_speck for t in seen) - self._specks)
        return FrameTracks(seen, ended)

    def restart(self, track: Track) -> Track:
        """End a track, and let a new one take over from its latest detection."""
        found = track.detection
        new = Track(found, track.frame, found, found[:4].copy(), SETTLING_HITS, hits=2)
        self.tracks[self.tracks.index(track)] = new
        self._confirm(new)
        return new

    def _confirm(self, track: Track) -> None:
        track.number, self._confirmed = self._confirmed, self._confirmed + 1

    def _is_lost(self, track: Track, missed: int) -> bool:
        if track.dropped > GAP_OF_FAST_TRACK and track.is_flying:
            return True
        return missed > 0 and missed > self._gap(track)

    def _gap(self, track: Track) -> int:
        """Frames for which a track may go without a detection."""
        if track.number is None:
            gap = 1 - track.is_fast if track.is_speck else GAP_OF_UNCONFIRMED_TRACK
            return min(gap, self._config.max_gap)
        longest = self._config.max_gap
        return min(GAP_OF_FAST_TRACK, longest) if track.is_flying else longest

    def _link(
        self,
        tracks: Sequence[Track],
        frame: int,
        detections: np.ndarray,
        costs_of: Callable[..., np.ndarray],
        reach: float,
    ) -> np.ndarray:
        """Extend `tracks` by their best detections, and flag the detections left over."""
        is_left = np.ones(len(detections), bool)
        if not tracks or not len(detections):
            return is_left
        last = np.array([track.detection for track in tracks])
        motion = [(*t.velocity, frame - t.frame + t.dropped, t.is_fast) for t in tracks]
        costs = costs_of(last, np.array(motion, float), detections, reach)
        homes = np.array([track.home for track in tracks])
        _keep_at_home(costs, homes, np.array([t.is_settled for t in tracks]), detections, reach)
        for row, column in zip(*linear_sum_assignment(costs), strict=True):
            if costs[row, column] < NO_LINK:
                self._extend(tracks[row], frame, detections[column])
                is_left[column] = False
        return is_left

    def _extend(self, track: Track, frame: int, detection: np.ndarray) -> None:
        elapsed = frame - track.frame
        vx, vy = (shift / (elapsed + track.dropped) for shift in _shift(track.detection, detection))
        stayed = overlap(track.detection, detection) >= SAME_PLACE
        # Two speckles can happen to fall near each other, but rarely on one spot or in one line.
        is_convincing = track.hits > 1 or (
            elapsed == 1 and (stayed or _is_streak_pair(track.detection, detection))
        )
        if detection[CHANGE_ONLY] or track.origin[CHANGE_ONLY]:
            is_convincing = track.hits + 1 >= HITS_OF_A_CHANGE
        if track.number is None:
            track.p_value *= self._p_value_of_link(track, elapsed, vx, vy)
            has_speck = min(track.origin[AREA], detection[AREA]) <= SPECK_AREA
            if is_convincing and (track.p_value < SIGNIFICANCE or not has_speck):
                self._confirm(track)
        track.is_fast = not stayed and hypot(vx, vy) > self._config.gate / 2
        # The centre of an object that stays in place jitters as its shape changes.
        weight, (ux, uy) = VELOCITY_SMOOTHING if stayed else 1.0, track.velocity
        track.velocity = (ux + weight * (vx - ux), uy + weight * (vy - uy))
        track.detection, track.frame, track.hits = detection, frame, track.hits + 1
        track.dropped = 0
        track.stays = _update_home(track.home, track.stays, detection, self._config.gate)

    def _p_value_of_link(self, track: Track, elapsed: int, vx: float, vy: float) -> float:
        """The probability that a random speck falls as near to the prediction, plus 1 px."""
        ux, uy = track.velocity
        miss = elapsed * min(hypot(vx, vy), hypot(vx - ux, vy - uy))
        return min(elapsed * max(self._specks, 1) / self._pixels * pi * (miss + 1) ** 2, 1)


@compiled
def _update_home(home: np.ndarray, stays: int, detection: np.ndarray, gate: float) -> int:
    if stays >= SETTLING_HITS:
        home += DRIFT_RATE * (detection[:4] - home)
    elif np.hypot(*_shift(home, detection)) > gate / 2:
        home[:], stays = detection[:4], 0
    return stays + 1


@compiled
def _keep_at_home(
    costs: np.ndarray, homes: np.ndarray, settled: np.ndarray, detections: np.ndarray, gate: float
) -> None:
    """Forbid links far from a settled track's `home`, or a passing pellet would carry it away."""
    for row in np.flatnonzero(settled):
        for column in np.flatnonzero(costs[row] < NO_LINK):
            home, new = homes[row], detections[column]
            is_near = np.hypot(*_shift(home, new)) <= gate
            if not is_near and max(covered(home, new), covered(new, home)) < 0.5:
                costs[row, column] = NO_LINK


@compiled
def _following_costs(
    last: np.ndarray, motion: np.ndarray, detections: np.ndarray, gate: float
) -> np.ndarray:
    """Link costs (track, detection), by distance from the prediction and by dissimilarity."""
    costs = np.full((len(last), len(detections)), NO_LINK)
    for row in range(len(last)):
        old, (vx, vy, elapsed, is_fast) = last[row], motion[row]
        ahead = min(elapsed, GAP_OF_FAST_TRACK + 1)
        reach = gate + GATE_PER_DISTANCE * np.hypot(vx, vy) * (ahead if is_fast else 1)
        for column in range(len(detections)):
            new = detections[column]
            dx, dy = _shift(old, new)
            distance = np.sqrt((dx - ahead * vx) ** 2 + (dy - ahead * vy) ** 2) / reach
            if not is_fast:
                distance = min(distance, np.sqrt(dx**2 + dy**2) / gate)
            distance = min(distance, (1 - overlap(old, new)) / (1 - SAME_PLACE))
            if distance > 1:
                continue
            # Otherwise a streak would adopt whatever it flies into.
            unlike = _dissimilarity(old, new)
            if not is_fast or unlike < MOST_UNLIKE_IN_FLIGHT:
                staleness = 0.3 * (1 - 1 / elapsed)
                costs[row, column] = min(distance + staleness + unlike / 2, NO_LINK)
    return costs


@compiled
def _leaping_costs(
    last: np.ndarray, _motion: np.ndarray, detections: np.ndarray, max_speed: float
) -> np.ndarray:
    """Link costs (track, detection) for tracks that were seen once, and so have no velocity."""
    costs = np.full((len(last), len(detections)), NO_LINK)
    for row in range(len(last)):
        old = last[row]
        for column in range(len(detections)):
            new = detections[column]
            distance = np.hypot(*_shift(old, new)) / max_speed
            unlike = _dissimilarity(old, new) if distance <= 1 else np.inf
            if unlike < MOST_UNLIKE_IN_A_LEAP:
                misaligned = _misalignment(old, old, new) + _misalignment(new, old, new)
                costs[row, column] = min(distance + unlike + 3 * misaligned, NO_LINK)
    return costs


@compiled
def _shift(old: np.ndarray, new: np.ndarray) -> tuple[float, float]:
    """The move of the box's centre. The centre of light jumps as a streak passes a bright spot."""
    return (new[X0] + new[X1] - old[X0] - old[X1]) / 2, (new[Y0] + new[Y1] - old[Y0] - old[Y1]) / 2


@compiled
def _dissimilarity(old: np.ndarray, new: np.ndarray) -> float:
    """How unlike two detections are in size and brightness, in e-foldings."""
    return abs(np.log(new[AREA] / old[AREA])) + abs(np.log(new[PEAK] / old[PEAK])) / 2


@compiled
def _misalignment(shape: np.ndarray, old: np.ndarray, new: np.ndarray) -> float:
    """0 if `shape` is round or lies along the way from `old` to `new`, and up to 1 across it."""
    dx, dy = _shift(old, new)
    heading = np.arctan2(dy, dx)
    return abs(np.sin(heading - shape[ANGLE])) * (1 - shape[WIDTH] / shape[LENGTH])


def _is_streak_pair(old: np.ndarray, new: np.ndarray) -> bool:
    return all(d[LENGTH] > 2.5 * d[WIDTH] and _misalignment(d, old, new) < 0.1 for d in (old, new))
