"""A PyTorch dataset of windows from samples that are drawn anew for each epoch."""

import numpy as np
import torch

from fusiontool.augment.benefit.windows import Windows
from fusiontool.augment.memory.augmenter import Augmenter
from fusiontool.augment.models.hierarchical.conditions import Wishes
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.seeds import random_stream


class FreshWindows(torch.utils.data.Dataset[tuple[torch.Tensor, int]]):
    """Causal windows (signal, step) in physical units, each with a label.

    Item i depends only on the augmenter's seed, the epoch and i, so not on the loader's workers.

    Parameters
    ----------
    steps
        Of a window. Before a shot's start, its first step is repeated.
    length
        Windows per epoch.
    shots
        Samples per class and epoch, from which the windows are taken at random.
    horizon
        The label is 1 within this many seconds of a disruption, and else 0. Without a horizon it
        is the position of the window's class in the augmenter's `classes`.
    """

    def __init__(
        self,
        augmenter: Augmenter,
        steps: int = 8,
        length: int = 10_000,
        shots: int = 200,
        horizon: float | None = None,
        at: Wishes | None = None,
    ) -> None:
        if min(steps, length, shots) < 1:
            raise InputError("FreshWindows needs `steps`, `length` and `shots` of at least 1.")
        self._augmenter, self._steps, self._length = augmenter, steps, length
        self._shots, self._horizon, self._at = shots, horizon, at
        # In shared memory, so that workers that outlive an epoch see the next one.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()
        self._drawn = self._draw(0)

    def set_epoch(self, epoch: int) -> None:
        """Choose the samples. Call it before each pass."""
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        if self._drawn[0] != int(self._epoch):
            self._drawn = self._draw(int(self._epoch))
        _, windows, labels = self._drawn
        return torch.tensor(windows[index]), int(labels[index])

    def _draw(self, epoch: int) -> tuple[int, np.ndarray, np.ndarray]:
        augmenter, parts = self._augmenter, []
        rng = random_stream(augmenter.config.seed, "epoch", epoch)
        for number, (name, fitted) in enumerate(augmenter.classes.items()):
            samples = augmenter.draw(self._shots, name, self._at, int(rng.integers(2**62)))
            countdown = samples.disruptions[:, None] - fitted.shots.time
            parts.append(Windows.cut(samples.values, number, countdown, self._steps))
        windows = Windows.join(parts)
        chosen = np.resize(rng.permutation(len(windows.values)), self._length)
        is_close = windows.countdown[chosen] <= (self._horizon or 0) + 1e-9
        return epoch, windows.values[chosen], is_close if self._horizon else windows.classes[chosen]
