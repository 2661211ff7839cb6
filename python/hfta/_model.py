"""The user's code, as the engine's tuner::OwnModel."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from hfta import _core, _objectives
from hfta._arguments import Signature, Values
from hfta._builder import Builder
from hfta._code import Code
from hfta._errors import place_of
from hfta._holders import ATOMS, Attributes
from hfta._objectives import Measure
from hfta._optimizer import TrialOptimizer
from hfta._outputs import Size, are_means_of_rows, find_joinings, is_opaque, size_of
from hfta._outside import Outside, Share
from hfta._reach import Reach, digest_of
from hfta._scoring import Plan, Scorer, Sweeper
from hfta._stream import Stream
from hfta._task import LossTask, Objective, StepTask, Task, state_of
from hfta._weights import LOSS, Weights

# An argument with one of these names and no default is told the size of the data, unless the sweep sets it.
_SIZES = "inputs", "outputs"
# The same for the optimizer, of the length of training.
_LENGTHS = "epochs", "steps_per_epoch", "total_steps"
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


class Model:
    def __init__(self, code: Code) -> None:
        self._code, self.data = code, code.data
        build, loss, step = code.build, code.loss, code.step
        self._metrics = dict(code.metrics or {})
        handled = ("training_step", "validation_step") * bool(step) + ("configure_optimizers",) * bool(code.optimizer)
        self._builder, self._loss, self._unpack = Builder(build, handled), loss, code.data.layout.unpack
        self._scorer = Scorer(self._unpack)
        self._probe: Request | None = None  # The first that the engine has made.
        self._winner: Share | None = None
        self._resized: set[str] = set()
        self._outside = Outside()
        # Each trial has a copy of a loss that is a module, and that has its state.
        self._outside.reach.add(type(loss) if isinstance(loss, nn.Module) else loss, "loss")
        self._outside.reach.add(step, "step")
        self._behind_loss = set(self._outside.reach.holders.values())
        self._outside.reach.add(build, "build")
        parts = loss.modules() if isinstance(loss, nn.Module) else ()
        self._settings_of_loss = [
            (name, one) for part in parts for name, one in Attributes(part, "").children() if isinstance(one, ATOMS)
        ]
        self._loss_count = _objectives.count_for(loss)
        self._binary_threshold = _objectives.binary_threshold(loss)

        self.has_search = code.listed is not None
        self._of_build = Signature(build, 0, self.has_search)
        self._of_loss = Signature(step or (_objectives.cross_entropy if loss is None else loss), 2, self.has_search)
        self._of_optimizer = Signature(code.optimizer, 1, self.has_search)
        self.name, self.takes_any = code.name, self._of_build.takes_any
        self.arguments: dict[str, str] = {}
        for signature in *code.data.signatures, self._of_optimizer, self._of_loss, self._of_build:
            self.arguments |= {
                name: kind for name, kind in signature.types().items() if kind != "any" or name not in self.arguments
            }
        self._sizes = [name for name in self._of_build.required if name in _SIZES]
        if code.data.loaded_parts:  # No one has seen all the classes.
            self._sizes = [name for name in self._sizes if name != "outputs"]
        self.required = [name for name in self._of_build.required if name not in self._sizes] + self._of_loss.required
        self.required += [name for name in self._of_optimizer.required if name not in _LENGTHS]
        self.required += [name for signature in code.data.signatures for name in signature.required]
        self.of_loss, self.needed_by_loss = list(self._of_loss.named), self._of_loss.required
        self.beside_step = list(self.arguments.keys() - self._of_build.named.keys() - self._of_loss.named.keys())
        self.place_of_loss = place_of(step or loss) if step or loss is not None else "the default loss"
        self.has_loss, self.has_binary_loss = loss is not None or step is not None, self._binary_threshold is not None
        self.has_step, self.has_optimizer = step is not None, code.optimizer is not None
        self.has_loader = 0 in code.data.loaded_parts
        self.metric_names = list(self._metrics)

    def values(self, arguments: str) -> Values:
        return Values(arguments, self._code.listed, probe=self._code.probe)

    def values_for(self, trial: Any) -> Values:
        """Of a new trial of Optuna's. At first it has only the sweep's own parameters, as a probe does."""
        assert self._probe
        return Values(self._probe.arguments, self._code.listed, trial)

    def task(self, request: Request, values: Values | None = None) -> Task:
        self._probe = self._probe or request
        values = values or self.values(request.arguments)
        module, own_loss, shared, share = self._build(request, values)
        weights = Weights(module, own_loss, shared, self._resized)
        if step := self._code.step:
            steps = partial(step, **self._of_loss.take(values)), self._for_validation(step, values)
            return StepTask(module, weights, self._outside, share, self.data.layout.batch, steps, self.metric_names)
        objective = self._objective(request, values, self._loss_for(request) if own_loss is None else own_loss)
        return LossTask(
            module,
            own_loss,
            weights,
            self._outside,
            share,
            self.data.layout,
            objective,
            self._fixed_rows(request, values),
        )

    def _objective(self, request: Request, values: Values, loss: Callable[..., Tensor]) -> Objective:
        given = self._of_loss.take(values)
        measures: list[Measure] = [self._for_validation(loss, values)]
        if request.measures_in_step:
            measures += map(_objectives.in_full_precision, self._metrics.values())
        scores = partial(_objectives.on_scores, self._binary_threshold)
        if request.with_task_metrics and request.classifies:
            measures.append(scores(_objectives.accuracy))
        elif request.with_task_metrics:
            measures += [_objectives.squared_error, _objectives.absolute_error]
        train_loss = partial(loss, **given)
        if request.class_weights:
            train_loss = partial(_objectives.weighted_cross_entropy, torch.tensor(request.class_weights), **given)
        needs_outputs = bool(self._metrics) or (self.has_loss and self._loss_count is None)
        pack = self._scorer.packer.pack if needs_outputs and not request.measures_in_step else None
        rows = scores(_objectives.scores_by_label) if request.classifies else _objectives.amounts_by_row
        return Objective(train_loss, measures, pack, rows if request.with_outputs else None)

    def _fixed_rows(self, request: Request, values: Values) -> int:
        return self.data.usual_rows(values) if request.fixed_rows and self.has_loader else request.fixed_rows

    def optimizer(
        self, request: Request, epochs: int, updates_per_epoch: int, device: torch.device, values: Values | None = None
    ) -> TrialOptimizer:
        """It is made for a module of its own, as the trial starts."""
        assert self._code.optimizer
        values = values or self.values(request.arguments)
        module, _, shared, _ = self._build(request, values)
        trained = {name: one for name, one in Weights(module, None, shared, set()).named if one.requires_grad}
        lengths = zip(_LENGTHS, (epochs, updates_per_epoch, epochs * updates_per_epoch), strict=True)
        keywords = {name: length for name, length in lengths if name in self._of_optimizer.required}
        make = partial(self._code.optimizer, **(keywords | self._of_optimizer.take(values)))
        of_task = ["accuracy", "balanced_accuracy", "f1", "auc"] if request.classifies else ["rmse", "mae", "r2"]
        names = ["loss", *self.metric_names, *(of_task if request.with_task_metrics else ())]
        optimizer = TrialOptimizer(
            make, module, trained, ["train_loss", *(f"val_{name}" for name in names)], updates_per_epoch, device
        )
        if isinstance(self._loss, nn.Module) and any(one.requires_grad for one in self._loss.parameters()):
            raise TypeError(
                "the loss has weights, which `optimizer` would not get. Put them in the model, and use `step`."
            )
        return optimizer

    def loader_arguments(self, arguments: str) -> list[str]:
        return self.data.arguments_of_loaders(self.values(arguments))

    def open_loader(self, part: int, arguments: str, seed: int, steps_per_epoch: int, memory: int) -> Stream:
        return self.data.stream(part, self.values(arguments), seed, steps_per_epoch, memory)

    def ask(self, values: Values, epochs: int) -> None:
        """Runs every function that takes Optuna's trial, so that `values` gets all its suggestions."""
        assert self._probe
        if self._of_optimizer.takes_trial:
            self.optimizer(self._probe, epochs, 100, torch.device("cpu"), values)
        if self._of_build.takes_trial and not self._of_optimizer.takes_trial or self._of_loss.takes_trial:
            task = self.task(self._probe, values)
            if self._of_loss.takes_trial:
                task.try_out(task.train, self.data.example)
        self.data.arguments_of_loaders(values)

    def find_metrics(self, request: Request, batch: list[Tensor]) -> list[str]:
        task = self.task(request)
        assert isinstance(task, StepTask)
        with torch.no_grad():
            self.metric_names = task.try_out(task.find_metrics, batch, trains=False)
        return self.metric_names

    def find_scoring(self, request: Request, first: list[Tensor], second: list[Tensor], rows: int) -> int:
        """How to score so many rows, from two batches of different sizes. The caller holds the generators' lock."""
        task = self.task(request)
        task.try_out(task.train, first)
        both = [torch.cat(pair) for pair in zip(first, second, strict=True)]
        method = task.output_for if isinstance(task, LossTask) else task.evaluate
        with torch.no_grad():
            a, b, whole, again = (
                task.try_out(method, one, False, seed) for seed, one in enumerate([first, second, both, both])
            )
        if self.has_step:
            sizes = [Size(len(first[0])), Size(len(second[0]))]
            return _IN_BATCHES if are_means_of_rows(a, b, sizes, whole, again) else _IN_STEP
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
        for measure in self._for_validation(loss, self.values(request.arguments)), *self._metrics.values():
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
        loss, values = self._loss_for(request), self.values(request.arguments)
        count = _objectives.count_labels if request.classifies else _objectives.count_rows
        task_metrics = (1 if request.classifies else 2) if request.with_task_metrics else 0
        plan = Plan(_objectives.count_for(loss), [count] * task_metrics, list(self._metrics.values()))

        def loss_of(slot: int) -> Measure:
            if not isinstance(loss, nn.Module):
                return self._for_validation(loss, values)
            own = self._builder.copy(loss, lambda frozen: True)[0].eval()
            if trained := [(name, one) for name, one in own.named_parameters() if one.requires_grad]:
                weights = weights_of(slot)
                for name, one in trained:
                    one.detach().copy_(weights[LOSS + name])
            return self._for_validation(own, values)

        with torch.no_grad():
            scores = self._scorer.score(plan, sweep, batches, loss_of)
        self._outside.note_other_code()
        return scores

    def source_digest(self) -> str:
        code, values = self._outside.reach.digests({holder.path for holder in self._outside.starts})
        of_metrics = Reach()
        of_metrics.add(list(self._metrics.values()), "metrics")
        of_metrics.add(self._code.optimizer, "optimizer")
        # Their values are left out, since a metric may count its calls.
        settings = of_metrics.digests(of_metrics.holders)[0], self._settings_of_loss
        return f"{code} {digest_of((values, settings))}"

    def trained(self, request: Request, tensors: dict[str, Tensor]) -> tuple[nn.Module, Any]:
        """The trial's module and loss as its checkpoint has them, ready to evaluate."""
        module, loss, shared, self._winner = self._build(request, self.values(request.arguments))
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
        self.data.close()

    def _loss_for(self, request: Request) -> Callable[..., Tensor]:
        default: Callable[..., Tensor] = _objectives.cross_entropy if request.classifies else _objectives.squared_error
        return default if self._loss is None else self._loss

    def _for_validation(self, loss: Callable[..., Any], values: Values) -> Measure:
        """It keeps its defaults, so that trials which differ in them can be compared. The rest do not vary."""
        given = self._of_loss.take(values, self.needed_by_loss)
        if self._of_loss.takes_trial:  # A step may ask again for what has shaped its model.
            given["trial"] = values.typical_but_for(values.of_model if self.has_step else ())
        return partial(loss, **given)

    def _build(self, request: Request, values: Values) -> tuple[nn.Module, nn.Module | None, list[Tensor], Share]:
        arguments = {name: getattr(request, name) for name in self._sizes}
        if "outputs" in arguments and request.classifies and self.has_binary_loss:
            arguments["outputs"] = 1
        names = [name for name in values.nested if name in self._of_build.named or name not in self.arguments]
        arguments |= self._of_build.take(values, names)
        with self._outside.building(self._behind_loss) as share:
            module, shared = self._builder.build(arguments, values.given if self._of_build.takes_trial else arguments)
        values.of_model = set(values.used)
        if not isinstance(self._loss, nn.Module) or (self._loss_count and not self._loss._forward_hooks):
            return module, None, shared, share  # PyTorch's own losses keep no state.
        loss, of_loss = self._builder.copy(self._loss, lambda frozen: True)
        return module, loss, shared + of_loss, share
