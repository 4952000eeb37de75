"""Run stored videos past a live model, and keep what it decided."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fusiontool.hotspot.live.latency import Latencies
from fusiontool.hotspot.live.monitor import Alarm, LiveModel
from fusiontool.hotspot.tracking.following import Observation
from fusiontool.hotspot.video.video import Video

VERDICT = np.dtype([("track", "i4"), ("frame", "i4"), ("score", "f8"), ("likeliest", "i1")])


@dataclass
class Replay:
    """`alarms` and `verdicts` by video. A verdict has the fields of `VERDICT`."""

    live: LiveModel
    alarms: dict[str, list[Alarm]] = field(default_factory=dict)
    verdicts: dict[str, pd.DataFrame] = field(default_factory=dict)
    _latencies: Latencies = field(default_factory=Latencies)
    _frames: int = 0
    _seconds: float = 0.0

    @contextmanager
    def observer(self, video: Video) -> Iterator[Callable[[Observation], None]]:
        alarms: list[Alarm] = []
        verdicts = bytearray()

        def observe(now: Observation) -> None:
            started = time.thread_time()
            raised, (tracks, chances, scores, seconds_aside) = monitor(now)
            self._latencies.add(now.seconds + seconds_aside + time.thread_time() - started)
            alarms.extend(raised)
            rows = np.empty(len(tracks), VERDICT)
            rows["track"], rows["frame"] = [track.number for track in tracks], now.frame
            rows["score"], rows["likeliest"] = scores, chances.argmax(axis=1)
            verdicts.extend(rows.tobytes())

        with self.live.running():
            self.live.warm_up(video.pixel_type)
            monitor, started = self.live.monitor(video.frame_shape), time.perf_counter()
            yield observe
        self._seconds += time.perf_counter() - started
        self._frames += video.length
        self.alarms[video.name] = alarms
        self.verdicts[video.name] = pd.DataFrame(np.frombuffer(verdicts, VERDICT))

    def timing(self) -> dict[str, Any]:
        """The rate is by the wall clock, with reading. A frame's time is the CPU's.

        A replay goes as fast as it can, so by the wall clock a frame's time would be its queue's.
        """
        rate = round(self._frames / self._seconds, 1)
        return {"frames": self._frames, "frames_per_second": rate, **self._latencies.summary()}
