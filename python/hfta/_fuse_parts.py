"""The submodules of a fused module. Each stands for the submodule at the same path in all of its members."""

import copy
import copyreg
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from hfta._fuse_members import FUSE_AGAIN, Members, weights_by_name
from hfta._fuse_snapshot import derived_attributes, is_same

_IMMUTABLE = bool | int | float | complex | str | bytes | tuple | Enum | torch.dtype | torch.device | None


class _Differs(AttributeError, ValueError):
    """As an AttributeError, it lets `hasattr` and `dir` pass over the attribute."""


class _Handles:
    """Removes a hook from all members."""

    def __init__(self, handles: list[Any]) -> None:
        self._handles = handles

    def remove(self) -> None:
        for handle in self._handles:
            handle.remove()

    def __enter__(self) -> "_Handles":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


class _Each:
    """Stands for an object or a method of which each member has its own. What is done to it is done to them all."""

    _fused_state: tuple[list[Any], str, Members]

    def __init__(self, values: list[Any], name: str, members: Members) -> None:
        vars(self)["_fused_state"] = values, name, members

    def _fused_read(self, read: Callable[[Any], Any]) -> Any:
        values, name, members = self._fused_state
        return _joined([read(value) for value in values], name, members)

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("__", "_fused_")):
            raise AttributeError(name)
        return self._fused_read(lambda value: getattr(value, name))

    def __setattr__(self, name: str, new: Any) -> None:
        self._fused_read(lambda value: setattr(value, name, copy.deepcopy(new)))

    def __getitem__(self, key: Any) -> Any:
        return self._fused_read(lambda value: value[key])

    def __setitem__(self, key: Any, new: Any) -> None:
        self._fused_read(lambda value: value.__setitem__(key, copy.deepcopy(new)))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with self._fused_state[2].editing():
            return self._fused_read(lambda method: method(*args, **kwargs))

    def __eq__(self, other: object) -> Any:
        return self._fused_read(lambda value: value == other)

    def __bool__(self) -> Any:
        return self._fused_read(bool)

    def __len__(self) -> Any:
        return self._fused_read(len)

    def __repr__(self) -> str:
        return f"each of {self._fused_state[0]}"


def _joined(values: list[Any], name: str, members: Members) -> Any:
    """One value that stands for each member's own."""
    first = values[0]
    if isinstance(first, _IMMUTABLE | Tensor):
        if any(isinstance(leaf, Tensor) for leaf in tree_leaves(values)) or not all(
            is_same(one, first) for one in values
        ):
            raise _Differs(
                f'each of the fused modules has its own value from "{name}". Read it in unfuse(), or with '
                "fused.apply(function). Only forward is fused."
            )
        return first
    return first if len(values) > 1 and all(one is first for one in values) else _Each(values, name, members)


