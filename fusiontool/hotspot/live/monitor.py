"""Turn a judge's scores into alarms, one frame at a time."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from fusiontool.hotspot.classes import CLASSES, HOT, HOT_SPOT
from fusiontool.hotspot.config import DetectConfig, HotspotConfig, RegionConfig, TrackConfig
from fusiontool.hotspot.guard.alarm import Alarm, Cleared, Lasting, Moment
from fusiontool.hotspot.guard.guard import Guard
from fusiontool.hotspot.guard.pixels import peak_in
from fusiontool.hotspot.learning.alarms import NEVER, AlarmRule
from fusiontool.hotspot.learning.familiarity import Familiarity
from fusiontool.hotspot.methods import METHODS, imported
from fusiontool.hotspot.tracking.blobs import HEATED, HEATING, PEAK
from fusiontool.hotspot.tracking.detector import Detector
from fusiontool.hotspot.tracking.following import Follower, Observation
from fusiontool.hotspot.tracking.tracker import Track
from fusiontool.runtime.errors import InputError

if TYPE_CHECKING:
    from fusiontool.hotspot.learning.protocols import Model

# An alarm is cleared once its track has stayed under this share of its highest peak for so long.
COOLED_SHARE, COOLED_SECONDS = 1 / 3, 0.2
# It may alarm again from this multiple of its lowest peak since then.
REHEATED = 2.0


class Judgement(NamedTuple):
    """For each of `tracks` its `probabilities`, in the order of `CLASSES`, and its alarm score.

    `seconds_aside` is the CPU time of work on another thread that was taken in at this frame.
    """

    tracks: list[Track]
    probabilities: np.ndarray
    scores: np.ndarray
    seconds_aside: float = 0.0


NO_TRACKS = Judgement([], np.zeros((0, len(CLASSES))), np.zeros(0))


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
    cleared: list[Cleared]
    judgement: Judgement


@dataclass
class _Active:
    """An alarm that has not been cleared, and the `highest` peak of its track since."""

    alarm: Alarm
    highest: float
    cooling: Lasting = field(default_factory=Lasting)


class Monitor:
    """Follows one video. A track that has alarmed must cool and reheat before it alarms again."""

    def __init__(
        self, judge: Callable[[Observation], Judgement], rule: AlarmRule, familiarity: Familiarity
    ) -> None:
        self._judge, self._rule, self.familiarity = judge, rule, familiarity
        self._runs: Counter[Track] = Counter()
        self._active: dict[Track, _Active] = {}
        self._lowest_since_cleared: dict[Track, float] = {}

    def __call__(self, now: Observation) -> Decisions:
        cleared = [] if now.is_blind else list(self._clear(now))
        self.familiarity.update(now.view)
        judgement = self._trusted(self._judge(now))
        for track, score in zip(judgement.tracks, judgement.scores, strict=True):
            self._runs[track] = self._runs[track] + 1 if score > self._rule.threshold else 0
        chances = dict(zip(judgement.tracks, judgement.probabilities[:, HOT].tolist(), strict=True))
        alarms = []
        for track in now.confirmed:
            peak, lowest = track.detection[PEAK], self._lowest_since_cleared.get(track, -np.inf)
            may_alarm = track not in self._active and peak > REHEATED * lowest
            if may_alarm and (reason := self._reason(track)):
                alarms.append(_alarm(now, track, chances.get(track), reason))
                self._active[track] = _Active(alarms[-1], peak)
                self._lowest_since_cleared.pop(track, None)
        return Decisions(alarms, cleared, judgement)

    def _clear(self, now: Observation) -> Iterator[Cleared]:
        moment, lowest = Moment(now.frame, now.time), self._lowest_since_cleared
        for track in now.ended:
            self._runs.pop(track, None)
            lowest.pop(track, None)
            if active := self._active.pop(track, None):
                yield Cleared(active.alarm, moment, "track_ended")
        peaks = {track: track.detection[PEAK] for track in now.seen if self._active or lowest}
        for track, active in list(self._active.items()):
            active.highest = max(active.highest, peak := peaks.get(track, 0))
            is_cool = peak < COOLED_SHARE * active.highest
            if active.cooling.update(is_cool, moment) >= COOLED_SECONDS and is_cool:
                lowest[track], self._runs[track] = peak, 0
                yield Cleared(self._active.pop(track).alarm, moment, "cooled")
        for track, peak in lowest.items():
            lowest[track] = min(peak, peaks.get(track, 0))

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
    time, peak = Moment(now.frame, now.time).stamp, peak_in(now.pixels, (x0, y0, x1, y1))
    chance = None if chance is None else round(chance, 6)
    return Alarm(now.frame, track.number, x0, y0, x1, y1, time, chance, reason, peak)


class LiveModel:
    """A model with its alarm rule, ready to follow any number of videos.

    Without a model, whatever keeps brightening in one place alarms.
    """

    def __init__(self, model: Model | None, config: HotspotConfig) -> None:
        self._model, self._config, self.card = model, config, model.card if model else None
        self.rule, self._cnn_thread = NEVER, ThreadPoolExecutor(1)
        self.running: Callable[[], AbstractContextManager[None]] = nullcontext
        self._warm_types: set[np.dtype] = set()
        if model:
            if HOT_SPOT not in model.card.classes:
                raise InputError("The model was trained without a hot spot, so it cannot alarm.")
            self._judge = imported(METHODS[model.card.method].judge)
            self.rule, self.running = self._judge.alarm_rule(model, config), self._judge.running

    def monitor(self, frame_shape: tuple[int, int]) -> Monitor:
        if not self._model:
            return Monitor(lambda _: NO_TRACKS, self.rule, Familiarity.without_model())
        judge = self._judge(self._model, self._config, frame_shape, self._cnn_thread)
        return Monitor(judge, self.rule, self._model.card.familiarity())

    def warm_up(self, pixel_type: np.dtype) -> None:
        """Run a made-up scene, so that no real frame waits for code to be loaded or compiled."""
        if pixel_type in self._warm_types:
            return
        self._warm_types.add(pixel_type)
        shape = (128, 416)
        follow = Follower(detect := Detector(DetectConfig(), shape), TrackConfig())
        monitor, config = self.monitor(shape), self._config.with_defaults()
        config = config.model_copy(update={"regions": {"all": RegionConfig(box=(0, 0, 9, 9))}})
        guard = Guard(config, "", np.empty(shape, pixel_type), (0, 0), has_clock=True)
        for frame in range(20):
            pixels = np.full(shape, 20, pixel_type)
            pixels[50:60, 300:310] = 200 if frame > 9 else 20
            pixels[20:36, 20:36] = pixels[20:30, 100:110] = pixels[50:60, 200:220] = 200
            pixels[90:94, 20 * frame : 20 * frame + 16] = 200 if frame else 20
            monitor(follow(pixels, frame / 100, detect(pixels)))
            list(guard(pixels, Moment(frame, frame / 100)))
        peak_in(pixels, (0, 0, 9, 9))
