"""Counterparts of tables 1 to 9 and figure 10 of Serrano Lozano (2021), on simulated video."""

import json
import sys
from pathlib import Path
from typing import Any

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.learning.grid import THESIS_GRID
from fusiontool.hotspot.reports.sweep import score_row
from fusiontool.hotspot.reports.training import track_lengths
from fusiontool.hotspot.stages.extract import extract
from fusiontool.hotspot.stages.simulate import simulate
from fusiontool.hotspot.stages.sweep import sweep
from fusiontool.hotspot.tasks.training import LabelledVideos
from fusiontool.report.page import Marked
from fusiontool.runtime.config import load_config, with_values
from studies.export import export

CONFIG = Path(__file__).parent.parent / "configs" / "thesis-tables.yaml"
CLASSES = ["NHS", "HS", "AN"]
SCORES = [f"{ratio} {name}" for ratio in ("P", "R", "F1") for name in CLASSES] + ["F1 M", "F1 W"]
# The thesis's appendices 3 to 7.
GRIDS = {
    5: ("The network as a classifier", "network", None),
    6: ("SVM, averaging the features", "svm", "mean"),
    7: ("SVM, concatenating the features", "svm", "concatenate"),
    8: ("XGBoost, averaging the features", "xgboost", "mean"),
    9: ("XGBoost, concatenating the features", "xgboost", "concatenate"),
}


def main(folder: Path, overrides: list[str]) -> None:
    data = [f"videos={folder}/simulated", f"labels={folder}/simulated/labels.csv"]
    config = load_config(HotspotConfig, CONFIG, [f"output={folder}", *data, *overrides])
    simulate(config)
    extract(config)
    _database(config)
    # Later sweeps reuse these cells, and each gives its own winner a test score.
    rows = []
    for name in ("network", "svm", "xgboost"):
        results = _sweep(config, {**THESIS_GRID, "method": ["published"]}, name)
        rows.append([name, *_winner(results)])
        for number, (caption, classifier, fusion) in GRIDS.items():
            if classifier == name:
                _grid_table(folder / f"table{number}", caption, results, fusion)
    rows.append(["temporal", *_winner(_sweep(config, {"method": ["temporal"]}, "xgboost"))])
    caption = "The best settings, scored on simulated discharges that did not choose them."
    export(folder / "table3", caption, ["Classifier", "Settings", *SCORES], rows)
    sweep(config)
    print(f"Tables are in {folder}")


def _sweep(config: HotspotConfig, grid: dict[str, list[Any]], classifier: str) -> dict[str, Any]:
    unread = ("train.fusion", "train.resampling") if classifier == "network" else ()
    grid = {key: values for key, values in grid.items() if key not in ("train.classifier", *unread)}
    own = with_values(config, {"train.classifier": classifier, "sweep": {"grid": grid}}, "study")
    return json.loads(sweep(own).outputs[1].read_bytes())


def _winner(results: dict[str, Any]) -> list[Any]:
    values = [value for key, value in results["winner"]["values"].items() if key != "method"]
    return [", ".join(values), *score_row(results["winner"]["test"])[: len(SCORES)]]


def _grid_table(stem: Path, caption: str, results: dict[str, Any], fusion: str | None) -> None:
    rows = []
    for index, cell in enumerate(results["cells"]):
        if cell["values"].get("train.fusion") == fusion:
            settings = [
                cell["values"].get(f"train.{k}", "") for k in ("augmentation", "resampling")
            ]
            scores = score_row(cell.get("validation"))[: len(SCORES)]
            is_best = index == results["winner"]["cell"]
            scores = list(map(Marked, scores)) if is_best else scores
            rows.append([*settings, *scores, cell.get("failed", "")])
    header = ["Augmentation", "Resampling", *SCORES, "Why n/a"]
    export(stem, f"{caption}, on the validation discharges of simulated video.", header, rows)


def _database(config: HotspotConfig) -> None:
    examples, folder = LabelledVideos.of(config).examples(config), config.output
    counts = examples.census()["detector"].values()
    rows = [[level.title(), *(c[level] for c in counts)] for level in ("detections", "tracks")]
    export(folder / "table1", "Detections and tracks in simulated video.", ["", *CLASSES], rows)
    shares = [100 * tracks / sum(rows[1][1:]) for tracks in rows[1][1:]]
    export(folder / "table2", "Each class's share of the simulated tracks (%).", CLASSES, [shares])
    by_video = examples.tracks.groupby(["video", "truth"])["detections"].agg(["sum", "size"])
    by_video = by_video.unstack(fill_value=0)
    columns = [(kind, name) for kind in ("sum", "size") for name in examples.census()["detector"]]
    header = [
        "Video",
        *(f"{level} {name}" for level in ("Detections", "Tracks") for name in CLASSES),
    ]
    rows = [[video, *row.tolist()] for video, row in by_video[columns].iterrows()]
    export(folder / "table4", "Detections and tracks in each simulated video.", header, rows)
    (folder / "figure10.png").write_bytes(track_lengths(examples.tracks))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
