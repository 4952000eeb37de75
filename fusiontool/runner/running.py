"""Run a stage: only what is not current, alone in its folder or as one shard of several."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, filterfalse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import fusiontool.runner.ledger as ledger
from fusiontool.runner.lock import locked
from fusiontool.runner.placing import check_places, place, remove, turn_to_place
from fusiontool.runner.recipe import PRIVATE, Recipe
from fusiontool.runner.records import Record
from fusiontool.runner.stage import Batch, Draft, Stage, Summary, Task
from fusiontool.runtime.calls import Call
from fusiontool.runtime.config import Experiment
from fusiontool.runtime.errors import FusiontoolError, InputError, WriteError, describe, listing
from fusiontool.runtime.executors import run_calls
from fusiontool.runtime.fingerprints import short_name
from fusiontool.runtime.outputs import make_folder, writing
from fusiontool.runtime.parallel import cpu_budget, limited_threads
from fusiontool.runtime.progress import log
from fusiontool.runtime.result import Result
from fusiontool.runtime.shards import Shard


def run(
    make_stage: Callable[..., Stage],
    config: Experiment,
    force: bool,
    shard: Shard | None = None,
    **options: Any,
) -> Result:
    """Bring a stage's outputs up to date. The stage is made from the `config` and the `options`."""
    if shard:
        # A shard is a job of the user's own array already.
        config = config.model_copy(update={"executor": "local"})
    with locked(config.output, shared=bool(shard)) as is_alone, limited_threads(config.jobs):
        try:
            return _Run(make_stage(config, **options), force, shard).finish()
        finally:
            if is_alone:
                _tidy(config.output / PRIVATE)


def make(
    recipe: Recipe, write: Callable[[Draft], Summary | None], cpus: int, force: bool = False
) -> Record:
    """Have `write` draft the recipe's outputs, and put them in place."""
    config = recipe.config
    record = replace(ledger.wanted(recipe), config=config.model_dump(mode="json"), seed=config.seed)
    with writing(recipe.path):
        make_folder(home := config.output / PRIVATE / "drafts")
        with TemporaryDirectory(dir=home, ignore_cleanup_errors=True) as folder:
            (first := Path(folder, recipe.name)).parent.mkdir(parents=True, exist_ok=True)
            if recipe.is_folder:
                first.mkdir()
            summary = write(Draft(Path(folder), first, record, cpus)) or {}
            return place(recipe, replace(record, summary=summary), Path(folder), force)


