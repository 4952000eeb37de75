"""Small neural networks that are trained side by side, each on its own share of the rows."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

HIDDEN = 64
WEIGHT_DECAY = 0.2
LABEL_SMOOTHING = 0.002
MOST_DEVIATIONS = 5.0


class Training(NamedTuple):
    """Training settings. `least_spread`, in mean spreads, keeps near-constant features small."""

    steps: int
    batch: int
    learning_rate: float
    dropout: float
    least_spread: float


class Committee(NamedTuple):
    """Networks with one hidden layer. Every tensor's first axis is the member."""

    centre: Tensor
    spread: Tensor
    inner: Tensor
    inner_bias: Tensor
    outer: Tensor
    outer_bias: Tensor

    def votes(self, features: np.ndarray, member: int | None = None) -> np.ndarray:
        """Log-probabilities (row, class): one member's, or the mean of all."""
        chosen = self if member is None else Committee(*(part[[member]] for part in self))
        logits = chosen._logits(chosen._standardised(torch.from_numpy(features)))
        return logits.log_softmax(dim=2).mean(dim=0).numpy()

    def _standardised(self, features: Tensor) -> Tensor:
        return ((features - self.centre) / self.spread).clamp_(-MOST_DEVIATIONS, MOST_DEVIATIONS)

    def _logits(self, inputs: Tensor) -> Tensor:
        hidden = torch.baddbmm(self.inner_bias, inputs, self.inner, alpha=inputs.shape[2] ** -0.5)
        return torch.baddbmm(self.outer_bias, functional.gelu(hidden), self.outer)


def fit_committee(
    features: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    training: Training,
    rng: np.random.Generator,
) -> Committee:
    """Train all members. `weights` (member, row) say how often each draws a row."""
    # `classes` must be numbered without gaps.
    committee = _untrained(features, weights > 0, int(classes.max()) + 1, training, rng)
    trained = [tensor.requires_grad_() for tensor in committee[2:]]
    optimiser = torch.optim.AdamW(
        trained, training.learning_rate, weight_decay=WEIGHT_DECAY, fused=True
    )
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.01, training.steps)
    shape = (training.steps, training.batch)
    draws = np.stack([rng.choice(len(w), shape, p=w / w.sum()) for w in weights], axis=1)
    inputs, targets = torch.from_numpy(features), torch.from_numpy(classes)
    # Slices of one long mask are far cheaper than a new mask for every step.
    size = len(weights) * training.batch * features.shape[1]
    is_kept = torch.from_numpy(rng.random(2 * size, np.float32) >= training.dropout)
    masks, starts = is_kept / (1 - training.dropout), rng.integers(size, size=training.steps)
    for rows, start in zip(torch.from_numpy(draws), starts, strict=True):
        batch = committee._standardised(inputs[rows])
        logits = committee._logits(batch.mul_(masks[start : start + size].view_as(batch)))
        loss = functional.cross_entropy(
            logits.flatten(0, 1), targets[rows].flatten(), label_smoothing=LABEL_SMOOTHING
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return Committee(*(tensor.detach() for tensor in committee))


def _untrained(
    features: np.ndarray,
    seen: np.ndarray,
    classes: int,
    training: Training,
    rng: np.random.Generator,
) -> Committee:
    members, width = len(seen), features.shape[1]
    spread = np.array([features[rows].std(axis=0) for rows in seen])
    spread += training.least_spread * spread.mean(axis=1, keepdims=True) + 1e-3
    arrays = (
        np.array([features[rows].mean(axis=0) for rows in seen])[:, None],
        spread[:, None],
        rng.normal(0, 0.3, (members, width, HIDDEN)),
        np.zeros((members, 1, HIDDEN)),
        rng.normal(0, 0.1, (members, HIDDEN, classes)),
        np.zeros((members, 1, classes)),
    )
    return Committee(*(torch.tensor(array, dtype=torch.float32) for array in arrays))
