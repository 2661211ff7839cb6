"""The objects in which Python code can keep state. Each kind says what it holds now, and can be set back to that."""

import itertools
import operator
import random
from collections import OrderedDict, deque
from collections.abc import Iterable
from types import CellType
from typing import Any

import numpy
import torch
from torch import Tensor, nn

ATOMS = (type(None), bool, int, float, complex, str, bytes)
_MOST_COPIED = 1 << 18  # Of the numbers in a tensor or an array. Larger ones are data, or weights.
# Its mode and its hooks are not the training's to keep, and a recurrent layer's list only repeats its parameters.
_NOT_STATE = frozenset(vars(nn.Module())) - {"_parameters", "_buffers", "_modules"} | {
    "_flat_weights",
    "_flat_weight_refs",
}


def is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, ATOMS) and a == b)


class Holder:
    """`content` gives a snapshot, which shares the objects that it holds, and `fill` puts one back."""

    def __init__(self, subject: Any, path: str) -> None:
        self.subject, self.path = subject, path

    def content(self) -> Any:
        raise NotImplementedError

    def fill(self, content: Any) -> None:
        raise NotImplementedError

    def differs_from(self, content: Any, thoroughly: bool) -> bool:
        return bool(self.content() != content)

    def children(self) -> Iterable[tuple[Any, Any]]:
        return ()


class Entries(Holder):
    """A dict. Its snapshot is a dict too. A subclass may make a new object at each lookup, so none of its code runs."""

    def content(self) -> dict[Any, Any]:
        return dict(self._base().items(self.subject))

    def fill(self, content: dict[Any, Any]) -> None:
        self._base().clear(self.subject)
        for key, value in content.items():
            self._base().__setitem__(self.subject, key, value)

    def _base(self) -> Any:
        return OrderedDict if isinstance(self.subject, OrderedDict) else dict

    def differs_from(self, content: dict[Any, Any], thoroughly: bool) -> bool:
        now = self.content()
        return now.keys() != content.keys() or not (
            all(map(operator.is_, now.values(), map(content.get, now)))
            or all(map(is_same, now.values(), map(content.get, now)))
        )

    def children(self) -> Iterable[tuple[Any, Any]]:
        return self.content().items()


class Attributes(Entries):
    """Those of an object, which is not asked, so none of its code runs."""

    def content(self) -> dict[Any, Any]:
        names = vars(self.subject)
        if isinstance(self.subject, nn.Module):
            return {name: value for name, value in names.items() if name not in _NOT_STATE}
        return dict(names)

    def fill(self, content: dict[Any, Any]) -> None:
        for name in self.content().keys() - content.keys():
            del vars(self.subject)[name]
        vars(self.subject).update(content)


class ClassAttributes(Entries):
    def content(self) -> dict[Any, Any]:
        return {name: value for name, value in vars(self.subject).items() if not name.startswith(("__", "_abc_"))}

    def fill(self, content: dict[Any, Any]) -> None:
        now = self.content()
        for name in now.keys() - content.keys():
            delattr(self.subject, name)
        for name, value in content.items():
            if now.get(name, now) is not value:
                setattr(self.subject, name, value)


class Globals(Entries):
    """Some names of a Python module's dict."""

    def __init__(self, subject: dict[str, Any], path: str, names: Iterable[str]) -> None:
        super().__init__(subject, path)
        self._names = sorted(names)

    def content(self) -> dict[Any, Any]:
        return {name: self.subject[name] for name in self._names if name in self.subject}

    def fill(self, content: dict[Any, Any]) -> None:
        for name in self.content().keys() - content.keys():
            del self.subject[name]
        self.subject.update(content)


class Cell(Entries):
    """A variable of an enclosing function."""

    def content(self) -> dict[Any, Any]:
        try:
            return {"": self.subject.cell_contents}
        except ValueError:  # It is yet to be assigned.
            return {}

    def fill(self, content: dict[Any, Any]) -> None:
        if content:
            self.subject.cell_contents = content[""]
        elif self.content():
            del self.subject.cell_contents


class Items(Holder):
    """A list, a deque or a set. Its snapshot is a list."""

    def content(self) -> list[Any]:
        return list(self.subject)

    def fill(self, content: list[Any]) -> None:
        self.subject.clear()
        self.subject.update(content) if isinstance(self.subject, set) else self.subject.extend(content)

    def differs_from(self, content: list[Any], thoroughly: bool) -> bool:
        if isinstance(self.subject, set):
            return self.subject != set(content)
        return len(self.subject) != len(content) or not (
            all(map(operator.is_, self.subject, content)) or all(map(is_same, self.subject, content))
        )

    def children(self) -> Iterable[tuple[Any, Any]]:
        return () if isinstance(self.subject, set) else enumerate(self.subject)


