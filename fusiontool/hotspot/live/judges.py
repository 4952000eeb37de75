"""Each method's probabilities for the tracks in the newest frame."""

from collections import defaultdict
from dataclasses import dataclass, field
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

# A fixed number, not a time budget, so that decisions do not depend on the machine's load.
LOOKS_PER_FRAME = 2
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
    waiting: tuple[Patch, float] | None = None
    suspicion: float = 1.0


class TemporalJudge:
    """Every track is judged by its history in every frame. The CNN looks at a few per frame."""

    def __init__(
        self, model: TemporalModel, live: LiveCalibration, frame_shape: tuple[int, int]
    ) -> None:
        self._model, self._blend = model, live.blend
        self._histories = Histories(frame_shape)
        self._position = frame_shape if model.card.position else None
        self._known = model.card.known
        self._sights: dict[Track, _Sight] = defaultdict(lambda: _Sight(np.array(live.unseen_look)))

    def __call__(self, now: Observation) -> Verdicts:
        self._histories.forget(now.ended)
        for track in now.ended:
            self._sights.pop(track, None)
        detections = np.array([track.detection for track in now.seen]).reshape(-1, FIELDS)
        time = model_time(now.frame, now.time, self._model.card.frame_rate)
        states = self._histories.update(now.frame, time, now.light, now.seen, detections)
        self._queue_looks(now)
        self._look()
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
                patch = Patch.cut(now.frame, now.pixels, track.detection)
                self._sights[track].waiting = patch, track.detection[PEAK] / track.detection[NOISE]

    def _look(self) -> None:
        """Take the likeliest hot spots first. A new track counts as one until it is judged."""
        queue = [s for track, s in self._sights.items() if s.waiting and track.number is not None]
        sights = sorted(queue, key=lambda sight: -sight.suspicion)[:LOOKS_PER_FRAME]
        if not sights:
            return
        patches, clarities = zip(*(sight.waiting for sight in sights), strict=True)
        features = self._model.backbone(patches, [sight.impression.looks for sight in sights])
        for sight, seen, clarity in zip(sights, features, clarities, strict=True):
            sight.impression, sight.waiting = sight.impression.after(seen, clarity), None
        means = np.array([sight.impression.features for sight in sights])
        for sight, vote in zip(sights, self._model.experts.appearance_votes(means), strict=True):
            sight.vote = vote
