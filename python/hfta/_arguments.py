"""Gives each of the user's functions those parameters of a trial that it takes."""

import inspect
import json
import random
from collections.abc import Callable, Collection, Mapping, Sequence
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
        values.used.update(name for name in values.given if name.partition(".")[0] in given)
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


def _stored(choices: Sequence[Any]) -> list[Any]:
    """As the database keeps them. An object goes by its name, or by its place if that does not tell it apart."""
    plain = [one.item() if hasattr(one, "item") else one for one in choices]
    names = [getattr(one, "__qualname__", None) or repr(one) for one in plain]
    return [
        one
        if isinstance(one, bool | int | float | str | None)
        else f"choice {place}"
        if names.count(name) > 1 or " at 0x" in name
        else name
        for place, (one, name) in enumerate(zip(plain, names, strict=True))
    ]


class Values:
    """One trial's parameters. It answers as Optuna's trial did when it was first asked.

    `listed` are the names that the sweep lists, where the rest come from a study. With `asked`, it puts new questions
    to that trial of Optuna's. A trial that has only the listed ones is a probe, which makes its answers up: with a
    `probe` of 0 the middle of each range or the first choice, and with any other some that depend on it.
    """

    def __init__(self, arguments: str, listed: frozenset[str] | None = None, asked: Any = None, probe: int = 0) -> None:
        self.given: dict[str, Any] = json.loads(arguments)
        self.used: set[str] = set()
        self.of_model: set[str] = set()  # Those that were used by the time its module was built.
        self.nested: dict[str, Any] = {}  # A name with dots in it is a way through dicts.
        for name, value in self.given.items():
            if listed is None or name in listed:
                *groups, last = name.split(".")
                reduce(lambda group, key: group.setdefault(key, {}), groups, self.nested)[last] = value
        self._listed, self._asked = listed or frozenset(), asked
        self.is_asking = asked is not None
        self._probe = probe if self.given.keys() <= self._listed else None
        self._made_up: dict[str, Any] = {}

    def __deepcopy__(self, memo: Mapping[int, Any]) -> "Values":
        return self

    def typical_but_for(self, names: Collection[str]) -> "Values":
        other = Values("{}", self._listed)
        other.given = {name: one for name, one in (self.given | self._made_up).items() if name in names}
        return other

    @property
    def params(self) -> dict[str, Any]:
        self.used.update(self.given)
        return self.given | self._made_up

    @property
    def number(self) -> NoReturn:
        raise TypeError("a trial's functions must depend only on its parameters, so it has no `number`. Do without.")

    def suggest_float(self, name: str, low: float, high: float, *, step: float | None = None, log: bool = False) -> Any:
        share = self._share(name)
        typical = low if step else low * (high / low) ** share if log else low + (high - low) * share
        return self._answer(name, typical, lambda trial: trial.suggest_float(name, low, high, step=step, log=log))

    def suggest_int(self, name: str, low: int, high: int, step: int = 1, log: bool = False) -> Any:
        typical = low + int(((high - low) // step + 1) * self._share(name)) * step
        return self._answer(name, typical, lambda trial: trial.suggest_int(name, low, high, step=step, log=log))

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any:
        forms = _stored(choices)
        typical = forms[int(len(forms) * self._share(name)) if self._probe else 0]

        def ask(trial: Any) -> Any:
            chosen = trial.suggest_categorical(name, choices)
            same = [place for place, one in enumerate(choices) if one is chosen]
            return forms[same[0] if same else list(choices).index(chosen)]

        value = self._answer(name, typical, ask)
        for choice, form in zip(choices, forms, strict=True):
            if form == value and type(form) is type(value):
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

    def _share(self, name: str) -> float:
        return random.Random(f"{self._probe} {name}").random() if self._probe else 0.5

    def _answer(self, name: str, typical: Any, ask: Callable[[Any], Any]) -> Any:
        if name in self._listed:
            raise ValueError(f'"{name}" is a parameter of the sweep already. Suggest it under another name.')
        self.used.add(name)
        if self._asked is not None:
            self.given[name] = ask(self._asked)
        elif name not in self.given:
            if self._probe is not None:
                return self._made_up.setdefault(name, typical)
            raise ValueError(
                f'"{name}" was not suggested when this trial was first built. Ask for it when the model, the optimizer '
                "or the loader is made, or in every step."
            )
        return self.given[name]
