"""Several modules as one, for a training loop of the user's own."""

import random
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from hfta import _core
from hfta._fuse_members import Members, Weights, kinds_of, weights_by_name
from hfta._fuse_parts import Stack
from hfta._fuse_snapshot import Snapshot, derived_attributes, weight_hooks
from hfta._fuse_tensors import as_plain_tensors, slices_of, with_separate_slices
from hfta._watch import no_fast_path, watching
from hfta._weights import copy_module

Pass = Callable[[list[Tensor], list[Tensor]], Any]  # Of the inputs and the stacked weights.

_MOST_RECORDINGS = 256  # Each takes memory, and the time of several calls.
_MOST_PACKED = 8  # Recordings on lane kernels, each of which keeps the memory of a pass.
_MOST_STATES = 8  # Of the modules' attributes, such as training and evaluation, for which recordings are kept.
_HOOKS = "forward_pre_hooks", "forward_hooks", "backward_pre_hooks", "backward_hooks"
_GLOBAL_HOOKS = [getattr(nn.modules.module, f"_global_{name}") for name in _HOOKS]


class _Layout:
    """Where the tensors are in some nested arguments or results, and all that is not a tensor."""

    def __init__(self, nested: Any) -> None:
        leaves, self._spec = pytree.tree_flatten(nested)
        self._leaves = [Tensor if isinstance(leaf, Tensor) else leaf for leaf in leaves]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Layout) and (self._spec, self._leaves) == (other._spec, other._leaves)

    def filled(self, tensors: Iterable[Tensor]) -> Any:
        rest = iter(tensors)
        return pytree.tree_unflatten([next(rest) if leaf is Tensor else leaf for leaf in self._leaves], self._spec)


def _tensors_in(nested: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(nested) if isinstance(leaf, Tensor)]


def _is_plain(value: Any) -> bool:
    """Whether it cannot change, or hide a tensor."""
    return isinstance(value, Tensor | int | float | str | None)


def _call(module: nn.Module, weights: Weights, arguments: Any) -> Any:
    """Calls the module with these weights in place of its own. A buffer that it replaces is replaced in `weights`."""
    # torch.func.functional_call misses weights in plain lists, and fails to put back those of a layer used twice.
    names = {id(own): name for name, own in weights_by_name(module).items() if name in weights}
    parts = list(module.modules())
    holders = [one for part in parts for one in vars(part).values() if isinstance(one, dict | list) and one]
    swaps = [
        (holder, key, own, names[id(own)])
        for holder in holders
        for key, own in (holder.items() if isinstance(holder, dict) else enumerate(holder))
        if id(own) in names
    ]
    derived = [(vars(part), key, vars(part).get(key)) for part in parts for key in derived_attributes(part)]
    given, (args, kwargs) = dict(weights), arguments
    may_be_compiled = "torch._dynamo" in sys.modules  # Importing it takes a second.
    try:
        for holder, key, _, name in swaps:
            holder[key] = given[name]
        with no_fast_path(), torch.compiler.set_stance("force_eager") if may_be_compiled else nullcontext():
            return module(*args, **kwargs)
    finally:
        for holder, key, own, name in swaps:
            if holder[key] is not given[name]:
                weights[name] = holder[key]
            holder[key] = own
        for attributes, key, value in derived:
            attributes[key] = value


def _has_hooks(part: nn.Module) -> bool:
    others = part._forward_hooks or part._backward_pre_hooks or part._backward_hooks
    return bool(others) or len(part._forward_pre_hooks) > len(weight_hooks(part))


def _check_trained_weights(members: Members, outputs: list[Tensor], inputs: list[Tensor]) -> None:
    """Raises if a gradient would go to a module's own parameter, which no step changes, in place of its stack."""
    seen: set[Any] = {tensor.grad_fn for tensor in inputs} | {None}
    nodes: list[Any] = [tensor.grad_fn for tensor in outputs]
    leaves = set()
    while nodes:
        if (node := nodes.pop()) not in seen:
            seen.add(node)
            nodes += [earlier for earlier, _ in node.next_functions]
            if type(leaf := getattr(node, "variable", None)) is nn.Parameter:
                leaves.add(id(leaf))
    if not leaves:
        return
    for module in *members.modules, *(original.module for original in members.originals):
        for name, parameter in module.named_parameters():
            if id(parameter) in leaves:
                raise ValueError(
                    f'the model reaches "{name}" through a closure or another object, but hfta.fuse trains a '
                    "copy of it. Read it as an attribute of self, or of the module that a hook is passed."
                )


