"""hfta.tune as its user sees it."""

import math
import os
import signal
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import zoo
from solo import backends
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, TensorDataset

import hfta

Capture = pytest.CaptureFixture[str]


def grid(**parameters: Any) -> dict[str, Any]:
    return {"name": "test", "method": "grid", "parameters": {"epochs": 2, "lr": [0.01, 0.1]} | parameters}


class Items(Dataset[Any]):
    def __init__(self, x: Tensor, y: Tensor) -> None:
        self.x, self.y = x, y

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        return self.x[row], int(self.y[row])


def test_the_scores_are_those_of_the_module_that_comes_back() -> None:
    validation, test = zoo.table(600), zoo.table(30)
    sweep = grid(dropout=0.3, label_smoothing=0.2) | {"metric": {"name": "val_top2", "goal": "maximize"}}

    def top2(scores: Tensor, labels: Tensor) -> Tensor:
        return scores.argmin(1) != labels

    result = hfta.tune(zoo.Mlp, sweep, zoo.table(50), validation=validation, test=test, metrics={"top2": top2})

    best, worst = result.leaderboard
    assert best["value"] >= worst["value"] and not result.model.training and "val_top2" in repr(result)
    for found, prefix, (x, y) in (best["metrics"], "val", validation), (best["test"], "test", test):
        scores = result.model(x)
        assert found[f"{prefix}_loss"] == pytest.approx(F.cross_entropy(scores, y).item(), rel=1e-5)
        assert found[f"{prefix}_accuracy"] == (scores.argmax(1) == y).sum().item() / len(y)
        assert found[f"{prefix}_top2"] == top2(scores, y).sum().item() / len(y)


def test_regression_never_broadcasts_its_target() -> None:
    data, (x, y) = ((torch.randn(rows, 4), torch.randn(rows)) for rows in (40, 9))
    result = hfta.tune(lambda inputs, outputs: nn.Linear(inputs, outputs), grid(), data, validation=(x, y))
    errors = result.model(x)[:, 0] - y
    assert result.leaderboard[0]["metrics"]["val_rmse"] == pytest.approx(errors.square().mean().sqrt().item(), rel=1e-5)
    assert result.leaderboard[0]["metrics"]["val_mae"] == pytest.approx(errors.abs().mean().item(), rel=1e-5)


def test_every_form_of_the_data_gives_the_same_results() -> None:
    x, y = zoo.table(41)
    strided = x.t().contiguous().t()
    forms = (
        (x, y),
        [strided, y],
        (x.double().numpy(), y.numpy()),
        TensorDataset(x, y),
        Items(x, y),
        list(zip(x, y, strict=True)),
    )
    boards = [hfta.tune(zoo.Mlp, grid(), form, db=f"{i}.db").leaderboard for i, form in enumerate(forms)]
    assert all(board == boards[0] for board in boards) and backends("0.db") == ["single"] * 2


def test_dicts_are_matched_by_their_keys() -> None:
    class Difference(nn.Linear):
        def forward(self, x: Any) -> Tensor:
            return super().forward(x["a"] - x["b"])

    a, b, y = torch.randn(3, 20, 1)
    result = hfta.tune(lambda: Difference(1, 1), grid(), ({"a": a, "b": b}, y), validation=({"b": b, "a": a}, y))
    assert result.leaderboard[0]["value"] == pytest.approx(F.mse_loss(result.model({"a": a, "b": b}), y).item())


def test_a_learning_rate_that_only_the_model_gets_is_a_warning(capsys: Capture) -> None:
    hfta.tune(lambda learning_rate: zoo.Mlp(), grid(learning_rate=0.1), zoo.table(20))
    assert 'learning_rate goes only to lambda, and not to its training. Did you mean "lr"?' in capsys.readouterr().err


def test_arguments_take_the_types_of_their_signature() -> None:
    seen = []

    def build(size: int, sizes: list[int], kind: str, rate=0.5, momentum=0.1, lr=None) -> nn.Module:  # type: ignore[no-untyped-def]
        seen.append((size, sizes, kind, rate, momentum, lr))
        return zoo.Mlp()

    parameters = {
        "size": 4.0,
        "sizes": [[1, 2]],
        "kind": "ReLU",
        "rate": {"min": 0, "max": 1},
        "momentum": 7,
        "lr": 0.5,
    }
    sweep = grid(**parameters) | {"method": "random", "run_cap": 3}
    hfta.tune(build, sweep, zoo.table(20))
    assert {repr((*call[:3], 0 < call[3] < 1, *call[4:])) for call in seen} == {"(4, [1, 2], 'ReLU', True, 7.0, 0.5)"}


