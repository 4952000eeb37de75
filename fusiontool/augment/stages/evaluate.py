"""`augment evaluate`: compare the samples with the training shots."""

from typing import Any

import numpy as np

from fusiontool.augment.config import AugmentConfig
from fusiontool.augment.figures import shots_beside_samples
from fusiontool.augment.files import FittedClass, read_model
from fusiontool.augment.metrics.correlation import as_correlation, cross_covariance
from fusiontool.augment.metrics.wasserstein import wasserstein
from fusiontool.augment.stages.layout import Layout
from fusiontool.report.page import Page
from fusiontool.report.plots import as_png, plot_style
from fusiontool.runtime.hdf5 import open_hdf5
from fusiontool.runtime.outputs import prepare_outputs, write_json
from fusiontool.runtime.provenance import Provenance, current, recorded, require_current
from fusiontool.runtime.result import Result
from fusiontool.runtime.tables import write_table

MOST_SAMPLES = 10_000


def evaluate(config: AugmentConfig, force: bool = False) -> Result:
    """Write `metrics.json`, `metrics.csv` and `report.html`."""
    layout = Layout(config)
    outputs = [layout.metrics, layout.metrics_table, layout.report]
    prepare_outputs(outputs, layout.source.inputs)
    upstream = {layout.samples.name: require_current(layout.sample_record, layout.samples)}
    record = Provenance.of("augment evaluate", config, (), upstream=upstream)
    if not force and (stored := current(record, layout.evaluation_record, *outputs)):
        return Result(outputs, stored.summary, skipped=True)

    page, metrics = Page("Synthetic shots"), {}
    with open_hdf5(layout.model) as models, open_hdf5(layout.samples) as file, plot_style():
        for fitted in read_model(models):
            name = fitted.shots.name
            samples = file[name]["samples"][:MOST_SAMPLES]
            metrics[name] = _measure(fitted, samples)
            page.heading(name)
            page.table(["Metric", "Mean"], [(k, m["mean"]) for k, m in metrics[name].items()])
            figure = as_png(shots_beside_samples(fitted, samples))
            page.figure(figure, "Training shots beside samples, with the model's mean and band.")
    means = {name: {k: m["mean"] for k, m in found.items()} for name, found in metrics.items()}
    summary = {"classes": means}
    with recorded(layout.evaluation_record, record.with_summary(summary)):
        write_json(layout.metrics, metrics)
        rows = [(name, *item) for name, found in means.items() for item in found.items()]
        write_table(layout.metrics_table, ["class", "metric", "mean"], rows)
        page.write(layout.report, record)
    return Result(outputs, summary)


def _measure(fitted: FittedClass, samples: np.ndarray) -> dict[str, dict[str, Any]]:
    real, drawn = map(fitted.model.scaling.to_unit, (fitted.shots.values, samples))

    def score(values: Any) -> dict[str, Any]:
        per_signal = dict(zip(fitted.shots.signals, map(float, values), strict=True))
        return {"mean": np.mean(values), "std": np.std(values), "per_signal": per_signal}

    metrics = {"wasserstein": score(list(map(wasserstein, real.T, drawn.T)))}
    if min(len(real), len(drawn)) < 2:
        metrics["correlation_error"] = {"mean": None, "reason": "needs two shots and two samples"}
    else:
        first, second = (as_correlation(cross_covariance(series)) for series in (real, drawn))
        metrics["correlation_error"] = score(((first - second) ** 2).mean(axis=(0, 2)))
    return metrics
