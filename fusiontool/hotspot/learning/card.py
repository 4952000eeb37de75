"""`model.json`: what a model is, and what kind of video and detector it was trained with."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from fusiontool import migrations
from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.config import VIEW_KEYS, HotspotConfig, MethodName
from fusiontool.hotspot.learning.familiarity import Familiarity, Ranges, view_ranges
from fusiontool.hotspot.learning.split import discharge_of, is_among
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.hotspot.video.scale import full_scale
from fusiontool.runtime.config import values_at, with_values
from fusiontool.runtime.progress import log

CARD_FILE = "model.json"
MOST_RATE_RATIO = 1.5


class ModelCard(BaseModel, frozen=True):
    """What a model is, and what it was trained with.

    `classes` are those that training saw. A track is a hot spot from the probability `threshold`
    on; without one, the likeliest class wins. `extraction` holds config keys and their values.
    `views` and the two limits are those of `Familiarity`.
    """

    method: MethodName
    classes: list[str]
    crop_size: int
    classifier: str = "xgboost"
    fusion: str = "concatenate"
    position: bool = False
    threshold: float | None = None
    hot_spot_against_rest: bool = False
    bit_depth: int | None = None
    frame_rate: float | None = None
    extraction: dict[str, Any] = {}
    discharges: list[str] = []
    names: str | None = None
    without_labels: bool = False
    views: Ranges = {}
    heating_limit: float | None = None
    heated_limit: float | None = None

    @classmethod
    def of(
        cls,
        config: HotspotConfig,
        videos: Sequence[VideoTracks],
        classes: np.ndarray,
        **particulars: Any,
    ) -> ModelCard:
        """Describe a model trained on tracks of `classes` from `videos`."""
        scale = Counter(video.full_scale for video in videos).most_common(1)[0][0]
        detector = values_at(config, ("detect", "track", "train.crops"))
        return cls(
            method=config.method,
            classes=[CLASSES[index] for index in np.unique(classes)],
            hot_spot_against_rest=config.train.hot_spot_against_rest,
            bit_depth=int(scale).bit_length() if scale > 1 else None,
            names=config.train.names,
            views=view_ranges(videos),
            extraction={key: value for key, value in detector.items() if key not in VIEW_KEYS},
            discharges=sorted({discharge_of(video.name, config.train.names) for video in videos}),
            **{"frame_rate": usual_frame_rate(videos)} | particulars,
        )

    @classmethod
    def read(cls, folder: Path, stamp: dict[str, Any]) -> ModelCard:
        stated = json.loads((folder / CARD_FILE).read_bytes())
        return cls(**migrations.model_card(stated, stamp, discharge_of))

    def write(self, folder: Path) -> None:
        (folder / CARD_FILE).write_text(self.model_dump_json(indent=2) + "\n")

    @property
    def known(self) -> np.ndarray:
        """The positions of `classes` in `CLASSES`."""
        return np.array([CLASSES.index(name) for name in self.classes])

    def familiarity(self) -> Familiarity:
        return Familiarity(self.views, self.heating_limit, self.heated_limit)

    def applied_to(self, config: HotspotConfig) -> HotspotConfig:
        """Return `config` with the model's detector and tracker, unless it sets a key itself."""
        changes = {"train.hot_spot_against_rest": self.hot_spot_against_rest}
        for key, trained in self.extraction.items():
            section, name = getattr(config, key.split(".")[0]), key.split(".")[1]
            if name not in section.model_fields_set or key == "train.crops":
                changes[key] = trained
            elif (own := getattr(section, name)) != trained:
                log.warning("The model was trained with %s: %s, not %s.", key, trained, own)
        return with_values(config, changes, CARD_FILE)

    def check_rate(self, video: str, rate: float | None) -> None:
        own = self.frame_rate
        if rate and own and max(rate / own, own / rate) > MOST_RATE_RATIO:
            log.warning("%s has %.4g frames/s, but the model was trained at %g.", video, rate, own)

    def has_seen(self, video: str, names: str | None) -> bool:
        """Whether training had the video's discharge, by its own pattern or by `names`."""
        return any(
            is_among(discharge_of(video, each), self.discharges) for each in (self.names, names)
        )

    def full_scale(self, pixel_type: np.dtype, top: float, config: HotspotConfig) -> float:
        expected = None if self.bit_depth is None else 2.0**self.bit_depth - 1
        return full_scale(pixel_type, top, config.video.bit_depth, expected)


def usual_frame_rate(videos: Sequence[VideoTracks]) -> float | None:
    rates = [rate for video in videos if (rate := video.frame_rate) is not None]
    return sorted(rates)[len(rates) // 2] if rates else None
