"""Gives each of the user's functions those parameters of a trial that it takes."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, NoReturn

from torch import nn

NOT_GIVEN = object()


class Signature:
    """The arguments of a function that can be parameters: those after its first few, which we give it ourselves."""

    def __init__(self, function: Callable[..., Any] | None, after: int = 0, has_search: bool = False) -> None:
        """With a search of the user's, an argument called `trial` is no parameter."""
        every = _parameters_of(function)[after:] if function is not None else []
        self.named = {one.name: one for one in every if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)}
        self.takes_any = any(one.kind == one.VAR_KEYWORD for one in every)
        self.takes_trial = has_search and self.named.pop("trial", None) is not None
        self.required = [name for name, one in self.named.items() if one.default is one.empty]

    def types(self) -> dict[str, str]:
        return {name: _type_of(one) for name, one in self.named.items()}

    def take(self, values: "Values", names: Sequence[str] | None = None) -> dict[str, Any]:
        """Its keyword arguments, or only some."""
        wanted = self.named if names is None else names
        given = {name: value for name, value in values.nested.items() if name in wanted}
        values.used.update(name for name in values.params if name.partition(".")[0] in given)
        return given | {"trial": values} if self.takes_trial else given


def _parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(
            inspect.signature(function.forward if isinstance(function, nn.Module) else function).parameters.values()
        )
    except ValueError:  # Functions in C do not say.
        return []


def _type_of(parameter: inspect.Parameter) -> str:
    """Its annotation. A default of 0.1 says "float" too, but one of 0 need not mean "int"."""
    if parameter.annotation is parameter.empty:
        return "float" if isinstance(parameter.default, float) else "any"
    return {float: "float", "float": "float", int: "int", "int": "int"}.get(parameter.annotation, "any")


def stored(choice: Any) -> Any:
    """A value of a categorical parameter as the database keeps it."""
    choice = choice.item() if hasattr(choice, "item") else choice
    if choice is None or isinstance(choice, bool | int | float | str):
        return choice
    return getattr(choice, "__qualname__", None) or repr(choice)


class Values:
    """One trial's parameters. It answers as Optuna's trial did when it was first asked.

    `listed` are the names that the sweep lists, where the rest come from a study. With `asked`, it puts new questions
    to that trial of Optuna's. A trial that has only the listed ones is a probe, which gets a typical value for each.
    """

    def __init__(self, arguments: str, listed: frozenset[str] | None = None, asked: Any = None) -> None:
        self.params: dict[str, Any] = json.loads(arguments)
        self.used: set[str] = set()
        self.nested: dict[str, Any] = {}  # A name with dots in it is a way through dicts.
        for name, value in self.params.items():
            if listed is None or name in listed:
                *groups, last = name.split(".")
                reduce(lambda group, key: group.setdefault(key, {}), groups, self.nested)[last] = value
        self._listed, self._asked = listed or frozenset(), asked
        self.is_asking = asked is not None
        self._is_probe = self.params.keys() <= self._listed

    def __deepcopy__(self, memo: Mapping[int, Any]) -> "Values":
        return self

    def suggest_float(self, name: str, low: float, high: float, *, step: float | None = None, log: bool = False) -> Any:
        typical = low if step else (low * high) ** 0.5 if log else (low + high) / 2
        return self._answer(name, typical, lambda trial: trial.suggest_float(name, low, high, step=step, log=log))

    def suggest_int(self, name: str, low: int, high: int, step: int = 1, log: bool = False) -> Any:
        typical = low + (high - low) // step // 2 * step
        return self._answer(name, typical, lambda trial: trial.suggest_int(name, low, high, step=step, log=log))

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any:
        value = self._answer(name, stored(choices[0]), lambda trial: stored(trial.suggest_categorical(name, choices)))
        for choice in choices:
            if stored(choice) == value and type(stored(choice)) is type(value):
                return choice
        raise ValueError(f'this trial has {value!r} for "{name}", which is no longer among the choices.')

    def suggest_uniform(self, name: str, low: float, high: float) -> Any:
        return self.suggest_float(name, low, high)

    def suggest_loguniform(self, name: str, low: float, high: float) -> Any:
        return self.suggest_float(name, low, high, log=True)

    def suggest_discrete_uniform(self, name: str, low: float, high: float, q: float) -> Any:
        return self.suggest_float(name, low, high, step=q)

    def set_user_attr(self, key: str, value: Any) -> None:
        if self._asked is not None:
            self._asked.set_user_attr(key, value)

    def report(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("hfta.optimize reports each epoch and asks the pruner itself. Remove that call.")

    should_prune = report

    def _answer(self, name: str, typical: Any, ask: Callable[[Any], Any]) -> Any:
        if name in self._listed:
            raise ValueError(f'"{name}" is a parameter of the sweep already. Suggest it under another name.')
        self.used.add(name)
        if self._asked is not None:
            self.params[name] = ask(self._asked)
        elif name not in self.params:
            if self._is_probe:
                return typical
            raise ValueError(
                f'"{name}" was not suggested when this trial was first built. Ask for it when the model, the optimizer '
                "or the loader is made, or in every step."
            )
        return self.params[name]
