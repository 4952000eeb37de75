"""Fit the thesis's model on some of the labelled tracks."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.learning.card import ModelCard
from fusiontool.hotspot.learning.device import Compute
from fusiontool.hotspot.learning.examples import Examples
from fusiontool.hotspot.learning.inference import FrozenLayers, as_images
from fusiontool.hotspot.learning.published.classifier import (
    Classifier,
    Embedding,
    fit_classifier,
    require_fittable,
)
from fusiontool.hotspot.learning.published.crops import JITTERS, TrackCrops, track_crops
from fusiontool.hotspot.learning.published.finetune import fine_tune
from fusiontool.hotspot.learning.published.model import PublishedModel, embedding, square_batches
from fusiontool.hotspot.learning.published.network import Network
from fusiontool.runtime.fingerprints import short_name
from fusiontool.runtime.parallel import thread_pool
from fusiontool.runtime.progress import progress
from fusiontool.runtime.seeds import random_stream


class PublishedTrainer:
    """Keeps the frozen layers' output for all tracks, which no fit changes."""

    def __init__(
        self,
        examples: Examples,
        config: HotspotConfig,
        weights: Path,
        compute: Compute,
        checkpoints: Path,
    ) -> None:
        self._examples, self._config = examples, config
        self._weights, self._compute, self._checkpoints = weights, compute, checkpoints

    def fit(self, rows: np.ndarray) -> tuple[PublishedModel, dict[str, Any]]:
        folds = self._folds(rows)
        network, losses = self.tune(rows)
        classifier, notes = self._classifier(self.embed(network, rows), rows, folds)
        settings = self._config.train
        card = ModelCard.of(
            self._config,
            self._examples.videos_of(rows),
            self._examples.classes[rows],
            **settings.model_dump(include={"crop_size", "classifier", "fusion"}),
        )
        return PublishedModel(card, network, classifier, self._compute), {"losses": losses, **notes}

    def probabilities(self, model: PublishedModel, rows: np.ndarray) -> np.ndarray:
        if not len(rows):
            return np.zeros((0, len(CLASSES)))
        return model.classifier.probabilities(self.embed(model.network, rows))

    def deliver(self, model: PublishedModel, rows: np.ndarray) -> PublishedModel:
        return model

    def network_outputs(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Fine-tune on `rows`, and return the `Embedding` of all tracks for a sweep to keep."""
        return self.embed(self.tune(rows)[0], np.arange(len(self._examples.tracks)))._asdict()

    def fit_classifier(
        self, rows: np.ndarray, outputs: dict[str, np.ndarray]
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Fit on some `rows` of `network_outputs`. Returns all tracks' probabilities, and notes."""
        embedded = Embedding(**outputs)
        classifier, notes = self._classifier(embedded.take(rows), rows, self._folds(rows))
        return classifier.probabilities(embedded), notes

    def _folds(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return the search's folds, and refuse tracks on which no classifier could be fitted."""
        folds = self._examples.folds(rows, self._config.seed)
        require_fittable(self._examples.classes[rows], folds, self._config.train)
        return folds

    def _classifier(
        self, embedded: Embedding, rows: np.ndarray, folds: list[np.ndarray]
    ) -> tuple[Classifier, dict[str, Any]]:
        config, classes = self._config, self._examples.classes[rows]
        seed = int(random_stream(config.seed, "classifier").integers(2**31))
        with thread_pool(config.jobs) as pool:
            return fit_classifier(embedded, classes, folds, config.train, pool, seed)

    def tune(self, rows: np.ndarray) -> tuple[Network, list[float]]:
        """Return the fine-tuned network and each epoch's loss."""
        settings, rng = self._config.train, random_stream(self._config.seed, "train")
        network = Network.pretrained(self._weights, seed=int(rng.integers(2**31)))

        def cached(batch: np.ndarray) -> torch.Tensor:
            return self._trunk_outputs[rows[batch]].flatten(0, 1)

        def jittered(batch: np.ndarray) -> torch.Tensor:
            size, jitter = settings.crop_size, JITTERS[settings.augmentation]
            squares = [self._crops[row].jittered(size, jitter, rng) for row in rows[batch]]
            return self._trunk(as_images(np.array(squares)), keep_on_device=True)

        inputs = cached if settings.augmentation == "none" else jittered
        classes = self._examples.classes[rows]
        checkpoint = self._checkpoints / f"{short_name(rows.tolist())}.epoch"
        losses = fine_tune(network, inputs, classes, settings, self._compute, rng, checkpoint)
        return network, losses

    def embed(self, network: Network, rows: np.ndarray) -> Embedding:
        tail = FrozenLayers(network.last_block, network.features, compute=self._compute)
        outputs, batches = self._trunk_outputs, torch.from_numpy(rows).split(64)
        features = torch.cat([tail(outputs[batch].flatten(0, 1)) for batch in batches])
        return embedding(network, features.float().unflatten(0, (len(rows), -1)).numpy())

    @cached_property
    def _trunk(self) -> FrozenLayers:
        return FrozenLayers(Network.pretrained(self._weights, 0).trunk, compute=self._compute)

    @cached_property
    def _crops(self) -> list[TrackCrops]:
        return list(track_crops(self._examples.videos))

    @cached_property
    def _trunk_outputs(self) -> torch.Tensor:
        """The frozen layers' output for all tracks, as (track, crop, channel, row, column)."""
        outputs, done, count = torch.empty(0), 0, len(self._examples.tracks)
        crops = track_crops(self._examples.videos)
        with progress("Running the frozen layers", count) as advance:
            for squares in square_batches(crops, self._config.train.crop_size):
                batch = self._trunk(as_images(squares)).unflatten(0, squares.shape[:2])
                if not done:
                    # Channels last, as the layers make and take them.
                    shape = (count, *batch.movedim(2, -1).shape[1:])
                    outputs = batch.new_empty(shape).movedim(-1, 2)
                outputs[done : done + len(batch)] = batch
                done += len(batch)
                advance(len(batch))
        return outputs
