"""Models in Python, on worker processes."""

import json
import subprocess
import sys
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
import sys, torch, hfta

def net(dropout: float):
    return torch.nn.Sequential(torch.nn.Dropout(dropout), torch.nn.Linear(3, 2))

def largest(output, target):
    return output.amax(1)

def tune(**options):
    sweep = {"method": "grid", "parameters": {"dropout": [0.1, 0.2], "lr": [0.01, 0.1], "epochs": 2}}
    x = torch.randn(60, 3)  # Only the coordinator has these.
    data = x, (x[:, 0] > 0).long()
    for one in {}, options:
        result = hfta.tune(net, sweep, data, metrics={"largest": largest}, db=f"{len(one)}.db", **one)
        print(result.leaderboard, result.model[1].weight.tolist())

if __name__ == "__main__" or "unguarded" in sys.argv:
    tune(workers=1)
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


def run_script(*words: str) -> subprocess.CompletedProcess[str]:
    Path("script.py").write_text(SCRIPT)
    return subprocess.run([sys.executable, *words], capture_output=True, text=True)


def test_a_script_gives_the_same_with_workers() -> None:
    done = run_script("script.py")
    assert done.returncode == 0 and "warning" not in done.stderr.lower(), done.stderr
    alone, spread = done.stdout.splitlines()
    assert alone == spread and "val_largest" in alone


def test_a_script_with_no_guard_is_told_so() -> None:
    assert "Put that call under `if __name__" in run_script("script.py", "unguarded").stderr


def test_what_workers_cannot_import_is_refused_before_anything_is_written(monkeypatch: pytest.MonkeyPatch) -> None:
    sweep, data = {"method": "grid", "parameters": {"epochs": 1}}, torch.randn(9, 2)
    with pytest.raises(ValueError, match="workers cannot import the model.*top level"):
        hfta.tune(lambda: torch.nn.Linear(2, 2), sweep, data, workers=2)

    notebook = type(sys)("__main__")
    exec("import torch\ndef net(): return torch.nn.Linear(2, 2)", vars(notebook))
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    with pytest.raises(ValueError, match="from a notebook"):
        hfta.tune(notebook.net, sweep, data, workers=2)
    assert not Path("hfta-tune.db").exists()
