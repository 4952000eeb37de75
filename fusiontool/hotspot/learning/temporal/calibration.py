"""Combine the experts' votes (log-probabilities), calibrate them, and set the threshold."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from fusiontool.hotspot.learning.alarms import AlarmRule


class Blend(NamedTuple):
    """Combines the experts: log p = Σ `weights`[expert] · votes[expert] + `offsets` + constant."""

    weights: np.ndarray
    offsets: np.ndarray

    def log_probabilities(self, votes: np.ndarray) -> np.ndarray:
        """From votes (expert, row, class) to (row, class)."""
        # SciPy's log_softmax takes several times as long for the few rows of a live frame.
        logits = votes.transpose(1, 2, 0) @ self.weights + self.offsets
        return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)

    def to_json(self) -> dict[str, list[float]]:
        return {name: values.tolist() for name, values in self._asdict().items()}

    @classmethod
    def from_json(cls, stored: dict[str, list[float]]) -> Blend:
        return cls(**{name: np.array(values) for name, values in stored.items()})


class LiveCalibration(NamedTuple):
    """The `blend` for tracks that have not ended, and the alarm `rules` from strictest to laxest.

    `unseen_look` stands in for the appearance vote of a track that awaits its first look. The rules
    rest on `harmless_tracks` validation tracks.
    """

    blend: Blend
    unseen_look: list[float]
    rules: list[AlarmRule]
    harmless_tracks: int

    def to_json(self) -> dict[str, Any]:
        rules = [rule._asdict() for rule in self.rules]
        return {**self._asdict(), "blend": self.blend.to_json(), "rules": rules}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> LiveCalibration:
        rules = [AlarmRule(**rule) for rule in stored["rules"]]
        return cls(**{**stored, "blend": Blend.from_json(stored["blend"]), "rules": rules})


def fit_blend(votes: np.ndarray, classes: np.ndarray, weights: np.ndarray) -> Blend:
    """Fit a `Blend` by maximum likelihood, to votes on rows that the experts did not see.

    A unit normal prior about the plain mean keeps the blend finite where no vote is wrong, and
    is the result where there are no rows.
    """
    experts, _, count = votes.shape
    prior = np.concatenate([np.full(experts, 1 / experts), np.zeros(count)])
    truth = np.eye(count)[classes] * weights[:, None]

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        logs = Blend(values[:experts], values[experts:]).log_probabilities(votes)
        excess = np.exp(logs) * weights[:, None] - truth
        slope = np.concatenate([np.tensordot(votes, excess, 2), excess.sum(axis=0)])
        return ((values - prior) ** 2).sum() / 2 - (truth * logs).sum(), slope + values - prior

    bounds = [(0, None)] * experts + [(None, None)] * count
    values = minimize(loss, prior, jac=True, bounds=bounds).x if len(classes) else prior
    return Blend(values[:experts], values[experts:])


def recall_threshold(probabilities: np.ndarray, is_hot: np.ndarray, beta: float) -> float:
    """The probability from which calling a track a hot spot raises F-beta.

    For calibrated probabilities that is the best attainable F-beta over 1 + beta². Unlike the best
    cut through the validation tracks, it does not hang on the one or two nearest to it.
    """
    hits = np.cumsum(is_hot[np.argsort(-probabilities)])
    scores = (1 + beta**2) * hits / (beta**2 * is_hot.sum() + np.arange(1, len(hits) + 1))
    return float((scores.max() if is_hot.any() else 1) / (1 + beta**2))
