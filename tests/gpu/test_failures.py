"""Trials that would trip an assertion on the GPU, and GPUs that do not work."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from sweeps import arrays, assert_same_as_on_cpu, call, query, tune, write_sweep
from test_python_models import either_way, unless_fused
from torch import nn

OTHERS = "trial != 2"


class Breaks(nn.Linear):
    """In its seventh step, `use` gets 0 in most trials and `amount` in one."""

    def __init__(self, use, amount):
        super().__init__(6, 3)
        self.use, self.amount = use, amount
        self.register_buffer("steps", torch.zeros(()))

    def forward(self, x):
        self.steps += self.training
        return self.use(super().forward(x), (self.steps == 7) * self.amount)


def indices(y, fault):
    return fault.long().expand(len(y))


USES = {
    "bce": lambda y, fault: y + F.binary_cross_entropy(y.sigmoid() + (-fault).sqrt(), torch.ones_like(y)),
    "embedding": lambda y, fault: y + F.embedding(indices(y, fault), y[:2], scale_grad_by_freq=True),
    "index": lambda y, fault: y + y[:, indices(y, fault)[:3]],
    "gather": lambda y, fault: y + y.gather(1, indices(y, fault)[:, None]),
    "scatter": lambda y, fault: y.scatter_add(1, indices(y, fault)[:, None], y[:, :1]),
    "one_hot": lambda y, fault: y + F.one_hot(indices(y, fault), 3),
    "nll_loss": lambda y, fault: y + F.nll_loss(y, indices(y, fault)),
}


@either_way
@pytest.mark.parametrize("use", USES)
def test_only_the_trial_with_a_bad_number_or_index_fails(use, fuses):
    def build(amount: float):
        return nn.Sequential(Breaks(USES[use], amount), unless_fused(fuses))

    for device in "cpu", "cuda":
        tune(build, {"lr": 0.05, "amount": [0, -0.0001, 99, -0.0002]}, device)
    assert {device for device, _, _ in arrays()} == {"cuda"}
    assert (max(width for _, _, width in arrays()) == 4) == fuses
    [(trial, failure)] = query("SELECT trial, failure FROM runs WHERE state = 'FAIL'")
    assert trial == 2 and "is given" in failure
    assert_same_as_on_cpu(where=OTHERS)
    assert torch.ones(2, device="cuda").sum().item() == 2


# No guard can know of every assertion.
ASSERTS = """
import torch
from torch import nn

class Net(nn.Linear):
    def __init__(self, limit: float):
        super().__init__(6, 3)
        self.limit = limit
        self.register_buffer("steps", torch.zeros(()))

    def forward(self, x):
        self.steps += self.training
        y = super().forward(x)
        places = (self.steps > self.limit).long().mul(99).expand(len(y), 1, 3)
        return y + nn.functional.max_unpool1d(y[:, None], places, 1)[:, 0]
"""
SPACE = {"optimizer": "sgd", "lr": 0.05, "batch_size": 16, "epochs": 3, "limit": [100, 101, 7, 102]}


def test_after_an_assertion_the_command_goes_on_in_a_worker():
    Path("net.py").write_text(ASSERTS)
    file = write_sweep(SPACE | {"model": "net.py:Net"})
    call("run", file, "--device", "cpu", "--db", "cpu.db")
    said = call("run", file, "--db", "gpu.db")
    assert "goes on in a worker" in said
    assert {device for device, _, _ in arrays()} == {"cuda"}
    assert query("SELECT trial FROM trials WHERE state != 'COMPLETE'") == [(2,)]
    assert_same_as_on_cpu(where=OTHERS)


def test_after_an_assertion_tune_goes_on_on_the_cpu():
    script = f"""{ASSERTS}
from sweeps import tune
base = nn.Linear(6, 6).requires_grad_(False)
for device in "cpu", "cuda":
    tune(lambda limit: nn.Sequential(base, Net(limit)), {SPACE}, device).model(torch.ones(1, 6))
"""
    script = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n{script}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0 and "goes on on the CPU" in done.stderr, done.stderr
    assert query("SELECT trial FROM trials WHERE state != 'COMPLETE'") == [(2,)]
    assert_same_as_on_cpu(where=OTHERS)


@pytest.mark.parametrize("fault, cause", [("graphs", "differs from the CPU's"), ("kernels", "no kernel image")])
def test_simulated_gpu_that_is_faulty_trains_nothing(fault, cause):
    file, planted = write_sweep({"lr": [0.01, 0.02], "epochs": 2}), {"HFTA_SIMULATED_GPU_FAULT": fault}
    said = call("run", file, "--device", "cuda", "--db", "gpu.db", status=2, **planted)
    assert cause in said and "--device cpu" in said
    assert not list(Path().glob("gpu.db*"))

    assert cause in call("run", file, "--device", "all", "--db", "workers.db", status=1, **planted)
    assert query("SELECT * FROM metrics", "workers.db") == []

    said = call("run", file, "--db", "gpu.db", **planted)
    assert cause in said and "trains on the CPU" in said
    assert {device for device, _, _ in arrays()} == {"cpu"}
    assert query("SELECT DISTINCT state FROM trials") == [("COMPLETE",)]


def test_simulated_gpu_that_is_faulty_is_found_out_though_the_model_draws():
    Path("net.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def __init__(self): super().__init__(6, 3)\n"
        "    def forward(self, x): return super().forward(x + torch.randn_like(x))\n"
    )
    file = write_sweep({"model": "net.py:Net", "epochs": 1})
    assert "differs" in call("run", file, "--device", "cuda", status=2, HFTA_SIMULATED_GPU_FAULT="graphs")


def test_a_worker_says_why_it_trains_unfused():
    # The coordinator plans on the CPU, where this fuses.
    Path("net.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def __init__(self): super().__init__(6, 3)\n"
        "    def forward(self, x): return super().forward(x) * (x.is_cpu or x.sum().item() < 1e9)\n"
    )
    said = call("run", write_sweep({"model": "net.py:Net", "lr": [0.01, 0.02], "epochs": 1}), "--device", "all")
    assert "train unfused" in said and "`item`" in said
