"""Whether anything that a module's forward pass depends on has changed, quickly enough to ask at every call."""

import random
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import attrgetter
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm
from torch.utils.hooks import RemovableHandle

from hfta._holders import ATOMS, Generator
from hfta._reach import names_in

Attribute = tuple[nn.Module, str]

_ATOMS = set(ATOMS)
_HOOK_DICTS = {name for name in vars(nn.Module()) if "hooks" in name}
_GENERATORS = random.Random, np.random.Generator, np.random.RandomState, torch.Generator
_MOST_COMPARED = 1024  # Elements of a tensor. Its version misses a change made through `.data`.
_tensor_flags = attrgetter("_version", "requires_grad")
_tensor_hooks = attrgetter("_backward_hooks", "_post_accumulate_grad_hooks")


def _is_users(thing: Any) -> bool:
    """Whether a class or function is from outside PyTorch, NumPy, this package and the standard library."""
    package = str(getattr(thing, "__module__", "")).partition(".")[0]
    return package not in ("torch", "numpy", "hfta") and package not in sys.stdlib_module_names


def weight_hooks(part: nn.Module) -> list[Any]:
    """PyTorch's own hooks that compute a weight before each call, and do nothing else."""
    kinds = BasePruningMethod, SpectralNorm, WeightNorm
    return [hook for hook in part._forward_pre_hooks.values() if isinstance(hook, kinds)]


def derived_attributes(part: nn.Module) -> set[str]:
    """Those that PyTorch computes from the weights at each call: for weight_norm, pruning and recurrent layers."""
    names = {hook._tensor_name if isinstance(hook, BasePruningMethod) else hook.name for hook in weight_hooks(part)}
    return names | {"_flat_weights", "_flat_weight_refs"} if isinstance(part, nn.RNNBase) else names


def is_same(a: Any, b: Any) -> bool:
    """Tensors and arrays that cannot say count as different."""
    try:
        return a is b or bool(a == b)
    except (RuntimeError, ValueError, TypeError):
        return False


def _refill(container: Any, saved: Any) -> None:
    container.clear()
    (container.extend if isinstance(container, list | deque) else container.update)(saved)


