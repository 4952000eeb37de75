"""All that fine-tuning needs to go on after an epoch as if it had never stopped."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import nn

from fusiontool.runtime.outputs import atomic


class TrainingState(NamedTuple):
    layers: nn.Module
    optimiser: torch.optim.SGD
    rng: np.random.Generator

    def save(self, path: Path, losses: list[float]) -> None:
        tensors = dict(self.layers.state_dict())
        for name, weights in self.layers.named_parameters():
            tensors[f"momentum/{name}"] = self.optimiser.state[weights]["momentum_buffer"]
        notes = {"losses": losses, "rng": self.rng.bit_generator.state}
        metadata = {"notes": json.dumps(notes, default=lambda array: array.tolist())}
        with atomic(path) as draft:
            draft.write_bytes(save({k: v.contiguous() for k, v in tensors.items()}, metadata))

    def load(self, path: Path) -> list[float]:
        """Return the losses of the epochs so far."""
        tensors = load_file(path)
        for name, weights in self.layers.named_parameters():
            # The fused step needs the momentum laid out in memory as the weights are.
            momentum = torch.empty_like(weights).copy_(tensors.pop(f"momentum/{name}"))
            self.optimiser.state[weights]["momentum_buffer"] = momentum
        self.layers.load_state_dict(tensors)
        with safe_open(path, "pt") as file:
            notes = json.loads(file.metadata()["notes"])
        self.rng.bit_generator.state = notes["rng"]
        return notes["losses"]
