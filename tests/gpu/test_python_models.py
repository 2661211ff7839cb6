"""hfta.tune, on code that was written for a CPU and on code that was written for a GPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from sklearn.metrics import accuracy_score
from solo import check_against_solo
from sweeps import X, Y, arrays, assert_same_as_on_cpu, call, counts_of, query, tune, write_sweep
from test_models import CASES as ZOO
from torch import nn

either_way = pytest.mark.parametrize("fuses", [True, False], ids=["fused", "unfused"])


class ReadsOnHost(nn.Module):
    def forward(self, x):
        return x if x.sum().item() < 1e9 else -x


def unless_fused(fuses):
    return nn.Identity() if fuses else ReadsOnHost()


def tune_on_both(build, parameters=None, fuses=True, **options):
    """Gives the GPU's result."""
    tune(build, parameters or {}, "cpu", **options)
    result = tune(build, parameters or {}, "cuda", **options)
    assert {(device, backend != "unfused") for device, backend, _ in arrays()} == {("cuda", fuses)}
    assert_same_as_on_cpu()
    return result


@either_way
@pytest.mark.parametrize("home", ["cpu", "cuda"])
def test_a_frozen_base_stays_where_it_was(fuses, home):
    base = nn.Sequential(nn.Linear(6, 8), nn.Tanh()).requires_grad_(False).to(home)
    before = base[0].weight.clone()

    def build(dropout: float):
        return nn.Sequential(base, unless_fused(fuses), nn.Dropout(dropout), nn.Linear(8, 3))

    result = tune_on_both(build, {"dropout": [0.1, 0.2]}, fuses, validation=(X, Y))
    assert base[0].weight.device.type == home and base[0].weight.equal(before)
    assert F.cross_entropy(result.model(X), Y).item() == pytest.approx(result.leaderboard[0]["value"], abs=1e-5)


def test_simulated_gpu_holds_one_copy_of_a_frozen_base():
    Path("net.py").write_text(
        "from torch import nn\n"
        "base = nn.Sequential(nn.Linear(6, 1024), nn.Linear(1024, 1024), nn.Linear(1024, 4)).requires_grad_(False)\n"
        "def net(dropout: float): return nn.Sequential(base, nn.Dropout(dropout), nn.Linear(4, 3))\n"
    )
    file = write_sweep({"model": "net.py:net", "dropout": {"min": 0.1, "max": 0.5, "step": 0.05}, "epochs": 1})
    counts = counts_of(sys.executable, "-m", "hfta", "run", file, "--device", "cuda", "--db", "gpu.db")
    assert query("SELECT count(*) FROM trials WHERE state = 'COMPLETE'") == [(9,)]
    assert 4 << 20 < counts.most_bytes < 5 << 20
    assert counts.bytes_to_device < 9 << 20  # For the check of the GPU and for the sweep, and not for each capture.


class ForACpu(nn.Module):
    def __init__(self):
        super().__init__()
        self.places, self.layer = nn.Embedding(6, 1), nn.Linear(6, 3)
        self.scales = torch.linspace(0.5, 2, 6)  # Not a buffer, so `.to` would leave it behind.

    def forward(self, x):
        x = x * self.scales + self.places(torch.arange(6)).T
        total = torch.zeros(len(x), 3)
        total += self.layer(x)
        total[:, 0] = total[:, 0] * torch.tensor([0.5])
        return torch.cat([total[:, :2], torch.ones(len(x), 1) * total[:, 2:]], 1)


@either_way
def test_code_for_a_cpu(fuses):
    loss = nn.CrossEntropyLoss(weight=torch.tensor([1.0, 2.0, 5.0]))
    tune_on_both(lambda: nn.Sequential(ForACpu(), unless_fused(fuses)), fuses=fuses, loss=loss)


@either_way
def test_code_for_a_gpu(fuses):
    shift, weights = torch.ones(6, device="cuda"), torch.tensor([1.0, 2.0, 5.0]).cuda()

    class ForAGpu(nn.Linear):
        def forward(self, x):
            return super().forward(x.cuda() + shift * torch.arange(6, device="cuda") / 6)

    tune_on_both(
        lambda: nn.Sequential(ForAGpu(6, 3), unless_fused(fuses)).cuda(),
        fuses=fuses,
        data=(X.cuda(), Y.cuda()),
        loss=lambda output, target: F.cross_entropy(output, target.to("cuda"), weights),
    )


