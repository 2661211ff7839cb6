"""One trial's module, as the engine's fused::Task."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from hfta import _core, _lightning
from hfta._errors import place_of_module
from hfta._objectives import Measure, as_loss, as_metric
from hfta._outputs import call_in_fixed_batches
from hfta._outside import Outside, Share
from hfta._recordable import recordable
from hfta._step import loss_of, metrics_of
from hfta._tensors import Layout
from hfta._trial_state import TrialState
from hfta._watch import HostReads
from hfta._weights import Weights

_MODES = "hfta:modes"  # In a checkpoint from within an epoch.


class Objective(NamedTuple):
    train_loss: Measure
    measures: Sequence[Measure]  # Of a batch in evaluation: the loss, and then metrics.
    pack: Callable[[Any], tuple[Tensor, Tensor]] | None  # See _outputs.Packer.
    rows: Measure | None  # The output as the engine's own metrics and `predict` take it.


class _NumpyFromGpu(TorchFunctionMode):
    """Code that was written for a CPU hands tensors to NumPy without `.cpu()`."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func in (Tensor.numpy, Tensor.__array__):
            args = [args[0].cpu(), *args[1:]]
        return func(*args, **(kwargs or {}))


def _kept_in_evaluation(module: nn.Module, is_in_training_part: bool = False) -> Iterator[nn.Module]:
    """A pretrained model comes in evaluation mode, and must train. But `eval()` on a frozen part or a norm is meant."""
    if not module.training:
        is_norm = getattr(module, "running_mean", None) is not None
        is_frozen = not any(one.requires_grad for one in module.parameters())
        if (is_norm and (is_frozen or is_in_training_part)) or (is_frozen and is_in_training_part):
            yield module
            return
    for part in module.children():
        yield from _kept_in_evaluation(part, module.training)


class Task:
    """The engine calls `begin_pass` and `end_pass` around `train` or `evaluate`, its backward pass and the buffers."""

    def __init__(
        self, module: nn.Module, loss: nn.Module | None, weights: Weights, outside: Outside, share: Share
    ) -> None:
        """`loss` is the trial's own copy of a loss that is a module."""
        self._modules = [module] if loss is None else [module, loss]
        self._weights = weights
        self._weights.prepare()
        self.module, self.shared, self.weights = module, weights.shared, weights.named
        self.state = state_of(module, loss, self._weights, outside, share)
        self.place = place_of_module(module)
        self._outside = outside
        self._buffers = [
            (part, name, buffer)
            for part in module.modules()
            for name, buffer in part.named_buffers(recurse=False)
            if buffer.layout == torch.strided
        ]
        self._in_evaluation = [part for one in self._modules for part in _kept_in_evaluation(one)]
        if _lightning.is_module(type(module)):  # Its Trainer leaves every part as it is.
            self._in_evaluation = [part for part in module.modules() if not any(one.training for one in part.modules())]
        self._parts = [part for one in self._modules for part in one.named_modules()]
        self._modes: list[bool] = []  # Theirs, as `set_mode` left them.
        self._trains: bool | None = None
        self._reads: HostReads | None = None
        self._versions: list[int] = []

    def needs_lock(self) -> bool:
        return self._outside.needs_lock

    def set_mode(self, trains: bool) -> None:
        """As in a loop that calls `train` once an epoch, a step's own switch lasts. But not from try to try."""
        if trains != self._trains or (self._reads and self._switched()):
            for module in self._modules:
                module.train(trains)
            for part in self._in_evaluation:
                part.eval()
            self._trains, self._modes = trains, [part.training for _, part in self._parts]

    def begin_pass(self, key: int, is_watched: bool) -> None:
        for tie in self._weights.ties:
            tie.join()
        self._reads = HostReads() if is_watched else None
        self._versions = self._weights.versions_of_shared()
        self.state.begin_pass(key, is_watched)

    def end_pass(self) -> tuple[str, bool, str]:
        """As fused::Findings."""
        reason, has_left_tensors = self.state.end_pass(self._reads.used if self._reads else set())
        if not self._reads and self._versions != self._weights.versions_of_shared():
            raise ValueError("the model writes to a frozen part that all trials share. Deep-copy that part in `build`.")
        switched = ", ".join(f'"{name}"' for name in self._switched()) if self._reads else ""
        return self._weights.check(is_watched=self._reads is not None) or reason, has_left_tensors, switched

    def train(self, batch: list[Tensor]) -> list[Tensor]:
        raise NotImplementedError

    def evaluate(self, batch: list[Tensor]) -> list[Tensor]:
        raise NotImplementedError

    def try_out(
        self, method: Callable[[list[Tensor]], Any], batch: list[Tensor], trains: bool = True, seed: int = 0
    ) -> Any:
        """Runs one of its methods as a pass on the CPU. The caller holds the generators' lock."""
        cpu = torch.device("cpu")
        _core.move_shared(self.shared, cpu)
        self.set_mode(trains)
        self.begin_pass(seed, True)
        try:
            return _core.call_with_draws(seed, cpu, partial(method, [tensor.clone() for tensor in batch]))
        finally:
            self.end_pass()

    def take_back_buffers(self) -> None:
        """`self.mean = 0.9 * self.mean + ...` replaces a buffer, but the engine knows only the first tensor."""
        replaced = []
        for part, name, buffer in self._buffers:
            now = getattr(part, name)
            # With another shape it stays, and is state like any other attribute.
            if now is not buffer and now is not None and now.shape == buffer.shape and now.dtype == buffer.dtype:
                replaced.append((buffer, now.detach().clone()))
                setattr(part, name, buffer)
        for buffer, value in replaced:
            buffer.copy_(value)

    def save_state(self) -> list[tuple[str, Tensor]]:
        modes = (
            [(_MODES, torch.tensor([part.training for _, part in self._parts]).long())]
            if self._trains and self._switched()
            else []
        )
        return self.state.save() + modes

    def load_state(self, tensors: Mapping[str, Tensor]) -> None:
        self.state.load(tensors)
        if _MODES in tensors:
            self.set_mode(True)
            for (_, part), mode in zip(self._parts, tensors[_MODES].tolist(), strict=True):
                part.training = bool(mode)

    def _switched(self) -> list[str]:
        return [name for (name, part), mode in zip(self._parts, self._modes, strict=False) if part.training != mode]

    def _surroundings(self, batch: list[Tensor]) -> ExitStack:
        stack = ExitStack()
        if not batch[0].is_cpu:
            stack.enter_context(_NumpyFromGpu())
        if self._reads:
            stack.enter_context(self._reads)
        if self._reads and _core.is_recording():
            stack.enter_context(recordable(self.module))
        stack.enter_context(self._weights.in_place())
        return stack


