"""Callbacks, and what a result gives."""

import json
import pickle
import threading
from pathlib import Path

import pytest
import torch
from program import call
from recipes import EPOCHS, TRAINING, VALIDATION, net, optional, plain_loop, sweep_of, tune, validate
from sklearn import metrics
from torch import nn, optim

import hfta

RATES = {"lr": [0.003, 0.01, 0.03, 0.1]}


def test_callbacks_hear_every_stored_epoch_once_in_the_callers_thread():
    heard = {}

    def callback(trial, epoch, scores):
        assert threading.current_thread() is threading.main_thread()
        heard.setdefault((trial.number, trial.params["lr"]), []).append((epoch, scores["val_loss"]))

    result = tune(RATES, callbacks=[callback])
    tune(RATES, callbacks=[callback])
    assert heard == {
        (trial["number"], trial["params"]["lr"]): list(enumerate(result.curves[trial["number"]]["val_loss"], 1))
        for trial in result.leaderboard
    }


def test_a_callback_that_raises_stops_the_sweep_with_nothing_lost():
    with pytest.raises(ZeroDivisionError):
        tune(RATES, callbacks=[lambda *news: 1 / 0])
    assert tune(RATES).curves == tune(RATES, db="other.db").curves


def test_a_dataframe_and_the_models_of_kept_trials():
    optional("pandas")
    result = tune(RATES, {"checkpoints": {"keep": 2}})
    frame = result.to_dataframe()
    assert list(frame["params_lr"]) == [trial["params"]["lr"] for trial in result.leaderboard]
    assert list(frame["val_loss"]) == sorted(frame["value"])
    second, third = result.leaderboard[1:3]
    assert validate(result.model_of(second["number"]), [VALIDATION.tensors]) == pytest.approx(second["value"], rel=1e-5)
    with pytest.raises(ValueError, match="were not kept"):
        result.model_of(third["number"])
    assert pickle.loads(pickle.dumps(result)).curves == result.curves


def test_a_refit_trains_on_all_the_rows():
    def optimizer(model, lr):
        adam = optim.Adam(model.parameters(), lr)
        return [adam], [optim.lr_scheduler.StepLR(adam, 2)]

    sweep = sweep_of(RATES | {"batch_size": 100})
    result = hfta.tune(net, sweep, TRAINING, validation=VALIDATION, optimizer=optimizer)
    everything = [[torch.cat(pair) for pair in zip(TRAINING.tensors, VALIDATION.tensors, strict=True)]]

    def make(model):
        optimizers, (scheduler,) = optimizer(model, result.leaderboard[0]["params"]["lr"])
        return optimizers, [(scheduler, "epoch")]

    _, weights = plain_loop(net, make, EPOCHS, lambda: (everything, everything))
    torch.testing.assert_close(result.refit().state_dict(), weights[-1], rtol=1e-3, atol=1e-4)
    with pytest.raises(ValueError, match="can be joined"):
        tune(RATES, db="loaders.db").refit()


def test_a_sweep_is_replaced_only_when_asked_and_by_one_that_runs(tmp_path):
    first, other = tune(RATES), tune({"lr": 0.02}, {"name": "other"})
    with pytest.raises(ValueError, match="fails in every trial"):
        tune({}, build=lambda: nn.Linear(2, 3), replace=True)
    assert tune(RATES).curves == first.curves
    assert len(tune({"lr": [0.5]}, build=lambda: nn.Linear(6, 3), replace=True).leaderboard) == 1
    assert tune({"lr": 0.02}, {"name": "other"}).curves == other.curves
    assert len(list(tmp_path.rglob("*.safetensors"))) == 2


@pytest.mark.parametrize(("loss", "last"), [(nn.BCEWithLogitsLoss(), nn.Identity), (nn.BCELoss(), nn.Sigmoid)])
def test_one_output_for_two_classes_gets_their_metrics(loss, last):
    data, (x, y) = ((part.tensors[0], (part.tensors[1] > 0).float()[:, None]) for part in (TRAINING, VALIDATION))
    sweep = sweep_of(RATES, metric={"name": "val_auc", "also": "all"})
    result = hfta.tune(
        lambda outputs: nn.Sequential(nn.Linear(6, outputs), last()), sweep, data, validation=(x, y), loss=loss
    )
    scores = result.model[0](x).detach()
    expected = {
        "val_accuracy": metrics.accuracy_score(y, scores > 0),
        "val_f1": metrics.f1_score(y, scores > 0),
        "val_auc": metrics.roc_auc_score(y, scores),
    }
    assert {name: result.leaderboard[0]["metrics"][name] for name in expected} == pytest.approx(expected)


def test_a_parameter_that_changes_nothing_gets_a_warning(capsys):
    def build(units, dropout, rate):
        return nn.Sequential(nn.Linear(6, units), nn.Dropout(dropout), nn.Linear(units, 3))

    def optimizer(model, momentum, decay):
        return optim.SGD(model.parameters(), 0.1, momentum)

    space = {
        "units": [3, 4],
        "dropout": [0.1, 0.2],
        "rate": [1, 2],
        "momentum": [0.5, 0.9],
        "decay": [0, 1],
        "epochs": 1,
    }
    tune(space, {}, build=build, optimizer=optimizer)
    warnings = [line for line in capsys.readouterr().err.splitlines() if "makes no difference" in line]
    assert sorted(line.split(" makes")[0].split()[-1] for line in warnings) == ["decay", "rate"]


def test_a_backup_during_a_sweep_loses_no_result():
    backups = []

    def build():
        if Path("hfta-tune.db-wal").exists() and not backups:
            # Closing a file ends all of this process's POSIX locks on it.
            backups.extend(Path(f"hfta-tune.db{ending}").read_bytes() for ending in ("", "-wal", "-shm"))
            call("list")  # A reader that takes itself for the last one removes the log.
            backups.append(Path("hfta-tune.db-wal").exists())
        return net()

    result = tune(RATES, build=build)
    assert backups[-1] is True
    assert not Path("hfta-tune.db-wal").exists()
    assert [row["value"] for row in json.loads(call("leaderboard", "--json").stdout)] == [
        row["value"] for row in result.leaderboard
    ]
