"""A module's parameters and buffers, in the form that the engine trains: real, of one type, and apart in memory."""

import copy
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import combinations
from typing import Any

import torch
from torch import Tensor, nn

LOSS = "hfta:loss/"  # Before the names of a loss's parameters.
_TIED = "hfta:tied/"


def weights_of(module: nn.Module, shared: list[Tensor]) -> list[tuple[str, Tensor]]:
    """A tied weight goes by its first name. A sparse buffer is left to be state like any attribute."""
    left_out = {id(tensor) for tensor in shared}
    named = [*module.named_parameters(), *(one for one in module.named_buffers() if one[1].layout == torch.strided)]
    return [(name, tensor) for name, tensor in named if id(tensor) not in left_out]


def _address_of(tensor: Tensor) -> int:
    """Of the memory that it lies in, or 0 if it has none."""
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else 0


def copy_module(module: nn.Module, shared: Mapping[int, Tensor] | None = None) -> nn.Module:
    """A deep copy that trains as the original would. `shared` takes the place of some tensors, by their `id`.

    Unlike `copy.deepcopy`, it keeps the hooks of parameters and their ties through memory, and takes the weights that
    `weight_norm` and pruning compute.
    """
    memo: dict[int, Any] = dict(shared or {})
    for part in module.modules():
        for value in vars(part).values():
            if isinstance(value, Tensor) and not value.is_leaf:
                memo[id(value)] = value.detach().clone()
    own = [one for one in module.parameters() if id(one) not in memo]
    users = Counter(_address_of(one) for one in [*own, *module.buffers()])
    for one in own:
        if users[_address_of(one)] > 1 and _address_of(one) and type(one) is nn.Parameter:
            memo[id(one)] = nn.Parameter(copy.deepcopy(one.data, memo), one.requires_grad)  # The memo has its storage.
    result = copy.deepcopy(module, memo)
    for one in own:
        for hook in (one._backward_hooks or {}).values():
            memo[id(one)].register_hook(hook)
        for hook in (one._post_accumulate_grad_hooks or {}).values():
            memo[id(one)].register_post_accumulate_grad_hook(hook)
    return result


