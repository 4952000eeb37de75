"""Alarms for events implanted in measured frames, through the commands and beside a plain rule."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import h5py
import numpy as np
import pandas as pd

from studies import measured_walls as walls
from studies.export import export
from studies.measured_walls import RATE, Spot

# The alarms were developed on other seeds.
FIRST_SEED = 7200
TRAINING_SECONDS, TRACKING_TRIALS, REFLECTIONS = 30, 40, 12
BOX = ["x0", "y0", "x1", "y1"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--demo-model", type=Path, default=Path("runs/demo/hotspot/model"))
    parser.add_argument("--views", nargs="+", default=walls.VIEWS)
    parser.add_argument("--seed", type=int, default=FIRST_SEED)
    parser.add_argument("--repeats", type=int, default=5, help="hot spots per placement and view")
    parser.add_argument("--minutes", type=int, default=5, help="of harmless video per view")
    options = parser.parse_args()
    data, folder = Path(os.environ["FUSIONTOOL_DATA"]), options.folder.resolve()
    rows = list(_tracking_rows(data, folder / "tracking", np.random.default_rng(options.seed)))
    _show(
        folder / "tracking", "Implanted spots that get a track.", ["Spots", "Tracked", "Of"], rows
    )
    rows = [row for view in options.views for row in _alarm_rows(data, folder / view, options)]
    header = ["View", "Alarms from", "Hot spots", "Alarmed", "Within 0.5 s of 10σ", "Median (s)"]
    header += ["Hot spot in events.csv", "False alarms", "Minutes", "Reflections called hot"]
    _show(folder / "alarms", "Alarms for implanted hot spots.", header, rows)


def _tracking_rows(data: Path, folder: Path, rng: np.random.Generator) -> Iterator[list[Any]]:
    infrared, visible = walls.wall(data, "infrared"), walls.wall(data, "visible")
    discharge, spots = walls.discharge(data), {}
    cases = {
        "10σ on the infrared wall": ("textured wall", None),
        "+40 counts on the dark wall of the whole discharge": ("dark wall", 40),
        "+40 counts on its changing plasma": ("textured wall", 40),
        "+100 counts on its changing plasma": ("textured wall", 100),
    }
    (folder / "videos").mkdir(parents=True, exist_ok=True)
    for case, (place, counts) in enumerate(cases.values()):
        for trial in range(TRACKING_TRIALS):
            course = walls.ramp(len(discharge), rng.integers(10, 45), rng.choice([0, 0.1]))
            spot = walls.spot_at(rng, visible if counts else infrared, place, 10 * course)
            frames: Any = walls.film(rng, infrared, len(course), [spot], disturbed=False)
            if counts:
                frames = discharge + counts * course[:, None, None] * spot.image
                frames = np.rint(frames).clip(0, 255).astype(np.uint8)
            walls.write(folder / "videos" / f"{case}_{trial}.h5", frames)
            spots[case, trial] = spot
    _run("extract", folder, {"videos": "videos"})
    tracks = pd.read_csv(folder / "out" / "tracks.csv", dtype={"video": str})
    for case, name in enumerate(cases):
        found = (
            len(_about(spots[case, trial], tracks, f"{case}_{trial}")) > 0
            for trial in range(TRACKING_TRIALS)
        )
        yield [name, sum(found), TRACKING_TRIALS]
    shutil.rmtree(folder / "videos")


def _alarm_rows(data: Path, folder: Path, options: argparse.Namespace) -> Iterator[list[Any]]:
    spots = _film(data, folder, options)
    keys = {"videos": "training.h5", "classify": {"videos": "videos"}}
    _run("train", folder, keys)
    models = {"30 s of this view": folder / "out" / "model", "The demo's model": options.demo_model}
    for name, model in models.items():
        _run("classify", folder, keys, "--online", f"--model={model.resolve()}")
        alarms, boxes = (pd.read_csv(folder / "out" / f"{n}.csv") for n in ("alarms", "boxes"))
        alarms.to_csv(folder / f"{name}.csv")
        yield [folder.name, name, *_figures(spots, alarms, boxes.query("label == 'hot_spot'"))]
    alarms = pd.DataFrame(
        [(path.stem, *row) for path in (folder / "videos").iterdir() for row in _plain_rule(path)],
        columns=["video", "frame", *BOX],
    )
    yield [folder.name, "The plain rule", *_figures(spots, alarms, alarms)]
    shutil.rmtree(folder / "videos")


def _film(data: Path, folder: Path, options: argparse.Namespace) -> dict[str, Spot | None]:
    """Write the training video and the test videos, and return each test video's spot."""
    view, spots = folder.name, {}
    rng, wall = np.random.default_rng([options.seed, *view.encode()]), walls.wall(data, view)
    (folder / "videos").mkdir(parents=True, exist_ok=True)
    training = walls.film(rng, walls.wall(data, view, True), TRAINING_SECONDS * RATE, [])
    walls.write(folder / "training.h5", training)
    scenes = {f"harmless {minute}": [] for minute in range(options.minutes)}
    scenes |= {f"reflection {k}": [walls.reflection(rng, wall)] for k in range(REFLECTIONS)}
    for placement in walls.PLACEMENTS:
        for repeat in range(options.repeats):
            scenes[f"hot, {placement} {repeat}"] = walls.accident(rng, wall, placement)
    for name, scene in scenes.items():
        frames = len(scene[0].heights) if scene else 60 * RATE
        walls.write(folder / "videos" / f"{name}.h5", walls.film(rng, wall, frames, scene))
        spots[name] = scene[0] if scene else None
    return spots


