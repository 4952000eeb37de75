"""`augment sample`: draw synthetic shots from the fitted model."""

from collections.abc import Iterable, Iterator

import numpy as np

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.files import read_model, write_samples
from fusiontool.augment.models.drawing import draw_batches
from fusiontool.augment.stages.layout import Layout
from fusiontool.runtime.hdf5 import open_hdf5
from fusiontool.runtime.outputs import prepare_outputs, require_space
from fusiontool.runtime.parallel import thread_pool
from fusiontool.runtime.progress import Advance, log, progress
from fusiontool.runtime.provenance import create_hdf5, current, stamp
from fusiontool.runtime.result import Result


def sample(config: AugmentConfig, force: bool = False) -> Result:
    """Write `samples.h5`, block by block, so that memory does not grow with `sample.count`."""
    layout, settings = Layout(config), config.sample
    prepare_outputs([layout.samples], layout.source.inputs)
    record = layout.sample_record
    if not force and (stored := current(record, layout.samples)):
        return Result([layout.samples], stored.summary, skipped=True)

    with open_hdf5(layout.model) as file:
        fitted = read_model(file)
    size = settings.count * sum(shots.values[0].nbytes for shots, _ in fitted)
    require_space(layout.samples, size, "Lower sample.count.")
    classes = {}
    with (
        create_hdf5(layout.samples) as file,
        thread_pool(config.jobs) as pool,
        progress("Sampling", settings.count * len(fitted)) as advance,
    ):
        for shots, model in fitted:
            colouring = settings.colouring if len(shots.shots) > 1 else "none"
            if colouring != settings.colouring:
                log.warning("Class '%s' has one shot: nothing to colour with.", shots.name)
            draw = model.sampler(colouring, settings.keep_positive)
            batches = draw_batches(
                draw, shots.values[0].size, settings.count, pool, config.seed, shots.name
            )
            write_samples(file, shots, settings.count, _counted(batches, advance))
            classes[shots.name] = {
                "samples": settings.count,
                "steps": len(shots.time),
                "signals": len(shots.signals),
                "colouring": colouring,
            }
        summary = {"classes": classes}
        stamp(file, record.with_summary(summary))
    return Result([layout.samples], summary)


def _counted(batches: Iterable[np.ndarray], advance: Advance) -> Iterator[np.ndarray]:
    for batch in batches:
        yield batch
        advance(len(batch))
