"""The user's optimizers and schedulers, and those of sweep files, beside a plain loop."""

import math
import sqlite3
from contextlib import closing

import pytest
import torch
from recipes import EPOCHS, RUNGS, STEPS, check, kill_and_go_on, net, plain_loop, tune
from torch import optim
from torch.optim import lr_scheduler as lrs

RATES = {"lr": [0.003, 0.01, 0.03, 0.06]}
KERNELS = "lanes", "single", "rows", "aten"


def by_shape(model, **of_vectors):
    vectors = [one for one in model.parameters() if one.dim() < 2]
    return [{"params": [one for one in model.parameters() if one.dim() > 1]}, {"params": vectors, **of_vectors}]


class Lion(optim.Optimizer):
    """It keeps tensors, and a count outside `state`."""

    def __init__(self, parameters, lr):
        super().__init__(parameters, {"lr": lr})
        self.count = 0

    @torch.no_grad()
    def step(self):
        self.count += 1
        for group in self.param_groups:
            for one in group["params"]:
                memory = self.state[one].setdefault("memory", torch.zeros_like(one))
                one.sub_(memory.lerp(one.grad, 0.1).mul(20).tanh(), alpha=group["lr"] / self.count**0.5)
                memory.lerp_(one.grad, 0.01)


def scheduled(optimizer, make, when):
    return [optimizer], [(make(optimizer), when)]


def muon(model, lr):
    matrices, vectors = by_shape(model)
    return [optim.Muon([matrices], lr), optim.AdamW([vectors], lr)], []


def warm_then_cosine(optimizer):
    parts = [lrs.LinearLR(optimizer, 0.1, total_iters=9), lrs.CosineAnnealingLR(optimizer, 26, 1e-4)]
    return lrs.SequentialLR(optimizer, parts, [9])


def patched(model, lr):
    optimizer = optim.SGD(model[3].parameters(), lr)
    plain_step = optimizer.step
    optimizer.step = lambda: (plain_step(), model[0].weight.detach().mul_(0.99))
    return [optimizer], []


RECIPES = {
    "a step of its own": patched,
    "groups": lambda m, lr: (
        [optim.AdamW(by_shape(m, weight_decay=0, lr=2 * lr), lr, (0.8, 0.95), weight_decay=1)],
        [],
    ),
    "only the head": lambda m, lr: ([optim.RMSprop(m[3].parameters(), lr, momentum=0.5, weight_decay=0.1)], []),
    "one cycle": lambda m, lr: scheduled(
        optim.Adam(m.parameters()), lambda o: lrs.OneCycleLR(o, lr, EPOCHS * STEPS), "step"
    ),
    "a cycle through no momentum": lambda m, lr: scheduled(
        optim.SGD(m.parameters(), lr), lambda o: lrs.CyclicLR(o, lr, 5 * lr, 4, base_momentum=0), "step"
    ),
    "in sequence": lambda m, lr: scheduled(optim.SGD(m.parameters(), lr, 0.9, nesterov=True), warm_then_cosine, "step"),
    "a lambda": lambda m, lr: scheduled(
        optim.Adadelta(m.parameters(), 50 * lr), lambda o: lrs.LambdaLR(o, lambda n: 1 + math.sin(n) / 2), "step"
    ),
    "milestones": lambda m, lr: scheduled(
        optim.Adam(m.parameters(), lr), lambda o: lrs.MultiStepLR(o, [1, 3]), "epoch"
    ),
    "plateau": lambda m, lr: scheduled(
        optim.Adam(m.parameters(), lr), lambda o: lrs.ReduceLROnPlateau(o, "min", 0.3, 1, 0.5), "plateau"
    ),
    "amsgrad": lambda m, lr: ([optim.Adam(m.parameters(), lr, amsgrad=True)], []),
    "adagrad": lambda m, lr: scheduled(optim.Adagrad(m.parameters(), lr), lambda o: lrs.StepLR(o, 2), "epoch"),
    "one's own": lambda m, lr: ([Lion(m.parameters(), lr)], []),
    "any of three": lambda m, lr: (
        [{0.003: optim.NAdam, 0.01: optim.Adam}.get(lr, optim.SGD)(m.parameters(), lr)],
        [],
    ),
}


def as_lightning_has_it(recipe):
    def optimizer(model, lr):
        optimizers, schedulers = recipe(model, lr)
        return optimizers, [
            {"scheduler": one, "interval": "step" if when == "step" else "epoch", "monitor": "val_loss"}
            for one, when in schedulers
        ]

    return optimizer


