"""Optimizers for the parameters of `hfta.fuse`. They take the steps that those of `torch.optim` would in each module.

Any number may be a list, with a value for each module. `clip_norm` clips each module's gradients apart, as
`clip_grad_norm_` would, and 0 does not clip. A group keeps its numbers as NumPy arrays, which schedulers can scale.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

__all__ = ["SGD", "Adadelta", "Adam", "AdamW", "RMSprop"]

_Numbers = float | Sequence[float]
_Column = Callable[[Any], Tensor]  # Shapes one number per module so that it multiplies a parameter.


def _state(state: dict[str, Any], name: str, like: Tensor) -> Tensor:
    if name not in state:
        state[name] = torch.zeros_like(like)
    tensor: Tensor = state[name]
    return tensor


class _Optimizer(torch.optim.Optimizer):
    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        group = self.param_groups[-1]
        widths = {parameter.shape[:1] for group in self.param_groups for parameter in group["params"]}
        if len(widths) != 1 or not (shape := widths.pop()):
            raise ValueError("the parameters must be those of hfta.fuse, in which axis 0 counts the modules.")
        for name in self.defaults:
            values = np.asarray(group[name], dtype=float)
            of_one = (2,) if name == "betas" else ()
            if values.shape not in (of_one, (*shape, *of_one)):
                raise ValueError(f"{name} must be one value or a list of {shape[0]}, but it is {group[name]}.")
            if not np.all((values >= 0) & (values < (1 if name == "betas" else np.inf))):
                raise ValueError(f"{name} is out of range: {group[name]}.")
            group[name] = np.broadcast_to(values, (*shape, *of_one)).copy()

    def state_dict(self) -> dict[str, Any]:
        """With lists for arrays, which `torch.load` would refuse."""
        saved = super().state_dict()
        for group in saved["param_groups"]:
            group.update({name: value.tolist() for name, value in group.items() if isinstance(value, np.ndarray)})
        return saved

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for group in self.param_groups:
            group.update({name: np.array(group[name]) for name in [*self.defaults, "initial_lr"] if name in group})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        trained = [(one, group) for group in self.param_groups for one in group["params"] if one.grad is not None]
        with torch.no_grad():
            if clips := any(np.any(group["clip_norm"]) for _, group in trained):
                norms = torch.stack([one.grad.reshape(len(one), -1).norm(dim=1) for one, _ in trained]).norm(dim=0)
            for parameter, group in trained:

                def column(values: Any, like: Tensor = parameter) -> Tensor:
                    return torch.as_tensor(values).to(like).reshape(-1, *[1] * (like.dim() - 1))

                gradient = parameter.grad
                if clips:
                    most = column(group["clip_norm"])
                    gradient = gradient * torch.where(most > 0, (most / (column(norms) + 1e-6)).clamp_max(1), 1)
                gradient = (
                    self._decay(parameter, gradient, group, column) if np.any(group["weight_decay"]) else gradient
                )
                parameter.addcmul_(
                    self._direction(gradient, self.state[parameter], group, column), column(-group["lr"])
                )
        return loss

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
        if not np.any(group["momentum"]):
            return gradient
        momentum = column(group["momentum"])
        velocity = _state(state, "momentum_buffer", gradient).mul_(momentum).add_(gradient)
        if not np.any(group["nesterov"]):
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
        state["step"] = step = state.get("step", 0) + 1
        first, second = group["betas"].T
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
        if not np.any(group["momentum"]):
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
