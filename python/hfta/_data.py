"""The data to train, validate and test on. Each part is tensors in memory, or comes from a loader."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from hfta import _lightning
from hfta._arguments import NOT_GIVEN, Signature, Values
from hfta._dataset import DatasetReader, Draws
from hfta._passes import IndexedPasses, Passes, holders_in
from hfta._state import Watch, differences
from hfta._stream import Cache, Stream
from hfta._tensors import Layout, is_array, read_columns

# From a batch to the model's inputs and the target.
Unpack = Callable[[list[Tensor]], tuple[Sequence[Any], Any]]

_NAMES = "data", "validation", "test"


def _is_function(given: Any) -> bool:
    return callable(given) and not isinstance(given, Dataset) and not is_array(given)


def _gives_batches(given: Any) -> bool:
    has_items = isinstance(given, Dataset) or hasattr(given, "__getitem__") or is_array(given)
    return isinstance(given, DataLoader) or (isinstance(given, Iterable) and not has_items)


class _Source:
    """A loader, a LightningDataModule, or a function that returns either or a pair of loaders."""

    def __init__(self, given: Any, what: str, has_search: bool) -> None:
        if isinstance(given, Iterator):
            raise TypeError(f"{what} is an iterator, which can be read only once. Pass the function that makes it.")
        self._given, self._what = given, what
        self.signature = Signature(given if _is_function(given) else None, 0, has_search)
        self._made: list[tuple[dict[str, Any], list[Any]]] = []  # Each with the parameters that it was made from.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_made": []}

    def loaders(self, values: Values) -> list[Any]:
        """Its own, and any to validate with. It leaves in `values.used` the names of those that decide them."""
        values.used.clear()
        keywords = self.signature.take(values)
        for used, loaders in self._made if not values.is_asking else ():
            # A function that gets the same answers asks the same questions.
            if values.used <= used.keys() and all(
                values.given.get(name, NOT_GIVEN) == one for name, one in used.items()
            ):
                values.used.update(used)
                return loaders
        earlier = Watch(holders_in([getattr(one, "dataset", None) for one in self._made[-1][1]]) if self._made else ())
        with Draws(self._given if _is_function(self._given) else None).kept():
            Draws(None).seed(0)  # So that a random split is the same for every trial, and after a resume.
            made = self._given(**keywords) if _is_function(self._given) else self._given
            if _lightning.is_data_module(type(made)):
                made = _lightning.loaders_of(made)
        for holder in earlier.changed():
            for path, _, _ in differences(holder, earlier.before[holder]):
                name = path.split(".", 2)[-1]
                raise ValueError(
                    f'the function for {self._what} changes "{name}" of a dataset that other trials read, but they '
                    "train at the same time. Make the dataset in the function, or copy it there."
                )
        is_pair = isinstance(made, tuple | list) and len(made) == 2 and (type(made) is tuple or _gives_batches(made[0]))
        loaders = list(made) if is_pair else [made, None]
        for place, loader in enumerate(loaders):
            if isinstance(loader, Iterator):
                loaders[place] = _Remade(partial(self._given, **keywords), place if loader is not made else None)
            elif not _gives_batches(loader) and type(loader) is not list and (place == 0 or loader is not None):
                raise TypeError(f"{self._what} must give a DataLoader, but it gave a {type(loader).__name__}.")
        if not values.is_asking:
            self._made.append(({name: values.given.get(name, NOT_GIVEN) for name in values.used}, loaders))
        return loaders


class _Remade:
    """An iterable from a function that gives an iterator, or a pair with one at `place`."""

    def __init__(self, make: Callable[[], Any], place: int | None) -> None:
        self.make, self._place = make, place

    def __iter__(self) -> Iterator[Any]:
        return self.make() if self._place is None else self.make()[self._place]  # type: ignore[no-any-return]


class Data:
    """With no parts, it stands for the file that the sweep names."""

    def __init__(self, data: Any = None, validation: Any = None, test: Any = None, has_search: bool = False) -> None:
        if data is None and (validation is not None or test is not None):
            raise ValueError("a validation or test set needs `data` too. Beside a file, use data.validation_path.")
        self.layout = Layout()
        self.tensors: list[list[Tensor]] = [[], [], []]
        self.example: list[Tensor] = []  # Some rows, once any are known.
        self._reader: DatasetReader | None = None
        self._sources: dict[int, tuple[_Source, int]] = {}  # By part, with the place of its loader.
        self._streams: dict[tuple[int, int], Stream] = {}
        self._cache = Cache()
        for part, (what, given) in enumerate(zip(_NAMES, (data, validation, test), strict=True)):
            if _is_function(given) or _gives_batches(given) or _lightning.is_data_module(type(given)):
                self._sources[part] = _Source(given, what, has_search), 0
            elif given is not None:
                self._read(part, given)
        if 0 in self._sources and validation is None:
            self._sources[1] = self._sources[0][0], 1
        self.loaded_parts = list(self._sources)
        self.signatures = [source.signature for source, _ in self._sources.values()]
        self.takes_parameters = any(one.named or one.takes_trial for one in self.signatures)

    def __getstate__(self) -> dict[str, Any]:
        """The tensors are too large for a pickle."""
        return vars(self) | {"tensors": None, "example": [], "_streams": {}, "_cache": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _cache=Cache())

    @property
    def reread(self) -> Callable[[list[int], list[int], int], list[Tensor]] | None:
        """From some rows of the training data, each one's key and their pass's, to their tensors."""
        if (reader := self._reader) is None:
            return None
        return lambda rows, keys, pass_key: self.layout.flatten(reader.read(rows, keys, pass_key), "data")

    def arguments_of_loaders(self, values: Values) -> list[str]:
        names: set[str] = set()
        for source in dict.fromkeys(source for source, _ in self._sources.values()):
            source.loaders(values)
            names |= values.used
        return sorted(names)

    def peek(self, values: Values) -> None:
        """Learns the layout of a loader's batches."""
        if not self.example and 0 in self._sources:
            with closing(self._passes(self._loader(0, values), 0)) as passes:
                for batch in islice(passes.read(0, 0), 1):
                    self.example = self._flatten("data", batch)

    def stream(self, part: int, values: Values, seed: int, steps_per_epoch: int, memory: int) -> Stream:
        loader = self._loader(part, values)
        if (part, id(loader)) not in self._streams:
            self._cache.room = memory
            passes = self._passes(loader, seed if part == 0 else 0)
            stream = Stream(passes, partial(self._flatten, _NAMES[part]), _NAMES[part], steps_per_epoch, self._cache)
            self._streams[part, id(loader)] = stream
            self.example = self.example or stream.sample
        return self._streams[part, id(loader)]

    def usual_rows(self, values: Values) -> int:
        """Of a training batch from a loader."""
        stream = self._streams.get((0, id(self._loader(0, values))))
        return len((stream.shapes[0][0] if stream else self.example)[0])

    def close(self) -> None:
        self._cache.clear()
        while self._streams:
            self._streams.popitem()[1].close()

    def _read(self, part: int, given: Any) -> None:
        columns, reader = read_columns(given, _NAMES[part])
        tensors = self.tensors[part] = self.layout.flatten(columns, _NAMES[part])
        self._reader = reader if part == 0 else self._reader
        self.example = self.example or [one[:8] for one in tensors]
        if (found := self.layout.describe(tensors)) != (wanted := self.layout.describe(self.example)):
            raise ValueError(f"a row of {_NAMES[part]} is {found}, but one of data is {wanted}. Make them alike.")

    def _loader(self, part: int, values: Values) -> Any:
        source, place = self._sources[part]
        loader = source.loaders(values)[place]
        if loader is None:
            raise ValueError(
                "a DataLoader cannot be split, since it makes its own batches. Pass `validation` too, or its dataset."
            )
        return loader

    def _passes(self, loader: Any, seed: int) -> Passes:
        return IndexedPasses(loader, seed) if IndexedPasses.can_read(loader) else Passes(loader, seed)

    def _flatten(self, what: str, batch: Any) -> list[Tensor]:
        """Copies, since a loader may use its memory again, and each tensor from a worker holds a file open."""
        tensors = self.layout.flatten(batch, what)
        return [one.detach().to("cpu", copy=True, memory_format=torch.contiguous_format) for one in tensors]
