"""The thesis's ResNet50: a frozen trunk, then a last block and a 128-feature head to train."""

from pathlib import Path

import numpy as np
import torch
from torch import nn
from torchvision.models import resnet50

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.learning.weights import read_tensors
from fusiontool.runtime.errors import InputError

FEATURES = 128


class Network(nn.Module):
    """`features(last_block(trunk(images)))` are the features; `head` turns them into logits."""

    def __init__(self, resnet: nn.Module) -> None:
        super().__init__()
        *trunk, layer4, pool, _ = resnet.children()
        self.trunk = nn.Sequential(*trunk).requires_grad_(False)
        self.last_block = nn.Sequential(layer4, pool, nn.Flatten())
        self.features = nn.Linear(2048, FEATURES)
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(FEATURES, len(CLASSES)))

    @classmethod
    def pretrained(cls, weights: Path, seed: int) -> "Network":
        """ImageNet's convolutions under a new, random head."""
        with torch.device("meta"):
            resnet = resnet50()
        _load(resnet, weights)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            return cls(resnet)

    @classmethod
    def trained(cls, weights: Path) -> "Network":
        with torch.device("meta"):
            network = cls(resnet50())
        _load(network, weights)
        return network


def _load(module: nn.Module, weights: Path) -> None:
    tensors = read_tensors(weights)
    try:
        module.load_state_dict(tensors, assign=True)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"{weights} does not hold the weights of this ResNet50.") from error


def as_images(crops: np.ndarray) -> torch.Tensor:
    """Grey crops (..., row, column) as the colour images that the network expects."""
    return torch.from_numpy(crops).reshape(-1, 1, *crops.shape[-2:]).expand(-1, 3, -1, -1)
