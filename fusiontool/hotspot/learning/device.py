"""Where the network runs, and in which precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch

from fusiontool.runtime.errors import InputError
from fusiontool.runtime.parallel import cpu_budget


class Compute(NamedTuple):
    device: torch.device
    dtype: torch.dtype


def choose_compute(device: str, jobs: int | None) -> Compute:
    """Resolve `auto`, limit torch's threads, and take bfloat16 where the hardware has it."""
    torch.set_num_threads(cpu_budget(jobs))
    has_cuda = device != "cpu" and torch.cuda.is_available()
    if device == "cuda" and not has_cuda:
        raise InputError("'device' is cuda, but torch finds no CUDA GPU. Use auto or cpu.")
    if has_cuda:
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        # Emulated bfloat16 is slower than float32.
        has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16", False)
    dtype = torch.bfloat16 if has_bfloat16 else torch.float32
    return Compute(torch.device("cuda" if has_cuda else "cpu"), dtype)


@contextmanager
def torch_on_one_thread() -> Iterator[None]:
    """Keep torch to one thread, for small steps at which threads would mostly wait."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
