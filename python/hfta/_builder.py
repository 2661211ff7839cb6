"""Calls the user's function so that each trial gets a module of its own."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from hfta import _core
from hfta._task import weights_of
from hfta._watch import seeded_generators


def _memory_of(module: nn.Module) -> set[int]:
    return {tensor.data_ptr() for tensor in [*module.parameters(), *module.buffers()] if tensor.numel()}


class Builder:
    """A function may hand out a part that it made before, such as a pretrained base. Training must not change that.

    So such a module is copied, but for its frozen parameters, which all trials then share.
    """

    def __init__(self, build: Callable[..., nn.Module]) -> None:
        self._build = build
        self._reused: dict[str, set[int]] = {}  # The memory that two builds have in common, by their arguments.
        self._shared: dict[tuple[Any, ...], nn.Parameter] = {}

    def build(self, arguments: dict[str, Any]) -> tuple[nn.Module, list[Tensor]]:
        """The module and its shared parameters. The caller has seeded PyTorch's generator, and holds its lock."""
        key = repr({name: value for name, value in arguments.items() if not isinstance(value, float)})
        if key not in self._reused:
            with torch.random.fork_rng(devices=[]):
                one, other = self._call(arguments), self._call(arguments)
            self._reused[key] = _memory_of(one) & _memory_of(other)
        module = self._call(arguments)
        reused = self._reused[key] & _memory_of(module)
        if not reused:
            return module.cpu(), []
        frozen = [one for one in module.parameters() if not one.requires_grad and one.data_ptr() in reused]
        shared = {id(one): self._stand_in(one) for one in frozen}
        module = copy.deepcopy(module, memo=dict(shared))
        for _, tensor in weights_of(module, list(shared.values())):  # The engine places the shared ones.
            tensor.data = tensor.data.cpu()
        return module, list(shared.values())

    def _call(self, arguments: dict[str, Any]) -> nn.Module:
        seed, call = torch.initial_seed(), partial(self._build, **copy.deepcopy(arguments))
        with seeded_generators(seed):
            module = _core.call_with_gpu_seed(seed, call) if torch.cuda.is_initialized() else call()
        if not isinstance(module, nn.Module):
            raise TypeError(f"the model must be an nn.Module, but it is a {type(module).__name__}")
        if any(nn.parameter.is_lazy(tensor) for tensor in [*module.parameters(), *module.buffers()]):
            raise TypeError("the model has lazy layers. Call it once on a batch of zeros before you return it.")
        return module

    def _stand_in(self, frozen: Tensor) -> Tensor:
        """On the same memory. The engine may move it to a GPU, and a later build may thaw the original."""
        key = frozen.data_ptr(), frozen.shape, frozen.stride(), frozen.dtype
        return self._shared.setdefault(key, nn.Parameter(frozen.detach(), requires_grad=False))
