"""The figures of the evaluation report."""

import numpy as np
from matplotlib.figure import Figure

from fusiontool.augment.files import BAND_COVERAGE, FittedClass
from fusiontool.report.plots import panels

SAMPLES_DRAWN = 10


def shots_beside_samples(fitted: FittedClass, samples: np.ndarray) -> Figure:
    """The paper's figure 3: a row per signal, training shots on the left and samples right."""
    shots, model = fitted
    lower, upper = model.band(BAND_COVERAGE)
    figure, axes = panels(len(shots.signals), 2, 1.5, sharex=True, sharey="row")
    for index, (signal, units) in enumerate(zip(shots.signals, shots.units, strict=True)):
        for axis, series in zip(axes[index], (shots.values, samples[:SAMPLES_DRAWN]), strict=True):
            axis.fill_between(shots.time, lower[:, index], upper[:, index], color="0.75", lw=0)
            axis.plot(shots.time, series[:, :, index].T, lw=0.7)
            axis.plot(shots.time, model.mean[:, index], color="black", lw=1.4)
        axes[index, 0].set_ylabel(f"{signal}\n({units})" if units else signal)
    axes[0, 0].set_title("Training shots")
    axes[0, 1].set_title("Samples")
    for axis in axes[-1]:
        axis.set_xlabel("Time (s)")
    return figure
