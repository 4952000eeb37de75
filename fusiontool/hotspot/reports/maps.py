"""Draw where a camera's hot spots recur."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from fusiontool.hotspot.recurrence import CameraMap
from fusiontool.report.page import Page
from fusiontool.report.plots import as_png, plot_style

MOST_SITES_NAMED = 20
MOST_MAPS_SHOWN = 24


def draw_map(found: CameraMap) -> bytes:
    """The sites, outlined on a frame of the camera's widest view, in the sensor's pixels."""
    video = max(found.videos, key=lambda video: np.prod(video.frame_shape))
    (left, top), (height, width) = video.offset, video.frame_shape
    wall = np.sqrt(np.nan_to_num(video.overview() / video.full_scale).clip(0, 1))
    rows, columns = found.counts.shape
    colours = ListedColormap(colormaps["autumn_r"](np.linspace(0, 1, found.discharges)))
    with plot_style():
        figure = Figure(figsize=(7, np.clip(5.5 * rows / columns, 3, 7)), layout="constrained")
        axes = figure.subplots()
        axes.imshow(wall, "gray", vmin=0, vmax=1, extent=(left, left + width, top + height, top))
        scale = ScalarMappable(Normalize(0.5, found.discharges + 0.5), colours)
        ticks = MaxNLocator(integer=True, min_n_ticks=1)
        figure.colorbar(scale, ax=axes, label="Discharges with a hot spot", ticks=ticks, shrink=0.8)
        for site in found.sites.itertuples():
            colour, size = colours(site.discharges - 1), (site.x1 - site.x0, site.y1 - site.y0)
            axes.add_patch(Rectangle((site.x0, site.y0), *size, fill=False, ec=colour, lw=1.5))
            if site.site <= MOST_SITES_NAMED:
                corner = site.x1, site.y0
                axes.annotate(
                    str(site.site), corner, (2, 2), textcoords="offset points", color=colour
                )
        axes.set(xlim=(0, columns), ylim=(rows, 0))
        axes.set(title=found.camera, xlabel="Sensor column", ylabel="Sensor row")
        return as_png(figure)


def map_section(page: Page, maps: Sequence[CameraMap], pictures: Mapping[str, bytes]) -> None:
    shown = [found for found in maps if found.camera in pictures]
    if shown:
        page.heading("Where hot spots recur")
    for found in sorted(shown, key=lambda f: -f.sites["discharges"].max())[:MOST_MAPS_SHOWN]:
        rows = [
            [
                f"{found.camera}, site {site.site}",
                f"x {site.x0}–{site.x1}, y {site.y0}–{site.y1}",
                f"{site.discharges} of {site.of}",
                site.seen_in.replace(" ", ", "),
            ]
            for site in found.sites[:MOST_SITES_NAMED].itertuples()
        ]
        rest = "recurrence.csv has the other sites." * (len(found.sites) > len(rows))
        page.table(["Site", "On the sensor", "Hot in", "Discharges"], rows, rest)
        page.figure(pictures[found.camera], f"The sites of {found.camera}.")
