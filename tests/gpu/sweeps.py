"""What these tests share: running a sweep, reading its database, and comparing two."""

import json
import os
import sqlite3
import struct
import subprocess
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch

import hfta

IS_QUICK = os.environ.get("HFTA_GPU_CHECK") == "quick"
HFTA_TUNE = os.environ.get("HFTA_TUNE", "hfta-tune")

_draws = torch.Generator().manual_seed(0)
X = torch.randn(80, 6, generator=_draws)
Y = X[:, :3].argmax(1)


def call(*words, status=0, **environment):
    """Gives standard error."""
    done = subprocess.run([HFTA_TUNE, *map(str, words)], capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == status, done.stderr
    return done.stderr


def write_sweep(parameters, **settings):
    """By default a grid on table.csv, whose 80 rows have three classes. Gives the file's name."""
    rows = (",".join(f"{x:.4f}" for x in row) + f",{'abc'[label]}\n" for row, label in zip(X, Y, strict=True))
    Path("table.csv").write_text("p,q,r,s,t,u,label\n" + "".join(rows))
    defaults = {"method": "grid", "metric": "val_loss", "data": "table.csv"}
    Path("sweep.yaml").write_text(json.dumps(defaults | settings | {"parameters": parameters}))
    return "sweep.yaml"


def run_on_both(file, *flags):
    """Into gpu.db and cpu.db. Gives what the run on the GPU said."""
    call("run", file, "--device", "cpu", "--db", "cpu.db")
    return call("run", file, "--device", "cuda", "--db", "gpu.db", *flags)


def tune(build, parameters, device, data=(X, Y), sweep=None, **options):
    """Into cpu.db or gpu.db. "cuda" is the last GPU here, which is not the one that a model's `.cuda()` means."""
    device = device if device == "cpu" else f"cuda:{torch.cuda.device_count() - 1}"
    parameters = {"optimizer": "sgd", "lr": [0.05, 0.1], "batch_size": 16, "epochs": 3} | parameters
    sweep = {"name": "test", "method": "grid", "metric": "val_loss", "parameters": parameters} | (sweep or {})
    return hfta.tune(build, sweep, data, device=device, db="cpu.db" if device == "cpu" else "gpu.db", **options)


def query(sql, db="gpu.db"):
    with closing(sqlite3.connect(db)) as connection:
        return connection.execute(sql).fetchall()


def arrays(db="gpu.db"):
    """The device, backend and width of each."""
    return query("SELECT device, backend, width FROM arrays ORDER BY array", db)


def assert_same_as_on_cpu(tolerance=1e-4, where="1"):
    """Every trial's state, and each of its losses at every epoch."""
    states = f"SELECT trial, state FROM trials WHERE {where}"
    assert query(states) == query(states, "cpu.db")
    losses = f"""SELECT trial, run, name, epoch, value FROM metrics WHERE name LIKE '%loss' AND {where}
                 UNION ALL SELECT trial, run, name, 0, value FROM test_metrics WHERE name LIKE '%loss' AND {where}"""
    got, wanted = query(losses), query(losses, "cpu.db")
    assert got and [row[:4] for row in got] == [row[:4] for row in wanted]
    assert np.array([row[4] for row in got]) == pytest.approx(np.array([row[4] for row in wanted]), abs=tolerance)


class Counts(NamedTuple):
    """As in tests/simulated_gpu/counts.h."""

    launches: int
    waits: int
    bytes_to_device: int
    bytes_to_host: int
    most_queued: int
    most_bytes: int


def counts_of(*command):
    """What a command asks of the simulated GPU."""
    file = Path("counts")
    file.unlink(missing_ok=True)
    environment = os.environ | {"HFTA_SIMULATED_GPU_COUNTS": str(file)}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return Counts(*struct.unpack("6q", file.read_bytes()))
