"""Several modules as one, for a training loop of the user's own."""

import copy
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from hfta import _core
from hfta._task import weights_of
from hfta._watch import no_fast_path, watching

Weights = dict[str, Tensor]

_MOST_RECORDINGS = 256  # Each takes memory, and the time of several calls.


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


def _kinds_of(tensors: Iterable[Tensor]) -> tuple[Any, ...]:
    return tuple((tensor.shape, tensor.dtype, tensor.device, tensor.requires_grad) for tensor in tensors)


def _is_plain(value: Any) -> bool:
    """Whether it cannot change, or hide a tensor."""
    return isinstance(value, Tensor | int | float | str | None)


def _agree(got: Tensor, wanted: Tensor) -> bool:
    if got.device != wanted.device:
        return False
    if not wanted.is_floating_point():  # Rounding may tip an argmax.
        return True
    a, b = (tensor.detach().double().nan_to_num(0, 0, 0) for tensor in (got, wanted))
    return bool((a - b).norm() <= max(1e-3, 8 * torch.finfo(wanted.dtype).eps) * b.norm() + 1e-5)


def _call(module: nn.Module, weights: Weights, arguments: Any) -> Any:
    """Calls the module with these weights in place of its own. A buffer that it replaces is replaced in `weights`."""
    with no_fast_path():
        return torch.func.functional_call(module, weights, *arguments)


