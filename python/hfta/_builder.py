"""Calls the user's function so that each trial gets a module of its own."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from hfta import _core, _lightning
from hfta._watch import no_compiling, seeded_generators
from hfta._weights import copy_module, weights_of


def _memory_of(tensors: list[Tensor]) -> set[int]:
    return {tensor.data_ptr() for tensor in tensors if tensor.numel() and tensor.layout == torch.strided}


def _are_equal(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and torch.allclose(a.cpu(), b.cpu(), 0, 0, equal_nan=True)


class Builder:
    """A function may hand out a part that it made before, such as a pretrained base. Training must not change that.

    So such a module is copied, but for its frozen parameters, which all trials then share. The first copy, which the
    engine only tries, has its own even of those. Any that its steps write to, as to an EMA teacher's, are never shared.
    """

    def __init__(self, build: Callable[..., nn.Module], handled_hooks: tuple[str, ...]) -> None:
        self._build, self._handled_hooks = build, handled_hooks
        self._reused: dict[str, set[int]] = {}  # The memory that two builds have in common, by their arguments.
        self._shared: dict[tuple[Any, ...], nn.Parameter] = {}
        self._on_trial: list[tuple[Tensor, Tensor]] = []  # Frozen parameters, each with the first copy's.
        self._is_written: dict[int, bool] = {}  # Of those that were tried, by their memory.

    def build(self, arguments: dict[str, Any], params: Mapping[str, Any]) -> tuple[nn.Module, list[Tensor]]:
        """The module and its shared parameters. `params` are all that may decide its parts.

        The caller has seeded PyTorch's generator, and holds its lock.
        """
        while self._on_trial:
            frozen, own = self._on_trial.pop()
            self._is_written[frozen.data_ptr()] = own._version > 0 or not _are_equal(frozen, own)
        key = repr({name: value for name, value in params.items() if not isinstance(value, float)})
        others: list[Tensor] = []
        if key not in self._reused:
            with torch.random.fork_rng(devices=[]):
                others = self._call(arguments)[1]
        module, tensors = self._call(arguments)
        reused = self._reused.setdefault(key, _memory_of(tensors) & _memory_of(others)) & _memory_of(tensors)
        if not reused:
            return module if all(one.is_cpu for one in tensors) else module.cpu(), []
        return self.copy(module, lambda frozen: frozen.data_ptr() in reused)

    def copy(self, module: nn.Module, is_shared: Callable[[Tensor], bool]) -> tuple[nn.Module, list[Tensor]]:
        """On the CPU, but for the frozen parameters that it shares, which come with it and which the engine places."""
        unwritten = [one for one in module.parameters() if not self._is_written.get(one.data_ptr())]
        shared = {id(one): self._stand_in(one) for one in unwritten if not one.requires_grad and is_shared(one)}
        module = copy_module(module, shared)
        for _, tensor in weights_of(module, list(shared.values())):
            tensor.data = tensor.data.cpu()
        return module, list(shared.values())

    def _call(self, arguments: dict[str, Any]) -> tuple[nn.Module, list[Tensor]]:
        """The module, with its parameters and buffers."""
        seed, call = torch.initial_seed(), partial(self._build, **copy.deepcopy(arguments))
        with seeded_generators(seed):
            module = _core.call_with_gpu_seed(seed, call) if torch.cuda.is_initialized() else call()
        if not isinstance(module, nn.Module):
            raise TypeError(f"the model must be an nn.Module, but it is a {type(module).__name__}")
        tensors = [*module.parameters(), *module.buffers()]
        if any(map(nn.parameter.is_lazy, tensors)):
            raise TypeError("the model has lazy layers. Call it once on a batch of zeros before you return it.")
        kind: type = type(getattr(module, "_orig_mod", module))
        _lightning.refuse_hooks(kind, self._handled_hooks)
        no_compiling()
        return module, tensors

    def _stand_in(self, frozen: Tensor) -> Tensor:
        """On the same memory. The engine may move it to a GPU, and a later build may thaw the original."""
        if frozen.data_ptr() not in self._is_written:
            self._on_trial.append((frozen, nn.Parameter(frozen.detach().clone(), requires_grad=False)))
            return self._on_trial[-1][1]
        key = frozen.data_ptr(), frozen.shape, frozen.stride(), frozen.dtype
        return self._shared.setdefault(key, nn.Parameter(frozen.detach(), requires_grad=False))
