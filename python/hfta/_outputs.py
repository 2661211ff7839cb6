"""A model's outputs on several batches, joined into what it would give for all their rows at once."""

import math
import zlib
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

# How one tensor of the output joins: along an axis, or as a mean or a sum over the rows.
Joining = int | Literal["mean", "sum"]


class _Layout(NamedTuple):
    spec: Any
    leaves: list[Any]  # A tensor's shape and type, or a value that is no tensor.


class Packer:
    """The engine carries one flat tensor for each trial, and the number of the layout that turns it back."""

    def __init__(self) -> None:
        self._layouts: dict[int, _Layout] = {}

    def pack(self, output: Any) -> tuple[Tensor, Tensor]:
        leaves, spec = pytree.tree_flatten(output)
        tensors = [torch.view_as_real(one) if one.is_complex() else one for one in leaves if isinstance(one, Tensor)]
        layout = _Layout(spec, [(one.shape, one.dtype) if isinstance(one, Tensor) else one for one in leaves])
        # It is in the code's fingerprint, so it is the same in every process. A float32 holds it exactly.
        number = zlib.crc32(repr(layout).encode()) % 2**23
        while self._layouts.setdefault(number, layout) != layout:
            number += 1
        is_narrow = all(one.is_floating_point() and one.dtype != torch.float64 for one in tensors)
        parts = [one.reshape(-1).to(torch.float32 if is_narrow else torch.float64) for one in tensors]
        return torch.tensor(float(number)), torch.cat(parts) if len(parts) > 1 else parts[0]

    def unpack(self, number: float, flat: Tensor) -> Any:
        spec, described = self._layouts[int(number)]
        leaves, start = [], 0
        for leaf in described:
            if isinstance(leaf, tuple):
                shape, dtype = leaf
                count = math.prod(shape) * (2 if dtype.is_complex else 1)
                part, start = flat[start : start + count], start + count
                part = torch.complex(part[0::2], part[1::2]) if dtype.is_complex else part
                # NumPy has no bfloat16, and a sum over all the rows needs more bits.
                leaf = part.view(shape).to(torch.float32 if dtype in (torch.bfloat16, torch.float16) else dtype)
            leaves.append(leaf)
        return pytree.tree_unflatten(leaves, spec)


def _join_leaf(parts: Sequence[Any], rows: Sequence[int], joining: Joining) -> Any:
    if not isinstance(parts[0], Tensor):
        return parts[0]
    if isinstance(joining, int):
        return torch.cat(list(parts), joining)
    if joining == "sum" or not parts[0].is_floating_point():
        return sum(parts) if joining == "sum" else parts[0]
    return sum(part * (count / sum(rows)) for part, count in zip(parts, rows, strict=True))


def join(outputs: Sequence[Any], rows: Sequence[int], joinings: Sequence[Joining] = ()) -> Any:
    """With no `joinings` for so many leaves, all have their rows on axis 0."""
    if len(outputs) == 1:
        return outputs[0]
    first, spec = pytree.tree_flatten(outputs[0])
    columns = zip(*map(pytree.tree_leaves, outputs), strict=True)
    ways = joinings if len(joinings) == len(first) else [0] * len(first)
    return pytree.tree_unflatten([_join_leaf(parts, rows, way) for parts, way in zip(columns, ways, strict=True)], spec)


def call_in_fixed_batches(module: Callable[..., Any], size: int, *inputs: Any) -> Any:
    """For a module that takes only `size` rows. The last batch is filled with earlier rows, which are cut off."""
    rows = len(pytree.tree_leaves(inputs)[0])
    if rows == size:
        return module(*inputs)
    starts = range(0, rows, size)
    filled = pytree.tree_map(lambda x: torch.cat([x] * math.ceil(len(starts) * size / rows)), inputs)
    outputs = [module(*pytree.tree_map(itemgetter(slice(first, first + size)), filled)) for first in starts]
    if any(isinstance(leaf, Tensor) and leaf.shape[:1] != (size,) for leaf in pytree.tree_leaves(outputs[0])):
        raise ValueError(f"a model that takes only {size} rows at once must give its outputs with the rows on axis 0.")
    return pytree.tree_map_only(Tensor, lambda one: one[:rows], join(outputs, [size] * len(outputs)))


def _agree(a: Tensor, b: Tensor) -> bool:
    if a.shape != b.shape or not (a.is_floating_point() or a.is_complex()):
        return a.shape == b.shape  # Rounding may tip an argmax.
    a, b = (one.detach().cpu().nan_to_num(0, 0, 0) for one in (a, b))
    return bool((a - b).norm() <= max(1e-3, 8 * torch.finfo(b.dtype).eps) * b.norm() + 1e-6)


def find_joinings(first: Any, second: Any, rows: Sequence[int], both: Any, both_again: Any) -> list[Joining] | None:
    """From the outputs on two batches, and twice on their rows together. None if there is no way."""
    columns, specs = zip(*map(pytree.tree_flatten, (first, second, both, both_again)), strict=True)
    if any(spec != specs[0] for spec in specs) or not any(isinstance(leaf, Tensor) for leaf in columns[0]):
        return None
    joinings: list[Joining] = []
    for a, b, whole, again in zip(*columns, strict=True):
        if not isinstance(whole, Tensor):
            if not isinstance(whole, str | int | None) or not a == b == whole:
                return None
            joinings.append(0)
            continue
        if not a.dim() == b.dim() == whole.dim() or whole.layout != torch.strided:
            return None
        axes = [axis for axis in range(whole.dim()) if not a.size(axis) == b.size(axis) == whole.size(axis)]
        ways: list[Joining] = [*axes] if axes else ["mean", "sum"]
        is_random = not _agree(again, whole)
        if len(axes) > 1 or (is_random and not axes):
            return None
        for way in ways:
            joined = _join_leaf([a, b], rows, way)
            if joined.shape == whole.shape and (is_random or _agree(joined, whole)):
                joinings.append(way)
                break
        else:
            return None
    return joinings
