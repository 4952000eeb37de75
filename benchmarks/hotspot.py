"""The hotspot commands as whole processes, and at ten times the frames, tracks and videos."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from benchmarks.rows import Row, tenfold, within
from benchmarks.timing import Usage, run, run_once, write_config
from benchmarks.videos import EDICAM, FRAMES, RATE, simulated, stack_of

TITLE = "Whole hotspot commands. The usual video has 300 frames of 1280 x 1024"
GRID = {"train.classifier": ["network", "svm", "xgboost"]}


def measure(folder: Path) -> Iterator[Row]:
    training = write_config(
        folder / "train.yaml",
        simulate={"cameras": 4, "discharges": 4},
        videos="train/simulated",
        labels="train/simulated/labels.csv",
    )
    yield within("`simulate`, 16 videos", run_once("hotspot", "simulate", training))
    (usual,) = simulated(folder)
    # Compiles, where that is still to do.
    run_once("hotspot", "extract", _project(folder, "usual", usual))
    yield within("`train` on those, from raw video", run_once("hotspot", "train", training), 180)
    yield within("`export` of their labels", run("hotspot", "export", training, "--force"))
    small = "--set=train={crop_size: 64, epochs: 2}", f"--set=sweep.grid={GRID}"
    usage = run_once("hotspot", "sweep", training, "--set=method=published", *small)
    yield within("`sweep` of 3 classifiers, 2 epochs at 64 px", usage)
    yield within("`inspect`", run("inspect", usual))
    yield within("`init`", run("init", usual, "--force", "--output", folder / "first.yaml"))
    clips = _time(folder, "usual", usual, "classify", "--set=classify.clips=true")
    yield within("`classify` with a clip", clips)
    yield from _growth(folder, usual)


def _growth(folder: Path, usual: Path) -> Iterator[Row]:
    def each_command(name: str, videos: Path) -> dict[str, Usage]:
        commands = ("extract", "review", "classify", "classify --online")
        return {f"`{each}`": _time(folder, name, videos, *each.split()) for each in commands}

    first = each_command("usual", usual)
    (folder / "many").mkdir()
    for index in range(10):
        (folder / "many" / f"{index}.h5").hardlink_to(usual)
    for name, usage in each_command("many", folder / "many").items():
        yield tenfold(f"{name}, 10 videos", first[name], usage)
    for name, usage in each_command("long", _looped(folder / "long.h5", usual)).items():
        yield tenfold(
            f"{name}, 3000 frames", first[name], usage, is_memory_flat="review" not in name
        )
    few, crowd = (each_command(f"spots{n}", _spots(folder / f"{n}.h5", n)) for n in (40, 400))
    for name, usage in crowd.items():
        yield tenfold(f"{name}, 400 tracks at a time", few[name], usage)


def _time(folder: Path, name: str, videos: Path, command: str, *flags: str) -> Usage:
    model = ["--model", folder / "train" / "model"] * (command == "classify")
    return run("hotspot", command, _project(folder, name, videos), "--force", *flags, *model)


def _project(folder: Path, name: str, videos: Path) -> Path:
    settings = {"frame_rate": RATE, "detect": {"max_per_frame": 1000}}
    return write_config(folder / f"{name}.yaml", videos=videos, **settings)


def _looped(path: Path, video: Path) -> Path:
    frames = stack_of(video)
    with h5py.File(path, "w") as file:
        shape = frames.shape[1:]
        stack = file.create_dataset(EDICAM, (*shape, 10 * FRAMES), "u2", chunks=(*shape, 1))
        for index in range(10 * FRAMES):
            stack.id.write_direct_chunk((0, 0, index), frames[index % FRAMES].data)
    return path


def _spots(path: Path, count: int) -> Path:
    """Spots in some cells of a grid on a noisy wall. Lit from the start, they would be scenery."""
    rng, wall = np.random.default_rng(0), np.full((1024, 1280), 600, "u2")
    for cell in rng.choice(20 * 25, count, replace=False):
        top, left = 20 + 50 * np.array(divmod(cell, 25))
        wall[top : top + 10, left : left + 10] = rng.integers(1200, 3000)
    with h5py.File(path, "w") as file:
        stack = file.create_dataset("frames", (FRAMES, *wall.shape), "u2")
        for index in range(FRAMES):
            stack[index] = (wall if index >= 10 else 600) + rng.integers(0, 100, wall.shape, "u2")
    return path
