"""The built-in models, through the command line."""

import shutil
import sqlite3
import subprocess
import time
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from sklearn.datasets import load_digits
from sweeps import HFTA_TUNE, IS_QUICK, arrays, assert_same_as_on_cpu, call, query, run_on_both, write_sweep

# Smooth and slow, so that rounding stays small.
SMOOTH = {"width": 8, "activation": "tanh", "dropout": 0.1, "batch_size": 16}
RATES = {"min": 0.002, "max": 0.02}


def assert_all_on_gpu(said):
    assert {device for device, _, _ in arrays()} == {"cuda"}
    assert "slower" not in said and "warning" not in said, said


def test_the_demo_reaches_97_percent_on_the_digits():
    shutil.copy(files("sklearn.datasets.data") / "digits.csv.gz", ".")
    demo = Path(__file__).parents[2] / "configs/digits.yaml"
    trials = ["--set", "run_cap=16"] if IS_QUICK else []
    said = call("run", demo, "--set", f"data.path={Path.cwd()}/digits.csv.gz", "--db", "gpu.db", *trials)
    assert_all_on_gpu(said)
    assert query("SELECT max(value) FROM trials WHERE state = 'COMPLETE'")[0][0] >= 0.97


@pytest.mark.parametrize(
    "summary, shapes",
    [("last", {}), ("best", {"width": {"min": 3, "max": 40}, "depth": [1, 2]})],
    ids=["last", "padded"],
)
def test_hyperband_goes_on_after_kills(summary, shapes):
    file = write_sweep(
        SMOOTH | shapes | {"optimizer": ["sgd", "adam"], "lr": {"min": 0.002, "max": 0.1}},
        method="hyperband",
        hyperband={"max_epochs": 9, "min_epochs": 1, "eta": 3},
        metric={"name": "val_loss", "summary": summary},
        data={"path": "table.csv", "test": 0.1},
    )
    call("run", file, "--device", "cpu", "--db", "cpu.db")

    def stored_epochs():
        with suppress(sqlite3.OperationalError):
            return query("SELECT total(epochs) FROM trials")[0][0] if Path("gpu.db").exists() else 0
        return 0

    command = [HFTA_TUNE, "run", file, "--device", "cuda", "--db", "gpu.db", "--set", "checkpoints.interval=0"]
    for epochs in 5, 30:
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and stored_epochs() < epochs:
                time.sleep(0.001)
            process.kill()
        assert process.returncode < 0
    assert_all_on_gpu(call("resume", "--device", "cuda", "--db", "gpu.db", "--set", "checkpoints.interval=30"))
    assert max(width for _, _, width in arrays()) > 2
    assert_same_as_on_cpu()


def test_the_best_epochs_weights_are_the_cpus_across_rungs_and_patience():
    file = write_sweep(
        SMOOTH | {"activation": ["tanh", "gelu"], "optimizer": ["sgd", "adam"], "lr": {"min": 0.05, "max": 0.2}},
        method="hyperband",
        hyperband={"max_epochs": 18, "min_epochs": 2, "eta": 3},
        metric={"name": "val_loss", "summary": "best"},
        patience=4,
        checkpoints={"keep": "all"},
    )
    assert_all_on_gpu(run_on_both(file))
    assert_same_as_on_cpu(1e-3)
    lows = "SELECT trial, epoch, min(value) FROM metrics WHERE name = 'val_loss' GROUP BY trial"
    assert query(f"SELECT count(*) FROM ({lows}) JOIN trials USING (trial) WHERE epoch < epochs")[0][0] > 1
    got, wanted = (sorted(Path().glob(f"{name}.db.checkpoints/*/*.safetensors")) for name in ("gpu", "cpu"))
    assert got and [one.name for one in got] == [one.name for one in wanted]
    for one, other in zip(got, wanted, strict=True):
        torch.testing.assert_close(load_file(one), load_file(other), atol=2e-3, rtol=0)


@pytest.mark.parametrize("threads", [1, 4])
def test_narrow_arrays_train_at_once_across_rungs(threads):
    file = write_sweep(
        SMOOTH | {"batch_size": [4, 6, 8, 10, 12], "optimizer": ["sgd", "adam"], "lr": RATES},
        method="hyperband",
        hyperband={"max_epochs": 18, "min_epochs": 2, "eta": 3},
        metric={"name": "val_loss", "summary": "best"},
    )
    assert_all_on_gpu(run_on_both(file, "--threads", threads))
    assert_same_as_on_cpu()
    during = "SELECT max((SELECT count(*) FROM arrays b WHERE b.started < a.ended AND b.ended > a.ended)) FROM arrays a"
    assert (query(during)[0][0] > 0) == (threads > 1)


