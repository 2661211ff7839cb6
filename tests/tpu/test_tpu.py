"""Sweeps on torch-tpu's device, beside the same on the CPU. `./dev tpu-check` runs them."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn

import hfta

PIXELS, LABELS = map(torch.tensor, load_digits(return_X_y=True))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def query(sql, db):
    with closing(sqlite3.connect(db)) as connection:
        return connection.execute(sql).fetchall()


def assert_fused_and_as_on_cpu():
    assert set(query("SELECT device, backend FROM arrays", "tpu.db")) == {("tpu", "aten")}
    losses = "SELECT value FROM metrics WHERE name LIKE '%loss' ORDER BY trial, name, epoch"
    got, wanted = ([value for (value,) in query(losses, db)] for db in ("tpu.db", "cpu.db"))
    assert got and got == pytest.approx(wanted, abs=1e-4)


def convolutional(dropout):
    features = nn.Conv2d(1, 4, 3, bias=False), nn.BatchNorm2d(4), nn.Tanh(), nn.MaxPool2d(2)
    return nn.Sequential(nn.Unflatten(1, (1, 8, 8)), *features, nn.Flatten(), nn.Dropout(dropout), nn.Linear(36, 10))


def tune(device, epochs=3, rows=400, db=None, interval="0.2s", **options):
    space = {"lr": [0.003, 0.01], "dropout": 0.1, "optimizer": "sgd", "schedule": "cosine", "interval": "step"}
    sweep = {"method": "grid", "metric": "val_loss", "parameters": space | {"epochs": epochs}}
    sweep["checkpoints"] = {"interval": interval}  # Callbacks hear of epochs as they are stored.
    data = PIXELS[:rows].float() / 16, LABELS[:rows]
    return hfta.tune(convolutional, sweep, data, device=device, db=db or f"{device}.db", **options)


def test_the_digits_from_the_command_line_across_rungs():
    data = {"path": str(files("sklearn.datasets.data") / "digits.csv.gz"), "task": "classification"}
    space = {"activation": "tanh", "optimizer": ["sgd", "adam"], "lr": {"min": 0.001, "max": 0.01}, "batch_size": 128}
    sweep = {"method": "hyperband", "hyperband": {"max_epochs": 3}, "metric": "val_loss", "data": data}
    Path("sweep.yaml").write_text(json.dumps(sweep | {"parameters": space}))
    for device in "cpu", "tpu":
        subprocess.run(
            [os.environ["HFTA_TUNE"], "run", "sweep.yaml", f"--device={device}", f"--db={device}.db"], check=True
        )
    assert_fused_and_as_on_cpu()


def test_a_convolutional_network_resumes():
    def stop(*_):
        raise InterruptedError

    tune("cpu", epochs=20)
    with pytest.raises(InterruptedError):
        tune("tpu", epochs=20, callbacks=[stop])
    assert query("SELECT max(epoch) FROM metrics", "tpu.db")[0][0] < 20
    tune("tpu", epochs=20)
    assert_fused_and_as_on_cpu()


def test_further_steps_and_epochs_compile_nothing():
    validation, counts = (PIXELS[-80:].float() / 16, LABELS[-80:]), []
    for rows, epochs in (320, 2), (1600, 2), (1600, 6):
        tune("tpu", epochs, rows, f"{rows}-{epochs}.db", validation=validation)
        counts.append(torch.tpu._get_cache_misses())
    assert counts[0] > 0 and counts[2] == counts[1]
    assert counts[1] - counts[0] < 10  # A table of another size is gathered by other programs, but has 40 more steps.


def test_products_have_full_precision_while_a_sweep_runs():
    seen = set()

    def build():
        seen.add(torch.get_float32_matmul_precision())
        return nn.Linear(64, 10)

    hfta.tune(build, {"method": "grid", "parameters": {"epochs": 1}}, (PIXELS[:40].float(), LABELS[:40]), device="tpu")
    assert seen == {"highest"} and torch.get_float32_matmul_precision() == "medium"


def test_further_steps_read_nothing_back():
    reads, library = [], torch.library.Library("aten", "IMPL")

    def count(name):
        kernel = torch.library.get_kernel(f"aten::{name}", "PrivateUse1")

        def counted(keys, *arguments, **options):
            result = kernel.call_boxed(keys, *arguments, **options)
            if not torch.is_tensor(result) or result.is_cpu:
                reads.append(name)
            return result

        library.impl(name, counted, "PrivateUse1", with_keyset=True, allow_override=True)

    for name in "_local_scalar_dense", "_to_copy", "copy_":
        count(name)
    validation, counts = (PIXELS[-80:].float() / 16, LABELS[-80:]), []
    for rows in 320, 1600:
        reads.clear()
        tune("tpu", 2, rows, f"{rows}.db", interval="1h", validation=validation)
        counts.append(len(reads))
    assert "_to_copy" in reads and counts[0] == counts[1]
