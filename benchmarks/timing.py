import time
from collections.abc import Callable
from typing import NamedTuple


class Comparison(NamedTuple):
    """Seconds for the same job. `target` is the least ratio that the project promises."""

    job: str
    ours: float
    peer_name: str
    peer: float
    target: float

    @property
    def ratio(self) -> float:
        return self.peer / self.ours


def best_times(*functions: Callable[[], object], rounds: int = 5, calls: int = 1) -> list[float]:
    """Warm each function up, then time them in turn, so that a busy spell hits all alike."""
    best = [float("inf")] * len(functions)
    for round_ in range(rounds + 1):
        for index, function in enumerate(functions):
            started = time.perf_counter()
            for _ in range(calls):
                function()
            if round_:
                best[index] = min(best[index], (time.perf_counter() - started) / calls)
    return best
