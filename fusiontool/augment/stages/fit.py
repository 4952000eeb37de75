"""`augment fit`: prepare the shots and fit a model to each class."""

from typing import Any

import numpy as np

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.files import FittedClass, write_model
from fusiontool.augment.models.published import PublishedModel
from fusiontool.augment.stages.layout import Layout
from fusiontool.augment.statespace.fitting import DEGREES_OF_FREEDOM_BOUNDS
from fusiontool.augment.statespace.kernels import ORDERS
from fusiontool.runtime.outputs import prepare_outputs
from fusiontool.runtime.parallel import thread_pool
from fusiontool.runtime.progress import progress
from fusiontool.runtime.provenance import create_hdf5, current, stamp
from fusiontool.runtime.result import Result


def fit(config: AugmentConfig, force: bool = False) -> Result:
    """Write `model.h5`. The summary says how each class was aligned and what was fitted."""
    layout = Layout(config)
    prepare_outputs([layout.model], layout.source.inputs)
    if not force and (stored := current(layout.fit_record, layout.model)):
        return Result([layout.model], stored.summary, skipped=True)

    prepared = layout.source.load()
    fitted, classes = [], {}
    with thread_pool(config.jobs) as pool, progress("Fitting classes", len(prepared)) as advance:
        for shots, account in prepared:
            model = PublishedModel.fit(shots.values, ORDERS[config.model.kernel], pool)
            fitted.append(FittedClass(shots, model))
            classes[shots.name] = {"shots": len(shots.shots), **account, **_describe(fitted[-1])}
            advance(1)
    summary = {"classes": classes}
    with create_hdf5(layout.model) as file:
        write_model(file, fitted)
        stamp(file, layout.fit_record.with_summary(summary))
    return Result([layout.model], summary)


def _describe(fitted: FittedClass) -> dict[str, Any]:
    shots, model = fitted
    table = {}
    notes: dict[str, list[str]] = {}
    for signal, span, found in zip(
        shots.signals, model.scaling.span, model.hyperparameters, strict=True
    ):
        if span == 0:
            notes.setdefault("constant", []).append(signal)
            continue
        table[signal] = {
            "length_s": found.length * shots.step,
            "variance": found.variance,
            "noise_variance": found.noise_variance,
            "nu": found.degrees_of_freedom,
        }
        if np.isclose(found.degrees_of_freedom, DEGREES_OF_FREEDOM_BOUNDS).any():
            notes.setdefault("nu_at_bound", []).append(signal)
    return {"hyperparameters": table, **notes}
