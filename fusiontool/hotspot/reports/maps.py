"""Draw where a camera's hot spots recur."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fusiontool.hotspot.recurrence import CameraMap
from fusiontool.report.page import Page
from fusiontool.report.plots import as_png, plot_style

MOST_SITES_NAMED = 20
MOST_MAPS_SHOWN = 24


def draw_map(found: CameraMap) -> bytes:
    """The counts over a frame of the camera's widest view, in the sensor's pixels."""
    video = max(found.videos, key=lambda video: np.prod(video.frame_shape))
    (left, top), (height, width) = video.offset, video.frame_shape
    wall = np.sqrt(np.nan_to_num(video.overview() / video.full_scale).clip(0, 1))
    rows, columns = found.counts.shape
    colours = ListedColormap(colormaps["autumn_r"](np.linspace(0, 1, found.discharges)))
    with plot_style():
        figure = Figure(figsize=(8, np.clip(7 * rows / columns, 3, 9)), layout="constrained")
        axes = figure.subplots()
        axes.imshow(wall, "gray", vmin=0, vmax=1, extent=(left, left + width, top + height, top))
        image = axes.imshow(
            np.ma.masked_equal(found.counts, 0),
            colours,
            vmin=0.5,
            vmax=found.discharges + 0.5,
            extent=(0, columns, rows, 0),
            interpolation="nearest",
        )
        ticks = MaxNLocator(integer=True, min_n_ticks=1)
        figure.colorbar(image, label="Discharges with a hot spot", ticks=ticks, shrink=0.8)
        for site in found.sites[:MOST_SITES_NAMED].itertuples():
            corner, text = (site.x1, site.y0), f"{site.site}: {site.discharges}/{site.of}"
            axes.annotate(text, corner, (2, 2), textcoords="offset points", color="cyan")
        axes.set(title=found.camera, xlabel="Sensor column", ylabel="Sensor row")
        return as_png(figure)


def map_section(page: Page, maps: Sequence[CameraMap], pictures: Mapping[str, bytes]) -> None:
    shown = [found for found in maps if found.camera in pictures]
    if shown:
        page.heading("Where hot spots recur")
    for found in sorted(shown, key=lambda f: -f.sites["discharges"].max())[:MOST_MAPS_SHOWN]:
        page.figure(
            pictures[found.camera],
            f"{found.camera}: each site has its number in recurrence.csv, and in how many of the "
            f"{found.discharges} discharges it was hot.",
        )
