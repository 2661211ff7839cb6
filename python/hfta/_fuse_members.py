"""The modules inside a fused module, their stacked weights, and how later changes reach both."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle, unserializable_hook

from hfta._fuse_snapshot import Attribute, Snapshot, changed_keys
from hfta._fuse_tensors import StackedParameter, as_plain_tensors, as_stacked
from hfta._weights import copy_module, weights_of

Weights = dict[str, Tensor]

FUSE_AGAIN = "Make this change to the modules that unfuse() returns, and fuse those."


def kinds_of(tensors: Iterable[Tensor]) -> tuple[Any, ...]:
    return tuple((Tensor.size(tensor), tensor.dtype, tensor.device, tensor.requires_grad) for tensor in tensors)


def weights_by_name(module: nn.Module) -> Weights:
    return dict(weights_of(module, []))


def _check_alike(each: list[Weights]) -> None:
    for index, weights in enumerate(each):
        for name in weights | each[0]:
            if name not in weights or name not in each[0] or kinds_of([weights[name]]) != kinds_of([each[0][name]]):
                raise ValueError(
                    f'modules 0 and {index} differ in "{name}", but their weights must be alike in name, shape, dtype, '
                    "device and requires_grad."
                )


def _check_untied(weights: Weights) -> None:
    """Each weight gets a stack of its own, which would undo a tie through memory."""
    spans = []
    for name, tensor in weights.items():
        if tensor.numel() and not tensor.is_meta and tensor.layout == torch.strided:
            last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
            spans.append((tensor.data_ptr(), tensor.data_ptr() + last * tensor.element_size(), name))
    for (_, end, first), (start, _, second) in pairwise(sorted(spans)):
        if start <= end and (weights[first].requires_grad or weights[second].requires_grad):
            raise ValueError(
                f'"{first}" and "{second}" share memory, which their stacks could not. Use one parameter in both '
                "places, and transpose or slice it in forward."
            )


class _Original:
    """A module that was given to `fuse`. What the user changes in it is repeated in the member, its copy.

    The user may also train it apart. Its weights, and the state that its forward pass keeps, are then its own.
    """

    def __init__(self, module: nn.Module, member: nn.Module) -> None:
        self.module, self._member = module, member
        self._is_trained_apart = False
        self._forward_state: set[tuple[int, str]] = set()  # Attributes that the member has changed itself.
        self.mark()

    def mark(self) -> None:
        """Takes the present as the start for `changes`."""
        self.snapshot = Snapshot([self.module], with_code=False)
        self._member_snapshot = Snapshot([self._member], with_code=False)
        members = dict(self._member.named_modules())
        self._copies = {id(part): members[path] for path, part in self.module.named_modules() if path in members}
        self._weights = weights_by_name(self.module)

    def take_modes(self) -> None:
        """From the member. No change may be pending."""
        modes = [(part, self._copies[id(part)].training) for part in self.module.modules() if id(part) in self._copies]
        stale = [(part, mode) for part, mode in modes if part.training != mode]
        if stale and not self._is_trained_apart:
            self._note_forward_state()
            for part, mode in stale:
                part.training = mode
            self.mark()

    def _note_forward_state(self) -> None:
        self._forward_state |= {(id(part), name) for part, name in self._member_snapshot.changes()}

    def changes(self, has_run: bool) -> list[Attribute]:
        self._is_trained_apart |= any(
            weight.requires_grad and weight._version != self.snapshot.flags_before(weight)[0]
            for weight in self._weights.values()
        )
        self._note_forward_state()

        def is_followed(part: nn.Module, name: str) -> bool:
            if not self._is_trained_apart or name == "_parameters" or "hook" in name:
                return True
            return has_run and (name == "training" or (id(self._copies[id(part)]), name) not in self._forward_state)

        return [
            (part, name)
            for part, name in self.snapshot.changes()
            if id(part) in self._copies and is_followed(part, name)
        ]

    def repeat(self, changes: list[Attribute], written: set[str], has_run: bool) -> None:
        """`written` names the buffers that the forward pass writes to."""
        own = weights_by_name(self._member)
        memo: dict[int, Any] = self._copies | {id(weight): own[name] for name, weight in self._weights.items()}
        for part, name in changes:
            source, target = vars(part), vars(self._copies[id(part)])
            if name not in source:
                target.pop(name, None)
            elif name in ("_modules", "_parameters", "_buffers") or "hooks" in name:
                # The member may have other entries, which were made through the fused module.
                for key in changed_keys(source[name], self.snapshot.before(source[name]) or {}):
                    if key in source[name]:
                        target[name][key] = _copy_of(source[name][key], memo)
                    else:
                        target[name].pop(key, None)
            else:
                target[name] = _copy_of(source[name], memo)

        for name, weight in self._weights.items():
            version, required_grad = self.snapshot.flags_before(weight)
            if weight.requires_grad != required_grad:
                own[name].requires_grad_(weight.requires_grad)
            if weight._version != version and has_run and not self._is_trained_apart and name not in written:
                own[name].data.copy_(weight)
            if own[name].requires_grad:
                _copy_hooks(weight, own[name], self.snapshot)


def _copy_of(value: Any, memo: dict[int, Any]) -> Any:
    if isinstance(value, Tensor) and not value.is_leaf:
        return value
    return copy.deepcopy(value, memo)


def _copy_hooks(source: Tensor, target: Tensor, snapshot: Snapshot) -> None:
    for hooks, own, register in (
        (source._backward_hooks, target._backward_hooks, target.register_hook),
        (
            source._post_accumulate_grad_hooks,
            target._post_accumulate_grad_hooks,
            target.register_post_accumulate_grad_hook,
        ),
    ):
        if hooks is not None and hooks != snapshot.before(hooks):
            if own:
                own.clear()
            for hook in hooks.values():
                register(hook)


def _after_accumulation(hooks: list[list[Callable[[Tensor], None]]]) -> Callable[[Tensor], None]:
    """Shows the hooks of module i a parameter that is slice i of the stack, with its gradient."""

    def run(stacked: Tensor) -> None:
        with as_plain_tensors():
            assert stacked.grad is not None
            slices = [nn.Parameter(one) for one in stacked.detach()]
            for one, gradient in zip(slices, stacked.grad, strict=True):
                one.grad = gradient
        for one, own in zip(slices, hooks, strict=True):
            for hook in own:
                hook(one)
        gradients = [torch.zeros_like(one) if one.grad is None else one.grad for one in slices]
        stacked.data.copy_(torch.stack([one.detach() for one in slices]))
        stacked.grad = None if all(one.grad is None for one in slices) else torch.stack(gradients)

    return run


class Members:
    """Copies of the modules. Their own weights are stale, except within `editing`: the stacks hold the true ones."""

    def __init__(self, modules: Iterable[nn.Module]) -> None:
        given = list(modules)
        if any(isinstance(part, torch.jit.ScriptModule) for module in given for part in module.modules()):
            raise TypeError(
                "TorchScript hides a module's attributes and calls. Fuse the modules without scripting them."
            )
        each = [weights_by_name(module) for module in given]
        if not each or not each[0]:
            raise ValueError("there is nothing to fuse: give one or more modules that have weights.")
        _check_alike(each)
        for weights in each:
            _check_untied(weights)
        self.modules = [copy_module(module) for module in given]
        self.originals = [_Original(*pair) for pair in zip(given, self.modules, strict=True)]
        self.has_run = False
        self.written: set[str] = set()  # The buffers that a forward pass has written to.
        # Each stack is kept in a dict of the fused module's, in which `to` and `load_state_dict` may replace it.
        self.holders: dict[str, tuple[dict[str, Any], str]] = {}
        self.on_edit: Callable[[], None] = lambda: None
        self._hook_handles: list[RemovableHandle] = []
        self._refer_to_originals: bool | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy of the fused module is tied to no original."""
        self.follow_originals()
        return vars(self) | {"originals": [], "_hook_handles": []}

    def stack_in(self, root: nn.Module) -> None:
        """Makes the stacks, in the submodules of `root` that have the same paths."""
        each = [weights_by_name(module) for module in self.modules]
        for name, first in each[0].items():
            path, _, key = name.rpartition(".")
            part, stack = root.get_submodule(path), torch.stack([weights[name].detach() for weights in each])
            holder: dict[str, Any] = part._parameters if isinstance(first, nn.Parameter) else part._buffers
            holder[key] = nn.Parameter(stack, first.requires_grad) if isinstance(first, nn.Parameter) else stack
            self.holders[name] = holder, key
        self.adopt_stacks()

    def adopt_stacks(self) -> None:
        """After they were made, loaded or replaced."""
        for holder, key in self.holders.values():
            if type(holder[key]) is nn.Parameter:
                as_stacked(holder[key])
        self._attach_tensor_hooks()

    def stacks(self) -> Weights:
        stacks = {name: holder[key] for name, (holder, key) in self.holders.items()}
        if nn.Parameter in map(type, stacks.values()):
            self.adopt_stacks()
        return stacks

    def ids_in_originals(self) -> set[int]:
        return {
            id(one)
            for original in self.originals
            for one in (*original.module.modules(), *original.module.parameters())
        }

    def refer_to_originals(self) -> bool:
        """A function is not copied, so a closure in a member may still refer to the module that was given."""
        if self._refer_to_originals is None:
            reached = Snapshot(self.modules, with_code=True).reached
            self._refer_to_originals = not self.ids_in_originals().isdisjoint(reached)
        return self._refer_to_originals

    def show_modes_to_originals(self) -> None:
        for original in self.originals:
            original.take_modes()

    def note_edit(self) -> None:
        self._refer_to_originals = None
        self._attach_tensor_hooks()
        self.on_edit()

    def parts(self, path: str) -> list[nn.Module]:
        return [module.get_submodule(path) for module in self.modules]

    def follow_originals(self) -> None:
        if all(original.snapshot.is_current() for original in self.originals):
            return
        changes = [original.changes(self.has_run) for original in self.originals]
        if any(changes):
            with self.editing():
                for original, own in zip(self.originals, changes, strict=True):
                    original.repeat(own, self.written, self.has_run)
        for original in self.originals:
            original.mark()

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Meanwhile the members have their true weights. What is done to those is then done to the stacks."""
        stacks, before = self.stacks(), [weights_by_name(module) for module in self.modules]
        for index, weights in enumerate(before):
            self.load(weights, index)
        snapshot = Snapshot(self.modules, with_code=False)
        try:
            yield
            each = [weights_by_name(module) for module in self.modules]
            for old, new in zip(before, each, strict=True):
                for name in old | new:
                    if old.get(name) is not new.get(name) and (
                        name not in old or name not in new or isinstance(old[name], nn.Parameter)
                    ):
                        raise ValueError(f'"{name}" cannot be added, removed or replaced after fusing. {FUSE_AGAIN}')
            _check_alike([{name: weights[name] for name in stacks} for weights in each])
        except BaseException:
            snapshot.restore()
            raise
        for name in stacks:
            self.store(name, [weights[name] for weights in each])
            if isinstance(stacks[name], nn.Parameter):
                stacks[name].requires_grad_(each[0][name].requires_grad)
        self.note_edit()

    def load(self, weights: Weights, index: int) -> None:
        """Gives a module's weights the values of that slice of the stacks."""
        for name, stack in self.stacks().items():
            weights[name].data = stack.detach()[index].clone()
            weights[name].requires_grad_(stack.requires_grad)

    def store(self, name: str, slices: list[Tensor]) -> bool:
        """Returns whether the stack has changed. If not it is left alone, since a backward pass may still need it."""
        holder, key = self.holders[name]
        stack, new = holder[key].detach(), torch.stack([one.detach() for one in slices])
        if kinds_of([stack]) != kinds_of([new]):
            holder[key].data = new
        elif stack.equal(new):
            return False
        else:
            stack.copy_(new)
        return True

    def _attach_tensor_hooks(self) -> None:
        """Makes the stacks run the hooks that are now on the members' parameters."""
        while self._hook_handles:
            self._hook_handles.pop().remove()
        each = [weights_by_name(module) for module in self.modules]
        for name, stack in self.stacks().items():
            before = [list((weights[name]._backward_hooks or {}).values()) for weights in each]
            after = [list((weights[name]._post_accumulate_grad_hooks or {}).values()) for weights in each]
            if isinstance(stack, StackedParameter) and (any(before) or any(after)):
                required_grad = stack.requires_grad
                stack.requires_grad_()  # A frozen one takes no hook, but it may be thawed later.
                if any(before):
                    self._hook_handles.append(stack.register_hooks(before))
                if any(after):
                    hook = unserializable_hook(_after_accumulation(after))
                    self._hook_handles.append(stack.register_post_accumulate_grad_hook(hook))
                stack.requires_grad_(required_grad)
