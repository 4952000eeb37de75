"""What the stages need from a method."""

from pathlib import Path
from typing import Any, Protocol

import numpy as np

from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.learning.card import ModelCard
from fusiontool.hotspot.learning.device import Compute
from fusiontool.hotspot.learning.examples import Examples
from fusiontool.hotspot.learning.published.model import PublishedModel
from fusiontool.hotspot.learning.published.trainer import PublishedTrainer
from fusiontool.hotspot.learning.temporal.model import TemporalModel
from fusiontool.hotspot.learning.temporal.trainer import TemporalTrainer
from fusiontool.hotspot.tracking.store import VideoTracks


class Model(Protocol):
    @property
    def card(self) -> ModelCard: ...

    def probabilities(self, video: VideoTracks) -> np.ndarray:
        """Return (track, class) for all of a video's tracks, in the order of `CLASSES`."""

    def save(self, folder: Path) -> None: ...


class Trainer(Protocol):
    """Works out once what no label enters, so that each further fit is cheap."""

    def fit(self, rows: np.ndarray) -> tuple[Any, dict[str, Any]]:
        """Return a model of these tracks alone, and notes on the fit for `metrics.json`."""

    def probabilities(self, model: Any, rows: np.ndarray) -> np.ndarray: ...

    def deliver(self, model: Any, rows: np.ndarray) -> Model:
        """Complete the model that was fitted on `rows` with what scoring did not need."""


def make_trainer(
    examples: Examples, config: HotspotConfig, weights: Path, compute: Compute, checkpoints: Path
) -> Trainer:
    """`checkpoints` is a folder for these examples and settings alone."""
    if config.method == "temporal":
        return TemporalTrainer(examples, config, weights, compute)
    return PublishedTrainer(examples, config, weights, compute, checkpoints)


def load_model(folder: Path, card: ModelCard, compute: Compute) -> Model:
    model = TemporalModel if card.method == "temporal" else PublishedModel
    return model.load(folder, card, compute)
