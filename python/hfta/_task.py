"""One trial's module, as the engine's fused::Task."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from hfta._data import Unpack
from hfta._watch import watching

Measure = Callable[[Any, Any], Any]  # Of an output and a target.


class _NumpyFromGpu(TorchFunctionMode):
    """Code that was written for a CPU hands tensors to NumPy without `.cpu()`."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func in (Tensor.numpy, Tensor.__array__):
            args = [args[0].cpu(), *args[1:]]
        return func(*args, **(kwargs or {}))


def _as_loss(value: Any) -> Tensor:
    if not isinstance(value, Tensor) or value.numel() != 1:
        found = f"has the shape {list(value.shape)}" if isinstance(value, Tensor) else f"is a {type(value).__name__}"
        raise TypeError(f"a loss must be a tensor with one number, such as a mean, but it {found}")
    return value.reshape(()) if value.dim() else value


def _as_metric(value: Any) -> Tensor:
    metric = value if isinstance(value, Tensor) else torch.tensor(value, dtype=torch.double)
    return metric.double().mean() if metric.dim() else metric


def weights_of(module: nn.Module, shared: list[Tensor]) -> list[tuple[str, Tensor]]:
    """All that a checkpoint holds of it. A tied weight goes by its first name."""
    left_out = {id(tensor) for tensor in shared}
    named = [*module.named_parameters(), *module.named_buffers()]
    return [(name, tensor) for name, tensor in named if id(tensor) not in left_out]


class Task:
    def __init__(
        self,
        module: nn.Module,
        shared: list[Tensor],
        unpack: Unpack,
        train_loss: Measure,
        measures: Sequence[Measure],
        outputs: Measure | None,
    ) -> None:
        """`measures` are the loss for validation, and then the metrics. Evaluation ends with any `outputs`."""
        self._outputs = outputs
        self.shared = shared
        self.weights = weights_of(module, shared)
        self._module, self._unpack, self._train_loss, self._measures = module, unpack, train_loss, measures
        self._buffers = [
            (part, name, buffer) for part in module.modules() for name, buffer in part.named_buffers(recurse=False)
        ]
        self._trains: bool | None = None

    def set_mode(self, trains: bool) -> None:
        if trains != self._trains:
            self._module.train(trains)
            self._trains = trains

    def train(self, batch: list[Tensor], is_watched: bool) -> list[Tensor]:
        inputs, target = self._unpack(batch)
        with self._surroundings(batch, is_watched):
            return [_as_loss(self._train_loss(self._module(*inputs), target))]

    def evaluate(self, batch: list[Tensor], is_watched: bool) -> list[Tensor]:
        inputs, target = self._unpack(batch)
        with self._surroundings(batch, is_watched):
            output = self._module(*inputs)
            loss, *metrics = (measure(output, target) for measure in self._measures)
            means = [_as_loss(loss), *map(_as_metric, metrics)]
            return [*means, self._outputs(output, target)] if self._outputs else means

    def _surroundings(self, batch: list[Tensor], is_watched: bool) -> ExitStack:
        stack = ExitStack()
        if not batch[0].is_cpu:
            stack.enter_context(_NumpyFromGpu())
        if is_watched:
            stack.enter_context(watching(self._module))
        return stack

    def take_back_buffers(self) -> None:
        """`self.mean = 0.9 * self.mean + ...` replaces a buffer, but the engine knows only the first tensor."""
        replaced = []
        for part, name, buffer in self._buffers:
            now = getattr(part, name)
            # With another shape it is a cache that has grown, and it stays.
            if now is not buffer and now is not None and now.shape == buffer.shape and now.dtype == buffer.dtype:
                replaced.append((buffer, now.detach().clone()))
                setattr(part, name, buffer)
        for buffer, value in replaced:
            buffer.copy_(value)
