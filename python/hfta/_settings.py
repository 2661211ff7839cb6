"""Reads the settings of the optimizers that the engine has formulas for."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

_SGD, _ADAM, _ADAMW, _RMSPROP, _ADADELTA = range(5)  # As fused::OptimizerKind.
_KINDS: dict[type, int] = {
    torch.optim.SGD: _SGD,
    torch.optim.Adam: _ADAM,
    torch.optim.AdamW: _ADAM,
    torch.optim.RMSprop: _RMSPROP,
    torch.optim.Adadelta: _ADADELTA,
}
_NOT_IN_FORMULAS = "maximize", "amsgrad", "dampening", "centered"

Group = Mapping[str, Any]


def _formula_numbers(kind: int, group: Group) -> tuple[Any, ...]:
    """As fused::OptimizerSettings."""
    get = group.get
    beta1, beta2 = get("betas", (0, 0))
    kind = _ADAMW if get("decoupled_weight_decay") else kind
    rates = float(get("lr", 0)), get("weight_decay", 0), get("momentum", 0), get("nesterov", False)
    return kind, *rates, float(beta1), float(beta2), get("alpha", 0), get("rho", 0), get("eps", 0)


def _muon_numbers(group: Group) -> tuple[Any, ...]:
    """As fused::MuonSettings."""
    a, b, c = group["ns_coefficients"]
    rates = float(group["lr"]), group["weight_decay"], group["momentum"], group["nesterov"]
    return *rates, group["adjust_lr_fn"] == "match_rms_adamw", a, b, c, group["eps"], group["ns_steps"]


def _has_own_step(optimizer: Optimizer) -> bool:
    """A scheduler wraps `step` too, but only to count."""
    step = vars(optimizer).get("step")
    is_wrapped = step is not None and getattr(step, "__wrapped__", None) is not type(optimizer).step
    return is_wrapped or bool(optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks)


def _has_formula(optimizer: Optimizer) -> bool:
    kind, groups = _KINDS.get(type(optimizer)), optimizer.param_groups
    if kind is None or any(group.get(name) for group in groups for name in _NOT_IN_FORMULAS):
        return False
    # PyTorch skips a momentum of 0, and a cycle may pass through that.
    is_plain = all(group.get("base_momentum") != 0 for group in groups)
    return is_plain and len({_formula_numbers(kind, group)[0] for group in groups}) == 1


class FusedSettings:
    """A trial's optimizers fuse if one at most is not Muon, and has a formula. Otherwise they have no groups here."""

    def __init__(self, optimizers: list[Optimizer], names: Mapping[Tensor, str]) -> None:
        self._muons = [one for one in optimizers if type(one) is torch.optim.Muon]
        self._others = [one for one in optimizers if one not in self._muons]
        weights = [weight for one in optimizers for group in one.param_groups for weight in group["params"]]
        self.are_fused = len(self._others) <= 1 and all(map(_has_formula, self._others))
        self.are_fused &= len(set(weights)) == len(weights) and not any(map(_has_own_step, optimizers))
        if not self.are_fused:
            self._muons, self._others = [], []
        self._kind = _KINDS[type(self._others[0])] if self._others else _SGD
        self._formula: list[Group] = self._others[0].param_groups if self._others else [{}]  # type: ignore[assignment]
        self._muon: list[Group] = [group for one in self._muons for group in one.param_groups]
        self._has_momentum = [bool(group.get("momentum")) for group in self._formula]
        self.formula_groups, self.muon_groups = len(self._formula), len(self._muon)
        self.group_of, self.muon_group_of = (
            {names[one]: n for n, group in enumerate(groups) for one in group.get("params", ()) if one.requires_grad}
            for groups in (self._formula, self._muon)
        )

    def refresh(self) -> None:
        """Call it after other code has run, which may have replaced the lists of groups."""
        if self._others:
            self._formula = self._others[0].param_groups  # type: ignore[assignment]
        self._muon = [group for one in self._muons for group in one.param_groups]
        if (len(self._formula), len(self._muon)) != (self.formula_groups, self.muon_groups):
            raise ValueError("a scheduler adds a group to its optimizer. Give it all its groups at the start.")

    def add_to(self, numbers: list[float]) -> None:
        """The present ones of every group, Muon's last."""
        for group, had_momentum in zip(self._formula, self._has_momentum, strict=False):
            if bool(group.get("momentum")) != had_momentum:
                raise ValueError("a scheduler moves momentum to or from 0. Keep it above 0.")
            numbers += _formula_numbers(self._kind, group)
        for group in self._muon:
            numbers += _muon_numbers(group)
