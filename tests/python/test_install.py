"""An installed prefix works outside the checkout, with an empty environment."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import pytest
import sklearn.datasets

DIGITS = f"data.path={Path(sklearn.datasets.__file__).parent}/data/digits.csv.gz"
SWEEP = "{{method: grid, metric: val_accuracy, data: x, parameters: {{{}, lr: 0.01, epochs: 2}}}}"


def run(*words: Any, environment: Any = None) -> str:
    done = subprocess.run(words, capture_output=True, text=True, env=environment or {})
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def cmake(*words: Any) -> None:
    run(os.environ["HFTA_CMAKE"], *words, environment=os.environ)


def assert_it_learnt(program: Path, trials: int) -> None:
    board = json.loads(run(program, "leaderboard", "--json"))
    assert [trial["state"] for trial in board] == ["COMPLETE"] * trials and board[0]["value"] > 0.8


@pytest.fixture(scope="module")
def prefix(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("prefix")
    cmake("--install", Path(os.environ["HFTA_TUNE"]).parent, "--prefix", folder)
    return folder


def test_an_example_sweep(prefix: Path) -> None:
    program = prefix / "bin/hfta-tune"
    run(program, "run", prefix / "share/hfta/configs/digits.yaml", "--set", DIGITS, "--set", "run_cap=4")
    assert_it_learnt(program, 4)


def test_a_model_in_python(prefix: Path) -> None:
    Path("net.py").write_text("import hfta, torch\nprint(hfta.__file__)\nnet = lambda: torch.nn.Linear(64, 10)\n")
    Path("sweep.yaml").write_text(SWEEP.format("model: 'net.py:net'"))
    assert str(prefix) in run(prefix / "bin/hfta-tune", "run", "sweep.yaml", "--set", DIGITS)
    assert_it_learnt(prefix / "bin/hfta-tune", 1)


def test_a_project_that_links_the_library(prefix: Path) -> None:
    cmake("-S", Path(__file__).parents[1] / "consumer", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    cmake("--build", "build")
    program = Path("build/tune-gated")
    Path("sweep.yaml").write_text(SWEEP.format("hidden: 8, label_smoothing: 0.1"))
    run(program, "run", "sweep.yaml", "--set", DIGITS)
    run(program, "resume", "--set", "hidden=[8, 9]")
    assert_it_learnt(program, 2)
    run(program, "export", "--trial", "1", "--output", "weights.safetensors")
    assert b'"shape":[9,64]' in Path("weights.safetensors").read_bytes()
