"""Live alarms on 1280 x 1024 video, against the thesis's loop run eagerly in float32.

`python -m benchmarks.live` only feeds `hotspot watch`, for as long as you say.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from benchmarks.rows import Row, against, at_rate
from benchmarks.timing import PROGRAM, write_config
from benchmarks.videos import FRAMES, RATE, simulated, stack_of
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.learning.hub import locate_weights
from fusiontool.hotspot.learning.inference import as_images
from fusiontool.hotspot.learning.published.network import Network
from fusiontool.hotspot.stages.classify import classify
from fusiontool.hotspot.stages.train import train
from fusiontool.hotspot.tracking.crops import Patch
from fusiontool.hotspot.tracking.detector import Detector
from fusiontool.hotspot.tracking.following import Follower

TITLE = "Alarms on video of 1280 x 1024"
EAGER_FRAMES = 10


def measure(folder: Path) -> Iterator[Row]:
    config = _prepare(folder)
    runs = [classify(config, force=True, online=True).summary["online"] for _ in range(4)]
    rate = max(run["frames_per_second"] for run in runs)
    tracks = len(pd.read_csv(config.output / "boxes.csv")) / FRAMES
    yield at_rate(f"`classify --online` with {tracks:.0f} live tracks, reading included", rate, 200)
    yield against("The same, per frame", 1 / rate, "the thesis's loop", _eager_seconds(config), 20)
    summary, _ = _feed(config, 3000, RATE)
    median, late = summary["frame_ms_median"], summary["frame_ms_p99"]
    job = f"`watch` at {RATE} frames/s, from arrival to decision: median and 99th percentile"
    yield Row(job, f"{median:.1f} and {late:.1f} ms", "", "20 ms", late <= 20)


def _prepare(folder: Path, **size: int) -> HotspotConfig:
    """Train on two videos, and leave a third of another camera to classify."""
    *videos, new = simulated(folder, cameras=3, **size)
    labels = folder / "simulated" / "labels.csv"
    train(HotspotConfig(output=folder, videos=videos, labels=labels))
    return HotspotConfig(output=folder, videos=[new])


@torch.inference_mode()
def _eager_seconds(config: HotspotConfig) -> float:
    """Per frame, with our detector, each crop computed once and no classifier."""
    network = Network.pretrained(locate_weights(None), seed=0).eval()
    layers = torch.nn.Sequential(network.trunk, network.last_block, network.features)
    frames = stack_of(config.videos[0])
    follow = Follower(detect := Detector(config.detect, frames.shape[1:]), config.track)
    features, seconds = defaultdict(list), []
    for index, frame in enumerate(frames):
        started = time.perf_counter()
        now = follow(frame, index / RATE, detect(frame))
        if index % (FRAMES // EAGER_FRAMES) == FRAMES // EAGER_FRAMES // 2:
            for track in now.seen:
                square = Patch.cut(index, frame, track.detection).square(224) / np.float32(4095)
                features[track].append(layers(as_images(square).contiguous()))
            seconds.append(time.perf_counter() - started)
    return float(np.mean(seconds))


def _feed(config: HotspotConfig, count: int, rate: float) -> tuple[dict[str, Any], list[int]]:
    """Play a video in a loop. Return the summary of `watch`, and its megabytes at each tenth."""
    frames, lines = stack_of(config.videos[0]), config.output / "lines.json"
    size = {"width": frames.shape[2], "height": frames.shape[1]}
    path = write_config(config.output / "watch.yaml", output=".", frame_rate=RATE, watch=size)
    command = [PROGRAM, "hotspot", "watch", path]
    with (
        lines.open("w") as output,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, bufsize=0) as process,
    ):
        while not lines.stat().st_size and process.poll() is None:
            time.sleep(0.1)
        started, megabytes = time.perf_counter(), []
        for index in range(count):
            time.sleep(max(started + index / rate - time.perf_counter(), 0))
            process.stdin.write(frames[index % FRAMES].data.cast("B"))
            if (index + 1) % (count // 10) == 0:
                pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
                megabytes.append(round(pages * 4096 / 1e6))
    return json.loads(lines.read_text().splitlines()[-1]), megabytes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=_feed.__doc__)
    parser.add_argument("--frames", type=int, default=6000)
    parser.add_argument("--rate", type=float, default=RATE, help="frames fed per second")
    parser.add_argument("--size", type=int, nargs=2, default=(1280, 1024))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        config = _prepare(Path(name), width=options.size[0], height=options.size[1])
        print(*_feed(config, options.frames, options.rate), sep="\n")
