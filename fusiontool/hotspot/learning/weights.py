"""Read and write a network's weights. A missing file is an error, never a random start."""

import pickle
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn
from torchvision.models import resnet50

from fusiontool.runtime.errors import InputError

NETWORK_FILE = "network.safetensors"


def read_tensors(path: Path) -> dict[str, torch.Tensor]:
    """Read safetensors, or the tensors of a torchvision `.pth` file without running its code."""
    try:
        if path.suffix in (".pth", ".pt"):
            return torch.load(path, map_location="cpu", weights_only=True)
        return load_file(path)
    except (OSError, EOFError, RuntimeError, SafetensorError, pickle.UnpicklingError) as error:
        raise InputError(f"Cannot read network weights from {path}: {error}") from error


def load_weights(module: nn.Module, path: Path) -> None:
    """Load the weights at `path` into a module that was built on the meta device."""
    tensors = read_tensors(path)
    try:
        module.load_state_dict(tensors, assign=True)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"{path} does not hold the weights of this ResNet50.") from error


def save_weights(module: nn.Module, path: Path) -> None:
    # `save_file` would make the file private, and colleagues share models.
    path.write_bytes(save(module.state_dict()))


def pretrained_resnet(weights: Path) -> nn.Module:
    with torch.device("meta"):
        resnet = resnet50()
    load_weights(resnet, weights)
    return resnet
