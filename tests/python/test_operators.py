"""Code that no graph could hold as it is written: it fuses all the same, and trains as it would alone."""

import pytest
import torch
import torch.nn.functional as F
import zoo
from solo import backends, check_against_solo
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import hfta


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return -ctx.factor * gradient, None


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, slope):
        y = x * (slope * x).sigmoid()
        ctx.save_for_backward(x, slope, y)
        return y

    @staticmethod
    def backward(ctx, gradient):
        x, slope, y = ctx.saved_tensors
        gate = (slope * x).sigmoid()
        return gradient * (slope * y + gate * (1 - slope * y)), gradient * y * x * (1 - gate)


class Clip(torch.autograd.Function):
    """Only the last batch of an epoch has gradients so large."""

    @staticmethod
    def forward(ctx, x):
        return x.clone(), x.sign()

    @staticmethod
    def backward(ctx, gradient, of_sign):
        return gradient.clamp(-0.125, 0.125) + of_sign


class Net(zoo.Mlp):
    def __init__(self, factor=1.0):
        super().__init__()
        self.factor, self.slope = factor, nn.Parameter(torch.ones(9))


class Reversing(Net):
    def forward(self, x):
        hidden = self.fc1(x)
        return self.fc2(Reverse.apply(hidden, self.factor).relu() + hidden)


class Saving(Net):
    def forward(self, x):
        return self.fc2(Swish.apply(Swish.apply(self.fc1(x), self.slope), self.slope))


class Clipping(Net):
    def forward(self, x):
        scores, signs = Clip.apply(super().forward(x))
        return scores + 0.1 * signs


class Physical(Net):
    """It has a first and a second derivative, in validation too."""

    @torch.enable_grad()
    def forward(self, x):
        x = x.detach().requires_grad_()
        scores = self.fc2(self.fc1(x).tanh())
        (slope,) = torch.autograd.grad(scores, x, torch.ones_like(scores), create_graph=True)
        (bend,) = torch.autograd.grad(slope[:, 0].sum(), [x], create_graph=True)
        return scores + self.factor * (slope[:, :3] + bend[:, 3:])


class Collocating(Net):
    """Its points are constants."""

    @torch.enable_grad()
    def forward(self, x):
        points = torch.linspace(0, 1, 24).view(4, 6).requires_grad_()
        (slope,) = torch.autograd.grad(self.fc1(points).sin().sum(), points, create_graph=True)
        return super().forward(x) * (1 + slope.square().mean())


class InPlace(Net):
    def forward(self, x):
        hidden = F.dropout(self.fc1(x), 0.3, self.training, inplace=True)
        return self.fc2(torch.cat([hidden[:, :0].clone().relu_(), hidden], 1))


class DroppingPaths(Net):
    def forward(self, x):
        scores = super().forward(x)
        return (
            scores + scores.new_empty(len(x), 1).bernoulli_(1 / (1 + self.factor)) * scores if self.training else scores
        )


class Cumulative(Net):
    def __init__(self, factor):
        super().__init__(factor)
        self.norm = nn.BatchNorm1d(9, momentum=None)

    def forward(self, x):
        return self.fc2(self.norm(self.fc1(x).tanh()))


class OnAGraph(Net):
    def __init__(self, factor):
        super().__init__(factor)
        self.links = (torch.eye(9).roll(1, 0) + 0.5 * torch.eye(9).roll(3, 0)).to_sparse()

    def forward(self, x):
        return self.fc2((self.links @ torch.sparse.mm(self.links, self.fc1(x).T)).T)


class WithASparseBuffer(Net):
    def __init__(self, factor):
        super().__init__(factor)
        self.register_buffer("links", torch.eye(9).roll(2, 0).to_sparse())

    def forward(self, x):
        return self.fc2(torch.mm(self.links, self.fc1(x).T).T)


class Normed(Net):
    def __init__(self, factor):
        super().__init__(factor)
        nn.utils.parametrizations.weight_norm(self.fc1)


class WithBuffers(Net):
    """One is the same for every seed, and one is not."""

    def __init__(self, factor):
        super().__init__(factor)
        self.register_buffer("order", torch.arange(9).flip(0))
        self.register_buffer("mixing", torch.randn(6, 6))

    def forward(self, x):
        return self.fc2(self.fc1(x @ self.mixing)[:, self.order].tanh())


class Cells(Net):
    def __init__(self, factor):
        super().__init__(factor)
        self.lstm, self.gru, self.projected = nn.LSTMCell(3, 9), nn.GRUCell(9, 9), nn.LSTM(3, 12, proj_size=9)

    def forward(self, x):
        hidden, _ = self.lstm(x[:, 3:], self.lstm(x[:, :3]))
        return self.fc2(self.gru(hidden, self.projected(x.view(-1, 2, 3).transpose(0, 1))[0][-1]))


CASES = [Reversing, Saving, Clipping, Physical, Collocating, InPlace, DroppingPaths, Cumulative, OnAGraph]
CASES += [WithASparseBuffer, Normed, WithBuffers, Cells]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize("build", CASES)
def test_it_fuses_and_matches_solo(build, dtype, capsys):
    torch.set_default_dtype(dtype)
    check_against_solo(build, zoo.table, F.cross_entropy, {"factor": {"min": 0.2, "max": 0.9}})
    assert "unfused" not in backends() and "trial by trial" not in capsys.readouterr().err


