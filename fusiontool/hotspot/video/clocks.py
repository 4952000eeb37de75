"""Find the clock of an HDF5 video, and its unit."""

from collections.abc import Sequence
from typing import NamedTuple

import h5py
import numpy as np

from fusiontool.hotspot.config import VideoConfig
from fusiontool.hotspot.video.video import MOST_FRAMES
from fusiontool.hotspot.video.w7x import EDICAM_CLOCKS, is_edicam
from fusiontool.runtime.coding import Coding
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.hdf5 import member, require_sources
from fusiontool.runtime.names import match_column
from fusiontool.runtime.units import SECONDS_PER_UNIT, seconds_per, split_unit, stated_unit

CLOCK_NAMES = ("time", "times", "timestamps", "timestamp", "t")
# In frames per second. Outside this range, floats without a unit are hardly seconds.
LIKELY_RATES = 4, 2e6

type Candidates = list[tuple[h5py.Dataset, float | None]]


class Clock(NamedTuple):
    """Time stamps of `unit` seconds each. Unless `is_stated`, that was taken from their type."""

    stamps: h5py.Dataset
    unit: float
    is_stated: bool
    coding: Coding

    def seconds(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """The times of some frames, from the first frame of all."""
        along = int(np.argmax(self.stamps.shape))
        # Long doubles keep nanoseconds since 1970 exact.
        first, some = (
            self.coding.decode(np.ravel(self.stamps[(*[slice(None)] * along, part)]), np.longdouble)
            for part in (slice(1), slice(start, stop))
        )
        return (some - first[0]).astype(float) * self.unit

    def check_steps(self, steps: Sequence[float] | np.ndarray) -> None:
        """Refuse a clock without a unit, if its `steps` between frames can hardly be seconds."""
        step = np.median(steps) or np.mean(steps) if len(steps) else 0
        if step > 0 and not self.is_stated and not LIKELY_RATES[0] < 1 / step < LIKELY_RATES[1]:
            raise InputError(
                f"{self.stamps.name} in {self.stamps.file.filename} has no unit, and in seconds "
                f"gives {1 / step:.4g} frames/s. Set video.time_unit to s, ms, us or ns."
            )


def clock_candidates(frames: h5py.Dataset, home: h5py.Group, config: VideoConfig) -> Candidates:
    """The datasets that may hold the frames' times, each with its unit if that is known.

    `home` holds the frames, or the link to them.
    """
    clocks: list[tuple[object, float | None]] = []
    if is_edicam(frames):
        prefix = frames.name.removesuffix("Data")
        clocks = [(frames.file.get(prefix + name), unit) for name, unit in EDICAM_CLOCKS.items()]
    else:
        assumed = SECONDS_PER_UNIT[config.time_unit] if config.time_unit else None
        for group in dict.fromkeys([home, frames.parent]):
            names = filter(None, (match_column(name, group) for name in CLOCK_NAMES))
            found = filter(None, (member(group, name) for name in names))
            clocks += [(clock, _stated_unit(clock) or assumed) for clock in found]
    return [
        (c, unit)
        for c, unit in clocks
        if isinstance(c, h5py.Dataset) and c.dtype.kind in "uif" and c.size <= MOST_FRAMES
    ]


def find_clock(candidates: Candidates) -> Clock | None:
    for clock, stated in candidates:
        require_sources(clock)
        # An unused clock is all zeros, and one of unknown unit is no use.
        is_used = clock.size and np.ptp(stamps := np.ravel(clock)) != 0
        if is_used and (unit := stated or _unit_of(stamps)):
            return Clock(clock, unit, bool(stated) or unit != 1, Coding.of_dataset(clock))
    return None


def _stated_unit(clock: h5py.Dataset) -> float | None:
    return seconds_per(stated_unit(clock.attrs)) or seconds_per(split_unit(clock.name)[1])


def _unit_of(stamps: np.ndarray) -> float | None:
    """Guess seconds per tick: integers of 19 digits are nanoseconds since 1970, floats seconds."""
    return 1e-9 if stamps[0] > 1e18 else 1.0 if stamps.dtype.kind == "f" else None
