"""`hfta-tune predict`, and the metrics, with scikit-learn and PyTorch as the references."""

import csv
import io
import json
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from program import call
from sklearn import metrics

import hfta

NET = """
from torch import nn

def net(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(0.5), nn.Linear(8, outputs))
"""


def write_table(name: str, rows: int, classes: int) -> np.ndarray:
    """The target is an amount if there are no classes. Otherwise the first class is the most common. Returns it."""
    draw = np.random.default_rng(rows)
    x, colour = draw.normal(50, 10, rows), draw.integers(3, size=rows)
    signal = (x - 50) / 10 + colour + draw.normal(size=rows)
    target = np.digitize(signal, [2, 3][: classes - 1]) if classes else (1000 + 100 * signal).round(1)
    lines = (f"r{i},{'' if i % 11 == 3 else x[i]},{'RGB'[colour[i]]},{target[i]}\n" for i in range(rows))
    Path(name).write_text("name,x,colour,y\n" + "".join(lines))
    return target


def tune(data: dict[str, Any], parameters: dict[str, Any] | None = None, **settings: Any) -> dict[str, Any]:
    """On train.csv. Returns the winner."""
    sweep = {"method": "grid", "data": {"path": "train.csv"} | data} | settings
    sweep["parameters"] = {"lr": [0.003, 0.03], "epochs": 4} | ({"width": 8} if parameters is None else parameters)
    Path("sweep.yaml").write_text(json.dumps(sweep))
    call("run", "sweep.yaml", "--device=cpu")
    return json.loads(call("leaderboard", "--json").stdout)[0]


def predict(*words: str) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(call("predict", *words).stdout)))


def numbers(rows: list[dict[str, str]], prefix: str) -> np.ndarray:
    return np.array([[float(cell) for name, cell in row.items() if name.startswith(prefix)] for row in rows])


def class_scores(truth: np.ndarray, shares: np.ndarray) -> dict[str, float]:
    guess, is_binary = shares.argmax(1), shares.shape[1] == 2
    return {
        "loss": metrics.log_loss(truth, shares),
        "accuracy": metrics.accuracy_score(truth, guess),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, guess),
        "f1": metrics.f1_score(truth, guess, average="binary" if is_binary else "macro"),
        "auc": metrics.roc_auc_score(truth, shares[:, 1] if is_binary else shares, multi_class="ovr"),
    }


def amount_scores(truth: np.ndarray, guess: np.ndarray) -> dict[str, float]:
    return {
        "rmse": metrics.root_mean_squared_error(truth, guess),
        "mae": metrics.mean_absolute_error(truth, guess),
        "r2": metrics.r2_score(truth, guess),
    }


@pytest.mark.parametrize("classes, model", [(2, "mlp"), (3, "mlp"), (0, "mlp"), (3, "net.py:net")])
def test_the_winners_scores_are_scikit_learns_of_its_predictions(classes: int, model: str) -> None:
    Path("net.py").write_text(NET)
    write_table("train.csv", 200, classes)
    # The validation rows take several batches, and the predictions more than one.
    truths = {"val": write_table("val.csv", 1100, classes), "test": write_table("test.csv", 90, classes)}
    data = {"validation_path": "val.csv", "test_path": "test.csv"}
    winner = tune(data, {"model": model}, metric={"name": "val_loss", "also": "all"})
    for part, truth in truths.items():
        rows = predict(f"{part}.csv")
        if classes:
            shares = numbers(rows, "probability_").astype(np.float32)
            assert (numbers(rows, "prediction")[:, 0] == shares.argmax(1)).all()
        want = class_scores(truth, shares) if classes else amount_scores(truth, numbers(rows, "prediction"))
        stored = winner["metrics"] | winner["test"]
        assert {name: stored[f"{part}_{name}"] for name in want} == pytest.approx(want, rel=1e-5)


def test_metrics_of_data_in_memory_are_scikit_learns_and_are_measured_only_if_named() -> None:
    x, y = torch.randn(700, 3), torch.randn(700, 2)
    sweep = {"method": "grid", "metric": "val_r2", "parameters": {"epochs": 2, "lr": [0.01, 0.1]}}
    result = hfta.tune(lambda: torch.nn.Linear(3, 2), sweep, (x[:50], y[:50]), validation=(x, y))
    assert result.leaderboard[0]["value"] == pytest.approx(metrics.r2_score(y, result.model(x).detach()), rel=1e-5)
    assert result.leaderboard[0]["value"] > result.leaderboard[1]["value"]

    write_table("train.csv", 50, 2)
    assert tune({})["metrics"].keys() == {"train_loss", "val_loss", "val_accuracy"}