class _Run:
    def __init__(self, stage: Stage, force: bool, shard: Shard | None) -> None:
        self._stage, self._force, self._shard = stage, force, shard
        self._config, self._command = stage.recipe.config, stage.recipe.command
        # The names of the shard's groups of tasks, and of those that have run.
        self._share: set[str] = set()
        self._done: set[str] = set()
        self._is_split = False
        stage.failures, stage.parts = {}, []

    def finish(self) -> Result:
        stage = self._stage
        check_places(stage.recipe, self._force)
        recipe = self._prepared()
        if self._is_split:
            return self._shard_result()
        home = self._config.output / PRIVATE / "parts" / self._command.replace(" ", "-")
        scratch = home / short_name(recipe.revision, ledger.wanted(recipe).origin)
        # Even a current output is redone once shards or a killed run have begun.
        if not (self._force or scratch.exists()) and (record := ledger.current(recipe)):
            return self._result(record, skipped=True)
        if self._force and not self._shard:
            shutil.rmtree(home, ignore_errors=True)
        is_spread = self._shard or self._config.executor == "slurm" or scratch.exists()
        if (is_spread or not stage.can_work_alone) and (batch := stage.split(scratch)):
            self._make_parts(batch, scratch)
        if self._shard:
            return self._shard_result()
        record = make(recipe, stage.gather, cpu_budget(self._config.jobs), self._force)
        shutil.rmtree(home, ignore_errors=True)
        return self._result(record, skipped=False)

    def _prepared(self) -> Recipe:
        """Run the stage's first tasks, and return its recipe with their outputs upstream."""
        stage, tasks = self._stage, list[Task]()
        for batch in stage.prepare():
            self._run(batch, keep_going=True)
            tasks += batch.tasks
        made = {task.recipe.name: (task.name, task.recipe) for task in tasks if task.recipe}
        failed = [recipe for name, recipe in made.values() if name in stage.failures]
        if not self._shard:
            for recipe in chain(filterfalse(ledger.current, failed), stage.leftovers()):
                remove(recipe)
        upstream = [recipe for name, recipe in made.values() if name not in stage.failures]
        return replace(stage.recipe, upstream=[*stage.recipe.upstream, *upstream])

    def _make_parts(self, batch: Batch, scratch: Path) -> None:
        make_folder(scratch)
        self._stage.parts = [scratch / str(index) for index in range(len(batch.tasks))]
        names = (path.relative_to(self._config.output).as_posix() for path in self._stage.parts)
        tasks = [
            task._replace(recipe=Recipe(self._command, 0, self._config, [name]))
            for task, name in zip(batch.tasks, names, strict=True)
        ]
        self._run(batch._replace(tasks=tasks), keep_going=False)

    def _run(self, batch: Batch, keep_going: bool) -> None:
        groups, failures = self._groups(batch), self._stage.failures
        redo = self._force and all(_recipe(task).command == self._command for task in batch.tasks)
        calls = [
            Call(
                name,
                partial(_run_group, tasks, redo, self._force, keep_going),
                partial(_are_current, tasks),
                sum(task.seconds for task in tasks),
            )
            for name, tasks in groups.items()
            if redo or not _are_current(tasks)
        ]
        for task in (task for call in calls for task in groups[call.name]):
            for recipe in (_recipe(task), *task.byproducts):
                with turn_to_place(recipe):
                    check_places(recipe, self._force)
        if not calls:
            return
        if batch.check and self._config.executor == "local":
            batch.check()
        errors: dict[str, Exception] = {}
        settings = (self._config, batch.locally, keep_going, batch.least_cpus)
        for name, outcome in run_calls(batch.description, calls, *settings).items():
            if isinstance(outcome, Exception):
                outcome = {t.name: outcome for t in groups[name] if not _are_current([t])}
            errors |= outcome or {}
            self._done |= set() if outcome or batch.is_shared else {name}
        is_hopeless = not self._shard and len(errors) == sum(map(len, groups.values()))
        last = errors.popitem()[1] if is_hopeless else None
        for name, error in errors.items():
            failures[name] = describe(error)
            log.error("Error in %s: %s", name, failures[name])
        if last:
            raise last
        if errors and batch.is_shared:
            raise InputError(f"`{self._command}` cannot go on without {listing(errors)}.")

    def _groups(self, batch: Batch) -> dict[str, list[Task]]:
        """This run's share of the tasks by group, without those that have failed before."""
        groups = defaultdict(list)
        for task in batch.tasks:
            groups[task.group or task.name].append(task)
        names: Sequence[str] = list(groups)
        if self._shard and not batch.is_shared:
            self._share.update(names := self._shard.of(names))
            self._is_split = True
        return {name: groups[name] for name in names if name not in self._stage.failures}

    def _result(self, record: Record, skipped: bool) -> Result:
        first, *others = (name.removesuffix("/") for name in self._stage.recipe.outputs)
        names = [first, *(name.split("/")[0] for name in others if name in record.outputs)]
        outputs = [self._config.output / name for name in dict.fromkeys(names)]
        return Result(outputs, record.summary, skipped, self._stage.failures)

    def _shard_result(self) -> Result:
        summary = {"shard": str(self._shard), "tasks": len(self._share), "run_now": len(self._done)}
        return Result([], summary, not (self._done or self._stage.failures), self._stage.failures)


def _recipe(task: Task) -> Recipe:
    assert task.recipe
    return task.recipe


def _are_current(tasks: Sequence[Task]) -> bool:
    return all(ledger.current(_recipe(task)) for task in tasks)


def _run_group(
    tasks: Sequence[Task], redo: bool, force: bool, keep_going: bool, cpus: int
) -> dict[str, Exception]:
    """Run tasks in turn and return their errors, which must survive the way between processes."""
    errors = {}
    for task in (task for task in tasks if redo or not _are_current([task])):
        try:
            make(_recipe(task), task.write, cpus, force)
        except Exception as error:
            if isinstance(error, WriteError) or not keep_going:
                raise
            is_ours = isinstance(error, FusiontoolError)
            errors[task.name] = error if is_ours else FusiontoolError(describe(error))
    return errors


def _tidy(private: Path) -> None:
    """Remove the drafts of killed runs, and the folders that are empty."""
    shutil.rmtree(private / "drafts", ignore_errors=True)
    for folder, _, _ in private.walk(top_down=False):
        with suppress(OSError):
            folder.rmdir()