@pytest.mark.parametrize("name", sorted(ZOO.keys() - {"vae"}))  # That one draws noise, which differs between devices.
def test_ordinary_modules_train_as_alone_on_the_cpu(name):
    check_against_solo(*ZOO[name])
    assert arrays("hfta-tune.db") == [("cuda", "cuda", 3)]


class LowRank(nn.Module):
    BASE = nn.Linear(6, 3).requires_grad_(False)

    def __init__(self, size: int):
        super().__init__()
        self.base, self.scale = self.BASE, 4 / size
        self.adapter = nn.Sequential(nn.Dropout(0.1), nn.Linear(6, size, bias=False), nn.Linear(size, 3, bias=False))

    def forward(self, x):
        return self.base(x) + self.scale * self.adapter(x)


def with_units(size: int):
    return nn.Sequential(nn.Linear(6, size), nn.LayerNorm(size), nn.Sigmoid(), nn.Dropout(0.2), nn.Linear(size, 3))


def with_channels(size: int):
    features = nn.Conv1d(1, size, 3), nn.BatchNorm1d(size), nn.GELU(), nn.Dropout1d(0.2), nn.AvgPool1d(2)
    return nn.Sequential(nn.Unflatten(1, (1, 6)), *features, nn.Flatten(), nn.Linear(2 * size, 3))


def with_attention(size: int):
    layer = nn.TransformerEncoderLayer(4 * size, 2, 3 * size, dropout=0.1, activation="gelu", batch_first=True)
    return nn.Sequential(nn.Unflatten(1, (3, 2)), nn.Linear(2, 4 * size), layer, nn.Flatten(), nn.Linear(12 * size, 3))


@pytest.mark.parametrize("build", [LowRank, with_units, with_channels, with_attention])
def test_trials_of_different_sizes_share_an_array(build):
    result = tune_on_both(build, {"size": [3, 6, 4]}, validation=(X, Y))
    assert arrays() == [("cuda", "cuda", 6)]
    file = write_sweep({"model": f"{__file__}:{build.__name__}", "size": [3, 6, 4]})
    command = [sys.executable, "-m", "hfta", "plan", file, "--device", "cuda", "--json"]
    plan = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)})
    assert [array["padded_shapes"] for array in json.loads(plan)["arrays"]] == [3]
    build(result.leaderboard[0]["params"]["size"]).load_state_dict(result.model.state_dict())
    assert F.cross_entropy(result.model(X), Y).item() == pytest.approx(result.leaderboard[0]["value"], abs=1e-5)


def test_noise_that_names_no_device_is_fused():
    class Noisy(nn.Linear):
        def forward(self, x):
            y = super().forward(x)
            return y + 0.1 * torch.randn(y.shape) + torch.empty(y.shape).uniform_() if self.training else y

    tune(lambda: Noisy(6, 3), {}, "cuda")
    assert arrays() == [("cuda", "cuda", 2)]
    assert query("SELECT DISTINCT state FROM trials") == [("COMPLETE",)]


def test_a_metric_from_scikit_learn():
    metrics = {"right": lambda output, target: accuracy_score(target, output.argmax(1).numpy())}
    best = tune_on_both(lambda: nn.Linear(6, 3), metrics=metrics).leaderboard[0]["metrics"]
    assert best["val_right"] == best["val_accuracy"]


def test_class_weights_of_the_sweep():
    file = write_sweep({"model": "net.py:net", "epochs": 2}, data={"path": "table.csv", "class_weights": {"a": 3}})
    Path("net.py").write_text("from torch import nn\ndef net(): return nn.Linear(6, 3)")
    for device, db in ("cpu", "cpu.db"), ("cuda", "gpu.db"):
        assert "slower" not in call("run", file, "--device", device, "--db", db)
    assert_same_as_on_cpu()