class Numbers(Holder):
    """A tensor's. A write through `.data` leaves its version alone, so a thorough look compares the numbers."""

    def content(self) -> tuple[int, Tensor | None]:
        return self.subject._version, self.subject.detach().clone() if self.subject.numel() <= _MOST_COPIED else None

    def fill(self, content: tuple[int, Tensor | None]) -> None:
        if content[1] is None:
            raise ValueError(f"the model changes {self.path}, a large tensor outside it. Make that one of its buffers.")
        if self.subject.shape == content[1].shape:
            self.subject.data.copy_(content[1])
        else:
            self.subject.data = content[1].clone()

    def differs_from(self, content: tuple[int, Tensor | None], thoroughly: bool) -> bool:
        version, numbers = content
        if numbers is None or not (thoroughly or version != self.subject._version):
            return bool(version != self.subject._version)
        now = self.subject.detach()
        return now.shape != numbers.shape or not bool(torch.isclose(now, numbers, 0, 0, equal_nan=True).all())


class ArrayNumbers(Holder):
    def content(self) -> Any:
        return self.subject.copy()

    def fill(self, content: Any) -> None:
        self.subject[...] = content

    def differs_from(self, content: Any, thoroughly: bool) -> bool:
        return bool(self.subject.tobytes() != content.tobytes())


class Generator(Holder):
    """Of random numbers: Python's, NumPy's or PyTorch's. Its snapshot has only plain values."""

    def content(self) -> Any:
        if isinstance(self.subject, random.Random):
            return self.subject.getstate()
        if isinstance(self.subject, torch.Generator):
            return bytes(self.subject.get_state().tolist())
        bits = getattr(self.subject, "bit_generator", None)
        return _without_arrays(bits.state if bits else self.subject.get_state(legacy=False))

    def fill(self, content: Any) -> None:
        if isinstance(self.subject, random.Random):
            self.subject.setstate(content)
        elif isinstance(self.subject, torch.Generator):
            self.subject.set_state(torch.tensor(list(content), dtype=torch.uint8))
        elif hasattr(self.subject, "bit_generator"):
            self.subject.bit_generator.state = content
        else:
            self.subject.set_state(content)

    def seed(self, seed: int) -> None:
        if isinstance(self.subject, torch.Generator):
            self.subject.manual_seed(seed)
        elif bits := getattr(self.subject, "bit_generator", None):
            bits.state = type(bits)(seed).state
        else:
            self.subject.seed(seed if isinstance(self.subject, random.Random) else [seed % 2**32, seed >> 32])


class Iteration(Holder):
    """An iterator whose progress shows, but cannot be set."""

    def content(self) -> Any:
        return repr(self.subject) if isinstance(self.subject, itertools.count) else operator.length_hint(self.subject)

    def fill(self, content: Any) -> None:
        raise ValueError(
            f"the model advances the iterator {self.path}, which no checkpoint can hold. Count with an int instead."
        )


def _without_arrays(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _without_arrays(value) for key, value in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state


def holder_of(value: Any, path: str) -> Holder | None:
    """For the built-in kinds. An object's attributes are the caller's to judge."""
    if isinstance(value, Tensor):
        is_plain = value.layout == torch.strided and not (value.is_inference() or value.is_meta or value.is_nested)
        return Numbers(value, path) if is_plain and not value.requires_grad else None
    if isinstance(value, dict | list | deque | set):
        return None if len(value) > _MOST_COPIED else (Entries if isinstance(value, dict) else Items)(value, path)
    if isinstance(value, CellType):
        return Cell(value, path)
    if isinstance(value, random.Random | torch.Generator):
        return None if isinstance(value, random.SystemRandom) else Generator(value, path)
    if isinstance(value, itertools.count) or (hasattr(type(value), "__next__") and operator.length_hint(value)):
        return Iteration(value, path)
    if isinstance(value, numpy.ndarray):
        is_plain = value.size <= _MOST_COPIED and value.flags.writeable and value.dtype.kind in "biufc"
        return ArrayNumbers(value, path) if is_plain else None
    module = str(type(value).__module__)  # That of Cython's functions is a descriptor.
    if module.startswith("numpy.random") and hasattr(value, "random"):
        return Generator(value, path)
    return None
