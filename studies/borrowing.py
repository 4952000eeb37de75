"""What five simulated whole disruptions gain from borrowing, for a predictor and in realism."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from fusiontool.augment.benefit.experiment import UNAUGMENTED, Trials, split_shots
from fusiontool.augment.benefit.tasks import choose_task
from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.evaluation.holdout import score_split
from fusiontool.augment.evaluation.scores import half_interval
from fusiontool.augment.generators import Generators
from fusiontool.augment.metrics.realism import realism
from fusiontool.augment.recipes import shot_source
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.augment.stages.simulate import simulate
from fusiontool.runtime.config import with_values
from fusiontool.runtime.parallel import SameThread
from fusiontool.runtime.seeds import random_stream
from studies.export import export
from studies.unseen_shots import SEED, SPLITS

FEW, MORE, METHOD = 5, 15, "hierarchical"


def main(folder: Path) -> None:
    config = AugmentConfig(
        output=folder / "borrowing",
        seed=SEED,
        jobs=1,
        simulate={"kind": "whole_discharges", "shots": 60},
        data={"path": folder / "borrowing" / "simulated" / "shots.h5"},
        benefit={"predictors": "xgboost"},
    )
    simulate(config)
    classes = [shots for shots, _ in shot_source(config).load(ragged=True)]
    splits = Parallel(-1)(delayed(_split)(classes, config, split) for split in range(SPLITS))
    found, rows = {name: pd.DataFrame([s[name] for s in splits]) for name in splits[0]}, []
    for name, scores in found.items():
        cells = [f"{each.mean():.3f}" for _, each in scores.items()]
        for index, key in enumerate(scores.columns[:2] if name != UNAUGMENTED else []):
            changes = (scores[key] - found[UNAUGMENTED][key]).to_numpy()
            cells[index] = f"{changes.mean():+.3f} ± {half_interval(changes):.3f}"
        rows.append([name, *cells, *[None] * (6 - len(cells))])
    header = ["Training set", "Average precision", "AUC by shot", "Realism AUC", "Coverage"]
    header += ["Energy distance", "Near-copy ratio"]
    export(folder / "borrowing", f"Means over {SPLITS} splits.", header, rows)
    print((folder / "borrowing.md").read_text())


def _split(classes: list[ShotClass], config: AugmentConfig, split: int) -> dict[str, dict]:
    task, rng = choose_task(classes, config.benefit), random_stream(SEED, "borrowing", split)
    (few, quiet), (others, other_quiet) = split_shots(classes, task, FEW, rng)
    more = [classes[0].shots.index(name) for name in few.shots + others.shots[:MORE]]
    test = [others.select(np.arange(MORE, len(others.shots))), other_quiet]
    alone = with_values(config, {"model.borrow": False}, "the study")
    sets = {
        UNAUGMENTED: (few, UNAUGMENTED, config),
        f"{MORE} more real disruptions": (classes[0].for_training(more), UNAUGMENTED, config),
        "samples that do not borrow": (few, METHOD, alone),
        "samples": (few, METHOD, config),
    }
    found = {}
    for name, (shots, method, settings) in sets.items():
        trials = Trials([few, quiet], task, settings, split, split, SameThread())
        windows = trials.windows(test)
        (risks,) = trials.predict([shots, quiet], method, [windows])["xgboost"]
        measures = task.measure(windows, risks, np.zeros(0))
        found[name] = {key: measures[key] for key in ("average_precision", "shot_auc")}
        if method == METHOD:
            found[name] |= _likeness((few, quiet), (others, other_quiet), settings, rng)
    return found


def _likeness(
    training: tuple[ShotClass, ShotClass],
    left_out: tuple[ShotClass, ShotClass],
    config: AugmentConfig,
    rng: np.random.Generator,
) -> dict[str, float]:
    """The realism test's two sides share no shot, not even through their lenders."""
    pool, others = SameThread(), left_out[0]
    sides = training, (others.for_training(np.arange(FEW)), left_out[1])
    lenders = [[Generators(quiet, config, pool).fit(METHOD)] for _, quiet in sides]
    drawn = [
        Generators(few, config, pool)(METHOD, lender)[1](rng, 300).values
        for (few, _), lender in zip(sides, lenders, strict=True)
    ]
    real = others.mended[FEW : FEW + 10], others.mended[FEW + 10 : FEW + 20]
    auc = realism(*zip(real, drawn, strict=True), rng).auc
    scores = score_split(training[0], others, [METHOD], config, pool, lenders[0])[METHOD]
    keys = ("coverage", "energy_distance", "near_copy_ratio")
    return {"realism": auc, **{key: getattr(scores, key) for key in keys}}


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
