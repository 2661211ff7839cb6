"""Lets an Optuna study choose and prune the trials. Only a call of `optimize` imports Optuna."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import nn

from hfta._arguments import Values
from hfta._code import Code
from hfta._data import Data
from hfta._model import Model
from hfta._result import Result
from hfta._tune import Options, run

Epochs = list[dict[str, float]]  # A trial's metrics after each.

_NUMBER = "hfta_trial"  # An attribute of Optuna's trial: its number in the sweep.
_SWEEP = "hfta_sweep"  # And that sweep's name.
_OUR_KEYS = "method", "metric", "run_cap", "early_terminate", "hyperband", "try_first"


class Search:
    """The engine's scheduler. Both sides store their trials, and a kill may leave either ahead of the other."""

    def __init__(self, study: Any, sweep: Mapping[str, Any], metrics: Sequence[str], model: Model) -> None:
        import optuna

        self._optuna, self._study, self._metrics, self._model = optuna, study, metrics, model
        self._name, self._count, self._round_size = sweep["name"], sweep["run_cap"], sweep["round_size"]
        self._parameters, self._epochs = sweep["parameters"], sweep["parameters"]["epochs"]
        self._reports = len(metrics) == 1  # Optuna has no steps for several objectives.
        self._prunes = self._reports and not isinstance(study.pruner, optuna.pruners.NopPruner)
        self._stored = {
            one.user_attrs[_NUMBER]: one
            for one in study.get_trials(deepcopy=False)
            if one.user_attrs.get(_SWEEP) == self._name and _NUMBER in one.user_attrs
        }
        self._open: dict[int, Any] = {}  # Optuna's trials that have not been told, by our numbers.
        self._reported: dict[int, int] = {}
        self._settled = 0  # No trial before this is live.
        self._is_stopped = False

    def decide(
        self, count: int, trial_at: Callable[[int], tuple[str, Epochs]]
    ) -> tuple[list[str], list[int], list[tuple[int, int]]]:
        """The parameters of new trials, the trials to prune, and those to train, each up to an epoch."""
        pruned, trained = [], []
        for number in range(self._settled, count):
            state, epochs = trial_at(number)
            if self._catch_up(number, state, epochs):
                pruned.append(number)
            elif state in ("WAITING", "RUNNING"):
                trained.append((number, len(epochs)))
        if trained:  # Those that are behind catch up first, so that each is judged at every epoch.
            least = min(done for _, done in trained)
            trained = [(number, self._next_stop(done)) for number, done in trained if done == least or not self._prunes]
        if pruned or trained:
            return [], pruned, trained
        self._settled = count
        added = []
        for number in range(count, count if self._is_stopped else min(self._count, count + self._round_size)):
            params, goes_on = self._ask(number)
            added.append(params)
            trained.append((number, self._next_stop(0))) if goes_on else pruned.append(number)
        return added, pruned, trained

    def _next_stop(self, done: int) -> int:
        return done + 1 if self._prunes else int(self._epochs)

    def _trial(self, number: int) -> Any:
        """Optuna's, or None if it has been told."""
        if number not in self._stored:
            raise ValueError(
                f'the database has trial {number} of the sweep "{self._name}", but the study does not. Use the storage '
                "that the study had, or pass replace=True to start anew."
            )
        if number not in self._open and not self._stored[number].state.is_finished():
            self._open[number] = self._optuna.Trial(self._study, self._stored[number]._trial_id)
            self._reported[number] = self._stored[number].last_step or 0
        return self._open.get(number)

    def _catch_up(self, number: int, state: str, epochs: Epochs) -> bool:
        """Tells the study what is new of a trial. Returns whether that is to be pruned now."""
        states, is_live = self._optuna.trial.TrialState, state in ("WAITING", "RUNNING")
        if (trial := self._trial(number)) is None:
            told = self._stored[number]
            return is_live and told.state == states.PRUNED and len(epochs) >= (told.last_step or 0)
        for epoch in range(self._reported[number], len(epochs)) if self._reports else ():
            trial.report(self._values(epochs[epoch])[0], epoch + 1)
        self._reported[number] = max(self._reported[number], len(epochs))
        if is_live:
            if not (self._prunes and epochs and len(epochs) == self._reported[number] and trial.should_prune()):
                return False
            self._tell(number, state=states.PRUNED)
            return True
        values = self._values(epochs[-1]) if state == "COMPLETE" else [math.nan]
        if any(map(math.isnan, values)):
            self._tell(number, state=states.PRUNED if state == "PRUNED" else states.FAIL)
        else:
            self._tell(number, values=values)
        return False

    def _values(self, metrics: Mapping[str, float]) -> list[float]:
        if missing := [name for name in self._metrics if name not in metrics]:
            raise ValueError(f"the trials have no {missing[0]}. Choose among {sorted(metrics)}.")
        return [metrics[name] for name in self._metrics]

    def _tell(self, number: int, **ending: Any) -> None:
        """A sampler that has tried its whole grid calls `study.stop`, which Optuna allows only in its own loop."""
        self._study._thread_local.in_optimize_loop, self._study._stop_flag = True, False
        try:
            self._stored[number] = self._study.tell(self._open.pop(number), **ending)
        finally:
            self._study._thread_local.in_optimize_loop = False
        self._is_stopped |= self._study._stop_flag

    def _ask(self, number: int) -> tuple[str, bool]:
        """Its parameters, and whether it is to train."""
        if number not in self._stored:
            trial = self._open[number] = self._study.ask()
            trial.set_user_attr(_SWEEP, self._name)
            trial.set_user_attr(_NUMBER, number)
            self._stored[number], self._reported[number] = self._study._storage.get_trial(trial._trial_id), 0
        if (trial := self._trial(number)) is None:
            raise ValueError(
                f'the study has ended trial {number} of the sweep "{self._name}", but the database does not have it. '
                'Pass the `db` that the sweep had, or start another sweep with `sweep={"name": ...}`.'
            )
        values = self._model.values_for(trial)
        error = self._error_of(values)
        # The engine meets an error of the user's code again, and fails the trial. Any other, such as the storage's, it
        # would not.
        if error and repr(error) != repr(self._error_of(self._model.values(json.dumps(values.given)))):
            raise error
        suggested = {name: value for name, value in values.given.items() if name not in self._parameters}
        return json.dumps(suggested), not isinstance(error, self._optuna.TrialPruned)

    def _error_of(self, values: Values) -> Exception | None:
        try:
            self._model.ask(values, self._epochs)
        except Exception as error:
            return error
        return None


