"""The plot style that all reports share."""

import io
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import matplotlib as mpl
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

# Okabe and Ito's palette, which stays distinct under colour blindness.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f7f7f", "#332288"]
WIDTH_INCHES = 10.0
DOTS_PER_INCH = 110

_STYLE = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.formatter.limits": (-3, 5),
    "axes.formatter.useoffset": False,
    "font.size": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.0,
    # Users' names may hold dollar signs.
    "text.parse_math": False,
}


@contextmanager
def plot_style() -> Iterator[None]:
    """Apply the style to the figures made and rendered inside the block."""
    with mpl.rc_context(_STYLE):  # type: ignore[arg-type]
        yield


def panels(
    rows: int,
    columns: int,
    height: float,
    sharex: bool = False,
    sharey: Literal["row"] | bool = False,
) -> tuple[Figure, np.ndarray]:
    """Return a page-wide figure and its (rows, columns) axes, each `height` inches high."""
    figure = Figure(figsize=(WIDTH_INCHES, 0.7 + rows * height), layout="constrained")
    axes = figure.subplots(rows, columns, sharex=sharex, sharey=sharey, squeeze=False)
    return figure, axes


def label(name: str, units: str = "") -> str:
    """An axis label that wraps, so that a long name fits beside a low panel."""
    return textwrap.fill(name, 20) + (f"\n({units})" if units else "")


def as_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.set_dpi(DOTS_PER_INCH)
    # `savefig` would draw the figure twice.
    FigureCanvasAgg(figure).print_png(buffer, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()