class Packed(nn.Module):
    def __init__(self, kind="LSTM", total_length=None):
        super().__init__()
        self.total_length, self.words = total_length, nn.Embedding(zoo.TOKENS, 4)
        self.layers, self.head = getattr(nn, kind)(4, 5, 2, batch_first=True, bidirectional=True), nn.Linear(10, 3)

    def forward(self, words, lengths):
        rows = self.words(words).masked_fill((torch.arange(5) >= lengths[:, None]).unsqueeze(2), torch.nan)
        packed = pack_padded_sequence(rows, lengths.cpu(), batch_first=True, enforce_sorted=False)
        outputs, last = self.layers(packed)
        padded, counts = pad_packed_sequence(outputs, True, 0.5, self.total_length)
        last = last[0] + last[1] if isinstance(last, tuple) else last
        return self.head(padded.mean(1) / counts.to(padded)[:, None] + torch.cat([last[0], last[-1]], 1))


def ragged(rows):
    """Most batches have a row of the whole length."""
    lengths = torch.randint(1, 8, (rows,)).clamp(max=5)
    return torch.randint(zoo.TOKENS, (rows, 5)), lengths, torch.randint(3, (rows,))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize(
    "more", [{"kind": "LSTM"}, {"kind": "GRU", "total_length": 7}, {"kind": "RNN", "total_length": 5}]
)
def test_packed_sequences_fuse(more, dtype, capsys):
    torch.set_default_dtype(dtype)
    check_against_solo(Packed, ragged, F.cross_entropy, more)
    assert "unfused" not in backends() and "note" not in capsys.readouterr().err


def test_packed_sequences_fuse_with_dropout_between_layers():
    def build(reads: bool):
        model = Packed()
        model.layers.dropout = 0.4
        if reads:
            model.words.register_forward_hook(lambda part, words, rows: rows.tolist() and None)
        return model

    sweep = {"method": "grid", "parameters": {"reads": [False, True], "lr": 0.02, "batch_size": 8, "epochs": 2}}
    curves = hfta.tune(build, sweep, ragged(40)).curves
    assert len(set(backends()) - {"unfused"}) == 1
    assert curves[0]["val_loss"] == pytest.approx(curves[1]["val_loss"], rel=2e-4)


def test_code_that_reads_packed_data_is_not_fused(capsys):
    class Reading(Packed):
        def forward(self, words, lengths):
            packed = pack_padded_sequence(self.words(words), lengths, batch_first=True, enforce_sorted=False)
            return super().forward(words, lengths) * packed.data.mean()

    check_against_solo(Reading, ragged, F.cross_entropy)
    assert set(backends()) == {"unfused"} and "reads the data of a packed sequence (`mean`)" in capsys.readouterr().err


DRAWS = {  # Each with its mean and its deviation.
    "rand": (lambda x: torch.rand(x.shape), 0.5, 12**-0.5),
    "randn_like": (torch.randn_like, 0, 1),
    "uniform_": (lambda x: torch.empty_like(x).uniform_(-1, 3), 1, 4 * 12**-0.5),
    "normal_": (lambda x: torch.empty_like(x).normal_(2, 3), 2, 3),
    "normal": (lambda x: torch.normal(x * 0 + 1, x * 0 + 2), 1, 2),
    "randperm": (lambda x: torch.cat([torch.randperm(4000) for _ in range(5)]) / 4000, 0.5, 12**-0.5),
    "exponential_": (lambda x: torch.empty_like(x).exponential_(2), 0.5, 0.5),
    "bernoulli": (lambda x: torch.bernoulli(x * 0 + 0.2), 0.2, 0.4),
    "randint": (lambda x: torch.randint(2, 5, x.shape).float(), 3, (2 / 3) ** 0.5),
}


@pytest.mark.parametrize("name", DRAWS)
def test_fused_draws_have_their_distribution(name):
    draw, mean, deviation = DRAWS[name]

    class Drawing(nn.Linear):
        def __init__(self):
            super().__init__(6, 3)
            self.register_buffer("drawn", torch.zeros(2, 20_000))

        def forward(self, x):
            if self.training:
                self.drawn.copy_(torch.stack([draw(self.drawn[0]), draw(self.drawn[0])]))
            return super().forward(x)

    sweep = {"method": "grid", "parameters": {"seed": [1, 2], "epochs": 1}}
    result = hfta.tune(Drawing, sweep, zoo.table(20), width=2, kernels="lanes")
    drawn = torch.cat([result.model_of(number).drawn for number in (0, 1)])
    assert backends() == ["lanes"]
    assert (drawn.mean().item(), drawn.std().item()) == pytest.approx((mean, deviation), abs=0.02 * deviation)
    assert (drawn.corrcoef() - torch.eye(4)).abs().max() < 0.03


def test_a_chance_above_one_gives_no_score():
    class Drawing(zoo.Mlp):
        def forward(self, x):
            return super().forward(x * torch.bernoulli(x * 0 + 1.5) if self.training and x.size(0) == 8 else x)

    with pytest.raises(RuntimeError, match="diverged"):
        hfta.tune(Drawing, {"method": "grid", "parameters": {"batch_size": 8, "epochs": 1}}, zoo.table(40))