@pytest.mark.parametrize("model", ["mlp", "linear.py:linear"])
def test_class_weights_weigh_the_training_loss_as_pytorchs_do(model: str) -> None:
    Path("linear.py").write_text("from torch import nn\nlinear = lambda inputs, outputs: nn.Linear(inputs, outputs)")
    truth = torch.tensor(write_table("train.csv", 100, 3))
    data = {"validation_path": "train.csv", "class_weights": "balanced"}
    winner = tune(data, {"model": model, "lr": 0, "epochs": 1, "batch_size": 100})
    logits = torch.tensor(numbers(predict("train.csv"), "probability_")).log()
    weights = 1 / truth.bincount().double()
    assert winner["metrics"]["train_loss"] == pytest.approx(F.cross_entropy(logits, truth, weights).item(), rel=1e-5)
    assert winner["metrics"]["val_loss"] == pytest.approx(F.cross_entropy(logits, truth).item(), rel=1e-5)


def test_folds_are_averaged_and_kept_columns_stay_text() -> None:
    write_table("train.csv", 60, 2)
    tune({"folds": 2})
    Path("new.csv").write_text("Colour;Name;X\n\nR;=1+1;41,5\nmauve;b;\n")
    both, first, second = (predict("new.csv", "--keep=name", *run) for run in ([], ["--run=0"], ["--run=1"]))
    assert [(row["line"], row["Name"]) for row in both] == [("3", "'=1+1"), ("4", "b")]
    assert first != second
    assert numbers(both, "prob") == pytest.approx((numbers(first, "prob") + numbers(second, "prob")) / 2, abs=1e-6)


def test_classes_that_are_signs_come_back_as_they_were() -> None:
    Path("train.csv").write_text("x,y\n" + "".join(f"{x},{'+' if x > 0 else '-'}\n" for x in range(-30, 30)))
    tune({}, {"lr": 0.03, "epochs": 10})
    assert {row["prediction"] for row in predict("train.csv")} == {"+", "-"}


def test_a_refit_is_the_trial_trained_on_every_row_and_changes_nothing_stored() -> None:
    write_table("train.csv", 80, 0)
    parameters = {"width": 8, "lr": 0.03, "dropout": 0.2, "schedule": "cosine"}
    tune({"test": 0.2}, parameters)
    database = Path("hfta-tune.db").read_bytes()
    refitted = predict("train.csv", "--refit", "--save=all.safetensors")
    assert Path("hfta-tune.db").read_bytes() == database and b"refit_epochs" in Path("all.safetensors").read_bytes()
    assert refitted != predict("train.csv")

    write_table("val.csv", 10, 0)
    tune({"validation_path": "val.csv"}, parameters, name="on-every-row")
    assert refitted == predict("train.csv", "on-every-row")

    Path("train.csv").rename("moved.csv")
    write_table("train.csv", 81, 0)
    assert "no longer holds the table" in call("predict", "moved.csv", "sweep", "--refit", status=2).stderr
    assert refitted == predict("moved.csv", "sweep", "--refit", "--set=data.path=moved.csv")


def test_mistakes_are_refused_and_write_nothing() -> None:
    write_table("train.csv", 40, 2)
    tune({}, {"width": 8, "lr": [0.01, 1e30], "optimizer": "sgd"})
    Path("new.csv").write_text("x,colour\n1,R\n")
    Path("narrow.csv").write_text("x,y\n1,0\n")
    for words, message in {
        ("narrow.csv", "-o", "out.csv"): 'it has no column "colour"',
        ("new.csv", "-o", "./new.csv"): "this is the table to predict for",
        ("new.csv", "-o", "train.csv"): "this is a sweep's data",
        ("new.csv", "-o", "hfta-tune.db-journal"): "this is the database",
        ("new.csv", "--refit", "--save=./out.csv", "-o", "out.csv"): "are the same",
        ("new.csv", "--refit", "--save=out.csv", "-o", "absent/p.csv"): "there is no folder absent",
        ("new.csv", "--set=data.target=x"): "cannot change that",
        ("new.csv", "--trial=1", "--refit"): "its state is DIVERGED",
    }.items():
        assert message in call("predict", *words, status=2).stderr
    assert not Path("out.csv").exists() and Path("new.csv").read_text() == "x,colour\n1,R\n"
