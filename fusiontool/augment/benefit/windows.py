"""Cut shots into the causal windows that a predictor sees."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


class Windows(NamedTuple):
    """A predictor's inputs: `values` (window, signal, step), each ending at the step to judge.

    For each window, `shots` numbers its shot, `classes` its class, and `countdown` is the time from
    its last step to the disruption, or NaN.
    """

    values: np.ndarray
    shots: np.ndarray
    classes: np.ndarray
    countdown: np.ndarray

    @classmethod
    def cut(cls, shots: np.ndarray, label: int, countdown: np.ndarray, steps: int) -> Windows:
        """Cut a window for each step at which a shot has data. `countdown` is (shot, time)."""
        has_data = np.isfinite(shots).any(axis=2)
        first = has_data.argmax(axis=1)[:, None]
        # Before its first step a shot repeats that step.
        times = np.maximum(np.arange(1 - steps, shots.shape[1]), first)
        padded = np.take_along_axis(shots.astype(np.float32), times[:, :, None], axis=1)
        values = sliding_window_view(padded, steps, axis=1)[has_data]
        countdown = np.broadcast_to(countdown, has_data.shape)[has_data]
        return cls(values, np.nonzero(has_data)[0], np.full(len(values), label), countdown)

    @classmethod
    def join(cls, parts: Sequence[Windows]) -> Windows:
        offsets = np.cumsum([0, *(part.shots.max(initial=-1) + 1 for part in parts)])
        parts = [p._replace(shots=p.shots + o) for p, o in zip(parts, offsets, strict=False)]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def shot_starts(self) -> np.ndarray:
        """The index of each shot's first window."""
        return np.flatnonzero(np.diff(self.shots, prepend=-1))

    def at_most(self, count: int, rng: np.random.Generator) -> Windows:
        chosen = np.sort(rng.permutation(len(self.values))[:count])
        return Windows(*(part[chosen] for part in self))
