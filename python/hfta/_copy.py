"""A deep copy of a module that trains as the original would."""

import copy
from collections import Counter
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn


def address_of(tensor: Tensor) -> int:
    """Of the memory that it lies in, or 0 if it has none."""
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else 0


def copy_module(module: nn.Module, shared: Mapping[int, Tensor] | None = None) -> nn.Module:
    """`shared` has what takes the place of some tensors, by their `id`.

    Unlike `copy.deepcopy`, it keeps the hooks of parameters and their ties through memory, and takes the weights that
    `weight_norm` and pruning compute.
    """
    memo: dict[int, Any] = dict(shared or {})
    for part in module.modules():
        for value in vars(part).values():
            if isinstance(value, Tensor) and not value.is_leaf:
                memo[id(value)] = value.detach().clone()
    own = [one for one in module.parameters() if id(one) not in memo]
    users = Counter(address_of(one) for one in [*own, *module.buffers()])
    for one in own:
        if users[address_of(one)] > 1 and address_of(one) and type(one) is nn.Parameter:
            memo[id(one)] = nn.Parameter(copy.deepcopy(one.data, memo), one.requires_grad)  # The memo has its storage.
    result = copy.deepcopy(module, memo)
    for one in own:
        for hook in (one._backward_hooks or {}).values():
            memo[id(one)].register_hook(hook)
        for hook in (one._post_accumulate_grad_hooks or {}).values():
            memo[id(one)].register_post_accumulate_grad_hook(hook)
    return result
