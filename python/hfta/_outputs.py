"""A model's outputs on several batches, joined into what it would give for all their rows at once."""

import math
import zlib
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

# How one tensor of the output joins: along an axis, as a sum, as a mean by rows or by labels, or as a constant.
Joining = int | Literal["sum", "rows", "labels", "same"]
IGNORED_LABEL = -100


class Size(NamedTuple):
    """Of a batch."""

    rows: int
    labels: int = 0


def size_of(batch: list[Tensor], target: Any) -> Size:
    labels = [one for one in pytree.tree_leaves(target) if one.dtype == torch.long]
    return Size(len(batch[0]), sum(int((one != IGNORED_LABEL).sum()) for one in labels) if labels else len(batch[0]))


def is_opaque(leaf: Any) -> bool:
    """Whether packing leaves it out, as it does a cache of keys and values."""
    return not isinstance(leaf, Tensor | str | int | None)


class _Layout(NamedTuple):
    spec: Any
    leaves: list[Any]  # A tensor's shape and type, or a value that is no tensor.


class Packer:
    """The engine carries one flat tensor for each trial, and the number of the layout that turns it back."""

    def __init__(self) -> None:
        self._layouts: dict[int, _Layout] = {}

    def pack(self, output: Any) -> tuple[Tensor, Tensor]:
        leaves, spec = pytree.tree_flatten(pytree.tree_map(lambda one: None if is_opaque(one) else one, output))
        tensors = [torch.view_as_real(one) if one.is_complex() else one for one in leaves if isinstance(one, Tensor)]
        layout = _Layout(spec, [(one.shape, one.dtype) if isinstance(one, Tensor) else one for one in leaves])
        # It is in the code's fingerprint, so it is the same in every process. A float32 holds it exactly.
        number = zlib.crc32(repr(layout).encode()) % 2**23
        while self._layouts.setdefault(number, layout) != layout:
            number += 1
        is_narrow = all(one.is_floating_point() and one.dtype != torch.float64 for one in tensors)
        parts = [one.reshape(-1).to(torch.float32 if is_narrow else torch.float64) for one in tensors]
        return torch.tensor(float(number)), parts[0] if len(parts) == 1 else torch.cat(parts or [torch.zeros(1)])

    def unpack(self, number: float | Tensor, flat: Tensor) -> Any:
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


def _join_leaf(parts: Sequence[Any], sizes: Sequence[Size], joining: Joining) -> Any:
    if not isinstance(parts[0], Tensor) or joining == "same":
        return parts[0]
    if isinstance(joining, int):
        return torch.cat(list(parts), joining)
    if joining == "sum":
        return sum(parts)
    counts = [size.rows if joining == "rows" else size.labels for size in sizes]
    shares = [part * (count / sum(counts)) for part, count in zip(parts, counts, strict=True) if count]
    return sum(shares) if shares else parts[0]


def join(outputs: Sequence[Any], sizes: Sequence[Size], joinings: Sequence[Joining] = ()) -> Any:
    """With no `joinings` for so many leaves, all have their rows on axis 0."""
    if len(outputs) == 1:
        return outputs[0]
    first, spec = pytree.tree_flatten(outputs[0])
    columns = zip(*map(pytree.tree_leaves, outputs), strict=True)
    ways = joinings if len(joinings) == len(first) else [0] * len(first)
    return pytree.tree_unflatten(
        [_join_leaf(parts, sizes, way) for parts, way in zip(columns, ways, strict=True)], spec
    )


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
    return pytree.tree_map_only(Tensor, lambda one: one[:rows], join(outputs, [Size(size)] * len(outputs)))


def _distance(a: Tensor, b: Tensor) -> float:
    if a.shape != b.shape:
        return math.inf
    wide = torch.complex128 if b.is_complex() else torch.float64
    return float((a.detach().to("cpu", wide) - b.detach().to("cpu", wide)).nan_to_num(0, 0, 0).norm())


def _joining_of(a: Tensor, b: Tensor, sizes: Sequence[Size], whole: Tensor, again: Tensor) -> Joining | None:
    if not a.dim() == b.dim() == whole.dim() or whole.layout != torch.strided:
        return None
    axes = [axis for axis in range(whole.dim()) if not a.size(axis) == b.size(axis) == whole.size(axis)]
    noise, length = _distance(again, whole), _distance(torch.zeros_like(whole), whole)
    if len(axes) > 1 or noise == math.inf:
        return None
    is_whole = not (whole.is_floating_point() or whole.is_complex())
    if axes:
        joined = _join_leaf([a, b], sizes, axes[0])
        # Rounding may tip an argmax.
        rounding = math.inf if is_whole else max(1e-3, 8 * torch.finfo(whole.dtype).eps) * length
        fits = joined.shape == whole.shape and _distance(joined, whole) <= 3 * noise + rounding + 1e-6
        return axes[0] if fits else None
    ways: list[Joining] = ["sum", "same"] if is_whole else ["labels", "rows", "sum"]
    way = min(ways, key=lambda one: _distance(_join_leaf([a, b], sizes, one), whole))
    return way if _distance(_join_leaf([a, b], sizes, way), whole) <= 1e-5 * length + 1e-7 else None


def find_joinings(first: Any, second: Any, sizes: Sequence[Size], both: Any, both_again: Any) -> list[Joining] | None:
    """From the outputs on two batches, and twice on their rows together. None if there is no way."""
    columns, specs = zip(*map(pytree.tree_flatten, (first, second, both, both_again)), strict=True)
    if any(spec != specs[0] for spec in specs):
        return None
    joinings: list[Joining] = []
    for a, b, whole, again in zip(*columns, strict=True):
        if isinstance(whole, Tensor):
            joining = _joining_of(a, b, sizes, whole, again)
        else:
            joining = 0 if is_opaque(whole) or a == b == whole else None
        if joining is None:
            return None
        joinings.append(joining)
    return joinings


def are_means_of_rows(first: Any, second: Any, sizes: Sequence[Size], both: Any, both_again: Any) -> bool:
    """The same for lists of numbers: whether each is a mean over the rows, as far as its own noise lets one tell."""
    return all(
        _distance(_join_leaf([a.double(), b.double()], sizes, "rows"), whole)
        <= 3 * _distance(again, whole) + 1e-5 * abs(float(whole)) + 1e-7
        for a, b, whole, again in zip(first, second, both, both_again, strict=True)
    )
