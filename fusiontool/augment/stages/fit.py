"""`augment fit`: prepare the shots and fit a model to each class."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.files.model import read_model, write_model
from fusiontool.augment.models.constraints import check_constraints
from fusiontool.augment.models.fitted import FittedClass
from fusiontool.augment.models.hierarchical.gaps import unmeasured_shares
from fusiontool.augment.models.hierarchical.model import HierarchicalModel
from fusiontool.augment.models.published import PublishedModel
from fusiontool.augment.models.scaling import Scaling
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.augment.stages.layout import Layout
from fusiontool.augment.statespace.fitting import DEGREES_OF_FREEDOM_BOUNDS
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.folder import stage
from fusiontool.runtime.outputs import prepare_outputs
from fusiontool.runtime.parallel import thread_pool
from fusiontool.runtime.parts import Parts
from fusiontool.runtime.progress import log
from fusiontool.runtime.provenance import create_hdf5, current, stamp
from fusiontool.runtime.result import Result
from fusiontool.runtime.shards import Shard
from fusiontool.runtime.tasks import Locally, Task

VALUES_PER_SECOND = 100_000


@stage
def fit(config: AugmentConfig, force: bool = False, shard: Shard | None = None) -> Result:
    """Write `model.h5`. The summary says how each class was aligned and what was fitted."""
    layout, is_published = Layout(config), config.method == "published"
    if is_published and config.model.bounds:
        raise InputError("model.bounds needs method: hierarchical; the published model has none.")
    prepare_outputs([layout.model], layout.source.inputs)
    parts = Parts(config, layout.fit_record, force, shard)
    if not parts.are_due and (stored := current(layout.fit_record, layout.model)):
        return Result([layout.model], stored.summary, skipped=True)

    prepared = layout.source.load(ragged=not is_published)
    files, tasks = [parts[f"{index}.h5"] for index in range(len(prepared))], []
    for (shots, account), part in zip(prepared, files, strict=True):
        check_constraints(shots, config.model)
        if is_published and account["outliers"]:
            log.warning("Class '%s' has outliers, which `published` takes for data.", shots.name)
        run, size = partial(_fit_class, config, shots, part), shots.values.size
        tasks.append(Task(f"Class '{shots.name}'", run, part.exists, size / VALUES_PER_SECOND))
    batch = parts.make("Fitting classes", tasks, Locally.IN_THREADS)
    if shard:
        return batch.shard_result(shard)

    fitted = [one for part in files for one in read_model(part)]
    classes = {
        shots.name: {**_account(shots, one.shots, account), **_describe(one)}
        for (shots, account), one in zip(prepared, fitted, strict=True)
    }
    summary = {"method": config.method, "classes": classes}
    with create_hdf5(layout.model) as file:
        write_model(file, fitted)
        stamp(file, layout.fit_record.with_summary(summary))
    parts.remove()
    return Result([layout.model], summary)


def _fit_class(config: AugmentConfig, shots: ShotClass, part: Path, cpus: int) -> None:
    with thread_pool(cpus) as pool:
        fitted = FittedClass.fit(shots, config.method, config.model, pool)
    with create_hdf5(part) as file:
        write_model(file, [fitted])


def _account(prepared: ShotClass, used: ShotClass, account: dict[str, Any]) -> dict[str, Any]:
    """Add the shots that were too short for the method to the `account` of their preparation."""
    short = sorted(set(prepared.shots) - set(used.shots))
    if short:
        log.warning("Left out shot %s, as too short for a step of %g s.", listing(short), used.step)
    left_out = account["left_out"] | dict.fromkeys(short, "it is too short for the grid")
    return {"shots": len(used.shots), **account, "left_out": left_out}


def _describe(fitted: FittedClass) -> dict[str, Any]:
    shots, model, _ = fitted
    if isinstance(model, PublishedModel):
        found = _published(shots, model)
    else:
        found = _hierarchical(shots, model, fitted.onsets)
    if constant := np.array(shots.signals)[Scaling.of(shots.clean).span == 0].tolist():
        found["constant"] = constant
        for signal in constant:
            del found["hyperparameters"][signal]
    return found


def _published(shots: ShotClass, model: PublishedModel) -> dict[str, Any]:
    table = {
        signal: {
            "length_s": length * shots.step,
            "variance": variance,
            "noise_variance": noise,
            "nu": nu,
        }
        for signal, (length, variance, noise, nu) in zip(
            shots.signals, model.hyperparameters, strict=True
        )
    }
    at_bound = [s for s in table if np.isclose(table[s]["nu"], DEGREES_OF_FREEDOM_BOUNDS).any()]
    return {"hyperparameters": table, "nu_at_bound": at_bound}


def _hierarchical(shots: ShotClass, model: HierarchicalModel, onsets: np.ndarray) -> dict[str, Any]:
    """`level_spread` is a share of the level, and `length_s` the time scale of the course."""
    variation, names = model.sampler.variation, np.array(shots.shots)
    modes, onsets = variation.modes, onsets[np.isfinite(onsets)]
    durations = np.diff(shots.time[shots.spans])
    for signal, share in unmeasured_shares(shots).items():
        log.warning(
            "No shot of class '%s' has '%s' for %.0f%% of the time, so the samples' values there "
            "are made up. Leave out that signal, or narrow data.window.",
            shots.name,
            signal,
            100 * share,
        )
    return {
        "duration_range": np.round([durations.min(), durations.max()], 9).tolist(),
        "modes": {str(mode): names[modes == mode].tolist() for mode in np.unique(modes)},
        "onset_range": np.round([onsets.min(), onsets.max()], 6).tolist() if len(onsets) else None,
        "rules": model.donors.rules.in_words(shots.signals),
        "hyperparameters": {
            signal: {"length_s": kernel.length * shots.step, "level_spread": float(spread)}
            for signal, kernel, spread in zip(
                shots.signals, model.hyperparameters, variation.level_spread, strict=True
            )
        },
    }
