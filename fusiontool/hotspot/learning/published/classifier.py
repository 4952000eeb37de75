"""From the network's output for a track's crops to the track's class (thesis, 5.2 and 7.2)."""

from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load_file, save

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.config import TrainConfig
from fusiontool.hotspot.learning.published.resampling import (
    class_counts,
    require_effect,
    require_neighbours,
    resample,
)
from fusiontool.hotspot.learning.published.svm import Svm, fit_svms, min_max
from fusiontool.hotspot.learning.trees import TREES_FILE, Trees

TREES = 100
BOOSTING = {"subsample": 0.6, "colsample_bytree": 0.3, "max_bin": 64}
# The first candidate is taken without a search and wins ties. XGBoost's is the thesis's.
CANDIDATES: dict[str, list[dict[str, float]]] = {
    "xgboost": [{"eta": eta, "max_depth": depth} for eta in (0.01, 0.1) for depth in (4, 2)],
    "svm": [{"gamma": gamma, "C": c} for gamma in (1, 0.1, 10, 0) for c in (1, 0.1, 10, 100)],
}
FILES = {"xgboost": TREES_FILE, "svm": "classifier.safetensors"}


class Embedding(NamedTuple):
    """The network's `features` and class `probabilities`, as (track, crop, ...)."""

    features: np.ndarray
    probabilities: np.ndarray

    def take(self, rows: np.ndarray) -> Embedding:
        return Embedding(self.features[rows], self.probabilities[rows])

    def fused(self, fusion: str) -> np.ndarray:
        tracks, crops, width = self.features.shape
        if fusion == "mean":
            return self.features.mean(axis=1)
        return self.features.reshape(tracks, crops * width)


@dataclass(frozen=True)
class Classifier:
    """Classifies embeddings into the `known` classes, by a `fitted` model or else the network."""

    known: np.ndarray
    fusion: str
    fitted: Svm | Trees | None

    def probabilities(self, embedding: Embedding) -> np.ndarray:
        """Return (track, class) in the order of `CLASSES`. A class never seen has probability 0."""
        result = np.zeros((len(embedding.features), len(CLASSES)))
        if self.fitted is None:
            result[:, self.known] = embedding.probabilities.mean(axis=1)[:, self.known]
        elif len(result):
            result[:, self.known] = self.fitted.probabilities(embedding.fused(self.fusion))
        return result / result.sum(axis=1, keepdims=True)

    def save(self, folder: Path) -> None:
        if isinstance(self.fitted, Svm):
            arrays = {k: np.asarray(v, order="C") for k, v in self.fitted._asdict().items()}
            (folder / FILES["svm"]).write_bytes(save(arrays))
        elif self.fitted is not None:
            self.fitted.save(folder / FILES["xgboost"])

    @classmethod
    def load(cls, folder: Path, kind: str, known: np.ndarray, fusion: str) -> Classifier:
        if kind == "svm":
            return cls(known, fusion, Svm(**load_file(folder / FILES[kind])))
        return cls(known, fusion, Trees.load(folder / FILES[kind]) if kind in FILES else None)


def require_fittable(classes: np.ndarray, folds: list[np.ndarray], config: TrainConfig) -> None:
    """Check before the costly fine-tuning that every fold has enough tracks to resample."""
    if config.classifier != "network":
        for kept in [classes[~fold] for fold in folds if config.search] + [classes]:
            require_neighbours(kept, config)


def fit_classifier(
    embedding: Embedding,
    classes: np.ndarray,
    folds: list[np.ndarray],
    config: TrainConfig,
    pool: Executor,
    seed: int,
) -> tuple[Classifier, dict[str, Any]]:
    """Return the classifier, and what its search chose and its resampler did."""
    known = np.unique(classes)
    if config.classifier == "network":
        return Classifier(known, config.fusion, None), {}
    features, candidates = embedding.fused(config.fusion), CANDIDATES[config.classifier]

    def predict_fold(fold: np.ndarray) -> list[np.ndarray]:
        models, _ = _fit(features[~fold], classes[~fold], candidates, config, seed)
        return [known[m.probabilities(features[fold]).argmax(axis=1)] for m in models]

    best = candidates[0]
    if config.search and folds:
        from sklearn.metrics import f1_score

        truth = np.concatenate([classes[fold] for fold in folds])
        predictions = np.hstack(list(pool.map(predict_fold, folds)))
        best = candidates[np.argmax([f1_score(truth, p, average="macro") for p in predictions])]
    (fitted,), resampled = _fit(features, classes, [best], config, seed)
    require_effect(classes, resampled, config)
    counts = {"before": class_counts(classes), "after": class_counts(resampled)}
    return Classifier(known, config.fusion, fitted), {"parameters": best, "resampling": counts}


def _fit(
    features: np.ndarray,
    classes: np.ndarray,
    candidates: list[dict[str, float]],
    config: TrainConfig,
    seed: int,
) -> tuple[list[Svm] | list[Trees], np.ndarray]:
    """Scale, resample and fit on these tracks alone. Also returns the resampled classes."""
    if config.classifier == "svm":
        low, span = min_max(features)
        scaled, classes = resample((features - low) / span, classes, config, seed)
        return fit_svms(scaled, classes, (low, span), candidates), classes
    features, classes = resample(features, classes, config, seed)
    weights = len(classes) / np.bincount(classes)[classes] / len(np.unique(classes))
    settings = [{**BOOSTING, **candidate, "seed": seed} for candidate in candidates]
    return Trees.fit(features, classes, weights, settings, TREES), classes
