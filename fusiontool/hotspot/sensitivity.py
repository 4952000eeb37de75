"""How faint a spot a model would catch in a view, and how soon, found by implanting some."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import HOT_SPOT
from fusiontool.hotspot.learning.implanted import overlaps_with
from fusiontool.hotspot.learning.scores import as_rows, finite
from fusiontool.hotspot.tracking.boxes import CORNERS
from fusiontool.hotspot.video import sprites
from fusiontool.hotspot.video.implants import LABELS, PLACES, VISIBLE, Implant, Wall, plan
from fusiontool.hotspot.video.scene import Event

# In units of the noise at a spot's place. Delays count from when it reaches `CLEAR`.
HEIGHTS, CLEAR = (5, 10, 20, 40, 80, 160), 10
TILES = 48
# The map's spots: their width at half height in pixels, how long they shine and the pause after.
SPOT_WIDTH, SHINING_SECONDS, PAUSE_SECONDS = 6.0, 0.6, 0.3
# The change channel needs these frames to learn a view, and this time after the plasma starts.
LEAD_FRAMES, SETTLING_SECONDS = 20, 1.5
LEAST_FRAMES = 2 * LEAD_FRAMES
EVENTS, MOST_PASSES = 90, 30
MIX = dict.fromkeys(LABELS, 1.0) | {"spot": 3.0, "debris": 0.0, "flash": 0.0}
LEAST_OVERLAP = 0.05

Trial = Callable[[Sequence[Implant]], pd.DataFrame]
"""Gives the alarms that the video raises with these implants, and would not without them."""


@dataclass(frozen=True)
class ViewSensitivity:
    """One camera's results: a row of `tiles` per square of its map, and of `events` per implant."""

    camera: str
    video: str
    wall: Wall
    tiles: pd.DataFrame
    events: pd.DataFrame

    @property
    def blind(self) -> pd.DataFrame:
        return self.tiles[self.tiles["blind"].notna()]

    def delays_by(self, column: str) -> dict[str, dict[str, Any]]:
        hot = self.events[self.events["label"] == HOT_SPOT]
        return {str(name): _delay_figures(rows) for name, rows in hot.groupby(column)}

    def headline(self) -> dict[str, Any]:
        events, faintest = self.events, self.tiles["faintest_sigma"].fillna(np.inf).median()
        reflections = events[events["kind"] == "reflection"]
        return {
            "median_faintest_sigma": finite(faintest),
            "blind_tiles": len(self.blind),
            "tiles": len(self.tiles),
            **_delay_figures(events[events["label"] == HOT_SPOT]),
            "reflections": len(reflections),
            "reflections_alarmed": int(reflections["delay"].notna().sum()),
        }

    def to_json(self) -> dict[str, Any]:
        return {
            "video": self.video,
            **self.headline(),
            "delay_by_kind": self.delays_by("kind"),
            "delay_by_place": self.delays_by("place"),
            "blind_areas": as_rows(self.blind[[*CORNERS, "blind"]]),
            "map": as_rows(self.tiles),
            "events": as_rows(self.events),
        }


def faintest_spots(wall: Wall, trial: Trial) -> pd.DataFrame:
    """Try a spot in the middle of each tile at each of `HEIGHTS`, until one raises an alarm.

    A tile in which none does is `blind`, because it is masked, saturated or just insensitive.
    """
    tiles = _tiles(wall.usual.shape).assign(faintest_sigma=np.nan)
    rows, columns = tiles["y"].to_numpy(), tiles["x"].to_numpy()
    is_watched, noise = wall.watched[rows, columns] > 0, wall.noise[rows, columns].astype(float)
    for height in HEIGHTS:
        waiting = tiles[is_watched & tiles["faintest_sigma"].isna()]
        # Neighbours take turns, so that no spot hides another.
        turns = (turn for _, turn in waiting.groupby("turn"))
        while batch := list(zip(_slots(wall), turns, strict=False)):
            spots = {
                tile.Index: _spot(wall, tile.x, tile.y, height, slot)
                for slot, turn in batch
                for tile in turn.itertuples()
            }
            alarms = trial(list(spots.values()))
            found = [k for k, spot in spots.items() if _first_alarm(spot, alarms, wall) is not None]
            tiles.loc[found, "faintest_sigma"] = height
    is_saturated = wall.white - wall.usual[rows, columns] < CLEAR * noise
    causes = np.where(is_watched, np.where(is_saturated, "saturated", "no alarm"), "masked")
    return tiles.drop(columns="turn").assign(
        faintest_counts=tiles["faintest_sigma"] * noise,
        blind=pd.Series(causes).where(tiles["faintest_sigma"].isna()),
    )


