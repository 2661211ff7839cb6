"""Runs the README's examples on an installed hfta-tune, in the present folder, and again with two workers."""

import argparse
import json
import re
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_wine

import hfta

# What the manylinux standard lets a wheel expect of a system.
SYSTEM_LIBRARIES = re.compile(r"(libc|libm|libdl|librt|libpthread|libutil|libgcc_s|libstdc\+\+|libz|ld-linux.*?)\.so")


def call(*words: str) -> str:
    return subprocess.check_output(["hfta-tune", *words], text=True)


def check_winner(database: str) -> None:
    winner = json.loads(call("leaderboard", "--json", "--db", database))[0]
    assert winner["state"] == "COMPLETE" and winner["metrics"]["val_accuracy"] > 0.9, winner


def run_readme(text: str) -> dict[str, Any]:
    """Gives the variables of its Python."""
    variables: dict[str, Any] = {"__name__": "__main__"}
    for language, marks, code in re.findall(r"^```(\w+)(.*)\n((?:.*\n)*?)```$", text, re.MULTILINE):
        if name := re.search(r"file=(\S+)", marks):
            Path(name[1]).write_text(code)
        elif language == "python":
            exec(code, variables)
        elif language == "sh" and "skip" not in marks:
            for line in code.splitlines():
                subprocess.run(shlex.split(line, comments=True), check=True)
    return variables


def collate(rows: list[Any]) -> Any:
    """With PyTorch's own, hfta would gather the rows itself, and start no worker of the loader's."""
    return torch.utils.data.default_collate(rows)


def check_two_sqlites() -> None:
    """Python's SQLite may be another copy than ours, and must not remove the log that ours is writing."""
    log, kept = Path("read.db-wal"), []

    def build() -> torch.nn.Module:
        if log.exists():
            with closing(sqlite3.connect("read.db")) as database:
                database.execute("SELECT count(*) FROM trials").fetchall()
            kept.append(log.exists())
        return torch.nn.Linear(4, 2)

    x = torch.randn(500, 4)
    sweep = {"method": "grid", "metric": "val_accuracy", "parameters": {"lr": [0.01, 0.03], "epochs": 10}}
    hfta.tune(build, sweep, (x, (x.sum(1) > 0).long()), db="read.db")
    assert kept and all(kept)
    check_winner("read.db")


def check_libraries() -> None:
    """Each that the extension needs is in this environment, or on every system."""
    listed = subprocess.check_output(["/usr/bin/ldd", hfta._core.__file__], text=True)
    for name, path in re.findall(r"(\S+) => (/\S+)", listed):
        is_pytorchs = name.startswith(("libtorch", "libc10", "libcu"))
        assert is_pytorchs or SYSTEM_LIBRARIES.match(name) or Path(path).resolve().is_relative_to(sys.prefix), path
    assert bool(hfta._build.CUDA_VERSION) == bool(torch.version.cuda)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("readme", type=Path)
    parser.add_argument("--self-contained", action="store_true", help="it came from a repaired wheel")
    given = parser.parse_args()
    assert Path(hfta.__file__).resolve().is_relative_to(sys.prefix), hfta.__file__
    if given.self_contained:
        check_libraries()

    wine = load_wine()
    header = ",".join([*wine.feature_names, "quality"])
    np.savetxt("wine.csv", np.column_stack([wine.data, wine.target]), "%g", ",", header=header, comments="")
    readme = run_readme(given.readme.read_text())
    assert readme["result"].leaderboard[0]["value"] > 0.9
    assert Path("wine-report.html").stat().st_size > 1_000_000, "the report has no plotly.js"

    call("predict", "wine.csv", "model.safetensors", "--output", "predictions.parquet")
    call("predict", "wine.csv", "model.safetensors", "--output", "predictions.xlsx")
    call("run", "wine.yaml", "--workers", "2", "--db", "workers.db")
    check_winner("workers.db")
    Path("net.py").write_text("import torch\nnet = lambda: torch.nn.Linear(13, 3)\n")
    Path("own.yaml").write_text("{method: grid, metric: val_accuracy, data: wine.csv, parameters: {lr: [0.01, 0.1]}}")
    call("run", "own.yaml", "--set", "model=net.py:net", "--workers", "2", "--db", "own.db")
    check_winner("own.db")
    arguments = readme["net"], readme["sweep"] | {"run_cap": 16}, readme["train"]
    hfta.tune(*arguments, optimizer=readme["optimizer"], workers=2, db="python.db")
    check_winner("python.db")
    loader = torch.utils.data.DataLoader(readme["train"], 32, shuffle=True, collate_fn=collate, num_workers=1)
    next(iter(loader))  # From now on, PyTorch watches how workers exit.
    hfta.tune(*arguments[:2], loader, validation=readme["held_out"], optimizer=readme["optimizer"], db="loader.db")
    check_winner("loader.db")
    check_two_sqlites()


if __name__ == "__main__":
    main()
