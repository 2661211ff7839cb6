"""A trial is all the state of its module and its loss, wherever that is kept."""

import collections
import itertools
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from plain import HELD_OUT, RUNGS, VALIDATION, always_alike, train_alone, tune
from safetensors.torch import load_file
from solo import backends
from torch import nn


class Base(nn.Linear):
    def __init__(self):
        super().__init__(5, 4)


class Counts(Base):
    seen = 0

    def forward(self, x):
        self.seen += self.training
        return super().forward(x) * (1 + self.seen // 5)


class KeepsAHistory(Base):
    def __init__(self):
        super().__init__()
        self.recent = collections.deque(maxlen=3)

    def forward(self, x):
        if self.training:
            self.recent.append(self.weight.detach().mean())
        return super().forward(x + sum(self.recent))


class StartsWithNone(Base):
    def __init__(self):
        super().__init__()
        self.register_buffer("level", None)

    def forward(self, x):
        if self.training:
            self.level = x.std(0) if self.level is None else 0.8 * self.level
        return super().forward(x if self.level is None else x * self.level)


class Timer:
    def __init__(self):
        self.ticks = {"training": np.zeros(1)}


class HasAHelper(Base):
    def __init__(self):
        super().__init__()
        self.timer, self.decay = Timer(), torch.ones(())

    def forward(self, x):
        if self.training:
            self.timer.ticks["training"] += 1
            self.decay.mul_(0.9)
        return super().forward(x * self.decay.item()) * (1 + float(self.timer.ticks["training"][0]) / 4)


class HasGenerators(Base):
    def __init__(self):
        super().__init__()
        self.sources = random.Random(1), np.random.default_rng(2), torch.Generator().manual_seed(3)

    def forward(self, x):
        if self.training:
            a, b, c = self.sources
            x = x * (a.random() + b.random() + torch.rand((), generator=c))
        return super().forward(x)


STEPS = {"taken": 0}


class CountsInAGlobal(Base):
    def __init__(self):
        super().__init__()
        STEPS["taken"] = 0

    def forward(self, x):
        STEPS["taken"] += self.training
        return super().forward(x) * (1 + STEPS["taken"] // 6)


class MakesItsStateLate(Base):
    counts = source = None

    def forward(self, x):
        if self.counts is None:
            self.counts, self.source = collections.defaultdict(int), torch.Generator().manual_seed(1)
        self.counts["steps"] += self.training
        noise = torch.randn(5, generator=self.source) if self.training else 0
        return super().forward(x + noise) * (1 + self.counts["steps"] / 9)


class Resizes(Base):
    def __init__(self):
        super().__init__()
        self.register_buffer("centre", torch.zeros(0))
        self.register_buffer("neighbour", torch.ones(5))

    def forward(self, x):
        if not self.centre.numel():
            self.centre.resize_(5).zero_()
        if self.training:
            self.centre.lerp_(x.mean(0) + 1, 0.2)
        return super().forward((x - self.centre) * self.neighbour)


class HasATeacher(Base):
    """In a list, where PyTorch does not see it, unless it is given one."""

    def __init__(self, teacher=None):
        super().__init__()
        self.teachers = nn.ModuleList([teacher]) if teacher else [Base()]

    def forward(self, x):
        if not self.training:
            return self.teachers[0](x)
        self.teachers[0].weight.data.lerp_(self.weight.data, 0.3)
        return super().forward(x)


KINDS = [Counts, KeepsAHistory, StartsWithNone, HasAHelper, HasGenerators, CountsInAGlobal]
KINDS += [MakesItsStateLate, Resizes, HasATeacher]


def validation_loss(model, loss=F.cross_entropy):
    return loss(model(HELD_OUT), VALIDATION[1]).item()


@pytest.mark.parametrize("kind", KINDS)
def test_state_advances_as_alone_through_rungs_and_into_the_result(kind):
    build = always_alike(kind)
    result = tune(build, {"lr": [0.05, 0.1, 0.2, 0.3]}, RUNGS, threads=2)
    assert validation_loss(result.model) == pytest.approx(result.leaderboard[0]["value"], rel=1e-5)
    assert result.leaderboard[0]["epochs"] == 8
    for trial in result.leaderboard:
        assert trial["value"] == pytest.approx(train_alone(build(), trial["params"]["lr"], trial["epochs"]), rel=1e-4)


def test_an_export_loses_no_state():
    tune(Counts)
    subprocess.run([os.environ["HFTA_TUNE"], "export", "--output", "best.safetensors"], check=True)
    with pytest.raises(RuntimeError, match="hfta:state"):
        Counts().load_state_dict(load_file("best.safetensors"))


def test_a_frozen_part_that_steps_write_to_is_each_trials_own():
    teacher = always_alike(Base)().requires_grad_(False)  # Equal to its student at first.
    before, build = teacher.weight.clone(), always_alike(lambda: HasATeacher(teacher))
    best = tune(build, {"lr": [0.1, 0.3]}, RUNGS).leaderboard[0]
    assert torch.equal(teacher.weight, before)
    assert best["value"] == pytest.approx(train_alone(build(), best["params"]["lr"]), rel=1e-4)


def test_a_loss_finds_the_module_that_its_trial_built():
    latest = {}

    def make():
        latest["model"] = Base()
        return latest["model"]

    def penalised(output, target):
        return F.cross_entropy(output, target) + latest["model"].weight.square().sum()

    for trial in tune(always_alike(make), {"lr": [0.1, 0.3]}, RUNGS, loss=penalised).leaderboard:
        alone = train_alone(always_alike(make)(), trial["params"]["lr"], trial["epochs"], penalised)
        assert trial["value"] == pytest.approx(alone, rel=1e-4)


def test_thawing_a_weight_in_a_step_is_an_error():
    class Thaws(Counts):
        def forward(self, x):
            self.bias.requires_grad_(self.seen < 3)
            return super().forward(x)

    with pytest.raises(RuntimeError, match='changes requires_grad of "bias"'):
        tune(Thaws)


def test_state_that_validation_changes_is_no_false_alarm():
    class CountsAllCalls(Counts):
        def forward(self, x):
            self.seen += 5 * (not self.training)
            return super().forward(x)

    build = always_alike(CountsAllCalls)
    assert tune(build, {"lr": 0.01}).leaderboard[0]["value"] == pytest.approx(train_alone(build(), 0.01), rel=1e-4)


def test_the_best_epochs_state_goes_with_its_weights():
    result = tune(
        always_alike(Counts), {"lr": 0.001, "epochs": 12}, {"metric": {"name": "val_loss", "summary": "best"}}
    )
    assert result.model.seen == 4
    assert validation_loss(result.model) == pytest.approx(result.leaderboard[0]["value"], rel=1e-5)


def test_state_survives_an_interruption_in_a_file_that_holds_only_tensors(monkeypatch):
    def interrupts(output, target):
        if os.environ["INTERRUPT"] == "sent":
            time.sleep(0.1)  # So that the sweep cannot end before it hears of the signal.
        elif os.environ["INTERRUPT"] == "due" and len(target) == 30 and output.abs().max() > 5:
            os.environ["INTERRUPT"] = "sent"
            os.kill(os.getpid(), signal.SIGINT)
        return 0.0

    build, arguments = always_alike(Counts), {"lr": 0.001, "epochs": 300}
    monkeypatch.setenv("INTERRUPT", "due")
    with pytest.raises(KeyboardInterrupt):
        tune(build, arguments, metrics={"nothing": interrupts})
    (checkpoint,) = Path().glob("*.checkpoints/*/*.safetensors")
    assert load_file(checkpoint)["training/steps"] < 300 and "weights/hfta:state" in load_file(checkpoint)
    monkeypatch.setenv("INTERRUPT", "over")
    result = tune(build, arguments, metrics={"nothing": interrupts})
    assert result.leaderboard[0]["value"] == pytest.approx(train_alone(build(), 0.001, 300), rel=1e-3)


class Tempered(nn.Module):
    def __init__(self):
        super().__init__()
        self.log_scale = nn.Parameter(torch.zeros(()))

    def forward(self, output, target):
        return F.cross_entropy(output * self.log_scale.exp(), target)


class WarmsUp(nn.Module):
    steps = 0

    def forward(self, output, target):
        self.steps += self.training
        return F.cross_entropy(output, target) * min(1, self.steps / 10)


@pytest.mark.parametrize("kind", [Tempered, WarmsUp])
@pytest.mark.parametrize(
    "metrics", [{}, {"mean": lambda output, target: output.mean()}], ids=["alone", "with a metric"]
)
def test_each_trial_has_a_loss_of_its_own(kind, metrics):
    build, given = always_alike(Base), kind()
    result = tune(build, {"lr": [0.1, 0.3]}, RUNGS, loss=given, metrics=metrics)
    for trial in result.leaderboard:
        alone = train_alone(build(), trial["params"]["lr"], trial["epochs"], kind())
        assert trial["value"] == pytest.approx(alone, rel=1e-4)
    assert validation_loss(result.model, result.loss) == pytest.approx(result.leaderboard[0]["value"], rel=1e-5)
    assert validation_loss(result.model, given.eval()) == validation_loss(result.model, kind().eval())


def test_a_sweep_that_draws_from_global_generators_repeats():
    class Draws(Base):
        def forward(self, x):
            return super().forward(x * (random.random() + np.random.rand()))

    def values(**options):
        random.seed()
        np.random.seed()
        return [trial["value"] for trial in tune(Draws, {"lr": [0.1, 0.2, 0.3]}, RUNGS, **options).leaderboard]

    assert values(db="one.db", threads=1) == values(db="two.db", threads=2) == values(db="one.db")


def test_a_tensor_that_is_only_kept_to_look_at_costs_no_fusion():
    class Shows(Base):
        def forward(self, x):
            self.last_scores = super().forward(x)
            return self.last_scores

    build = always_alike(Shows)
    assert tune(build).leaderboard[0]["value"] == pytest.approx(train_alone(build()), rel=1e-5)
    assert "unfused" not in backends()


def hooked(add):
    first = nn.Linear(5, 5)
    add(first)
    return first


HOOKS = {
    "forward": lambda layer: layer.register_forward_hook(lambda _, __, output: output.tanh()),
    "before forward": lambda layer: layer.register_forward_pre_hook(lambda _, inputs: inputs[0] * 2),
    "before backward": lambda layer: layer.register_full_backward_pre_hook(lambda _, slopes: (slopes[0] * 3,)),
    "gradient": lambda layer: layer.weight.register_hook(lambda slope: slope.clamp(-0.01, 0.01)),
    "accumulated": lambda layer: layer.weight.register_post_accumulate_grad_hook(
        lambda w: w.grad.mul_(5) is None or None
    ),
}


@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize("kind", HOOKS)
def test_hooks_on_a_part_that_was_made_before_are_kept(kind):
    first = hooked(HOOKS[kind])
    build = always_alike(lambda: nn.Sequential(first, nn.Linear(5, 4)))
    found = tune(build).leaderboard[0]["value"]
    assert found == pytest.approx(train_alone(build()), rel=1e-4)


def test_weights_that_overlap_in_memory_stay_tied():
    def make():
        net = nn.Sequential(nn.Linear(5, 6), nn.Tanh(), nn.Linear(6, 4))
        net[2].bias = nn.Parameter(net[0].bias.data[1:5])
        return net

    result = tune(always_alike(make), settings=RUNGS)
    assert result.leaderboard[0]["value"] == pytest.approx(train_alone(always_alike(make)()), rel=1e-4)
    assert validation_loss(result.model) == pytest.approx(result.leaderboard[0]["value"], rel=1e-5)


def test_only_a_norm_that_is_meant_to_stays_in_evaluation():
    frozen = nn.BatchNorm1d(5).requires_grad_(False).eval()
    kept = tune(lambda: nn.Sequential(frozen, nn.Linear(5, 4)), db="frozen.db").model
    assert not kept[0].running_mean.any()
    loaded = tune(lambda: nn.Sequential(nn.BatchNorm1d(5), nn.Linear(5, 4)).eval()).model
    assert loaded[0].running_mean.all()


def test_state_that_no_checkpoint_can_hold_is_refused_before_training():
    class Iterates(Base):
        def __init__(self):
            super().__init__()
            self.numbers = itertools.count(1)

        def forward(self, x):
            return super().forward(x) / next(self.numbers)

    with pytest.raises(ValueError, match="(?s)nothing was stored.*advances the iterator numbers"):
        tune(Iterates)


def test_lightnings_hooks_are_refused():
    class Lit(Base):
        def training_step(self, batch, index):
            return 0

    with pytest.raises(ValueError, match=r"test_state.py:\d+: Lit defines training_step"):
        tune(Lit)


def test_a_winner_that_cannot_be_built_again_fails_the_run():
    class KeepsItsBiasInAFile(Base):
        def forward(self, x):
            path = Path(f"{id(self)}-{float(self.tag)}.txt")
            if self.training:
                path.write_text(path.read_text() + "." if path.exists() else ".")
            return super().forward(x) * (len(path.read_text()) if path.exists() else 0.1)

    def build():
        model = KeepsItsBiasInAFile()
        model.tag = int.from_bytes(os.urandom(4), "big")
        return model

    with pytest.raises(RuntimeError, match=r"(?s)does not repeat its scores.*val_loss is \S+ in the leaderboard"):
        tune(build)
