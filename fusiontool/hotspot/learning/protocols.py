"""What the stages need from a method."""

from pathlib import Path
from typing import Any, Protocol

import numpy as np

from fusiontool.hotspot.learning.card import ModelCard
from fusiontool.hotspot.tracking.store import VideoTracks


class Model(Protocol):
    """Its class also has `load(folder, card, compute)`."""

    @property
    def card(self) -> ModelCard: ...

    def probabilities(self, video: VideoTracks) -> np.ndarray:
        """Return (track, class) for all of a video's tracks, in the order of `CLASSES`."""

    def save(self, folder: Path) -> None: ...


class Trainer(Protocol):
    """Fits models on parts of the examples, and works out only once what they all share."""

    def fit(self, rows: np.ndarray) -> tuple[Any, dict[str, Any]]:
        """Return a model of these tracks alone, and notes on the fit for `metrics.json`."""

    def probabilities(self, model: Any, rows: np.ndarray) -> np.ndarray: ...

    def deliver(self, model: Any, rows: np.ndarray) -> Model:
        """Complete the model that was fitted on `rows` with what scoring did not need."""
