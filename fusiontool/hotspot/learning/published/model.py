"""A trained network and its classifier, as they are stored and applied."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.learning.card import ModelCard
from fusiontool.hotspot.learning.device import Compute
from fusiontool.hotspot.learning.inference import FrozenLayers, as_images
from fusiontool.hotspot.learning.published.classifier import Classifier, Embedding
from fusiontool.hotspot.learning.published.crops import TrackCrops, track_crops
from fusiontool.hotspot.learning.published.network import Network
from fusiontool.hotspot.learning.weights import NETWORK_FILE, save_weights
from fusiontool.hotspot.tracking.store import VideoTracks

TRACKS_PER_BATCH = 8


@dataclass(frozen=True)
class PublishedModel:
    card: ModelCard
    network: Network
    classifier: Classifier
    compute: Compute

    def probabilities(self, video: VideoTracks) -> np.ndarray:
        batches = square_batches(track_crops([video]), self.card.crop_size)
        results = (self.classify(self.features(squares)) for squares in batches)
        return np.concatenate([np.zeros((0, len(CLASSES))), *results])

    def features(self, squares: np.ndarray) -> np.ndarray:
        """From squares (..., row, column) to the network's features (..., feature)."""
        return self._extractor(as_images(squares)).float().numpy().reshape(*squares.shape[:-2], -1)

    def classify(self, features: np.ndarray) -> np.ndarray:
        """From features (track, crop, feature) to probabilities (track, class)."""
        return self.classifier.probabilities(embedding(self.network, features))

    @cached_property
    def _extractor(self) -> FrozenLayers:
        layers = (self.network.trunk, self.network.last_block, self.network.features)
        return FrozenLayers(*layers, compute=self.compute)

    def save(self, folder: Path) -> None:
        self.card.write(folder)
        save_weights(self.network, folder / NETWORK_FILE)
        self.classifier.save(folder)

    @classmethod
    def load(cls, folder: Path, card: ModelCard, compute: Compute) -> PublishedModel:
        classifier = Classifier.load(folder, card.classifier, card.known, card.fusion)
        return cls(card, Network.trained(folder / NETWORK_FILE), classifier, compute)


@torch.no_grad()
def embedding(network: Network, features: np.ndarray) -> Embedding:
    return Embedding(features, network.head(torch.from_numpy(features)).softmax(dim=-1).numpy())


def square_batches(tracks: Iterable[TrackCrops], size: int) -> Iterator[np.ndarray]:
    """Yield (track, crop, row, column), holding only a few tracks' crops at a time."""
    remaining = iter(tracks)
    while batch := list(islice(remaining, TRACKS_PER_BATCH)):
        yield np.array([track.squares(size) for track in batch])
