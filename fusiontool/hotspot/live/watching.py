"""Follow a live source, and say at once what happens and when it cannot keep up."""

import queue
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from threading import Event, Thread
from typing import Any

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.live.latency import Latencies
from fusiontool.hotspot.live.monitor import LiveModel, Monitor
from fusiontool.hotspot.tracking.detector import Detector, FrameEvents
from fusiontool.hotspot.tracking.following import Follower
from fusiontool.hotspot.video.piped import Arrival
from fusiontool.runtime.errors import FusiontoolError

# When this many frames wait, reading pauses. None is dropped.
MOST_FRAMES_WAITING = 64
CHECK_SECONDS = 0.02
RATE_SHOWS_BY = 16

Source = Callable[[Event], Iterator[Arrival]]
"""Yields frames until the source ends or the event is set."""
Announce = Callable[[dict[str, Any]], None]


class Watch:
    """Raises alarms on a live source. A thread reads, the pool detects, and the caller decides."""

    def __init__(self, live: LiveModel, config: HotspotConfig, announce: Announce) -> None:
        self._live, self._config, self._announce = live, config, announce
        self._waiting: queue.Queue[tuple[Arrival, Future[FrameEvents]] | Exception | None]
        self._waiting = queue.Queue(MOST_FRAMES_WAITING)
        self._frames, self._latencies = 0, Latencies()
        self._conditions = dict.fromkeys(("behind", "stalled", "crowded", "unfamiliar"), False)
        self._counts = dict.fromkeys(("alarms", *self._conditions), 0)

    def run(self, source: Source, pool: Executor) -> None:
        stop, follow, monitor = Event(), None, None
        # A daemon, because nothing can interrupt a read from a silent pipe.
        reader = Thread(target=self._read, args=(source, pool, stop), daemon=True)
        reader.start()
        try:
            for arrival, detecting in self._arrivals():
                follow = follow or Follower(self._detector(arrival), self._config.track)
                monitor = monitor or self._live.monitor(arrival.pixels.shape)
                self._decide(follow, monitor, arrival, detecting.result())
        finally:
            stop.set()
            reader.join(10 * CHECK_SECONDS)

    def summary(self) -> dict[str, Any]:
        """Count frames, alarms and conditions, and give the times from arrival to decision."""
        counts = {k if k == "alarms" else f"times_{k}": n for k, n in self._counts.items()}
        return {"frames": self._frames, **counts, **self._latencies.summary()}

    def _detector(self, arrival: Arrival) -> Detector:
        offset = self._config.video.offset or arrival.offset
        return Detector(self._config.detect, arrival.pixels.shape, offset)

    def _read(self, source: Source, pool: Executor, stop: Event) -> None:
        def hand_over(item: Any) -> bool:
            while not stop.is_set():
                try:
                    self._waiting.put(item, timeout=CHECK_SECONDS)
                    return True
                except queue.Full:
                    pass
            return False

        detect = None
        try:
            for arrival in source(stop):
                detect = detect or self._detector(arrival)
                if not hand_over((arrival, pool.submit(detect, arrival.pixels))):
                    return
            hand_over(None)
        except Exception as error:  # Raised again in the calling thread.
            hand_over(error)

    def _arrivals(self) -> Iterator[tuple[Arrival, Future[FrameEvents]]]:
        settings, last = self._config.watch, time.perf_counter()
        while True:
            try:
                item = self._waiting.get(timeout=CHECK_SECONDS)
            except queue.Empty:
                silence = time.perf_counter() - last
                # Before its first frame a source has not stalled: the discharge has not begun.
                if self._frames and silence > settings.stall:
                    self._set("stalled", True, seconds=round(silence, 3))
                if settings.give_up and silence > settings.give_up:
                    raise FusiontoolError(f"No frame came for {settings.give_up:g} s.") from None
                continue
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            self._set("stalled", False)
            yield item
            last = time.perf_counter()

    def _decide(
        self, follow: Follower, monitor: Monitor, arrival: Arrival, events: FrameEvents
    ) -> None:
        alarms = monitor(follow(arrival.pixels, arrival.time, events)).alarms
        self._frames, familiarity = follow.frames, monitor.familiarity
        why = {"why": familiarity.differences} if familiarity.is_unfamiliar else {}
        self._set("unfamiliar", familiarity.is_unfamiliar, **why)
        for alarm in alarms:
            self._counts["alarms"] += 1
            self._announce({"event": "alarm", **alarm._asdict()})
        lag, most = time.perf_counter() - arrival.arrived, self._config.watch.lag
        self._latencies.add(lag)
        # With a full queue the source is being held up, and its frames are older than they seem.
        is_late = lag > most or self._waiting.qsize() >= MOST_FRAMES_WAITING - 1
        if is_late or (lag < most / 2 and self._waiting.qsize() < MOST_FRAMES_WAITING / 2):
            self._set("behind", is_late, seconds=round(lag, 3))
        if self._frames == RATE_SHOWS_BY and arrival.time > 0:
            self._live.card.check_rate("The source", (RATE_SHOWS_BY - 1) / arrival.time)
        self._set("crowded", events.capped)

    def _set(self, condition: str, holds: bool, **details: Any) -> None:
        if holds != self._conditions[condition]:
            self._conditions[condition] = holds
            self._counts[condition] += holds
            event = condition if holds else f"no_longer_{condition}"
            self._announce({"event": event, "frames": self._frames, **details})