def alone(recipe, **options):
    return lambda params: plain_loop(net, lambda model: recipe(model, params["lr"]), **options)


@pytest.mark.parametrize("name", RECIPES)
def test_it_takes_the_steps_of_the_plain_loop_across_rungs(name):
    check(tune(RATES, optimizer=as_lightning_has_it(RECIPES[name]), kernels="lanes", width=4), alone(RECIPES[name]))


@pytest.mark.parametrize("kernels", KERNELS[1:])
@pytest.mark.parametrize("name", ["groups", "one cycle", "any of three"])
def test_on_every_back_end(name, kernels):
    check(tune(RATES, optimizer=as_lightning_has_it(RECIPES[name]), kernels=kernels), alone(RECIPES[name]))


def test_weights_that_the_function_freezes_are_not_clipped():
    def recipe(model, lr):
        model[0].requires_grad_(False)
        return [optim.SGD(model.parameters(), 10 * lr)], []

    check(tune(RATES | {"clip_norm": 0.1}, optimizer=as_lightning_has_it(recipe)), alone(recipe, clip_norm=0.1))


def two_muons(model, lr):
    first = optim.Muon([model[0].weight], lr, 0.3, 0.8, nesterov=False, adjust_lr_fn="match_rms_adamw", ns_steps=3)
    second = optim.Muon([model[3].weight], lr)
    return [first, second], [(lrs.CosineAnnealingLR(first, EPOCHS * STEPS), "step")]


@pytest.mark.parametrize("kernels", KERNELS)
@pytest.mark.parametrize(("recipe", "more"), [(muon, {}), (muon, {"clip_norm": 0.3, "accumulate": 2}), (two_muons, {})])
def test_muon_is_fused(recipe, more, kernels, monkeypatch):
    """Muon rounds to bfloat16, where one tipped rounding grows. So only a first epoch is compared."""
    with monkeypatch.context() as patch:
        patch.setattr("torch.optim._muon.muon", None)
        result = tune(RATES | {"epochs": 1} | more, {}, optimizer=as_lightning_has_it(recipe), kernels=kernels)
    for trial in result.leaderboard:
        assert trial["value"] == pytest.approx(alone(recipe, epochs=1, **more)(trial["params"])[0][0], rel=2e-3)


def test_muon_goes_on_across_rungs_and_a_kill():
    def run(settings=RUNGS, **options):
        return tune(RATES, settings, optimizer=as_lightning_has_it(muon), kernels="single", **options)

    whole = run({}, db="whole.db").curves
    for number, curves in kill_and_go_on(run).curves.items():
        assert curves["val_loss"] == whole[number]["val_loss"][: len(curves["val_loss"])]


@pytest.mark.parametrize("name", ["in sequence", "plateau", "one's own"])
def test_it_goes_on_after_a_kill_within_an_epoch(name):
    more = {"epochs": 30, "accumulate": 2, "ema": 0.7, "clip_norm": 0.5}
    settings = {"checkpoints": {"interval": 0}}
    optimizer = as_lightning_has_it(RECIPES[name])
    result = kill_and_go_on(lambda **more_options: tune(RATES | more, settings, optimizer=optimizer, **more_options))
    check(result, alone(RECIPES[name], **more))


@pytest.mark.parametrize("kernels", KERNELS)
def test_trials_of_one_array_accumulate_and_average_in_their_own_ways(kernels):
    parameters = {"lr": 0.03, "accumulate": [1, 3], "ema": [0, 0.8], "clip_norm": 0.4}
    result = tune(parameters, kernels=kernels, width=4)

    def adam(model):
        return [optim.Adam(model.parameters(), 0.03)], []

    check(result, lambda p: plain_loop(net, adam, accumulate=p["accumulate"], ema=p["ema"], clip_norm=0.4))


def nanogpt(step):
    """With a warm-up of one epoch, and a floor of a tenth."""
    if step < STEPS:
        return (step + 1) / STEPS
    return 0.1 + 0.9 * (1 + math.cos(math.pi * (step - STEPS) / (EPOCHS * STEPS - STEPS))) / 2


