"""The counterparts of the paper's figures 3 to 6, and the spectra.

`sets` maps a legend entry to series (member, time, signal), with the training shots first.
"""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy import fft
from scipy.ndimage import gaussian_filter

from fusiontool.augment.evaluation.distances import KernelPcaProjection
from fusiontool.augment.files.model import BAND_COVERAGE
from fusiontool.augment.metrics.correlation import cross_covariance
from fusiontool.augment.metrics.spectra import mean_spectrum
from fusiontool.augment.models.fitted import FittedClass
from fusiontool.augment.shots.shot_class import ShotClass
from fusiontool.report.plots import COLOURS, label, panels

FEWEST_SAMPLES_DRAWN, MOST_DRAWN = 6, 16
MOST_SIGNALS_IN_A_MATRIX = 5
# In every figure, real shots are grey and the samples blue.
SHADES = "Greys", "Blues"
DASHES = ["-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (1, 3))]


def shots_beside_samples(fitted: FittedClass, samples: np.ndarray) -> Figure:
    """Figure 3: a row per signal, training shots on the left and as many samples on the right."""
    shots = fitted.shots
    figure, axes = panels(len(shots.signals), 2, 1.45, sharex=True, sharey="row")
    # The paper's model is a mean, so its figure shows that.
    curves = None if fitted.models_whole_shots else fitted.model.curves(BAND_COVERAGE)
    for index, row in enumerate(axes):
        for axis, series, shades in zip(row, _drawn(shots, samples), SHADES, strict=True):
            _plot_each(axis, shots.time, series[:, :, index], shades)
            if curves:
                mean, lower, upper = (curve[:, index] for curve in curves[:3])
                band = axis.fill_between(shots.time, lower, upper, color="0.6", lw=0)
                (line,) = axis.plot(shots.time, mean, color="black", lw=1.3)
        row[0].set_ylabel(label(shots.signals[index], shots.units[index]))
    for axes_column, title in zip(
        axes.T, ("Training shots, without outliers", "Samples"), strict=True
    ):
        axes_column[0].set_title(title)
        axes_column[-1].set_xlabel("Time from the alignment point (s)")
    if curves:
        _legend(figure, [line, band], ["Mean", "95% band of the mean"])
    return figure


def first_look(fitted: FittedClass, samples: np.ndarray) -> Figure:
    """The first signals side by side: training shots above, and as many samples below."""
    shots, columns = fitted.shots, min(len(fitted.shots.signals), MOST_SIGNALS_IN_A_MATRIX)
    figure, axes = panels(2, columns, 1.3, sharex=True)
    for index, (above, below) in enumerate(axes.T):
        below.sharey(above)
        for axis, series, shades in zip(
            (above, below), _drawn(shots, samples), SHADES, strict=True
        ):
            _plot_each(axis, shots.time, series[:, :, index], shades)
        above.set_title(label(shots.signals[index], shots.units[index]).replace("\n(", " ("))
        below.set_xlabel("Time (s)")
    axes[0, 0].set_ylabel("Real", weight="bold")
    axes[1, 0].set_ylabel("Synthetic", weight="bold", color=COLOURS[0])
    return figure


def _drawn(shots: ShotClass, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = min(max(len(shots.shots), FEWEST_SAMPLES_DRAWN), MOST_DRAWN)
    return shots.mended[:: -(-len(shots.shots) // MOST_DRAWN)], samples[:count]


def _plot_each(axis: Axes, time: np.ndarray, series: np.ndarray, shades: str) -> None:
    axis.set_prop_cycle(color=colormaps[shades](np.linspace(1, 0.5, len(series))))
    axis.plot(time, series.T, lw=0.7)


def cross_covariances(shots: ShotClass, sets: Mapping[str, np.ndarray]) -> Figure:
    """Figure 4: the auto-covariances on the diagonal, and the cross-covariances below it."""
    count = min(len(shots.signals), MOST_SIGNALS_IN_A_MATRIX)
    lags = fft.fftshift(fft.fftfreq(len(shots.time))) * len(shots.time) * shots.step
    curves = [fft.fftshift(cross_covariance(s[:, :, :count]), axes=0) for s in sets.values()]
    figure, axes = panels(count, count, 1.25, sharex=True)
    for (row, column), axis in np.ndenumerate(axes):
        if column > row:
            axis.remove()
            continue
        lines = _compare(axis, lags, [curve[:, row, column] for curve in curves])
        axis.yaxis.set_major_locator(MaxNLocator(2))
        axis.xaxis.set_major_locator(MaxNLocator(3))
    for index, signal in enumerate(shots.signals[:count]):
        axes[index, 0].set_ylabel(label(signal))
        axes[-1, index].set_xlabel(f"Lag (s) of\n{label(signal)}")
    _legend(figure, lines, list(sets))
    return figure


def covariance_differences(shots: ShotClass, sets: Mapping[str, np.ndarray]) -> Figure:
    """Figure 5: the training shots' covariance, and each set's difference from it."""
    real, *others = (cross_covariance(series)[0] for series in sets.values())
    titles = ["Training shots", *(f"{name} − training" for name in list(sets)[1:])]
    figure, axes = _grid(len(sets), 3, height=2.9)
    for axis, title, matrix in zip(axes, titles, [real, *(m - real for m in others)], strict=True):
        limit = np.abs(matrix).max() or 1
        figure.colorbar(axis.imshow(matrix, cmap="RdBu_r", vmin=-limit, vmax=limit), shrink=0.7)
        axis.set_title(title)
        if len(shots.signals) <= 12:
            names = [signal[:18] for signal in shots.signals]
            axis.set_xticks(range(len(names)), names, rotation=40, ha="right")
            axis.set_yticks(range(len(names)), names if axis is axes[0] else [])
    return figure


def embeddings(embedding: KernelPcaProjection, sets: Mapping[str, np.ndarray]) -> Figure:
    """Figure 6: each set's density in the training shots' kernel PCA, on one colour scale."""
    points = [embedding(series) for series in sets.values()]
    low, high = np.quantile(points[0], [0.005, 0.995], axis=0)
    margin = 0.25 * (high - low) + 1e-6
    limits = np.column_stack([low - margin, high + margin])
    bin_area = np.prod(np.diff(limits)) / 80**2
    densities = [
        gaussian_filter(np.histogramdd(p, 80, limits.tolist())[0].T / (len(p) * bin_area), 2)
        for p in points
    ]
    levels = np.max(densities) * np.geomspace(0.004, 1, 9)
    figure, axes = _grid(len(sets), 3, height=2.7)
    for axis, name, density in zip(axes, sets, densities, strict=True):
        filled = axis.contourf(density, levels, extent=limits.ravel(), cmap="YlGnBu", norm="log")
        axis.plot(*points[0][:1000].T, ".", color="0.3", ms=1, alpha=0.5)
        axis.set(title=name, xlabel="Component 1", ylabel="Component 2")
        axis.set(xlim=limits[0], ylim=limits[1])
    figure.colorbar(filled, ax=list(axes), label="Density", format="%.2g", shrink=0.8)
    return figure


def spectra(shots: ShotClass, sets: Mapping[str, np.ndarray], spans: np.ndarray) -> Figure:
    """Each signal's mean power spectral density, in physical units."""
    frequencies = fft.rfftfreq(len(shots.time), shots.step)[1:]
    curves = [mean_spectrum(series)[1:] * shots.step * spans**2 for series in sets.values()]
    figure, axes = _grid(len(shots.signals), 3, height=2.0)
    for index, axis in enumerate(axes):
        lines = _compare(axis, frequencies, [curve[:, index] for curve in curves])
        units = f"({shots.units[index]})² / Hz" if shots.units[index] else "1 / Hz"
        axis.set(title=label(shots.signals[index]), xlabel="Frequency (Hz)", ylabel=units)
        axis.set(xscale="log", yscale="log" if curves[0][:, index].any() else "linear")
        for side in (axis.xaxis, axis.yaxis):
            side.set_major_formatter("{x:.3g}")
        axis.minorticks_off()
    _legend(figure, lines, list(sets))
    return figure


def _grid(count: int, columns: int, height: float) -> tuple[Figure, np.ndarray]:
    columns = min(count, columns)
    figure, axes = panels(-(-count // columns), columns, height)
    for spare in axes.flat[count:]:
        spare.remove()
    return figure, axes.ravel()[:count]


def _compare(axis: Axes, x: np.ndarray, curves: Sequence[np.ndarray]) -> list[Line2D]:
    """The training shots as a broad grey line, and each other set in its own colour and dash."""
    lines = axis.plot(x, curves[0], color="0.65", lw=2.5)
    for curve, colour, dashes in zip(curves[1:], COLOURS, cycle(DASHES)):
        lines += axis.plot(x, curve, color=colour, ls=dashes)
    return lines


def _legend(figure: Figure, handles: Sequence[Artist], names: Sequence[str]) -> None:
    figure.legend(handles, names, loc="outside lower center", ncols=min(len(names), 6))
