"""Run ResNet layers fast: batch norm folded in, channels last, reduced precision."""

from copy import deepcopy
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from fusiontool.hotspot.learning.device import Compute

# Input values per batch. Larger batches fall out of the CPU's cache.
VALUES_PER_BATCH = {"cpu": 8 * 3 * 224**2, "cuda": 256 * 3 * 224**2}


def as_images(crops: np.ndarray) -> Tensor:
    """Grey crops (..., row, column) as the colour images that the network expects."""
    return torch.from_numpy(crops).reshape(-1, 1, *crops.shape[-2:]).expand(-1, 3, -1, -1)


class FrozenLayers:
    """A copy of some layers that can no longer be trained, and takes any number of inputs."""

    def __init__(self, *layers: nn.Module, compute: Compute) -> None:
        module = deepcopy(nn.Sequential(*layers)).eval()
        for parent in list(module.modules()):
            _fold_batch_norms(parent)
        for layer in module.modules() if compute.device.type == "cpu" else ():
            # On one thread, torch runs an undilated 1 x 1 kernel through other code, which rounds
            # differently. Dilating it changes nothing else.
            if isinstance(layer, nn.Conv2d) and layer.kernel_size == (1, 1):
                layer.dilation = (2, 2)
        module.requires_grad_(False).to(*compute, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._module, self._compute = module, compute

    @torch.no_grad()
    def __call__(self, inputs: Tensor, keep_on_device: bool = False) -> Tensor:
        """Return the outputs for `inputs` (n, channel, row, column), by default on the CPU."""
        device, dtype = self._compute
        outputs = []
        for batch in inputs.split(-(-VALUES_PER_BATCH[device.type] // inputs[0].numel())):
            batch = batch.to(device, dtype).contiguous(memory_format=torch.channels_last)
            outputs.append(self._module(batch).to(device if keep_on_device else "cpu"))
        return torch.cat(outputs)


def _fold_batch_norms(parent: nn.Module) -> None:
    for (name, layer), (next_name, norm) in pairwise(list(parent.named_children())):
        if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            setattr(parent, name, fuse_conv_bn_eval(layer, norm))
            setattr(parent, next_name, nn.Identity())
