"""Turn a judge's verdicts into alarms, one frame at a time."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

from fusiontool.hotspot.classes import HOT, HOT_SPOT
from fusiontool.hotspot.config import DetectConfig, HotspotConfig, TrackConfig
from fusiontool.hotspot.learning.alarms import AlarmRule, choose_rule
from fusiontool.hotspot.learning.device import torch_on_one_thread
from fusiontool.hotspot.learning.familiarity import Familiarity
from fusiontool.hotspot.learning.methods import Model
from fusiontool.hotspot.learning.published.model import PublishedModel
from fusiontool.hotspot.learning.temporal.model import TemporalModel
from fusiontool.hotspot.live.judges import Judge, PublishedJudge, TemporalJudge, Verdicts
from fusiontool.hotspot.live.replay import Alarm
from fusiontool.hotspot.tracking.detector import Detector
from fusiontool.hotspot.tracking.following import Follower, Observation
from fusiontool.hotspot.tracking.regions import HEATED, HEATING
from fusiontool.hotspot.tracking.tracker import Track
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.progress import log

# The thesis alarms as soon as hot_spot is the likeliest class.
LIKELIEST = AlarmRule(threshold=0.5, persistence=1, false_rate=float("nan"))


class Decisions(NamedTuple):
    alarms: list[Alarm]
    verdicts: Verdicts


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
        verdicts = self._trusted(self._judge(now))
        for track, score in zip(verdicts.tracks, verdicts.scores, strict=True):
            self._runs[track] = self._runs[track] + 1 if score > self._rule.threshold else 0
        chances = dict(zip(verdicts.tracks, verdicts.probabilities[:, HOT].tolist(), strict=True))
        alarms = []
        for track in now.confirmed:
            if track not in self._alarmed and (reason := self._reason(track)):
                self._alarmed.add(track)
                alarms.append(_alarm(now, track, chances.get(track), reason))
        return Decisions(alarms, verdicts)

    def _trusted(self, verdicts: Verdicts) -> Verdicts:
        """In an unfamiliar view the model may be wrong about anything, the wall itself included.

        It then gets a say only on what has brightened.
        """
        if not self.familiarity.is_unfamiliar:
            return verdicts
        has_risen = np.array([track.detection[HEATING] > 0 for track in verdicts.tracks], bool)
        return verdicts._replace(scores=verdicts.scores * has_risen)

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
        self._model, self._config, self.rule = model, config, LIKELIEST
        self.card, self._cnn_thread = model.card, ThreadPoolExecutor(1)
        self._warm_types: set[np.dtype] = set()
        if isinstance(model, TemporalModel) and model.live:
            self.rule = choose_rule(model.live.rules, config.alarm.false_rate)
            is_unconfirmed = model.live.harmless_tracks * config.alarm.false_rate < 1
            if is_unconfirmed and not self.card.without_labels:
                log.warning(
                    "The model was validated on %d harmless tracks, too few to confirm "
                    "alarm.false_rate.",
                    model.live.harmless_tracks,
                )

    def monitor(self, frame_shape: tuple[int, int]) -> Monitor:
        model = self._model
        if isinstance(model, PublishedModel):
            judge: Judge = PublishedJudge(model, self._config)
        else:
            assert isinstance(model, TemporalModel)
            assert model.live
            judge = TemporalJudge(model, model.live, frame_shape, self._cnn_thread)
        return Monitor(judge, self.rule, self.card.familiarity())

    def running(self) -> AbstractContextManager[None]:
        """The temporal model's work is too small to share, and detection needs the other cores."""
        return torch_on_one_thread() if isinstance(self._model, TemporalModel) else nullcontext()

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
