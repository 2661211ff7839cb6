"""Compares public architectures with solo training, and tells which fuse and which run on our kernels.

Each has two sweeps. The first is as configured, with its dropout, and shows how it runs. The second has no draws, and
its trials' steps must be those of plain PyTorch in float64: within a thousandth, or ten times float32's own error.
Prints a line of JSON for each, and then a table on standard error. Exits 1 if any is wrong.
"""

import argparse
import contextlib
import io
import json
import re
import sqlite3
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from architectures import ARCHITECTURES, Architecture, Batch
from arguments import names_among
from compare import say
from table import markdown
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

import hfta

ROWS, STEPS, RATES = 8, 2, [1e-3 * 1.2**trial for trial in range(8)]


class NoDraws(TorchFunctionMode):
    """Keeps every unit, path and layer."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in (F.dropout, F.dropout2d):
            return args[0]
        if func is Tensor.bernoulli_:
            return args[0].fill_(1)
        if func is torch.rand:
            return torch.ones(*args, **kwargs)
        if func is F.scaled_dot_product_attention:
            args, kwargs = args[:4], kwargs | {"dropout_p": 0.0}
        return func(*args, **kwargs)


def without_draws(step: Callable[[nn.Module, Batch], Tensor], model: nn.Module, batch: Batch) -> Tensor:
    with NoDraws():
        return step(model, batch)


def sweep(
    one: Architecture, step: Any, batches: list[Batch], rates: list[float], **options: Any
) -> tuple[Any, set[str], str]:
    """The models of its first and last trials with their scores, its back ends, and what it said."""
    settings = {"name": "coverage", "method": "grid", "checkpoints": {"keep": len(rates)}}
    settings["parameters"] = {"lr": rates, "optimizer": "sgd", "momentum": 0, "epochs": 1}
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()) as said:
        result = hfta.tune(
            lambda: one.build(),
            settings,
            lambda: batches[:STEPS],
            validation=lambda: batches[STEPS:],
            step=lambda model, batch: step(model, batch),
            db=f"{folder}/db",
            threads=1,
            **options,
        )
        with contextlib.closing(sqlite3.connect(f"{folder}/db")) as database:
            backends = {name for (name,) in database.execute("SELECT backend FROM arrays")}
        ends = {n: (result.model_of(n).cpu(), result.curves[n]["val_loss"][0]) for n in (0, len(rates) - 1)}
    return ends, backends, said.getvalue()


def numbers_of(model: nn.Module) -> Tensor:
    return torch.cat([one.detach().flatten().double() for one in model.parameters()])


def alone(one: Architecture, batches: list[Batch], lr: float, dtype: torch.dtype) -> tuple[Tensor, Tensor, float]:
    """Its weights before and after, and its validation loss."""
    torch.manual_seed(0)
    model = one.build().to(dtype).train()
    start, optimizer = numbers_of(model), torch.optim.SGD(model.parameters(), lr)
    batches = [{name: x.to(dtype) if x.is_floating_point() else x for name, x in batch.items()} for batch in batches]
    for batch in batches[:STEPS]:
        optimizer.zero_grad()
        without_draws(one.step, model, batch).backward()  # type: ignore[no-untyped-call]
        optimizer.step()
    with torch.no_grad():
        return start, numbers_of(model), float(without_draws(one.step, model.eval(), batches[STEPS]))


def share_of_allowance(one: Architecture, batches: list[Batch], lr: float, model: nn.Module, score: float) -> float:
    _, rough, rough_score = alone(one, batches, lr, torch.float32)
    try:
        start, exact, exact_score = alone(one, batches, lr, torch.float64)
    except RuntimeError:  # Some operators have no float64.
        start, exact, exact_score = alone(one, batches, lr, torch.float32)
    allowed = max(1e-3 * float((exact - start).norm()), 10 * float((rough - exact).norm()))
    of_score = abs(score - exact_score) / max(1e-4 * abs(exact_score), 10 * abs(rough_score - exact_score))
    return max(float((numbers_of(model) - exact).norm()) / allowed, of_score)


def examine(one: Architecture, device: str = "cpu") -> dict[str, Any]:
    torch.manual_seed(1)
    batches = [one.batch(ROWS) for _ in range(STEPS + 1)]
    _, backends, said = sweep(one, one.step, batches, RATES, device=device)
    ends, plain_backends, _ = sweep(one, partial(without_draws, one.step), batches, RATES, device=device)
    error = max(share_of_allowance(one, batches, RATES[number], *end) for number, end in ends.items())
    notes = re.findall(r"^note: (?:we have no kernel|some trials train unfused|many passes).*", said, re.MULTILINE)
    is_fused = "unfused" not in backends | plain_backends and not any("many passes" in note for note in notes)
    on_kernels = is_fused and backends <= {"lanes", "single"}
    return {
        "is_right": error <= 1,
        "fuses": is_fused,
        "on_kernels": on_kernels,
        "whole_step": on_kernels and not notes,
        "error": round(error, 3),
        "backends": sorted(backends),
        "notes": notes,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", type=names_among(ARCHITECTURES), default=list(ARCHITECTURES))
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    torch.set_num_threads(1)

    results: dict[str, list[dict[str, Any]]] = {}
    for name in args.models:
        one = ARCHITECTURES[name]
        results.setdefault(one.library, []).append(found := examine(one, args.device))
        print(json.dumps({"model": name} | found), flush=True)
    results["All"] = [found for some in results.values() for found in some]
    keys = "is_right", "fuses", "on_kernels", "whole_step"
    lines = [
        [library, str(len(some)), *(str(sum(one[key] for one in some)) for key in keys)]
        for library, some in results.items()
    ]
    say("\n" + markdown(["Library", "Architectures", "Right", "Fuse", "On our kernels", "Whole step"], lines))
    return 0 if all(one["is_right"] for one in results["All"]) else 1


if __name__ == "__main__":
    sys.exit(main())
