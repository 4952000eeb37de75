"""Follow one live source, and say at once what happens and when it cannot keep up."""

import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import partial
from math import isnan
from threading import Event, Lock, Thread
from typing import Any

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.guard.alarm import Alarm, Cleared, Moment
from fusiontool.hotspot.guard.guard import Guard, Sight
from fusiontool.hotspot.live.announcer import Announcer
from fusiontool.hotspot.live.backlog import Backlog, Waiting
from fusiontool.hotspot.live.latency import Latencies
from fusiontool.hotspot.live.monitor import LiveModel
from fusiontool.hotspot.live.record import Record
from fusiontool.hotspot.live.sources import Source
from fusiontool.hotspot.tracking.detector import Detector, FrameEvents
from fusiontool.hotspot.tracking.following import Follower
from fusiontool.hotspot.video.piped import Arrival
from fusiontool.runtime.errors import FusiontoolError, describe
from fusiontool.runtime.parallel import cpu_budget

MOST_SECONDS_TO_STOP = 1.0
RATE_SHOWS_BY = 16


@dataclass(frozen=True)
class Shared:
    """What all cameras share. `later` has the tracking thread call a function in its turn."""

    config: HotspotConfig
    live: LiveModel
    pool: Executor
    announce: Announcer
    later: Callable[[Callable[[], None]], None]
    cameras: Callable[[], int]
    latencies: Latencies
    record: Record | None
    is_replay: bool


