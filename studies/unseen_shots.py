"""Both methods and the baselines on unseen shots, and what they do for a predictor."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from fusiontool.augment.config import AugmentConfig, Colouring
from fusiontool.augment.evaluation.holdout import realism_of_quarters, score_split
from fusiontool.augment.evaluation.scores import half_interval
from fusiontool.augment.generators import Generators
from fusiontool.augment.metrics.whole import kolmogorov_smirnov, rank_correlations
from fusiontool.augment.recipes import shot_source
from fusiontool.augment.shots.shot_class import ShotClass, spans_of
from fusiontool.augment.stages.benefit import benefit
from fusiontool.augment.stages.simulate import simulate
from fusiontool.runtime.config import load_config
from fusiontool.runtime.parallel import SameThread, thread_pool
from fusiontool.runtime.seeds import random_stream
from studies.export import export

CONFIGS = Path(__file__).parent.parent / "configs"
SPLITS = 40
# The model was developed on another seed.
SEED = 2027
MOST_UNSEEN = 30
PUBLISHED = get_args(Colouring)
FFT_SIGNALS = [
    "fft_amp_MA_TOR1_R01",
    "fft_amp_MA_POL_CA01T",
    "fft_amp_MA_POL_CA17T",
    "loop voltage",
]


def main(folder: Path) -> None:
    simulated = _config("demo-benefit.yaml", folder / "simulated")
    _whole_discharges(folder)
    path = f"data.path={simulate(simulated).outputs[0]}"
    kinds = {
        name: list(range(first, first + 40))
        for name, first in zip("abc", (1001, 2001, 3001), strict=True)
    }
    sets = [
        ("Simulated classes", _load("demo-benefit.yaml", folder, path, f"data.classes={kinds}"), 6)
    ]
    tasks = {"Simulated disruptions": _config("demo-benefit.yaml", folder / "simulated", path)}
    if data := os.environ.get("FUSIONTOOL_DATA"):
        others = {
            "Japanese vowels": _labelled(Path(data), "japanese_vowels", folder),
            "Basic motions": _labelled(Path(data), "basic_motions", folder),
        }
        sets += _tokamak_sets(folder)
        sets += [(name, _classes(config), 6) for name, config in others.items()]
        tasks |= {"HBT-EP, set aside": _hbtep_task(Path(data), folder), **others}
        _currents(folder)
    header = ["Data", "Training shots", "Coverage", "Best published's", "Energy distance"]
    header += ["Best published's", "Paired difference", "Jitter's", "SMOTE's"]
    header += ["Roughness over jitter's", "Near-copy ratio"]
    rows = [[name, size, *_unseen_row(classes, size, simulated)] for name, classes, size in sets]
    export(folder / "unseen", f"Means over {SPLITS} splits.", header, rows)
    rows = [row for name, config in tasks.items() for row in _benefit_rows(name, config)]
    header = ["Task", "Predictor", "Unaugmented", *simulated.benefit.methods]
    export(folder / "benefit", "Average precision and its paired change.", header, rows)
    print(f"Tables are in {folder}")


def _config(name: str, output: Path, *overrides: str) -> AugmentConfig:
    shared = [f"output={output}", f"seed={SEED}", f"benefit.splits={SPLITS}"]
    return load_config(AugmentConfig, CONFIGS / name, [*shared, *overrides])


def _classes(config: AugmentConfig) -> list[ShotClass]:
    return [shots for shots, _ in shot_source(config).load(ragged=True)]


def _load(name: str, output: Path, *overrides: str) -> list[ShotClass]:
    return _classes(_config(name, output, *overrides))


def _labelled(data: Path, stem: str, folder: Path) -> AugmentConfig:
    path = data / "shots" / "other" / f"{stem}.csv"
    shots = pd.read_csv(path, dtype=str).groupby("label")["shot"].unique()
    classes = {label: list(members) for label, members in shots.items()}
    settings = {"splits": SPLITS, "methods": ["hierarchical"]}
    values = {"data": {"path": path, "classes": classes}, "benefit": settings}
    return AugmentConfig(output=folder / stem, seed=SEED, **values)


def _hbtep_task(data: Path, folder: Path) -> AugmentConfig:
    """Warn 0.5 ms ahead, on the shots that the model's constants were not chosen on."""
    path = data / "shots" / "hbtep.parquet"
    (every,) = _classes(AugmentConfig(output=folder, data={"path": path}))
    settings = {"splits": SPLITS, "methods": ["hierarchical"], "horizon": 0.0005}
    values = {"data": {"path": path, "shots": every.shots[1::2]}, "benefit": settings}
    return AugmentConfig(output=folder / "hbtep", seed=SEED, **values)


def _tokamak_sets(folder: Path) -> list[tuple[str, list[ShotClass], int]]:
    (jtext,) = _load("jtext.yaml", folder, "data.classes=")
    (magnetics,) = _load("jtext.yaml", folder, "data.classes=", f"data.signals={FFT_SIGNALS}")
    high = np.flatnonzero(np.nanmean(jtext.values[:, :, 0], axis=1) > 150)
    return [
        ("J-TEXT, one class", [jtext], 9),
        ("J-TEXT, 163 kA", [jtext.select(high)], 6),
        ("J-TEXT magnetics", [magnetics], 9),
        ("MAST probes", _load("mast-probes.yaml", folder), 4),
    ]


def _training(shots: ShotClass, chosen: np.ndarray) -> ShotClass:
    """Without outliers for every method, so that `published` does not lose by those alone."""
    training = shots.for_training(chosen)
    return replace(training, values=training.mended)


