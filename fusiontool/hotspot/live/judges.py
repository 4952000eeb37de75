"""Each method's probabilities for the tracks in the newest frame."""

from collections import defaultdict
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np

from fusiontool.hotspot.classes import CLASSES, HOT
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.learning.published.model import PublishedModel
from fusiontool.hotspot.learning.temporal.appearance import Impression
from fusiontool.hotspot.learning.temporal.calibration import LiveCalibration
from fusiontool.hotspot.learning.temporal.features import feature_matrix
from fusiontool.hotspot.learning.temporal.history import Histories
from fusiontool.hotspot.learning.temporal.model import TemporalModel
from fusiontool.hotspot.learning.temporal.moments import model_time
from fusiontool.hotspot.tracking.crops import Patch, Reservoir, is_look
from fusiontool.hotspot.tracking.following import Observation
from fusiontool.hotspot.tracking.regions import FIELDS, NOISE, PEAK
from fusiontool.hotspot.tracking.tracker import Track
from fusiontool.hotspot.video.scale import brightest

# Fixed numbers, not a time budget, so that decisions do not depend on the machine's load.
LOOKS_PER_ROUND, FRAMES_PER_ROUND = 3, 3
# Tracks less likely than this to be hot spots share one look in every few rounds.
SUSPICIOUS, ROUNDS_PER_IDLE_LOOK = 0.005, 4
LONGEST_BETWEEN_LOOKS = 256
# Above the thesis's longest track, up to which the five crops are exactly equispaced.
MOST_FEATURES_HELD = 2048


class Verdicts(NamedTuple):
    """`probabilities` has a row for each of `tracks`, in the order of `CLASSES`."""

    tracks: list[Track]
    probabilities: np.ndarray


class Judge(Protocol):
    def __call__(self, now: Observation) -> Verdicts: ...


class PublishedJudge:
    """The thesis's section 7.4: a prediction from equispaced crops, once there are enough."""

    def __init__(self, model: PublishedModel, config: HotspotConfig) -> None:
        self._model, self._config = model, config
        self._features: dict[Track, Reservoir[np.ndarray]] = defaultdict(
            lambda: Reservoir(MOST_FEATURES_HELD)
        )
        self._brightest = 0.0

    def __call__(self, now: Observation) -> Verdicts:
        for track in now.ended:
            del self._features[track]
        if now.seen:
            for track, features in zip(now.seen, self._extract(now), strict=True):
                self._features[track].add(features.copy())
        crops = self._config.train.crops
        ready = [track for track in now.confirmed if track.hits >= crops]
        if not ready:
            return Verdicts([], np.zeros((0, len(CLASSES))))
        features = np.array([self._features[track].equispaced(crops) for track in ready])
        return Verdicts(ready, self._model.classify(features))

    def _extract(self, now: Observation) -> np.ndarray:
        patches = [Patch.cut(now.frame, now.pixels, track.detection) for track in now.seen]
        # The scale can only follow from what has been seen so far.
        top = brightest(np.concatenate([patch.pixels.ravel() for patch in patches]))
        self._brightest, card = max(self._brightest, top), self._model.card
        scale = card.full_scale(now.pixels.dtype, self._brightest, self._config)
        squares = np.array([patch.square(card.crop_size) for patch in patches])
        return self._model.features(squares / np.float32(scale))


@dataclass
class _Sight:
    """What is known of a track's appearance, and the patch that is `waiting` to be looked at."""

    vote: np.ndarray
    impression: Impression = field(default_factory=Impression)
    waiting: Patch | None = None
    clarity: float = 0.0
    suspicion: float = 1.0


class TemporalJudge:
    """Every track is judged by its history in every frame.

    The CNN works beside that on `thread`, a round of a few looks at a time.
    """

    def __init__(
        self,
        model: TemporalModel,
        live: LiveCalibration,
        frame_shape: tuple[int, int],
        thread: Executor,
    ) -> None:
        self._model, self._blend, self._thread = model, live.blend, thread
        self._histories = Histories(frame_shape)
        self._position = frame_shape if model.card.position else None
        self._known = model.card.known
        self._sights: dict[Track, _Sight] = defaultdict(lambda: _Sight(np.array(live.unseen_look)))
        self._round: Future[list[tuple[_Sight, Impression, np.ndarray]]] | None = None

    def __call__(self, now: Observation) -> Verdicts:
        self._histories.forget(now.ended)
        for track in now.ended:
            self._sights.pop(track, None)
        detections = np.array([track.detection for track in now.seen]).reshape(-1, FIELDS)
        time = model_time(now.frame, now.time, self._model.card.frame_rate)
        states = self._histories.update(now.frame, time, now.light, now.seen, detections)
        self._queue_looks(now)
        if now.frame % FRAMES_PER_ROUND == 0:
            self._next_round(is_idle_turn=now.frame // FRAMES_PER_ROUND % ROUNDS_PER_IDLE_LOOK == 0)
        tracks, probabilities = now.confirmed, np.zeros((len(now.confirmed), len(CLASSES)))
        if tracks:
            states = states[[track.number is not None for track in now.seen]]
            timing = feature_matrix(states, np.zeros(len(states)), self._position)
            votes = self._model.experts.votes(
                timing, np.array([self._sights[t].vote for t in tracks])
            )
            probabilities[:, self._known] = np.exp(self._blend.log_probabilities(votes))
            for track, chance in zip(tracks, probabilities[:, HOT].tolist(), strict=True):
                self._sights[track].suspicion = chance
        return Verdicts(tracks, probabilities)

    def _queue_looks(self, now: Observation) -> None:
        """A newer patch replaces one that is still waiting."""
        for track in now.seen:
            if is_look(track.hits) or track.hits % LONGEST_BETWEEN_LOOKS == 0:
                sight, detection = self._sights[track], track.detection
                sight.waiting = Patch.cut(now.frame, now.pixels, detection)
                sight.clarity = detection[PEAK] / detection[NOISE]

    def _next_round(self, is_idle_turn: bool) -> None:
        """Take in the last round's looks. Go on with new tracks and the likeliest hot spots."""
        for sight, impression, vote in self._round.result() if self._round else []:
            sight.impression, sight.vote = impression, vote
        queue = [s for track, s in self._sights.items() if s.waiting and track.number is not None]
        queue.sort(key=lambda sight: (sight.impression.looks > 0, -sight.suspicion))
        chosen = [sight for sight in queue if sight.suspicion >= SUSPICIOUS][:LOOKS_PER_ROUND]
        if is_idle_turn and (idle := [sight for sight in queue if sight.suspicion < SUSPICIOUS]):
            chosen = [*chosen[: LOOKS_PER_ROUND - 1], min(idle, key=lambda s: s.impression.looks)]
        jobs = [(sight, replace(sight)) for sight in chosen]
        self._round = self._thread.submit(self._look, jobs) if jobs else None
        for sight in chosen:
            sight.waiting = None

    def _look(
        self, jobs: list[tuple[_Sight, _Sight]]
    ) -> list[tuple[_Sight, Impression, np.ndarray]]:
        """Each job is a sight, and a copy of it that the frames to come do not change."""
        sights, copies = zip(*jobs, strict=True)
        features = self._model.backbone(
            [c.waiting for c in copies], [c.impression.looks for c in copies]
        )
        impressions = [
            c.impression.after(f, c.clarity) for c, f in zip(copies, features, strict=True)
        ]
        votes = self._model.experts.appearance_votes(
            np.array([each.features for each in impressions])
        )
        return list(zip(sights, impressions, votes, strict=True))
