"""Finds all that some objects and the user's code behind them can reach."""

import argparse
import dis
import hashlib
import os
import site
import sys
import sysconfig
import time
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from torch import Tensor, nn

from hfta._holders import ATOMS, Attributes, ClassAttributes, Entries, Globals, Holder, Numbers, holder_of

_MOST_CHILDREN = 2000  # A longer list is data.


@cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    folders += [folder for folder in sys.path if folder.endswith(("site-packages", "dist-packages"))]
    return tuple(os.path.join(folder, "") for folder in [*folders, os.path.dirname(__file__)])


@cache
def is_users(module_name: str) -> bool:
    """Whether a Python module is a script, a notebook or other code that is not installed."""
    file = getattr(sys.modules.get(module_name), "__file__", None)
    if file is None:
        return module_name in ("__main__", "__mp_main__") or module_name not in sys.modules
    return not file.startswith(_library_folders())


def _with_inner_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner_code(constant)


@lru_cache(4096)
def names_in(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that it uses, and every name or text in it."""
    codes = list(_with_inner_code(code))
    uses = [one for part in codes for one in dis.get_instructions(part) if one.opname.endswith(("_GLOBAL", "_NAME"))]
    words = {word for part in codes for word in (*part.co_names, *part.co_consts) if isinstance(word, str)}
    return frozenset(one.argval for one in uses), frozenset(words)


def _is_common(value: Any) -> bool:
    """A wrapper of one object's method has the name of a class's function, but belongs to that object."""
    is_named = isinstance(value, type | FunctionType) and "<locals>" not in value.__qualname__
    return is_named and not isinstance(getattr(value, "__wrapped__", None), MethodType)


def _joined(path: str, key: Any) -> str:
    if key in ("", "_modules", "_buffers", "_parameters"):
        return path
    return f"{path}.{key}" if path else str(key)


class Reach:
    """The holders of state that were found, each under the first path that led to it.

    It goes into modules, containers and the user's own objects, functions and classes. With `into_libraries`, it goes
    into every object. What all trials have in common, such as globals and classes, it leaves to any `outer` reach.
    """

    def __init__(self, outer: "Reach | None" = None, ignored: Iterable[Any] = (), into_libraries: bool = False) -> None:
        self.holders: dict[str, Holder] = {}
        self.objects: dict[str, Any] = {}  # By path.
        self.paths: dict[int, str] = {}  # By `id`.
        self.classes: dict[str, type] = {}
        self.codes: list[CodeType] = []
        self._outer, self._into_libraries = outer, into_libraries
        self._ignored = {id(one) for one in ignored}

    def add(self, root: Any, path: str) -> None:
        waiting = deque([(root, path)])
        while waiting:
            value, path = waiting.popleft()
            if isinstance(value, ATOMS) or id(value) in self.paths or (self._outer and id(value) in self._outer.paths):
                continue
            if self._outer and _is_common(value):
                self._outer.add(value, value.__qualname__)
                continue
            unique = path
            while unique in self.objects:
                unique += "'"
            self.objects[unique], self.paths[id(value)] = value, unique
            if id(value) not in self._ignored:
                waiting.extend((child, _joined(path, key)) for key, child in self._visit(value, unique))

    def _hold(self, holder: Holder | None) -> list[tuple[Any, Any]]:
        if holder is None:
            return []
        while holder.path in self.holders:
            holder.path += "'"
        self.holders[holder.path] = holder
        children = list(holder.children())
        return children if len(children) <= _MOST_CHILDREN else []

    def _visit(self, value: Any, path: str) -> list[tuple[Any, Any]]:
        if isinstance(value, nn.Module):
            return [*self._hold(Attributes(value, path)), *_hooks_of(value), ("class", type(value))]
        if isinstance(value, nn.Parameter):  # Outside a trial's module it is a base's, which is copied or only read.
            return self._hold(Numbers(value, path)) if self._outer else []
        if isinstance(value, Tensor):
            return self._hold(holder_of(value, path))
        if isinstance(value, FunctionType):
            return self._visit_function(value, path) if is_users(value.__module__ or "") else _wrapped_by(value)
        if isinstance(value, type):
            if not is_users(value.__module__):
                return []
            self.classes[value.__qualname__] = value
            special = [(name, one) for name, one in vars(value).items() if name.startswith("__") and callable(one)]
            return [*self._hold(ClassAttributes(value, path)), *special, *enumerate(value.__bases__)]
        if isinstance(value, MethodType):
            return [("", value.__self__), (value.__name__, value.__func__)]
        if isinstance(value, partial):
            return [("", value.func), *enumerate(value.args), *value.keywords.items()]
        if isinstance(value, staticmethod | classmethod | property):
            return [("", value.fget if isinstance(value, property) else value.__func__)]
        if isinstance(value, tuple):
            return list(enumerate(value[:_MOST_CHILDREN]))
        if holder := holder_of(value, path):
            return self._hold(holder)
        is_open = is_users(type(value).__module__) or isinstance(value, SimpleNamespace | argparse.Namespace)
        if (is_open or self._into_libraries) and hasattr(value, "__dict__") and not isinstance(value, ModuleType):
            return [*self._hold(Attributes(value, path)), ("class", type(value))]
        return []

    def _visit_function(self, function: FunctionType, path: str) -> list[tuple[Any, Any]]:
        code = function.__code__
        (self._outer or self).add_code(function)
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        defaults = [*enumerate(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).items()]
        return [*cells, *defaults, *self._hold(Attributes(function, path))]

    def add_code(self, function: FunctionType) -> None:
        """And the globals that it uses, in its own module or in another of the user's."""
        code = function.__code__
        if any(code is known for known in self.codes):
            return
        self.codes.append(code)
        names, words = names_in(code)
        for name, value in self._hold(Globals(function.__globals__, f"the globals of {function.__qualname__}", names)):
            if isinstance(value, ModuleType) and is_users(value.__name__):
                for inner, one in self._hold(Globals(vars(value), f"{name} in {function.__qualname__}", words)):
                    self.add(one, f"{name}.{inner}")
            else:
                self.add(value, name)

    def digests(self, left_out: Iterable[str]) -> tuple[str, str]:
        """Of the code, and of the plain values that it names outside some holders. Comments and lines do not count."""
        parts = [
            (part.co_code, part.co_names, [_constant_text(one) for one in part.co_consts if one != _docstring(part)])
            for code in self.codes
            for part in _with_inner_code(code)
        ]
        words = {"", *(word for code in self.codes for word in names_in(code)[1])}
        numbers = [
            (path, key, value)
            for path, holder in self.holders.items()
            if path not in left_out and isinstance(holder, Entries)
            for key, value in holder.children()
            if isinstance(value, int | float | str) and key in words and not _is_a_time(value)
        ]
        defaults = [
            [one for one in (*(f.__defaults__ or ()), *(f.__kwdefaults__ or {}).values()) if isinstance(one, ATOMS)]
            for f in self.objects.values()
            if isinstance(f, FunctionType) and is_users(f.__module__ or "")
        ]
        bound = [
            [one for one in (*f.args, *f.keywords.values()) if isinstance(one, ATOMS)]
            for f in self.objects.values()
            if isinstance(f, partial)
        ]
        return digest_of((parts, defaults, bound)), digest_of(numbers)


def digest_of(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _is_a_time(value: Any) -> bool:
    """Such as a script's start, for its log."""
    return isinstance(value, float) and abs(value - time.time()) < 1e7


def _docstring(code: CodeType) -> Any:
    first = code.co_consts[0] if code.co_consts else None
    is_used = any(one.argval is first for one in dis.get_instructions(code))
    return first if isinstance(first, str) and not is_used else code


def _constant_text(constant: Any) -> str:
    if isinstance(constant, CodeType):
        return "code"
    return repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)


def _wrapped_by(function: FunctionType) -> list[tuple[Any, Any]]:
    """A library's decorator, such as `torch.no_grad()`, may hide the user's function."""
    return [("", function.__wrapped__)] if hasattr(function, "__wrapped__") else []


def _hooks_of(module: nn.Module) -> list[tuple[Any, Any]]:
    hooks = [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
    hooks += [*module._backward_pre_hooks.values(), *module._backward_hooks.values()]
    for parameter in module._parameters.values():
        if parameter is not None:
            hooks += [
                *(parameter._backward_hooks or {}).values(),
                *(parameter._post_accumulate_grad_hooks or {}).values(),
            ]
    return [("hook", hook) for hook in hooks]
