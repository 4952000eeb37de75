"""`hotspot extract` as a whole process with one worker and two: `python -m benchmarks.workers`."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.stages.simulate import simulate

VIDEOS = 96


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        simulate(HotspotConfig(output=folder, simulate={"cameras": 2, "discharges": 1}))
        # Links keep the batch in the page cache, so that the disk does not set the pace.
        originals = sorted((folder / "simulated").glob("*.h5"))
        for index in range(VIDEOS):
            (folder / f"{index}.h5").hardlink_to(originals[index % len(originals)])
        (config := folder / "config.yaml").write_text(json.dumps({"output": "out", "videos": "."}))
        command = [sys.executable, "-m", "fusiontool", "hotspot", "extract", config, "--force"]
        # Fills numba's cache.
        subprocess.run([*command, "--set=videos=0.h5"], check=True, capture_output=True)
        one, two = (_seconds([*command, f"--set=jobs={jobs}"]) for jobs in (1, 2))
    print(f"{VIDEOS} videos: {one:.1f} s with 1 worker, {two:.1f} s with 2, {one / two:.2f}x")


def _seconds(command: list[str | Path]) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started


if __name__ == "__main__":
    main()