def test_augmented_images():
    images, labels = load_digits(return_X_y=True)
    np.savez("digits.npz", images=images[:160].reshape(-1, 8, 8).astype(np.uint8), labels=labels[:160])
    file = write_sweep(
        {"model": "layers", "optimizer": "sgd", "lr": [0.01, 0.03], "batch_size": 32, "epochs": 3},
        layers=[{"conv": {"channels": 4, "kernel": 3}}, "batch_norm", "tanh", {"avg_pool": 2}, "flatten"],
        data={"path": "digits.npz", "resize": 10, "crop_padding": 1, "flip": True, "test": 0.1},
    )
    assert_all_on_gpu(run_on_both(file))
    assert_same_as_on_cpu()


@pytest.mark.parametrize("link", ["identity", "log"])
def test_the_tabular_model_and_its_ensemble(link):
    draws = np.random.default_rng(0)
    rows = (f"{x:.4f},shop{row % 40},{np.exp(2 * x) + row % 2:.4f}\n" for row, x in enumerate(draws.random(200)))
    Path("shops.csv").write_text("x,shop,y\n" + "".join(rows))
    space = SMOOTH | {"model": "tabular", "link": link, "l1": [1e-4, 1e-3], "optimizer": "sgd", "lr": 0.02, "epochs": 4}
    assert_all_on_gpu(run_on_both(write_sweep(space, data="shops.csv", ensemble={"size": 2, "refit": True})))
    assert_same_as_on_cpu()
    for name in "cpu", "gpu":
        call("predict", "shops.csv", "--db", f"{name}.db", "--output", f"{name}.csv")
    got, wanted = (np.genfromtxt(f"{name}.csv", delimiter=",", names=True)["prediction"] for name in ("gpu", "cpu"))
    assert got == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize("precision, tolerance", [("fp32", 1e-4), ("fp16", 5e-3)])
def test_partial_arrays(precision, tolerance):
    space = SMOOTH | {"activation": ["tanh", "gelu"], "depth": [1, 2], "optimizer": ["sgd", "adam"], "epochs": 3}
    assert_all_on_gpu(run_on_both(write_sweep(space | {"lr": 0.01}, precision=precision)))
    assert max(width for _, _, width in arrays()) > 2
    assert_same_as_on_cpu(tolerance)


# Some roundings of a loss near 1, at each precision's number of bits.
@pytest.mark.parametrize("precision, tolerance", [("fp32", 1e-5), ("tf32", 3e-3), ("bf16", 2e-2), ("fp16", 3e-3)])
@pytest.mark.parametrize("kernels", ["auto", "aten"])
def test_each_precision(precision, tolerance, kernels):
    file = write_sweep(SMOOTH | {"optimizer": "sgd", "lr": [0.05, 0.1], "epochs": 3}, precision=precision)
    assert_all_on_gpu(run_on_both(file, "--kernels", kernels))
    assert_same_as_on_cpu(tolerance)


@pytest.mark.parametrize(
    "faults, flags, precision, tolerance",
    [
        ("kernels,float64", ["--kernels", "aten"], "fp32", 1e-4),
        ("kernels,float64", ["--kernels", "aten"], "fp16", 3e-3),
        ("kernels,float64,runtime", [], "fp32", 1e-4),
    ],
)
def test_simulated_device_with_none_of_our_kernels_and_no_float64(faults, flags, precision, tolerance):
    space = {"optimizer": ["sgd", "adam", "adadelta"], "lr": [0.003, 0.01], "dropout": 0.2, "clip_norm": 0.5}
    file = write_sweep(SMOOTH | space | {"epochs": 3, "warmup_epochs": 1}, precision=precision)
    call("run", file, "--device", "cpu", "--db", "cpu.db")
    call("run", file, "--device", "cuda", "--db", "gpu.db", *flags, HFTA_SIMULATED_GPU_FAULT=faults)
    assert arrays() == [("cuda", "aten", 6)]
    assert_same_as_on_cpu(tolerance)


def test_an_array_that_runs_out_of_memory_is_split():
    space = SMOOTH | {"width": 1536, "depth": 2, "optimizer": "sgd", "lr": RATES, "batch_size": 4, "epochs": 1}
    file = write_sweep(space, method="random", run_cap=8, steps_per_epoch=3)  # 36 MiB in the store for each trial.
    said = run_on_both(file, "--memory", "256MiB", "--width", "8", "--kernels", "aten")
    assert_all_on_gpu(said)
    assert "memory ran out" in said
    assert_same_as_on_cpu()


def test_two_workers():
    file = write_sweep(SMOOTH | {"width": [8, 9], "lr": RATES, "epochs": 3}, method="random", run_cap=12)
    call("run", file, "--device", "cpu", "--db", "cpu.db")
    # With one GPU, that is one worker.
    assert_all_on_gpu(call("run", file, "--device", "all", "--db", "gpu.db"))
    assert_same_as_on_cpu()
