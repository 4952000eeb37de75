"""A trained model's verdicts on each video, kept so that no later run repeats them."""

from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.events import event_table, with_alarms, with_labels
from fusiontool.hotspot.learning.familiarity import follow_familiarity
from fusiontool.hotspot.live.replay import Replay, replaying
from fusiontool.hotspot.stages.extract import (
    extract_all,
    extract_one,
    is_extracted,
    reading_seconds,
    run_per_video,
    tracks_path,
)
from fusiontool.hotspot.stages.trained import TrainedModel
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.runtime.hdf5 import open_hdf5, reading
from fusiontool.runtime.outputs import prepare_outputs
from fusiontool.runtime.parallel import cpu_budget
from fusiontool.runtime.progress import log, progress
from fusiontool.runtime.provenance import Provenance, create_hdf5, current, stamp
from fusiontool.runtime.shards import Shard
from fusiontool.runtime.tasks import Batch, Locally, Task

if TYPE_CHECKING:
    from fusiontool.hotspot.learning.methods import Model
    from fusiontool.hotspot.live.monitor import LiveModel

SECONDS_PER_VIDEO = {"temporal": 1.0, "published": 10.0}
# A video is called unfamiliar if more of its frames are.
UNFAMILIAR_SHARE = 0.05


class Verdicts(NamedTuple):
    """`events` has a row per track of the `videos`. Only an online run has `replays`.

    `unfamiliar` says how each video differs that is unlike the model's training.
    """

    videos: list[VideoTracks]
    events: pd.DataFrame
    replays: dict[str, Replay]
    unfamiliar: dict[str, str]


@dataclass(frozen=True)
class Judging:
    """Applies a model, video by video. Copies in other processes are equal by their `digest`."""

    config: HotspotConfig = field(compare=False)
    trained: TrainedModel = field(compare=False)
    model: Provenance = field(compare=False)
    digest: str
    online: bool

    @classmethod
    def of(cls, config: HotspotConfig, trained: TrainedModel, online: bool = False) -> Judging:
        model = Provenance.of("hotspot train", config, (), trained.files)
        return cls(config, trained, model, model.digest, online)

    def run(self, paths: dict[str, Path], force: bool = False, shard: Shard | None = None) -> Batch:
        """Extracts what is not yet extracted. Online, one pass serves tracks and alarms."""
        config, per_video = self.config, SECONDS_PER_VIDEO[self.trained.card.method]
        targets = [path for name in paths for path in (tracks_path(config, name), self._path(name))]
        prepare_outputs(targets, paths.values())
        names = shard.of(list(paths)) if shard else list(paths)
        try:
            is_due = force or not all(self._is_done(name, paths[name]) for name in names)
            if is_due and config.executor == "local":
                # A damaged model or a missing GPU is refused before any work.
                _load(self, cpu_budget(config.jobs))
            unread = {} if self.online else extract_all(config, paths, False, shard).errors
            tasks = [
                Task(
                    name,
                    partial(self._write, name, paths[name]),
                    partial(self._is_done, name, paths[name]),
                    per_video + self.online * reading_seconds(paths[name]),
                )
                for name in names
                if name not in unread
            ]
            # The tasks are this shard's share already.
            whole = shard and Shard(0, 1)
            batch = run_per_video(
                "Classifying videos", tasks, config, Locally.IN_TURN, force, whole
            )
        finally:
            _load.cache_clear()
        return Batch(len(names), batch.values, unread | batch.errors)

    def read(self, names: list[str]) -> Verdicts:
        videos = [self.trained.read_tracks(self.config, name) for name in names]
        card, tables, replays, unfamiliar = self.trained.card, [], {}, {}
        for video in videos:
            card.check_rate(video.name, video.frame_rate)
            with open_hdf5(path := self._path(video.name)) as file, reading(path):
                events = with_labels(
                    event_table([video]), file["probabilities"][()], card.threshold
                )
                if self.online:
                    replays[video.name] = Replay.read(file)
            frames = follow_familiarity(video, card.familiarity())
            if frames["unfamiliar"].mean() > UNFAMILIAR_SHARE:
                unfamiliar[video.name] = how = frames["differences"].mode()[0]
                log.warning("%s is unlike the model's training: it has %s.", video.name, how)
            alarms = replays[video.name].alarms if self.online else None
            tables.append(with_alarms(events, video, frames, alarms))
        return Verdicts(videos, pd.concat(tables, ignore_index=True), replays, unfamiliar)

    def _path(self, name: str) -> Path:
        return self.config.output / ".verdicts" / f"{name}.h5"

    def _record(self, name: str, online: bool) -> Provenance:
        command, keys = "hotspot classify" + " --online" * online, ["alarm.false_rate"] * online
        tracks = [tracks_path(self.config, name)]
        return Provenance.of(command, self.config, keys, tracks, {"model": self.model})

    def _is_done(self, name: str, video: Path) -> bool:
        # An online run does all that a plain one does.
        records = (self._record(name, online) for online in {self.online, True})
        return is_extracted(self.config, video) and any(
            current(r, self._path(name)) for r in records
        )

    def _write(self, name: str, video: Path, cpus: int) -> None:
        model, live = _load(self, cpus)
        with create_hdf5(self._path(name)) as file:
            if live:
                extract_one(self.config, video, cpus, partial(replaying, live, file))
            with progress(f"Classifying {name}", 1) as advance:
                file["probabilities"] = model.probabilities(
                    self.trained.read_tracks(self.config, name)
                )
                advance(1)
            stamp(file, self._record(name, self.online))


@lru_cache(1)
def _load(judging: Judging, cpus: int) -> tuple[Model, LiveModel | None]:
    """Once for all the videos of a process."""
    from fusiontool.hotspot.live.monitor import LiveModel

    config = judging.config.model_copy(update={"jobs": cpus})
    model = judging.trained.load(config)
    return model, LiveModel(model, config) if judging.online else None