def _splits(classes: Sequence[ShotClass], size: int) -> Iterator[tuple[ShotClass, ShotClass]]:
    for split in range(SPLITS):
        shots = classes[split % len(classes)]
        order = random_stream(SEED, "study", split).permutation(len(shots.shots))
        yield _training(shots, order[:size]), shots.select(order[size : size + MOST_UNSEEN])


def _unseen_row(classes: Sequence[ShotClass], size: int, config: AugmentConfig) -> list[Any]:
    names = ["hierarchical", *PUBLISHED, "jitter", "smote"]
    with thread_pool(None) as pool:
        splits = [score_split(*pair, names, config, pool) for pair in _splits(classes, size)]
    scores = {name: pd.DataFrame([split[name] for split in splits]) for name in names}
    best = min(PUBLISHED, key=lambda name: scores[name]["energy_distance"].mean())
    ours, theirs, jitter, smote = (
        scores[n].mean() for n in ("hierarchical", best, "jitter", "smote")
    )
    changes = (scores["hierarchical"] - scores[best])["energy_distance"].to_numpy()
    return [
        *(f"{found.coverage:.0%}" for found in (ours, theirs)),
        *(f"{found.energy_distance:.3f}" for found in (ours, theirs)),
        f"{changes.mean():+.3f} ± {half_interval(changes):.3f}",
        *(f"{found.energy_distance:.3f}" for found in (jitter, smote)),
        f"{ours.roughness_distance / jitter.roughness_distance:.2f}",
        f"{ours.near_copy_ratio:.2f}",
    ]


def _whole_discharges(folder: Path) -> None:
    config = _config("demo-whole.yaml", folder / "whole", "simulate.shots=50")
    simulated = _load("demo-whole.yaml", folder, f"data.path={simulate(config).outputs[0]}")
    sets = [(f"Simulated, {shots.name}", shots) for shots in simulated]
    if data := os.environ.get("FUSIONTOOL_DATA"):
        values = {"path": Path(data) / "shots" / "hbtep.parquet"}
        (hbtep,) = _classes(AugmentConfig(output=folder, data=values))
        (jtext,) = _load("jtext.yaml", folder, "data.classes=")
        # The model's constants were chosen on every second shot of both, from the first on.
        hbtep_aside, jtext_aside = (s.select(np.arange(1, len(s.shots), 2)) for s in (hbtep, jtext))
        sets += [
            ("HBT-EP, set aside", hbtep_aside),
            ("J-TEXT, all", jtext),
            ("J-TEXT, set aside", jtext_aside),
        ]
    header = ["Data", "Shots", "Training shots", "Realism AUC", "Best published's", "Coverage"]
    header += ["Near-copy ratio", "Energy distance", "Best published's", "Paired difference"]
    header += ["Rank correlation error", "Lengths' distance"]
    rows = [[name, len(shots.shots), *_whole_row(shots, config)] for name, shots in sets]
    export(folder / "whole", f"Means over {SPLITS} splits.", header, rows)


def _whole_row(shots: ShotClass, config: AugmentConfig) -> list[Any]:
    size = min(len(shots.shots) // 4, 10)

    def aucs(split: int) -> list[float]:
        order = random_stream(SEED, "quarters", split).permutation(len(shots.shots))
        quarters = [_training(shots, some) for some in order[: 4 * size].reshape(4, size)]
        names = ("hierarchical", *PUBLISHED)
        rounds = (realism_of_quarters(quarters, name, config, SameThread(), 1) for name in names)
        return [found[0].auc if found else np.nan for found in rounds]

    with thread_pool(None) as pool:
        ours, *theirs = np.transpose(list(pool.map(aucs, range(SPLITS))))
        _, draw = Generators(shots, config, pool)("hierarchical")
    coverage, _, *energies, _, _, _, near_copy = _unseen_row([shots], size, config)
    rng = random_stream(SEED, "all shots")
    both = shots.mended, draw(rng, 1000).values
    real, drawn = (rank_correlations(series, rng).values for series in both)
    lengths = kolmogorov_smirnov(*(np.diff(spans_of(series))[:, 0] for series in both))
    realism = (
        f"{ours.mean():.2f} ± {half_interval(ours):.2f}",
        f"{np.nanmean(theirs, axis=1).min():.2f}",
    )
    fitted_on_all = f"{np.abs(real - drawn).max():.2f}", f"{lengths:.2f}"
    return [size, *realism, coverage, near_copy, *energies, *fitted_on_all]


def _currents(folder: Path) -> None:
    config = _config("jtext.yaml", folder, "data.classes=")
    classes, shares = _classes(config), {"hierarchical": [], "published": []}
    real = np.nanmean(classes[0].values[:, :, 0], axis=1)
    with thread_pool(None) as pool:
        for split, (training, _) in enumerate(_splits(classes, 9)):
            for name, found in shares.items():
                values = Generators(training, config, pool)(name)[1](
                    random_stream(SEED, split), 300
                ).values
                gaps = np.abs(np.nanmean(values[:, :, 0], axis=1, keepdims=True) - real).min(axis=1)
                found.append(np.mean(gaps > 3))
    rows = [[name, f"{np.mean(found):.1%}"] for name, found in shares.items()]
    caption = "J-TEXT samples whose mean current is over 3 kA from every real shot's."
    export(folder / "currents", caption, ["Method", "Share"], rows)


def _benefit_rows(task: str, config: AugmentConfig) -> Iterator[list[str]]:
    results = json.loads(benefit(config).outputs[0].read_text())["results"]
    for predictor, methods in results.items():
        plain, *others = (found["average_precision"] for found in methods.values())
        cells = [f"{s['change']:+.3f} ± {s['change_high'] - s['change']:.3f}" for s in others]
        yield [task, predictor, f"{plain['mean']:.3f}", *cells, *[None] * (4 - len(cells))]


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
