"""`hotspot sweep`: compare a grid of models, and score the best on data that did not choose it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from fusiontool.hotspot.classes import HOT_SPOT
from fusiontool.hotspot.config import SPLIT_KEYS, HotspotConfig, model_keys
from fusiontool.hotspot.learning.grid import Cell, cells_of, grid_of
from fusiontool.hotspot.learning.scores import headline
from fusiontool.hotspot.reports.sweep import cell_table, sweep_page
from fusiontool.hotspot.stages.cells import CellRunner, Failure
from fusiontool.hotspot.stages.extract import named_inputs
from fusiontool.hotspot.stages.fits import SECONDS_PER_TRACK
from fusiontool.hotspot.stages.labelled import LabelledVideos
from fusiontool.runtime.errors import FusiontoolError
from fusiontool.runtime.folder import stage
from fusiontool.runtime.outputs import prepare_outputs, write_json
from fusiontool.runtime.progress import log
from fusiontool.runtime.provenance import current, recorded
from fusiontool.runtime.result import Result
from fusiontool.runtime.shards import Shard
from fusiontool.runtime.tables.write import write_table
from fusiontool.runtime.tasks import Batch, Locally, Task, run_tasks

# Each network holds all tracks' features in memory, so a machine should not run too many.
CPUS_PER_NETWORK = 4


@stage
def sweep(config: HotspotConfig, force: bool = False, shard: Shard | None = None) -> Result:
    """Write `sweep.csv`, `sweep.json` and `sweep.html`. Finished work is kept in `sweep/`."""
    outputs = [config.output / f"sweep.{suffix}" for suffix in ("csv", "json", "html")]
    table_path, results_path, page_path = outputs
    record_path = config.output / "sweep.provenance.json"
    prepare_outputs([*outputs, config.output / "sweep"], named_inputs(config))
    cells, videos = cells_of(config), LabelledVideos.of(config)
    keys = {key for cell in cells for key in model_keys(cell.config)}
    record = videos.record("hotspot sweep", config, [*keys, *SPLIT_KEYS, "sweep"])
    stored = None if force else current(record, record_path, *outputs)
    if stored and not stored.summary["crashed"]:
        return Result(outputs, stored.summary, skipped=True)

    runner = CellRunner(config, videos)
    batch, failures = _run(runner, cells, config, force, shard)
    crashes = {name: failure.reason for name, failure in failures.items() if failure.is_crash}
    if shard:
        return replace(batch.shard_result(shard), failures=crashes)

    rows: list[dict[str, Any]] = [
        {"values": cell.values}
        | (
            {"failed": failures[str(cell)].reason}
            if str(cell) in failures
            else runner.validate(cell)
        )
        for cell in cells
    ]
    finished = [index for index, row in enumerate(rows) if "validation" in row]
    if not finished:
        raise FusiontoolError(f"No cell of the sweep could run. The first: {rows[0]['failed']}")
    best = max(finished, key=lambda index: merit(rows[index]["validation"]))
    test = runner.test(cells[best])
    results = {
        "split_by": config.train.split_by,
        "split": runner.split,
        "caveats": videos.caveats(config, runner.examples),
        "keys": list(grid_of(config)),
        "cells": rows,
        "winner": {"cell": best, "values": cells[best].values, "test": test},
    }
    summary = {
        "cells": len(rows),
        "could_not_run": len(rows) - len(finished),
        "crashed": len(crashes),
        "winner": cells[best].values,
        **headline(test, "test"),
    }
    page = sweep_page(results)
    with recorded(record_path, record.with_summary(summary)):
        write_table(table_path, *cell_table(results))
        write_json(results_path, results)
        page.write(page_path, record)
    return Result(outputs, summary, failures=crashes)


def merit(scores: Mapping[str, Any]) -> tuple[float, float]:
    """Hot-spot F1 decides, as in the thesis, and then macro F1."""
    return scores["classes"][HOT_SPOT]["f1"] or 0, scores["macro_f1"] or 0


def _run(
    runner: CellRunner,
    cells: Sequence[Cell],
    config: HotspotConfig,
    force: bool,
    shard: Shard | None,
) -> tuple[Batch, dict[str, Failure]]:
    """Also returns why each cell that has no result has none."""
    groups = {str(group[0]): group for group in runner.groups(cells)}
    tracks = len(runner.examples.tracks)
    tasks = [
        Task(
            name,
            partial(runner.run, group, force),
            partial(runner.is_done, group),
            tracks * SECONDS_PER_TRACK[group[0].config.method],
        )
        for name, group in groups.items()
    ]
    batch = run_tasks(
        "Sweeping",
        tasks,
        config,
        Locally.IN_PROCESSES,
        force=force,
        shard=shard,
        keep_going=True,
        least_cpus=CPUS_PER_NETWORK,
    )
    failures = {name: why for found in batch.values.values() for name, why in (found or {}).items()}
    for name, reason in batch.failures.items():
        failures |= {str(c): Failure(reason, True) for c in groups[name] if not runner.is_done([c])}
    for name, failure in failures.items():
        log.warning("The cell %s cannot run: %s", name, failure.reason)
    return batch, failures
