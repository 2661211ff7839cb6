"""Models, data and spaces that work in plain PyTorch work here."""

import random
from collections import OrderedDict

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torch.nn.utils.prune
from plain import HELD_OUT, ROWS, RUNGS, TRAINING, VALIDATION, always_alike, train_alone, tune
from torch import nn
from torch.utils.data import Dataset


class Spectral(nn.Linear):
    def __init__(self):
        super().__init__(5, 4)
        self.filter = nn.Parameter(torch.randn(3, dtype=torch.complex64))
        self.register_buffer("turn", torch.tensor([1, 1j, -1]))

    def forward(self, x):
        return super().forward(torch.fft.irfft(torch.fft.rfft(x) * self.filter * self.turn, 5))


class Precise(nn.Linear):
    def __init__(self):
        super().__init__(5, 4)
        self.gain = nn.Parameter(torch.ones(4, dtype=torch.double))

    def forward(self, x):
        return (super().forward(x) * self.gain).float()


def pruned():
    return torch.nn.utils.prune.l1_unstructured(nn.Linear(5, 4), "weight", 0.5)


def normalised():
    return nn.utils.weight_norm(nn.Linear(5, 4))


@pytest.mark.filterwarnings("ignore:.*weight_norm. is deprecated")
@pytest.mark.parametrize("make", [Spectral, Precise, pruned, normalised])
def test_a_model_that_was_made_before_trains_as_alone(make):
    model = make()
    result = tune(lambda: model, settings=RUNGS)
    alone = train_alone(model)
    assert result.leaderboard[0]["value"] == pytest.approx(alone, rel=1e-4)
    assert F.cross_entropy(result.model(HELD_OUT), VALIDATION[1]).item() == pytest.approx(alone, rel=1e-4)


def test_an_autograd_function_under_vmap():
    class Double(torch.autograd.Function):
        generate_vmap_rule = True
        forward = staticmethod(lambda x: 2 * x)
        setup_context = staticmethod(lambda context, inputs, output: None)
        backward = staticmethod(lambda context, gradient: 2 * gradient)

    class Net(nn.Linear):
        def forward(self, x):
            return torch.vmap(Double.apply)(super().forward(x))

    build = always_alike(lambda: Net(5, 4))
    assert tune(build).leaderboard[0]["value"] == pytest.approx(train_alone(build()), rel=1e-5)


def test_a_dict_that_makes_an_object_at_each_lookup():
    class Makers(OrderedDict):
        def __getitem__(self, key):
            return super().__getitem__(key)()

    activations = Makers(tanh=nn.Tanh)
    build = always_alike(lambda: nn.Sequential(nn.Linear(5, 4), activations["tanh"]))
    assert tune(build).leaderboard[0]["value"] == pytest.approx(train_alone(build()), rel=1e-5)
    assert isinstance(activations["tanh"], nn.Tanh)


def test_a_compiled_module():
    found = tune(always_alike(lambda: torch.compile(nn.Linear(5, 4)))).leaderboard[0]["value"]
    assert found == pytest.approx(train_alone(always_alike(lambda: nn.Linear(5, 4))()), rel=1e-5)


@pytest.mark.parametrize("size", [48, 20])
def test_a_model_that_takes_only_whole_batches(size):
    class Fixed(nn.Linear):
        def forward(self, x):
            return super().forward(x.view(size, 5))

    fixed = tune(always_alike(lambda: Fixed(5, 4)), {"batch_size": size}, db="fixed.db")
    free = tune(always_alike(lambda: nn.Linear(5, 4)), {"batch_size": size})
    assert fixed.leaderboard[0]["metrics"] == pytest.approx(free.leaderboard[0]["metrics"], rel=1e-5)


