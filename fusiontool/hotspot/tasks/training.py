"""The videos that `train` and `sweep` learn from."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.labels.read import label_files, read_labels
from fusiontool.hotspot.learning.examples import Examples
from fusiontool.hotspot.learning.implanted import implanted_examples
from fusiontool.hotspot.learning.split import (
    confined_classes,
    group_of,
    name_part,
    refuse_ambiguous,
)
from fusiontool.hotspot.methods import METHODS, SPLIT_KEYS, model_keys
from fusiontool.hotspot.tasks.tracks import TRACKS, TRACKS_KEYS, tracks_recipe, videos_under
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.runner import Recipe
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.progress import log

MODEL_REVISION = 2


@dataclass(frozen=True)
class LabelledVideos:
    """Videos with their `labels` from some `files`. Without any, all is taken for harmless."""

    paths: dict[str, Path]
    labels: dict[str, pd.DataFrame]
    files: list[Path]

    @classmethod
    def of(cls, config: HotspotConfig) -> LabelledVideos:
        """Those of the config's `videos` that its label file has rows for."""
        has_labels = label_files(config, bool(config.labels) and not config.labels_optional)
        if not has_labels and not METHODS[config.method].needs_labels:
            return cls(videos_under(config, "videos"), {}, [])
        files, paths = label_files(config), videos_under(config, "videos")
        labels = read_labels(files, paths, config.label_names)
        if config.train.split_by != "track":
            # Refuses a name that does not tell, before any work.
            for name in labels:
                group_of(name, config.train)
        return cls({name: paths[name] for name in labels}, labels, files)

    @classmethod
    def to_split(cls, config: HotspotConfig) -> LabelledVideos:
        """As `of`, but each name must leave no doubt about its discharge."""
        videos = cls.of(config)
        for name in videos.paths if config.train.split_by == "discharge" else ():
            refuse_ambiguous(name, config.train.names)
        return videos

    def model_recipe(self, config: HotspotConfig) -> Recipe:
        """The recipe of `model/`. It names the videos, so the model outlasts their tracks."""
        keys = (*model_keys(config), *SPLIT_KEYS, *TRACKS_KEYS, "train.rounds", "train.refit")
        outputs = ["model/", "metrics.json", "report.html"]
        files = [*self.files, *self.paths.values()]
        return Recipe("hotspot train", MODEL_REVISION, config, outputs, keys, files)

    def examples(self, config: HotspotConfig, folder: str = TRACKS) -> Examples:
        """Read the tracks in `folder`, and give each its class."""
        recipes = (tracks_recipe(config, path, folder) for path in self.paths.values())
        videos = [VideoTracks.read(recipe.path) for recipe in recipes]
        if self.labels:
            examples = Examples.match(videos, self.labels, config)
            examples.require_two_classes(config)
        elif all(video.blank for video in videos):
            blank = listing(f"{video.name} is {video.blank}" for video in videos)
            raise InputError(f"There is nothing to learn from: {blank} throughout.")
        else:
            examples = Examples.harmless(videos, config)
        return replace(examples, implant=partial(implanted_examples, examples, self.paths, config))

    def caveats(self, config: HotspotConfig, examples: Examples) -> list[str]:
        """What may make the scores of this config's split too good."""
        caveats, unit = [], config.train.split_by
        unnamed = [n for n in self.paths if name_part(n, "discharge", config.train.names) is None]
        if unit == "discharge" and len(unnamed) > 1:
            caveats.append(
                f"The names {listing(unnamed, 4)} hold no discharge number, so each video counts "
                "as a discharge. If several cameras filmed one, set train.names."
            )
        elif unit in ("camera", "track"):
            caveats.append(f"Split by {unit}, one discharge can be on both sides of a split.")
        rows = examples.labelled_rows()
        if confined := confined_classes(examples.classes[rows], examples.groups[rows]):
            caveats.append(
                f"Only one {unit} has {listing(CLASSES[k] for k in confined)}, so calibration and "
                "search could not be checked on another."
            )
        for caveat in caveats:
            log.warning("%s", caveat)
        return caveats
