"""ResNet50 features and fine-tuning, against torchvision's network run eagerly in float32."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.rows import Row, against
from benchmarks.timing import best_times
from fusiontool.hotspot.config import TrainConfig
from fusiontool.hotspot.learning.device import choose_compute
from fusiontool.hotspot.learning.hub import locate_weights
from fusiontool.hotspot.learning.inference import FrozenLayers, as_images
from fusiontool.hotspot.learning.published.crops import JITTERS, TrackCrops
from fusiontool.hotspot.learning.published.finetune import MOMENTUM, fine_tune
from fusiontool.hotspot.learning.published.network import Network
from fusiontool.hotspot.tracking.crops import Patch

TITLE = "The network"
CROPS = 80
TRACKS = 42
BATCH_SIZES = (1, 2, 4, 8, 16)


def measure(_: Path) -> Iterator[Row]:
    yield from _features()
    yield from _fine_tuning()


def _features() -> Iterator[Row]:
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
    yield against(f"ResNet50 features of {CROPS} crops", ours, name, min(peers), target)


def _fine_tuning() -> Iterator[Row]:
    """An epoch in steps of 7 tracks of 5 crops. All cut their crops from the same patches."""
    compute, rng = choose_compute("cpu", None), np.random.default_rng(0)
    config, classes = TrainConfig(epochs=1), np.arange(TRACKS) % 3
    pixels = rng.integers(500, 3000, (TRACKS, config.crops, 128, 128), np.uint16)
    tracks = [TrackCrops([Patch(0, 0, 0, (32, 32, 96, 96), p) for p in ps], 4095) for ps in pixels]
    network, plain = (Network.pretrained(locate_weights(None), seed=0) for _ in range(2))
    trunk = FrozenLayers(network.trunk, compute=compute)

    def images(batch: np.ndarray) -> torch.Tensor:
        return as_images(np.array([tracks[k].jittered(224, JITTERS["RD5"], rng) for k in batch]))

    def eager() -> None:
        model = torch.nn.Sequential(*plain.children()).train()
        plain.trunk.eval()
        trained = [weights for weights in model.parameters() if weights.requires_grad]
        optimiser = torch.optim.SGD(trained, config.learning_rate, MOMENTUM)
        for batch in rng.permutation(TRACKS).reshape(-1, config.batch_tracks):
            logits = model(images(batch).contiguous()).unflatten(0, (len(batch), -1)).mean(dim=1)
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(logits, torch.tensor(classes[batch])).backward()
            optimiser.step()

    cache = trunk(images(np.arange(TRACKS))).unflatten(0, (TRACKS, -1))
    epoch = partial(fine_tune, network, classes=classes, config=config, compute=compute, rng=rng)
    augmented, cached, peer = best_times(
        partial(epoch, lambda batch: trunk(images(batch))),
        partial(epoch, lambda batch: cache[batch].flatten(0, 1)),
        eager,
        rounds=2,
    )
    is_fast = compute.dtype == torch.bfloat16
    job = f"Fine-tuning epoch of {TRACKS} tracks"
    yield against(f"{job}, augmented", augmented, "eager float32", peer, 3 if is_fast else 1)
    yield against(f"{job}, cached", cached, "eager float32", peer, 7 if is_fast else 1)
