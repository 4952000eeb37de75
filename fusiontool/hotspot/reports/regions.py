"""Regions on a page: their peaks over time, and from discharge to discharge."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from fusiontool.hotspot.findings import Findings
from fusiontool.report.page import Page
from fusiontool.report.plots import COLOURS, as_png, label, panels, plot_style

MOST_REGIONS_SHOWN, MOST_CURVES, MOST_TICKS = 12, 8, 8


def region_section(page: Page, findings: Findings) -> None:
    trends = findings.trends
    if trends.empty:
        return
    page.heading("Regions")
    groups = [rows for _, rows in trends.groupby(["camera", "region"])]
    shown = sorted(groups, key=lambda rows: -rows["alarms"].sum())[:MOST_REGIONS_SHOWN]
    times = {video.name: video.frames["time"] for video in findings.videos}
    with plot_style():
        figure, axes = panels(len(shown), 2, 2.2, sharey="row")
        for (over_time, over_discharges), rows in zip(axes, shown, strict=True):
            region, latest = rows["region"].iloc[0], rows["video"].tail(MOST_CURVES)
            peaks = {name: findings.readings[name].peaks[region] for name in latest}
            _draw_curves(over_time, peaks, times)
            _draw_trend(over_discharges, rows)
            over_time.set(ylabel=label(region), title=rows["camera"].iloc[0])
            for axis in (over_time, over_discharges):
                axis.axhline(rows["limit"].iloc[0], color=COLOURS[1], linestyle="--")
        page.figure(
            as_png(figure),
            f"Peaks in the video's own units, for {len(shown)} of {len(groups)} regions. Left: the "
            "latest discharges, the last one darkest. Right: each discharge's highest, in orange "
            "if it raised an alarm. The dashed line is the limit.",
        )


def _draw_curves(
    axis: Axes, peaks: Mapping[str, pd.Series], times: Mapping[str, pd.Series]
) -> None:
    has_clock = all(times[name].notna().all() for name in peaks)
    shades = colormaps["Blues"](np.linspace(1, 0.3, len(peaks))[::-1])
    for (name, values), shade in zip(peaks.items(), shades, strict=True):
        axis.plot(times[name] if has_clock else values.index, values, color=shade)
    axis.set_xlabel("Time (s)" if has_clock else "Frame")


def _draw_trend(axis: Axes, rows: pd.DataFrame) -> None:
    places, step = np.arange(len(rows)), -(-len(rows) // MOST_TICKS)
    axis.plot(places, rows["peak"], color=COLOURS[0])
    axis.scatter(places, rows["peak"], c=np.where(rows["alarms"], COLOURS[1], COLOURS[0]), zorder=3)
    axis.set_xticks(places[::step], rows["discharge"][::step], rotation=20, ha="right")
    axis.set_xlabel("Discharge")
