"""One sequence of batches for all the arrays that share a loader, as the engine's tuner::Loader."""

import hashlib
import os
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import torch
from torch import Tensor

from hfta._passes import Passes
from hfta._shapes import Shapes

Batch = list[Tensor]

_MOST_CURSORS = 2 * (os.cpu_count() or 1) + 2  # Each may have worker processes, and each array may need two.
_MOST_COUNTED = 200_000


@dataclass(eq=False)
class _Cursor:
    stream: "Stream"
    position: int  # Of its next batch.
    batches: Iterator[Batch]


class Cache:
    """The batches and the cursors that were used last, of all the streams of a sweep."""

    def __init__(self) -> None:
        self.room = 0
        self.cursors: deque[_Cursor] = deque(maxlen=_MOST_CURSORS)  # Under the generators' lock.
        self._batches: OrderedDict[Any, Batch] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: Any) -> Batch | None:
        with self._lock:
            if key in self._batches:
                self._batches.move_to_end(key)
            return self._batches.get(key)

    def put(self, key: Any, batch: Batch) -> None:
        with self._lock:
            self._bytes += _bytes_of(batch) - _bytes_of(self._batches.pop(key, []))
            self._batches[key] = batch
            while self._bytes > self.room:
                self._bytes -= _bytes_of(self._batches.popitem(last=False)[1])

    def clear(self) -> None:
        """It ends any worker processes too."""
        self.cursors.clear()
        with self._lock:
            self._batches.clear()
            self._bytes = 0


def _bytes_of(batch: Batch) -> int:
    return sum(tensor.nbytes + 512 for tensor in batch)  # With what a tensor takes besides its numbers.


def _digest(batch: Batch) -> bytes:
    return hashlib.sha256(b"".join(one.flatten().view(torch.uint8).numpy().tobytes() for one in batch)).digest()


class Stream:
    """Pass follows pass without end. All but `kept` need the generators' lock."""

    def __init__(
        self, passes: Passes, flatten: Callable[[Any], Batch], what: str, steps_per_epoch: int, cache: Cache
    ) -> None:
        """It reads an epoch for its fingerprint, and to learn the shapes of the batches."""
        self._passes, self._flatten, self._what, self._cache = passes, flatten, what, cache
        shapes = Shapes()
        digests: list[bytes] = []
        first_pass = self._read_pass(0, 0)
        for batch in islice(first_pass, steps_per_epoch or _MOST_COUNTED):
            if not digests:
                self.sample = batch
            cache.put((self, len(digests)), batch)
            digests.append(_digest(batch))
            shapes.add(batch)
        if not digests:
            raise ValueError(f"{what} gives no batches.")
        if len(digests) == _MOST_COUNTED and not passes.lengths and not steps_per_epoch:
            raise ValueError(f"{what} does not seem to end. Make it end or, for training, set `steps_per_epoch`.")
        if passes.lengths and passes.lengths[0] > len(digests):  # The pass's last batch may be shorter.
            shapes.add(next(self._read_pass(0, passes.lengths[0] - 1)))
        cache.cursors.append(_Cursor(self, len(digests), self._read_from(1, 0, first_pass)))

        self.steps_per_epoch = steps_per_epoch or passes.lengths[0]
        self.shapes = shapes.common()
        # A source that draws from a generator that we cannot seed must still resume.
        repeats = _digest(next(self._read_pass(0, 0))) == digests[0]
        digests += (_digest(flatten(batch)) for batch in passes.left_out(len(digests)))
        described = self.steps_per_epoch, digests if repeats else [one.dtype for one in self.sample]
        self.fingerprint = hashlib.sha256(repr(described).encode()).hexdigest()

    def kept(self, position: int) -> Batch | None:
        return self._cache.get((self, position))

    def read(self, position: int) -> Batch:
        if (batch := self.kept(position)) is not None:
            return batch
        number, index = self._passes.find(position)
        start = sum(self._passes.lengths[:number]) + index
        behind = [one for one in self._cache.cursors if one.stream is self and start <= one.position <= position]
        if behind:
            self._cache.cursors.remove(cursor := max(behind, key=lambda one: one.position))
        else:
            cursor = _Cursor(self, start, self._read_from(number, index))
        while cursor.position <= position:
            batch = next(cursor.batches)
            self._cache.put((self, cursor.position), batch)
            cursor.position += 1
        self._cache.cursors.append(cursor)  # Only now, since one that has raised is at its end.
        assert batch is not None
        return batch

    def close(self) -> None:
        self._passes.close()

    def _read_from(self, number: int, index: int, before: Iterator[Batch] | None = None) -> Iterator[Batch]:
        yield from before or ()
        for one in count(number):
            yield from self._read_pass(one, index if one == number else 0)
            if self._passes.lengths[one] == 0:
                raise ValueError(f"{self._what} gave no batches in a later pass. Pass a function that makes it anew.")

    def _read_pass(self, number: int, first: int) -> Iterator[Batch]:
        length = first
        for batch in map(self._flatten, self._passes.read(number, first)):
            length += 1
            yield batch
        if len(self._passes.lengths) == number:
            self._passes.lengths.append(length)