def test_hyperband_with_folds_and_a_condition() -> None:
    def build(deep: bool, hidden: int = 0) -> nn.Module:
        return nn.Sequential(nn.Linear(6, hidden), nn.Linear(hidden, 3)) if deep else nn.Linear(6, 3)

    Path("sweep.yaml").write_text("""
        method: hyperband
        hyperband: {max_epochs: 3}
        data: {folds: 2, test: 0.1}
        parameters: {deep: [true, false], hidden: {values: [4, 5], when: {deep: true}}, lr: {min: 0, max: 0.1}}""")
    board = hfta.tune(build, "sweep.yaml", zoo.table(60)).leaderboard
    assert [trial["state"] for trial in board] == ["COMPLETE"] * 3 + ["PRUNED"] * 2 and "test" in board[0]
    assert all(("hidden" in trial["params"]) == trial["params"]["deep"] for trial in board)


class Fragile(zoo.Mlp):
    def __init__(self, fault: str) -> None:
        super().__init__()
        self.fault = fault
        assert fault != "build", "in the constructor"

    def forward(self, x: Tensor) -> Tensor:
        if self.fault == "forward":
            raise KeyError("in the forward pass")
        return super().forward(x)


def test_an_exception_fails_its_trial_with_a_traceback(capsys: Capture) -> None:
    sweep = grid(fault=["build", "none", "forward"], lr=[0.1, 1e30], optimizer="sgd")
    board = hfta.tune(Fragile, sweep, zoo.table(20)).leaderboard
    by_params = {(trial["params"]["fault"], trial["params"]["lr"]): trial for trial in board}
    assert by_params["none", 0.1]["rank"] == 1 and math.isnan(by_params["none", 1e30]["metrics"]["val_loss"])
    assert by_params["build", 0.1]["reason"].startswith("AssertionError: in the constructor\nTraceback")
    assert by_params["forward", 0.1]["state"] == "FAIL"
    assert 'raise KeyError("in the forward pass")' in by_params["forward", 0.1]["reason"]
    assert capsys.readouterr().err.count("Traceback") == 1


def test_a_model_that_always_fails_stores_nothing() -> None:
    with pytest.raises(ValueError, match=r"(?s)Fragile fails in every trial.*test_tune.py.*in forward"):
        hfta.tune(Fragile, grid(fault="forward"), zoo.table(20))
    assert not list(Path().iterdir())


def test_no_winner_is_an_error() -> None:
    with pytest.raises(RuntimeError, match=r"(?s)no best trial.*DIVERGED"):
        hfta.tune(zoo.Mlp, grid(lr=1e30, optimizer="sgd"), zoo.table(20))


def test_ctrl_c_stops_it_and_the_same_call_goes_on(capsys: Capture) -> None:
    sweep = grid(dropout=0.2, epochs=60) | {"steps_per_epoch": 1000, "checkpoints": {"interval": 0.01}}
    data, handler = zoo.table(640), signal.getsignal(signal.SIGINT)
    torch.set_num_threads(2)

    def press_while_it_trains() -> None:  # Which this thread could not see if the sweep kept the GIL.
        while not list(Path().rglob("*.safetensors")):
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press_while_it_trains, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        # With a checkpoint at every step, training waits for the disk, and so cannot end before the signal comes.
        hfta.tune(zoo.Mlp, sweep | {"checkpoints": {"interval": 0}}, data)
    assert signal.getsignal(signal.SIGINT) is handler and torch.get_num_threads() == 2

    resumed = hfta.tune(zoo.Mlp, sweep, data)
    assert 'Going on with the sweep "test", in which 0 trials ended' in capsys.readouterr().err
    unbroken = hfta.tune(zoo.Mlp, sweep | {"checkpoints": {}}, data, db="unbroken.db")
    assert resumed.leaderboard == unbroken.leaderboard
    torch.testing.assert_close(resumed.model.state_dict(), unbroken.model.state_dict(), rtol=0, atol=0)


