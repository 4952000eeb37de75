"""Fine-tune the last block and the head as the thesis does (section 7.1.3)."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn

from fusiontool.hotspot.config import TrainConfig
from fusiontool.hotspot.learning.device import Compute
from fusiontool.hotspot.learning.published.checkpoint import TrainingState
from fusiontool.hotspot.learning.published.gradients import repeatable_backward
from fusiontool.hotspot.learning.published.network import Network
from fusiontool.runtime.errors import FusiontoolError
from fusiontool.runtime.progress import log, progress

MOMENTUM = 0.9


def fine_tune(
    network: Network,
    trunk_outputs: Callable[[np.ndarray], torch.Tensor],
    classes: np.ndarray,
    config: TrainConfig,
    compute: Compute,
    rng: np.random.Generator,
    checkpoint: Path | None = None,
) -> list[float]:
    """Train in place and return each epoch's mean loss.

    `trunk_outputs` gives the frozen layers' output (crop, channel, row, column) for some tracks,
    one after the other. The loss is the cross-entropy of a track's mean logits. Training goes on
    from the `checkpoint`, and leaves one after each epoch.
    """
    device, dtype = compute
    tail = nn.Sequential(network.last_block, network.features, network.head)
    tail.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = torch.optim.SGD(tail.parameters(), config.learning_rate, MOMENTUM, fused=True)
    tracks, targets = balanced(classes), torch.tensor(classes, device=device)
    steps, state = -(-len(tracks) // config.batch_tracks), TrainingState(tail, optimiser, rng)
    losses = state.load(checkpoint) if checkpoint and checkpoint.exists() else []
    if losses:
        log.info("Resuming after epoch %d", len(losses))
    with (
        progress("Fine-tuning", (config.epochs - len(losses)) * steps) as advance,
        repeatable_backward(tail, device) as backward,
    ):
        while len(losses) < config.epochs:
            total = 0.0
            for batch in np.array_split(rng.permutation(tracks), steps):
                inputs = trunk_outputs(batch).to(device)
                with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
                    logits = tail(inputs.contiguous(memory_format=torch.channels_last))
                per_track = logits.float().unflatten(0, (len(batch), -1)).mean(dim=1)
                loss = nn.functional.cross_entropy(per_track, targets[batch])
                optimiser.zero_grad()
                backward(loss)
                optimiser.step()
                total += loss.item()
                advance(1)
            if not np.isfinite(total):
                raise FusiontoolError("Fine-tuning diverged. Lower train.learning_rate.")
            losses.append(total / steps)
            if checkpoint:
                state.save(checkpoint, losses)
    optimiser.zero_grad()
    tail.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    return losses


def balanced(classes: np.ndarray) -> np.ndarray:
    """Track indices in which each class is repeated up to the size of the largest."""
    members = [np.flatnonzero(classes == label) for label in np.unique(classes)]
    return np.concatenate([np.resize(indices, max(map(len, members))) for indices in members])
