"""Live alarms on a page: the thesis's figures 27 and 28, and delay against false alarms."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from fusiontool.hotspot.guard.alarm import LIMIT
from fusiontool.hotspot.reports.gallery import Gallery
from fusiontool.hotspot.reports.scores import confusion_table
from fusiontool.report.page import Flagged, Page
from fusiontool.report.plots import COLOURS, as_png, panels, plot_style

MOST_ROWS_SHOWN = 200


def alarm_section(
    page: Page,
    alarms: pd.DataFrame,
    gallery: Gallery,
    timing: Mapping[str, Any],
    scores: Mapping[str, Any] | None,
) -> None:
    page.paragraph(
        f"Replayed frame by frame, with no look ahead, the videos raised {len(alarms)} alarms. "
        f"This computer got through {timing['frames_per_second']:.0f} frames in a second, and "
        f"needed at most {timing['frame_ms_p99']:.1f} ms of CPU time for 99% of them."
    )
    if scores is not None:
        _scores(page, scores)
    rows = [
        [
            alarm.video,
            gallery.when(alarm.video, alarm.frame),
            f"a limit on its {alarm.exceeds}"
            if alarm.reason == LIMIT
            else f"{alarm.reason}, track {alarm.track}",
            alarm.region if isinstance(alarm.region, str) else "",
            f"{alarm.peak:.5g}",
            ""
            if pd.isna(alarm.cleared_frame)
            else gallery.when(alarm.video, int(alarm.cleared_frame)),
            Flagged("withdrawn") if alarm.later == "withdrawn" else "",
        ]
        for alarm in alarms.head(MOST_ROWS_SHOWN).itertuples()
    ]
    if rows:
        header = ["Video", "Time", "Raised by", "Region", "Peak", "Cleared", "Seen whole"]
        page.table(header, rows, f"{len(rows)} of the {len(alarms)} rows of alarms.csv.")


def frame_table(page: Page, table: pd.DataFrame, file: str) -> None:
    """Show the first rows of the table in a `file`."""
    shown = (
        table.head(MOST_ROWS_SHOWN)
        .map(lambda cell: f"{cell:.6g}" if isinstance(cell, float) else cell, na_action="ignore")
        .astype(object)
    )
    rows = shown.where(shown.notna(), None).itertuples(index=False)
    page.table(list(table), rows, f"{len(shown)} of the {len(table)} rows of {file}.")


def _scores(page: Page, scores: Mapping[str, Any]) -> None:
    def share(name: str) -> str | None:
        if scores[name] is None:
            return None
        low, high = scores[f"{name}_interval"]
        return f"{scores[name]:.2%} ({low:.2%}–{high:.2%})"

    spots, harmless = scores["hot_spots"], scores["harmless_tracks"]
    rows = [
        ["Hot spots that raised an alarm", scores["alarmed"], spots, ""],
        [f"Within {scores['deadline']:g} s", scores["in_time"], spots, share("share_in_time")],
        ["Harmless tracks that raised one", scores["false_alarms"], harmless, share("false_rate")],
    ]
    if (rate := scores["false_alarms_per_minute"]) is not None:
        page.paragraph(f"False alarms per minute: {rate:.3g}, tracks without a label included.")
    page.table(["", "Count", "Of", "Share (95% interval)"], rows)
    caption = (
        "What each track was ever called while it lasted: hot_spot if it raised an alarm, or else "
        "anomaly if that stayed its likeliest class for as long as an alarm takes. Alarms from "
        f"tracks without a label: {scores['unlabelled_alarms']}."
    )
    confusion_table(page, scores["confusion"], caption)
    if scores["alarmed"]:
        caption = "Delays count from a hot spot's first labelled frame."
        if (median := scores["median_delay"]) is not None:
            caption += f" Median: {median:.2f} s."
        if scores["in_time"] is not None:
            caption += " Right: what other thresholds would have given; the dot is the one in use."
        page.figure(_figure(scores), caption)


def _figure(scores: Mapping[str, Any]) -> bytes:
    delays = pd.DataFrame(scores["delays"]).dropna(subset="frames")
    with plot_style():
        has_clock = scores["in_time"] is not None
        figure, ((absolute, relative, *trade_off),) = panels(1, 2 + has_clock, 2.4)
        if not has_clock:
            absolute.hist(delays["frames"], 25)
            absolute.set(xlabel="Delay (frames)", ylabel="Hot spots")
        else:
            longest = max(delays["seconds"].max(), 1.2 * scores["deadline"])
            absolute.hist(delays["seconds"], np.linspace(0, longest, 25))
            absolute.axvline(scores["deadline"], color=COLOURS[1], linestyle="--")
            absolute.set(xlabel="Delay (s)", ylabel="Hot spots")
            _trade_off(trade_off[0], scores)
        relative.hist(100 * delays["share_of_track"].clip(upper=1), np.linspace(0, 100, 26))
        relative.set(xlabel="Delay (% of the labelled track)")
        return as_png(figure)


def _trade_off(axis: Axes, scores: Mapping[str, Any]) -> None:
    points = pd.DataFrame([scores, *scores["trade_off"]])
    curves = {"median_delay": "Median", "mean_delay_of_alarmed": "Mean of those that alarm"}
    rate = 100 * points["false_rate"].astype(float)
    for column, name in curves.items():
        order = points["threshold"].argsort()
        (line,) = axis.plot(rate[order], points[column].astype(float)[order], label=name)
        axis.plot(rate[:1], points[column].astype(float)[:1], "o", color=line.get_color())
    axis.set_xscale("symlog", linthresh=1)
    axis.xaxis.set_major_formatter("{x:g}")
    axis.set(xlabel="Harmless tracks that alarm (%)", ylabel="Delay (s)", xlim=(-0.05, 25), ylim=0)
    axis.legend()
