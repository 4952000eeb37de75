"""`augment evaluate`: score the samples against real shots, and write the report."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.evaluation import report
from fusiontool.augment.evaluation.assess import Assessment, assess
from fusiontool.augment.evaluation.clustering import ClassMap
from fusiontool.augment.files import FittedClass, read_model
from fusiontool.augment.models.drawing import draw_batches
from fusiontool.augment.shots.load import ShotSource
from fusiontool.augment.shots.prepare import ShotClass
from fusiontool.augment.stages.layout import Layout
from fusiontool.report.page import Picture
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.hdf5 import open_hdf5, reading
from fusiontool.runtime.outputs import prepare_outputs, write_json
from fusiontool.runtime.parallel import thread_pool
from fusiontool.runtime.progress import progress
from fusiontool.runtime.provenance import Provenance, current, recorded, require_current
from fusiontool.runtime.result import Result
from fusiontool.runtime.tables import write_table

MOST_VALUES = 20_000_000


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
    with open_hdf5(layout.model) as file, reading(layout.model):
        fitted = read_model(file)
    reference = layout.reference
    quiet = _load_reference(reference, [shots for shots, _ in fitted]) if reference else None
    class_map, classes = ClassMap([shots for shots, _ in fitted], config.seed), []
    with thread_pool(config.jobs) as pool, progress("Evaluating classes", len(fitted)) as advance:
        for one in fitted:
            samples = _sample_sets(config, layout, one, pool)
            assessment = assess(one.shots, samples, quiet, config.evaluate, config.seed, pool)
            classes.append((assessment, report.class_pictures(one, assessment, samples)))
            class_map.add(one.shots.name, samples)
            advance(1)
    for variant in samples if "som" in config.evaluate.metrics else ():
        for (assessment, _), scores in zip(classes, class_map.scores(variant), strict=True):
            assessment.samples[variant].update(scores)
    return classes


def _load_reference(source: ShotSource, classes: Sequence[ShotClass]) -> ShotClass:
    wanted = source.config.classes["reference"]
    if both := [shot for shots in classes for shot in shots.shots if shot in wanted]:
        raise InputError(
            f"evaluate.reference lists training shots: {listing(both)}. Leave them out of "
            "data.classes, or list the classes there."
        )
    return source.load_like(classes[0])


def _sample_sets(
    config: AugmentConfig, layout: Layout, fitted: FittedClass, pool: Executor
) -> dict[str, np.ndarray]:
    """The stored samples, and as many of each variant to compare, drawn with the same seed."""
    shots, model = fitted
    size, variants = shots.values[0].size, config.evaluate.compare
    count = min(config.evaluate.samples, max(MOST_VALUES // (size * (1 + len(variants))), 20))
    with open_hdf5(layout.samples) as file, reading(layout.samples):
        sets: dict[str, np.ndarray] = {config.sample.colouring: file[shots.name]["samples"][:count]}
    count = min(count, config.sample.count)
    for variant in (variant for variant in variants if variant not in sets):
        draw = model.sampler(variant, config.sample.keep_positive)
        batches = draw_batches(draw, size, count, pool, config.seed, shots.name)
        sets[variant] = np.concatenate(list(batches))
    return sets


def _headline(metrics: dict[str, Any]) -> dict[str, Any]:
    shown = [name for name in ("wasserstein", "mmd_p_shots", "dtw") if name in metrics]
    return {name: metrics[name]["mean"] for name in shown or list(metrics)[:3]}
