"""`model: net.py:Net`, the package as a whole, and the README."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

import pytest
import torch
from solo import backends

import hfta

NET = """
from pathlib import Path
import torch.nn.functional as F
from torch import nn
from neighbour import ACTIVATION

Path("was_run").touch()

class Net(nn.Module):
    def __init__(self, inputs, outputs, hidden=8, dropout=0.0):
        super().__init__()
        self.hidden0, self.output = nn.Linear(inputs, hidden), nn.Linear(hidden, outputs)
        self.drop = nn.Dropout(dropout)

    def forward(self, x):
        return self.output(self.drop(getattr(F, ACTIVATION)(self.hidden0(x.flatten(1)))))
"""
SWEEP = """
method: random
run_cap: 5
data: table.csv
parameters: {{dropout: {{min: 0, max: 0.5}}, lr: {{min: 0, max: 0.1}}, label_smoothing: 0.1, epochs: 2, {}}}
"""


def command(*words: str, status: int = 0) -> str:
    """The program must find the package by itself."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run([os.environ["HFTA_TUNE"], *words], capture_output=True, text=True, env=environment)
    assert done.returncode == status, done.stderr
    return done.stdout if status == 0 else done.stderr


def scores(*words: str) -> Any:
    return [(trial["number"], trial["metrics"]) for trial in json.loads(command("leaderboard", "--json", *words))]


@pytest.fixture
def project() -> Path:
    folder = Path("project")
    folder.mkdir()
    rows = "".join(f"{a:.3f},{b:.3f},{'xy'[a > b]}\n" for a, b in torch.randn(90, 2).tolist())
    (folder / "table.csv").write_text("a,b,kind\n" + rows)
    (folder / "net.py").write_text(NET)
    (folder / "neighbour.py").write_text("ACTIVATION = 'relu'\n")
    (folder / "own.yaml").write_text(SWEEP.format("model: 'net.py:Net', hidden: 8"))
    (folder / "built-in.yaml").write_text(SWEEP.format("model: mlp, width: 8, depth: 1"))
    return folder


def test_a_model_in_python_gives_the_bits_of_the_same_in_cpp(project: Path) -> None:
    command("run", "project/built-in.yaml", "--db", "built-in.db", "--kernels", "lanes")
    command("run", "project/own.yaml", "--db", "project/own.db", "--set", "run_cap=2", "--kernels", "lanes")
    project.rename("moved")
    command("resume", "--db", "moved/own.db", "--set", "run_cap=5")

    Path("was_run").unlink()
    assert scores("--db", "moved/own.db") == scores("--db", "built-in.db")
    assert set(backends("moved/own.db")) == {"lanes"}
    command("export", "--db", "moved/own.db", "--output", "best.safetensors")
    assert b"hidden0.weight" in Path("best.safetensors").read_bytes()
    assert not Path("was_run").exists()

    Path("moved/neighbour.py").write_text("ACTIVATION = 'softplus'\n")
    assert "Undo the change to the code" in command("resume", "--db", "moved/own.db", status=2)
    complaint = command("predict", "moved/table.csv", "--db", "moved/own.db", status=2)
    assert "moved/net.py, which the database names" in complaint and "Put back the code" in complaint


def test_mistakes_in_naming_a_model(project: Path) -> None:
    def plan(model: str) -> str:
        return command("plan", "project/own.yaml", "--set", f"model={model}", status=2)

    assert "there is no file net.py" in plan("net.py:Net")
    assert "Write it like net.py:Net" in plan("net.py")
    assert "its sweep's only one" in plan("[mlp, 'net.py:Net']")
    assert "has no attribute 'Nett'" in plan("project/net.py:Nett")


def test_the_program_reads_what_the_function_stored() -> None:
    result = hfta.tune(
        lambda: torch.nn.Linear(2, 2), {"method": "grid", "parameters": {"epochs": 1}}, torch.randn(9, 2)
    )
    assert json.loads(command("leaderboard", "--json")) == result.leaderboard
    command("export")
    assert Path("lambda-trial0.safetensors").exists()
    assert "make that call again" in command("resume", status=2)


def test_another_version_of_pytorch_is_named(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(torch, "__version__", "2.1.0+cu121")
    with pytest.raises(ImportError, match=r"built for PyTorch 2\.1\d.*but 2\.1\.0\+cu121 is installed"):
        exec(Path(hfta.__file__).read_text(), {})


def test_the_readme(capsys: pytest.CaptureFixture[str]) -> None:
    (code,) = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "README.md").read_text(), re.DOTALL)
    names: dict[str, Any] = {}
    exec(code, names)
    assert names["result"].leaderboard[0]["value"] > 0.9 and "val_accuracy" in capsys.readouterr().out
