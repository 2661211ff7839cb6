"""`step(model, batch)`, which gives a batch's loss and metrics in one call."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from hfta._objectives import accuracy, as_loss, as_metric


def metric_name(key: str) -> str:
    """Without "val_": `val/top-1` is "top_1"."""
    return re.sub(r"\W", "_", re.sub(r"^(val|valid|validation)[_/.-]", "", key))


def loss_of(result: Any) -> Tensor:
    if isinstance(result, Mapping) and "loss" not in result:
        raise TypeError(f'a step must return its loss, or a dict with "loss", but it has only {list(result)}')
    return as_loss(result["loss"] if isinstance(result, Mapping) else result)


def metrics_of(result: Any) -> dict[str, Tensor]:
    """All but the loss."""
    metrics: dict[str, Tensor] = {}
    for key, value in result.items() if isinstance(result, Mapping) else ():
        if key == "loss":
            continue
        if (name := metric_name(key)) == "loss" or name in metrics:
            raise ValueError(f'the step gives "{key}", but val_{name} is another number already. Rename one.')
        metrics[name] = as_metric(value)
    return metrics


def own_loss(output: Any, target: Any = None) -> Tensor:
    """The loss that a model gives itself, as those of Hugging Face do."""
    loss = output.get("loss") if isinstance(output, Mapping) else getattr(output, "loss", None)
    if not isinstance(loss, Tensor):
        raise TypeError(
            "a batch is a dict, so its loss is taken from `model(**batch).loss`, but the output has none. "
            'Give the batch its "labels", or pass `step(model, batch)`.'
        )
    return loss


def keyword_step(model: nn.Module, batch: Mapping[str, Any]) -> Any:
    """The default for a batch that is a dict. A classifier of whole rows gets its accuracy too."""
    output = model(**batch)
    result = {"loss": own_loss(output)}
    logits, labels = getattr(output, "logits", None), batch.get("labels")
    if not model.training and logits is not None and labels is not None:
        if logits.dim() == 2 and logits.size(1) > 1 and labels.dim() == 1 and labels.dtype == torch.long:
            result["accuracy"] = accuracy(logits, labels)
    return result
