"""The one way out for `watch`'s events, which several threads raise."""

from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from threading import RLock
from typing import Any

Announce = Callable[[dict[str, Any]], None]


class Announcer:
    """Stamps each event with the wall clock, counts it, and hands it to each of its `listeners`."""

    def __init__(self, *listeners: Announce) -> None:
        self.listeners, self._lock = list(listeners), RLock()
        self.counts: Counter[str] = Counter()

    def __call__(self, event: str, **details: Any) -> None:
        with self._lock:
            self.counts[event] += 1
            line = stamped(event, **details)
            for listener in self.listeners:
                listener(line)


def stamped(event: str, **details: Any) -> dict[str, Any]:
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    return {"event": event, "wall_time": now, **details}
