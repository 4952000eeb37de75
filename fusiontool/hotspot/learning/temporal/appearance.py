"""What an event and its surroundings look like to ResNet50's first three stages, left frozen."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torchvision.models import resnet50

from fusiontool.hotspot.learning.device import Compute
from fusiontool.hotspot.learning.inference import FrozenLayers, as_images
from fusiontool.hotspot.learning.weights import load_weights, pretrained_resnet
from fusiontool.hotspot.tracking.crops import Patch, margin

FEATURES = 2 * 1024
IMAGENET_MEAN, IMAGENET_DEVIATION = 0.45, 0.225
# A look counts with the square of its peak over the noise, up to this ratio.
MOST_PEAK_OVER_NOISE = 40.0


class Backbone:
    def __init__(self, resnet: nn.Module, size: int, compute: Compute) -> None:
        *stages, _layer4, pool, _ = resnet.children()
        self.layers = nn.Sequential(*stages, pool, nn.Flatten())
        self._size, self._compute = size, compute
        self._frozen: FrozenLayers | None = None

    @property
    def is_fast(self) -> bool:
        """False for float32 on a CPU, which needs several times as long for a look."""
        return self._compute != (torch.device("cpu"), torch.float32)

    @classmethod
    def pretrained(cls, weights: Path, size: int, compute: Compute) -> Backbone:
        return cls(pretrained_resnet(weights), size, compute)

    @classmethod
    def stored(cls, weights: Path, size: int, compute: Compute) -> Backbone:
        with torch.device("meta"):
            backbone = cls(resnet50(), size, compute)
        load_weights(backbone.layers, weights)
        return backbone

    def __call__(self, patches: Sequence[Patch], earlier: Sequence[int]) -> np.ndarray:
        """Return the CNN's features (patch, feature). `earlier` counts each track's past looks.

        Each look is turned a quarter further, so that their mean depends little on direction.
        """
        if not patches:
            return np.zeros((0, FEATURES), np.float32)
        self._frozen = self._frozen or FrozenLayers(self.layers, compute=self._compute)
        turned = zip(patches, earlier, strict=True)
        images = np.array([np.rot90(views(p, self._size), turns, (1, 2)) for p, turns in turned])
        features = self._frozen(as_images((images - IMAGENET_MEAN) / IMAGENET_DEVIATION))
        return features.float().sqrt().numpy().reshape(len(patches), FEATURES)


def views(patch: Patch, size: int) -> np.ndarray:
    """Crop the event and its surroundings, scaled from 0 on the wall to 1 at the event's top."""
    close = patch.square(size, 1 + max(0.25, 4 / patch.side))
    wide = patch.square(size, 1 + 2 * margin(patch.side) / patch.side)
    wall = np.partition(wide, wide.size // 5, axis=None)[wide.size // 5]
    top = np.partition(close, -8, axis=None)[-8]
    return np.clip((np.array([close, wide]) - wall) / max(top - wall, np.float32(1e-20)), -0.5, 1.5)


class Impression(NamedTuple):
    """The weighted mean of a track's looks so far."""

    features: np.ndarray = np.zeros(FEATURES, np.float32)
    weight: float = 0.0
    looks: int = 0

    def after(self, features: np.ndarray, peak_over_noise: float) -> Impression:
        weight = min(float(peak_over_noise), MOST_PEAK_OVER_NOISE) ** 2
        # As many clear looks as a track gets in its first 256 frames; beyond, old ones fade.
        total = min(self.weight + weight, 8 * MOST_PEAK_OVER_NOISE**2)
        mean = self.features + weight / total * (features - self.features)
        return Impression(mean, total, self.looks + 1)
