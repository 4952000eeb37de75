"""`watch` in a control room: ten cameras at once, its start, and a long harmless video.

`python -m benchmarks.cameras` only runs the long video, for as many minutes as you say.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.rows import Row, duration
from benchmarks.timing import PROGRAM, write_config
from benchmarks.videos import RATE, simulated, stack_of
from fusiontool.hotspot.classes import HOT_SPOT
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.stages.train import train
from fusiontool.hotspot.video.scene import make_events, make_view, plasma_light
from fusiontool.hotspot.video.simulate import Camera, film

TITLE = f"`watch` on cameras of 320 x 256 at {RATE} frames/s, each with a limit"
SIZE = {"width": 320, "height": 256}
CAMERAS, SECONDS = 10, 15
# The simulated pixels end at 4095, so only the patch that `_feed` adds passes the limit.
LIMIT, PATCH, HOT_EVERY = 5000, np.s_[20:26, 20:26], 100


def measure(folder: Path) -> Iterator[Row]:
    *videos, new = simulated(folder, cameras=3, **SIZE)
    train(HotspotConfig(output=folder, videos=videos, labels=folder / "simulated" / "labels.csv"))
    frames = stack_of(new)
    seconds = min(_seconds_to_ready(folder) for _ in range(4))
    yield Row("Until `ready`, without a model", duration(seconds), "", "2 s", seconds <= 2)
    for count, has_model in ((1, False), (1, True), (2, False), (CAMERAS, False), (CAMERAS, True)):
        yield from _control_room(folder, frames, count, has_model)


@contextmanager
def _watching(folder: Path, *arguments: object) -> Iterator[subprocess.Popen[bytes]]:
    regions = {"target": {"box": [0, 0, 160, 128], "limit": LIMIT}}
    config = write_config(folder / "room.yaml", frame_rate=RATE, watch=SIZE, regions=regions)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([PROGRAM, "hotspot", "watch", config, *arguments], **pipes) as process:
        process.stdout.readline()
        yield process


def _seconds_to_ready(folder: Path) -> float:
    started = time.perf_counter()
    with _watching(folder) as process:
        seconds = time.perf_counter() - started
        process.communicate()
    return seconds


def _control_room(folder: Path, frames: np.ndarray, count: int, has_model: bool) -> Iterator[Row]:
    pipes = [Path(tempfile.mkdtemp(dir=folder)) / f"c{number}" for number in range(count)]
    for pipe in pipes:
        os.mkfifo(pipe)
    model = ["--model", folder / "model"] * has_model
    with _watching(folder, *pipes, *model) as process, ThreadPoolExecutor(1) as thread:
        reading = thread.submit(process.stdout.readlines)
        started, gigabytes = _feed(pipes, frames, process.pid)
        *lines, end = map(json.loads, reading.result())
    limits = [line for line in lines if line["event"] == "alarm" and line["reason"] == "limit"]
    assert len(limits) == count * SECONDS * RATE // HOT_EVERY
    late = max(
        datetime.fromisoformat(line["wall_time"]).timestamp()
        - (started + (line["frame"] - 1) / RATE)
        for line in limits
    )
    who = f"{count} camera{'s' * (count > 1)}, {'a' if has_model else 'no'} model"
    target = f"{3000 // RATE} ms"
    yield Row(f"{who}: a limit's latest alarm", duration(late), "", target, late <= 3 / RATE)
    share, slowest = end["frames_tracked"] / end["frames"], end["frame_ms_p99"]
    yield Row(
        f"{who}: frames tracked, and the 99th percentile of their delay",
        f"{share:.0%}, {slowest:.0f} ms, {gigabytes:.2f} GB",
        "",
        "100%, 30 ms, 1.5 GB",
        share == 1 and slowest <= 30 and gigabytes <= 1.5,
    )


def _feed(paths: list[Path], frames: np.ndarray, pid: int) -> tuple[float, float]:
    """Play a video into each pipe. Return when that began, and the peak memory in GB."""
    pipes = [path.open("wb", buffering=0) for path in paths]
    started = time.time() + 0.1
    for index in range(SECONDS * RATE):
        frame = frames[index % len(frames)].copy()
        if (index + HOT_EVERY // 2) % HOT_EVERY < 5:
            frame[PATCH] = 2 * LIMIT
        time.sleep(max(started + index / RATE - time.time(), 0))
        for pipe in pipes:
            pipe.write(frame.data.cast("B"))
    gigabytes = _megabytes(pid, "VmHWM") / 1000
    for pipe in pipes:
        pipe.close()
    return started, gigabytes


def _megabytes(pid: int, key: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{key}:")[1].split()[0]) * 1024 / 1e6


def _long_video(folder: Path, frames: Iterable[np.ndarray], count: int) -> dict[str, Any]:
    """Pour in `count` frames, and return the summary with the megabytes at each tenth."""
    with _watching(folder, "--replay") as process, ThreadPoolExecutor(1) as thread:
        reading, megabytes = thread.submit(process.stdout.readlines), []
        for index, frame in zip(range(1, count + 1), frames, strict=False):
            process.stdin.write(frame.data.cast("B"))
            if index % (count // 10) == 0:
                megabytes.append(round(_megabytes(process.pid, "VmRSS")))
        process.stdin.close()
        return json.loads(reading.result()[-1]) | {"megabytes": megabytes}


def _harmless_frames() -> Iterator[np.ndarray]:
    """Simulated discharges of 20 s without a hot spot, between 5 s of darkness, without end."""
    rng, dark = np.random.default_rng(0), np.zeros(5 * RATE)
    view = make_view(rng, (SIZE["height"], SIZE["width"]))
    while True:
        light = plasma_light(rng, 20 * RATE)
        events = [event for event in make_events(rng, view, light) if event.label != HOT_SPOT]
        yield from film(rng, view, events, light, Camera())
        yield from film(rng, view, [], dark, Camera())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    count = round(parser.parse_args().minutes * 60 * RATE)
    with tempfile.TemporaryDirectory() as name:
        print(_long_video(Path(name), _harmless_frames(), count))
