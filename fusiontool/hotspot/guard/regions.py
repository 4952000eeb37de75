"""Place the config's named regions in a camera's frames."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from fusiontool.hotspot.config import HotspotConfig, RegionConfig
from fusiontool.hotspot.guard.alarm import Alarm
from fusiontool.hotspot.video.masks import read_mask
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.progress import log


class Region(NamedTuple):
    """A region in one view: its `box` in the frames, and 1 for each pixel of that `inside` it."""

    name: str
    config: RegionConfig
    box: tuple[int, int, int, int]
    inside: np.ndarray

    def holds(self, box: Sequence[int]) -> bool:
        """Whether the middle of a box lies in the region."""
        (x0, y0, x1, y1), x, y = self.box, (box[0] + box[2]) // 2, (box[1] + box[3]) // 2
        return x0 <= x < x1 and y0 <= y < y1 and bool(self.inside[y - y0, x - x0])


class Regions:
    """The regions of the video or camera `name`, whose frames lie at `offset` on the sensor."""

    def __init__(
        self, config: HotspotConfig, name: str, shape: tuple[int, int], offset: tuple[int, int]
    ) -> None:
        self.all = [
            _placed(key, region, name, shape, offset)
            for key, region in regions_of(config, name).items()
        ]
        self._smallest_first = sorted(self.all, key=lambda region: int(region.inside.sum()))

    def name_at(self, box: Sequence[int]) -> str | None:
        """The smallest region that holds the middle of a box."""
        return next((region.name for region in self._smallest_first if region.holds(box)), None)

    def names_at(self, boxes: np.ndarray) -> list[str]:
        """`name_at` for each row of a table, with an empty name outside all regions."""
        if not self.all:
            return [""] * len(boxes)
        return [self.name_at(box) or "" for box in boxes.astype(int).tolist()]

    def named(self, alarm: Alarm) -> Alarm:
        return alarm._replace(region=alarm.region or self.name_at(alarm.box))


def regions_of(config: HotspotConfig, name: str) -> dict[str, RegionConfig]:
    """The regions that name no camera, or one that is a word of `name`."""
    return {
        key: region
        for key, region in config.regions.items()
        if not region.camera
        or re.search(rf"(?<![^\W_]){re.escape(region.camera)}(?![^\W_])", name, re.IGNORECASE)
    }


def region_inputs(regions: dict[str, RegionConfig]) -> tuple[dict[str, Any], list[Path]]:
    """The values and the files that a result with these regions depends on."""
    values = {f"regions.{key}": region.model_dump() for key, region in regions.items()}
    return values, [region.mask for region in regions.values() if region.mask]


def check_cameras(config: HotspotConfig, names: Collection[str]) -> None:
    """Refuse regions of which none lies in any of these views, and name those that do not."""
    used = {key for name in names for key in regions_of(config, name)}
    if unused := [f"{k} ({r.camera})" for k, r in config.regions.items() if k not in used]:
        text = (
            f"The camera of the region {listing(unused)} is in none of the names {listing(names)}."
        )
        if not used:
            raise InputError(text)
        log.warning("%s", text)


def _placed(
    key: str, config: RegionConfig, video: str, shape: tuple[int, int], offset: tuple[int, int]
) -> Region:
    inside, (left, top) = np.zeros(shape, np.uint8), offset
    if config.mask:
        inside[read_mask(f"regions.{key}.mask", config.mask, shape, offset)] = 1
    elif config.polygon:
        cv2.fillPoly(inside, [np.rint(config.polygon).astype(np.int32)], 1, offset=(-left, -top))
    elif config.box:
        x0, y0, x1, y1 = np.subtract(config.box, 2 * offset).clip(min=0)
        inside[y0:y1, x0:x1] = 1
    x, y, width, height = cv2.boundingRect(inside)
    if not width:
        raise InputError(
            f"regions.{key} has no pixel in {video}, whose frames have {shape[1]} x {shape[0]} "
            f"pixels at ({left}, {top}) on the sensor. Correct it, or name its camera."
        )
    inside = inside[y : y + height, x : x + width].copy()
    return Region(key, config, (x, y, x + width, y + height), inside)
