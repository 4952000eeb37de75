"""The page that `hotspot sensitivity` writes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from fusiontool.hotspot.sensitivity import CLEAR, HEIGHTS, SPOT_WIDTH, ViewSensitivity
from fusiontool.report.page import Page
from fusiontool.report.plots import as_png, plot_style
from fusiontool.runtime.errors import listing

IMPLANTED = "These figures are for implanted events. Real hot spots may look different."


def sensitivity_page(views: Sequence[ViewSensitivity], harmless: Mapping[str, Any]) -> Page:
    page = Page("What would raise an alarm")
    page.bullets([*map(_summary, views), _false_alarms(harmless), IMPLANTED])
    if unfamiliar := harmless["unfamiliar"]:
        page.paragraph(
            f"Unlike the model's training: {listing(unfamiliar)}. There, whatever keeps "
            "brightening in one place raises an alarm."
        )
    for view in views:
        page.heading(view.camera)
        page.figure(
            _draw_map(view),
            f"The faintest spot, {SPOT_WIDTH:g} px wide, that raised an alarm in the middle of "
            f"each tile of {view.video}: in units of the noise there (σ), and below in counts. "
            f"Tried were {listing(HEIGHTS)}σ. Crossed tiles are blind.",
        )
        for column in ("kind", "place"):
            rows = [[name, *figures.values()] for name, figures in view.delays_by(column).items()]
            header = [column.capitalize(), "Implanted", "Alarmed", "Median delay (s)"]
            page.table(header, rows, f"Delays count from when a hot spot reaches {CLEAR}σ.")
        if len(view.blind):
            rows = view.blind[["x0", "y0", "x1", "y1", "blind"]].itertuples(index=False)
            page.table(["x0", "y0", "x1", "y1", "Why"], rows, "Blind areas, in the frame's pixels.")
    return page


def _summary(view: ViewSensitivity) -> str:
    figures = view.headline()
    faintest, delay = figures["median_faintest_sigma"], figures["median_delay"]
    return (
        f"{view.camera}: "
        + (f"a spot of {faintest:g}σ" if faintest else "no small spot")
        + f" raises an alarm in half of the view, and {figures['blind_tiles']} of "
        f"{figures['tiles']} tiles are blind. {figures['alarmed']} of {figures['hot_spots']} hot "
        "spots raised one"
        + ("" if delay is None else f", with a median delay of {delay:.2f} s")
        + f", and so did {figures['reflections_alarmed']} of {figures['reflections']} harmless "
        "reflections that faded in."
    )


def _false_alarms(harmless: Mapping[str, Any]) -> str:
    rate, seen = harmless["false_alarms_per_minute"], harmless["trained_on"]
    return (
        f"Without implants, {harmless['frames']} frames raised {harmless['false_alarms']} alarms "
        "that no label explains"
        + (" (a rate needs a clock or frame_rate)." if rate is None else f": {rate:.3g} a minute.")
        + (f" The model was trained on {listing(seen, 4)}, so expect more." if seen else "")
    )


def _draw_map(view: ViewSensitivity) -> bytes:
    usual, scale = view.wall.usual, LogNorm(HEIGHTS[0], HEIGHTS[-1])
    low, high = np.quantile(usual, [0.01, 0.998])
    with plot_style():
        size = (8, np.clip(8 * usual.shape[0] / usual.shape[1], 2, 9))
        axes = (figure := Figure(figsize=size, layout="constrained")).subplots()
        axes.imshow(np.sqrt((usual - low).clip(0, high - low)), "gray")
        for tile in view.tiles.itertuples():
            is_blind = np.isnan(tile.faintest_sigma)
            colour = "red" if is_blind else colormaps["summer"](scale(tile.faintest_sigma))
            corner, sides = (tile.x0, tile.y0), (tile.x1 - tile.x0 - 1, tile.y1 - tile.y0 - 1)
            hatch = "xx" if is_blind else None
            axes.add_patch(Rectangle(corner, *sides, fill=False, edgecolor=colour, hatch=hatch))
            heights = f"{tile.faintest_sigma:g}σ\n{tile.faintest_counts:.4g}"
            text = tile.blind if is_blind else heights
            ground = {"facecolor": "black", "alpha": 0.6, "pad": 1.5, "linewidth": 0}
            axes.text(tile.x, tile.y, text, color="white", ha="center", va="center", bbox=ground)
        axes.set(xlabel="Column", ylabel="Row")
        return as_png(figure)
