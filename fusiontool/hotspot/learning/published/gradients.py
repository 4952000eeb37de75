"""Backpropagate so that the result does not depend on the number of CPUs.

torch sums over a batch in one piece per thread, and so rounds differently for each number of them.
That concerns batch norm and the gradients of a convolution's weights. Here each such sum gets one
thread, and the convolutions share the CPUs instead.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn
from torch.nn.grad import conv2d_weight


@contextmanager
def repeatable_backward(
    layers: nn.Module, device: torch.device
) -> Iterator[Callable[[Tensor], Any]]:
    """Yield a replacement for `loss.backward()` whose result is the same on any number of CPUs."""
    if device.type != "cpu":
        yield Tensor.backward
        return
    cpus, waiting = torch.get_num_threads(), list[tuple[nn.Conv2d, Tensor, Tensor]]()
    openmp = ThreadpoolController().select(user_api="openmp").lib_controllers

    def use_threads(count: int) -> None:
        # Unlike torch's own switch, this is quick and holds for the calling thread alone.
        torch.get_num_threads()
        for library in openmp:
            library.set_num_threads(count)

    def after_norm(_: nn.Module, _inputs: tuple[Tensor], output: Any) -> None:
        use_threads(cpus)
        output.grad_fn.register_prehook(lambda _: use_threads(1))
        output.grad_fn.register_hook(lambda *_: use_threads(cpus))

    def after_convolution(layer: nn.Conv2d, inputs: tuple[Tensor], output: Tensor) -> None:
        seen = inputs[0].detach()
        output.requires_grad_().register_hook(lambda grad: waiting.append((layer, seen, grad)))

    def backward(loss: Tensor) -> None:
        loss.backward()
        waiting.sort(key=lambda job: -job[0].weight.numel() * job[2][0, 0].numel())
        list(pool.map(_weight_gradient, *zip(*waiting, strict=True)))
        waiting.clear()

    with (
        ThreadPoolExecutor(cpus, initializer=use_threads, initargs=(1,)) as pool,
        ExitStack() as undo,
    ):
        undo.callback(use_threads, cpus)
        for layer in layers.modules():
            if isinstance(layer, nn.BatchNorm2d):
                undo.enter_context(layer.register_forward_pre_hook(lambda *_: use_threads(1)))
                undo.enter_context(layer.register_forward_hook(after_norm))
            elif isinstance(layer, nn.Conv2d):
                undo.callback(layer.requires_grad_)
                layer.requires_grad_(False)
                undo.enter_context(layer.register_forward_hook(after_convolution))
        yield backward


def _weight_gradient(layer: nn.Conv2d, inputs: Tensor, grad: Tensor) -> None:
    weight, geometry = layer.weight, (layer.stride, layer.padding)
    gradient = conv2d_weight(inputs.to(grad.dtype), weight.shape, grad, *geometry)
    weight.grad = torch.empty_like(weight).copy_(gradient)
