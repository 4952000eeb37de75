"""The thesis's classifier: XGBoost on the concatenated network features of five crops."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import torch
import xgboost
from safetensors.torch import save

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.config import HotspotConfig
from fusiontool.hotspot.learning.device import Compute
from fusiontool.hotspot.learning.finetune import fine_tune
from fusiontool.hotspot.learning.inference import FrozenLayers
from fusiontool.hotspot.learning.network import Network, as_images
from fusiontool.hotspot.tracking.store import VideoTracks
from fusiontool.runtime.errors import InputError
from fusiontool.runtime.progress import progress
from fusiontool.runtime.seeds import random_stream

TREES = 100
BOOSTING = {"eta": 0.01, "max_depth": 4, "subsample": 0.6, "colsample_bytree": 0.3}
TRACKS_PER_BATCH = 8
NETWORK_FILE, CLASSIFIER_FILE, SETTINGS_FILE = (
    "network.safetensors",
    "classifier.json",
    "model.json",
)

Selection = Sequence[tuple[VideoTracks, Collection[int]]]
"""Videos, each with the numbers of some of its tracks."""


@dataclass(frozen=True)
class PublishedModel:
    """`classes` are those that training saw, in the order of the classifier's outputs."""

    network: Network
    booster: xgboost.Booster
    classes: list[str]
    crop_size: int
    compute: Compute

    @classmethod
    def train(
        cls,
        tracks: Selection,
        labels: Sequence[str],
        weights: Path,
        config: HotspotConfig,
        compute: Compute,
    ) -> tuple["PublishedModel", list[float]]:
        """Return the model and each epoch's loss. `labels` has one entry per selected track."""
        rng = random_stream(config.seed, "train")
        network = Network.pretrained(weights, seed=int(rng.integers(2**31)))
        trunk = FrozenLayers(network.trunk, compute=compute)
        cached = _apply(trunk, tracks, config.train.crop_size, "Running the frozen layers")
        indices = np.array([CLASSES.index(label) for label in labels])
        losses = fine_tune(network, cached, indices, config.train, compute, rng)
        tail = FrozenLayers(network.last_block, network.features, compute=compute)
        features = tail(cached.flatten(0, 1)).float().reshape(len(labels), -1).numpy()
        # XGBoost needs classes numbered without gaps, also when a video set has no anomalies.
        present, dense = np.unique(indices, return_inverse=True)
        booster = _boost(features, dense, seed=int(rng.integers(2**31)))
        classes = [CLASSES[index] for index in present]
        return cls(network, booster, classes, config.train.crop_size, compute), losses

    def probabilities(self, tracks: Selection) -> np.ndarray:
        """Return (track, class) in the order of `CLASSES`. A class never seen has probability 0."""
        result = np.zeros((_count(tracks), len(CLASSES)))
        if len(result):
            features = _apply(self._extractor, tracks, self.crop_size, "Classifying tracks")
            known = [CLASSES.index(name) for name in self.classes]
            self.booster.set_param({"nthread": torch.get_num_threads()})
            result[:, known] = self.booster.inplace_predict(features.flatten(1).float().numpy())
        return result

    @cached_property
    def _extractor(self) -> FrozenLayers:
        network = self.network
        return FrozenLayers(
            network.trunk, network.last_block, network.features, compute=self.compute
        )

    def save(self, folder: Path) -> None:
        # `save_file` would make the file private, and colleagues share models.
        (folder / NETWORK_FILE).write_bytes(save(self.network.state_dict()))
        self.booster.save_model(folder / CLASSIFIER_FILE)
        settings = {"method": "published", "classes": self.classes, "crop_size": self.crop_size}
        (folder / SETTINGS_FILE).write_text(json.dumps(settings, indent=2) + "\n")

    @classmethod
    def load(cls, folder: Path, compute: Compute) -> "PublishedModel":
        try:
            settings = json.loads((folder / SETTINGS_FILE).read_bytes())
            booster = xgboost.Booster(model_file=folder / CLASSIFIER_FILE)
        except (OSError, ValueError) as error:
            raise InputError(f"The model in {folder} is incomplete or damaged.") from error
        network = Network.trained(folder / NETWORK_FILE)
        return cls(network, booster, settings["classes"], settings["crop_size"], compute)


def _boost(features: np.ndarray, classes: np.ndarray, seed: int) -> xgboost.Booster:
    counts, threads = np.bincount(classes), torch.get_num_threads()
    weights = len(classes) / (len(counts) * counts[classes])
    data = xgboost.DMatrix(features, classes, weight=weights, nthread=threads)
    task = {"objective": "multi:softprob", "num_class": len(counts)}
    return xgboost.train({**BOOSTING, **task, "seed": seed, "nthread": threads}, data, TREES)


def _count(tracks: Selection) -> int:
    return sum(len(numbers) for _, numbers in tracks)


def _apply(layers: FrozenLayers, tracks: Selection, size: int, description: str) -> torch.Tensor:
    """Return the layers' output (track, crop, ...), holding only a batch of crops at a time."""
    outputs, done = torch.empty(0), 0
    with progress(description, _count(tracks)) as advance:
        for crops in _batches(_crops(tracks, size)):
            batch = layers(as_images(crops)).unflatten(0, crops.shape[:2])
            if not done:
                outputs = batch.new_empty((_count(tracks), *batch.shape[1:]))
            outputs[done : done + len(batch)] = batch
            done += len(batch)
            advance(len(batch))
    return outputs


def _crops(tracks: Selection, size: int) -> Iterator[np.ndarray]:
    for video, numbers in tracks:
        for patches in video.patches(numbers):
            yield np.array([patch.square(size) for patch in patches]) / np.float32(video.full_scale)


def _batches(crops: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    remaining = iter(crops)
    while batch := list(islice(remaining, TRACKS_PER_BATCH)):
        yield np.array(batch)
