import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from hfta import _core, _lightning, _workers
from hfta._code import Code
from hfta._data import Data
from hfta._model import Model
from hfta._progress import Caller, Listener, engine_lock, wait_for
from hfta._result import Result, result_of
from hfta._watch import plain_pytorch

Sweep = Mapping[str, Any] | str | os.PathLike[str]


@dataclass(frozen=True)
class Trial:
    """What a callback is told of a trial."""

    number: int
    params: dict[str, Any]


Callback = Callable[[Trial, int, dict[str, float]], object]


def plain_value(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, range | Mapping):
        return list(value) if isinstance(value, range) else dict(value)
    raise TypeError(
        f"a sweep is stored, so it can hold only numbers, text, lists and dicts, but it has {value!r}. "
        "List names in its place, and let the model look them up."
    )


def tune(
    build: Callable[..., nn.Module],
    sweep: Sweep,
    data: Any = None,
    *,
    loss: Callable[..., Tensor] | None = None,
    metrics: Mapping[str, Callable[[Any, Any], Any]] | None = None,
    step: Callable[..., Any] | None = None,
    optimizer: Callable[..., Any] | None = None,
    validation: Any = None,
    test: Any = None,
    callbacks: Sequence[Callback] = (),
    db: str | os.PathLike[str] = "hfta-tune.db",
    device: str | torch.device = "auto",
    kernels: Literal["auto", "lanes", "single", "rows", "aten"] | None = None,
    width: int | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    workers: int | None = None,
    executor: Literal["local", "slurm"] = "local",
    extend: bool = False,
    retry_failed: bool = False,
    replace: bool = False,
) -> Result:
    """Runs a sweep over a model, or goes on with it if the database has it.

    Args:
        build: A class or function that returns an `nn.Module` or a `LightningModule`. Its arguments are parameters.
        sweep: A sweep file, or the same as a dict.
        data: Tensors or arrays, `(input, ..., target)`, or a dict of them; a `Dataset` of such items; a `DataLoader` or
            `LightningDataModule`; or a function of parameters that returns one. Default: the sweep's `data.path`.
        loss: `loss(output, target)` gives a mean over the rows. Further arguments are parameters of the sweep.
            Default: cross-entropy if the targets are whole numbers, and otherwise the squared error.
        metrics: `{"f1": function}` measures `val_f1`, as `function(output, target)` of all the rows at once.
        step: In place of those two, `step(model, batch)` gives the loss, or a dict of numbers with "loss".
        optimizer: `optimizer(model)` gives what Lightning's `configure_optimizers` does. Further arguments are
            parameters. Default: the one that the sweep's parameters describe.
        validation, test: Like `data`. Default: shares of `data`, as the sweep says.
        callbacks: Each is called as `callback(trial, epoch, metrics)`, in this thread, for every stored epoch.
        replace: Deletes any stored sweep of this name, and starts anew.
        db, device, kernels, width, threads, memory, workers, executor, extend, retry_failed: As the flags of
            `hfta-tune run`.

    Raises:
        ValueError, TypeError: For a mistake in the arguments, or if they differ from those of the stored sweep.
        RuntimeError: If no trial is complete.
        KeyboardInterrupt: After a checkpoint.
    """
    options = Options(
        callbacks, db, device, kernels, width, threads, memory, workers, executor, extend, retry_failed, replace
    )
    return run(Code(build, Data(data, validation, test), loss, metrics, step, optimizer), sweep, options)


@dataclass(frozen=True)
class Options:
    """The keywords of `tune` that say nothing of the training."""

    callbacks: Sequence[Callback] = ()
    db: str | os.PathLike[str] = "hfta-tune.db"
    device: str | torch.device = "auto"
    kernels: str | None = None
    width: int | None = None
    threads: int | None = None
    memory: int | str | None = None
    workers: int | None = None
    executor: str = "local"
    extend: bool = False
    retry_failed: bool = False
    replace: bool = False

    def __post_init__(self) -> None:
        _workers.refuse_in_worker()
        if self.executor not in ("local", "slurm"):
            raise ValueError(f'executor must be "local" or "slurm", but it is {self.executor!r}.')
        if self.kernels not in (None, "auto", "lanes", "single", "rows", "aten"):
            raise ValueError(
                f'kernels must be "auto", "lanes", "single", "rows" or "aten", but it is {self.kernels!r}.'
            )
        for name, count in ("width", self.width), ("threads", self.threads), ("workers", self.workers):
            if count is not None and not (isinstance(count, int) and 1 <= count <= 1_000_000):
                raise ValueError(f"{name} must be a whole number from 1, but it is {count!r}.")
        if not isinstance(self.callbacks, list | tuple) or not all(map(callable, self.callbacks)):
            raise TypeError("callbacks must be a list of functions, each of a trial, an epoch and its metrics.")

    def for_engine(self, code: Code | None) -> dict[str, Any]:
        options = vars(self) | {"db": os.fsencode(self.db), "device": str(self.device)}
        options |= {name: bool(options[name]) for name in ("extend", "retry_failed", "replace")}
        if not isinstance(self.memory, str | None):
            options["memory"] = f"{int(self.memory)}B"
        if self.workers or self.executor == "slurm" or options["device"] == "all" or "," in options["device"]:
            options["worker_command"] = _workers.PROGRAM if code else _workers.PROGRAM_WITHOUT_CODE
            if code:
                options["write_payload"] = _workers.packer(code)
        return options


def _call_back(callbacks: list[Callback], number: int, params: str, epoch: int, metrics: dict[str, float]) -> None:
    try:
        for callback in callbacks:
            callback(Trial(number, json.loads(params)), epoch, dict(metrics))
    except Exception:
        callbacks.clear()  # So that the sweep can be waited for, as it stops.
        raise


def run(code: Code, sweep: Sweep, options: Options, search: Callable[[Model], Any] | None = None) -> Result:
    """`search` makes what decides in place of the sweep's method."""
    is_file = not isinstance(sweep, Mapping)
    if isinstance(sweep, Mapping):
        source = json.dumps(
            {"name": code.name, **sweep}, default=plain_value, ensure_ascii=False, allow_nan=False
        ).encode()
    else:
        source = os.fsencode(sweep)

    @cache
    def first_arguments() -> str:
        lenient = Model(code)  # It may yet prove to have an optimizer.
        lenient.takes_any = True
        lenient.has_optimizer |= _lightning.is_loaded()
        return _core.first_arguments(lenient, source, is_file)

    with engine_lock, plain_pytorch():
        whole = code.completed(first_arguments)
    # In this thread, since pickling imports modules, and this may be importing one.
    given, model = options.for_engine(whole), Model(whole)
    if search:
        given["search"] = search(model)

    def work(listener: Listener, call: Caller) -> Result:
        if callbacks := list(options.callbacks):
            given["on_epoch"] = lambda *news: call(partial(_call_back, callbacks, *news))
        with plain_pytorch():
            try:
                return result_of(_core.tune(model, source, is_file, given, listener), model, listener)
            finally:
                model.finish()

    return wait_for(work)