class Snapshot:
    """The state below some modules, but for the values of their weights.

    With `with_code`, it is what a recording depends on: that includes the class attributes, closures and globals that
    their code reads, and nothing about the weights.
    """

    def __init__(self, modules: Iterable[nn.Module], *, with_code: bool) -> None:
        self._with_code = with_code
        # Lists side by side, so that one comparison in C checks most of the state.
        self._containers: list[Any] = []
        self._saved: list[Any] = []
        self._owners: list[Attribute] = []
        self._tensors: dict[int, tuple[Tensor, Any, Attribute]] = {}
        self._probes: list[tuple[Callable[[], Any], Any, Callable[[Any], Any] | None, Attribute]] = []
        self.reached: dict[int, Any] = {}  # All that was seen, by id.
        self.iterators: list[Attribute] = []  # Their state cannot be read.

        self._parts = [part for module in modules for part in module.modules()]
        self.reached.update((id(part), part) for part in self._parts)
        self._derived = [derived_attributes(part) for part in self._parts]
        self._attributes = [vars(part) for part in self._parts]
        self._saved_attributes = [dict(attributes) for attributes in self._attributes]
        for part, derived in zip(self._parts, self._derived, strict=True):
            for name, value in vars(part).items():
                if name not in derived:
                    self._walk(value, (part, name), set())
            self._walk(type(part), (part, "__class__"), set())

        self._all_tensors = [tensor for tensor, _, _ in self._tensors.values()]
        self._flags = list(map(_tensor_flags, self._all_tensors))
        self._hooks = list(map(_tensor_hooks, self._all_tensors))
        # Most containers are empty dicts of hooks. They need a look only if a hook has been registered somewhere.
        self._next_hook_id = RemovableHandle.next_id
        self._without_hooks: list[Any] = []
        self._compared, self._saved_compared = list(self._attributes), list(self._saved_attributes)
        for now, saved, (_, name) in zip(self._containers, self._saved, self._owners, strict=True):
            if not saved and name in _HOOK_DICTS:
                self._without_hooks.append(now)
            else:
                self._compared.append(now)
                self._saved_compared.append(saved)

    def is_current(self) -> bool:
        if self._next_hook_id != RemovableHandle.next_id:
            if any(self._without_hooks) or list(map(_tensor_hooks, self._all_tensors)) != self._hooks:
                return False
            self._next_hook_id = RemovableHandle.next_id
        return (
            is_same(self._compared, self._saved_compared)
            and list(map(_tensor_flags, self._all_tensors)) == self._flags
            and all(is_same(read(), saved) for read, saved, _, _ in self._probes)
        )

    def changes(self) -> list[Attribute]:
        """The attributes that were set or deleted, or below which something has changed."""
        found: list[Attribute] = []
        for part, saved, derived in zip(self._parts, self._saved_attributes, self._derived, strict=True):
            found += [(part, name) for name in changed_keys(vars(part), saved) if name not in derived]
        for now, saved, owner in zip(self._containers, self._saved, self._owners, strict=True):
            found += [] if is_same(now, saved) else [owner]
        for (tensor, flags, owner), hooks in zip(self._tensors.values(), self._hooks, strict=True):
            found += [] if (_tensor_flags(tensor), _tensor_hooks(tensor)) == (flags, hooks) else [owner]
        found += [owner for read, saved, _, owner in self._probes if not is_same(read(), saved)]
        return list({(id(part), name): (part, name) for part, name in found}.values())

    def before(self, container: Any) -> Any:
        """What a container held, or None if it is new."""
        return next((saved for now, saved in zip(self._containers, self._saved, strict=True) if now is container), None)

    def flags_before(self, tensor: Tensor) -> tuple[int, bool]:
        """Its version, and whether it required a gradient."""
        return self._tensors[id(tensor)][1] if id(tensor) in self._tensors else (0, False)

    def restore(self) -> None:
        """Puts back what has changed, but for large tensors."""
        nows, saveds = self._attributes + self._containers, self._saved_attributes + self._saved
        for now, saved in zip(nows, saveds, strict=True):
            if not is_same(now, saved):
                _refill(now, saved)
        for read, saved, write, _ in self._probes:
            if write and not is_same(read(), saved):
                write(saved)

    def _probe(self, read: Callable[[], Any], write: Callable[[Any], Any] | None, owner: Attribute) -> Any:
        self._probes.append((read, saved := read(), write, owner))
        return saved

    def _walk(self, value: Any, owner: Attribute, seen: set[int]) -> None:
        if type(value) in _ATOMS or id(value) in seen:
            return
        # Data is walked once for each attribute that holds it, so that a change names them all.
        if isinstance(value, nn.Module | type | FunctionType) and id(value) in self.reached:
            return
        seen.add(id(value))
        self.reached[id(value)] = value
        for child in self._note(value, owner):
            self._walk(child, owner, seen)

    def _note(self, value: Any, owner: Attribute) -> Iterable[Any]:
        """Notes the state that is in the value itself, and returns what it refers to."""
        if isinstance(value, dict | list | set | deque):
            self._containers.append(value)
            self._saved.append(
                dict(value) if isinstance(value, dict) else list(value) if isinstance(value, list) else value.copy()
            )
            self._owners.append(owner)
            return list(value.values() if isinstance(value, dict) else value)
        if isinstance(value, tuple | frozenset):
            return value
        if isinstance(value, Tensor):
            return self._note_tensor(value, owner)
        if isinstance(value, MethodType):
            return value.__self__, value.__func__
        if isinstance(value, partial):
            return value.func, value.args, value.keywords
        if isinstance(value, FunctionType):
            return self._note_function(value, owner) if self._with_code else ()
        if isinstance(value, type):
            return self._note_class(value, owner) if self._with_code and _is_users(value) else ()
        if isinstance(value, np.ndarray):
            self._probe(value.tobytes, None if value.dtype.hasobject else partial(_write_array, value), owner)
        elif isinstance(value, _GENERATORS) and not isinstance(value, random.SystemRandom):
            generator = Generator(value, "")
            self._probe(generator.content, generator.fill, owner)
        elif isinstance(value, Iterator) and not hasattr(value, "write"):
            self.iterators.append(owner)
        elif _is_users(type(value)) or isinstance(value, nn.Module | SimpleNamespace | Namespace):
            slots = [name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ())]
            held = [self._note_name(value, name, owner) for name in slots if not name.startswith("__")]
            return type(value), getattr(value, "__dict__", None), *held
        return ()

    def _note_name(self, holder: Any, name: str, owner: Attribute) -> Any:
        return self._probe(partial(getattr, holder, name, None), partial(setattr, holder, name), owner)

    def _note_tensor(self, tensor: Tensor, owner: Attribute) -> Iterable[Any]:
        if tensor.is_inference() or (self._with_code and owner[1] in ("_parameters", "_buffers")):
            return ()
        self._tensors[id(tensor)] = tensor, _tensor_flags(tensor), owner
        is_small = tensor.is_cpu and tensor.layout == torch.strided and tensor.numel() <= _MOST_COMPARED
        if is_small and type(tensor) is Tensor and owner[1] != "_buffers" and tensor.equal(tensor):  # Not with a NaN.
            saved = tensor.detach().clone()
            self._probe(lambda: tensor.equal(saved), lambda _: tensor.data.copy_(saved), owner)
        for hooks in _tensor_hooks(tensor):
            self._note(hooks, owner)  # What they refer to is no part of the forward pass.
        return ()

    def _note_class(self, kind: type, owner: Attribute) -> Iterable[Any]:
        held: list[Any] = list(kind.__bases__)
        for name, value in vars(kind).items():
            if isinstance(value, property | staticmethod | classmethod):
                held.append(value.fget if isinstance(value, property) else value.__func__)
            elif isinstance(value, FunctionType):
                held += [] if name == "__init__" else [self._note_name(kind, name, owner)]
            elif not name.startswith(("__", "_abc_")) and not hasattr(value, "__get__"):
                held.append(self._note_name(kind, name, owner))
        return held

    def _note_function(self, function: FunctionType, owner: Attribute) -> Iterable[Any]:
        held = [getattr(function, "__wrapped__", None)]
        if not _is_users(function):
            return held
        for cell in function.__closure__ or ():
            held.append(self._probe(partial(_read_cell, cell), partial(setattr, cell, "cell_contents"), owner))
        names = function.__globals__
        for name in names_in(function.__code__)[0] & names.keys():
            held.append(self._probe(partial(names.get, name), partial(names.__setitem__, name), owner))
        # A module of settings: `config.scale`.
        for module in [one for one in held if isinstance(one, type(sys))]:
            for name in vars(module).keys() & function.__code__.co_names:
                if type(vars(module)[name]) in _ATOMS:
                    self._note_name(module, name, owner)
        return [*held, function.__defaults__]


def changed_keys(now: dict[Any, Any], before: dict[Any, Any]) -> list[Any]:
    return [key for key in before | now if key not in now or key not in before or not is_same(now[key], before[key])]


def _read_cell(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has no value yet.
        return None


def _write_array(array: np.ndarray, saved: bytes) -> None:
    array[...] = np.frombuffer(saved, array.dtype).reshape(array.shape)
