import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor, nn

from hfta import _core, _data, _workers
from hfta._model import Model
from hfta._progress import Listener, wait_for
from hfta._watch import plain_pytorch


@dataclass(frozen=True, repr=False)
class Result:
    """What a sweep found. It prints as a table of the best trials."""

    leaderboard: list[dict[str, Any]]
    """Every trial, best first, as `hfta-tune leaderboard --json` gives it, with "params", "value" and "metrics"."""

    model: nn.Module
    """The best trial's module with its trained weights, on the CPU and in evaluation mode."""

    loss: Any = None
    """That trial's own copy of a `loss` that is a module, with any weights that it trained. Otherwise `loss` itself."""
    _table: str = field(default="", compare=False)

    def __repr__(self) -> str:
        return self._table


def _plain(value: Any) -> Any:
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


def _read_leaderboard(text: str) -> list[dict[str, Any]]:
    trials: list[dict[str, Any]] = json.loads(text)
    for trial in trials:  # JSON has NaN and the infinities as text.
        for holder in trial, trial["metrics"], trial.get("test", {}):
            for name, value in holder.items():
                if value in ("NaN", "Infinity", "-Infinity"):
                    holder[name] = float(value)
    return trials


def tune(
    build: Callable[..., nn.Module],
    sweep: Mapping[str, Any] | str | os.PathLike[str],
    data: Any = None,
    *,
    loss: Callable[..., Tensor] | None = None,
    metrics: Mapping[str, Callable[[Any, Any], Any]] | None = None,
    validation: Any = None,
    test: Any = None,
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
) -> Result:
    """Runs a sweep over a model, or goes on with it if the database has it.

    Args:
        build: A class or function that returns an `nn.Module`. Its arguments are parameters of the sweep.
        sweep: A sweep file, or the same as a dict.
        data: Tensors or arrays, `(input, ..., target)`, or a `Dataset` of such items. Default: the sweep's `data.path`.
        loss: `loss(output, target)` gives a mean over the rows. Further arguments are parameters of the sweep.
            Default: cross-entropy if the targets are whole numbers, and otherwise the squared error.
        metrics: `{"f1": function}` measures `val_f1`, as `function(output, target)` of all the rows at once.
        validation, test: Like `data`. Default: shares of `data`, as the sweep says.
        db, device, kernels, width, threads, memory, workers, executor, extend, retry_failed: As the flags of
            `hfta-tune run`.

    Raises:
        ValueError, TypeError: For a mistake in the arguments, or if they differ from those of the stored sweep.
        RuntimeError: If no trial is complete.
        KeyboardInterrupt: After a checkpoint.
    """
    _workers.refuse_in_worker()
    if executor not in ("local", "slurm"):
        raise ValueError(f'executor must be "local" or "slurm", but it is {executor!r}.')
    if kernels not in (None, "auto", "lanes", "single", "rows", "aten"):
        raise ValueError(f'kernels must be "auto", "lanes", "single", "rows" or "aten", but it is {kernels!r}.')
    for name, count in ("width", width), ("threads", threads), ("workers", workers):
        if count is not None and not (isinstance(count, int) and 1 <= count <= 1_000_000):
            raise ValueError(f"{name} must be a whole number from 1, but it is {count!r}.")
    parts, unpack, reread = _data.read(data, validation, test)
    model = Model(build, loss, metrics, unpack, reread)
    if isinstance(sweep, Mapping):
        source = json.dumps({"name": model.name, **sweep}, default=_plain, ensure_ascii=False, allow_nan=False).encode()
    else:
        source = os.fsencode(sweep)
    options: dict[str, Any] = dict(db=os.fsencode(db), device=str(device), kernels=kernels, width=width)
    options |= dict(threads=threads, workers=workers, executor=executor)
    options |= dict(extend=bool(extend), retry_failed=bool(retry_failed))
    options["memory"] = None if memory is None else memory if isinstance(memory, str) else f"{int(memory)}B"
    if workers or executor == "slurm" or str(device) == "all" or "," in str(device):
        options["worker_command"] = _workers.PROGRAM
        options["write_payload"] = _workers.packer((build, loss, metrics, unpack, reread), parts)

    def work(listener: Listener) -> dict[str, Any]:
        with plain_pytorch():
            try:
                return _core.tune(model, source, not isinstance(sweep, Mapping), parts, options, listener)
            finally:
                model.finish()

    cores = torch.get_num_threads()  # Each array trains on one, and LibTorch has one such setting for the process.
    try:
        outcome = wait_for(work)
    finally:
        torch.set_num_threads(cores)
    return _result_of(outcome)


def _result_of(outcome: dict[str, Any]) -> Result:
    table = outcome["table"].decode(errors="replace").rstrip()
    if outcome["stopped_at_failure"]:
        problem = "a trial failed, and on_failure is stop. Call again to go on, with retry_failed=True to try it again."
    elif "model_and_loss" in outcome:
        model, loss = outcome["model_and_loss"]
        return Result(_read_leaderboard(outcome["leaderboard"]), model, loss, table)
    elif outcome["is_out_of_time"]:
        problem = "the time limit came before any trial was complete. Call again to go on."
    else:
        problem = "there is no best trial with weights."
    raise RuntimeError(f"{problem}\n{table}")
