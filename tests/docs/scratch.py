"""Makes the folder that examples run in. It is like a built checkout, with the files that the manual names.

The tables are made up, and so small that the examples are quick as they stand.
"""

import csv
import gzip
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from examples import ROOT

ROWS = 60
SWEEP = "{method: random, run_cap: 8, data: wine.csv, parameters: {lr: {min: 0.001, max: 0.1}, epochs: 2}}\n"

# Each column is numbers near a mean, or draws from a list.
Columns = dict[str, float | Sequence[object]]
TABLES: dict[str, Columns] = {
    "wine.csv": {**{f"x{i}": 5 for i in range(10)}, "alcohol": 10, "quality": [5, 6, 7]},
    "penguins.csv": {
        "species": ["Adelie", "Chinstrap", "Gentoo"],
        "island": ["Biscoe", "Dream"],
        **{"bill_length_mm": 44, "bill_depth_mm": 17, "flipper_length_mm": 200, "body_mass_g": 4200},
        "sex": ["female", "male", "NA"],
        "year": [2007, 2008],
    },
    "titanic.csv": {
        **{"survived": [0, 1], "pclass": [1, 2, 3], "name": [f"Name, {i}" for i in range(999)]},
        **{"sex": ["female", "male"], "age": 30, "sibsp": [0, 1], "parch": [0, 2]},
        **{"ticket": [f"A {i}" for i in range(30)], "fare": 32, "cabin": ["", "C85"], "embarked": ["C", "Q", "S"]},
    },
}


def write_table(path: Path, columns: Columns) -> None:
    random = np.random.default_rng(0)
    cells = [
        [kind[i] for i in random.integers(len(kind), size=ROWS)]
        if isinstance(kind, Sequence)
        else random.normal(kind, kind / 10, ROWS).round(2).tolist()
        for kind in columns.values()
    ]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*cells, strict=True)])


def write_example_data(folder: Path) -> None:
    folder.mkdir(parents=True)
    subprocess.run([sys.executable, ROOT / "configs/make_data.py", folder], check=True)
    pixels = np.random.default_rng(0).integers(17, size=(ROWS, 64))
    with gzip.open(folder / "digits.csv.gz", "wt") as file:
        np.savetxt(file, np.column_stack([pixels, np.arange(ROWS) % 10]), fmt="%d", delimiter=",")


def write_refusals(folder: Path) -> None:
    """These come first on PATH, so that no example reaches a real cluster or the network."""
    folder.mkdir()
    slurm = ["sacct", "salloc", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun"]
    network = ["conda", "curl", "git", "mamba", "micromamba", "optuna-dashboard", "pip", "rattler-build", "ssh", "wget"]
    for name in slurm + network:
        (folder / name).write_text(f'#!/bin/sh\necho "An example that needs {name} must be skipped." >&2\nexit 1\n')
        (folder / name).chmod(0o755)


def make_scratch(folder: Path, build: Path) -> None:
    write_example_data(folder / "build/data")
    for program in ["hfta-tune", "hfta-bench", "python"]:
        (folder / "build" / program).symlink_to(build / program)
    write_refusals(folder / "bin")
    shutil.copytree(ROOT / "configs", folder / "configs")
    for name, columns in TABLES.items():
        write_table(folder / name, columns)
    np.savez(folder / "images.npz", x=np.random.default_rng(0).random((ROWS, 8, 8)), y=np.arange(ROWS) % 2)
    (folder / "sweep.yaml").write_text(SWEEP)
    shutil.copy(Path(__file__).with_name("readers_code.py"), folder / "net.py")
