"""Small data in loaders of a fixed order, and a plain loop to compare with, which has none of our code."""

import importlib
import multiprocessing
import os
import signal

import pytest
import torch
import torch.nn.functional as F
from solo import backends
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import hfta
from hfta import _progress, _tune

_draws = torch.Generator().manual_seed(11)
TRAINING, VALIDATION = (
    TensorDataset(x, (x[:, :3] + 0.5 * torch.randn(len(x), 3, generator=_draws)).argmax(1))
    for x in (torch.randn(count, 6, generator=_draws) for count in (52, 21))
)
EPOCHS, STEPS = 5, 7
# Trials wait at rungs, and those that go on do so in new arrays.
RUNGS = {"early_terminate": {"type": "hyperband", "min_iter": 1, "eta": 2}}


def optional(name):
    """A package of requirements.txt. Without it the tests are skipped, or in CI they fail."""
    return importlib.import_module(name) if "HFTA_CI" in os.environ else pytest.importorskip(name)


def loaders():
    return DataLoader(TRAINING, 8), DataLoader(VALIDATION, 8)


def net():
    return nn.Sequential(nn.Linear(6, 9), nn.LayerNorm(9), nn.Tanh(), nn.Linear(9, 3))


def classify(model, batch):
    return F.cross_entropy(model(batch[0]), batch[1])


def validate(model, loader, step=classify):
    with torch.no_grad():
        losses = [(step(model.eval(), batch).item(), len(next(iter(_leaves(batch))))) for batch in loader]
    return sum(loss * rows for loss, rows in losses) / sum(rows for _, rows in losses)


def _leaves(batch):
    return batch.values() if hasattr(batch, "values") else batch


def plain_loop(build, make, epochs=EPOCHS, data=loaders, step=classify, accumulate=1, clip_norm=0, ema=0):
    """Gives each epoch's validation loss and weights. `make(model)` gives optimizers, and (scheduler, when) pairs."""
    torch.manual_seed(0)
    model = build()
    optimizers, schedulers = make(model)
    average = ema and torch.optim.swa_utils.AveragedModel(
        model, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(ema)
    )
    train, validation = data()
    curve, weights = [], []
    for _ in range(epochs):
        batches = list(train)
        for count, batch in enumerate(batches, 1):
            (step(model.train(), batch) / accumulate).backward()
            if count % accumulate and count < len(batches):
                continue
            if clip_norm:
                nn.utils.clip_grad_norm_(model.parameters(), clip_norm)
            for optimizer in optimizers:
                optimizer.step()
            model.zero_grad()
            for scheduler in (one for one, when in schedulers if when == "step"):
                scheduler.step()
            if average:
                average.update_parameters(model)
        final = average.module if average else model
        curve.append(validate(final, validation, step))
        weights.append({name: one.clone() for name, one in final.state_dict().items()})
        for scheduler, when in schedulers:
            if when != "step":
                scheduler.step(*[curve[-1]] * (when == "plateau"))
    return curve, weights


def sweep_of(parameters, **settings):
    return {"name": "recipe", "method": "grid", "parameters": {"epochs": EPOCHS} | parameters} | settings


def check(result, alone, is_fused=True):
    """`alone(params)` is a trial's plain loop."""
    for trial in result.leaderboard:
        assert trial["state"] in ("COMPLETE", "PRUNED"), trial.get("reason")
        curve, weights = alone(trial["params"])
        assert result.curves[trial["number"]]["val_loss"] == pytest.approx(curve[: trial["epochs"]], rel=2e-4)
        if trial["rank"] == 1:
            torch.testing.assert_close(result.model.state_dict(), weights[trial["epochs"] - 1], rtol=2e-3, atol=2e-4)
    assert all((backend != "unfused") == is_fused for backend in backends())


def kill_and_go_on(call, epoch=2):
    """Runs `call(callbacks=...)` in a process that is killed once that epoch is stored, and then in this one."""

    def kill(trial, stored, metrics):
        if stored >= epoch:
            os.kill(os.getpid(), signal.SIGKILL)

    def run_until_killed():
        # The engine calls back by itself. If it left that to the main thread, it could end before the kill came.
        _tune.wait_for = lambda work: _progress.wait_for(lambda listener, _: work(listener, lambda back: back()))
        call(callbacks=[kill])

    process = multiprocessing.get_context("fork").Process(target=run_until_killed)
    process.start()
    process.join(120)
    assert process.exitcode == -signal.SIGKILL
    heard = []
    result = call(callbacks=[lambda trial, stored, metrics: heard.append(stored)])
    assert heard, "it had finished before the kill"
    return result


def tune(parameters, settings=RUNGS, build=net, **options):
    train, validation = loaders()
    options = {"data": train, "validation": validation, "device": "cpu"} | options
    return hfta.tune(build, sweep_of(parameters, **settings), **options)
