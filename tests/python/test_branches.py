"""Models that read values on the host fuse along the branches that were recorded, and are right on any other."""

import pytest
import torch
import torch.nn.functional as F
from recipes import TRAINING, VALIDATION, check, classify, kill_and_go_on, net, plain_loop, tune, validate
from solo import backends
from torch import nn, optim
from torch.utils.data import DataLoader, TensorDataset

RATES = {"lr": [0.003, 0.01, 0.03, 0.06]}
_x = TRAINING.tensors[0].clone()
_x[20, 0] = 7  # In a batch that is no example.
SPIKED = TensorDataset(_x, TRAINING.tensors[1])


def loaders():
    return DataLoader(SPIKED, 8), DataLoader(VALIDATION, 8)


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.net, self.rare = nn.BatchNorm1d(6), net(), nn.Linear(3, 3)


class OnTheBatch(Branching):
    def forward(self, x):
        scores = self.net(self.norm(x))
        return self.rare(scores) if (x > 6).any() else scores


class OnEitherOfTwo(Branching):
    def forward(self, x):
        return self.net(x) * (2 if (x.sum() > 0).item() else 1)


class OnACount(Branching):
    def forward(self, x):
        return self.net(x) / (1 + int((x > 6).sum()))


class OnEquality(Branching):
    def forward(self, x):
        is_small = torch.equal(x, x.clamp(max=6)) and torch.allclose(x, x.clamp(min=-6))
        return self.net(x) if is_small else self.rare(self.net(x))


class OnItsWeights(Branching):
    """The trials take the other branch at different steps, and one never does."""

    def forward(self, x):
        scores = self.net(self.norm(x))
        return self.rare(scores) if self.norm.weight.sub(1).abs().max() > 0.25 else scores


class Remembering(Branching):
    def __init__(self):
        super().__init__()
        self.scale = 1.0

    def forward(self, x):
        if (x > 6).any():
            self.scale *= 0.8
        return self.net(x) * self.scale


class Asserting(Branching):
    def forward(self, x):
        scores = self.net(x)
        assert scores.isfinite().all()
        return scores


class CheckingAnIndex(Branching):
    def forward(self, x):
        row = (x.max() * self.norm.weight.detach().mean()).long()
        return self.net(x) * (self.rare.weight[0][row.view(1)] + 1 if row < 3 else 1)


class Selecting(Branching):
    def forward(self, x):
        is_usual = x[:, 0] < 6
        return x.new_zeros(len(x), 3).index_copy(0, is_usual.nonzero()[:, 0], self.net(x[is_usual]))


class RewritingABuffer(Branching):
    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.ones(3))

    def forward(self, x):
        if (x > 6).any():
            self.scale.mul_(0.8)
        return self.net(x) * self.scale


class Catching(Branching):
    def forward(self, x):
        try:
            return self.net(x) * torch.linalg.cholesky((6 - x.max()).view(1, 1) * self.rare.bias[0].exp()).tanh()
        except RuntimeError:
            return self.net(x)


class FreezingANorm(Branching):
    def forward(self, x):
        self.norm.eval()
        return self.net(self.norm(x))


def run(build, **options):
    train, validation = loaders()
    return tune(RATES, build=build, data=train, validation=validation, **options)


def alone(build, step=classify):
    return lambda params: plain_loop(
        build, lambda model: ([optim.Adam(model.parameters(), params["lr"])], []), data=loaders, step=step
    )


@pytest.mark.parametrize("kernels", ["lanes", "aten"])
@pytest.mark.parametrize(
    "build",
    [
        OnTheBatch,
        OnEitherOfTwo,
        OnACount,
        OnEquality,
        OnItsWeights,
        Remembering,
        Asserting,
        CheckingAnIndex,
        Selecting,
        RewritingABuffer,
        Catching,
        FreezingANorm,
    ],
)
def test_every_branch_gives_the_numbers_of_the_plain_loop(build, kernels):
    check(run(build, kernels=kernels, width=4), alone(build))


@pytest.mark.parametrize("build", [OnItsWeights, Remembering, RewritingABuffer])
def test_a_kill_changes_no_bit(build):
    result = kill_and_go_on(lambda **options: run(build, kernels="lanes", width=4, **options))
    assert result.curves == run(build, kernels="lanes", width=4, db="whole.db").curves


def test_a_trial_that_fails_its_assert_fails_alone():
    def step(model, batch):
        loss = F.cross_entropy(model(batch[0]), batch[1])
        assert loss < 50, "it blew up"
        return loss

    result = tune({"lr": [0.01, 0.03, 1000.0]}, {}, step=step)
    assert [trial["state"] for trial in result.leaderboard] == ["COMPLETE", "COMPLETE", "FAIL"]
    assert "it blew up" in result.leaderboard[2]["reason"]


def test_layer_drop_has_the_draws_of_the_module():
    class Dropping(Branching):
        def forward(self, x):
            scores = self.net(x)
            return scores if self.training and torch.rand([]) < 0.2 else self.rare(scores)

    class Unfused(Dropping):
        def forward(self, x):
            x.tolist()
            return super().forward(x)

    fused = run(Dropping, width=4).curves
    assert "unfused" not in backends()
    for number, curves in run(Unfused, db="unfused.db").curves.items():
        assert fused[number]["val_loss"] == pytest.approx(curves["val_loss"], rel=2e-4)


@pytest.mark.parametrize("read", [lambda x: x.mean().item(), lambda x: int((x * 1000).sum())])
def test_a_value_that_hardly_repeats_is_not_fused(read):
    def step(model, batch):
        return classify(model, batch) * (1 + read(batch[0]) % 2)

    result = tune(RATES, data=TRAINING, validation=VALIDATION, step=step)
    assert set(backends()) == {"unfused"} and result.leaderboard[0]["state"] == "COMPLETE"


@pytest.mark.parametrize(
    ("is_due", "fuses"), [(lambda x: (x > 6).any(), True), (lambda x: len(x) == 4, False), (lambda x: True, False)]
)
def test_a_switch_of_mode_lasts_to_the_end_of_its_epoch(is_due, fuses):
    class Switching(Branching):
        def forward(self, x):
            scores = self.net(self.norm(x))
            if is_due(x):
                self.norm.eval()
            return scores

    result = run(Switching, settings={}, width=4)
    assert ("unfused" not in backends()) == fuses
    for trial in result.leaderboard:
        torch.manual_seed(0)
        model, (train, validation) = Switching(), loaders()
        optimizer = optim.Adam(model.parameters(), trial["params"]["lr"])
        for _ in range(trial["epochs"]):
            model.train()
            for batch in train:
                optimizer.zero_grad()
                classify(model, batch).backward()
                optimizer.step()
        assert trial["value"] == pytest.approx(validate(model, validation), rel=2e-4)
