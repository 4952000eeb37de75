"""`augment sample`: draw synthetic shots from the fitted model."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from functools import cached_property, partial
from pathlib import Path

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.files.model import read_model
from fusiontool.augment.files.samples import write_samples
from fusiontool.augment.files.table import column_names, write_sample_table
from fusiontool.augment.models.drawing import Samples, batch_size, draw_batches
from fusiontool.augment.models.fitted import FittedClass
from fusiontool.augment.recipes import MODEL, SAMPLE_TABLE, samples_recipe
from fusiontool.runner import Batch, Draft, Locally, Result, Shard, Stage, Summary, Task, run
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.hdf5 import create_hdf5, open_hdf5, reading
from fusiontool.runtime.outputs import require_space
from fusiontool.runtime.parallel import thread_pool
from fusiontool.runtime.progress import Advance, log, progress

TASKS_PER_CLASS = 64
VALUES_PER_SECOND = 2e7


def sample(config: AugmentConfig, force: bool = False, shard: Shard | None = None) -> Result:
    """Write `samples.h5`, block by block, so that memory does not grow with `sample.count`."""
    return run(Sample, config, force, shard)


class Sample(Stage):
    can_work_alone = True

    def __init__(self, config: AugmentConfig) -> None:
        self.config, self.recipe = config, samples_recipe(config)
        self.as_table = config.sample.format == "table"

    @cached_property
    def classes(self) -> list[tuple[FittedClass, int]]:
        """Each class's model and its number of samples. Refuses what could not be written."""
        fitted, wish = read_model(self.config.output / MODEL), self.config.sample.count
        sizes = [len(one.shots.shots) for one in fitted]
        counts = [max(sizes) - size if wish == "balance" else wish for size in sizes]
        if not any(counts):
            raise InputError(
                f"sample.count is balance, but every class has {sizes[0]} shots already."
            )
        classes = list(zip(fitted, counts, strict=True))
        size = sum(count * one.shots.values[0].nbytes for one, count in classes)
        require_space(self.recipe.path, size * (4 if self.as_table else 1), "Lower sample.count.")
        if self.as_table:
            column_names(fitted[0].shots.signals)
        return classes

    def split(self, scratch: Path) -> Batch:
        tasks = [
            Task(
                f"Samples {numbers[0]} to {numbers[-1]} of '{one.shots.name}'",
                partial(_write_part, self.config, one, numbers),
                len(numbers) * one.shots.values[0].size / VALUES_PER_SECOND,
            )
            for one, count in self.classes
            for numbers in _ranges(one, count)
        ]
        return Batch("Sampling", tasks, Locally.IN_THREADS)

    def gather(self, draft: Draft) -> Summary:
        config, parts, summary = self.config, iter(self.parts), {}
        with create_hdf5(draft.path) as file:
            total = sum(count for _, count in self.classes)
            with thread_pool(draft.cpus) as pool, progress("Sampling", total) as advance:
                for one, count in self.classes:
                    if self.parts:
                        batches = _read_parts([next(parts) for _ in _ranges(one, count)])
                    else:
                        batches = _draw(config, one, range(count), pool)
                    write_samples(file, one, count, _counted(batches, advance))
                    summary[one.shots.name] = self._describe(one, count)
            if self.as_table:
                with create_hdf5(draft / SAMPLE_TABLE) as table:
                    shots = [one.shots for one, _ in self.classes]
                    write_sample_table(table, file, shots, draft.record.origin)
        return {"classes": summary}

    def _describe(self, fitted: FittedClass, count: int) -> Summary:
        shots, variant = fitted.shots, fitted.variant(self.config.sample)
        summary: Summary = {"samples": count, "steps": len(shots.time)}
        if len(shots.shots) == 1:
            log.warning("Class '%s' has one shot, so its samples stay close to it.", shots.name)
        if variant != fitted.method:
            summary["colouring"] = variant if len(shots.shots) > 1 else "none"
        return summary


def _ranges(fitted: FittedClass, count: int) -> list[range]:
    """Divide a class's samples among tasks, in whole batches."""
    size = batch_size(fitted.shots.values[0].size)
    size *= -(-count // (size * TASKS_PER_CLASS)) or 1
    return [range(count)[start : start + size] for start in range(0, count, size)]


def _draw(
    config: AugmentConfig, fitted: FittedClass, numbers: range, pool: Executor
) -> Iterator[Samples]:
    draw, size, name = fitted.sampler(config.sample), fitted.shots.values[0].size, fitted.shots.name
    return draw_batches(draw, size, numbers.stop, pool, config.seed, name, numbers.start)


def _write_part(config: AugmentConfig, fitted: FittedClass, numbers: range, draft: Draft) -> None:
    with create_hdf5(draft.path) as file, thread_pool(draft.cpus) as pool:
        for index, batch in enumerate(_draw(config, fitted, numbers, pool)):
            file.create_group(str(index)).update(batch._asdict())


def _read_parts(parts: Iterable[Path]) -> Iterator[Samples]:
    for part in parts:
        with open_hdf5(part) as file, reading(part):
            for group in file.values():
                yield Samples(*(group[name][()] for name in Samples._fields))


def _counted(batches: Iterable[Samples], advance: Advance) -> Iterator[Samples]:
    for batch in batches:
        yield batch
        advance(len(batch.values))
