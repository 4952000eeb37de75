"""`augment benefit`: measure what each augmentation does for a predictor."""

from fusiontool.augment.benefit import report
from fusiontool.augment.benefit.experiment import run_split
from fusiontool.augment.benefit.tasks import FALSE_ALARM_RATES, DisruptionTask, choose_task
from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.stages.layout import Layout
from fusiontool.runtime.outputs import prepare_outputs, write_json
from fusiontool.runtime.parallel import thread_pool
from fusiontool.runtime.progress import progress
from fusiontool.runtime.provenance import Provenance, current, recorded
from fusiontool.runtime.result import Result
from fusiontool.runtime.tables.write import write_table

BENEFIT_KEYS = ("seed", "data", "model", "benefit", "sample.colouring", "sample.keep_positive")


def benefit(config: AugmentConfig, force: bool = False) -> Result:
    """Write `benefit.json`, `benefit.csv` and `benefit.html`. It refits for every split."""
    layout = Layout(config)
    outputs = [layout.benefit_table.with_suffix(suffix) for suffix in (".json", ".csv", ".html")]
    record_path = config.output / "benefit.provenance.json"
    prepare_outputs(outputs, layout.source.inputs)
    record = Provenance.of("augment benefit", config, BENEFIT_KEYS, layout.source.inputs)
    if not force and (stored := current(record, record_path, *outputs)):
        return Result(outputs, stored.summary, skipped=True)

    classes = [shots for shots, _ in layout.source.load(ragged=True)]
    task, count, splits = choose_task(classes, config.benefit), config.benefit.splits, []
    with thread_pool(config.jobs) as pool, progress("Training predictors", count) as advance:
        for split in range(count):
            splits.append(run_split(classes, task, config, split, pool))
            advance(1)
    results = report.summarise(splits)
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
    return Result(outputs, summary)
