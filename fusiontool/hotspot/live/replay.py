"""Run a stored video past a live model, and keep what it decided."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import h5py
import numpy as np
import pandas as pd

from fusiontool.hotspot.learning.alarms import AlarmRule
from fusiontool.hotspot.live.latency import Latencies
from fusiontool.hotspot.tracking.following import Observation
from fusiontool.hotspot.video.video import Video

if TYPE_CHECKING:
    from fusiontool.hotspot.live.monitor import LiveModel


class Alarm(NamedTuple):
    """`time` is None without a clock. The box is the track's in that frame.

    The `reason` is `model`, or `heating` for what keeps brightening in one place.
    """

    frame: int
    track: int
    x0: int
    y0: int
    x1: int
    y1: int
    time: float | None
    p_hot_spot: float | None
    reason: str


_TYPES = {"time": "f8", "p_hot_spot": "f8", "reason": "S16"}
ALARM = np.dtype([(name, _TYPES.get(name, "i8")) for name in Alarm._fields])
VERDICT = np.dtype([("track", "i4"), ("frame", "i4"), ("score", "f8"), ("likeliest", "i1")])


class Replay(NamedTuple):
    """A video took `seconds` by the wall clock, and each frame `frame_seconds` of CPU."""

    rule: AlarmRule
    alarms: pd.DataFrame
    verdicts: pd.DataFrame
    frame_seconds: np.ndarray
    seconds: float

    @classmethod
    def read(cls, file: h5py.File) -> Replay:
        alarms, verdicts = (pd.DataFrame(file[name][()]) for name in ("alarms", "verdicts"))
        alarms["reason"] = file["alarms"]["reason"].astype(str)
        rule = AlarmRule(*(file.attrs[name].item() for name in AlarmRule._fields))
        return cls(rule, alarms, verdicts, file["frame_seconds"][()], file.attrs["seconds"])


@contextmanager
def replaying(
    live: LiveModel, file: h5py.File, video: Video
) -> Iterator[Callable[[Observation], None]]:
    """Yield a function to give each frame to. `file` then gets what `Replay.read` reads."""
    alarms: list[Alarm] = []
    verdicts, frame_seconds = bytearray(), np.zeros(video.length, np.float32)

    def observe(now: Observation) -> None:
        started = time.thread_time()
        raised, (tracks, chances, scores, seconds_aside) = monitor(now)
        frame_seconds[now.frame] = now.seconds + seconds_aside + time.thread_time() - started
        alarms.extend(raised)
        rows = np.empty(len(tracks), VERDICT)
        rows["track"], rows["frame"] = [track.number for track in tracks], now.frame
        rows["score"], rows["likeliest"] = scores, chances.argmax(axis=1)
        verdicts.extend(rows.tobytes())

    with live.running():
        live.warm_up(video.pixel_type)
        monitor, started = live.monitor(video.frame_shape), time.perf_counter()
        yield observe
    file.attrs.update({"seconds": time.perf_counter() - started, **live.rule._asdict()})
    file["alarms"], file["verdicts"] = np.array(alarms, ALARM), np.frombuffer(verdicts, VERDICT)
    file["frame_seconds"] = frame_seconds


def timing(replays: Sequence[Replay]) -> dict[str, Any]:
    """The rate is by the wall clock, with reading. A frame's time is the CPU's.

    A replay goes as fast as it can, so by the wall clock a frame's time would be its queue's.
    """
    each, latencies = np.concatenate([replay.frame_seconds for replay in replays]), Latencies()
    latencies.add(each)
    rate = round(len(each) / sum(replay.seconds for replay in replays), 1)
    return {"frames": len(each), "frames_per_second": rate, **latencies.summary()}
