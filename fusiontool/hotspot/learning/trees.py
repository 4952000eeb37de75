"""Gradient-boosted trees for two or three classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xgboost

# The data are small, so the CPU budget is better spent on several fits at once.
THREADS = 1
TREES_FILE = "classifier.json"


@dataclass(frozen=True)
class Trees:
    booster: xgboost.Booster

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        classes: np.ndarray,
        weights: np.ndarray,
        settings: Sequence[dict[str, Any]],
        rounds: int,
    ) -> list[Trees]:
        """Fit a model for each of `settings`. Its outputs are the classes present, in order."""
        # XGBoost needs classes numbered without gaps, also when a video set has no anomalies.
        present, dense = np.unique(classes, return_inverse=True)
        data = xgboost.DMatrix(features, dense, weight=weights, nthread=THREADS)
        task = {"objective": "multi:softprob", "num_class": len(present), "nthread": THREADS}
        return [cls(xgboost.train({**each, **task}, data, rounds)) for each in settings]

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        return self.booster.inplace_predict(features, validate_features=False)

    def save(self, path: Path) -> None:
        self.booster.save_model(path)

    @classmethod
    def load(cls, path: Path) -> Trees:
        return cls(xgboost.Booster({"nthread": THREADS}, model_file=path))