class Stack(nn.Module):
    """Holds the stacked weights. An attribute or mode that is set on it is set in each member."""

    # Its own names have a prefix, so that none hides an attribute of the members.
    _fused_members: Members
    _fused_path: str

    def __init__(self, members: Members, path: str) -> None:
        super().__init__()
        vars(self).update(_fused_members=members, _fused_path=path)

    def _fused_parts(self) -> list[nn.Module]:
        self._fused_members.follow_originals()
        return self._fused_members.parts(self._fused_path)

    def _fused_update(self) -> None:
        """Takes its mode and its submodules from the members."""
        parts = self._fused_members.parts(self._fused_path)
        vars(self)["training"] = parts[0].training
        names = [
            name for name, _ in parts[0].named_children() if all(one._modules.get(name) is not None for one in parts)
        ]
        children = {name: self._modules.get(name) for name in names}
        self._modules.clear()
        for name, child in children.items():
            part = Part(self._fused_members, f"{self._fused_path}.{name}".lstrip(".")) if child is None else child
            self._modules[name] = part
            Stack._fused_update(part)  # type: ignore[arg-type]

    def train(self, mode: bool = True) -> Any:
        for part in self._fused_parts():
            part.train(mode)
        # Otherwise a later train() or eval() on an original that is already in that mode could not be seen.
        self._fused_members.show_modes_to_originals()
        self._fused_update()
        return self

    def apply(self, fn: Callable[[nn.Module], None]) -> Any:
        """Calls the function on the submodules of each member, which have their present weights meanwhile."""
        parts = self._fused_parts()
        with self._fused_members.editing():
            for part in parts:
                part.apply(fn)
        return self

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith(("__", "_fused_")) or "_fused_members" not in vars(self):
                raise
        parts = self._fused_parts()
        values = [getattr(part, name) for part in parts]
        first = values[0]
        if isinstance(first, Tensor):
            for tied, weight in weights_by_name(self._fused_members.modules[0]).items():
                if weight is first and tied in self._fused_members.holders:
                    return self._fused_members.stacks()[tied]
        if not isinstance(first, Tensor):
            return _joined(values, name, self._fused_members)
        # A property or a derived weight would come from the members' own weights, which are stale.
        if not all(isinstance(vars(part).get(name), Tensor) and name not in derived_attributes(part) for part in parts):
            raise _Differs(f'each of the fused modules computes its own "{name}". Read it in unfuse().')
        stack = torch.stack(values)
        if not stack.requires_grad:  # So that a change in place reaches the members.
            for part, value in zip(parts, stack, strict=True):
                setattr(part, name, value)
        return stack

    def __setattr__(self, name: str, value: Any) -> None:
        is_own = name != "training" and (name in vars(self) or name == "_compiled_call_impl")
        if is_own or "_fused_members" not in vars(self):
            return super().__setattr__(name, value)
        parts = self._fused_parts()
        stack = self._parameters.get(name, self._buffers.get(name))
        if isinstance(value, Tensor) and stack is not None and Tensor.size(value) == stack.shape:
            super().__setattr__(name, value)
            return self._fused_members.adopt_stacks()
        if isinstance(value, nn.Parameter):
            raise ValueError(f'"{name}" cannot be added or replaced after fusing. {FUSE_AGAIN}')
        with self._fused_members.editing():
            for index, part in enumerate(parts):
                old = getattr(part, name, None)
                if isinstance(value, _Each):
                    setattr(part, name, value._fused_state[0][index])
                elif isinstance(value, Tensor):
                    is_stacked = isinstance(old, Tensor) and value.shape == (len(parts), *old.shape)
                    setattr(part, name, (value[index] if is_stacked else value).clone())
                elif hasattr(part, name) or isinstance(value, nn.Module):
                    setattr(part, name, copy.deepcopy(value))
                else:
                    setattr(part, name, value)

    def __delattr__(self, name: str) -> None:
        parts = self._fused_parts()
        with self._fused_members.editing():
            for part in parts:
                delattr(part, name)

    def register_parameter(self, name: str, param: nn.Parameter | None) -> None:
        if name not in self._parameters:
            raise ValueError(f'"{name}" cannot be added after fusing. {FUSE_AGAIN}')
        super().register_parameter(name, param)

    def add_module(self, name: str, module: nn.Module | None) -> None:
        setattr(self, name, module)


def _on_each_member(name: str) -> Callable[..., Any]:
    def register(self: Stack, *args: Any, **kwargs: Any) -> _Handles:
        handles = [getattr(part, name)(*args, **kwargs) for part in self._fused_parts()]
        self._fused_members.note_edit()
        return _Handles(handles)

    return register


class Part(Stack):
    """To `isinstance` it is of the members' class, so that code which looks for layers by their type finds it."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        kinds = {type(part) for part in self._fused_members.parts(self._fused_path)}
        return kinds.pop() if len(kinds) == 1 else nn.Module

    def __reduce_ex__(self, protocol: Any) -> Any:
        return copyreg._reconstructor, (Part, object, None), self.__getstate__()  # type: ignore[attr-defined]

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(f'"{self._fused_path}" cannot be called apart. Call the fused module, or use unfuse().')

    def __getitem__(self, key: int | str) -> Any:
        return self._modules[key] if isinstance(key, str) else list(self)[key]

    def __setitem__(self, key: int | str, module: nn.Module) -> None:
        setattr(self, key if isinstance(key, str) else list(self._modules)[key], module)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def get_extra_state(self) -> list[Any]:
        return [part.get_extra_state() for part in self._fused_parts()]

    def set_extra_state(self, state: list[Any]) -> None:
        for part, own in zip(self._fused_parts(), state, strict=True):
            part.set_extra_state(own)

    register_forward_pre_hook = _on_each_member("register_forward_pre_hook")
    register_forward_hook = _on_each_member("register_forward_hook")
    register_full_backward_pre_hook = _on_each_member("register_full_backward_pre_hook")
    register_full_backward_hook = _on_each_member("register_full_backward_hook")
    register_backward_hook = _on_each_member("register_backward_hook")
