"""How well `sample.at` meets a left-out shot's current, and predicts that shot's other signals."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

from fusiontool.augment.config import AugmentConfig, ModelConfig, SampleConfig
from fusiontool.augment.evaluation.scores import half_interval
from fusiontool.augment.models.methods import Hierarchical
from fusiontool.augment.recipes import shot_source
from fusiontool.augment.shots.columns import CURRENT_COLUMNS
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.runtime.config import load_config
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.names import match_column
from fusiontool.runtime.parallel import SameThread
from fusiontool.runtime.seeds import random_stream
from studies.export import export
from studies.unseen_shots import CONFIGS, SEED, SPLITS

TRAINING_SHOTS, LEFT_OUT, SAMPLES = 10, 5, 40


def main(folder: Path) -> None:
    path = Path(os.environ["FUSIONTOOL_DATA"]) / "shots" / "hbtep.parquet"
    configs = {
        "HBT-EP": AugmentConfig(output=folder, data={"path": path}),
        "J-TEXT": load_config(AugmentConfig, CONFIGS / "jtext.yaml", ["data.classes="]),
    }
    rows = [[name, *_row(shot_source(c).load(ragged=True)[0][0])] for name, c in configs.items()]
    header = ["Data", "Refused", "Level's error", "Error without", "With", "Paired difference"]
    folder.mkdir(parents=True, exist_ok=True)
    export(folder / "steering", f"Means over {SPLITS} splits.", header, rows)
    print((folder / "steering.md").read_text())


def _row(shots: ShotClass) -> list[str]:
    name = match_column(CURRENT_COLUMNS, shots.signals)
    current = shots.signals.index(name)
    real = np.nanmedian(shots.mended, axis=1)
    spread, misses, splits = np.nanstd(real, axis=0), [], []

    def error(found: np.ndarray, shot: int) -> float:
        return np.nanmean(np.delete(np.abs(found.mean(axis=0) - real[shot]) / spread, current))

    for split in range(SPLITS):
        order = (rng := random_stream(SEED, "steering", split)).permutation(len(real))
        training = shots.for_training(order[:TRAINING_SHOTS])
        fitted, pairs = Hierarchical.fit(training, ModelConfig(), SameThread()), []
        free = np.nanmedian(fitted.sampler(SampleConfig())(rng, 5 * SAMPLES).values, axis=1)
        for shot in order[TRAINING_SHOTS:][:LEFT_OUT]:
            with suppress(InputError):
                draw = fitted.sampler(SampleConfig(at={name: real[shot, current]}))
                steered = np.nanmedian(draw(rng, SAMPLES).values, axis=1)
                pairs.append((error(free, shot), error(steered, shot)))
                misses.append(np.abs(steered[:, current] / real[shot, current] - 1))
        splits += [np.mean(pairs, axis=0)] if pairs else []
    without, steered = np.transpose(splits)
    change = f"{np.mean(steered - without):+.2f} ± {half_interval(steered - without):.2f}"
    refused = f"{1 - len(misses) / (SPLITS * LEFT_OUT):.0%}"
    miss = f"{np.median(misses):.1%}, and {np.quantile(misses, 0.95):.1%} for 95%"
    return [refused, miss, f"{without.mean():.2f}", f"{steered.mean():.2f}", change]


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
