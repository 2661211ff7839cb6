import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torch import nn

from hfta import _core
from hfta._model import Model
from hfta._progress import Caller, Listener, wait_for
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

    curves: dict[int, dict[str, list[float]]] = field(default_factory=dict)
    """`curves[number]["val_loss"][0]` is that trial's after its first epoch. With several runs, it is their mean."""

    _table: str = field(default="", compare=False)
    _train: Callable[[int, bool], nn.Module] | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return self._table

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_train": None}

    def to_dataframe(self) -> Any:
        """The leaderboard for pandas: a row for each trial, with its metrics and its parameters as `params_NAME`."""
        import pandas

        rows = [
            {name: trial.get(name) for name in ("rank", "number", "state", "value", "epochs")}
            | trial["metrics"]
            | trial.get("test", {})
            | {f"params_{name}": value for name, value in trial["params"].items()}
            for trial in self.leaderboard
        ]
        return pandas.DataFrame(rows)

    def model_of(self, number: int) -> nn.Module:
        """As `model`, for any trial whose weights the sweep's `checkpoints: {keep: N}` has kept."""
        return self._module(number, refits=False)

    def refit(self, number: int | None = None) -> nn.Module:
        """Trains the best trial, or another, from its start on all the rows: those to validate and test on too.

        It trains on the CPU, for the epochs that gave the trial its score, and stores nothing.
        """
        return self._module(self.leaderboard[0]["number"] if number is None else number, refits=True)

    def _module(self, number: int, refits: bool) -> nn.Module:
        if self._train is None:
            raise RuntimeError(
                "a pickled result has only its best model. Make the same call again, which trains nothing."
            )
        if not self.curves.get(number):
            raise ValueError(f"there is no trial {number!r} that has trained. `leaderboard` has their numbers.")
        return self._train(number, refits)


def read_leaderboard(text: str) -> list[dict[str, Any]]:
    trials: list[dict[str, Any]] = json.loads(text)
    for trial in trials:  # JSON has NaN and the infinities as text.
        for holder in trial, trial["metrics"], trial.get("test", {}):
            for name, value in holder.items():
                if value in ("NaN", "Infinity", "-Infinity"):
                    holder[name] = float(value)
    return trials


def result_of(outcome: _core.Outcome, model: Model, listener: Listener) -> Result:
    """Call it in the engine's thread. Raises RuntimeError if there is no winner."""
    table, winner = outcome.table().decode(errors="replace").rstrip(), outcome.winner()
    if outcome.stopped_at_failure():
        problem = "a trial failed, and on_failure is stop. Call again to go on, with retry_failed=True to try it again."
    elif winner is not None and outcome.has_weights(winner) and not outcome.was_interrupted():
        leaderboard = read_leaderboard(outcome.leaderboard())
        epochs = {number: outcome.epochs_of(number) for number in range(len(leaderboard))}
        curves = {
            number: {name: [one[name] for one in some] for name in (some[0] if some else ())}
            for number, some in epochs.items()
        }
        module, loss = outcome.trained(model, winner, False, listener)
        return Result(leaderboard, module, loss, curves, table, lambda *choice: _trained(outcome, model, *choice))
    elif outcome.is_out_of_time():
        problem = "the time limit came before any trial was complete. Call again to go on."
    else:
        problem = "there is no best trial with weights."
    raise RuntimeError(f"{problem}\n{table}")


def _trained(outcome: _core.Outcome, model: Model, number: int, refits: bool) -> nn.Module:
    if not refits and not outcome.has_weights(number):
        raise ValueError(
            f"the weights of trial {number} were not kept. `refit({number})` trains it again, and a sweep with "
            '`"checkpoints": {"keep": "all"}` keeps those of all.'
        )

    def work(listener: Listener, call: Caller) -> nn.Module:
        with plain_pytorch():
            return outcome.trained(model, number, refits, listener)[0]

    return wait_for(work)