class LossTask(Task):
    """Its loss and metrics are functions of the model's output and a target."""

    def __init__(
        self,
        module: nn.Module,
        loss: nn.Module | None,
        weights: Weights,
        outside: Outside,
        share: Share,
        layout: Layout,
        objective: Objective,
        fixed_rows: int,
    ) -> None:
        super().__init__(module, loss, weights, outside, share)
        self._unpack, self._objective = layout.unpack, objective
        call: Callable[..., Any] = (lambda batch: module(**batch)) if layout.is_dict else module
        self._forward = partial(call_in_fixed_batches, call, fixed_rows) if fixed_rows else call

    def train(self, batch: list[Tensor]) -> list[Tensor]:
        inputs, target = self._unpack(batch)
        with self._surroundings(batch):
            return [as_loss(self._objective.train_loss(self._forward(*inputs), target))]

    def evaluate(self, batch: list[Tensor]) -> list[Tensor]:
        inputs, target = self._unpack(batch)
        _, measures, pack, rows = self._objective
        with self._surroundings(batch):
            output = self._forward(*inputs)
            loss, *metrics = (measure(output, target) for measure in measures)
            results = [as_loss(loss), *map(as_metric, metrics), *(pack(output) if pack else ())]
            return [*results, rows(output, target)] if rows else results

    def output_for(self, batch: list[Tensor]) -> Any:
        with self._surroundings(batch):
            return self._forward(*self._unpack(batch)[0])


class StepTask(Task):
    """They come from a function of the model and a batch."""

    def __init__(
        self,
        module: nn.Module,
        weights: Weights,
        outside: Outside,
        share: Share,
        nest: Callable[[list[Tensor]], Any],
        steps: tuple[Measure, Measure],
        metrics: list[str],
    ) -> None:
        """`steps` are those of training and of evaluation."""
        super().__init__(module, None, weights, outside, share)
        self._nest, (self._train, self._evaluate), self._metrics = nest, steps, metrics

    def train(self, batch: list[Tensor]) -> list[Tensor]:
        with self._surroundings(batch):
            return [loss_of(self._train(self.module, self._nest(batch)))]

    def evaluate(self, batch: list[Tensor]) -> list[Tensor]:
        with self._surroundings(batch):
            result = self._evaluate(self.module, self._nest(batch))
            if (metrics := metrics_of(result)).keys() != set(self._metrics):
                raise ValueError(
                    f"the step gives {list(metrics)} now, and gave {self._metrics} before. Always give the same."
                )
            return [loss_of(result), *(metrics[name] for name in self._metrics)]

    def find_metrics(self, batch: list[Tensor]) -> list[str]:
        with self._surroundings(batch):
            return list(metrics_of(self._evaluate(self.module, self._nest(batch))))


def state_of(module: nn.Module, loss: nn.Module | None, weights: Weights, outside: Outside, share: Share) -> TrialState:
    return TrialState({"": module, "loss": loss}, [*weights.originals.values(), *weights.shared], outside, share)
