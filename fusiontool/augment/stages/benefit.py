"""`augment benefit`: measure what each augmentation does for a predictor."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from fusiontool.augment.benefit import report
from fusiontool.augment.benefit.experiment import run_split
from fusiontool.augment.benefit.tasks import (
    FALSE_ALARM_RATES,
    ClassTask,
    DisruptionTask,
    Measures,
    choose_task,
)
from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.models.constraints import check_constraints
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.augment.stages.layout import Layout
from fusiontool.runtime.folder import stage
from fusiontool.runtime.outputs import prepare_outputs, write_json, write_text
from fusiontool.runtime.parallel import thread_pool
from fusiontool.runtime.parts import Parts
from fusiontool.runtime.progress import progress
from fusiontool.runtime.provenance import Provenance, current, recorded
from fusiontool.runtime.result import Result
from fusiontool.runtime.shards import Shard
from fusiontool.runtime.tables.write import write_table
from fusiontool.runtime.tasks import Locally, Task

SECONDS_PER_FIT = 0.5
BENEFIT_KEYS = ("seed", "data", "model", "benefit", "sample.colouring", "sample.keep_positive")


@stage
def benefit(config: AugmentConfig, force: bool = False, shard: Shard | None = None) -> Result:
    """Write `benefit.json`, `benefit.csv` and `benefit.html`. It refits for every split."""
    layout = Layout(config)
    outputs = [layout.benefit_table.with_suffix(suffix) for suffix in (".json", ".csv", ".html")]
    record_path = config.output / "benefit.provenance.json"
    prepare_outputs(outputs, layout.source.inputs)
    record = Provenance.of(
        "augment benefit", config, BENEFIT_KEYS, layout.source.inputs, revision=1
    )
    parts = Parts(config, record, force, shard)
    if not parts.are_due and (stored := current(record, record_path, *outputs)):
        return Result(outputs, stored.summary, skipped=True)

    classes = [shots for shots, _ in layout.source.load(ragged=True)]
    for shots in classes:
        check_constraints(shots, config.model)
    task, count = choose_task(classes, config.benefit), config.benefit.splits
    files = [parts[f"{split}.json"] for split in range(count)]
    seconds = SECONDS_PER_FIT * (1 + len(config.benefit.methods)) * len(config.benefit.predictors)
    write = partial(_write_split, classes, task, config)
    tasks = [
        Task(f"Split {split + 1}", partial(write, split, part), part.exists, seconds)
        for split, part in enumerate(files)
    ]
    batch = parts.make("Training predictors", tasks, Locally.IN_PROCESSES)
    if shard:
        return batch.shard_result(shard)

    results = report.summarise(list(map(_read_split, files)))
    horizon = task.horizon if isinstance(task, DisruptionTask) else None
    about = {"task": "disruption" if horizon else "classes", "horizon": horizon, "splits": count}
    headline = {
        predictor: {method: found["average_precision"] for method, found in methods.items()}
        for predictor, methods in results.items()
    }
    summary = {**about, "average_precision": headline}
    with recorded(record_path, record.with_summary(summary)):
        rates = FALSE_ALARM_RATES.tolist()
        write_json(outputs[0], {**about, "false_alarm_rates": rates, "results": results})
        write_table(outputs[1], report.TABLE_HEADER, report.as_rows(results))
        report.benefit_page(results, count, horizon).write(outputs[2], record)
    parts.remove()
    return Result(outputs, summary)


def _write_split(
    classes: Sequence[ShotClass],
    task: DisruptionTask | ClassTask,
    config: AugmentConfig,
    split: int,
    part: Path,
    cpus: int,
) -> None:
    with thread_pool(cpus) as pool, progress(f"Split {split + 1}", 1) as advance:
        measures = run_split(classes, task, config.model_copy(update={"jobs": cpus}), split, pool)
        advance(1)
    write_text(part, json.dumps(list(measures.items()), default=lambda array: array.tolist()))


def _read_split(part: Path) -> dict[tuple[str, str], Measures]:
    return {tuple(key): measures for key, measures in json.loads(part.read_bytes())}
