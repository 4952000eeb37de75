"""The frames of one camera that wait to be tracked."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from threading import Condition
from typing import NamedTuple

from fusiontool.hotspot.guard.alarm import Moment
from fusiontool.hotspot.tracking.detector import FrameEvents
from fusiontool.hotspot.video.piped import Arrival

# The bytes are shared among the cameras.
LEAST_FRAMES, MOST_BYTES = 64, 2**27
# Skipping ends once this many frames in a row have not had to be skipped.
FRAMES_TO_RECOVER = 100
CHECK_SECONDS = 0.02


class Waiting(NamedTuple):
    """A frame, and its detection if that has been started."""

    arrival: Arrival
    moment: Moment
    detecting: Future[FrameEvents] | None


class Backlog:
    """When it is full, the source has to wait. If it `may_skip`, a source that is late need not.

    From then on it `is_skipping`: each turn takes all frames, and only the newest is tracked.
    `ask_for_turn` is called whenever frames wait and no turn is due, so cameras take turns fairly.
    """

    def __init__(self, cameras: Callable[[], int], ask_for_turn: Callable[[], None]) -> None:
        self._cameras, self._ask_for_turn = cameras, ask_for_turn
        self._frames: deque[Waiting] = deque()
        self._changed, self._origin, self._in_a_row = Condition(), 0.0, 0
        self._has_turn = self._is_closed = self.is_skipping = self.may_skip = False

    @property
    def is_empty(self) -> bool:
        """Whether no frame waits or is being tracked."""
        return not self._has_turn

    @property
    def fill(self) -> float:
        with self._changed:
            size = self._frames[0].arrival.pixels.nbytes if self._frames else 1
            return len(self._frames) / max(MOST_BYTES // self._cameras() // size, LEAST_FRAMES)

    def put(self, frame: Waiting) -> None:
        if not frame.moment.frame:
            self._origin = frame.arrival.arrived - frame.moment.seconds
        with self._changed:
            while self.fill >= 1 and not self._is_closed:
                # A file that is poured into a pipe is ahead of its own clock, and can wait.
                if self.may_skip and time.perf_counter() > self._origin + frame.moment.seconds:
                    self.is_skipping = True
                    self._frames.popleft()
                else:
                    self._changed.wait(CHECK_SECONDS)
            self._frames.append(frame)
            if not self._has_turn:
                self._has_turn = True
                self._ask_for_turn()

    def take(self) -> list[Waiting]:
        """Begin a turn."""
        with self._changed:
            count = len(self._frames) if self.is_skipping or self._is_closed else 1
            self._in_a_row = self._in_a_row + 1 if self.is_skipping and count == 1 else 0
            self.is_skipping &= self._in_a_row < FRAMES_TO_RECOVER
            self._changed.notify()
            return [self._frames.popleft() for _ in range(count)]

    def end_turn(self) -> None:
        with self._changed:
            self._has_turn = bool(self._frames)
            if self._has_turn:
                self._ask_for_turn()

    def close(self) -> None:
        """Let the source wait no longer, and the next turn take all that is left."""
        self._is_closed = True