def test_a_stored_sweep_is_not_mixed_with_another(capsys: Capture) -> None:
    data = zoo.table(20)
    first = hfta.tune(zoo.Mlp, grid(), data)
    assert hfta.tune(lambda: zoo.Mlp(), grid(), data).leaderboard == first.leaderboard
    assert "there is nothing to train" in capsys.readouterr().err

    def other_start() -> nn.Module:
        module = zoo.Mlp()
        nn.init.zeros_(module.fc2.bias)
        return module

    for build in other_start, lambda: zoo.Mlp(dropout=0.5), lambda: zoo.Experts():
        with pytest.raises(ValueError, match=r"(?s)the code: .*extend=True"):
            hfta.tune(build, grid(), data)
    with pytest.raises(ValueError, match="data: it is not what the sweep ran on"):
        hfta.tune(zoo.Mlp, grid(), (data[0] + 1, data[1]), extend=True)
    with pytest.raises(ValueError, match="own metrics"):
        hfta.tune(zoo.Mlp, grid(), data, metrics={"other": F.cross_entropy}, extend=True)
    with pytest.raises(ValueError, match=r"parameters.lr"):
        hfta.tune(zoo.Mlp, grid(lr=[0.01, 0.1, 0.2]), data)
    assert len(hfta.tune(zoo.Mlp, grid(lr=[0.01, 0.1, 0.2]), data, extend=True).leaderboard) == 3


def test_messages_name_keywords_and_leave_the_users_text_alone(capsys: Capture) -> None:
    name, data = {"name": "--extend --device"}, zoo.table(20)
    hfta.tune(zoo.Mlp, grid() | name, data)
    with pytest.raises(ValueError, match='(?s)"--extend --device" differs.*Add extend=True.*another `name` in the'):
        hfta.tune(zoo.Mlp, grid(lr=[0.01, 0.1, 0.2]) | name, data)
    hfta.tune(zoo.Mlp, grid() | name, data)
    assert 'The sweep "--extend --device" is finished' in capsys.readouterr().err


X, Y = torch.zeros(9, 6), torch.arange(9) % 3
MISTAKES: dict[str, dict[str, Any]] = {
    "write Net and not Net()": {"build": zoo.Mlp()},
    "must be an nn.Module, but it is a NoneType": {"build": lambda: None},
    "lazy layers": {"build": lambda: nn.LazyLinear(3)},
    'needs the argument "fault"': {"build": Fragile},
    "a score for each of two or more classes": {"build": lambda: nn.Linear(6, 1)},
    "the model's output is a tuple": {"build": zoo.Vae},
    'sweep: unknown parameter "dropuot".\nDid you mean "dropout"?': {"sweep": grid(dropuot=0.1)},
    'Did you mean "lr"?': {"sweep": grid(learning_rate=0.1)},
    "Move it to the top level": {"sweep": grid(steps_per_epoch=10)},
    "List names in its place": {"sweep": grid(dropout=[nn.ReLU])},
    "val_f1 has no goal": {"sweep": grid() | {"metric": "val_f1"}, "metrics": {"f1": F.cross_entropy}},
    "both data and a data.path": {"sweep": grid() | {"data": "table.csv"}},
    "both folds and a validation set": {"sweep": grid() | {"data": {"folds": 2}}, "validation": (X, Y)},
    "there is no data": {"data": None},
    "cannot be split": {"data": DataLoader(TensorDataset(X, Y))},
    "as many rows": {"data": (X, Y[1:])},
    "only tensors or arrays of numbers": {"data": (X, np.array(["a"] * 9))},
    "pad them or use a DataLoader": {"data": [(X[0], 0), (X[0, 1:], 1)]},
    "Make them alike": {"validation": (X.double(), Y)},
    "Write CrossEntropyLoss()": {"loss": nn.CrossEntropyLoss},
    "a loss must be a tensor with one number": {"loss": nn.CrossEntropyLoss(reduction="none")},
    "threads must be a whole number": {"threads": 0},
    '`workers` is for the CPU, and cannot go with device="all"': {"workers": 2, "device": "all"},
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes(message: str) -> None:
    arguments: dict[str, Any] = {"build": zoo.Mlp, "sweep": grid(), "data": (X, Y)} | MISTAKES[message]
    with pytest.raises((TypeError, ValueError)) as caught:
        hfta.tune(**arguments)
    assert message in str(caught.value) and not list(Path().iterdir())