@contextmanager
def _leaving_no_trace(modules: list[nn.Module]) -> Iterator[None]:
    """Undoes what copies of the modules do to the state that they share with them, and refuses if there is any."""
    snapshot, python_state, numpy_state = Snapshot(modules, with_code=True), random.getstate(), np.random.get_state()
    if snapshot.iterators:
        raise _core.Unfusable(f'has an iterator in "{snapshot.iterators[0][1]}"')
    try:
        yield
        if not snapshot.is_current():
            raise _core.Unfusable("changes a global, a class attribute or a variable of a closure")
    finally:
        snapshot.restore()
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _record(members: Members, arguments: Any, may_pack: bool) -> Pass:
    """Raises Unfusable. It runs copies of the modules, on copies of their weights."""
    layout, inputs = _Layout(arguments), _tensors_in(arguments)
    if not all(map(_is_plain, pytree.tree_leaves(arguments))):
        raise _core.Unfusable("takes something other than tensors, numbers, text, tuples, lists and dicts")
    stacks = members.stacks()
    seeds = list(range(len(members.modules)))
    copies = [
        copy_module(one, {id(weight): weight for weight in weights_by_name(one).values()}) for one in members.modules
    ]
    results: list[Any] = []

    def member(index: int) -> tuple[Callable[[list[Tensor]], list[Tensor]], list[tuple[str, Tensor]]]:
        weights = {name: all.detach()[index].clone().requires_grad_(all.requires_grad) for name, all in stacks.items()}

        def run(inputs: list[Tensor]) -> list[Tensor]:
            after = dict(weights)
            with watching(copies[index]):
                results.append(_call(copies[index], after, layout.filled(inputs)))
            replaced = {name: one for name, one in after.items() if one is not weights[name]}
            if any(
                one is None or kinds_of([one.detach()]) != kinds_of([weights[name].detach()])
                for name, one in replaced.items()
            ):
                _core.refuse_recording("replaces a buffer with one of another shape or dtype")
            else:
                for name, value in [(name, one.detach().clone()) for name, one in replaced.items()]:
                    weights[name].copy_(value)
            return _tensors_in(results[-1])

        return run, list(weights.items())

    forward = _core.Forward([member(index) for index in seeds], inputs, may_pack)
    _check_trained_weights(members, _tensors_in(results), inputs)
    of_result = _Layout(results[0])
    if not all(all(map(_is_plain, pytree.tree_leaves(one))) and _Layout(one) == of_result for one in results):
        raise _core.Unfusable("gives something that cannot be stacked")

    after = {name: stack.clone() for name, stack in stacks.items()}
    forward.run(inputs, list(after.values()), seeds)
    members.written.update(name for name, stack in stacks.items() if not stack.equal(after[name]))

    def run_fused(inputs: list[Tensor], stacks: list[Tensor]) -> Any:
        drawn = torch.randint(2**62, (len(seeds),), device="cpu").tolist() if forward.draws() else seeds
        return of_result.filled(forward.run(inputs, stacks, drawn))

    return run_fused


class _Recordings:
    """The fused passes for each state of the modules, and for each kind of call."""

    def __init__(self, members: Members) -> None:
        self._members = members
        self._states: list[tuple[Snapshot, dict[Any, list[tuple[_Layout, Pass]]]]] = []  # The latest is first.
        self._new_states_in_a_row = 0
        self._refusal: str | None = None  # It lasts, since trying again would cost several calls each time.
        self._warnings: set[str] = set()

    def __reduce__(self) -> Any:
        return _Recordings, (self._members,)

    def find(self, arguments: Any, layout: _Layout, tensors: list[Tensor]) -> Pass | None:
        """None if the modules must run one by one. `tensors` are the inputs, and then the stacks."""
        reason = self._refusal or ("is under a global hook" if any(_GLOBAL_HOOKS) else None)
        if not reason and self._members.refer_to_originals():
            reason = "has a function that refers to a module that was given, and not to its copy"
        if not reason and (state := self._known_state()) is None:
            if any(_has_hooks(part) for module in self._members.modules for part in module.modules()):
                reason = "has a hook, which must be called for each module"
        if not reason:
            try:
                return self._pass(self._new_state() if state is None else state, arguments, layout, tensors)
            except _core.Unfusable as refusal:
                reason = self._refusal = str(refusal)
                self._states.clear()
        if reason not in self._warnings:
            self._warnings.add(reason)
            warnings.warn(f"the modules run one by one, which is slower: the model {reason}", stacklevel=6)
        return None

    def _known_state(self) -> dict[Any, list[tuple[_Layout, Pass]]] | None:
        for place, (snapshot, passes) in enumerate(self._states):
            if snapshot.is_current():
                self._states.insert(0, self._states.pop(place))
                self._new_states_in_a_row = 0
                return passes
        return None

    def _new_state(self) -> dict[Any, list[tuple[_Layout, Pass]]]:
        self._new_states_in_a_row += 1
        if self._new_states_in_a_row > _MOST_STATES:
            raise _core.Unfusable("has an attribute that changes at every call, which a buffer could hold")
        self._states = [(Snapshot(self._members.modules, with_code=True), {}), *self._states[: _MOST_STATES - 1]]
        return self._states[0][1]

    def _pass(
        self, state: dict[Any, list[tuple[_Layout, Pass]]], arguments: Any, layout: _Layout, tensors: list[Tensor]
    ) -> Pass:
        device = tensors[-1].device.type
        modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
        autocast = torch.is_autocast_enabled(device), torch.get_autocast_dtype(device)
        passes = state.setdefault((modes, autocast, kinds_of(tensors)), [])
        for known, run in passes:
            if known == layout:
                return run
        count = sum(len(kind) for _, kinds in self._states for kind in kinds.values())
        if count == _MOST_RECORDINGS:
            raise _core.Unfusable(f"is called with more than {_MOST_RECORDINGS} different shapes or numbers")
        with _leaving_no_trace(self._members.modules):
            run = _record(self._members, arguments, may_pack=count < _MOST_PACKED)
        passes.append((layout, run))
        return run


