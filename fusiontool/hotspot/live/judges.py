"""Each method's probabilities for the tracks in the newest frame."""

import time
from collections import defaultdict
from concurrent.futures import Executor, Future
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np

from fusiontool.hotspot.classes import CLASSES, HOT
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.learning.alarms import AlarmRule, cautious, choose_rule
from fusiontool.hotspot.learning.device import torch_on_one_thread
from fusiontool.hotspot.learning.published.crops import TrackCrops
from fusiontool.hotspot.learning.published.model import PublishedModel
from fusiontool.hotspot.learning.temporal.appearance import Impression
from fusiontool.hotspot.learning.temporal.features import ages, feature_matrix
from fusiontool.hotspot.learning.temporal.history import Histories
from fusiontool.hotspot.learning.temporal.model import TemporalModel
from fusiontool.hotspot.learning.temporal.moments import model_time
from fusiontool.hotspot.live.monitor import NO_TRACKS, Judgement
from fusiontool.hotspot.tracking.blobs import FIELDS, NOISE, PEAK
from fusiontool.hotspot.tracking.crops import Patch, Reservoir, is_look
from fusiontool.hotspot.tracking.following import Observation
from fusiontool.hotspot.tracking.tracker import Track
from fusiontool.hotspot.video.scale import brightest
from fusiontool.runtime.progress import log

# Fixed numbers, not a time budget, so that decisions do not depend on the machine's load.
LOOKS_PER_ROUND, LOOKS_PER_SLOW_ROUND, FRAMES_PER_ROUND = 2, 1, 3
# Tracks less likely than this to be hot spots share one look in every few rounds.
SUSPICIOUS, ROUNDS_PER_IDLE_LOOK = 0.005, 4
LONGEST_BETWEEN_LOOKS = 256
# Above the thesis's longest track, up to which the five crops are exactly equispaced.
MOST_FEATURES_HELD = 2048
# The thesis alarms as soon as hot_spot is the likeliest class.
LIKELIEST = AlarmRule(threshold=0.5, persistence=1, false_rate=float("nan"))


class PublishedJudge:
    """The thesis's section 7.4: a prediction from equispaced crops, once there are enough."""

    running = nullcontext

    @staticmethod
    def alarm_rule(model: PublishedModel, config: HotspotConfig) -> AlarmRule:
        return LIKELIEST

    def __init__(self, model: PublishedModel, config: HotspotConfig, *_: object) -> None:
        self._model, self._config = model, config
        self._features: dict[Track, Reservoir[np.ndarray]] = defaultdict(
            lambda: Reservoir(MOST_FEATURES_HELD)
        )
        self._brightest = 0.0

    def __call__(self, now: Observation) -> Judgement:
        for track in now.ended:
            del self._features[track]
        if now.seen:
            for track, features in zip(now.seen, self._extract(now), strict=True):
                self._features[track].add(features.copy())
        crops = self._config.train.crops
        ready = [track for track in now.confirmed if track.hits >= crops]
        if not ready:
            return NO_TRACKS
        features = np.array([self._features[track].equispaced(crops) for track in ready])
        chances = self._model.classify(features)
        # Over a half where hot_spot is the likeliest class.
        scores = chances[:, HOT] / (chances[:, HOT] + np.delete(chances, HOT, axis=1).max(axis=1))
        return Judgement(ready, chances, scores)

    def _extract(self, now: Observation) -> np.ndarray:
        patches = [Patch.cut(now.frame, now.pixels, track.detection) for track in now.seen]
        # The scale can only follow from what has been seen so far.
        top = brightest(np.concatenate([patch.pixels.ravel() for patch in patches]))
        self._brightest, card = max(self._brightest, top), self._model.card
        scale = card.full_scale(now.pixels.dtype, self._brightest, self._config)
        return self._model.features(TrackCrops(patches, scale).squares(card.crop_size))


@dataclass
class _Sight:
    """What is known of a track's appearance, and the patch `waiting` with its clarity."""

    vote: np.ndarray
    impression: Impression = field(default_factory=Impression)
    waiting: tuple[Patch, float] | None = None
    suspicion: float = 1.0


_Round = tuple[list[Impression], np.ndarray, float]


