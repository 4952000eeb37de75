"""Counterparts of tables 1 to 4 and figure 1 of Rath et al. (2022), on our data."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import numpy as np

from fusiontool.augment.config import AugmentConfig, MetricGroup
from fusiontool.augment.evaluation.catalogue import METRICS
from fusiontool.augment.evaluation.report import contest, metric_names
from fusiontool.augment.evaluation.scoring import Scoring, read_scores
from fusiontool.augment.stages.fit import fit
from fusiontool.augment.stages.sample import sample
from fusiontool.augment.stages.simulate import simulate
from fusiontool.augment.statespace.fitting import DEGREES_OF_FREEDOM_BOUNDS, fit_hyperparameters
from fusiontool.augment.statespace.smoothing import smooth
from fusiontool.report.plots import as_png, panels, plot_style
from fusiontool.runtime.config import load_config
from fusiontool.runtime.parallel import cpu_budget
from studies.export import export

CONFIGS = Path(__file__).parent.parent / "configs"
COLOURINGS = ["none", "covariance", "cross_covariance", "sampled_covariance"]
PAPERS_METRICS = [
    group
    for group in get_args(MetricGroup)
    if group not in ("unseen", "realism", "joint_wasserstein")
]
CAPTIONS = {1: "Post-processings compared", 2: "Distances by phase", 3: "Clustering"}
TABLE_OF_GROUP = {"phases": 2, "som": 3}


def main(folder: Path) -> None:
    simulated = _config("demo-augment.yaml", folder / "simulated")
    path = simulate(simulated).outputs[0]
    _tables(
        _config("demo-augment.yaml", folder / "simulated", f"data.path={path}"), "simulated shots"
    )
    if os.environ.get("FUSIONTOOL_DATA"):
        _tables(_config("jtext.yaml", folder / "jtext"), "J-TEXT shots")
    _figure_1(folder)
    print(f"Tables are in {folder}")


def _config(name: str, output: Path, *overrides: str) -> AugmentConfig:
    shared = [
        "method=published",
        f"evaluate.metrics={PAPERS_METRICS}",
        "sample.colouring=none",
        f"evaluate.compare={COLOURINGS}",
    ]
    return load_config(AugmentConfig, CONFIGS / name, [f"output={output}", *shared, *overrides])


def _tables(config: AugmentConfig, source: str) -> None:
    fitted = fit(config).summary["classes"]
    sample(config)
    with TemporaryDirectory() as scratch:
        scorings = Scoring.of_each_class(config)
        parts = [Path(scratch, str(index)) for index in range(len(scorings))]
        for scoring, part in zip(scorings, parts, strict=True):
            scoring.write(part, cpu_budget(config.jobs))
        assessments = [assessment for assessment, _ in read_scores(scorings, parts)]
    for number, caption in CAPTIONS.items():
        rows = []
        for assessment in assessments:
            names = metric_names(assessment)
            names = [n for n in names if TABLE_OF_GROUP.get(METRICS[n].group, 1) == number]
            for name, row in zip(names, contest(assessment.samples, names), strict=True):
                context = [
                    s.get(name, "") for s in (assessment.one_real_shot, assessment.reference)
                ]
                reason = assessment.samples["none"][name].why_missing
                rows.append([assessment.shots.name, *row, *context, reason])
        header = ["Class", "Metric", *COLOURINGS, "One real shot", "Reference", "Why n/a"]
        export(config.output / f"table{number}", f"{caption}, on {source}.", header, rows)
    rows = [
        [name, signal, *values.values()]
        for name, summary in fitted.items()
        for signal, values in summary["hyperparameters"].items()
    ]
    header = ["Class", "Signal", "Length (s)", "Variance", "Noise variance", "nu"]
    export(config.output / "table4", f"Hyperparameters, on {source}.", header, rows)


def _figure_1(folder: Path) -> None:
    """A Gaussian and a Student-t process, each at its own best hyperparameters."""
    rng, time = np.random.default_rng(0), np.linspace(0, 10, 100)
    truth = np.sin(2 * time) * np.cos(0.4 * time)
    values = truth + 0.1 * rng.normal(size=100)
    values[rng.choice(100, 6, replace=False)] += rng.choice([-1, 1], 6) * rng.uniform(1, 2, 6)
    bounds = {"Gaussian": (1e6, 1e6), "Student-t": DEGREES_OF_FREEDOM_BOUNDS, "nu = 3": (3, 3)}
    rows = []
    with plot_style():
        figure, axes = panels(1, len(bounds), 2.6, sharey=True)
        for axis, (name, nu_bounds) in zip(axes[0], bounds.items(), strict=True):
            parameters = fit_hyperparameters(2, values, 0 * values, nu_bounds)
            posterior = smooth(2, parameters, values, 0 * values)
            mean, half = posterior.mean, posterior.half_width(0.95)
            axis.fill_between(time, mean - half, mean + half, color="0.85", label="95% band")
            axis.plot(time, mean, label="Mean")
            axis.plot(time, truth, "k--", label="sin(2t) cos(0.4t)")
            axis.plot(time, values, ".", ms=3, label="Simulated data")
            axis.set(title=name, xlabel="t")
            error = np.sqrt(np.mean((mean - truth) ** 2))
            rows.append([name, parameters.degrees_of_freedom, error, 2 * half.mean()])
        figure.legend(*axis.get_legend_handles_labels(), loc="outside lower center", ncols=4)
        (folder / "figure1.png").write_bytes(as_png(figure))
    header = ["Process", "nu", "RMS error of the mean", "Mean width of the band"]
    export(folder / "figure1", "Regression on 100 simulated points with 6 outliers.", header, rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