def optimize(
    study: Any,
    build: Callable[..., nn.Module],
    data: Any,
    *,
    n_trials: int,
    epochs: int,
    metric: str | Sequence[str] = "val_loss",
    sweep: Mapping[str, Any] | None = None,
    loss: Callable[..., Any] | None = None,
    metrics: Mapping[str, Callable[[Any, Any], Any]] | None = None,
    step: Callable[..., Any] | None = None,
    optimizer: Callable[..., Any] | None = None,
    validation: Any = None,
    test: Any = None,
    **options: Any,
) -> Result:
    """Takes the place of `study.optimize`. It asks for a round of trials, trains them fused, and tells their values.

    Any of the functions that has an argument `trial` may call its `suggest_*`. The other keywords are those of `tune`.

    Args:
        study: An `optuna.Study`, with any sampler, pruner and storage.
        n_trials: How many trials the sweep has in the end. The same call goes on after a kill.
        epochs: How long a trial trains, unless it is pruned.
        metric: What is reported and told, such as "val_accuracy". For several objectives, a list.
        sweep: Further keys of a sweep file, such as `round_size`, or `parameters` with one value each.
    """
    names, given = [metric] if isinstance(metric, str) else list(metric), dict(sweep or {})
    if len(names) != len(study.directions):
        raise ValueError(f"the study has {len(study.directions)} objectives, but `metric` names {len(names)}.")
    for name, count in ("n_trials", n_trials), ("epochs", epochs):
        if not isinstance(count, int) or count < 1:
            raise ValueError(f"{name} must be a whole number from 1, but it is {count!r}.")
    if taken := [key for key in _OUR_KEYS if key in given]:
        raise ValueError(f"`sweep` has {taken[0]}, but the study and the arguments decide that. Remove it.")
    parameters = {**given.get("parameters", {}), "epochs": epochs}
    if several := [name for name, value in parameters.items() if isinstance(value, list | tuple | range | Mapping)]:
        raise ValueError(f"`sweep` gives {several[0]} several values, which the study would not see. Suggest it.")
    settings = {"name": study.study_name, "round_size": min(max(n_trials // 32 * 8, 8), 64)} | given
    settings |= {"method": "random", "run_cap": n_trials, "parameters": parameters}
    settings["metric"] = {"name": names[0], "goal": study.directions[0].name.lower()}
    if also := [name for name in names[1:] if name in ("val_balanced_accuracy", "val_f1", "val_auc", "val_r2")]:
        settings["metric"]["also"] = also
    chosen = Options(**options)
    if chosen.retry_failed:
        raise ValueError("a study cannot take a failure back. Use `study.enqueue_trial`, and raise n_trials.")
    if chosen.replace and any(
        one.user_attrs.get(_SWEEP) == settings["name"] for one in study.get_trials(deepcopy=False)
    ):
        raise ValueError("the study has trials of this sweep, which replace=True cannot remove. Make a new study.")
    code = Code(
        build, Data(data, validation, test, has_search=True), loss, metrics, step, optimizer, frozenset(parameters)
    )
    return run(code, settings, chosen, lambda model: Search(study, settings, names, model))
