"""ResNet50 features, against torchvision's network run eagerly in float32."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from benchmarks.timing import Comparison, best_times
from fusiontool.hotspot.learning.device import choose_compute
from fusiontool.hotspot.learning.inference import FrozenLayers
from fusiontool.hotspot.learning.network import Network, as_images
from fusiontool.hotspot.learning.weights import locate_weights

CROPS = 80
BATCH_SIZES = (1, 2, 4, 8, 16)


def compare() -> Iterator[Comparison]:
    compute = choose_compute("cpu", None)
    network = Network.pretrained(locate_weights(None), seed=0).eval()
    layers = (network.trunk, network.last_block, network.features)
    images = as_images(np.random.default_rng(0).random((CROPS, 224, 224), dtype=np.float32))

    @torch.inference_mode()
    def eager(size: int) -> None:
        for batch in images.contiguous().split(size):
            torch.nn.Sequential(*layers)(batch)

    fast = partial(FrozenLayers(*layers, compute=compute), images)
    ours, *peers = best_times(fast, *(partial(eager, size) for size in BATCH_SIZES), rounds=2)
    name = f"eager float32, batches of {BATCH_SIZES[np.argmin(peers)]}"
    target = 2.5 if compute.dtype == torch.bfloat16 else 1
    yield Comparison(f"ResNet50 features of {CROPS} crops", ours, name, min(peers), target)
