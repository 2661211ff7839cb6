"""What cannot be fused is named, and still trains as it would alone."""

import contextlib
import random
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import zoo
from solo import backends, check_against_solo
from torch import Tensor, nn

import hfta

Capture = pytest.CaptureFixture[str]


def with_extra(extra: Callable[[Any, Tensor], Tensor]) -> Callable[[], nn.Module]:
    class Net(zoo.Mlp):
        def __init__(self) -> None:
            super().__init__()
            self.steps = 0
            self.generator = np.random.default_rng(1)
            self.register_buffer("seen", torch.tensor(0))

        def forward(self, x: Tensor) -> Tensor:
            return extra(self, super().forward(x))

    return Net


def assert_unfused(capsys: Capture, cause: str) -> None:
    assert set(backends()) == {"unfused"}
    assert f"some trials train unfused, which is slower: the model {cause}" in capsys.readouterr().err


def test_a_branch_that_is_first_taken_at_step_100_is_no_cause() -> None:
    torch.set_default_dtype(torch.float64)
    taken = set()

    def late_branch(net: Any, scores: Tensor) -> Tensor:
        net.seen += net.training
        if (net.seen + scores.sigmoid().mean()).floor() >= 100:
            taken.add(int(net.seen))
            return scores.flip(1)
        return scores

    check_against_solo(with_extra(late_branch), zoo.table, F.cross_entropy, {"epochs": 36})
    assert taken == set(range(100, 109))
    assert "unfused" not in backends()


def test_a_backward_pass_that_reads_on_the_host(capsys: Capture) -> None:
    torch.set_default_dtype(torch.float64)
    clipped = []

    class Clip(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor) -> Tensor:
            return x.clone()

        @staticmethod
        def backward(ctx: Any, *gradients: Tensor) -> Tensor:
            clipped.append(bool(gradients[0].abs().max() > 0.125))
            return gradients[0].clamp(-0.125, 0.125)

    check_against_solo(with_extra(lambda net, scores: Clip.apply(scores)), zoo.table, F.cross_entropy)
    assert set(clipped) == {False, True}  # Only the last batch of an epoch is small enough.
    assert_unfused(capsys, "has a custom autograd function whose backward pass")


def hook(net: Any, scores: Tensor) -> Tensor:
    if scores.requires_grad:
        scores.register_hook(lambda gradient: gradient.clamp(-0.05, 0.05))
    return scores


def count(net: Any, scores: Tensor) -> Tensor:
    net.steps += net.training
    return scores * (2 if net.steps > 4 else 1)


def clamp_weights(net: Any, scores: Tensor) -> Tensor:
    if net.training:
        net.fc2.bias.data.clamp_(-0.1, 0.1)
    return scores


def clamp_unseen(net: Any, scores: Tensor) -> Tensor:
    scores.data = scores.data.clamp(-50, 50)
    return scores


def succeeds(call: Callable[..., object], *arguments: Tensor) -> bool:
    try:
        call(*arguments)
    except (RuntimeError, IndexError):
        return False
    return True


def is_definite(matrix: Tensor) -> bool:
    return succeeds(torch.linalg.cholesky, matrix)


def pick_quietly(net: Any, scores: Tensor) -> Tensor:
    with contextlib.suppress(IndexError):
        scores[(scores[0] > 50).long() * 1000]
        return scores
    return scores * 0.1


EXTRAS: dict[str, Callable[[Any, Tensor], Tensor]] = {
    "has a hook on a gradient": hook,
    "assigns to a tensor's `data`": clamp_unseen,
    "calls `linalg_cholesky` only to see whether": lambda net, x: x * (1 + is_definite(x[:1, :1].exp())),
    "calls `linalg_lu_factor` only to see": lambda net, x: x * (1 + succeeds(torch.linalg.lu_factor, x[:1, :1].exp())),
    "calls `_assert_async` only to see": lambda net, x: x * (1 + succeeds(torch._assert_async, x.max() < 1e9)),
    "calls `": pick_quietly,
    "catches an error of `linalg_cholesky`": lambda net, x: x * (1 + is_definite(-x[:1, :1].exp())),
    'changes its attribute "steps"': count,
    'changes its parameter "fc2.bias"': clamp_weights,
    "reads a tensor's value on the host (`tolist`)": lambda net, x: x * (2 if x[0].tolist()[0] > 50 else 1),
    "reads a tensor's value on the host (`numpy`)": lambda net, x: x * (2 if np.asarray(x.detach()).max() > 50 else 1),
    "makes a tensor whose shape depends on the data": lambda net, x: x + x[x > 0].sum() * x,
    "draws from Python's random generator": lambda net, x: x * (2 if random.random() > 1 else 1),
    "draws from NumPy's random generator": lambda net, x: x * (2 if np.random.rand() > 1 else 1),
    'changes its attribute "generator"': lambda net, x: x * (2 if net.generator.random() > 1 else 1),
}


@pytest.mark.parametrize("cause", EXTRAS)
def test_other_causes(cause: str, capsys: Capture) -> None:
    torch.set_default_dtype(torch.float64)
    check_against_solo(with_extra(EXTRAS[cause]), zoo.table, F.cross_entropy)
    assert_unfused(capsys, cause)


def test_a_cause_has_its_file_and_line(capsys: Capture) -> None:
    def scaled(net: Any, scores: Tensor) -> Tensor:
        return scores / scores.std().item()

    check_against_solo(with_extra(scaled), zoo.table, F.cross_entropy)
    assert f"may branch on it, at {__file__}:{scaled.__code__.co_firstlineno + 1}\n" in capsys.readouterr().err


def test_reading_a_constant_is_no_cause() -> None:
    build = with_extra(lambda net, x: x * torch.arange(3).tolist()[2] * torch.ones(2).sum().item())
    check_against_solo(build, zoo.table, F.cross_entropy)
    assert "unfused" not in backends()


def test_unfused_trials_draw_in_several_threads() -> None:
    """Draws take a lock that builds hold while they wait for the GIL."""
    build = with_extra(lambda net, x: x + torch.randn_like(x) * x.abs().max().item())
    sweep = {"method": "random", "run_cap": 24, "parameters": {"lr": {"min": 0, "max": 0.1}, "epochs": 4}}
    data = zoo.table(40)
    one, four = (hfta.tune(build, sweep, data, db=f"{threads}.db", threads=threads) for threads in (1, 4))
    assert one.leaderboard == four.leaderboard