class FusedModule(nn.Module):
    """Its parameters, buffers and outputs are those of its modules, stacked on a new axis 0. `fuse` makes one."""

    # The names of its own are mangled, so that none is taken for a module's weight.

    def __init__(self, modules: Iterable[nn.Module]) -> None:
        super().__init__()
        self.__modules = [copy.deepcopy(module) for module in modules]
        each = [dict(weights_of(module, [])) for module in self.__modules]
        if not each or not each[0]:
            raise ValueError("there is nothing to fuse: give one or more modules that have weights.")
        for index, weights in enumerate(each):
            for name in weights | each[0]:
                if (
                    name not in weights
                    or name not in each[0]
                    or _kinds_of([weights[name]]) != _kinds_of([each[0][name]])
                ):
                    raise ValueError(f'modules 0 and {index} differ in "{name}", but their weights must be alike.')
        self.__homes = {name: self.__register(name, [weights[name] for weights in each]) for name in each[0]}
        self.__passes: dict[Any, list[tuple[_Layout, Callable[[list[Tensor]], Any]]]] = {}
        self.__is_fusable = True
        self.training = self.__modules[0].training
        self.__mode_was_set = False

    def __len__(self) -> int:
        return len(self.__modules)

    def train(self, mode: bool = True) -> "FusedModule":
        for module in self.__modules:
            module.train(mode)
        self.__mode_was_set = True
        return super().train(mode)

    def unfuse(self) -> list[nn.Module]:
        """Copies of the modules, each with its present weights."""
        modules = [copy.deepcopy(module) for module in self.__modules]
        stacked = self.__stacked()
        for index, module in enumerate(modules):
            for name, tensor in weights_of(module, []):
                tensor.data = stacked[name][index].detach().clone()
        return modules

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Every module gets the same arguments."""
        arguments = args, kwargs
        layout, inputs, stacked = _Layout(arguments), _tensors_in(arguments), self.__stacked()
        device = next(iter(stacked.values())).device.type
        modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), self.training, self.__mode_was_set
        autocast = torch.is_autocast_enabled(device), torch.get_autocast_dtype(device)
        passes = self.__passes.setdefault((modes, autocast, _kinds_of([*inputs, *stacked.values()])), [])
        run = next((run for known, run in passes if known == layout), None) if self.__is_fusable else None
        if run is None and self.__is_fusable:
            try:
                if sum(map(len, self.__passes.values())) == _MOST_RECORDINGS:
                    raise _core.Unfusable(f"is called with more than {_MOST_RECORDINGS} different shapes or numbers")
                passes.append((layout, run := self.__record(arguments)))
            except _core.Unfusable as refusal:
                warnings.warn(f"the modules run one by one, which is slower: the model {refusal}", stacklevel=4)
                self.__is_fusable = False
        return run(inputs) if run else self.__one_by_one(layout, inputs)

    def __register(self, name: str, tensors: list[Tensor]) -> tuple[nn.Module, str]:
        *path, last = name.split(".")
        home: nn.Module = self
        for step in path:
            if step not in home._modules:
                home.add_module(step, nn.Module())
            home = home.get_submodule(step)
        stacked = torch.stack([tensor.detach() for tensor in tensors])
        if isinstance(tensors[0], nn.Parameter):
            home.register_parameter(last, nn.Parameter(stacked, tensors[0].requires_grad))
        else:
            home.register_buffer(last, stacked)
        return home, last

    def __stacked(self) -> Weights:
        return {name: getattr(home, last) for name, (home, last) in self.__homes.items()}

    def __weights_at(self, index: int) -> Weights:
        """What is not trained is a copy, which the module may change."""
        return {name: all[index] if all.requires_grad else all[index].clone() for name, all in self.__stacked().items()}

    def __one_by_one(self, layout: _Layout, inputs: list[Tensor]) -> Any:
        each = [self.__weights_at(index) for index in range(len(self))]
        results = [
            _call(module, weights, layout.filled(tensor.clone() for tensor in inputs))
            for module, weights in zip(self.__modules, each, strict=True)
        ]
        for name, stacked in self.__stacked().items():
            if not stacked.requires_grad:
                stacked.copy_(torch.stack([weights[name].detach() for weights in each]))
        if any(_Layout(result) != _Layout(results[0]) for result in results):
            raise ValueError("the modules' results must differ only in their tensors, since only those can be stacked.")
        return _Layout(results[0]).filled(map(torch.stack, zip(*map(_tensors_in, results), strict=True)))

    def __record(self, arguments: Any) -> Callable[[list[Tensor]], Any]:
        layout, inputs = _Layout(arguments), _tensors_in(arguments)
        results: list[Any] = []

        def member(index: int) -> tuple[Callable[[list[Tensor]], list[Tensor]], list[tuple[str, Tensor]]]:
            # A recording must leave no trace, so it runs on copies.
            module, weights = self.__modules[index], self.__weights_at(index)
            weights = {name: one.detach().clone().requires_grad_(one.requires_grad) for name, one in weights.items()}

            def run(inputs: list[Tensor]) -> list[Tensor]:
                after = dict(weights)
                with watching(module):
                    results.append(_call(module, after, layout.filled(inputs)))
                for name, value in [
                    (name, one.detach().clone()) for name, one in after.items() if one is not weights[name]
                ]:
                    weights[name].copy_(value)
                return _tensors_in(results[-1])

            return run, list(weights.items())

        if not all(map(_is_plain, pytree.tree_leaves(arguments))):
            raise _core.Unfusable("takes something other than tensors, numbers, text, tuples, lists and dicts")
        forward = _core.Forward([member(index) for index in range(len(self))], inputs)
        of_result = _Layout(results[0])
        if not all(all(map(_is_plain, pytree.tree_leaves(one))) and _Layout(one) == of_result for one in results):
            raise _core.Unfusable("gives something that cannot be stacked")

        seeds = list(range(len(self)))
        got = forward.run(inputs, [tensor.clone() for tensor in self.__stacked().values()], seeds)
        for index in seeds:
            call = partial(member(index)[0], [tensor.clone() for tensor in inputs])
            wanted = _core.call_with_draws(index, next(iter(self.__stacked().values())).device, call)
            if not all(_agree(fused[index], own) for fused, own in zip(got, wanted, strict=True)):
                raise _core.Unfusable("differs from its recording, so it may keep state outside its tensors")

        def run_fused(inputs: list[Tensor]) -> Any:
            drawn = torch.randint(2**62, (len(self),), device="cpu").tolist() if forward.draws() else seeds
            return of_result.filled(forward.run(inputs, list(self.__stacked().values()), drawn))

        return run_fused


def fuse(modules: Iterable[nn.Module]) -> FusedModule:
    """One module that runs all of these at once. Their weights must be alike. They are copied.

    They may differ in any real number, such as a dropout rate. To train them, add up their losses, and step one of the
    optimizers in `hfta.optim`.
    """
    return FusedModule(modules)