def event_delays(wall: Wall, trial: Trial, rng: np.random.Generator) -> pd.DataFrame:
    """Implant events, and return a row each. Its `delay` in seconds is NaN without an alarm."""
    # A delay is negative if the alarm came before the implant reached `CLEAR`.
    rows: list[tuple[Any, ...]] = []
    for _ in range(MOST_PASSES):
        if len(rows) >= EVENTS:
            break
        # One that is hot from the first frame has no time at which it began.
        implants = [i for i in plan(rng, wall, EVENTS, MIX) if i.frames_over(VISIBLE)[0] > 0]
        implants = [implant for implant in implants if len(implant.frames_over(CLEAR))]
        alarms = trial(implants)
        for implant in implants:
            clear, frame = implant.frames_over(CLEAR)[0], _first_alarm(implant, alarms, wall)
            delay = np.nan if frame is None else (frame - clear) / wall.frame_rate
            event, box = implant.event, implant.box(0, wall.usual.shape) or ()
            height = event.peaks.max() / implant.noise
            rows.append((implant.kind, event.label, implant.place, *box, clear, height, delay))
    columns = ["kind", "label", "place", *CORNERS, "frame", "height_sigma", "delay"]
    events = pd.DataFrame(rows, columns=columns)
    return events.astype({"place": pd.CategoricalDtype(PLACES), "delay": float})


def _tiles(shape: tuple[int, ...]) -> pd.DataFrame:
    """About `TILES` squares with their middle (`x`, `y`). No neighbours share a `turn`."""
    side = max(np.sqrt(shape[0] * shape[1] / TILES), 4 * SPOT_WIDTH)
    ys, xs = (np.linspace(0, n, max(round(n / side), 1) + 1).astype(int) for n in shape)
    rows = [
        (xs[j], ys[i], xs[j + 1], ys[i + 1], 2 * (i % 2) + j % 2)
        for i, j in product(range(len(ys) - 1), range(len(xs) - 1))
    ]
    tiles = pd.DataFrame(rows, columns=[*CORNERS, "turn"])
    return tiles.assign(x=(tiles["x0"] + tiles["x1"]) // 2, y=(tiles["y0"] + tiles["y1"]) // 2)


def _slots(wall: Wall) -> Iterator[range]:
    """Up to 4 runs of frames for spots, while the plasma is bright and, given time, has settled."""
    frames, shining = len(wall.light), wall.frames_in(SHINING_SECONDS)
    start, end = np.flatnonzero(wall.light >= 0.7)[[0, -1]].tolist()
    settled = start and min(start + wall.frames_in(SETTLING_SECONDS), end - shining)
    first = min(max(start, settled, LEAD_FRAMES), frames - LEAD_FRAMES)
    starts = range(first, max(end - shining, first) + 1, shining + wall.frames_in(PAUSE_SECONDS))
    return islice((range(start, min(start + shining, frames)) for start in starts), 4)


def _spot(wall: Wall, x: int, y: int, height: float, frames: range) -> Implant:
    sprite, noise = sprites.gaussian(SPOT_WIDTH).centred_at(x, y), float(wall.noise[y, x])
    peaks = np.zeros(len(wall.light))
    peaks[frames] = height * noise * np.minimum(np.arange(1, len(frames) + 1) / 3, 1)
    return Implant(Event(HOT_SPOT, peaks, lambda _: sprite), "spot", "", noise)


def _first_alarm(implant: Implant, alarms: pd.DataFrame, wall: Wall) -> int | None:
    frames = implant.frames_over(1)
    during = alarms[alarms["frame"].between(frames[0], frames[-1])]
    own = during["frame"][overlaps_with(implant, during, wall.usual.shape) > LEAST_OVERLAP]
    return int(own.min()) if len(own) else None


def _delay_figures(events: pd.DataFrame) -> dict[str, Any]:
    """Count hot spots and alarms, and take the median delay, in which no alarm is infinite."""
    return {
        "hot_spots": len(events),
        "alarmed": int(events["delay"].notna().sum()),
        "median_delay": finite(events["delay"].fillna(np.inf).median()),
    }
