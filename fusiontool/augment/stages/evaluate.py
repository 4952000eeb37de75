"""`augment evaluate`: score the samples against real shots, and write the report."""

from typing import Any

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.evaluation import report
from fusiontool.augment.stages.layout import Layout
from fusiontool.augment.stages.scoring import Scoring, gather
from fusiontool.runtime.folder import stage
from fusiontool.runtime.outputs import prepare_outputs, write_json
from fusiontool.runtime.parts import Parts
from fusiontool.runtime.provenance import Provenance, current, recorded, require_current
from fusiontool.runtime.result import Result
from fusiontool.runtime.shards import Shard
from fusiontool.runtime.tables.write import write_table
from fusiontool.runtime.tasks import Locally


@stage
def evaluate(config: AugmentConfig, force: bool = False, shard: Shard | None = None) -> Result:
    """Write `metrics.json`, `metrics.csv` and `report.html`."""
    layout = Layout(config)
    outputs = [layout.metrics, layout.metrics_table, layout.report]
    prepare_outputs(outputs, layout.source.inputs)
    upstream = {layout.samples.name: require_current(layout.sample_record, layout.samples)}
    files = layout.reference.inputs if layout.reference else []
    record = Provenance.of("augment evaluate", config, ("evaluate",), files, upstream, revision=1)
    parts = Parts(config, record, force, shard)
    if not parts.are_due and (stored := current(record, layout.evaluation_record, *outputs)):
        return Result(outputs, stored.summary, skipped=True)

    scorings = Scoring.of_each_class(layout, parts.folder)
    batch = parts.make("Evaluating classes", [s.task for s in scorings], Locally.IN_PROCESSES)
    if shard:
        return batch.shard_result(shard)

    classes = gather(scorings)
    assessments = [assessment for assessment, _ in classes]
    metrics = {assessment.shots.name: report.as_json(assessment) for assessment in assessments}
    summary = {"classes": {name: _headline(found) for name, found in metrics.items()}}
    with recorded(layout.evaluation_record, record.with_summary(summary)):
        write_json(layout.metrics, metrics)
        rows = (row for assessment in assessments for row in report.as_rows(assessment))
        write_table(layout.metrics_table, report.TABLE_HEADER, rows)
        report.evaluation_page(classes).write(layout.report, record)
    parts.remove()
    return Result(outputs, summary)


def _headline(metrics: dict[str, Any]) -> dict[str, Any]:
    shown = ("realism_auc", "coverage", "energy_distance", "near_copy_ratio", "wasserstein")
    verdict = {key: metrics["verdict"][key] for key in ("verdict", "reasons")}
    return verdict | {name: metrics[name]["mean"] for name in shown if name in metrics}
