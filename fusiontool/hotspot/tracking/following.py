"""Combine both channels and track them, frame by frame, for stored and live video alike."""

import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import NamedTuple

import cv2
import numpy as np

from fusiontool.hotspot.config import TrackConfig
from fusiontool.hotspot.guard.health import Health
from fusiontool.hotspot.tracking.background import BIN
from fusiontool.hotspot.tracking.blobs import (
    CHANGE_ONLY,
    FIELDS,
    FLUX,
    HEATED,
    HEATING,
    MIRRORING,
    PEAK,
    RISE,
)
from fusiontool.hotspot.tracking.boxes import covered, overlap
from fusiontool.hotspot.tracking.change import ChangeChannel
from fusiontool.hotspot.tracking.detector import Detector, FrameEvents
from fusiontool.hotspot.tracking.heating import STRONG_HEATING, SUSPECT_HEATING, Heating
from fusiontool.hotspot.tracking.scenery import QUIET_LIFE, Scenery
from fusiontool.hotspot.tracking.tracker import FrameTracks, Track, Tracker
from fusiontool.hotspot.tracking.view import View
from fusiontool.hotspot.video.scale import USUAL_FRAME_RATE, Drops
from fusiontool.runtime.jit import compiled
from fusiontool.runtime.parallel import thread_pool

# A change is a bright event itself if their boxes overlap this much, or if the event is mostly new
# light and they lie within each other. Otherwise it is on or beside the event, with its own track.
SAME_EXTENT, MOSTLY_NEW, MOST_LIGHT_BEYOND = 0.5, 0.6, 4.0
# A change that is faint beside an event's peak, and wide within its box, is the event's own swell.
FAINT_PART, WIDE_PART = 0.2, 0.125
# An event with less new light than this share is part of the wall, and starts no track.
OLD = 0.3


class Observation(NamedTuple):
    """A frame with the tracks `seen` in it and those that `ended` before it.

    `time` is in seconds, or NaN without a clock. `light` and `capped` are those of `FrameEvents`,
    and `shift` is the camera's shake. `seconds` of CPU went into detecting and tracking. Nothing is
    tracked in a frame that `is_blind`.
    """

    frame: int
    time: float
    pixels: np.ndarray
    light: float
    capped: bool
    shift: np.ndarray
    view: View
    seen: list[Track]
    ended: list[Track]
    seconds: float
    is_blind: bool

    @property
    def confirmed(self) -> list[Track]:
        return [track for track in self.seen if track.is_event]


