"""Check one camera's frames as they come, for stored and live video alike."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.guard.alarm import Alarm, Cleared, Moment
from fusiontool.hotspot.guard.health import Health
from fusiontool.hotspot.guard.limits import Limits
from fusiontool.hotspot.guard.regions import Regions
from fusiontool.runtime.errors import InputError


class Sight(NamedTuple):
    """The camera has turned blind for the reason `why`, or sees again if that is None."""

    moment: Moment
    why: str | None


class Guard:
    """The health and the limits of the video or camera `name`, given its `first` frame."""

    def __init__(
        self,
        config: HotspotConfig,
        name: str,
        first: np.ndarray,
        offset: tuple[int, int],
        has_clock: bool,
    ) -> None:
        self.regions, self.health = Regions(config, name, first.shape, offset), Health()
        self.limits = {region.name: Limits(region) for region in self.regions.all}
        self.has_limits = any(region.config.has_limit for region in self.regions.all)
        highest = np.inf if first.dtype.kind == "f" else np.iinfo(first.dtype).max
        highest = 2**config.video.bit_depth - 1 if config.video.bit_depth else highest
        for region in self.regions.all:
            if region.config.rise_limit and not has_clock:
                raise InputError(
                    f"regions.{region.name}.rise_limit needs a clock, and {name} has none. Set "
                    "frame_rate."
                )
            if (limit := region.config.limit) is not None and limit >= highest:
                raise InputError(
                    f"regions.{region.name}.limit is {limit:g}, which {name} cannot exceed: its "
                    f"pixels end at {highest}."
                )

    def __call__(self, frame: np.ndarray, moment: Moment) -> Iterator[Sight | Alarm | Cleared]:
        self.health.look_at(frame)
        for limits in self.limits.values():
            yield from limits(frame, moment, self.health.fault)
        if self.health.settle(moment, any(limits.is_blank for limits in self.limits.values())):
            yield Sight(moment, self.health.why)
