"""The user's functions and data, checked, with the defaults that a LightningModule or a dict batch brings."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from torch import nn

from hfta import _lightning, _step
from hfta._arguments import Signature, Values
from hfta._data import Data
from hfta._dataset import Draws
from hfta._objectives import Measure

Function = Callable[..., Any]

_MOST_PROBES = 200


@dataclass(frozen=True)
class Code:
    build: Callable[..., nn.Module]
    data: Data = field(default_factory=Data)
    loss: Function | None = None
    metrics: Mapping[str, Measure] | None = None
    step: Function | None = None
    optimizer: Function | None = None
    listed: frozenset[str] | None = None  # Under an Optuna study: the names of the sweep's own parameters.
    probe: int = 0  # Which answers a probe makes up: see Values.

    def __post_init__(self) -> None:
        if isinstance(self.build, nn.Module) or not callable(self.build):
            raise TypeError(
                f"the model must be a class or function that returns a module, but it is a "
                f"{type(self.build).__name__}. Each trial needs one of its own, so write Net and not Net()."
            )
        if isinstance(self.loss, type):
            raise TypeError(f"the loss must be a function of an output and a target. Write {self.loss.__name__}().")
        if self.optimizer is not None and (isinstance(self.optimizer, type) or not callable(self.optimizer)):
            raise TypeError(
                "optimizer must be a function of the model, since each trial needs its own. Write, for example, "
                "`lambda model, lr: torch.optim.Adam(model.parameters(), lr)`."
            )
        if self.step is not None and (isinstance(self.step, nn.Module) or not callable(self.step)):
            raise TypeError("step must be a plain function of the model and a batch. Put any weights in the model.")
        if not isinstance(self.metrics or {}, Mapping):
            raise TypeError("metrics must be a dict from names to functions of an output and a target.")
        if self.step is not None and (self.loss is not None or self.metrics):
            raise TypeError(
                "a step, or a LightningModule, gives the loss and the metrics itself, so there is no output for `loss` "
                "or `metrics`. Return or log those numbers in the step."
            )
        for name in self.metrics or ():
            if not name.isidentifier() or name == "loss" or name.startswith("val_"):
                raise ValueError(f'"{name}" cannot name a metric. Use one word, such as "f1", which gives val_f1.')

    @property
    def name(self) -> str:
        build = self.build.func if isinstance(self.build, partial) else self.build
        return str(getattr(build, "__name__", "model")).strip("<>")

    def completed(self, first_arguments: Callable[[], str]) -> "Code":
        """`first_arguments` gives those of some trial, which it may take to see a module or a batch."""
        code, kind = self, self.build if isinstance(self.build, type) else None
        signature = Signature(self.build, 0, self.listed is not None)
        if signature.takes_trial or (kind is None and _lightning.is_loaded()):
            # Code may refuse some answers, as that of a study does with TrialPruned.
            for probe in range(_MOST_PROBES if signature.takes_trial else 1):
                if made := self._module_class(signature, Values(first_arguments(), self.listed, probe=probe)):
                    code, kind = replace(self, probe=probe), made
                    break
        if self.loss is None and kind is not None and _lightning.is_module(kind):
            if code.step is None and _lightning.defines(kind, "training_step"):
                code = replace(code, step=_lightning.step)
            if code.optimizer is None and _lightning.defines(kind, "configure_optimizers"):
                code = replace(code, optimizer=_lightning.optimizer)
        if code.step is None and 0 in self.data.loaded_parts:
            self.data.peek(Values(first_arguments(), self.listed, probe=code.probe))
        if code.loss is not None or code.metrics:
            self.data.layout.check_target()
        if code.step is None and code.loss is None and self.data.layout.is_dict:
            return replace(code, loss=_step.own_loss) if code.metrics else replace(code, step=_step.keyword_step)
        return code

    def _module_class(self, signature: Signature, values: Values) -> type | None:
        with Draws(None).kept(), suppress(Exception):  # The engine tries more trials, and tells why they fail.
            return type(self.build(**signature.take(values, list(values.nested) if signature.takes_any else None)))
        return None
