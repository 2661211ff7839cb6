"""One trial's own optimizer and schedulers, as the engine's fused::OwnOptimizer."""

import operator
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau
from torch.utils import _pytree as pytree

from hfta import _state
from hfta._reach import Reach
from hfta._settings import FusedSettings
from hfta._step import metric_name

_EPOCHS_TO_DESCRIBE = 2

_MOST_STEPS_AHEAD = 256


@dataclass
class _Schedule:
    scheduler: Any
    interval: str = "epoch"
    frequency: int = 1
    monitor: str | None = None
    epochs: int = 0  # That have ended.
    steps: int = 0  # That it has taken, if it moves by step.


def _read_schedule(given: Any, monitor: str | None, metrics: Collection[str]) -> _Schedule:
    entries = {"monitor": monitor, **(given if isinstance(given, Mapping) else {"scheduler": given})}
    if not hasattr(entries.get("scheduler"), "step"):
        raise TypeError(f'"lr_scheduler" must be a scheduler, or a dict with one as "scheduler", but it is {given!r}.')
    if unknown := entries.keys() - {
        "scheduler",
        "interval",
        "frequency",
        "monitor",
        "name",
        "strict",
        "reduce_on_plateau",
    }:
        raise ValueError(f'"lr_scheduler" has {sorted(unknown)}, but takes scheduler, interval, frequency and monitor.')
    schedule = _Schedule(entries["scheduler"], entries.get("interval", "epoch"), entries.get("frequency", 1))
    follows_metric = isinstance(schedule.scheduler, ReduceLROnPlateau) or entries.get("reduce_on_plateau")
    if schedule.interval not in ("step", "epoch"):
        raise ValueError(f'a scheduler\'s "interval" must be "step" or "epoch", but it is {schedule.interval!r}.')
    if schedule.interval == "step" and (follows_metric or schedule.frequency != 1):
        raise ValueError('a scheduler with a "monitor" or a "frequency" needs the "interval" "epoch".')
    if follows_metric:
        name = entries["monitor"] or ""
        schedule.monitor = "train_loss" if name in ("train_loss", "train/loss") else f"val_{metric_name(name)}"
        if schedule.monitor not in metrics:
            raise ValueError(f'ReduceLROnPlateau needs a "monitor" among {sorted(metrics)}, but has {name or None!r}.')
    return schedule


def _read(made: Any, metrics: Collection[str]) -> tuple[list[Optimizer], list[_Schedule]]:
    """From any result of Lightning's `configure_optimizers`, or a list of optimizers and schedulers."""
    optimizers, schedules = [], []
    waiting = [made]
    while waiting:
        one = waiting.pop(0)
        if isinstance(one, list | tuple):
            waiting[:0] = one
        elif isinstance(one, Optimizer):
            optimizers.append(one)
        elif isinstance(one, Mapping) and "optimizer" in one:
            if unknown := one.keys() - {"optimizer", "lr_scheduler", "monitor"}:
                raise ValueError(f'the optimizer\'s dict has {sorted(unknown)}. Put a scheduler under "lr_scheduler".')
            waiting.insert(0, one["optimizer"])
            if one.get("lr_scheduler") is not None:
                schedules.append(_read_schedule(one["lr_scheduler"], one.get("monitor"), metrics))
        elif optimizers:
            schedules.append(_read_schedule(one, None, metrics))
        else:
            raise TypeError(f"`optimizer` must return a torch.optim.Optimizer, but it gave a {type(one).__name__}.")
    if not optimizers:
        raise TypeError("`optimizer` must return a torch.optim.Optimizer, but it gave none.")
    for one in optimizers:
        if isinstance(one, torch.optim.LBFGS | torch.optim.SparseAdam) or hasattr(one, "eval"):
            raise TypeError(
                f"{type(one).__name__} needs a closure, sparse gradients or a call of `eval`, but gets only `step()` "
                "with dense gradients. Choose another optimizer."
            )
    return optimizers, schedules