SCHEDULES = [
    (
        {"schedule": "cosine", "interval": "step", "lr_floor": 0.1, "warmup_epochs": 1},
        lambda o, lr: lrs.LambdaLR(o, nanogpt),
        "step",
    ),
    ({"schedule": "cosine", "lr_floor": 0.2}, lambda o, lr: lrs.CosineAnnealingLR(o, EPOCHS, 0.2 * lr), "epoch"),
    ({"schedule": "linear", "interval": "step"}, lambda o, lr: lrs.LinearLR(o, 1, 0, EPOCHS * STEPS), "step"),
    ({"schedule": "one_cycle"}, lambda o, lr: lrs.OneCycleLR(o, lr, EPOCHS * STEPS, cycle_momentum=False), "step"),
    (
        {"schedule": "plateau", "plateau_epochs": 0, "gamma": 0.5, "lr_floor": 0.3, "lr": [0.3, 0.5, 0.7]},
        lambda o, lr: lrs.ReduceLROnPlateau(o, "min", 0.5, 0, min_lr=0.3 * lr),
        "plateau",
    ),
]


@pytest.mark.parametrize(("parameters", "scheduler", "when"), SCHEDULES)
def test_a_sweeps_own_schedules_with_no_decay_on_biases(parameters, scheduler, when):
    def recipe(model, lr):
        optimizer = optim.SGD(by_shape(model, weight_decay=0), lr, 0.8, weight_decay=0.05)
        return [optimizer], [(scheduler(optimizer, lr), when)]

    usual = {"optimizer": "sgd", "momentum": 0.8, "weight_decay": 0.05, "decay_biases": False}
    check(tune(RATES | usual | parameters, RUNGS), alone(recipe))


def test_a_sweep_that_was_stored_before_there_were_plateaus_goes_on():
    parameters = {"schedule": ["step", "cosine"], "gamma": [0.5, 0.9]}
    first = tune(parameters, {})
    with closing(sqlite3.connect("hfta-tune.db")) as database, database:
        (settings,) = database.execute("SELECT settings FROM sweeps").fetchone()
        assert ',"plateau"' in settings
        database.execute("UPDATE sweeps SET settings = ?", [settings.replace(',"plateau"', "")])
    assert tune(parameters, {}).curves == first.curves


def test_a_model_that_takes_any_argument_gets_those_that_it_may_mean():
    given = set()

    def build(**arguments):
        given.update(arguments)
        return net()

    tune({"ema": 0.5, "interval": 3, "optimizer.accumulate": 2}, {}, build=build)
    assert given == {"ema", "interval"}


def test_the_function_is_told_the_length_of_training():
    told = set()

    def optimizer(model, epochs, steps_per_epoch, total_steps):
        told.add((epochs, steps_per_epoch, total_steps))
        return optim.SGD(model.parameters(), 0.1)

    tune({"accumulate": 2}, {}, optimizer=optimizer)
    assert (EPOCHS, 4, EPOCHS * 4) in told


def test_another_optimizer_is_other_code():
    tune(RATES, optimizer=lambda model, lr: optim.Adam(model.parameters(), lr))
    with pytest.raises(ValueError, match="the code"):
        tune(RATES, optimizer=lambda model, lr: optim.Adam(model.parameters(), lr, eps=1e-3), extend=True)


def after(change):
    return lambda model: (change(model), optim.Adam(model.parameters()))[1]


def meddling(model):
    adam = optim.Adam(model.parameters())
    return [adam], [lrs.LambdaLR(adam, lambda epoch: epoch and setattr(model[1], "eps", 0.1) or 1)]


def plateau(model, monitor):
    optimizer = optim.SGD(model.parameters(), 0.1)
    return {"optimizer": optimizer, "lr_scheduler": lrs.ReduceLROnPlateau(optimizer), "monitor": monitor}


@pytest.mark.parametrize(
    ("parameters", "optimizer", "message"),
    [
        ({}, optim.Adam, "must be a function of the model"),
        (RATES, lambda model: optim.Adam(model.parameters()), "The optimizer is your own"),
        ({}, after(lambda model: model[3].bias.data.zero_()), 'changes the model.s "3.bias"'),
        ({}, after(lambda model: model[3].bias.register_hook(abs)), 'changes the model.s "3.bias"'),
        ({}, meddling, 'changes the model.s "1.eps"'),
        ({}, lambda model: None, "must return a torch.optim.Optimizer"),
        ({}, lambda model: optim.LBFGS(model.parameters()), "LBFGS needs a closure"),
        ({}, lambda model: optim.Adam(net().parameters()), "not in the model"),
        ({}, lambda model: plateau(model, "val_los"), 'needs a "monitor" among'),
    ],
)
def test_mistakes_are_refused_before_training(parameters, optimizer, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tune(parameters, optimizer=optimizer)
