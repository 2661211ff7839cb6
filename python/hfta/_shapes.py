"""Chooses the shapes of a loader's batches that get a graph. A batch of any other goes through each trial's module."""

from collections import Counter, defaultdict
from typing import Any

from torch import Tensor

_ALWAYS = 4  # So many shapes get one however rare they are, as that of a pass's last batch is.
_LEAST_COUNT = 3  # In an epoch. Recording and checking a shape takes about as long as so many steps.
_MOST_SHAPES = 64
_KEPT_COUNTS = 1, 4, 16, 64  # The batches of a shape that become examples. They lie apart, to show more branches.
_MOST_BYTES = 256 << 20


class Shapes:
    def __init__(self) -> None:
        self._counts: Counter[Any] = Counter()
        self._examples: defaultdict[Any, list[list[Tensor]]] = defaultdict(list)
        self._bytes = 0

    def add(self, batch: list[Tensor]) -> None:
        shape = tuple((one.dtype, one.shape) for one in batch)
        self._counts[shape] += 1
        is_needed = shape not in self._examples and len(self._examples) < _ALWAYS
        if is_needed or (self._counts[shape] in _KEPT_COUNTS and self._bytes < _MOST_BYTES):
            self._examples[shape].append(batch)
            self._bytes += sum(one.nbytes for one in batch)

    def common(self) -> list[list[list[Tensor]]]:
        """Some batches of each, the usual shape first."""
        counts = [(shape, count) for shape, count in self._counts.most_common() if shape in self._examples]
        chosen = counts[:_ALWAYS] + [one for one in counts[_ALWAYS:_MOST_SHAPES] if one[1] >= _LEAST_COUNT]
        return [self._examples[shape] for shape, _ in chosen]
