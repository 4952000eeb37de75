"""Turn a judge's scores into alarms, one frame at a time."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np

from fusiontool.hotspot.classes import HOT, HOT_SPOT
from fusiontool.hotspot.config import DetectConfig, HotspotConfig, TrackConfig
from fusiontool.hotspot.learning.alarms import AlarmRule
from fusiontool.hotspot.learning.familiarity import Familiarity
from fusiontool.hotspot.learning.protocols import Model
from fusiontool.hotspot.methods import METHODS, imported
from fusiontool.hotspot.tracking.blobs import HEATED, HEATING
from fusiontool.hotspot.tracking.detector import Detector
from fusiontool.hotspot.tracking.following import Follower, Observation
from fusiontool.hotspot.tracking.tracker import Track
from fusiontool.runtime.errors import InputError


class Alarm(NamedTuple):
    """An alarm, with its track's box in that frame. `time` is None without a clock.

    The `reason` is `model`, or `heating` for what keeps brightening in one place.
    """

    frame: int
    track: int
    x0: int
    y0: int
    x1: int
    y1: int
    time: float | None
    p_hot_spot: float | None
    reason: str


class Judgement(NamedTuple):
    """For each of `tracks` its `probabilities`, in the order of `CLASSES`, and its alarm score.

    `seconds_aside` is the CPU time of work on another thread that was taken in at this frame.
    """

    tracks: list[Track]
    probabilities: np.ndarray
    scores: np.ndarray
    seconds_aside: float = 0.0


class Judge(Protocol):
    """Follows one video. It is made from the model, the config, the frames' shape and a thread."""

    def __call__(self, now: Observation) -> Judgement: ...

    @staticmethod
    def alarm_rule(model: Any, config: HotspotConfig) -> AlarmRule: ...

    @staticmethod
    def running() -> AbstractContextManager[None]:
        """Return a context that sets torch's threads while videos are followed."""


class Decisions(NamedTuple):
    alarms: list[Alarm]
    judgement: Judgement


class Monitor:
    """Follows one video. Each track raises at most one alarm."""

    def __init__(self, judge: Judge, rule: AlarmRule, familiarity: Familiarity) -> None:
        self._judge, self._rule, self.familiarity = judge, rule, familiarity
        self._runs: Counter[Track] = Counter()
        self._alarmed: set[Track] = set()

    def __call__(self, now: Observation) -> Decisions:
        for track in now.ended:
            self._runs.pop(track, None)
        self._alarmed.difference_update(now.ended)
        self.familiarity.update(now.view)
        judgement = self._trusted(self._judge(now))
        for track, score in zip(judgement.tracks, judgement.scores, strict=True):
            self._runs[track] = self._runs[track] + 1 if score > self._rule.threshold else 0
        chances = dict(zip(judgement.tracks, judgement.probabilities[:, HOT].tolist(), strict=True))
        alarms = []
        for track in now.confirmed:
            if track not in self._alarmed and (reason := self._reason(track)):
                self._alarmed.add(track)
                alarms.append(_alarm(now, track, chances.get(track), reason))
        return Decisions(alarms, judgement)

    def _trusted(self, judgement: Judgement) -> Judgement:
        """Keep only the scores of what has brightened, in a view where the model may be wrong."""
        if not self.familiarity.is_unfamiliar:
            return judgement
        has_risen = np.array([track.detection[HEATING] > 0 for track in judgement.tracks], bool)
        return judgement._replace(scores=judgement.scores * has_risen)

    def _reason(self, track: Track) -> str | None:
        if self._runs[track] >= self._rule.persistence:
            return "model"
        is_strong = track.detection[HEATING] >= self.familiarity.heating_limit
        is_long = track.detection[HEATED] >= self.familiarity.heated_limit
        return "heating" if is_strong or is_long else None


def _alarm(now: Observation, track: Track, chance: float | None, reason: str) -> Alarm:
    assert track.number is not None
    x0, y0, x1, y1 = map(int, track.detection[:4])
    time = None if np.isnan(now.time) else round(now.time, 6)
    chance = None if chance is None else round(chance, 6)
    return Alarm(now.frame, track.number, x0, y0, x1, y1, time, chance, reason)


class LiveModel:
    """A model with its alarm rule, ready to follow any number of videos."""

    def __init__(self, model: Model, config: HotspotConfig) -> None:
        if HOT_SPOT not in model.card.classes:
            raise InputError("The model was trained without a hot spot, so it can raise no alarm.")
        self._model, self._config, self.card = model, config, model.card
        self._judge = imported(METHODS[model.card.method].judge)
        self.rule: AlarmRule = self._judge.alarm_rule(model, config)
        self.running, self._cnn_thread = self._judge.running, ThreadPoolExecutor(1)
        self._warm_types: set[np.dtype] = set()

    def monitor(self, frame_shape: tuple[int, int]) -> Monitor:
        judge = self._judge(self._model, self._config, frame_shape, self._cnn_thread)
        return Monitor(judge, self.rule, self.card.familiarity())

    def warm_up(self, pixel_type: np.dtype) -> None:
        """Run a made-up scene, so that no real frame waits for code to be loaded or compiled."""
        if pixel_type in self._warm_types:
            return
        self._warm_types.add(pixel_type)
        shape = (128, 416)
        follow = Follower(detect := Detector(DetectConfig(), shape), TrackConfig())
        monitor = self.monitor(shape)
        for frame in range(20):
            pixels = np.full(shape, 20, pixel_type)
            pixels[50:60, 300:310] = 200 if frame > 9 else 20
            pixels[20:36, 20:36] = pixels[20:30, 100:110] = pixels[50:60, 200:220] = 200
            pixels[90:94, 20 * frame : 20 * frame + 16] = 200 if frame else 20
            monitor(follow(pixels, frame / 100, detect(pixels)))
