"""`augment fit`: prepare the shots and fit a model to each class."""

from functools import partial
from pathlib import Path

import numpy as np

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.files.model import read_model, write_model
from fusiontool.augment.fitting import prepared_classes
from fusiontool.augment.models.fitted import FittedClass
from fusiontool.augment.models.methods import METHODS
from fusiontool.augment.models.scaling import Scaling
from fusiontool.augment.recipes import model_recipe, shot_source
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.runner import Batch, Draft, Locally, Result, Shard, Stage, Summary, Task, run
from fusiontool.runtime.errors import listing
from fusiontool.runtime.parallel import thread_pool
from fusiontool.runtime.progress import log

VALUES_PER_SECOND = 100_000


def fit(config: AugmentConfig, force: bool = False, shard: Shard | None = None) -> Result:
    """Write `model.h5`. The summary says how each class was aligned and what was fitted."""
    return run(Fit, config, force, shard)


class Fit(Stage):
    def __init__(self, config: AugmentConfig) -> None:
        self.config, self.recipe = config, model_recipe(config)

    def split(self, scratch: Path) -> Batch:
        config, tasks = self.config, []
        self.prepared = prepared_classes(shot_source(config), config)
        for shots, _ in self.prepared:
            seconds = shots.values.size / VALUES_PER_SECOND
            tasks.append(Task(f"Class '{shots.name}'", partial(_fit, config, shots), seconds))
        return Batch("Fitting classes", tasks, Locally.IN_THREADS)

    def gather(self, draft: Draft) -> Summary:
        fitted = [one for part in self.parts for one in read_model(part)]
        fitted = [one.among(fitted, self.config.model) for one in fitted]
        write_model(draft.path, fitted)
        classes = {
            shots.name: {**_account(shots, one.shots, account), **_describe(one)}
            for (shots, account), one in zip(self.prepared, fitted, strict=True)
        }
        return {"method": self.config.method, "classes": classes}


def _fit(config: AugmentConfig, shots: ShotClass, draft: Draft) -> None:
    with thread_pool(draft.cpus) as pool:
        write_model(draft.path, [METHODS[config.method].fit(shots, config.model, pool)])


def _account(prepared: ShotClass, used: ShotClass, account: Summary) -> Summary:
    """Add the shots that were too short for the method to the `account` of their preparation."""
    short = sorted(set(prepared.shots) - set(used.shots))
    if short:
        log.warning("Left out shot %s, as too short for a step of %g s.", listing(short), used.step)
    left_out = account["left_out"] | dict.fromkeys(short, "it is too short for the grid")
    return {"shots": len(used.shots), **account, "left_out": left_out}


def _describe(fitted: FittedClass) -> Summary:
    found, shots = fitted.describe(), fitted.shots
    if fitted.lender:
        message = "Class '%s' has %d shots, so its samples take their operating points from '%s'."
        log.info(message, shots.name, len(shots.shots), fitted.lender.shots.name)
    if constant := np.array(shots.signals)[Scaling.of(shots.clean).span == 0].tolist():
        found["constant"] = constant
        for signal in constant:
            del found["hyperparameters"][signal]
    return found
