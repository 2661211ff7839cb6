"""The user's model, loss and metrics, as the engine's tuner::OwnModel."""

import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial, reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from hfta import _core, _objectives
from hfta._builder import Builder
from hfta._data import Rereader, Unpack, unpack_pair
from hfta._errors import place_of
from hfta._holders import ATOMS, Attributes
from hfta._objectives import Measure
from hfta._outputs import find_joinings, is_opaque, size_of
from hfta._outside import Outside, Share
from hfta._reach import Reach, digest_of
from hfta._scoring import Plan, Scorer, Sweeper
from hfta._task import Objective, Task, state_of
from hfta._weights import LOSS, Weights

Parameters = dict[str, inspect.Parameter]

# An argument with one of these names and no default is told the size of the data, unless the sweep sets it.
_SIZES = "inputs", "outputs"
_IN_BATCHES, _AT_ONCE, _IN_STEP = range(3)  # As tuner::OwnModel::Scoring.
_MOST_BYTES_AT_ONCE = 4 << 20


class Request(NamedTuple):
    """What one trial asks for."""

    arguments: str  # As JSON.
    inputs: int
    outputs: int
    classifies: bool
    with_task_metrics: bool
    with_outputs: bool
    class_weights: list[float]
    measures_in_step: bool  # Whether a step of evaluation calls the user's metrics itself, on its batch.
    fixed_rows: int  # The only number of rows that the model takes, or 0.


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


def _nested(arguments: dict[str, Any]) -> dict[str, Any]:
    """A name with dots in it is a way through dicts."""
    nested: dict[str, Any] = {}
    for name, value in arguments.items():
        *groups, last = name.split(".")
        reduce(lambda group, key: group.setdefault(key, {}), groups, nested)[last] = value
    return nested


def _required(parameters: Parameters) -> list[str]:
    return [name for name, one in parameters.items() if one.default is one.empty]


