"""What a module keeps outside its parameters and buffers: seeing it change, and taking it through a checkpoint."""

import json
import random
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy
import torch
from torch import Tensor

from hfta._holders import ATOMS, Entries, Generator, Holder, Iteration, Numbers, holder_of, is_same
from hfta._reach import Reach

STATE = "hfta:state"  # In a checkpoint: JSON as bytes. The tensors that it mentions have their numbers after a slash.
_SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset, torch.Size)}
_MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (dict, OrderedDict, Counter, defaultdict)}
_DEFAULTS: dict[str, Any] = {kind.__name__: kind for kind in (int, float, list, set, dict)}  # Of a defaultdict.
_GENERATORS: dict[str, Any] = {
    "Generator": torch.Generator,
    "Random": random.Random,
    "RandomState": numpy.random.RandomState,
    "PCG64": numpy.random.default_rng,
}
_CPU = torch.device("cpu")


class Watch:
    """Remembers what some holders had when it was made."""

    def __init__(self, holders: Iterable[Holder]) -> None:
        self.before = {holder: holder.content() for holder in holders}

    def changed(self) -> list[Holder]:
        return [holder for holder, content in self.before.items() if holder.differs_from(content, thoroughly=True)]


def differences(holder: Holder, before: Any) -> Iterator[tuple[str, Any, Any]]:
    """The path of each thing that changed in it, with what that was and is."""
    now = holder.content()
    if not isinstance(holder, Entries):
        yield holder.path.rstrip("'"), before, now
        return
    for key in [*now, *(before.keys() - now.keys())]:
        if key not in before or key not in now or not is_same(before[key], now[key]):
            yield f"{holder.path.rstrip(chr(39))}.{key}".strip("."), before.get(key), now.get(key)


class _Lost:
    """Takes the place of an object that a step made and no checkpoint can hold. Most are never read again."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self._refuse()

    def _refuse(self, *arguments: Any) -> NoReturn:
        raise ValueError(
            f"the model reads a {self._kind} that it made in an earlier step, but no checkpoint can hold one. "
            "Keep tensors, numbers, lists and dicts in its place."
        )

    __getitem__ = __setitem__ = __call__ = __next__ = __len__ = __contains__ = _refuse


class _Encoder:
    def __init__(self, reaches: Sequence[Reach]) -> None:
        self.tensors: list[Tensor] = []
        self._reaches = reaches

    def encode(self, value: Any, depth: int = 0) -> Any:
        """JSON's own values stand for themselves, and all others are lists that start with their kind."""
        if isinstance(value, numpy.ndarray | numpy.generic) and value.dtype.kind in "biufc":
            return [
                "array",
                value.dtype.str,
                value.shape if isinstance(value, numpy.ndarray) else None,
                value.tobytes().hex(),
            ]
        if isinstance(value, complex | bytes):
            return ["bytes", value.hex()] if isinstance(value, bytes) else ["complex", value.real, value.imag]
        if isinstance(value, ATOMS):
            return value
        for place, reach in enumerate(self._reaches):
            if id(value) in reach.paths:
                return ["known", place, reach.paths[id(value)]]
        if isinstance(value, Tensor) and value.layout == torch.strided:
            self.tensors.append(value.detach().cpu().clone())
            return ["tensor", len(self.tensors) - 1]
        kind = type(value)
        if isinstance(holder := holder_of(value, ""), Generator) and getattr(value, "device", _CPU) == _CPU:
            name = type(getattr(value, "bit_generator", value)).__name__
            if name in _GENERATORS:
                return ["generator", name, self.encode(holder.content())]
        if depth < 32:  # Or it holds itself.
            if kind in _SEQUENCES.values() or kind is deque:
                return [kind.__name__, [self.encode(one, depth + 1) for one in value], getattr(value, "maxlen", None)]
            maker = getattr(value, "default_factory", dict)
            if kind in _MAPPINGS.values() and maker in _DEFAULTS.values():
                pairs = [[self.encode(one, depth + 1) for one in pair] for pair in value.items()]
                return [kind.__name__, pairs, maker.__name__]
            if hasattr(value, "__dict__") and any(kind in reach.classes.values() for reach in self._reaches):
                return ["object", kind.__qualname__, self.encode(vars(value), depth + 1)]
        return ["lost", value._kind if kind is _Lost else kind.__name__]


def _decode(coded: Any, reaches: Sequence[Reach], tensors: Mapping[str, Tensor]) -> Any:
    """It calls no code that a checkpoint names, and makes objects only of classes that the model's code reaches."""
    if not isinstance(coded, list):
        return coded
    kind, first, *rest = coded

    def inner(one: Any) -> Any:
        return _decode(one, reaches, tensors)

    if kind == "array":
        array = numpy.frombuffer(bytes.fromhex(rest[1]), first).copy()
        return array[0] if rest[0] is None else array.reshape(rest[0])
    if kind == "object":
        made: Any = object.__new__(next(reach.classes[first] for reach in reaches if first in reach.classes))
        vars(made).update(inner(rest[0]))
        return made
    if kind in _MAPPINGS:
        entries = {inner(key): inner(value) for key, value in first}
        return defaultdict(_DEFAULTS[rest[0]], entries) if kind == "defaultdict" else _MAPPINGS[kind](entries)
    if kind == "generator":
        generator = _GENERATORS[first]()
        Generator(generator, "").fill(inner(rest[0]))
        return generator
    if kind in _SEQUENCES or kind == "deque":
        return deque(map(inner, first), rest[0]) if kind == "deque" else _SEQUENCES[kind](list(map(inner, first)))
    makers = {
        "bytes": lambda: bytes.fromhex(first),
        "complex": lambda: complex(first, rest[0]),
        "known": lambda: reaches[first].objects[rest[0]],
        "tensor": lambda: tensors[f"{STATE}/{first}"].clone(),
        "lost": lambda: _Lost(first),
    }
    return makers[kind]()


def save(contents: Mapping[Holder, Any], reaches: Sequence[Reach]) -> list[tuple[str, Tensor]]:
    """The snapshots of some of the reaches' holders, as the tensors of a checkpoint."""
    if not contents:
        return []
    encoder, entries = _Encoder(reaches), []
    for holder, content in contents.items():
        if isinstance(holder, Iteration):
            holder.fill(content)
        if isinstance(holder, Numbers) and content[1] is None:
            content = 0, holder.subject.detach()
        place = next(place for place, reach in enumerate(reaches) if reach.holders.get(holder.path) is holder)
        entries.append([place, holder.path, encoder.encode(content)])
    text = torch.frombuffer(bytearray(json.dumps(entries).encode()), dtype=torch.uint8).clone()
    return [(STATE, text), *((f"{STATE}/{place}", tensor) for place, tensor in enumerate(encoder.tensors))]


def load(tensors: Mapping[str, Tensor], reaches: Sequence[Reach]) -> dict[Holder, Any]:
    """The reverse."""
    entries = json.loads(bytes(tensors[STATE].tolist())) if STATE in tensors else []
    try:
        return {reaches[place].holders[path]: _decode(coded, reaches, tensors) for place, path, coded in entries}
    except (KeyError, StopIteration) as error:
        raise ValueError(f"the checkpoint holds {error}, which the model's code no longer has.") from None