@pytest.mark.parametrize("activations", [["Tanh"], ["Tanh", "Sigmoid"]], ids=["whole", "partial"])
def test_a_carried_hidden_state_gets_its_gradient(activations):
    class Carries(nn.Module):
        def __init__(self, activation):
            super().__init__()
            self.inner, self.again, self.outer = nn.Linear(6, 8), nn.Linear(8, 8), nn.Linear(8, 3)
            self.activation = getattr(nn, activation)()
            self.register_buffer("hidden", torch.ones(1, 8))

        def forward(self, x):
            hidden = self.activation(self.inner(x) + self.again(self.hidden))
            if self.training:
                self.hidden = hidden.detach()[:1]
            return self.outer(hidden)

    tune_on_both(Carries, {"activation": activations})
    assert len(arrays()) == 1


def test_the_users_choice_of_tf32_is_neither_used_nor_lost():
    def switches():
        return [one.fp32_precision for one in (torch.backends.cuda.matmul, torch.backends.cudnn.conv)]

    torch.backends.fp32_precision = "tf32"
    try:
        tune(lambda: nn.Linear(6, 3), {}, "cuda", kernels="aten")
        assert switches() == ["tf32", "tf32"]
    finally:
        torch.backends.fp32_precision = "none"
    assert switches() == ["none", "tf32"]
    tune(lambda: nn.Linear(6, 3), {}, "cpu")
    assert_same_as_on_cpu(2e-6)


def test_a_model_may_use_the_older_switches_of_tf32():
    class WithoutCudnn(nn.Linear):
        def forward(self, x):
            with torch.backends.cudnn.flags(enabled=False):  # As around a CTC loss.
                return super().forward(x)

    tune_on_both(lambda: WithoutCudnn(6, 3))
    assert torch.backends.cudnn.allow_tf32


def test_a_backward_pass_that_reads_a_plain_tensor():
    class Hooked(nn.Linear):
        scales = torch.tensor([0.5, 1, 2])

        def forward(self, x):
            y = super().forward(x)
            if y.requires_grad:
                y.register_hook(lambda gradient: gradient * self.scales)
            return y

    tune_on_both(lambda: Hooked(6, 3), fuses=False)


def test_indexing_under_vmap():
    class Picks(nn.Linear):
        def forward(self, x):
            y = super().forward(x)
            return y + torch.vmap(lambda row, place: row[place])(y, (x[:, 0] > 0).long())[:, None].tanh() * y

    tune_on_both(lambda: nn.Sequential(Picks(6, 3), ReadsOnHost()), fuses=False)


def test_unfused_bce_in_half_precision():
    def loss(output, target):
        return F.binary_cross_entropy(output.float().sigmoid(), F.one_hot(target, 3).float())

    for device in "cpu", "cuda":
        tune(lambda: nn.Sequential(nn.Linear(6, 3), ReadsOnHost()), {"precision": "bf16"}, device, loss=loss)
    assert_same_as_on_cpu(2e-2)


def test_a_model_that_amplifies_rounding_does_not_fail_the_check():
    def deep():
        blocks = [(nn.Linear(128, 128), nn.BatchNorm1d(128), nn.ReLU()) for _ in range(24)]
        return nn.Sequential(nn.Linear(6, 128), *(layer for block in blocks for layer in block), nn.Linear(128, 3))

    tune(deep, {"lr": 0.001, "epochs": 1}, "cuda")
    assert arrays() == [("cuda", "cuda", 1)]


def test_an_lstm_does_not_warn(capfd, recwarn):
    class Recurrent(nn.LSTM):
        def forward(self, x):
            return super().forward(x.view(-1, 3, 2))[0][:, -1]

    tune_on_both(lambda: Recurrent(2, 3, batch_first=True))
    assert "RNN module" not in capfd.readouterr().err + "".join(str(one.message) for one in recwarn)


def test_attention_over_more_than_65535_rows_of_all_trials():
    class Attends(nn.Linear):
        def forward(self, x):
            y = super().forward(x).view(-1, 1, 1, 3).expand(-1, 1, 2, 3).repeat(300, 1, 1, 1)
            return F.scaled_dot_product_attention(y, y, y, torch.zeros(len(y), 1, 2, 2))[-len(x) :, 0, 0]

    space = {"lr": [0.01, 0.02, 0.03, 0.04], "batch_size": 64, "epochs": 1}
    tune_on_both(lambda: Attends(6, 3), space)
    assert arrays() == [("cuda", "cuda", 4)]
