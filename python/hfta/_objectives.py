"""The losses and metrics that a model has by default. They make the same calls as those of the built-in models."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from hfta._outputs import IGNORED_LABEL

Measure = Callable[[Any, Any], Any]  # Of an output and a target.

_ROW_MEANS = F.mse_loss, F.l1_loss, F.huber_loss, F.smooth_l1_loss, F.binary_cross_entropy
_ROW_MEAN_MODULES = nn.MSELoss, nn.L1Loss, nn.HuberLoss, nn.SmoothL1Loss, nn.BCELoss, nn.BCEWithLogitsLoss


def as_loss(value: Any) -> Tensor:
    if not isinstance(value, Tensor) or value.numel() != 1:
        found = f"has the shape {list(value.shape)}" if isinstance(value, Tensor) else f"is a {type(value).__name__}"
        raise TypeError(f"a loss must be a tensor with one number, such as a mean, but it {found}")
    return value.reshape(()) if value.dim() else value


def as_metric(value: Any) -> Tensor:
    metric = value if isinstance(value, Tensor) else torch.tensor(value, dtype=torch.double)
    if not metric.dim():
        return metric
    return (metric.double() if metric.is_cpu else metric.float()).mean()  # Not every device has float64.


def in_full_precision(metric: Measure) -> Measure:
    """NumPy has no bfloat16."""

    def widened(tensor: Tensor) -> Tensor:
        return tensor.float() if tensor.dtype in (torch.bfloat16, torch.float16) else tensor

    return lambda output, target: metric(pytree.tree_map_only(Tensor, widened, output), target)


def _check_are_tensors(output: Any, target: Any) -> None:
    for what, value in ("model's output", output), ("target", target):
        if not isinstance(value, Tensor):
            raise TypeError(
                f"the {what} is a {type(value).__name__}, but the default loss and metrics need a tensor. "
                "Give hfta.tune a loss and metrics that take it."
            )


def _misfit(output: Tensor, target: Tensor, wanted: str) -> ValueError:
    return ValueError(
        f"the model's output is {list(output.shape)} and the target is {list(target.shape)}, but the default loss and "
        f"metrics need {wanted}. Change the model, or give hfta.tune a loss and metrics of your own."
    )


def _scores_and_labels(output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """With the classes on axis 1."""
    _check_are_tensors(output, target)
    labels = target.squeeze(1) if target.dim() == output.dim() > 1 else target
    classes_are_first = output.shape[:1] + output.shape[2:] == labels.shape
    classes_are_last = output.dim() > 2 and output.shape[:-1] == labels.shape
    scores = output.flatten(0, -2) if classes_are_last else output
    if classes_are_first == classes_are_last or scores.dim() < 2 or scores.shape[1] < 2:
        raise _misfit(output, target, "a score for each of two or more classes, on either axis 1 or the last")
    return scores, (labels.flatten() if classes_are_last else labels).long()


def _amounts_like(output: Tensor, target: Tensor) -> Tensor:
    _check_are_tensors(output, target)
    if [size for size in output.shape if size != 1] != [size for size in target.shape if size != 1]:
        raise _misfit(output, target, "the same shape")
    return (target if target.shape == output.shape else target.reshape(output.shape)).to(output.dtype)


def cross_entropy(output: Tensor, target: Tensor, label_smoothing: float = 0.0) -> Tensor:
    return F.cross_entropy(*_scores_and_labels(output, target), label_smoothing=label_smoothing)


def weighted_cross_entropy(weights: Tensor, output: Tensor, target: Tensor, label_smoothing: float = 0.0) -> Tensor:
    scores, labels = _scores_and_labels(output, target)
    return F.cross_entropy(scores, labels, weights, label_smoothing=label_smoothing)


def scores_by_label(output: Tensor, target: Tensor) -> Tensor:
    """As [labels, classes]."""
    scores, _ = _scores_and_labels(output, target)
    return scores if scores.dim() == 2 else scores.movedim(1, -1).flatten(0, -2)


def amounts_by_row(output: Tensor, target: Tensor) -> Tensor:
    """As [rows, amounts]."""
    _amounts_like(output, target)
    return output.reshape(len(target), -1)


def accuracy(output: Tensor, target: Tensor) -> Tensor:
    scores, labels = _scores_and_labels(output, target)
    return (scores.argmax(1) == labels).sum(dtype=torch.double) / (labels != IGNORED_LABEL).sum()


def binary_threshold(loss: Any) -> float | None:
    """For a loss of two classes that takes one number for a row: above what that number means the class 1."""
    if loss is F.binary_cross_entropy_with_logits or type(loss) is nn.BCEWithLogitsLoss:
        return 0.0
    return 0.5 if loss is F.binary_cross_entropy or type(loss) is nn.BCELoss else None


def on_scores(threshold: float | None, measure: Measure) -> Measure:
    """Lets a measure of a score for each class take one number for a row, or an output that has `logits`."""

    def on_output(output: Any, target: Tensor) -> Any:
        output = getattr(output, "logits", output)
        if threshold is None:
            return measure(output, target)
        if output.numel() != len(target):
            raise _misfit(output, target, "one number for a row")
        margin = output.reshape(-1, 1) - threshold
        return measure(torch.cat([margin.detach() * 0, margin], 1), target.reshape(-1))

    return on_output


def squared_error(output: Tensor, target: Tensor) -> Tensor:
    return F.mse_loss(output, _amounts_like(output, target))


def absolute_error(output: Tensor, target: Tensor) -> Tensor:
    return F.l1_loss(output, _amounts_like(output, target))


def count_rows(target: Tensor) -> Tensor:
    return torch.full((), len(target), device=target.device)


def count_labels(target: Tensor, ignored: int = IGNORED_LABEL, weights: Tensor | None = None) -> Tensor:
    if target.is_floating_point():  # Probabilities.
        return count_rows(target)
    is_labelled = target.long() != ignored
    if weights is None:
        return is_labelled.sum()
    return (weights.to(target.device, torch.double)[target.long().clamp(0, len(weights) - 1)] * is_labelled).sum()


def count_for(loss: Any) -> Callable[[Tensor], Tensor] | None:
    """What a batch counts for in a loss that is known to be a mean. Then its outputs need not leave the array."""
    if any(loss is one for one in (cross_entropy, F.cross_entropy, F.nll_loss)):
        return count_labels
    if any(loss is one for one in (squared_error, F.binary_cross_entropy_with_logits, *_ROW_MEANS)):
        return count_rows
    if type(loss) in (nn.CrossEntropyLoss, nn.NLLLoss) and loss.reduction == "mean":
        return partial(count_labels, ignored=loss.ignore_index, weights=loss.weight)
    return count_rows if type(loss) in _ROW_MEAN_MODULES and loss.reduction == "mean" else None
