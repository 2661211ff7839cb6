"""Compares public architectures with solo training, and tells which fuse and which run on our kernels.

Each has two sweeps. The first is as configured, with its dropout, and shows how it runs. The second has no draws, and
its trials' steps must be those of plain PyTorch in float64: within a thousandth. Rounding can tip a ReLU, so twice the
error of PyTorch's own float32 is allowed too, from weights that are nudged by a part in a million.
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
from summary import markdown
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

import hfta

ROWS, STEPS, NUDGES, RATES = 8, 2, 16, [1e-3 * 1.2**trial for trial in range(8)]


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


def alone(
    one: Architecture, batches: list[Batch], lr: float, dtype: torch.dtype, nudge: int = 0
) -> tuple[Tensor, float]:
    """How far its weights move, and its validation loss. A `nudge` seeds a change of them by a part in a million."""
    torch.manual_seed(0)
    model, draws = one.build().to(dtype).train(), torch.Generator().manual_seed(nudge)
    for weight in model.parameters() if nudge else ():
        weight.data *= 1 + 1e-6 * torch.randn(weight.shape, generator=draws)
    start, optimizer = numbers_of(model), torch.optim.SGD(model.parameters(), lr)
    batches = [{name: x.to(dtype) if x.is_floating_point() else x for name, x in batch.items()} for batch in batches]
    for batch in batches[:STEPS]:
        optimizer.zero_grad()
        without_draws(one.step, model, batch).backward()  # type: ignore[no-untyped-call]
        optimizer.step()
    with torch.no_grad():
        return numbers_of(model) - start, float(without_draws(one.step, model.eval(), batches[STEPS]))


def compare(one: Architecture, batches: list[Batch], lr: float, model: nn.Module, score: float) -> tuple[bool, float]:
    """Whether the trial is right, and its error as a share of its steps."""
    try:
        exact, exact_score = alone(one, batches, lr, torch.float64)
    except RuntimeError:  # Some operators have no float64.
        exact, exact_score = alone(one, batches, lr, torch.float32)

    def errors_of(moved: Tensor, its_score: float) -> Tensor:
        return torch.tensor([(moved - exact).norm() / exact.norm(), abs(its_score / exact_score - 1)])

    torch.manual_seed(0)
    errors, allowed = errors_of(numbers_of(model) - numbers_of(one.build()), score), torch.tensor([1e-3, 1e-4])
    for nudge in range(NUDGES):
        if (errors <= allowed).all():
            break
        allowed = allowed.maximum(2 * errors_of(*alone(one, batches, lr, torch.float32, nudge)))
    return bool((errors <= allowed).all()), float(errors[0])


def examine(one: Architecture, device: str = "cpu") -> dict[str, Any]:
    torch.manual_seed(1)
    batches = [one.batch(ROWS) for _ in range(STEPS + 1)]
    _, backends, said = sweep(one, one.step, batches, RATES, device=device)
    ends, plain_backends, _ = sweep(one, partial(without_draws, one.step), batches, RATES, device=device)
    verdicts = [compare(one, batches, RATES[number], *end) for number, end in ends.items()]
    notes = re.findall(r"^note: (?:we have no kernel|some trials train unfused|many passes).*", said, re.MULTILINE)
    is_fused = "unfused" not in backends | plain_backends and not any("many passes" in note for note in notes)
    on_kernels = is_fused and backends <= {"lanes", "single"}
    return {
        "is_right": all(is_right for is_right, _ in verdicts),
        "fuses": is_fused,
        "on_kernels": on_kernels,
        "whole_step": on_kernels and not notes,
        "error": float(f"{max(error for _, error in verdicts):.2g}"),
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
