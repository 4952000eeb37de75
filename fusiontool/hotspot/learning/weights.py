"""ResNet50's ImageNet weights, from a file or from Hugging Face. There is no random fallback."""

import pickle
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn
from torchvision.models import resnet50

from fusiontool.runtime.errors import InputError

# torchvision's first ImageNet weights. Later recipes lose more accuracy in bfloat16.
REPOSITORY, FILE_NAME = "timm/resnet50.tv_in1k", "model.safetensors"
NETWORK_FILE = "network.safetensors"


def locate_weights(configured: Path | None) -> Path:
    """Return the configured file, or else the hub's, which is downloaded only once."""
    if configured is not None:
        if not configured.is_file():
            raise InputError(f"train.weights: no file found at {configured}.")
        return configured
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(REPOSITORY, FILE_NAME), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(REPOSITORY, FILE_NAME))
    except Exception as error:  # The hub passes on the errors of whichever HTTP client it uses.
        raise InputError(
            f"Cannot download the ResNet50 weights ({type(error).__name__}). On a machine with "
            f"network access run `hf download {REPOSITORY} {FILE_NAME}`, or set train.weights "
            "to a copy of that file."
        ) from error


def read_tensors(path: Path) -> dict[str, torch.Tensor]:
    """Read safetensors, or the tensors of a torchvision `.pth` file without running its code."""
    try:
        if path.suffix in (".pth", ".pt"):
            return torch.load(path, map_location="cpu", weights_only=True)
        return load_file(path)
    except (OSError, EOFError, RuntimeError, SafetensorError, pickle.UnpicklingError) as error:
        raise InputError(f"Cannot read network weights from {path}: {error}") from error


def load_weights(module: nn.Module, path: Path) -> None:
    """Fill a module that was built on the meta device."""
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