def _plain_entries(entries: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Rounded, since processors differ in the last bits."""
    plain = [(name, one) for name, one in entries.items() if isinstance(one, int | float | str | tuple | Counter)]
    return [
        (name, repr([f"{x:.6g}" if isinstance(x, float) else x for x in numbers if isinstance(x, int | float | str)]))
        for name, one in sorted(plain)
        if not name.startswith("_")
        for numbers in [one if isinstance(one, tuple | Counter) else [one]]
    ]


class _Unchanged:
    """An optimizer gets a module that never runs, so whatever it does to that, but for its steps, would be lost."""

    def __init__(self, module: nn.Module, trained: Collection[Tensor]) -> None:
        self._module, self._trained = module, set(trained)
        self._settings, self._values = self._read_settings(), self._read_values()
        self._parts = [vars(part) for part in module.modules()]
        self._tables = [one for part in self._parts for one in part.values() if isinstance(one, dict)]
        self._fixed = [one for one in (*module.parameters(), *module.buffers()) if one not in self._trained]
        self._glimpse = self._take_glimpse()

    def check_made(self) -> None:
        self._refuse(self._values, self._read_values())
        self.check_settings()

    def check_settings(self) -> None:
        before, now = self._glimpse, self._take_glimpse()
        if before[0] != now[0] or not all(map(operator.is_, before[1], now[1])):
            self._refuse(self._settings, self._read_settings())
        self._glimpse = now

    def _take_glimpse(self) -> tuple[list[int], list[Any]]:
        """Counts and objects that stay the same unless a setting changes. They are far quicker to read."""
        counts = [*map(len, self._parts), *map(len, self._tables), *(one._version for one in self._fixed)]
        places = (
            place for part in self._parts for place in (part, part["_parameters"], part["_buffers"], part["_modules"])
        )
        return counts, [one for place in places for one in place.values()]

    def _read_settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        for path, part in self._module.named_modules():
            for name, one in vars(part).items():
                if isinstance(one, int | float | str) or name.endswith("_hooks"):
                    settings[f"{path}.{name}".strip(".")] = len(one) if isinstance(one, dict) else repr(one)
            for name, one in [*part._parameters.items(), *part._buffers.items()]:
                if one is not None and one not in self._trained:
                    settings[f"{path}.{name}".strip(".")] = one._version
        return settings

    def _read_values(self) -> dict[str, Any]:
        named = [(name, one) for name, one in self._module.named_parameters() if one in self._trained]
        return {name: (repr(one.detach().sum().item()), len(one._backward_hooks or ())) for name, one in named}

    def _refuse(self, before: dict[str, Any], now: dict[str, Any]) -> None:
        for name in (name for name, one in before.items() if now.get(name) != one):
            raise ValueError(
                f'the optimizer, its function or a scheduler changes the model\'s "{name}", which training would not '
                "see. Do that where the model is built, or in its forward pass."
            )


class TrialOptimizer:
    """If it is fused, the user's optimizer never steps: it only holds the settings that the schedulers change."""

    def __init__(
        self,
        make: Callable[[nn.Module], Any],
        module: nn.Module,
        weights: Mapping[str, Tensor],
        metrics: Collection[str],
        updates_per_epoch: int,
        device: torch.device,
    ) -> None:
        """`weights` are those of the module that require a gradient."""
        self._unchanged = _Unchanged(module, weights.values())
        with torch.enable_grad():
            self._optimizers, self._schedules = _read(make(module), metrics)
        self._unchanged.check_made()
        self._updates_per_epoch, self._device = updates_per_epoch, device
        self._by_step = [one for one in self._schedules if one.interval == "step"]
        self.moves_by_step = bool(self._by_step)

        names = {one: name for name, one in weights.items()}
        every = [(place, one) for place, group in enumerate(self._groups()) for one in group["params"]]
        if any(one.requires_grad and one not in names for _, one in every):
            raise ValueError("the optimizer has a parameter that is not in the model it was given. Put it there.")
        self._places = {names[one]: place for place, one in every if one.requires_grad}
        if not self._places:
            raise ValueError("the optimizer has no parameter that requires a gradient.")
        self._fused = fused = FusedSettings(self._optimizers, names)
        self.has_state = bool(self._schedules) or not fused.are_fused
        self.formula_groups, self.muon_groups = fused.formula_groups, fused.muon_groups
        self.group_of, self.muon_group_of = fused.group_of, fused.muon_group_of
        self.own_weights = [] if fused.are_fused else list(weights.items())
        for name, one in self.own_weights:
            if one.requires_grad_(name in self._places).is_complex():
                raise TypeError("complex weights need SGD, Adam, AdamW, RMSprop or Adadelta, with the usual settings.")
        for optimizer in self._optimizers if fused.are_fused else ():
            optimizer._opt_called = True  # type: ignore[attr-defined]  # Or a scheduler would warn.

        if self.has_state:
            common = Reach()  # Functions, classes and globals, which a checkpoint names but does not hold.
            own = Reach(common, [*weights.values(), *(one for _, one in every)], into_libraries=True)
            for name, one in weights.items():
                own.add(one, f"weight {name}")
            own.add((self._optimizers, self._schedules), "optimizer")
            self._reaches, self._as_made = [own, common], _state.Watch(own.holders.values())
        for one in weights.values():
            one.data = one.new_empty(0) if fused.are_fused else one.data.to(device)
        self._move_state()

    def settings(self) -> list[float]:
        self._fused.refresh()
        self._fused.add_to(numbers := list[float]())
        return numbers

    def step(self) -> None:
        for optimizer in self._optimizers:
            optimizer.step()

    def run_ahead(self) -> list[float]:
        """The settings after this update, and after more of this epoch's: a call costs less among many."""
        left = self._updates_per_epoch - self._by_step[0].steps % self._updates_per_epoch
        numbers: list[float] = []
        for _ in range(min(left, _MOST_STEPS_AHEAD) if self._fused.are_fused else 1):
            self._end_update()
            self._fused.add_to(numbers)
        self._fused.refresh()
        return numbers

    def end_epoch(self, metrics: Mapping[str, float]) -> list[float]:
        for schedule in self._schedules:
            schedule.epochs += 1
            if schedule.interval != "epoch" or schedule.epochs % schedule.frequency:
                continue
            if schedule.monitor is None:
                schedule.scheduler.step()
            elif schedule.monitor in metrics:
                schedule.scheduler.step(metrics[schedule.monitor])
            else:
                raise ValueError(f"the scheduler follows {schedule.monitor}, but there is only {sorted(metrics)}.")
        self._unchanged.check_settings()
        return self.settings()

    def save_state(self) -> list[tuple[str, Tensor]]:
        return _state.save({holder: holder.content() for holder in self._as_made.changed()}, self._reaches)

    def load_state(self, tensors: Mapping[str, Tensor]) -> None:
        for holder, content in _state.load(tensors, self._reaches).items():
            holder.fill(content)
        self._move_state()
        self._fused.refresh()

    def describe(self) -> str:
        """Text that changes with what it does. It is of no further use."""
        parts: list[Any] = [[type(one).__qualname__ for one in self._optimizers], self._places]
        for one in self._schedules:
            parts += [type(one.scheduler).__qualname__, _plain_entries(vars(one)), _plain_entries(vars(one.scheduler))]
        parts += map(_plain_entries, self._groups())
        for optimizer in self._optimizers:
            optimizer._opt_called = True  # type: ignore[attr-defined]
        with suppress(ValueError, IndexError, ZeroDivisionError):  # A schedule may be shorter than these epochs.
            for _ in range(_EPOCHS_TO_DESCRIBE if self._schedules else 0):
                for _ in range(self._updates_per_epoch if self.moves_by_step else 0):
                    self._end_update()
                self.end_epoch({one.monitor: 1.0 for one in self._schedules if one.monitor})
                parts += map(_plain_entries, self._groups())
        self._unchanged.check_settings()
        return repr(parts)

    def _end_update(self) -> None:
        for schedule in self._by_step:
            schedule.scheduler.step()
            schedule.steps += 1

    def _groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self._optimizers for group in optimizer.param_groups]

    def _move_state(self) -> None:
        """Counts of steps stay on the host, where PyTorch keeps them."""
        for optimizer in self._optimizers if self._device.type != "cpu" else ():
            for state in optimizer.state.values():
                state.update(pytree.tree_map_only(Tensor, lambda x: x.to(self._device) if x.dim() else x, dict(state)))
