"""Run a stored video past a live model, and keep what it decided."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import pandas as pd

from fusiontool.hotspot.guard.alarm import Alarm, Cleared
from fusiontool.hotspot.guard.readings import read_alarms, write_alarms
from fusiontool.hotspot.learning.alarms import AlarmRule
from fusiontool.hotspot.live.latency import Latencies
from fusiontool.hotspot.live.monitor import LiveModel
from fusiontool.hotspot.tracking.following import Observation
from fusiontool.hotspot.video.video import Video
from fusiontool.runtime.hdf5 import open_hdf5, reading

SCORE = np.dtype([("track", "i4"), ("frame", "i4"), ("score", "f8"), ("likeliest", "i1")])


class Replay(NamedTuple):
    """What a live model decided in a video that took `seconds`, and `frame_seconds` of CPU."""

    rule: AlarmRule
    alarms: pd.DataFrame
    scores: pd.DataFrame
    frame_seconds: np.ndarray
    seconds: float

    @classmethod
    def read(cls, path: Path) -> Replay:
        with open_hdf5(path) as file, reading(path):
            alarms, scores = read_alarms(file), pd.DataFrame(file["scores"][()])
            rule = AlarmRule(*(file.attrs[name].item() for name in AlarmRule._fields))
            return cls(rule, alarms, scores, file["frame_seconds"][()], file.attrs["seconds"])


@contextmanager
def replaying(
    live: LiveModel, file: h5py.File, video: Video
) -> Iterator[Callable[[Observation], None]]:
    """Yield a function to give each frame to. `file` then gets what `Replay.read` reads."""
    found: list[Alarm | Cleared] = []
    history, frame_seconds = bytearray(), np.zeros(video.length, np.float32)

    def observe(now: Observation) -> None:
        started = time.thread_time()
        raised, cleared, (tracks, chances, scores, seconds_aside) = monitor(now)
        frame_seconds[now.frame] = now.seconds + seconds_aside + time.thread_time() - started
        found.extend((*cleared, *raised))
        rows = np.empty(len(tracks), SCORE)
        rows["track"], rows["frame"] = [track.number for track in tracks], now.frame
        rows["score"], rows["likeliest"] = scores, chances.argmax(axis=1)
        history.extend(rows.tobytes())

    with live.running():
        live.warm_up(video.pixel_type)
        monitor, started = live.monitor(video.frame_shape), time.perf_counter()
        yield observe
    file.attrs.update({"seconds": time.perf_counter() - started, **live.rule._asdict()})
    file["scores"], file["frame_seconds"] = np.frombuffer(history, SCORE), frame_seconds
    write_alarms(file, found)


def timing(replays: Sequence[Replay]) -> dict[str, Any]:
    """Return the rate by the wall clock, with reading, and the frames' CPU times.

    A replay goes as fast as it can, so by the wall clock a frame's time would be its queue's.
    """
    each, latencies = np.concatenate([replay.frame_seconds for replay in replays]), Latencies()
    latencies.add(each)
    rate = round(len(each) / sum(replay.seconds for replay in replays), 1)
    return {"frames": len(each), "frames_per_second": rate, **latencies.summary()}
