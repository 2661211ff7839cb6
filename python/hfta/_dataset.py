"""Reads a Dataset with seeded draws, so that its augmentation is new at every epoch and the same after a resume."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils.data import IterableDataset, default_collate

from hfta._holders import Generator
from hfta._reach import Reach
from hfta._watch import generator_states, seed_generators, seeded_generators

_ROWS_AT_ONCE = 256


class Draws:
    """All the generators that reading a dataset may draw from: the global ones, and those that it holds."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __getstate__(self) -> dict[str, Any]:
        return {"_dataset": self._dataset}

    @cached_property
    def _generators(self) -> list[Generator]:
        reach = Reach(into_libraries=True)
        reach.add(self._dataset, "data")
        return [holder for holder in reach.holders.values() if isinstance(holder, Generator)]

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Puts them back afterwards."""
        before = [one.content() for one in self._generators]
        try:
            with torch.random.fork_rng(devices=[]), seeded_generators(0):
                yield
        finally:
            for generator, content in zip(self._generators, before, strict=True):
                generator.fill(content)

    def seed(self, key: int) -> None:
        torch.default_generator.manual_seed(key)
        seed_generators(key)
        for place, generator in enumerate(self._generators, 1):
            generator.seed((key + place) % 2**64)

    def states(self) -> Any:
        return generator_states(), torch.get_rng_state().tolist(), [one.content() for one in self._generators]


class DatasetReader:
    def __init__(self, dataset: Any, what: str) -> None:
        self._dataset, self._what, self._draws = dataset, what, Draws(dataset)
        self._pass: tuple[int, list[Any]] | None = None  # The last that an iterable gave, with its key.
        self._length = 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pass": None}

    def read_all(self) -> tuple[Any, bool]:
        """The items, collated, and whether they proved to be the same at every reading."""
        if isinstance(self._dataset, list):
            return self._collate(self._dataset), True
        with self._draws.kept():
            self._draws.seed(0)
            before = self._draws.states()
            items = list(self._items())
            self._length, columns = len(items), self._collate(items)
            del items
            return columns, self._draws.states() == before and self._reads_again_as(columns)

    def read(self, rows: Sequence[int], keys: Sequence[int], pass_key: int) -> Any:
        """A row's draws come from its key, or for an iterable from the pass's. The caller has the generators' lock."""
        with self._draws.kept():
            if not isinstance(self._dataset, IterableDataset):
                return self._collate([self._item(row, key) for row, key in zip(rows, keys, strict=True)])
            if self._pass is None or self._pass[0] != pass_key:
                self._draws.seed(pass_key)
                self._pass = pass_key, list(self._items())
            if len(self._pass[1]) != self._length:
                raise ValueError(
                    f"{self._what} gave {self._length} items at first and now {len(self._pass[1])}. "
                    "Make it give as many at every pass, or pass a list of them."
                )
            return self._collate([self._pass[1][row] for row in rows])

    def _item(self, row: int, key: int) -> Any:
        self._draws.seed(key)
        return self._dataset[row]

    def _items(self) -> Iterator[Any]:
        if isinstance(self._dataset, IterableDataset):
            return iter(self._dataset)
        return (self._dataset[row] for row in range(len(self._dataset)))

    def _collate(self, items: list[Any]) -> Any:
        if not items:
            raise ValueError(f"{self._what} has no rows.")
        try:
            return default_collate(items)
        except RuntimeError as error:
            raise ValueError(
                f"the items of {self._what} must have one shape, so pad them or use a DataLoader: {error}"
            ) from None

    def _reads_again_as(self, columns: Any) -> bool:
        """An iterable that is used up has nothing else to give."""
        items, first = self._items(), 0
        while some := list(islice(items, _ROWS_AT_ONCE)):
            for all, part in zip(pytree.tree_leaves(columns), pytree.tree_leaves(self._collate(some)), strict=False):
                earlier = all[first : first + len(some)] if isinstance(all, Tensor) else None
                if earlier is not None and not (
                    earlier.shape == part.shape and torch.allclose(earlier, part, 0, 0, equal_nan=True)
                ):
                    return False
            first += len(some)
        return True