class Follower:
    """Adds the change channel to what the `detector` found in each frame, and tracks both."""

    def __init__(self, detector: Detector, config: TrackConfig) -> None:
        self.tracker = Tracker(config, BIN**2 * detector.watched.sum())
        self.frames, self.drops, self._time = 0, Drops(), 0.0
        self.changes = ChangeChannel(detector.config, detector.watched)
        self._heatings: dict[Track, Heating] = defaultdict(Heating)
        self._scenery, self._risen, self._health = Scenery(), np.zeros((0, FIELDS)), Health()

    def __call__(self, pixels: np.ndarray, clock: float, events: FrameEvents) -> Observation:
        started = time.thread_time()
        self.tracker.skip(self.drops.before(clock))
        seconds = self.drops.usual_step or 1 / USUAL_FRAME_RATE
        self._time += seconds
        self._health.look_at(pixels)
        # Otherwise the reference would learn a blind camera's frames, and miss what heats.
        is_blind = self._health.has_lost_picture
        seen, ended = FrameTracks([], []) if is_blind else self._track(events, seconds)
        self.frames += 1
        return Observation(
            frame=self.frames - 1,
            time=float(clock),
            pixels=pixels,
            light=events.light,
            capped=events.capped,
            shift=self.changes.shift,
            view=self.changes.view,
            seen=seen,
            ended=ended,
            seconds=events.seconds + time.thread_time() - started,
            is_blind=is_blind,
        )

    def _track(self, events: FrameEvents, seconds: float) -> FrameTracks:
        changes = self.changes(events.finite_pixels, seconds, events.least_noise)
        new_shares = self.changes.new_shares(events.detections)
        detections = _join(events.detections, new_shares, changes, self._risen)
        self._risen = detections[detections[:, RISE] > 0]
        is_fragment, is_old = np.zeros((2, len(detections)), bool)
        is_fragment[: len(new_shares)] = events.is_fragment
        is_old[: len(new_shares)] = new_shares < OLD
        is_old &= detections[:, RISE] == 0
        tracks = self.tracker.update(self.frames, detections, is_fragment, is_old)
        return self._restart_or_end(tracks)

    def _restart_or_end(self, tracks: FrameTracks) -> FrameTracks:
        """Start anew the tracks that begin to heat, and end those that prove to be scenery.

        The tracker goes on following scenery, which would otherwise start new tracks.
        """
        seen, ended = tracks
        for index, track in enumerate(seen):
            begins = False
            if track.detection[RISE] == 0:
                track.quiet_hits += 1
            else:
                is_first = self._heatings[track].highest < SUSPECT_HEATING
                begins = self._measure_heating(track, seen) >= SUSPECT_HEATING and is_first
            if (begins and track.quiet_hits >= QUIET_LIFE) or self._scenery.has_outgrown(track):
                seen[index] = self.tracker.restart(track)
                self._heatings[seen[index]] = self._heatings.pop(track, Heating())
                ended.append(track)
        for track in ended:
            heating = self._heatings.pop(track, None)
            if heating and heating.top and heating.highest < STRONG_HEATING:
                self.changes.tolerate(*heating.top)
        events = [track for track in seen if not track.is_scenery]
        ended = [track for track in ended if not track.is_scenery]
        self._scenery.update(seen, self.changes.plasma)
        ended += [track for track in events if track.is_scenery]
        return FrameTracks([track for track in events if not track.is_scenery], ended)

    def _measure_heating(self, track: Track, seen: list[Track]) -> float:
        heating, detection = self._heatings[track], track.detection
        detection[HEATING] = heating.update(self._time, detection, self.changes.step_in(detection))
        detection[MIRRORING], detection[HEATED] = heating.mirroring, heating.suspect_seconds
        if heating.is_steady_mirror:
            others = (t.detection for t in seen if t is not track and t.detection[RISE])
            if self.changes.absorb(detection, others):
                del self._heatings[track]
            else:
                heating.postpone()
        return float(detection[HEATING])


@compiled
def _join(
    events: np.ndarray, new_shares: np.ndarray, changes: np.ndarray, risen: np.ndarray
) -> np.ndarray:
    """Merge both channels' detections: a change that matches an event gives it its `rise`.

    The other changes are appended. `risen` are the last frame's detections that had a rise.
    """
    is_own = np.ones(len(changes), np.bool_)
    for index, change in enumerate(changes):
        best, most = -1, 0.0
        for other, event in enumerate(events):
            shared = overlap(change, event)
            if shared <= most:
                continue
            is_part = new_shares[other] > MOSTLY_NEW
            is_part &= change[FLUX] < MOST_LIGHT_BEYOND * event[FLUX]
            is_part &= max(covered(change, event), covered(event, change)) > SAME_EXTENT
            if is_part or shared >= _least_overlap(change, event, new_shares[other] < OLD, risen):
                best, most = other, shared
        if best >= 0:
            events[best, RISE], is_own[index] = max(events[best, RISE], change[RISE]), False
    return np.concatenate((events, changes[is_own]))


@compiled
def _least_overlap(
    change: np.ndarray, event: np.ndarray, is_wall: bool, risen: np.ndarray
) -> float:
    """The overlap that joins a change to an event."""
    # On a bright tile it favours the last frame's choice, or the change would flit between tracks.
    is_faint = change[PEAK] < FAINT_PART * event[PEAK]
    least = WIDE_PART if is_faint else SAME_EXTENT
    if is_wall or is_faint:
        for before in risen:
            if before[CHANGE_ONLY] and overlap(change, before) >= SAME_EXTENT / 2:
                return np.inf
            if not before[CHANGE_ONLY] and overlap(event, before) >= SAME_EXTENT:
                return least / 2
    return least


@contextmanager
def detection_pool(jobs: int | None) -> Iterator[Executor]:
    """Threads that detect in several frames at once. OpenCV adds none of its own."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with thread_pool(jobs) as pool:
            yield pool
    finally:
        cv2.setNumThreads(before)
