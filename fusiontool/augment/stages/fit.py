"""`augment fit`: prepare the shots and fit a model to each class."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.files.model import read_model, write_model
from fusiontool.augment.models.constraints import check_constraints
from fusiontool.augment.models.fitted import FittedClass
from fusiontool.augment.models.hierarchical.model import HierarchicalModel
from fusiontool.augment.models.published import PublishedModel
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.augment.stages.layout import Layout
from fusiontool.augment.statespace.fitting import DEGREES_OF_FREEDOM_BOUNDS
from fusiontool.runtime.errors import InputError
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
        shots.name: {"shots": len(shots.shots), **account, **_describe(one)}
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


def _describe(fitted: FittedClass) -> dict[str, Any]:
    shots, model, _ = fitted
    found = (
        _published(shots, model) if isinstance(model, PublishedModel) else _layered(shots, model)
    )
    if constant := np.array(shots.signals)[model.scaling.span == 0].tolist():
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


def _layered(shots: ShotClass, model: HierarchicalModel) -> dict[str, Any]:
    """The layers' usual standard deviations are shares of the signal's range."""
    spread, onsets = model.spread, model.timeline.onsets
    columns = {
        "offset": np.median(spread.offset, axis=0),
        "slow": np.median(spread.slow, axis=0),
        "slow_length_s": spread.slow_length * shots.step,
        "fast": np.median(spread.fast, axis=0),
        "fast_length_s": spread.fast_length * shots.step,
        "growth_at_end": spread.total[-1] / np.median(spread.total, axis=0).clip(min=1e-12),
    }
    names = np.array(shots.shots)
    onsets = shots.time[0] + onsets[np.isfinite(onsets)] * shots.step
    return {
        "modes": {
            str(mode): names[model.modes == mode].tolist() for mode in np.unique(model.modes)
        },
        "onset_range": np.round([onsets.min(), onsets.max()], 6).tolist() if len(onsets) else None,
        "hyperparameters": {
            signal: {name: float(values[index]) for name, values in columns.items()}
            for index, signal in enumerate(shots.signals)
        },
    }
