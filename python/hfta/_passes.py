"""The passes over a DataLoader or another iterable of batches. Each has its own seed, so any can be read again."""

import copy
import hashlib
import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, Subset, TensorDataset, default_collate, get_worker_info

from hfta._dataset import Draws
from hfta._holders import Entries, Holder, Items
from hfta._reach import Reach

_MOST_BATCHES = 1_000_000  # A longer sampler is as good as endless, and is not listed.
_PASSES_TO_COMPARE, _LEAST_ROWS_TO_COMPARE = 8, 2048


def _become_main_thread() -> None:
    """Before Python 3.11.8 and 3.12.2, a child of a thread that Python did not start always exits with status 1.

    A DataLoader's workers are children of the engine's threads, and PyTorch would take that status for a crash.
    """
    internals: Any = threading
    if isinstance(threading.current_thread(), internals._DummyThread):
        internals._main_thread = internals._MainThread()


os.register_at_fork(after_in_child=_become_main_thread)


def _key(*words: int) -> int:
    return int.from_bytes(hashlib.blake2b(repr(words).encode(), digest_size=7).digest(), "little")


def _start_worker(users: Callable[[int], None] | None, number: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # After Ctrl-C, the sweep still reads up to its checkpoint.
    info: Any = get_worker_info()
    fetcher = info.dataset if isinstance(info.dataset, _Fetcher) else None
    if fetcher:
        object.__setattr__(info, "dataset", fetcher.dataset)
    if users:
        users(number)
    if fetcher:
        fetcher.draws = Draws(fetcher.dataset)  # With any generator that it has just been given.


def _same(batch: Any) -> Any:
    return batch


State = dict[Holder, Any]


def holders_in(source: Any) -> list[Holder]:
    """Its attributes and containers, and theirs, but no globals."""
    reach = Reach(Reach(), into_libraries=True)
    reach.add(source, "data")
    return [one for one in reach.holders.values() if isinstance(one, Entries | Items)]


class _Turns:
    """What an iterable keeps from pass to pass, such as a count of them. Each reading has its own."""

    def __init__(self, source: Any) -> None:
        self._holders = holders_in(source)
        self._owner: State = {}

    def now(self) -> State:
        return {holder: holder.content() for holder in self._holders}

    def give_to(self, state: State) -> None:
        if state is not self._owner:
            self._owner.update(self.now())
            for holder, content in state.items():
                if holder.differs_from(content, thoroughly=False):
                    holder.fill(content)
            self._owner = state


class Passes:
    """Of any iterable, which can be read only from the start of a pass. The caller holds the generators' lock."""

    def __init__(self, source: Any, seed: int) -> None:
        self._source, self._seed = source, seed
        self.lengths: list[int] = []  # Of the first passes, as far as they are known.
        self._turns: _Turns | None = None
        self._starts: list[State] = []  # Of those passes, and of the next.

    def find(self, position: int) -> tuple[int, int]:
        """The pass, and the place in it, of the last batch up to `position` at which reading can start."""
        for number, length in enumerate(self.lengths):
            if position < length:
                return number, 0
            position -= length
        return len(self.lengths), 0

    def read(self, number: int, first: int) -> Iterator[Any]:
        if self._turns is None:
            self._turns = _Turns(self._source)
            self._starts = [self._turns.now()]
        source, state = self._source, dict(self._starts[number])
        self._turns.give_to(state)
        if isinstance(source, DataLoader):  # Workers that outlive a pass would go on with their own draws.
            source = copy.copy(source)
            start = partial(_start_worker, source.worker_init_fn)
            vars(source).update(persistent_workers=False, _iterator=None, worker_init_fn=start)
        draws, batches = Draws(source), None
        for index in count():
            self._turns.give_to(state)
            with draws.kept():
                draws.seed(_key(self._seed, number, index))
                batches = iter(source) if batches is None else batches
                batch = next(batches, self)
            if batch is self:
                self._starts[number + 1 : number + 2] = [self._turns.now()]
                return
            yield batch

    def left_out(self, batches: int) -> Iterator[Any]:
        """Batches of rows that later passes may have, but so many of the first do not, as far as those can be had."""
        return iter(())

    def close(self) -> None:
        """Leaves the iterable as it was."""
        if self._turns:
            self._turns.give_to(dict(self._starts[0]))


class _Fetcher:
    """A dataset whose items are whole batches, by their keys and rows."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self.dataset: Any = loader.dataset
        self.draws = Draws(self.dataset)
        self._collate: Any = loader.collate_fn
        self._is_batched = loader.batch_sampler is not None

    def __getitem__(self, job: tuple[int, Any]) -> Any:
        key, rows = job
        self.draws.seed(key)
        if not self._is_batched:
            return self._collate(self.dataset[rows])
        many = getattr(self.dataset, "__getitems__", None)
        return self._collate(many(rows) if many else [self.dataset[row] for row in rows])


def _gatherer(loader: DataLoader[Any]) -> Callable[[list[int]], list[Tensor]] | None:
    """For rows of tensors that the loader only stacks, which one call can do for a batch."""
    dataset: Any = loader.dataset
    indices = None
    while type(dataset) is Subset:
        own = torch.as_tensor(dataset.indices)
        dataset, indices = dataset.dataset, own if indices is None else own[indices]
    if type(dataset) is not TensorDataset or loader.batch_sampler is None or loader.collate_fn is not default_collate:
        return None

    def gather(rows: list[int]) -> list[Tensor]:
        index = torch.as_tensor(rows) if indices is None else indices[torch.as_tensor(rows)]
        return [tensor[index] for tensor in dataset.tensors]

    return gather


class IndexedPasses(Passes):
    """Of a DataLoader with a map-style dataset. A batch's draws depend only on its place, with any workers."""

    def __init__(self, loader: DataLoader[Any], seed: int) -> None:
        super().__init__(loader, seed)
        self._fetcher, self._gather = _Fetcher(loader), _gatherer(loader)
        # Copies, so that another call starts from the same state.
        sampler = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
        self._sampler, self._generator = copy.deepcopy(
            (sampler, loader.generator), {id(loader.dataset): loader.dataset}
        )
        self._orders: list[bytes] = []

    @staticmethod
    def can_read(source: Any) -> bool:
        is_usual = isinstance(source, DataLoader) and type(source).__iter__ is DataLoader.__iter__
        try:
            return is_usual and not isinstance(source.dataset, IterableDataset) and len(source) <= _MOST_BATCHES
        except TypeError:  # Its sampler has no length.
            return False

    def order(self, number: int) -> list[Any]:
        """The sampler runs once for each pass, in turn, as in a plain loop."""
        while len(self._orders) <= number:
            with Draws(None).kept():
                Draws(None).seed(_key(self._seed, len(self._orders)))
                for sampler in self._sampler, getattr(self._sampler, "sampler", None):
                    if hasattr(sampler, "set_epoch"):
                        sampler.set_epoch(len(self._orders))  # type: ignore[union-attr]
                torch.empty((), dtype=torch.int64).random_(generator=self._generator)  # A DataLoader's first draw.
                order = list(self._sampler)
            self._orders.append(pickle.dumps(order))
            self.lengths.append(len(order))
        return pickle.loads(self._orders[number])  # type: ignore[no-any-return]

    def find(self, position: int) -> tuple[int, int]:
        while sum(self.lengths) <= position and 0 not in self.lengths:
            self.order(len(self.lengths))
        number = super().find(position)[0]
        return number, position - sum(self.lengths[:number])

    def left_out(self, batches: int) -> Iterator[Any]:
        """All of them, or an even sample of as many as those batches have."""
        jobs, is_batched = self.order(0)[:batches], self._source.batch_sampler is not None
        seen = [row for job in jobs for row in (job if is_batched else [job])]
        if not all(isinstance(row, int) for row in seen):
            return
        size = len(jobs[0]) if is_batched else 1
        # A sampler may keep to a part of its dataset, whose other rows need not even exist.
        passes = range(min(_PASSES_TO_COMPARE, 1 + _MOST_BATCHES // (self.lengths[0] * size)))
        later = {row for number in passes for job in self.order(number) for row in (job if is_batched else [job])}
        rows = sorted(later.difference(seen))
        rows = rows[:: 1 if self._gather else 1 + len(rows) // max(len(seen), _LEAST_ROWS_TO_COMPARE)]
        for first in range(0, len(rows), size):
            chosen = (rows[first : first + size] + seen[:size])[:size]  # Its `collate_fn` may need a whole batch.
            with self._fetcher.draws.kept():
                batch = self._gather(chosen) if self._gather else self._fetcher[0, chosen if is_batched else chosen[0]]
            yield batch

    def read(self, number: int, first: int) -> Iterator[Any]:
        if self._gather:
            yield from map(self._gather, self.order(number)[first:])
            return
        loader = self._source
        jobs = [(_key(self._seed, number, index), rows) for index, rows in enumerate(self.order(number))][first:]
        with self._fetcher.draws.kept():
            batches: Iterator[Any] = map(self._fetcher.__getitem__, jobs)
            if loader.num_workers > 0:
                Draws(None).seed(_key(self._seed, number))  # For the workers' own seeds.
                options = {
                    name: getattr(loader, name) for name in ("timeout", "multiprocessing_context", "prefetch_factor")
                }
                options |= {
                    "num_workers": loader.num_workers,
                    "worker_init_fn": partial(_start_worker, loader.worker_init_fn),
                }
                batches = iter(DataLoader(self._fetcher, None, sampler=jobs, collate_fn=_same, **options))  # type: ignore[arg-type]
        for _ in jobs:
            with self._fetcher.draws.kept():
                batch = next(batches)
            yield batch