def _figures(spots: dict[str, Spot | None], alarms: pd.DataFrame, hot: pd.DataFrame) -> list[Any]:
    """`hot` has the boxes of what was called a hot spot in the end."""
    delays, called, mirrors = {}, 0, 0
    for name, spot in spots.items():
        if spot and spot.mirrors:
            mirrors += len(_about(spot, hot, name)) > 0
        elif spot:
            first = _about(spot, alarms, name)["frame"].min()
            delays[name] = np.nan_to_num((first - spot.reaches(10)) / RATE, nan=np.inf)
            called += len(_about(spot, hot, name)) > 0
    seconds, minutes = pd.Series(delays), sum(spot is None for spot in spots.values())
    print("Late or missed:", seconds[seconds > 0.5].to_dict(), file=sys.stderr)
    return [
        len(seconds),
        int(np.isfinite(seconds).sum()),
        int((seconds <= 0.5).sum()),
        float(seconds.median()),
        called,
        int(alarms["video"].str.startswith("harmless").sum()),
        minutes,
        f"{mirrors} of {REFLECTIONS}",
    ]


def _about(spot: Spot, boxes: pd.DataFrame, video: str) -> pd.DataFrame:
    boxes = boxes[(boxes["video"] == video) & (boxes["frame"] >= np.argmax(spot.heights > 0))]
    boxes = boxes.drop_duplicates(BOX)
    return boxes[np.array([spot.is_in(*box) for box in boxes[BOX].to_numpy(int)], bool)]


def _plain_rule(path: Path) -> Iterator[tuple[int, int, int, int, int]]:
    """Each pixel's band-passed share of the light, against its running mean and variance.

    It alarms after ten frames over 6σ, and once for each patch.
    """
    with h5py.File(path) as file:
        frames = file["frames"][()]
    mean, variance, run = np.zeros((3, *frames.shape[1:]), np.float32)
    for index, frame in enumerate(frames):
        image = cv2.medianBlur(frame, 3).astype(np.float32)
        band = cv2.GaussianBlur(image, (0, 0), 1.5) - cv2.blur(image, (31, 31))
        excess, rate = band / image.mean() - mean, max(1 / (index + 1), 0.002)
        limit = 3 * np.sqrt(variance) if index > 20 else np.inf
        was_alarming, run = run >= 10, (run + 1) * (excess > 2 * limit)
        mean += rate * excess.clip(-limit, limit)
        variance += rate * (excess.clip(-limit, limit) ** 2 * (index > 0) - variance)
        if (run == 10).any():
            _, patches, stats, _ = cv2.connectedComponentsWithStats((run > 0).view(np.uint8))
            for patch in set(patches[run == 10]) - set(patches[was_alarming]):
                x, y, width, height, _ = stats[patch].tolist()
                yield index, x, y, x + width, y + height


def _run(command: str, folder: Path, keys: dict[str, Any], *options: str) -> None:
    (folder / "config.yaml").write_text(json.dumps({"output": "out", **keys}))
    arguments = ["hotspot", command, folder / "config.yaml", "--force", *options]
    subprocess.run([sys.executable, "-m", "fusiontool", *arguments], check=True, stdout=sys.stderr)


def _show(stem: Path, caption: str, header: list[str], rows: list[list[Any]]) -> None:
    export(stem, caption, header, rows)
    print(stem.with_suffix(".md").read_text(), flush=True)


if __name__ == "__main__":
    main()
