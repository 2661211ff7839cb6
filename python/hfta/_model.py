"""The user's model, loss and metrics, as the engine's tuner::OwnModel."""

import inspect
import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from hfta import _core, _objectives
from hfta._builder import Builder
from hfta._data import Unpack, unpack_pair
from hfta._task import Measure, Task, weights_of

Parameters = dict[str, inspect.Parameter]

# An argument with one of these names and no default is told the size of the data, unless the sweep sets it.
_SIZES = "inputs", "outputs"


class Request(NamedTuple):
    """What one trial asks for."""

    arguments: str  # As JSON.
    inputs: int
    outputs: int
    classifies: bool
    with_task_metrics: bool
    with_outputs: bool
    class_weights: list[float]


def _parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(
            inspect.signature(function.forward if isinstance(function, nn.Module) else function).parameters.values()
        )
    except ValueError:  # Functions in C do not say.
        return []


def _by_keyword(parameters: list[inspect.Parameter]) -> Parameters:
    return {one.name: one for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)}


def _type_of(parameter: inspect.Parameter) -> str:
    """Its annotation. A default of 0.1 says "float" too, but one of 0 need not mean "int"."""
    if parameter.annotation is parameter.empty:
        return "float" if isinstance(parameter.default, float) else "any"
    return {float: "float", "float": "float", int: "int", "int": "int"}.get(parameter.annotation, "any")


def _required(parameters: Parameters) -> list[str]:
    return [name for name, one in parameters.items() if one.default is one.empty]


class Model:
    def __init__(
        self,
        build: Callable[..., nn.Module],
        loss: Callable[..., Tensor] | None = None,
        metrics: Mapping[str, Measure] | None = None,
        unpack: Unpack = unpack_pair,
    ) -> None:
        if isinstance(build, nn.Module) or not callable(build):
            raise TypeError(
                f"the model must be a class or function that returns a module, but it is a {type(build).__name__}. "
                "Each trial needs one of its own, so write Net and not Net()."
            )
        if isinstance(loss, type):
            raise TypeError(f"the loss must be a function of an output and a target. Write {loss.__name__}().")
        if not isinstance(metrics or {}, Mapping):
            raise TypeError("metrics must be a dict from names to functions of an output and a target.")
        self._metrics = dict(metrics or {})
        for name in self._metrics:
            if not name.isidentifier() or name == "loss" or name.startswith("val_"):
                raise ValueError(f'"{name}" cannot name a metric. Use one word, such as "f1", which gives val_f1.')
        self._builder, self._loss, self._unpack = Builder(build), loss, unpack
        of_build = _parameters_of(build)
        self._of_build = _by_keyword(of_build)
        self._of_loss = _by_keyword(_parameters_of(_objectives.cross_entropy if loss is None else loss)[2:])

        self.name: str = getattr(build.func if isinstance(build, partial) else build, "__name__", "model").strip("<>")
        self.arguments = {name: _type_of(one) for name, one in (self._of_loss | self._of_build).items()}
        self.required = [name for name in _required(self._of_build) if name not in _SIZES] + _required(self._of_loss)
        self.takes_any = any(one.kind == one.VAR_KEYWORD for one in of_build)
        self.has_loss = loss is not None
        self.metric_names = list(self._metrics)

    def task(self, request: Request) -> Task:
        loss: Callable[..., Tensor] = _objectives.cross_entropy if request.classifies else _objectives.squared_error
        if self._loss is not None:
            loss = self._loss
        given = {name: value for name, value in json.loads(request.arguments).items() if name in self._of_loss}
        # Validation keeps the loss's defaults, so that trials which differ in them can be compared.
        needed = {name: given[name] for name in _required(self._of_loss)}
        measures: list[Measure] = [partial(loss, **needed), *self._metrics.values()]
        if request.with_task_metrics and request.classifies:
            measures.append(_objectives.accuracy)
        elif request.with_task_metrics:
            measures += [_objectives.squared_error, _objectives.absolute_error]
        train_loss = partial(loss, **given)
        if request.class_weights:
            train_loss = partial(_objectives.weighted_cross_entropy, torch.tensor(request.class_weights), **given)
        rows = _objectives.scores_by_label if request.classifies else _objectives.amounts_by_row
        return Task(*self._build(request), self._unpack, train_loss, measures, rows if request.with_outputs else None)

    def trained(self, request: Request, weights: dict[str, Tensor]) -> nn.Module:
        """The trial's module with the weights of its checkpoint, ready to evaluate."""
        module, shared = self._build(request)
        _core.move_shared(shared, torch.device("cpu"))
        own = dict(weights_of(module, shared))
        if {name: one.shape for name, one in own.items()} != {name: one.shape for name, one in weights.items()}:
            raise ValueError(f"the best trial's weights do not fit {self.name} as it is now. Start a new sweep.")
        with torch.no_grad():
            for name, tensor in own.items():
                tensor.copy_(weights[name])
        return module.eval()

    def _build(self, request: Request) -> tuple[nn.Module, list[Tensor]]:
        arguments = {name: getattr(request, name) for name in _required(self._of_build) if name in _SIZES}
        for name, value in json.loads(request.arguments).items():
            if name in self._of_build or name not in self._of_loss:
                arguments[name] = value
        return self._builder.build(arguments)
