"""`augment sample`: draw synthetic shots from the fitted model."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import h5py

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.files.model import read_model
from fusiontool.augment.files.samples import write_samples
from fusiontool.augment.files.table import column_names, write_sample_table
from fusiontool.augment.models.drawing import Samples
from fusiontool.augment.models.fitted import FittedClass
from fusiontool.augment.stages.layout import Layout
from fusiontool.augment.stages.stretches import Stretch
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.folder import stage
from fusiontool.runtime.outputs import prepare_outputs, require_space, together
from fusiontool.runtime.parallel import thread_pool
from fusiontool.runtime.parts import Parts, short_name
from fusiontool.runtime.progress import Advance, log, progress
from fusiontool.runtime.provenance import create_hdf5, current, stamp
from fusiontool.runtime.result import Result
from fusiontool.runtime.shards import Shard
from fusiontool.runtime.tasks import Locally


@stage
def sample(config: AugmentConfig, force: bool = False, shard: Shard | None = None) -> Result:
    """Write `samples.h5`, block by block, so that memory does not grow with `sample.count`."""
    layout, as_table = Layout(config), config.sample.format == "table"
    outputs = [layout.samples, layout.sample_table] if as_table else [layout.samples]
    prepare_outputs(outputs, layout.source.inputs)
    record = layout.sample_record
    parts, stored = Parts(config, record, force, shard), [current(record, path) for path in outputs]
    if not parts.are_due and all(stored) and stored[0]:
        return Result(outputs, stored[0].summary, skipped=True)

    fitted = read_model(layout.model)
    counts = _counts(config, fitted)
    size = sum(
        count * one.shots.values[0].nbytes for count, one in zip(counts, fitted, strict=True)
    )
    require_space(layout.samples, size * (4 if as_table else 1), "Lower sample.count.")
    if as_table:
        column_names(fitted[0].shots.signals)
    stretches = [
        Stretch.cut(config, one, count, parts[short_name(one.shots.name)])
        for one, count in zip(fitted, counts, strict=True)
    ]
    if shard or config.executor == "slurm":
        tasks = [stretch.task for some in stretches for stretch in some]
        batch = parts.make("Sampling", tasks, Locally.IN_THREADS)
        if shard:
            return batch.shard_result(shard)
    elif force or not parts.are_due:
        # Here the samples go straight into the file, each class in one stretch.
        absent = parts["none"]
        stretches = [
            [Stretch(config, one, range(n), absent)] for one, n in zip(fitted, counts, strict=True)
        ]
    with together(), create_hdf5(layout.samples) as file:
        record = record.with_summary({"classes": _write_classes(file, config, fitted, stretches)})
        stamp(file, record)
        if as_table:
            with create_hdf5(layout.sample_table) as table:
                write_sample_table(table, file, [one.shots for one in fitted], config.seed)
                stamp(table, record)
    parts.remove()
    return Result(outputs, record.summary)


def _counts(config: AugmentConfig, fitted: Sequence[FittedClass]) -> list[int]:
    sizes = [len(one.shots.shots) for one in fitted]
    if config.sample.count != "balance":
        return [config.sample.count] * len(sizes)
    if min(sizes) == max(sizes):
        raise InputError(f"sample.count is balance, but every class has {sizes[0]} shots already.")
    return [max(sizes) - size for size in sizes]


def _write_classes(
    file: h5py.File,
    config: AugmentConfig,
    fitted: Sequence[FittedClass],
    stretches: Sequence[list[Stretch]],
) -> dict[str, Any]:
    classes, counts = {}, [sum(len(each.numbers) for each in some) for some in stretches]
    with thread_pool(config.jobs) as pool, progress("Sampling", sum(counts)) as advance:
        for one, count, some in zip(fitted, counts, stretches, strict=True):
            shots = one.shots
            if len(shots.shots) == 1:
                log.warning("Class '%s' has one shot, so its samples stay close to it.", shots.name)
            batches = (batch for stretch in some for batch in stretch.batches(pool))
            write_samples(file, one, count, _counted(batches, advance))
            summary: dict[str, Any] = {"samples": count, "steps": len(shots.time)}
            if config.method == "published":
                summary["colouring"] = config.sample.colouring if len(shots.shots) > 1 else "none"
            classes[shots.name] = summary
    return classes


def _counted(batches: Iterable[Samples], advance: Advance) -> Iterator[Samples]:
    for batch in batches:
        yield batch
        advance(len(batch.values))