class FusedModule(Stack):
    """Its parameters, buffers and outputs are those of its modules, stacked on a new axis 0. `fuse` makes one."""

    _fused_recordings: _Recordings

    def __init__(self, modules: Iterable[nn.Module]) -> None:
        members = Members(modules)
        super().__init__(members, "")
        vars(self)["_fused_recordings"] = _Recordings(members)
        self._fused_update()
        members.stack_in(self)
        members.on_edit = self._fused_update

    def __len__(self) -> int:
        return len(self._fused_members.modules)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._fused_members.adopt_stacks()

    def unfuse(self) -> list[nn.Module]:
        """Copies of the modules, each with its present weights and state."""
        modules = [copy_module(module) for module in self._fused_parts()]
        for index, module in enumerate(modules):
            self._fused_members.load(weights_by_name(module), index)
            for part in module.modules():
                was_training, part.training = part.training, False  # In training, spectral_norm would iterate.
                for hook in weight_hooks(part):
                    hook(part, ())
                part.training = was_training
        return modules

    def register_forward_hook(self, hook: Callable[..., Any], **options: Any) -> Any:  # type: ignore[override]
        return super().register_forward_hook(with_separate_slices(hook), **options)

    def register_full_backward_pre_hook(self, hook: Callable[..., Any], prepend: bool = False) -> Any:
        return super().register_full_backward_pre_hook(with_separate_slices(hook), prepend)

    def _call_impl(self, *args: Any, **kwargs: Any) -> Any:
        """Global hooks are called for each module, and so must not be called again for their stack."""
        if not any(_GLOBAL_HOOKS):
            return super()._call_impl(*args, **kwargs)
        if _has_hooks(self):
            raise ValueError(
                "the fused module cannot have hooks of its own beside global ones. Put them on the modules."
            )
        return self.forward(*args, **kwargs)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        parts = self._fused_parts()
        if type(parts[0]).get_extra_state is not nn.Module.get_extra_state:
            destination[f"{prefix}_extra_state"] = [part.get_extra_state() for part in parts]

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        if f"{prefix}_extra_state" in state_dict:
            for part, own in zip(self._fused_parts(), state_dict.pop(f"{prefix}_extra_state"), strict=True):
                part.set_extra_state(own)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Every module gets the same arguments."""
        if torch.compiler.is_compiling():
            return torch.compiler.disable(self.forward)(*args, **kwargs)
        members, arguments = self._fused_members, (args, kwargs)
        with as_plain_tensors():
            members.follow_originals()
            members.has_run = True
            layout, inputs, stacks = _Layout(arguments), _tensors_in(arguments), list(members.stacks().values())
            if run := self._fused_recordings.find(arguments, layout, [*inputs, *stacks]):
                return run(inputs, stacks)
        return _one_by_one(members, layout, inputs)


def _one_by_one(members: Members, layout: _Layout, inputs: list[Tensor]) -> Any:
    stacks = members.stacks()
    slices = {name: slices_of(stack) for name, stack in stacks.items()}
    each = [{name: all[index] for name, all in slices.items()} for index in range(len(members.modules))]
    if members.refer_to_originals():
        members.show_modes_to_originals()
    results = [
        _call(module, weights, layout.filled(tensor.clone() for tensor in inputs))
        for module, weights in zip(members.modules, each, strict=True)
    ]
    _check_trained_weights(members, _tensors_in(results), inputs)
    for name in stacks:
        if members.store(name, [weights[name] for weights in each]):
            members.written.add(name)
    if any(_Layout(result) != _Layout(results[0]) for result in results):
        raise ValueError("the modules' results must differ only in their tensors, since only those can be stacked.")
    return _Layout(results[0]).filled(map(torch.stack, zip(*map(_tensors_in, results), strict=True)))


def fuse(modules: Iterable[nn.Module]) -> FusedModule:
    """One module that runs all of these at once. Their weights must be alike. They are copied.

    A later change to an attribute, a mode or a hook of one of them is repeated in its copy. They may differ in any real
    number, such as a dropout rate. To train them, add up their losses, and step one of the optimizers in `hfta.optim`.
    """
    return FusedModule(modules)
