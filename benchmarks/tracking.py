"""The share of simulated objects that get a track: `python -m benchmarks.tracking`."""

import tempfile
from pathlib import Path

import pandas as pd

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.labels.matching import match_labels
from fusiontool.hotspot.labels.read import read_labels
from fusiontool.hotspot.stages.extract import extract
from fusiontool.hotspot.stages.simulate import simulate
from fusiontool.hotspot.tasks.tracks import videos_under

# The detector was developed on other seeds.
SEEDS = range(9000, 9010)


def main() -> None:
    objects, tracks = [], 0
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as name:
            videos, settings = Path(name) / "simulated", {"cameras": 4, "discharges": 1}
            config = HotspotConfig(output=name, seed=seed, videos=videos, simulate=settings)
            simulate(config)
            extract(config)
            labels = read_labels([videos / "labels.csv"], videos_under(config, "videos"))
            for video, rows in pd.read_csv(Path(name) / "tracks.csv").groupby("video"):
                objects.append(match_labels(rows, labels[video]).objects)
                tracks += rows["track"].nunique()
    counts = pd.concat(objects).groupby("label")["tracks"]
    print("| Class | Objects | Tracked | Tracks per tracked object |\n|---|---|---|---|")
    for label, found in counts:
        print(
            f"| {label} | {len(found)} | {(found > 0).mean():.1%} | {found[found > 0].mean():.2f} |"
        )
    print(f"\nAll tracks, matched or not, per object: {tracks / counts.size().sum():.2f}")


if __name__ == "__main__":
    main()