def test_a_loss_that_needs_many_rows():
    def hardest(output, target):
        return F.cross_entropy(output, target, reduction="none").topk(20).values.mean()

    build = always_alike(lambda: nn.Linear(5, 4))
    found = tune(build, loss=hardest).leaderboard[0]["value"]
    assert found == pytest.approx(train_alone(build(), loss=hardest), rel=1e-5)


def with_underscores(encoder_width, decoder_width):
    return nn.Sequential(
        nn.Linear(5, encoder_width), nn.Linear(encoder_width, decoder_width), nn.Linear(decoder_width, 4)
    )


def with_groups(encoder, decoder):
    return with_underscores(encoder["width"], decoder["width"])


def with_any(**groups):
    return with_groups(**groups)


@pytest.mark.parametrize("build", [with_underscores, with_groups, with_any])
def test_two_names_that_end_alike(build):
    model = tune(build, {"encoder.width": 7, "decoder.width": 3, "epochs": 1}).model
    assert model[1].weight.shape == (3, 7)


def test_zero_to_one_is_never_two_values_unasked():
    space, settings = {"share": {"min": 0, "max": 1}, "epochs": 1}, {"method": "random", "run_cap": 5}
    with pytest.raises(ValueError, match="share would be only 0 or 1"):
        tune(lambda share: nn.Linear(5, 4), space, settings)
    trials = tune(lambda share=0.5: nn.Linear(5, 4), space, settings).leaderboard
    assert len({trial["params"]["share"] for trial in trials}) == 5


def test_whole_amounts_never_become_classes_unasked():
    def run(**settings):
        prices = (ROWS[:, 0] * 300 + 2000).long()
        return tune(lambda outputs: nn.Linear(5, outputs), {"lr": 0.01}, settings, (ROWS, prices), (ROWS, prices))

    with pytest.raises(ValueError, match="may be classes or amounts"):
        run()
    assert run(data={"task": "regression"}).model.out_features == 1


class Noisy(Dataset):
    def __init__(self, draw):
        self.draw = draw

    def __len__(self):
        return 6

    def __getitem__(self, row):
        return torch.eye(6)[row], torch.tensor([1.0 if self.draw() < 0.5 else -1.0])


class LikeCythons:
    __module__ = property(lambda self: "numpy")

    def __call__(self):
        return random.random()


@pytest.mark.parametrize(
    "draw", [random.random, np.random.rand, np.random.default_rng().random, lambda: torch.rand(()), LikeCythons()]
)
def test_a_dataset_is_read_afresh_with_draws_that_repeat(draw):
    def weights(settings, db):
        zeros = torch.eye(6), torch.zeros(6, 1)
        build = always_alike(lambda: nn.Linear(6, 1, bias=False))
        return tune(build, {"lr": 0.06, "epochs": 256}, settings, Noisy(draw), zeros, db=db).model.weight

    straight = weights({}, "straight.db")
    assert straight.abs().mean() < 0.3  # Labels that stayed would take each weight to 1 or -1.
    assert torch.equal(straight, weights(RUNGS, "rungs.db"))


def test_a_dataset_that_never_changes_is_not_read_again():
    class Counted(Dataset):
        reads = 0

        def __len__(self):
            return 48

        def __getitem__(self, row):
            self.reads += 1
            return ROWS[row], TRAINING[1][row]

    tune(lambda: nn.Linear(5, 4), data=(data := Counted()))
    assert data.reads == 2 * 48


def test_one_huge_trial_fails_alone():
    def build(hidden):
        return nn.Sequential(nn.Linear(5, hidden), nn.Linear(hidden, 4))

    result = tune(build, {"hidden": [200_000_000, 8], "epochs": 1}, memory="3GiB")
    assert [trial["state"] for trial in result.leaderboard] == ["COMPLETE", "FAIL"]
    assert "out of memory" in result.leaderboard[1]["reason"]
    assert torch.empty(1 << 30).numel()  # The limit is gone.
    with pytest.raises(ValueError, match="memory must be"):
        tune(build, {"hidden": 8}, memory="lots")
