"""`augment evaluate`: score the samples against real shots, and write the report."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.evaluation import report
from fusiontool.augment.evaluation.assess import Assessment, assess
from fusiontool.augment.evaluation.clustering import ClassMap
from fusiontool.augment.evaluation.holdout import cross_validate
from fusiontool.augment.files.model import read_model
from fusiontool.augment.files.samples import read_samples
from fusiontool.augment.models.drawing import Samples, draw_batches, join
from fusiontool.augment.models.fitted import FittedClass
from fusiontool.augment.models.generators import Generators
from fusiontool.augment.shots.load import ShotSource
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.augment.stages.layout import Layout
from fusiontool.report.page import Picture
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.folder import stage
from fusiontool.runtime.hdf5 import open_hdf5, reading
from fusiontool.runtime.outputs import prepare_outputs, write_json
from fusiontool.runtime.parallel import thread_pool
from fusiontool.runtime.progress import progress
from fusiontool.runtime.provenance import Provenance, current, recorded, require_current
from fusiontool.runtime.result import Result
from fusiontool.runtime.tables.write import write_table

MOST_VALUES = 20_000_000
SAMPLES_IF_BALANCED = 1000


@stage
def evaluate(config: AugmentConfig, force: bool = False) -> Result:
    """Write `metrics.json`, `metrics.csv` and `report.html`."""
    layout = Layout(config)
    outputs = [layout.metrics, layout.metrics_table, layout.report]
    prepare_outputs(outputs, layout.source.inputs)
    upstream = {layout.samples.name: require_current(layout.sample_record, layout.samples)}
    files = layout.reference.inputs if layout.reference else []
    record = Provenance.of("augment evaluate", config, ("evaluate",), files, upstream)
    if not force and (stored := current(record, layout.evaluation_record, *outputs)):
        return Result(outputs, stored.summary, skipped=True)

    classes = assess_classes(config)
    assessments = [assessment for assessment, _ in classes]
    metrics = {assessment.shots.name: report.as_json(assessment) for assessment in assessments}
    summary = {"classes": {name: _headline(found) for name, found in metrics.items()}}
    with recorded(layout.evaluation_record, record.with_summary(summary)):
        write_json(layout.metrics, metrics)
        rows = (row for assessment in assessments for row in report.as_rows(assessment))
        write_table(layout.metrics_table, report.TABLE_HEADER, rows)
        report.evaluation_page(classes).write(layout.report, record)
    return Result(outputs, summary)


def assess_classes(config: AugmentConfig) -> list[tuple[Assessment, list[Picture]]]:
    """Score and draw one class at a time, so that only its samples are in memory."""
    layout = Layout(config)
    fitted = read_model(layout.model)
    shared = [one.shots.shared() for one in fitted]
    quiet = (
        _load_reference(layout.reference, [one.shots for one in fitted])
        if layout.reference
        else None
    )
    own = config.sample.colouring if config.method == "published" else config.method
    class_map, classes = ClassMap(shared, config.seed), []
    with thread_pool(config.jobs) as pool, progress("Evaluating classes", len(fitted)) as advance:
        for one, shots in zip(fitted, shared, strict=True):
            whole = _sample_sets(config, layout, one, own, pool)
            samples = {name: _cut(*pair, shots) for name, pair in whole.items()}
            assessment = assess(shots, samples, quiet, config.evaluate, config.seed, pool)
            if "unseen" in config.evaluate.metrics:
                assessment.unseen.update(cross_validate(one.shots, own, config, pool))
            values = {name: drawn.values for name, drawn in samples.items()}
            pictures = report.class_pictures(one, whole[own][1].values, assessment, values)
            classes.append((assessment, pictures))
            class_map.add(shots.name, values)
            advance(1)
    for variant in samples if "som" in config.evaluate.metrics else ():
        for (assessment, _), scores in zip(classes, class_map.scores(variant), strict=True):
            assessment.samples[variant].update(scores)
    return classes


def _load_reference(source: ShotSource, classes: Sequence[ShotClass]) -> ShotClass:
    wanted = source.config.shots
    if both := [shot for shots in classes for shot in shots.shots if shot in wanted]:
        raise InputError(
            f"evaluate.reference lists training shots: {listing(both)}. Leave them out of "
            "data.classes, or list the training shots in data.shots."
        )
    return source.load_like(classes[0])


def _sample_sets(
    config: AugmentConfig, layout: Layout, fitted: FittedClass, own: str, pool: Executor
) -> dict[str, tuple[np.ndarray, Samples]]:
    """The times and samples of `own` and of each variant to compare, all with the same seed."""
    shots, generators = fitted.shots, Generators(fitted.shots, config, pool)
    generators.fitted[config.method] = fitted
    names = dict.fromkeys([own, *(v for v in config.evaluate.compare if v != config.method)])
    count = min(
        config.evaluate.samples, max(MOST_VALUES // (shots.values[0].size * len(names)), 20)
    )
    sets = {}
    if config.sample.count == "balance":
        # That may be too few to score. The stored samples are the first of those drawn here.
        count = min(count, SAMPLES_IF_BALANCED)
    else:
        count = min(count, config.sample.count)
        with open_hdf5(layout.samples) as file, reading(layout.samples):
            sets[own] = shots.time, read_samples(file[shots.name], np.s_[:count])
    for name in (name for name in names if name not in sets):
        time, draw = generators(name)
        size = len(time) * len(shots.signals)
        sets[name] = time, join(draw_batches(draw, size, count, pool, config.seed, shots.name))
    return sets


def _cut(time: np.ndarray, samples: Samples, shots: ShotClass) -> Samples:
    first = int(np.searchsorted(time, shots.time[0]))
    values = samples.values[:, first : first + len(shots.time)]
    return Samples(values, samples.starts - first, samples.onsets - first)


def _headline(metrics: dict[str, Any]) -> dict[str, Any]:
    shown = [
        name
        for name in ("coverage", "energy_distance", "near_copy_ratio", "wasserstein")
        if name in metrics
    ]
    return {name: metrics[name]["mean"] for name in shown or list(metrics)[:3]}