def _span_of(tensor: Tensor) -> tuple[int, int]:
    first = int(tensor.storage_offset())
    return first, first + 1 + sum(
        (size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
    )


def _overlap(a: Tensor, b: Tensor) -> bool:
    (a_first, a_end), (b_first, b_end) = _span_of(a), _span_of(b)
    return a.dtype == b.dtype and a_first < b_end and b_first < a_end


def _after_accumulating(parameter: Tensor, gradient: Tensor) -> Tensor:
    """The engine never fills `.grad`, so the hooks that wait for that run here."""
    parameter.grad = gradient.clone()
    for hook in parameter._post_accumulate_grad_hooks.values():
        hook(parameter)
    result, parameter.grad = parameter.grad, None
    return torch.zeros_like(gradient) if result is None else result


class _Tie:
    """Weights that overlap in memory. Each gets memory of its own, and what moves one is then added to all."""

    def __init__(self, members: list[Tensor]) -> None:
        first = members[0].detach()
        self.memory = first.as_strided([first.untyped_storage().nbytes() // first.element_size()], [1], 0).clone()
        self._members = [(one, one.shape, one.stride(), int(one.storage_offset())) for one in members]

    @torch.no_grad()
    def join(self) -> None:
        before, after = self.memory.clone(), self.memory.clone()
        for tensor, *view in self._members:
            after.as_strided(*view).add_(tensor - before.as_strided(*view))  # type: ignore[arg-type]
        self.memory.copy_(after)
        for tensor, *view in self._members:
            tensor.copy_(after.as_strided(*view))  # type: ignore[arg-type]


class Weights:
    """`named` is what the engine gets. It changes the modules, so they are no longer the user's to keep."""

    def __init__(self, module: nn.Module, loss: nn.Module | None, shared: list[Tensor], resized: set[str]) -> None:
        """`resized` names the buffers whose shape steps change, which are state like any other. `check` adds to it."""
        self.named = [(name, one) for name, one in weights_of(module, shared) if name not in resized]
        self.shared, self._resized = shared, resized
        if loss is not None:
            self.named += [(LOSS + name, one) for name, one in loss.named_parameters() if one.requires_grad]
        self.originals = dict(self.named)
        self.ties: list[_Tie] = []
        self._modules = [module] if loss is None else [module, loss]
        self._stand_ins: dict[Tensor, Tensor] = {}
        self._as_built = [(name, one, one.shape, one.requires_grad) for name, one in self.named]

    def versions_of_shared(self) -> list[int]:
        return [one._version for one in self.shared]

    def check(self, is_watched: bool) -> str:
        """After a pass: why it cannot be fused, if so. Raises for a change that the engine cannot follow."""
        reason = "has weights that overlap in memory" if self.ties else ""
        for name, one, shape, is_trained in self._as_built:
            if isinstance(one, nn.Parameter) and one.requires_grad != is_trained:
                raise ValueError(
                    f'the model changes requires_grad of "{name}" as it trains, which the optimizer cannot follow. '
                    "Leave it on, and use `weight.detach()` or `torch.no_grad()` in the steps that should not move it."
                )
            if one.shape != shape:
                if not is_watched or is_trained:
                    raise ValueError(f'the model resizes "{name}" as it trains. Give it its last shape from the start.')
                self._resized.add(name)
                reason = f'resizes "{name}"'
        return reason

    def prepare(self) -> None:
        self._untie()
        trained = [one for _, one in self.named if one.requires_grad]
        for one in trained:
            if one._post_accumulate_grad_hooks:
                one.register_hook(partial(_after_accumulating, one))
        types = {one.dtype.to_real() for one in trained}
        # Optimizers take a complex number for two real ones. Where types are mixed, the wider one holds both.
        dtype = torch.float64 if types == {torch.float32, torch.float64} else None
        for one in trained:
            if one.is_complex() or one.dtype != (dtype or one.dtype):
                real = torch.view_as_real(one.detach()) if one.is_complex() else one.detach()
                self._stand_ins[one] = real.to(dtype or real.dtype, copy=True).requires_grad_()
        if self._stand_ins:
            self.named = [(name, self._stand_ins.get(one, one)) for name, one in self.named]

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Meanwhile the modules have what the engine trains, in their own types."""
        made = {one: _like(one, stand_in) for one, stand_in in self._stand_ins.items()}
        for one, tensor in made.items():
            for hook in (one._backward_hooks or {}).values() if tensor.requires_grad else ():
                tensor.register_hook(hook)
        registries = [part._parameters for module in self._modules for part in module.modules()] if made else []
        replaced = [(registry, name, one) for registry in registries for name, one in registry.items() if one in made]
        for registry, name, one in replaced:
            registry[name] = made[one]  # type: ignore[index, assignment]
        try:
            yield
        finally:
            for registry, name, one in replaced:
                registry[name] = one

    @torch.no_grad()
    def load(self, tensors: Mapping[str, Tensor]) -> bool:
        """Into the modules as they were built, in place of `prepare`. Returns False if the tensors do not fit."""
        given = {name: one for name, one in tensors.items() if name.startswith(LOSS) or not name.startswith("hfta:")}
        if given.keys() != self.originals.keys():
            return False
        for name, one in self.originals.items():
            value = given[name] if given[name].is_complex() else _like(one, given[name])
            if value.shape != one.shape:
                return False
            one.copy_(value)
        return True

    def _untie(self) -> None:
        by_memory = defaultdict(list)
        for name, one in self.named:
            by_memory[_address_of(one) if one.numel() else 0].append((name, one))
        for address, group in by_memory.items():
            if not address or len(group) == 1:
                continue
            members = [one for _, one in group]
            if any(_overlap(a, b) for a, b in combinations(members, 2)):
                self.ties.append(_Tie(members))
                self.named.append((_TIED + group[0][0], self.ties[-1].memory))
            for one in members:
                one.data = one.data.clone(memory_format=torch.contiguous_format)


def _like(original: Tensor, real: Tensor) -> Tensor:
    real = real.to(original.dtype.to_real())
    return torch.complex(real[..., 0], real[..., 1]) if original.is_complex() else real
