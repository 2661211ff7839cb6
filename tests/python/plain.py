"""Sweeps whose epoch is one step on all the rows, so that a loop in plain PyTorch gives the same numbers."""

import torch
import torch.nn.functional as F

import hfta

_draws = torch.Generator().manual_seed(5)
ROWS, HELD_OUT = (torch.randn(count, 5, generator=_draws) for count in (48, 30))
TRAINING, VALIDATION = ((x, x[:, 1:].argmax(1)) for x in (ROWS, HELD_OUT))
# Every trial waits at rungs, from which it goes on in a new module.
RUNGS = {"early_terminate": {"type": "hyperband", "min_iter": 1, "eta": 2}}


def sweep_of(parameters, **settings):
    usual = {"optimizer": "sgd", "lr": 0.2, "batch_size": 48, "epochs": 8}
    return {"name": "plain", "method": "grid", "parameters": usual | parameters} | settings


def tune(build, parameters=None, settings=None, data=TRAINING, validation=VALIDATION, **options):
    return hfta.tune(build, sweep_of(parameters or {}, **(settings or {})), data, validation=validation, **options)


def always_alike(make):
    def build():
        torch.manual_seed(3)
        return make()

    return build


def train_alone(model, lr=0.2, steps=8, loss=F.cross_entropy):
    """Gives the validation loss after the last step. It validates after each, as a sweep does."""
    of_loss = list(loss.parameters()) if isinstance(loss, torch.nn.Module) else []
    optimizer = torch.optim.SGD([*model.parameters(), *of_loss], lr)
    both = torch.nn.ModuleList([model, loss] if isinstance(loss, torch.nn.Module) else [model])
    for _ in range(steps):
        both.train()
        optimizer.zero_grad()
        loss(model(ROWS), TRAINING[1]).backward()
        optimizer.step()
        both.eval()
        with torch.no_grad():
            value = loss(model(HELD_OUT), VALIDATION[1]).item()
    return value
