"""Both hotspot methods on simulated cameras that training never saw, through the commands."""

import argparse
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.learning.scores import MISSED, score
from fusiontool.hotspot.reports.scores import with_interval
from studies.export import export

# Fixed before the temporal method was written. It was developed on seeds below 1000.
TRAINING_SEED, TRAINING = 5100, {"cameras": 4, "discharges": 4}
FIRST_TEST_SEED, TEST_SEEDS, TEST = 5101, 8, {"cameras": 4, "discharges": 1}
SCORES = [("hot_spot", "recall"), ("hot_spot", "f1"), ("anomaly", "f1")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="+", default=["temporal", "published"])
    parser.add_argument("--cues", nargs="+", default=["timing", "appearance"])
    parser.add_argument(
        "--replays", type=int, default=2, help="discharges on which `published` runs online"
    )
    parser.add_argument("--first-seed", type=int, default=FIRST_TEST_SEED)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + TEST_SEEDS)
    for cue in options.cues:
        folder = options.folder.resolve() / cue
        seconds = dict(_train(folder / "training", cue, options.methods))
        replayed = seeds[: options.replays] if cue == "timing" else []
        tests = [dict(_test(folder, cue, s, options.methods, s in replayed)) for s in seeds]
        rows = [[m, *_track_row([t[m]["tracks"] for t in tests]), seconds[m]] for m in seconds]
        header = ["Method", "Hot spots", "Hot-spot recall", "Hot-spot F1", "Anomaly F1", "Macro F1"]
        header += ["Misclassified", "Not detected", "Unlabelled called hot", "Training (s)"]
        _show(folder / "tracks", f"Whole tracks, on simulated {cue} scenes.", header, rows)
        alarms = {m: [test[m]["alarms"] for test in tests if test[m]["alarms"]] for m in seconds}
        if "temporal" in alarms and 0 < len(alarms.get("published", [])) < len(tests):
            alarms["temporal, on the same videos"] = alarms["temporal"][: len(replayed)]
        rows = [[name, *_alarm_row(scores)] for name, scores in alarms.items() if scores]
        header = ["Method", "Hot spots", "Alarmed", "Within 0.5 s", "Median (s)"]
        header += ["Harmless tracks", "Alarmed", "Unlabelled alarms"]
        _show(folder / "alarms", f"Live alarms, on simulated {cue} scenes.", header, rows)


def _simulate(folder: Path, seed: int, settings: dict[str, Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    data = {"videos": "simulated", "labels": "simulated/labels.csv"}
    config = {"output": ".", "seed": seed, "simulate": settings, **data}
    (folder / "config.yaml").write_text(json.dumps(config))
    _run("simulate", folder)


def _run(command: str, folder: Path, *options: str) -> None:
    arguments = ["hotspot", command, folder / "config.yaml", *options]
    subprocess.run([sys.executable, "-m", "fusiontool", *arguments], check=True, stdout=sys.stderr)


def _train(folder: Path, cue: str, methods: Sequence[str]) -> Iterator[tuple[str, int]]:
    """Yield the seconds that each method takes from raw video.

    `temporal` has its defaults. `published` skips its own scoring, which does not change its model.
    """
    _simulate(folder, TRAINING_SEED, {**TRAINING, "cue": cue})
    for method in methods:
        started = time.monotonic()
        settings = [f"method={method}", f"output={method}"]
        settings += ["train.holdout=0"] if method == "published" else []
        _run("train", folder, "--force", *(f"--set={setting}" for setting in settings))
        yield method, round(time.monotonic() - started)
    shutil.rmtree(folder / "simulated")


def _test(
    study: Path, cue: str, seed: int, methods: Sequence[str], replay_published: bool
) -> Iterator[tuple[str, dict[str, Any]]]:
    folder = study / str(seed)
    _simulate(folder, seed, {**TEST, "cue": cue})
    for method in methods:
        model = study / "training" / method / "model"
        online = ["--online"] if method == "temporal" or replay_published else []
        _run("classify", folder, *online, f"--model={model}", f"--set=output={method}")
        yield method, json.loads((folder / method / "scores.json").read_bytes())
    shutil.rmtree(folder / "simulated")


def _track_row(tests: Sequence[dict[str, Any]]) -> list[Any]:
    """Pool the discharges' confusion matrices."""
    rows = [
        (discharge, discharge, truth, label)
        for discharge, test in enumerate(tests)
        for truth, row in test["confusion"].items()
        for label, count in row.items()
        for _ in range(count)
    ]
    table = pd.DataFrame(rows, columns=["video", "group", "truth", "label"])
    pooled = score(table.assign(share_of_video=len(tests) * TEST["cameras"] / len(table)), seed=0)
    missed = sum(pooled["confusion"][name][MISSED] for name in CLASSES)
    return [
        pooled["classes"]["hot_spot"]["support"],
        *(with_interval(pooled["classes"][c][r], pooled["intervals"][c][r]) for c, r in SCORES),
        pooled["macro_f1"],
        pooled["errors"] - missed,
        missed,
        sum(test["unlabelled_called_hot_spot"] for test in tests),
    ]


def _alarm_row(tests: Sequence[dict[str, Any]]) -> list[Any]:
    total = pd.DataFrame(tests).sum(numeric_only=True).astype(int)
    delays = np.array([delay["seconds"] for test in tests for delay in test["delays"]], float)
    return [
        total["hot_spots"],
        total["alarmed"],
        f"{total['in_time']} ({total['in_time'] / total['hot_spots']:.1%})",
        float(np.median(np.nan_to_num(delays, nan=np.inf))),
        total["harmless_tracks"],
        f"{total['false_alarms']} ({total['false_alarms'] / total['harmless_tracks']:.2%})",
        total["unlabelled_alarms"],
    ]


def _show(stem: Path, caption: str, header: list[str], rows: list[list[Any]]) -> None:
    export(stem, caption, header, rows)
    print(stem.with_suffix(".md").read_text(), flush=True)


if __name__ == "__main__":
    main()
