"""Models in Python, on worker processes."""

import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
from test_command import command

import hfta

# It reads a number on the host, so it trains through its own code, and in a worker that code may end the process.
KILLER = """
import os
from torch import nn

class Net(nn.Linear):
    def __init__(self, inputs, outputs, kills: int):
        super().__init__(inputs, outputs)
        self.kills = kills

    def forward(self, x):
        if x.sum().item() < 1e9 and self.kills and b"--as-worker" in open("/proc/self/cmdline", "rb").read():
            os._exit(7)
        return super().forward(x)
"""
SCRIPT = """
import torch, hfta

SCALE = 2

class Net(torch.nn.Sequential):
    def __init__(self, dropout: float):
        super().__init__(torch.nn.Dropout(dropout), torch.nn.Linear(3, 2))

    def forward(self, x):
        return SCALE * super().forward(x)

sweep = {"method": "grid", "parameters": {"dropout": [0.1, 0.2], "lr": [0.01, 0.1], "epochs": 2}}
x = torch.randn(60, 3)  # Only the coordinator has these.
data = x, (x[:, 0] > 0).long()
for options in {}, {"workers": 1}:
    metrics = {"largest": lambda output, target: output.amax(1)}
    result = hfta.tune(Net, sweep, data, metrics=metrics, db=f"{len(options)}.db", **options)
    print(result.leaderboard, result.model[1].weight.tolist())
"""


def test_a_trial_that_kills_its_workers_fails_alone() -> None:
    Path("table.csv").write_text("a,kind\n" + "".join(f"{a / 7},{'xy'[a > 20]}\n" for a in range(40)))
    Path("net.py").write_text(KILLER)
    Path("sweep.yaml").write_text(
        "method: grid\ndata: table.csv\nparameters: {model: 'net.py:Net', kills: [0, 1], epochs: 2}"
    )
    command("run", "sweep.yaml", "--workers", "1")
    good, bad = json.loads(command("leaderboard", "--json"))
    assert (good["state"], good["params"]["kills"]) == ("COMPLETE", 0)
    assert (bad["state"], bad["reason"]) == ("FAIL", "a worker ended with status 7")


def run_python(code: str) -> subprocess.CompletedProcess[str]:
    """As a notebook runs it: in a `__main__` that has no file."""
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_code_that_workers_cannot_import_gives_the_same_with_them() -> None:
    done = run_python(SCRIPT)
    assert done.returncode == 0 and "warning" not in done.stderr.lower(), done.stderr
    alone, spread = done.stdout.splitlines()
    assert alone == spread and "val_largest" in alone


def test_a_module_that_tunes_when_it_is_imported_is_told_so() -> None:
    Path("script.py").write_text(SCRIPT)
    assert "Put that call under `if __name__" in run_python("import script").stderr


def test_what_cannot_be_pickled_is_refused_before_anything_is_written() -> None:
    sweep, lock = {"method": "grid", "parameters": {"epochs": 1}}, threading.Lock()

    def net() -> torch.nn.Module:
        with lock:
            return torch.nn.Linear(2, 2)

    with pytest.raises(ValueError, match="cannot be sent to workers.*lock"):
        hfta.tune(net, sweep, torch.randn(9, 2), workers=2)
    assert not Path("hfta-tune.db").exists()
