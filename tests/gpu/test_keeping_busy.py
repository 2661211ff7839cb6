"""What the host asks of the simulated GPU. A real one is kept busy only if that does not grow with the trials."""

import sys
from pathlib import Path

import pytest
from sweeps import HFTA_TUNE, arrays, counts_of, query, write_sweep

MODEL = {"width": 16, "dropout": 0.1, "batch_size": 16, "optimizer": ["sgd", "adam"]}
RATES = {"distribution": "log_uniform_values", "min": 0.001, "max": 0.3}


def counts_in(parameters, program=(HFTA_TUNE,), **settings):
    for path in Path().glob("gpu.db*"):
        path.rename(f"{len(list(Path().iterdir()))}-{path}")
    file = write_sweep(MODEL | {"lr": RATES} | parameters, **{"method": "random"} | settings)
    return counts_of(*program, "run", file, "--device", "cuda", "--db", "gpu.db")


@pytest.mark.parametrize("activation", ["relu", ["relu", "tanh"]], ids=["whole", "partial"])
@pytest.mark.parametrize("summary", ["last", "best"])
def test_simulated_epochs_take_the_same_launches_and_waits_at_any_width(summary, activation):
    def per_epoch(trials):
        metric = {"name": "val_loss", "summary": summary}
        short, long = (
            counts_in({"epochs": epochs, "activation": activation}, run_cap=trials, metric=metric) for epochs in (4, 12)
        )
        assert arrays() == [("cuda", "cuda", trials)]
        return [(after - before) / 8 for before, after in zip(short, long, strict=True)]

    narrow, wide = per_epoch(8), per_epoch(64)
    assert wide[:2] == narrow[:2]
    launches, waits, _, bytes_to_host, *_ = wide
    assert launches <= 24 and waits <= 6  # For four steps and a validation.
    assert bytes_to_host <= 64 * 4 * 8  # Two losses and an accuracy for each trial, and no weights.


def test_simulated_trials_that_stop_apart_leave_in_a_few_copies():
    def waits(trials):
        counts = counts_in({"epochs": 16}, run_cap=trials, patience=2, metric={"name": "val_accuracy"})
        [(endings,)] = query("SELECT count(DISTINCT epochs) FROM trials")
        assert endings > 3
        return counts.waits

    assert waits(128) <= waits(16) + 16 * 3


def test_simulated_promotions_bring_no_state_from_the_host():
    def bytes_to_device(**settings):
        return counts_in({"width": 128, "epochs": 8}, run_cap=16, **settings).bytes_to_device

    straight = bytes_to_device()
    bands = bytes_to_device(early_terminate={"type": "hyperband", "min_iter": 1, "eta": 2})
    assert len(arrays()) >= 3
    assert bands - straight < 4 * 128 * 128  # Less than one trial's weights.


def test_simulated_promotions_build_no_module():
    Path("net.py").write_text(
        "from torch import nn\n"
        "def net(width, dropout):\n"
        "    with open('builds', 'a') as file: file.write('.')\n"
        "    return nn.Linear(6, 3)\n"
    )

    def builds(**settings):
        Path("builds").write_text("")
        counts_in({"model": "net.py:net", "epochs": 8}, (sys.executable, "-m", "hfta"), run_cap=16, **settings)
        return len(Path("builds").read_text())

    assert builds(early_terminate={"type": "hyperband", "min_iter": 1, "eta": 2}) == builds()


def test_simulated_host_stays_a_few_steps_ahead():
    Path("long.csv").write_text("x,y\n" + "".join(f"{row % 97 / 97},{'ab'[row % 2]}\n" for row in range(8000)))
    assert counts_in({"epochs": 1}, run_cap=2, data="long.csv").most_queued < 150  # An epoch has 800 launches.
