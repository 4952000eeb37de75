"""Live alarms on 1280 x 1024 video, against the thesis's loop run eagerly in float32.

`python -m benchmarks.live` instead feeds `hotspot watch` through a pipe.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks.extract import frames_of
from benchmarks.timing import Comparison
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.learning.hub import locate_weights
from fusiontool.hotspot.learning.inference import as_images
from fusiontool.hotspot.learning.published.network import Network
from fusiontool.hotspot.stages.classify import classify
from fusiontool.hotspot.stages.simulate import simulate
from fusiontool.hotspot.stages.train import train
from fusiontool.hotspot.tracking.crops import Patch
from fusiontool.hotspot.tracking.detector import Detector
from fusiontool.hotspot.tracking.following import Follower

FRAMES, RATE, EAGER_FRAMES = 300, 100, 10


def compare() -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as name:
        config = _prepare(Path(name))
        runs = [classify(config, force=True, online=True).summary["online"] for _ in range(4)]
        rate = max(run["frames_per_second"] for run in runs)
        tracks = len(pd.read_csv(config.output / "boxes.csv")) / FRAMES
        job = f"`classify --online`, a frame with {tracks:.0f} live tracks ({rate:.0f} frames/s)"
        peer = _eager_seconds(config)
        yield Comparison(job, 1 / rate, "the thesis's loop, eager float32", peer, 20)


def _prepare(folder: Path, width: int = 1280, height: int = 1024) -> HotspotConfig:
    """Train on two videos, and leave a third of another camera to classify."""
    settings = {"cameras": 3, "discharges": 1, "frames": FRAMES, "width": width, "height": height}
    simulate(HotspotConfig(output=folder, seed=7, simulate=settings))
    *videos, new = sorted((folder / "simulated").glob("*.h5"))
    labels = folder / "simulated" / "labels.csv"
    train(HotspotConfig(output=folder, videos=videos, labels=labels))
    return HotspotConfig(output=folder, videos=[new])


@torch.inference_mode()
def _eager_seconds(config: HotspotConfig) -> float:
    """Per frame, with our detector, each crop computed once and no classifier."""
    network = Network.pretrained(locate_weights(None), seed=0).eval()
    layers = torch.nn.Sequential(network.trunk, network.last_block, network.features)
    frames = np.array([frame.copy() for frame in frames_of(config.videos[0])])
    detect, follow = Detector(config.detect, frames.shape[1:]), Follower(config.track)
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


def feed(count: int, rate: float, width: int, height: int) -> None:
    """Play one video in a loop, and print what `watch` says and its memory at each tenth."""
    with tempfile.TemporaryDirectory() as name:
        config = _prepare(Path(name), width, height)
        frames = [frame.copy() for frame in frames_of(config.videos[0])]
        path, lines = Path(name) / "watch.yaml", Path(name) / "lines.json"
        size = {"width": width, "height": height}
        path.write_text(json.dumps({"output": ".", "frame_rate": RATE, "watch": size}))
        command = [sys.executable, "-m", "fusiontool", "hotspot", "watch", path]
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
        print(json.loads(lines.read_text().splitlines()[-1]), f"Resident MB: {megabytes}", sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=feed.__doc__)
    parser.add_argument("--frames", type=int, default=6000)
    parser.add_argument("--rate", type=float, default=RATE, help="frames fed per second")
    parser.add_argument("--size", type=int, nargs=2, default=(1280, 1024))
    options = parser.parse_args()
    feed(options.frames, options.rate, *options.size)