class TemporalJudge:
    """Every track is judged by its history in every frame.

    The CNN works beside that on `thread`, a round of a few looks at a time.
    """

    # The model's work is too small to share, and detection needs the other cores.
    running = staticmethod(torch_on_one_thread)

    @staticmethod
    def alarm_rule(model: TemporalModel, config: HotspotConfig) -> AlarmRule:
        assert model.live
        count, rate = model.live.harmless_tracks, config.alarm.false_rate
        if count * rate < 1 and not model.card.without_labels:
            message = "The model was validated on %d harmless tracks, too few to confirm %s."
            log.warning(message, count, "alarm.false_rate")
        return choose_rule(model.live.rules, rate)

    def __init__(
        self, model: TemporalModel, _: HotspotConfig, frame_shape: tuple[int, int], thread: Executor
    ) -> None:
        live = model.live
        assert live
        self._model, self._blend, self._thread = model, live.blend, thread
        self._histories = Histories(frame_shape)
        self._position = frame_shape if model.card.position else None
        self._looks = LOOKS_PER_ROUND if model.backbone.is_fast else LOOKS_PER_SLOW_ROUND
        self._known = model.card.known
        self._sights: dict[Track, _Sight] = defaultdict(lambda: _Sight(np.array(live.unseen_look)))
        self._chosen: list[_Sight] = []
        self._round: Future[_Round] | None = None

    def __call__(self, now: Observation) -> Judgement:
        self._histories.forget(now.ended)
        for track in now.ended:
            self._sights.pop(track, None)
        detections = np.array([track.detection for track in now.seen]).reshape(-1, FIELDS)
        clock = model_time(now.frame, now.time, self._model.card.frame_rate)
        states = self._histories.update(now.frame, clock, now.light, now.seen, detections)
        self._queue_looks(now)
        rounds, rest = divmod(now.frame, FRAMES_PER_ROUND)
        seconds = 0.0 if rest else self._next_round(rounds % ROUNDS_PER_IDLE_LOOK == 0)
        judgement = self._judge(now.confirmed, states[[track.is_event for track in now.seen]])
        return judgement._replace(seconds_aside=seconds)

    def _judge(self, tracks: list[Track], states: np.ndarray) -> Judgement:
        if not tracks:
            return NO_TRACKS
        sights, chances = [self._sights[t] for t in tracks], np.zeros((len(tracks), len(CLASSES)))
        timing = feature_matrix(states, np.zeros(len(states)), self._position)
        votes = self._model.experts.votes(timing, np.array([sight.vote for sight in sights]))
        chances[:, self._known] = np.exp(self._blend.log_probabilities(votes))
        for sight, chance in zip(sights, chances[:, HOT].tolist(), strict=True):
            sight.suspicion = chance
        scores = cautious(chances[:, HOT], ages(timing), self._model.card.frame_rate)
        return Judgement(tracks, chances, scores)

    def _queue_looks(self, now: Observation) -> None:
        """Queue a patch of each track that is due for a look, in place of any older one."""
        for track in now.seen:
            if is_look(track.hits) or track.hits % LONGEST_BETWEEN_LOOKS == 0:
                patch = Patch.cut(now.frame, now.pixels, track.detection)
                self._sights[track].waiting = patch, track.detection[PEAK] / track.detection[NOISE]

    def _next_round(self, is_idle_turn: bool) -> float:
        """Take in the last round and return its CPU time. New and suspicious tracks come next."""
        seconds = 0.0
        if self._round:
            impressions, votes, seconds = self._round.result()
            for sight, impression, vote in zip(self._chosen, impressions, votes, strict=True):
                sight.impression, sight.vote = impression, vote
        queue = [s for track, s in self._sights.items() if s.waiting and track.is_event]
        queue.sort(key=lambda sight: (sight.impression.looks > 0, -sight.suspicion))
        chosen = [sight for sight in queue if sight.suspicion >= SUSPICIOUS][: self._looks]
        if is_idle_turn and (idle := [sight for sight in queue if sight.suspicion < SUSPICIOUS]):
            chosen = [*chosen[: self._looks - 1], min(idle, key=lambda s: s.impression.looks)]
        looks = [(sight.impression, *sight.waiting) for sight in chosen if sight.waiting]
        self._chosen = chosen
        self._round = self._thread.submit(self._look, looks) if looks else None
        for sight in chosen:
            sight.waiting = None
        return seconds

    def _look(self, looks: list[tuple[Impression, Patch, float]]) -> _Round:
        started, (before, patches, clarities) = time.thread_time(), zip(*looks, strict=True)
        features = self._model.backbone(patches, [impression.looks for impression in before])
        after = list(map(Impression.after, before, features, clarities, strict=True))
        votes = self._model.experts.appearance_votes(np.array([each.features for each in after]))
        return after, votes, time.thread_time() - started