class Model:
    def __init__(
        self,
        build: Callable[..., nn.Module],
        loss: Callable[..., Tensor] | None = None,
        metrics: Mapping[str, Measure] | None = None,
        unpack: Unpack = unpack_pair,
        reread: Rereader | None = None,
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
        self._scorer, self.reread = Scorer(unpack), reread
        self._winner: Share | None = None
        self._resized: set[str] = set()
        self._outside = Outside()
        # Each trial has a copy of a loss that is a module, and that has its state.
        self._outside.reach.add(type(loss) if isinstance(loss, nn.Module) else loss, "loss")
        self._behind_loss = set(self._outside.reach.holders.values())
        self._outside.reach.add(build, "build")
        parts = loss.modules() if isinstance(loss, nn.Module) else ()
        self._settings_of_loss = [
            (name, one) for part in parts for name, one in Attributes(part, "").children() if isinstance(one, ATOMS)
        ]
        self._loss_count = _objectives.count_for(loss)
        of_build = _parameters_of(build)
        self._of_build = _by_keyword(of_build)
        self._of_loss = _by_keyword(_parameters_of(_objectives.cross_entropy if loss is None else loss)[2:])

        self.name: str = getattr(build.func if isinstance(build, partial) else build, "__name__", "model").strip("<>")
        self.arguments = {name: _type_of(one) for name, one in (self._of_loss | self._of_build).items()}
        self.required = [name for name in _required(self._of_build) if name not in _SIZES] + _required(self._of_loss)
        self.of_loss, self.needed_by_loss = list(self._of_loss), _required(self._of_loss)
        self.place_of_loss = place_of(loss) if loss is not None else "the default loss"
        self.takes_any = any(one.kind == one.VAR_KEYWORD for one in of_build)
        self.has_loss = loss is not None
        self.metric_names = list(self._metrics)

    def task(self, request: Request) -> Task:
        module, own_loss, shared, share = self._build(request)
        loss = self._loss_for(request) if own_loss is None else own_loss
        given = self._given_to_loss(request)
        measures: list[Measure] = [self._for_validation(loss, request)]
        if request.measures_in_step:
            measures += map(_objectives.in_full_precision, self._metrics.values())
        if request.with_task_metrics and request.classifies:
            measures.append(_objectives.accuracy)
        elif request.with_task_metrics:
            measures += [_objectives.squared_error, _objectives.absolute_error]
        train_loss = partial(loss, **given)
        if request.class_weights:
            train_loss = partial(_objectives.weighted_cross_entropy, torch.tensor(request.class_weights), **given)
        needs_outputs = bool(self._metrics) or (self.has_loss and self._loss_count is None)
        pack = self._scorer.packer.pack if needs_outputs and not request.measures_in_step else None
        rows = _objectives.scores_by_label if request.classifies else _objectives.amounts_by_row
        objective = Objective(train_loss, measures, pack, rows if request.with_outputs else None)
        weights = Weights(module, own_loss, shared, self._resized)
        return Task(module, own_loss, weights, self._unpack, objective, self._outside, share, request.fixed_rows)

    def find_scoring(self, request: Request, first: list[Tensor], second: list[Tensor], rows: int) -> int:
        """How to score so many rows, from two batches of different sizes. The caller holds the generators' lock."""
        task, cpu = self.task(request), torch.device("cpu")
        _core.move_shared(task.shared, cpu)

        def run(method: Callable[[list[Tensor]], Any], batch: list[Tensor], seed: int = 0) -> Any:
            task.begin_pass(seed, True)
            try:
                return _core.call_with_draws(seed, cpu, partial(method, [tensor.clone() for tensor in batch]))
            finally:
                task.end_pass()

        task.set_mode(True)
        run(task.train, first)
        task.set_mode(False)
        both = [torch.cat(pair) for pair in zip(first, second, strict=True)]
        with torch.no_grad():
            a, b, whole, again = (
                run(task.output_for, one, seed) for seed, one in enumerate([first, second, both, both])
            )
        if self._needs_what_packing_drops(request, whole, self._unpack(both)[1]):
            return _IN_STEP
        joinings = find_joinings(a, b, [size_of(one, self._unpack(one)[1]) for one in (first, second)], whole, again)
        self._scorer.joinings = joinings or []
        # Outside its array, a trial's loss has its weights, but none of its other state.
        changed = task.state.changed | self._outside.starts.keys()
        if joinings is None or any(one in self._behind_loss or one.path.startswith("loss") for one in changed):
            return _AT_ONCE
        # A few rows cannot prove what a number that the model has reduced is a mean of, so that is a last resort.
        is_small = self._scorer.packer.pack(whole)[1].nbytes * rows // len(both[0]) <= _MOST_BYTES_AT_ONCE
        return _AT_ONCE if is_small and any(isinstance(one, str) for one in joinings) else _IN_BATCHES

    def _needs_what_packing_drops(self, request: Request, output: Any, target: Any) -> bool:
        if not any(map(is_opaque, pytree.tree_leaves(output))):
            return False
        packer, loss = self._scorer.packer, self._loss_for(request)
        loss = self._builder.copy(loss, lambda frozen: True)[0] if isinstance(loss, nn.Module) else loss
        for measure in self._for_validation(loss, request), *self._metrics.values():
            try:
                with suppress(ValueError):  # As a metric raises for too few rows.
                    measure(packer.unpack(*packer.pack(output)), target)
            except Exception:
                return True
        return False

    def score(
        self, request: Request, sweep: Sweeper, batches: int, weights_of: Callable[[int], dict[str, Tensor]]
    ) -> list[list[float]]:
        """For each slot of an array: the loss, the user's metrics, and the task's."""
        loss = self._loss_for(request)
        count = _objectives.count_labels if request.classifies else _objectives.count_rows
        task_metrics = (1 if request.classifies else 2) if request.with_task_metrics else 0
        plan = Plan(_objectives.count_for(loss), [count] * task_metrics, list(self._metrics.values()))

        def loss_of(slot: int) -> Measure:
            if not isinstance(loss, nn.Module):
                return self._for_validation(loss, request)
            own = self._builder.copy(loss, lambda frozen: True)[0].eval()
            if trained := [(name, one) for name, one in own.named_parameters() if one.requires_grad]:
                weights = weights_of(slot)
                for name, one in trained:
                    one.detach().copy_(weights[LOSS + name])
            return self._for_validation(own, request)

        with torch.no_grad():
            scores = self._scorer.score(plan, sweep, batches, loss_of)
        self._outside.note_other_code()
        return scores

    def source_digest(self) -> str:
        code, values = self._outside.reach.digests({holder.path for holder in self._outside.starts})
        of_metrics = Reach()
        of_metrics.add(list(self._metrics.values()), "metrics")
        # Their values are left out, since a metric may count its calls.
        settings = of_metrics.digests(of_metrics.holders)[0], self._settings_of_loss
        return f"{code} {digest_of((values, settings))}"

    def trained(self, request: Request, tensors: dict[str, Tensor]) -> tuple[nn.Module, Any]:
        """The trial's module and loss as its checkpoint has them, ready to evaluate."""
        module, loss, shared, self._winner = self._build(request)
        _core.move_shared(shared, torch.device("cpu"))
        weights = Weights(module, loss, shared, self._resized)
        state = state_of(module, loss, weights, self._outside, self._winner)
        if not weights.load(tensors):
            raise ValueError(f"the best trial's weights do not fit {self.name} as it is now. Start a new sweep.")
        state.load(tensors)
        return module.eval(), self._loss if loss is None else loss.eval()

    def finish(self) -> None:
        """Leaves what the code keeps outside its module as the trial of `trained` has it, or else as it was."""
        self._outside.finish(self._winner)

    def _loss_for(self, request: Request) -> Callable[..., Tensor]:
        default: Callable[..., Tensor] = _objectives.cross_entropy if request.classifies else _objectives.squared_error
        return default if self._loss is None else self._loss

    def _given_to_loss(self, request: Request) -> dict[str, Any]:
        return {name: value for name, value in _nested(json.loads(request.arguments)).items() if name in self._of_loss}

    def _for_validation(self, loss: Callable[..., Tensor], request: Request) -> Measure:
        """It keeps its defaults, so that trials which differ in them can be compared. The rest do not vary."""
        given = self._given_to_loss(request) if self.needed_by_loss else {}
        return partial(loss, **{name: given[name] for name in self.needed_by_loss})

    def _build(self, request: Request) -> tuple[nn.Module, nn.Module | None, list[Tensor], Share]:
        arguments = {name: getattr(request, name) for name in _required(self._of_build) if name in _SIZES}
        for name, value in _nested(json.loads(request.arguments)).items():
            if name in self._of_build or name not in self._of_loss:
                arguments[name] = value
        with self._outside.building(self._behind_loss) as share:
            module, shared = self._builder.build(arguments)
        if not isinstance(self._loss, nn.Module) or (self._loss_count and not self._loss._forward_hooks):
            return module, None, shared, share  # PyTorch's own losses keep no state.
        loss, of_loss = self._builder.copy(self._loss, lambda frozen: True)
        return module, loss, shared + of_loss, share
