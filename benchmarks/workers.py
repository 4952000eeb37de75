"""`hotspot extract` as a whole process, with one worker and with two."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.rows import Row, against
from benchmarks.timing import run_once, write_config
from benchmarks.videos import simulated

TITLE = "Workers"
VIDEOS = 96


def measure(folder: Path) -> Iterator[Row]:
    originals = simulated(folder, cameras=2)
    # Links keep the batch in the page cache, so that the disk does not set the pace.
    for index in range(VIDEOS):
        (folder / f"{index}.h5").hardlink_to(originals[index % len(originals)])
    command = ["hotspot", "extract", write_config(folder / "out.yaml", videos="*.h5"), "--force"]
    # Fills numba's cache.
    run_once(*command, "--set=videos=0.h5")
    one, two = (run_once(*command, f"--set=jobs={jobs}").seconds for jobs in (1, 2))
    yield against(f"`extract` on {VIDEOS} videos, 2 workers", two, "1 worker", one, 1.7)
