"""Run any number of cameras until their sources end or the watch is stopped."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from threading import Event, Lock, Thread
from typing import Any

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.live.announcer import Announcer
from fusiontool.hotspot.live.backlog import CHECK_SECONDS
from fusiontool.hotspot.live.camera import Camera, Shared
from fusiontool.hotspot.live.latency import Latencies
from fusiontool.hotspot.live.monitor import LiveModel
from fusiontool.hotspot.live.record import Record
from fusiontool.hotspot.live.sources import Folder, Source

CONDITIONS = ("blind", "behind", "skipping", "stalled", "crowded", "unfamiliar")


class Watch:
    """The thread that calls `run` tracks all cameras' frames, a camera at a time.

    `errors` holds the error of each source that failed.
    """

    def __init__(
        self,
        config: HotspotConfig,
        live: LiveModel,
        pool: Executor,
        announce: Announcer,
        record: Record | None,
        is_replay: bool,
    ) -> None:
        self._work: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._cameras: list[Camera] = []
        later, count = self._work.put, lambda: max(len(self._cameras), 1)
        self._shared = Shared(
            config, live, pool, announce, later, count, Latencies(), record, is_replay
        )
        self._lock, self._frames = Lock(), 0
        self.errors: dict[str, Exception] = {}

    def run(self, sources: Sequence[Source], folders: Sequence[Folder], stop: Event) -> None:
        for source in sources:
            self._start(source)
        lookers = [Thread(target=self._follow, args=(f, stop), daemon=True) for f in folders]
        for looker in lookers:
            looker.start()
        next_check, next_beat = 0.0, time.perf_counter() + self._shared.config.watch.heartbeat
        try:
            while (self._cameras or folders) and not stop.is_set():
                with suppress(Empty):
                    self._work.get(timeout=CHECK_SECONDS)()
                if (now := time.perf_counter()) >= next_check:
                    next_check = now + CHECK_SECONDS
                    self._check_cameras()
                if now >= next_beat:
                    next_beat = now + self._shared.config.watch.heartbeat
                    states = {camera.source.camera: camera.state() for camera in self._running()}
                    self._shared.announce("heartbeat", cameras=states)
        finally:
            stop.set()
            for looker in lookers:
                looker.join()
            self._finish_cameras()

    def summary(self) -> dict[str, Any]:
        """Count frames, alarms and conditions, and give the times from arrival to decision."""
        counts = self._shared.announce.counts
        return {
            "frames": self._frames,
            "alarms": counts["alarm"],
            "frames_tracked": self._shared.latencies.count,
            **{f"times_{condition}": counts[condition] for condition in CONDITIONS},
            **self._shared.latencies.summary(),
        }

    def _running(self) -> list[Camera]:
        with self._lock:
            return list(self._cameras)

    def _start(self, source: Source) -> None:
        for earlier in self._running():
            # Its file has been begun anew, and HDF5 cannot have one file open twice.
            if source.identity and earlier.source.identity == source.identity:
                earlier.let_go()
        with self._lock:
            self._cameras.append(camera := Camera(source, self._shared))
            camera.start()

    def _follow(self, folder: Folder, stop: Event) -> None:
        try:
            for source in folder.new_sources(stop):
                self._start(source)
        except Exception as error:  # A watch that no longer looks must not seem alive.
            self._work.put(partial(_raise, error))

    def _check_cameras(self) -> None:
        for camera in self._running():
            camera.check_silence()
            if camera.is_finished:
                self._frames += camera.frames
                if camera.error:
                    self.errors[str(camera.source.path)] = camera.error.with_traceback(None)
                with self._lock:
                    self._cameras.remove(camera)

    def _finish_cameras(self) -> None:
        for camera in self._running():
            camera.stop()
        while not self._work.empty():
            self._work.get()()
        for camera in self._running():
            camera.finish()
        self._check_cameras()


def _raise(error: Exception) -> None:
    raise error
