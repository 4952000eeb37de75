"""The thesis's ResNet50: a frozen trunk, then a last block and a 128-feature head to train."""

from pathlib import Path

import torch
from torch import nn
from torchvision.models import resnet50

from fusiontool.hotspot.classes import CLASSES
from fusiontool.hotspot.learning.weights import load_weights, pretrained_resnet

FEATURES = 128


class Network(nn.Module):
    """ResNet50 in parts: `features(last_block(trunk(images)))`, which `head` turns into logits."""

    def __init__(self, resnet: nn.Module) -> None:
        super().__init__()
        *trunk, layer4, pool, _ = resnet.children()
        self.trunk = nn.Sequential(*trunk).requires_grad_(False)
        self.last_block = nn.Sequential(layer4, pool, nn.Flatten())
        self.features = nn.Linear(2048, FEATURES)
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(FEATURES, len(CLASSES)))

    @classmethod
    def pretrained(cls, weights: Path, seed: int) -> Network:
        """ImageNet's convolutions under a new, random head."""
        resnet = pretrained_resnet(weights)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            return cls(resnet)

    @classmethod
    def trained(cls, weights: Path) -> Network:
        with torch.device("meta"):
            network = cls(resnet50())
        load_weights(network, weights)
        return network
