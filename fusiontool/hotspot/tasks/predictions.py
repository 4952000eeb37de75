"""Apply a trained model to each video, and keep the result so that no later run repeats it."""

from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.events import event_table, with_alarms, with_labels
from fusiontool.hotspot.learning.familiarity import Familiarity, follow_familiarity
from fusiontool.hotspot.live.monitor import LiveModel
from fusiontool.hotspot.live.replay import Replay, replaying
from fusiontool.hotspot.methods import METHODS
from fusiontool.hotspot.tasks import tracks
from fusiontool.hotspot.tasks.trained import TrainedModel
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.runner import Batch, Draft, Locally, Recipe, Task, make
from fusiontool.runtime.hdf5 import create_hdf5, open_hdf5, reading
from fusiontool.runtime.parallel import library_threads
from fusiontool.runtime.progress import log, progress

if TYPE_CHECKING:
    from fusiontool.hotspot.learning.protocols import Model

# A video is called unfamiliar if more of its frames are.
UNFAMILIAR_SHARE = 0.05


class Predictions(NamedTuple):
    """What a model made of the `videos`: `events` with a row per track, and any `replays`.

    `unfamiliar` says how each video differs that is unlike the model's training.
    """

    videos: list[VideoTracks]
    events: pd.DataFrame
    replays: dict[str, Replay]
    unfamiliar: dict[str, str]


class Predictor:
    """Makes and reads a model's predictions for the `videos`. Each process loads it once.

    Without a model there are no probabilities, and heating alone makes a hot spot.
    """

    def __init__(
        self, config: HotspotConfig, trained: TrainedModel | None, videos: Mapping[str, Path]
    ) -> None:
        self._trained, self.videos, self._config = trained, videos, config
        self._files = trained.files if trained else []

    @cached_property
    def model(self) -> Model | None:
        return self._trained.load(library_threads()) if self._trained else None

    @cached_property
    def live(self) -> LiveModel:
        return LiveModel(self.model, self._config)

    def batches(self, online: bool) -> list[Batch]:
        """The tasks that `read` needs. A replay extracts its video on the way."""
        method = self._trained and METHODS[self._trained.card.method]
        seconds = method.classifying_seconds_per_video if method else tracks.SECONDS_PER_VIDEO
        replays, predictions = [], []
        for name, path in self.videos.items():
            recipe, longer = self._prediction_recipe(name), seconds + tracks.reading_seconds(path)
            predictions.append(Task(name, partial(self._predict, name), seconds, recipe))
            replay = Task(name, partial(self._replay, name), longer, self.replay_recipe(name))
            replays.append(replay._replace(byproducts=recipe.upstream))
        batches = [
            *[Batch("Replaying videos", replays, Locally.IN_TURN)] * online,
            tracks.extraction(self._config, self.videos),
            Batch("Classifying videos", predictions, Locally.IN_TURN),
        ]
        # A damaged model or a missing GPU is refused before any work.
        return [b._replace(check=lambda: self.live if online else self.model) for b in batches]

    def replay_recipe(self, name: str) -> Recipe:
        # A replay tracks the video itself, so whatever changes the tracks changes it too.
        revision, keys = 1 + tracks.TRACKS_REVISION, (*tracks.TRACKS_KEYS, "alarm.false_rate")
        outputs, files = [f"{tracks.REPLAYS}/{name}.h5"], [self.videos[name], *self._files]
        return Recipe("hotspot classify", revision, self._config, outputs, keys, files)

    def _tracks_recipe(self, name: str) -> Recipe:
        return tracks.tracks_recipe(self._config, self.videos[name])

    def _prediction_recipe(self, name: str) -> Recipe:
        outputs, upstream = [f"{tracks.PREDICTIONS}/{name}.h5"], [self._tracks_recipe(name)]
        return Recipe("hotspot classify", 1, self._config, outputs, (), self._files, upstream)

    def _replay(self, name: str, draft: Draft) -> None:
        with create_hdf5(draft.path) as file:
            observer = partial(replaying, self.live, file)
            write = partial(tracks.write_tracks, self._config, self.videos[name], observer)
            # The runner has checked this place, as one of the task's byproducts.
            make(self._tracks_recipe(name), write, draft.cpus, force=True)

    def _predict(self, name: str, draft: Draft) -> None:
        found = self._read_tracks(name)
        with create_hdf5(draft.path) as file, progress(f"Classifying {found.name}", 1) as advance:
            unknown = np.full((len(found.numbers), len(CLASSES)), np.nan)
            file["probabilities"] = self.model.probabilities(found) if self.model else unknown
            advance(1)

    def _read_tracks(self, name: str) -> VideoTracks:
        path = self._tracks_recipe(name).path
        return self._trained.read_tracks(path) if self._trained else VideoTracks.read(path)

    def read(self, names: Iterable[str], online: bool) -> Predictions:
        card = self._trained.card if self._trained else None
        videos, tables, replays, unfamiliar = [], [], {}, {}
        for name in names:
            videos.append(video := self._read_tracks(name))
            if card:
                card.check_rate(name, video.frame_rate)
            with open_hdf5(path := self._prediction_recipe(name).path) as file, reading(path):
                probabilities, alarms = file["probabilities"][()], None
            if online:
                replays[name] = Replay.read(self.replay_recipe(name).path)
                alarms = replays[name].alarms
            familiarity = card.familiarity() if card else Familiarity.without_model()
            frames = follow_familiarity(video, familiarity)
            if frames["unfamiliar"].mean() > UNFAMILIAR_SHARE:
                unfamiliar[name] = how = frames["differences"].mode()[0]
                log.warning("%s is unlike the model's training: it has %s.", name, how)
            events = with_labels(
                event_table([video]), probabilities, card.threshold if card else None
            )
            tables.append(with_alarms(events, video, frames, alarms))
        return Predictions(videos, pd.concat(tables, ignore_index=True), replays, unfamiliar)
