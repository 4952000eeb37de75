"""`hotspot sensitivity`: what a model would catch in the user's own videos."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from fusiontool.hotspot.classes import HOT_SPOT
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.guard.alarm import Alarm
from fusiontool.hotspot.labels.read import label_files, read_labels
from fusiontool.hotspot.learning.examples import Examples
from fusiontool.hotspot.learning.implanted import survey_wall
from fusiontool.hotspot.live.monitor import LiveModel
from fusiontool.hotspot.live.replay import Replay
from fusiontool.hotspot.recurrence import by_camera
from fusiontool.hotspot.reports.sensitivity import IMPLANTED, sensitivity_page
from fusiontool.hotspot.sensitivity import (
    LEAST_FRAMES,
    ViewSensitivity,
    event_delays,
    faintest_spots,
)
from fusiontool.hotspot.tasks.predictions import Predictor
from fusiontool.hotspot.tasks.tracks import VideoStage, videos_under
from fusiontool.hotspot.tasks.trained import TrainedModel
from fusiontool.hotspot.tracking.boxes import CORNERS
from fusiontool.hotspot.tracking.extraction import observations
from fusiontool.hotspot.tracking.following import detection_pool
from fusiontool.hotspot.tracking.store import VideoTracks, per_minute
from fusiontool.hotspot.video.implants import Implant, with_implants
from fusiontool.hotspot.video.read import open_video
from fusiontool.runner import Batch, Draft, Recipe, Result, Summary, run
from fusiontool.runtime.errors import InputError, listing
from fusiontool.runtime.outputs import write_json
from fusiontool.runtime.progress import log
from fusiontool.runtime.seeds import random_stream

OUTPUTS = ["sensitivity.json", "sensitivity.html"]
KEYS = ("seed", "train.names", "label_names")


def sensitivity(config: HotspotConfig, force: bool = False, model: Path | None = None) -> Result:
    """Write `sensitivity.json` and `sensitivity.html` for `classify.videos`.

    An alarm that the videos raise by themselves counts as false, unless a label says `hot_spot`.
    Events are implanted in the longest video of each camera.
    """
    return run(Sensitivity, config, force, model=model)


class Sensitivity(VideoStage):
    def __init__(self, config: HotspotConfig, model: Path | None) -> None:
        videos, trained = videos_under(config, "classify.videos"), TrainedModel.find(config, model)
        self.config, self.predictor = trained.config, Predictor(trained.config, trained, videos)
        self.card = trained.card
        files = label_files(config, required=False)
        self.recipe = Recipe("hotspot sensitivity", 2, self.config, OUTPUTS, KEYS, files)

    def prepare(self) -> Iterable[Batch]:
        return self.predictor.batches(online=True)

    def gather(self, draft: Draft) -> Summary:
        config, predictor = self.config, self.predictor
        paths = self.succeeded(predictor.videos)
        videos, _, replays, unfamiliar = predictor.read(paths, online=True)
        views = [
            _measure(camera, v, paths[v.name], replays[v.name].alarms, predictor.live, config)
            for camera, v in _longest_videos(videos, config).items()
        ]
        labels = read_labels(self.recipe.inputs, paths, config.label_names, required=False)
        count = sum(_false_alarms(video, replays[video.name], labels, config) for video in videos)
        card = self.card
        harmless = {
            "false_alarms": count,
            "false_alarms_per_minute": per_minute(count, videos),
            "frames": sum(len(video.frames) for video in videos),
            "trained_on": [name for name in paths if card.has_seen(name, config.train.names)],
            "unfamiliar": unfamiliar,
        }
        details = {view.camera: view.to_json() for view in views}
        write_json(draft.path, {"scores_are": "implanted", **harmless, "views": details})
        sensitivity_page(views, harmless).write(draft / "sensitivity.html", draft.record)
        headlines = {view.camera: view.headline() for view in views}
        return {"scores_are": [IMPLANTED], "views": headlines, **harmless}


def _false_alarms(
    video: VideoTracks, replay: Replay, labels: Mapping[str, pd.DataFrame], config: HotspotConfig
) -> int:
    if video.name not in labels:
        return len(replay.alarms)
    tracks = Examples.match([video], labels, config, for_training=False).tracks
    return int((~replay.alarms["track"].isin(tracks["track"][tracks["truth"] == HOT_SPOT])).sum())


def _longest_videos(videos: Sequence[VideoTracks], config: HotspotConfig) -> dict[str, VideoTracks]:
    usable = [video for video in videos if len(video.frames) >= LEAST_FRAMES and not video.blank]
    if not usable:
        raise InputError(
            f"Implanting needs a video of {LEAST_FRAMES} frames that is not black or constant, "
            f"and none of these is one: {listing(video.name for video in videos)}."
        )
    cameras = by_camera(usable, config.train.names).items()
    return {camera: max(own, key=lambda video: len(video.frames)) for camera, own in cameras}


def _measure(
    camera: str,
    tracks: VideoTracks,
    path: Path,
    own_alarms: pd.DataFrame,
    live: LiveModel,
    config: HotspotConfig,
) -> ViewSensitivity:
    log.info("Implanting events in %s", tracks.name)
    wall, rng = survey_wall(path, tracks, config), random_stream(config.seed, "sensitivity", camera)

    def trial(implants: Sequence[Implant]) -> pd.DataFrame:
        # Nothing after the last implant matters.
        length = max((each.frames_over(1)[-1] + 1 for each in implants), default=1)
        with (
            open_video(path, config.video, config.frame_rate) as video,
            detection_pool(config.jobs) as pool,
            live.running(),
        ):
            video = with_implants(video, replace(wall, light=wall.light[:length]), implants, rng)
            monitor = live.monitor(video.frame_shape)
            raised = [a for now in observations(video, config, pool) for a in monitor(now).alarms]
        return _without(pd.DataFrame(raised, columns=Alarm._fields), own_alarms)

    tiles, events = faintest_spots(wall, trial), event_delays(wall, trial, rng)
    return ViewSensitivity(camera, tracks.name, wall, tiles, events)


def _without(alarms: pd.DataFrame, own: pd.DataFrame) -> pd.DataFrame:
    """Drop the alarms that the video raises at about the same time and place without implants."""
    first, second = (table[["frame", *CORNERS]].to_numpy(int) for table in (alarms, own))
    return alarms[~(abs(first[:, None] - second) <= 3).all(axis=2).any(axis=1)]
