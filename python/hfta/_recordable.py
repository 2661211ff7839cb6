"""While a step is recorded, some calls of PyTorch's that no graph could hold give way to others that do the same."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from hfta import _core

_NETWORKS = torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu
_OF_LAYOUT = "dim", "__get__", "is_floating_point"


def _gradients(outputs: Any, inputs: Any, grad_outputs: Any = None, create_graph: bool = False, **options: Any) -> Any:
    compute = partial(torch.autograd.grad, outputs, inputs, grad_outputs, create_graph=create_graph, **options)
    if options.get("is_grads_batched") or options.get("materialize_grads"):
        return compute()
    given = [None] * len(outputs) if grad_outputs is None else pytree.tree_leaves(grad_outputs)
    return tuple(_core.record_gradients(outputs, inputs, given, create_graph, compute))


class _StandIns(TorchFunctionMode):
    """A packed sequence has another shape in every batch. So it stays padded, with a mask beside it.

    Its `data` is then the padded rows, and its `batch_sizes` only the first. Code that reads those is not fused.
    """

    def __init__(self) -> None:
        super().__init__()
        self._masks: dict[Tensor, Tensor] = {}  # By a sequence's `batch_sizes`. Each is [steps, rows].
        self._data: set[Tensor] = set()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is torch.autograd.grad:
            return _gradients(*args, **(kwargs or {}))
        if func is torch._pack_padded_sequence:
            return self._pack(*args)
        if not self._masks:
            return func(*args, **(kwargs or {}))
        if len(args) > 1 and isinstance(args[1], Tensor) and args[1] in self._masks and args[0] in self._data:
            if func in _NETWORKS:
                return self._run(func.__name__, *args)
            if func is torch._pad_packed_sequence:
                return self._pad(*args)
        name = getattr(func, "__name__", "")
        tensors = [one for one in pytree.tree_leaves((args, kwargs)) if isinstance(one, Tensor)]
        is_harmless = name in _OF_LAYOUT and getattr(func, "__self__", None) not in (
            Tensor.shape,
            Tensor.data,
            Tensor.T,
        )
        is_harmless |= name == "size" and (
            tuple(args[1:]) == (-1,) if args[0] in self._data else _is_called_by_rnn_utils()
        )
        is_harmless |= name == "__getitem__" and args[0] in self._masks and type(args[1]) is int and args[1] == 0
        if not is_harmless and any(one in self._masks or one in self._data for one in tensors):
            _refuse(name)
        return func(*args, **(kwargs or {}))

    def _pack(self, padded: Tensor, lengths: Tensor, batch_first: bool) -> Any:
        by_step = padded.transpose(0, 1) if batch_first else padded
        steps, rows = by_step.shape[:2]
        if lengths.shape != (rows,) or not (
            (lengths[:-1] >= lengths[1:]).all() & (lengths > 0).all() & (lengths <= steps).all()
        ):
            return torch._pack_padded_sequence(
                padded, lengths, batch_first
            )  # It says what is wrong, or gives no graph.
        sizes = torch.tensor([rows], device="cpu")
        self._masks[sizes] = torch.arange(steps, device=padded.device).unsqueeze(1) < lengths.to(padded.device)
        is_padding = ~self._masks[sizes].view(steps, rows, *[1] * (padded.dim() - 2))  # It may hold NaNs.
        self._data.add(data := by_step.masked_fill(is_padding, 0).flatten(0, 1))
        return data, sizes

    def _run(self, name: str, data: Tensor, sizes: Tensor, starts: Any, weights: list[Tensor], *settings: Any) -> Any:
        has_biases, layers, dropout, trains, is_bidirectional = settings
        mask, starts = self._masks[sizes], pytree.tree_leaves(starts)
        outputs, *lasts = _core.run_on_padded(
            name,
            data.unflatten(0, mask.shape),
            mask,
            starts,
            weights,
            has_biases,
            layers,
            dropout * trains,
            is_bidirectional,
        )
        self._data.add(outputs := outputs.flatten(0, 1))
        return outputs, *lasts

    def _pad(self, data: Tensor, sizes: Tensor, batch_first: bool, value: float, total_length: int) -> Any:
        """A `total_length` of 1 is that of `sizes`, and so means the longest row's."""
        mask = self._masks[sizes]
        lengths = mask.sum(0)
        if total_length == 1 or total_length < len(mask):
            longest = int(lengths.max())
            if 1 < total_length < longest:
                _refuse("pad_packed_sequence")
            total_length = max(total_length, longest)
        padded = data.unflatten(0, mask.shape).masked_fill(~mask.view(*mask.shape, *[1] * (data.dim() - 1)), value)
        if total_length != len(mask):
            padded = F.pad(padded, [0, 0] * (padded.dim() - 1) + [0, total_length - len(mask)], value=value)
        return padded.transpose(0, 1) if batch_first else padded, lengths


def _is_called_by_rnn_utils() -> bool:
    return sys._getframe(2).f_globals is vars(nn.utils.rnn)


def _refuse(call: str) -> None:
    _core.refuse_recording(f"reads the data of a packed sequence (`{call}`), whose shape depends on the batch")


def _normalise_cumulatively(norm: _BatchNorm, x: Tensor) -> Tensor:
    """PyTorch reads the count of batches on the host, to make a momentum of it."""
    if not (norm.training and norm.track_running_stats and norm.momentum is None):
        return _BatchNorm.forward(norm, x)
    assert norm.running_mean is not None and norm.running_var is not None and norm.num_batches_tracked is not None
    norm._check_input_dim(x)  # type: ignore[no-untyped-call]
    mean, variance = norm.running_mean.clone(), norm.running_var.clone()
    y = F.batch_norm(x, mean, variance, norm.weight, norm.bias, True, 1.0, norm.eps)
    share = 1 / norm.num_batches_tracked.add_(1).to(mean.dtype)
    norm.running_mean.lerp_(mean, share)
    norm.running_var.lerp_(variance, share)
    return y


def _is_cumulative(part: nn.Module) -> bool:
    is_plain = isinstance(part, _BatchNorm) and type(part).forward is _BatchNorm.forward and "forward" not in vars(part)
    return is_plain and part.momentum is None and part.running_mean is not None


@contextmanager
def recordable(module: nn.Module) -> Iterator[None]:
    norms: list[Any] = [part for part in module.modules() if _is_cumulative(part)]
    for norm in norms:
        vars(norm)["forward"] = partial(_normalise_cumulatively, norm)
    try:
        with _StandIns():
            yield
    finally:
        for norm in norms:
            del vars(norm)["forward"]
