"""Runs a sweep in each way that an installed hfta-tune offers, in the present folder. `check` calls it."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from torch import nn

import hfta

SWEEP = {"method": "grid", "metric": "val_accuracy", "parameters": {"lr": [0.01, 0.03], "epochs": 10}}


def best_accuracy(name: str, parameters: dict[str, str]) -> float:
    sweep = {**SWEEP, "data": "table.csv"}
    Path(f"{name}.yaml").write_text(json.dumps(sweep))
    settings = [f"--set={key}={value}" for key, value in parameters.items()]
    subprocess.run(["hfta-tune", "run", f"{name}.yaml", *settings], check=True)
    return float(json.loads(subprocess.check_output(["hfta-tune", "leaderboard", name, "--json"]))[0]["value"])


def main() -> None:
    assert Path(hfta.__file__).resolve().is_relative_to(sys.prefix), hfta.__file__
    x = np.random.default_rng(0).normal(size=(500, 4))
    y = (x.sum(axis=1) > 0).astype(int)
    np.savetxt("table.csv", np.column_stack([x, y]), fmt="%g", delimiter=",", header="a,b,c,d,y", comments="")
    Path("net.py").write_text("import torch\nnet = lambda: torch.nn.Linear(4, 2)\n")
    accuracies = [
        best_accuracy("built-in", {}),
        best_accuracy("own", {"model": "net.py:net"}),
        hfta.tune(lambda: nn.Linear(4, 2), {"name": "call", **SWEEP}, (x, y)).leaderboard[0]["value"],
    ]
    assert min(accuracies) > 0.9, accuracies


if __name__ == "__main__":
    main()
