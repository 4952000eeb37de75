"""`augment benefit`: measure what each augmentation does for a predictor."""

import inspect
import json
from functools import partial
from pathlib import Path

from fusiontool.augment.benefit import report
from fusiontool.augment.benefit.experiment import curve_sizes, run_split
from fusiontool.augment.benefit.predictors import PREDICTORS, imported
from fusiontool.augment.benefit.tasks import FALSE_ALARM_RATES, DisruptionTask, choose_task
from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.models.constraints import check_constraints
from fusiontool.augment.recipes import shot_source
from fusiontool.runner import Batch, Draft, Locally, Recipe, Result, Shard, Stage, Task, run
from fusiontool.runtime.outputs import write_json
from fusiontool.runtime.parallel import thread_pool
from fusiontool.runtime.progress import progress
from fusiontool.runtime.tables.write import write_table

OUTPUTS = ["benefit.json", "benefit.csv", "benefit.html"]
KEYS = ("seed", "data", "model", "benefit", "sample.colouring", "sample.keep_positive")
SECONDS_PER_FIT = 1.5


def benefit(config: AugmentConfig, force: bool = False, shard: Shard | None = None) -> Result:
    """Write `benefit.json`, `benefit.csv` and `benefit.html`. It refits for every split."""
    return run(Benefit, config, force, shard)


class Benefit(Stage):
    def __init__(self, config: AugmentConfig) -> None:
        self.config, self.source = config, shot_source(config)
        own = [imported(name) for name in config.benefit.predictors if name not in PREDICTORS]
        files = [
            *self.source.files,
            *(Path(inspect.getfile(inspect.getmodule(each) or each)) for each in own),
        ]
        self.recipe = Recipe("augment benefit", 2, config, OUTPUTS, KEYS, files)

    def split(self, scratch: Path) -> Batch:
        settings = self.config.benefit
        self.classes = [shots for shots, _ in self.source.load(ragged=True)]
        for shots in self.classes:
            check_constraints(shots, self.config.model)
        self.problem = choose_task(self.classes, settings)
        seconds = SECONDS_PER_FIT * (1 + len(settings.methods)) * len(settings.predictors)
        tasks = [
            Task(f"Split {split + 1}", partial(self._write_split, split), seconds)
            for split in range(settings.splits)
        ]
        return Batch("Training predictors", tasks, Locally.IN_PROCESSES)

    def _write_split(self, split: int, draft: Draft) -> None:
        config = self.config.model_copy(update={"jobs": draft.cpus})
        with thread_pool(draft.cpus) as pool, progress(f"Split {split + 1}", 1) as advance:
            measures = run_split(self.classes, self.problem, config, split, pool)
            advance(1)
        draft.path.write_text(json.dumps(list(measures.items()), default=lambda a: a.tolist()))

    def gather(self, draft: Draft) -> dict[str, object]:
        splits = [json.loads(part.read_bytes()) for part in self.parts]
        results = report.summarise([{tuple(key): found for key, found in s} for s in splits])
        horizon = self.problem.horizon if isinstance(self.problem, DisruptionTask) else None
        count, rates = len(splits), FALSE_ALARM_RATES.tolist()
        kind = "disruption" if horizon else "classes"
        about = {"task": kind, "horizon": horizon, "splits": count}
        sizes = curve_sizes(self.classes, self.problem, self.config.benefit.training_shots)
        axes = {"false_alarm_rates": rates, "curve_shots": sizes}
        write_json(draft.path, {**about, **axes, "results": results})
        write_table(draft / "benefit.csv", report.TABLE_HEADER, report.as_rows(results))
        page = report.benefit_page(results, count, self.problem, sizes)
        page.write(draft / "benefit.html", draft.record)
        headline = {
            predictor: {method: found["average_precision"] for method, found in methods.items()}
            for predictor, methods in results.items()
        }
        return {
            **about,
            "average_precision": headline,
            "verdicts": list(report.verdicts(results, sizes)),
        }
