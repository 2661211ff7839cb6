"""Runs a LightningModule's steps and a LightningDataModule's loaders with no Trainer. It never imports Lightning."""

import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from hfta._errors import place_of
from hfta._step import loss_of, metric_name

_PACKAGES = "lightning", "pytorch_lightning"
_HOOK_STARTS = "on_", "configure_", "optimizer_", "lr_scheduler_", "backward", "transfer_batch", "setup", "prepare_data"
_OUTSIDE_FIT = "on_test_", "on_predict_", "on_save_checkpoint", "on_load_checkpoint", "on_exception"


def is_loaded() -> bool:
    return any(name in sys.modules for name in _PACKAGES)


def _is_theirs(kind: type) -> bool:
    return str(kind.__module__).partition(".")[0] in _PACKAGES


def _derives_from(kind: Any, name: str) -> bool:
    return isinstance(kind, type) and any(_is_theirs(base) and base.__name__ == name for base in kind.__mro__)


def is_module(kind: Any) -> bool:
    return _derives_from(kind, "LightningModule")


def is_data_module(kind: Any) -> bool:
    return _derives_from(kind, "LightningDataModule")


def _own_functions(kind: type) -> dict[str, Any]:
    bases = [base for base in reversed(kind.__mro__) if not _is_theirs(base) and base is not torch.nn.Module]
    return {name: one for base in bases for name, one in vars(base).items() if inspect.isfunction(one)}


def defines(kind: type, name: str) -> bool:
    return name in _own_functions(kind)


@lru_cache(64)
def refuse_hooks(kind: type, handled: tuple[str, ...]) -> None:
    """Raises if the class has a hook of training that is not among those that we run, or that the user replaces."""
    theirs = {name for base in kind.__mro__ if _is_theirs(base) for name in vars(base)}
    for name, hook in _own_functions(kind).items():
        if name in handled or name.startswith(_OUTSIDE_FIT):
            continue
        if name in ("training_step", "validation_step"):
            fix = "Pass a function that calls it as `step`, and no `loss`."
        elif name == "configure_optimizers":
            fix = "Pass a function that calls it as `optimizer`."
        elif theirs and (name.endswith("_epoch_end") or (name in theirs and name.startswith(_HOOK_STARTS))):
            fix = "Move its work into a step or `__init__`, or remove it."
        else:
            continue
        raise TypeError(f"{place_of(hook)}: {kind.__name__} defines {name}, which hfta would not run. {fix}")


class _Missing:
    """Stands for what only a Trainer has, so that code which reads it is refused, and never gets a wrong value."""

    def __init__(self, name: str, **known: Any) -> None:
        vars(self).update(known, _name=name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise TypeError(f"the module reads {self._name}.{name}, but hfta runs it with no Trainer. Do without that.")


class _BatchIndex:
    def _refuse(self, *arguments: Any) -> NoReturn:
        raise TypeError("the step reads batch_idx, but one recording of it serves all batches. Do without that.")

    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __bool__ = __index__ = __float__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __mod__ = __floordiv__ = __truediv__ = _refuse


@contextmanager
def _with_attributes(module: Any, **attributes: Any) -> Iterator[None]:
    before = {name: vars(module)[name] for name in attributes if name in vars(module)}
    vars(module).update(attributes)
    try:
        yield
    finally:
        for name in attributes.keys() - before.keys():
            del vars(module)[name]
        vars(module).update(before)


def _log(logged: dict[str, Any], rows: int, name: str, value: Any, *flags: Any, **options: Any) -> None:
    if isinstance(value, torch.nn.Module):
        raise TypeError(
            f'validation logs the metric object "{name}", whose `compute` hfta would not run. Log a tensor, such as '
            "one from torchmetrics.functional."
        )
    if options.get("reduce_fx", "mean") not in ("mean", torch.mean) or options.get("batch_size") not in (None, rows):
        raise ValueError(f'validation logs "{name}" with a reduce_fx or a batch_size, but hfta takes means over rows.')
    logged[name] = value


def _ignore(*arguments: Any, **options: Any) -> None:
    pass


def _refuse_optimizers(*arguments: Any, **options: Any) -> NoReturn:
    raise TypeError("the step calls self.optimizers(), but one recording of it serves all steps. Do without that.")


def _call(hook: Any, batch: Any) -> Any:
    return hook(batch, _BatchIndex()) if len(inspect.signature(hook).parameters) > 1 else hook(batch)


def step(module: Any, batch: Any) -> Any:
    """Validation's loss is what it logs as val_loss, or else what it returns, or else that of `training_step`."""
    if not module.automatic_optimization:
        raise TypeError("the module sets automatic_optimization to False, but hfta takes the optimizer's steps itself.")
    first = next(one for one in pytree.tree_leaves(batch) if isinstance(one, Tensor))
    logged: dict[str, Any] = {}
    with _with_attributes(
        module, log=_ignore, optimizers=_refuse_optimizers, _trainer=_Missing("trainer"), _device=first.device
    ):
        if module.training or not defines(type(module), "validation_step"):
            return loss_of(_call(module.training_step, batch))
        with _with_attributes(module, log=partial(_log, logged, len(first))):
            result = _call(module.validation_step, batch)
        loss = result.get("val_loss", result.get("loss")) if isinstance(result, Mapping) else result
        for name in [name for name in logged if metric_name(name) == "loss"]:
            loss = logged.pop(name)
        if not isinstance(loss, float) and not (isinstance(loss, Tensor) and loss.numel() == 1):
            loss = loss_of(_call(module.training_step, batch))
    return logged | {"loss": torch.tensor(loss) if isinstance(loss, float) else loss}


def optimizer(module: Any, epochs: int, total_steps: int) -> Any:
    """The module never runs, so it can keep the stand-in, which a scheduler may read later."""
    vars(module)["_trainer"] = _Missing("trainer", max_epochs=epochs, estimated_stepping_batches=total_steps)
    return module.configure_optimizers()


def loaders_of(data: Any) -> tuple[Any, Any]:
    """Those to train and to validate with. The second is None if it has none."""
    kind: type = type(data)
    refuse_hooks(kind, ("setup", "prepare_data"))
    data.prepare_data()
    data.setup("fit")
    validates = defines(kind, "val_dataloader") or "val_dataloader" in vars(data)
    return data.train_dataloader(), data.val_dataloader() if validates else None