class Camera:
    """A source's own thread reads each frame and checks its health and limits at once.

    The tracking thread, which all cameras share, does the rest. So neither a slow nor a failed
    model holds up a limit.
    """

    def __init__(self, source: Source, shared: Shared) -> None:
        self.source, self._shared, self._settings = source, shared, shared.config.watch
        self.frames, self._read_frames, self._stop, self._lock = 0, 0, Event(), Lock()
        self.is_finished, self._silent_since = False, time.perf_counter()
        self.error: Exception | None = None
        self._cpus = cpu_budget(shared.config.jobs)
        self._conditions: set[str] = set()
        self._active: set[Alarm] = set()
        self._latest = Moment(0, float("nan"))
        self._clips = shared.record and shared.record.clips_of(source)
        self._backlog = Backlog(shared.cameras, partial(shared.later, self._turn))
        # A daemon, because nothing can interrupt a read from a silent pipe.
        self._reader = Thread(target=self._read, daemon=True)

    def start(self) -> None:
        self._reader.start()

    def stop(self) -> None:
        """Read no further frame. Those that wait are recorded, but not tracked."""
        self._stop.set()
        self._backlog.close()

    def let_go(self) -> None:
        """Stop, and wait until any file is closed."""
        self.stop()
        self._reader.join(0 if self.source.is_pipe else MOST_SECONDS_TO_STOP)

    def state(self) -> dict[str, Any]:
        with self._lock:
            conditions, alarms = sorted(self._conditions), len(self._active)
        return {"frames": self.frames, "conditions": conditions, "active_alarms": alarms}

    def check_silence(self) -> None:
        silence, settings = time.perf_counter() - self._silent_since, self._settings
        if not self._backlog.is_empty or self._stop.is_set():
            return
        # Before its first frame a source has not stalled: the discharge has not begun.
        if self.frames and silence > settings.stall:
            self._set("stalled", True, seconds=round(silence, 3))
        if settings.give_up and silence > settings.give_up:
            message = f"No frame came for {settings.give_up:g} s from {self.source.name}."
            self.finish(FusiontoolError(message))

    def finish(self, error: Exception | None = None) -> None:
        if self.is_finished:
            return
        # HDF5 must not be in use when the process ends.
        self.let_go()
        self._fail(error)
        with self._lock:
            for alarm in sorted(self._active, key=lambda alarm: alarm[:6]):
                self._report(Cleared(alarm, self._latest, "source_ended"))
            self.is_finished = True
        if self._clips:
            self._clips.close()
        self._announce("finished", frames=self.frames)

    def _read(self) -> None:
        error: Exception | None = None
        try:
            for arrival in self.source.frames(self._stop):
                if self._stop.is_set():
                    break
                self._take(arrival)
                self._silent_since = time.perf_counter()
            if not self._read_frames and not self._stop.is_set():
                raise FusiontoolError(f"{self.source.name} ended before its first frame.")
        except Exception as raised:  # No fault of one camera may stop the others.
            error = raised
        self._shared.later(partial(self._finish_in_turn, error))

    def _begin(self, first: Arrival) -> None:
        config, shape = self._shared.config, first.pixels.shape
        self._offset = config.video.offset or first.offset
        has_clock = not isnan(first.time)
        self._guard = Guard(config, self.source.name, first.pixels, self._offset, has_clock)
        self._detect = Detector(config.detect, shape, self._offset)
        self._follow = Follower(self._detect, config.track)
        self._monitor = self._shared.live.monitor(shape)
        self._backlog.may_skip = self._guard.has_limits and not self._shared.is_replay
        size, regions = shape[::-1], list(self._guard.limits)
        self._announce("started", source=str(self.source.path), size=size, regions=regions)

    def _take(self, arrival: Arrival) -> None:
        if not self._read_frames:
            self._begin(arrival)
        moment = Moment(self._read_frames, arrival.time)
        with self._lock:
            if self.is_finished:
                return
            self._latest, self._read_frames = moment, moment.frame + 1
            for found in self._guard(arrival.pixels, moment):
                self._report(found)
        # Without a core to spare, more threads would only keep the limits waiting.
        shared = self._shared
        is_ahead = shared.cameras() < self._cpus and not (self._backlog.is_skipping or self.error)
        detecting = shared.pool.submit(self._detect, arrival.pixels) if is_ahead else None
        self._backlog.put(Waiting(arrival, moment, detecting))

    def _turn(self) -> None:
        *skipped, newest = frames = self._backlog.take()
        for detecting in filter(None, (each.detecting for each in skipped)):
            detecting.cancel()
        if not self.error and not self._stop.is_set():
            try:
                self._decide(*newest)
            except Exception as error:  # The limits and the other cameras go on.
                self._fail(error)
                if not self._guard.has_limits:
                    self.finish()
        for arrival, moment, _ in frames if not self.is_finished else []:
            if self._clips:
                self._clips.add(arrival.pixels, moment, self._offset)
            self.frames = moment.frame + 1
        self._backlog.end_turn()

    def _finish_in_turn(self, error: Exception | None) -> None:
        if self._backlog.is_empty:
            self.finish(error)
        else:
            self._shared.later(partial(self._finish_in_turn, error))

    def _decide(
        self, arrival: Arrival, moment: Moment, detecting: Future[FrameEvents] | None
    ) -> None:
        self._set("stalled", False)
        self._set("skipping", self._backlog.is_skipping)
        events = detecting.result() if detecting else self._detect(arrival.pixels)
        now = self._follow(arrival.pixels, arrival.time, events)._replace(frame=moment.frame)
        decisions, familiarity = self._monitor(now), self._monitor.familiarity
        self.frames = moment.frame + 1
        why = {"why": familiarity.differences} if familiarity.is_unfamiliar else {}
        self._set("unfamiliar", familiarity.is_unfamiliar, **why)
        with self._lock:
            for cleared in decisions.cleared:
                self._report(cleared)
            for alarm in decisions.alarms:
                self._report(alarm)
        lag, most = time.perf_counter() - arrival.arrived, self._settings.lag
        self._shared.latencies.add(lag)
        # With a full queue the source is being held up, and its frames are older than they seem.
        fill = self._backlog.fill
        if (is_late := lag > most or fill > 0.9) or (lag < most / 2 and fill < 0.5):
            self._set("behind", is_late, seconds=round(lag, 3))
        if self.frames == RATE_SHOWS_BY and arrival.time > 0 and (card := self._shared.live.card):
            card.check_rate(self.source.name, (RATE_SHOWS_BY - 1) / arrival.time)
        self._set("crowded", events.capped)

    def _report(self, found: Sight | Alarm | Cleared) -> None:
        """Announce what the guard or the monitor found. The caller holds the lock."""
        match found:
            case Sight(moment, why):
                (self._conditions.add if why else self._conditions.discard)("blind")
                when = {"frame": moment.frame, "time": moment.stamp}
                event, reason = ("blind", {"why": why}) if why else ("no_longer_blind", {})
                self._announce(event, **when, **reason)
            case Alarm():
                self._active.add(found)
                self._announce("alarm", **self._guard.regions.named(found)._asdict())
                if self._clips:
                    self._clips.keep_around(found.frame)
            case Cleared(alarm, moment, why):
                self._active.discard(alarm)
                named = self._guard.regions.named(alarm)._asdict()
                which = {key: named[key] for key in ("track", "reason", "region", "exceeds")}
                when = {"frame": moment.frame, "time": moment.stamp, "alarm_frame": alarm.frame}
                self._announce("cleared", **when, **which, why=why)

    def _set(self, condition: str, holds: bool, **details: Any) -> None:
        if holds != (condition in self._conditions):
            with self._lock:
                (self._conditions.add if holds else self._conditions.discard)(condition)
            event = condition if holds else f"no_longer_{condition}"
            self._announce(event, frames=self.frames, **details)

    def _fail(self, error: Exception | None) -> None:
        if error and not self.error:
            self.error = error
            self._announce("failed", source=str(self.source.path), error=describe(error))

    def _announce(self, event: str, **details: Any) -> None:
        self._shared.announce(event, camera=self.source.camera, **details)
