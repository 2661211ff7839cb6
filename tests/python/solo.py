"""Runs a small sweep, and then each of its trials alone in plain PyTorch, with none of our code."""

import functools
import inspect
import sqlite3
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

import hfta

ROWS, VALIDATION_ROWS, BATCH_SIZE, STEPS_PER_EPOCH = 20, 7, 8, 3


def backends(path: str = "hfta-tune.db") -> list[str]:
    with closing(sqlite3.connect(path)) as database:
        return [backend for (backend,) in database.execute("SELECT backend FROM arrays")]


@functools.cache
def batches(epochs: int) -> list[list[int]]:
    """The rows of each step. They depend only on the sweep's seed and the sizes, so one model can tell for all."""
    seen = []

    class Spy(nn.Linear):
        def forward(self, rows: Tensor) -> Tensor:
            if self.training:
                seen.append([int(row) for row in rows])
            return super().forward(rows)

    sweep = {"method": "grid", "parameters": {"batch_size": BATCH_SIZE, "epochs": epochs}}
    rows = torch.arange(float(ROWS))[:, None]
    with tempfile.TemporaryDirectory() as folder:
        hfta.tune(lambda: Spy(1, 1), sweep, rows, validation=rows, db=f"{folder}/spy.db")
    return seen[-epochs * STEPS_PER_EPOCH :]


def _absorb(key: int, word: int) -> int:
    bits = (key + (word + 1) * 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


class Draws(TorchFunctionMode):
    """Gives `dropout`, `bernoulli_` and `randn_like` the draws that fused/core/keys.h specifies."""

    def __init__(self, seed: int, step: int, stream: int) -> None:
        super().__init__()
        self.key, self.sites = functools.reduce(_absorb, (seed, step, stream), 0), 0

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if func not in (torch.randn_like, Tensor.bernoulli_) and not (func is F.dropout and kwargs["training"]):
            return func(*args, **(kwargs or {}))
        key, x = _absorb(self.key, self.sites), args[0]
        self.sites += 1
        if func is torch.randn_like and not torch.is_grad_enabled():
            return torch.randn(x.shape, generator=torch.Generator().manual_seed(key))
        bits: Any = np.arange(x.numel(), dtype=np.uint32) + np.uint32(key % 2**32)
        bits = (bits ^ bits >> 16) * np.uint32(0x21F0AAAD)
        bits = ((bits ^ bits >> 15) + np.uint32(key >> 32)) * np.uint32(0x735A2D97)
        draws = torch.from_numpy(((bits ^ bits >> 15) >> 8).astype(np.int64)).reshape(x.shape)
        if func is torch.randn_like:
            return (((2 * draws + 1 - 2**24).float() / 2**24).erfinv() * 2**0.5).to(x.dtype)
        if func is Tensor.bernoulli_:
            return x.copy_(draws.float() / 2**24 < args[1])
        return x * (draws >= round(kwargs["p"] * 2**24)) / (1 - kwargs["p"])


def _taken_by(function: Callable[..., Any], params: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in params.items() if name in inspect.signature(function).parameters}


def train_alone(
    build: Callable[..., nn.Module], params: dict[str, Any], data: Any, validation: Any, loss: Callable[..., Tensor]
) -> tuple[nn.Module, dict[str, float]]:
    order = batches(params["epochs"])
    torch.manual_seed(params["seed"])
    model = build(**_taken_by(build, params))
    kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[params["optimizer"]]
    optimizer = kind([one for one in model.parameters() if one.requires_grad], **_taken_by(kind, params))
    totals = []
    for step, rows in enumerate(order):
        *inputs, target = tree_map(lambda tensor, rows=rows: tensor[rows], data)
        with Draws(params["seed"], step, 0):
            value = loss(model.train()(*inputs), target, **_taken_by(loss, params))
        optimizer.zero_grad()
        value.backward()
        optimizer.step()
        totals.append(value.item() * len(rows))
    with Draws(params["seed"], len(order), -1), torch.no_grad():
        val_loss = loss(model.eval()(*validation[:-1]), validation[-1]).item()
    return model, {"train_loss": sum(totals[-STEPS_PER_EPOCH:]) / ROWS, "val_loss": val_loss}


def check_against_solo(
    build: Callable[..., nn.Module],
    make_data: Callable[[int], Any],
    loss: Callable[..., Tensor],
    parameters: dict[str, Any] | None = None,
    build_alone: Callable[..., nn.Module] | None = None,
) -> hfta.Result:
    """Three trials, each with its own seed and settings. Adam amplifies the rounding of float32, so that has SGD."""
    is_exact = torch.get_default_dtype() == torch.float64
    tolerance = 1e-8 if is_exact else 2e-4
    usual = {
        "seed": {"min": 0, "max": 10**6},
        "optimizer": "sgd",
        "lr": {"min": 0.005, "max": 0.03},
        "momentum": {"min": 0, "max": 0.9},
        "weight_decay": {"min": 0, "max": 0.1},
        "batch_size": BATCH_SIZE,
        "epochs": 2,
    }
    if is_exact:  # With a tiny eps, Adam would blow up the rounding in a gradient that is truly zero.
        usual |= {"optimizer": ["sgd", "adam", "adamw"], "eps": {"min": 0.002, "max": 0.01}}
    sweep = {"method": "random", "run_cap": 3, "parameters": usual | (parameters or {})}
    data, validation = make_data(ROWS), make_data(VALIDATION_ROWS)
    # With a width, the trials share one array however many cores there are. Only float32 can run on lanes.
    result = hfta.tune(build, sweep, data, validation=validation, loss=loss, kernels="lanes", width=3)

    assert [trial["state"] for trial in result.leaderboard] == ["COMPLETE"] * 3
    for trial in result.leaderboard:
        model, metrics = train_alone(build_alone or build, trial["params"], data, validation, loss)
        assert trial["metrics"] == pytest.approx(metrics, rel=tolerance)
        if trial["rank"] == 1:
            torch.testing.assert_close(
                result.model.state_dict(), model.state_dict(), rtol=tolerance, atol=tolerance / 10
            )
    return result
