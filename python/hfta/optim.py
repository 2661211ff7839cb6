"""Optimizers for the parameters of `hfta.fuse`. They take the steps that those of `torch.optim` would in each module.

Any number may be a list, with a value for each module. `clip_norm` clips each module's gradients apart, as
`clip_grad_norm_` would, and 0 does not clip. A group keeps its numbers as NumPy arrays, which schedulers can scale.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from hfta._fuse_tensors import StackedParameter, as_plain_tensors

__all__ = ["SGD", "Adadelta", "Adam", "AdamW", "RMSprop"]

_Numbers = float | Sequence[float]
_Column = Callable[[Any], Tensor]  # Shapes one number per module so that it multiplies a parameter.


def _column(values: Any, like: Tensor) -> Tensor:
    shape = (-1,) + (1,) * (Tensor.dim(like) - 1)
    return torch.as_tensor(values.reshape(shape), dtype=like.dtype, device=like.device)


def _state(state: dict[str, Any], name: str, like: Tensor) -> Tensor:
    if name not in state:
        state[name] = torch.zeros_like(like)
    tensor: Tensor = state[name]
    return tensor


class _Values(np.ndarray):
    """A number for each module. Schedulers keep these, so one is saved as a tensor: `torch.load` refuses arrays."""

    __array_priority__ = Tensor.__array_priority__ + 1  # So that one can be added to what was loaded.

    def __reduce_ex__(self, protocol: Any) -> Any:
        return torch.tensor(self.tolist(), dtype=torch.double).__reduce_ex__(protocol)

    def __float__(self) -> float:
        if self.size > 1:
            raise TypeError(
                "this optimizer has a value for each module of hfta.fuse, so what needs a single one, as "
                "ReduceLROnPlateau does, would take the stacked modules as one. Read the values with tolist(), and "
                'set them with a list, as in group["lr"] = [0.1, 0.01].'
            )
        return float(self.item())

    # As with a float, `group["lr"] *= 0.5` must not change a rate that was read before.
    def _replace(self, other: Any) -> Any:
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = _replace  # type: ignore[assignment]


class _Group(dict[str, Any]):
    """Whatever form a setting is given in, by the user or a scheduler, it holds a value for each module.

    `betas` is a pair of such values, since schedulers replace the first.
    """

    def __init__(self, group: dict[str, Any], settings: Iterable[str], count: int) -> None:
        self._settings, self._count = {*settings, "initial_lr"}, count
        for name, value in group.items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if name == "betas":
            is_split = isinstance(value, tuple) and any(isinstance(one, _Values | Tensor) for one in value)
            value = tuple(self._values(name, one) for one in (value if is_split else np.transpose(value)))
            if len(value) != 2:
                raise ValueError(f"betas must be one pair or a list of {self._count} pairs.")
        elif name in self._settings or (isinstance(value, np.ndarray | Tensor) and value.shape == (self._count,)):
            value = self._values(name, value)
        super().__setitem__(name, value)

    def __reduce__(self) -> Any:
        return dict, (dict(self),)

    def _values(self, name: str, value: Any) -> _Values:
        values = np.array(value.tolist() if isinstance(value, Tensor) else value, dtype=float)
        if values.shape not in ((), (self._count,)):
            raise ValueError(f"{name} must be one value or a list of {self._count}, but it is {value}.")
        return np.full(self._count, values).view(_Values)


def _undo(state: dict[str, Any], kept: dict[str, Tensor], steps: Any, idle: list[int]) -> None:
    """Takes back the step of the modules that had no gradient. From then on each module has its own count of steps."""
    for name, value in state.items():
        if name != "step":
            value[idle] = kept.get(name, 0)
    if "step" in state:
        state["step"] = np.add(steps, [index not in idle for index in range(len(state["exp_avg"]))]).tolist()


def _as_arrays(group: dict[str, Any]) -> dict[str, Any]:
    """Plain arrays compute faster than a subclass does."""
    return {name: np.asarray(value) if isinstance(value, _Values) else value for name, value in group.items()}


class _Optimizer(torch.optim.Optimizer):
    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        counts = {parameter.shape[:1] for group in self.param_groups for parameter in group["params"]}
        if len(counts) > 1 or () in counts:
            raise ValueError("the parameters must be those of hfta.fuse, in which axis 0 counts the modules.")
        self._convert_groups()
        for group in self.param_groups:
            for name in self.defaults:
                values = np.asarray(group[name], dtype=float)
                if not np.all((values >= 0) & (values < (1 if name == "betas" else np.inf))):
                    raise ValueError(f"{name} is out of range: {values.tolist()}.")

    def __setstate__(self, state: dict[str, Any]) -> None:
        """`load_state_dict` ends here too."""
        settings = set(vars(self).get("defaults") or state["defaults"])
        super().__setstate__(state)
        for name in self.defaults.keys() - settings:  # PyTorch adds its own.
            del self.defaults[name]
        self._convert_groups()

    def _convert_groups(self) -> None:
        if parameters := [parameter for group in self.param_groups for parameter in group["params"]]:
            self.param_groups[:] = [
                group if isinstance(group, _Group) else _Group(group, self.defaults, len(parameters[0]))
                for group in self.param_groups
            ]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        with torch.no_grad(), as_plain_tensors():
            groups = [_as_arrays(group) for group in self.param_groups]
            trained = [[(one, grad) for one in group["params"] if (grad := one.grad) is not None] for group in groups]
            gradients = [gradient for pairs in trained for _, gradient in pairs]
            if clips := bool(gradients) and any(group["clip_norm"].any() for group in groups):
                norms = torch.stack([one.reshape(len(one), -1).norm(dim=1) for one in gradients]).norm(dim=0)
            for group, pairs in zip(groups, trained, strict=True):
                if clips:
                    most = _column(group["clip_norm"], norms)
                    factors = torch.where(most > 0, (most / (norms + 1e-6)).clamp_max(1), 1)
                for parameter, gradient in pairs:
                    self._update(parameter, gradient * _column(factors, gradient) if clips else gradient, group)
        return loss

    def _update(self, parameter: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state, column = self.state[parameter], partial(_column, like=gradient)
        idle = parameter.modules_without_gradient() if isinstance(parameter, StackedParameter) else []
        if idle:
            weights, steps = parameter[idle], state.get("step", 0)
            kept = {name: value[idle] for name, value in state.items() if isinstance(value, Tensor)}
        if group["weight_decay"].any():
            gradient = self._decay(parameter, gradient, group, column)
        parameter.addcmul_(self._direction(gradient, state, group, column), column(-group["lr"]))
        if idle:
            parameter[idle] = weights
            _undo(state, kept, steps, idle)

    def _decay(self, parameter: Tensor, gradient: Tensor, group: dict[str, Any], column: _Column) -> Tensor:
        return gradient.addcmul(parameter, column(group["weight_decay"]))

    def _direction(self, gradient: Tensor, state: dict[str, Any], group: dict[str, Any], column: _Column) -> Tensor:
        """The parameter moves against this, times the learning rate."""
        raise NotImplementedError


class SGD(_Optimizer):
    def __init__(
        self,
        params: ParamsT,
        lr: _Numbers = 1e-3,
        *,
        momentum: _Numbers = 0,
        weight_decay: _Numbers = 0,
        nesterov: bool | Sequence[bool] = False,
        clip_norm: _Numbers = 0,
    ) -> None:
        super().__init__(
            params, dict(lr=lr, momentum=momentum, weight_decay=weight_decay, nesterov=nesterov, clip_norm=clip_norm)
        )

    def _direction(self, gradient: Tensor, state: dict[str, Any], group: dict[str, Any], column: _Column) -> Tensor:
        if not group["momentum"].any():
            return gradient
        momentum = column(group["momentum"])
        velocity = _state(state, "momentum_buffer", gradient).mul_(momentum).add_(gradient)
        if not group["nesterov"].any():
            return velocity
        return torch.where(column(group["nesterov"]) > 0, gradient.addcmul(velocity, momentum), velocity)


class Adam(_Optimizer):
    def __init__(
        self,
        params: ParamsT,
        lr: _Numbers = 1e-3,
        *,
        betas: tuple[float, float] | Sequence[tuple[float, float]] = (0.9, 0.999),
        eps: _Numbers = 1e-8,
        weight_decay: _Numbers = 0,
        clip_norm: _Numbers = 0,
    ) -> None:
        super().__init__(params, dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, clip_norm=clip_norm))

    def _direction(self, gradient: Tensor, state: dict[str, Any], group: dict[str, Any], column: _Column) -> Tensor:
        step = state.get("step", 0)
        state["step"] = step = [one + 1 for one in step] if isinstance(step, list) else step + 1
        first, second = map(np.asarray, group["betas"])
        mean = _state(state, "exp_avg", gradient).lerp_(gradient, column(1 - first))
        square = _state(state, "exp_avg_sq", gradient).lerp_(gradient.square(), column(1 - second))
        spread = square.div(column(1 - second**step)).sqrt_().add_(column(group["eps"]))
        return mean.div(spread.mul_(column(1 - first**step)))


class AdamW(Adam):
    def __init__(
        self,
        params: ParamsT,
        lr: _Numbers = 1e-3,
        *,
        betas: tuple[float, float] | Sequence[tuple[float, float]] = (0.9, 0.999),
        eps: _Numbers = 1e-8,
        weight_decay: _Numbers = 1e-2,
        clip_norm: _Numbers = 0,
    ) -> None:
        super().__init__(params, lr, betas=betas, eps=eps, weight_decay=weight_decay, clip_norm=clip_norm)

    def _decay(self, parameter: Tensor, gradient: Tensor, group: dict[str, Any], column: _Column) -> Tensor:
        parameter.mul_(column(1 - group["lr"] * group["weight_decay"]))
        return gradient


class RMSprop(_Optimizer):
    def __init__(
        self,
        params: ParamsT,
        lr: _Numbers = 1e-2,
        *,
        alpha: _Numbers = 0.99,
        eps: _Numbers = 1e-8,
        weight_decay: _Numbers = 0,
        momentum: _Numbers = 0,
        clip_norm: _Numbers = 0,
    ) -> None:
        super().__init__(
            params, dict(lr=lr, alpha=alpha, eps=eps, weight_decay=weight_decay, momentum=momentum, clip_norm=clip_norm)
        )

    def _direction(self, gradient: Tensor, state: dict[str, Any], group: dict[str, Any], column: _Column) -> Tensor:
        square = _state(state, "square_avg", gradient).lerp_(gradient.square(), column(1 - group["alpha"]))
        scaled = gradient / square.sqrt().add_(column(group["eps"]))
        if not group["momentum"].any():
            return scaled
        return _state(state, "momentum_buffer", gradient).mul_(column(group["momentum"])).add_(scaled)


class Adadelta(_Optimizer):
    def __init__(
        self,
        params: ParamsT,
        lr: _Numbers = 1.0,
        *,
        rho: _Numbers = 0.9,
        eps: _Numbers = 1e-6,
        weight_decay: _Numbers = 0,
        clip_norm: _Numbers = 0,
    ) -> None:
        super().__init__(params, dict(lr=lr, rho=rho, eps=eps, weight_decay=weight_decay, clip_norm=clip_norm))

    def _direction(self, gradient: Tensor, state: dict[str, Any], group: dict[str, Any], column: _Column) -> Tensor:
        share, eps = column(1 - group["rho"]), column(group["eps"])
        square = _state(state, "square_avg", gradient).lerp_(gradient.square(), share)
        past = _state(state, "acc_delta", gradient)
        delta = (past + eps).div_(square + eps).sqrt_().mul_(gradient)
        past.lerp_(delta.square(), share)
        return delta
