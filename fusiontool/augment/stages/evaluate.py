"""`augment evaluate`: score the samples against real shots, and write the report."""

from pathlib import Path

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.evaluation import report
from fusiontool.augment.evaluation.scoring import Scoring, read_scores
from fusiontool.augment.recipes import samples_recipe, shot_source
from fusiontool.runner import Batch, Draft, Locally, Recipe, Result, Shard, Stage, Summary, run
from fusiontool.runtime.outputs import write_json
from fusiontool.runtime.tables.write import write_table

OUTPUTS = ["metrics.json", "metrics.csv", "report.html"]
HEADLINES = ("realism_auc", "coverage", "energy_distance", "near_copy_ratio", "wasserstein")


def evaluate(config: AugmentConfig, force: bool = False, shard: Shard | None = None) -> Result:
    """Write `metrics.json`, `metrics.csv` and `report.html`."""
    return run(Evaluate, config, force, shard)


class Evaluate(Stage):
    def __init__(self, config: AugmentConfig) -> None:
        self.config, reference = config, config.evaluate.reference
        files = shot_source(config).select(reference).files if reference else []
        upstream = [samples_recipe(config)]
        self.recipe = Recipe("augment evaluate", 2, config, OUTPUTS, ["evaluate"], files, upstream)

    def split(self, scratch: Path) -> Batch:
        self.scorings = Scoring.of_each_class(self.config)
        return Batch("Evaluating classes", [s.task for s in self.scorings], Locally.IN_PROCESSES)

    def gather(self, draft: Draft) -> Summary:
        classes = read_scores(self.scorings, self.parts)
        metrics = {found.shots.name: report.as_json(found) for found, _ in classes}
        write_json(draft / "metrics.json", metrics)
        rows = (row for found, _ in classes for row in report.as_rows(found))
        write_table(draft / "metrics.csv", report.TABLE_HEADER, rows)
        report.evaluation_page(classes).write(draft / "report.html", draft.record)
        return {"classes": {name: _headline(found) for name, found in metrics.items()}}


def _headline(metrics: Summary) -> Summary:
    verdict = {key: metrics["verdict"][key] for key in ("verdict", "reasons")}
    return verdict | {name: metrics[name]["mean"] for name in HEADLINES if name in metrics}
