"""Time and memory of the augment commands as whole processes: `python -m benchmarks.commands`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
from scipy.signal import lfilter

SHOTS, SIGNALS = 6, 5
SIZES = [(200, 1000), (200, 10_000), (2000, 1000)]


def main() -> None:
    print("| Steps | Samples | `fit` | `sample` | `evaluate` |\n|---|---|---|---|---|")
    for index, (steps, samples) in enumerate([SIZES[0], *SIZES]):
        with tempfile.TemporaryDirectory() as name:
            config = _project(Path(name), steps, samples)
            cells = [_run(command, config) for command in ("fit", "sample", "evaluate")]
        # The first round only fills numba's cache.
        if index:
            print(f"| {steps} | {samples} | {' | '.join(cells)} |", flush=True)


def _project(folder: Path, steps: int, samples: int) -> Path:
    rng, time_ = np.random.default_rng(0), np.linspace(0, 5, steps)
    with h5py.File(folder / "shots.h5", "w") as file:
        for shot in range(SHOTS):
            file[f"{shot}/time"], file[f"{shot}/phase"] = time_, time_ > rng.uniform(4.2, 4.7)
            for signal in range(SIGNALS):
                wander = lfilter([0.02], [1, -0.95], rng.normal(size=steps))
                trend = signal + 2 + 0.1 * rng.normal() - np.exp(3 * (time_ - 5))
                file[f"{shot}/s{signal}"] = trend + wander + 0.02 * rng.normal(size=steps)
    config = folder / "config.yaml"
    config.write_text(
        f"output: out\ndata: {{path: shots.h5, onset: phase}}\nsample: {{count: {samples}}}"
    )
    return config


def _run(command: str, config: Path) -> str:
    arguments = [sys.executable, "-m", "fusiontool", "augment", command, config, *sys.argv[1:]]
    started = time.perf_counter()
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"augment {command} failed")
    return f"{time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 1e6:.2f} GB"


if __name__ == "__main__":
    main()
