"""The tabular model and its ensemble, against plain PyTorch and scikit-learn, and the file that ships them."""

import json
import math
import os
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas
import pytest
import torch
from program import call
from safetensors import safe_open
from sklearn import metrics, tree
from table_cases import QUICK, day, predictions, run, write_table
from torch.nn import functional


def amounts(draw, row):
    a, b, shop = draw.random(), draw.expovariate(1), draw.randrange(40)
    return [a if row % 9 else "", b, f"shop{shop}", math.exp(2 * a + math.sin(shop)) * draw.uniform(0.8, 1.2)]


def classes(draw, row):
    *inputs, amount = amounts(draw, row)
    return [*inputs, "low" if amount < 2 else "middle" if amount < 4 else "high"]


def encode(spec, cells, model):
    """An input's plain value, and its bins."""
    values = torch.tensor(cells.isna().to_numpy() if "part" in spec else cells.to_numpy(), dtype=torch.float64)
    x = ((values - spec.get("mean", 0)) * spec["factor"]).nan_to_num()
    quantiles = spec.get("quantiles", [])
    most = len(quantiles) - 1
    bins = min(model["bins"], most)
    edges = {quantiles[(edge * most + bins // 2) // bins] for edge in range(bins + 1)} if bins > 0 else set()
    edges |= {side for sides in spec.get("splits", [])[: model["splits"]] for side in sides}
    edges = [(one - spec["mean"]) * spec["factor"] for one in sorted(edges)]
    shares = [
        (((x - low) / (high - low)).clamp(0, 1) - min(max(-low / (high - low), 0), 1))
        * min(1, 3 / (len(edges) - 1) ** 0.5)
        for low, high in zip(edges, edges[1:], strict=False)
    ]
    return x / (1 + (x / 4) ** 2).sqrt(), shares


def plain_model(weight, model, data, table):
    def linear(name, x):
        return functional.linear(x, weight(f"{name}.weight").double(), weight(f"{name}.bias").double())

    *numbers, shop = data["inputs"]
    encoded = [encode(spec, table[spec["column"]], model) for spec in numbers]
    x = linear("numbers", torch.stack([one for one, _ in encoded] + [one for _, some in encoded for one in some], 1))
    rows = [shop["categories"].index(name) + 1 for name in table["shop"]]
    x = x + linear("categories", weight("embedding.weight")[rows].double())
    for name in *(f"hidden{layer}" for layer in range(model["depth"] - 1)), "output":
        x = linear(f"head.{name}", getattr(functional, model["activation"])(x))
    target = data["target"]
    if "classes" in target:
        return x.softmax(1)
    if model["link"] == "log":
        return (x.exp() * target["mean"]).clamp(max=2 * target["trained_range"][1])
    return x * target["scale"] + target["mean"]


def plain_predictions(path, table):
    with safe_open(path, "pt") as file:
        metadata, total = file.metadata(), 0
        for index, share in enumerate(json.loads(metadata["weights"])):
            prefix = f"model{index}/" if index else ""
            model, data = (json.loads(metadata.get(prefix + key, metadata[key])) for key in ("model", "preprocessing"))
            total += share * plain_model(lambda name, prefix=prefix: file.get_tensor(prefix + name), model, data, table)
    return total.numpy()


def stored(column):
    with closing(sqlite3.connect("hfta-tune.db")) as database:
        return database.execute(f"SELECT {column} FROM sweeps").fetchone()[0]


@pytest.mark.parametrize("kernels", ["lanes", "single", "aten"])
@pytest.mark.parametrize("link", ["identity", "log"])
def test_a_trials_score_is_that_of_its_weights_in_plain_pytorch(kernels, link):
    write_table("a,b,shop,y", amounts, 400)
    write_table("a,b,shop,y", amounts, 100, "held.csv", seed=1)
    said = run("--set=data.validation_path=held.csv", f"--set=link={link}", "--set=bins=8", f"--kernels={kernels}")[1]
    assert "unfused" not in said
    winner, held = json.loads(call("leaderboard", "--json").stdout)[0], pandas.read_csv("held.csv")
    call("export", f"--trial={winner['number']}", "--output=one.safetensors")
    error = metrics.root_mean_squared_error(held["y"], plain_predictions("one.safetensors", held))
    assert error == pytest.approx(winner["value"], rel=1e-4) and error < 0.5 * held["y"].std()


@pytest.mark.parametrize("make_row", [amounts, classes])
def test_the_splits_are_those_of_a_decision_tree_on_the_training_rows(make_row):
    write_table("a,b,shop,y", make_row, 3000)
    write_table("a,b,shop,y", make_row, 100, "held.csv", seed=1)
    run(
        "--set=data.validation_path=held.csv", "--set=data.test_path=held.csv", "--set=epochs=1", "--set=ensemble=false"
    )
    call("export", "--output=one.safetensors")
    with safe_open("one.safetensors", "pt") as file:
        inputs = json.loads(file.metadata()["preprocessing"])["inputs"]
    splits = {spec["column"]: spec["splits"] for spec in inputs if "splits" in spec}
    table = pandas.read_csv("table.csv").dropna()
    grow = tree.DecisionTreeRegressor if make_row is amounts else tree.DecisionTreeClassifier
    grown = grow(max_leaf_nodes=len(splits["a"]) + 1, min_samples_leaf=5).fit(table[["a"]], table["y"]).tree_
    assert len(splits["a"]) > 1 and splits["b"] == []  # The target does not depend on b.
    assert sorted(np.mean(splits["a"], 1)) == pytest.approx(sorted(grown.threshold[grown.feature == 0]), abs=1e-6)


def test_the_l1_penalty_drops_an_input_that_is_noise():
    write_table("x,noise,y", lambda draw, row: [x := draw.random(), draw.random(), x + draw.gauss(0, 0.1)])
    ratios = []
    settings = [
        "run_cap=1",
        "ensemble=false",
        "bins=0",
        "splits=0",
        "epochs=100",
        "metric.summary=last",
        "patience=null",
    ]
    for l1 in 0, 0.01:
        run(*(f"--set={one}" for one in [f"l1={l1}", f"name=l1-{l1}", *settings]))
        call("export", "--output=one.safetensors")
        with safe_open("one.safetensors", "pt") as file:
            of_x, of_noise = file.get_tensor("numbers.weight").abs().sum(0)
        ratios.append(of_noise / of_x)
    assert ratios[1] < 0.2 < 0.5 < ratios[0]


@pytest.mark.parametrize("make_row", [amounts, classes])
def test_the_ensembles_test_scores_are_those_of_its_file(make_row):
    write_table("a,b,shop,y", make_row, 400)
    write_table("a,b,shop,y", make_row, 100, "held.csv", seed=1)
    run("--set=data.test_path=held.csv", "--set=data.folds=3", "--set=ensemble={size: 5}", "--set=run_cap=6")
    call("export")
    held = pandas.read_csv("held.csv")
    got, truth = plain_predictions("table-y-ensemble.safetensors", held), held["y"]
    if make_row is amounts:
        wanted = {
            "test_rmse": metrics.root_mean_squared_error(truth, got),
            "test_mae": metrics.mean_absolute_error(truth, got),
            "test_r2": metrics.r2_score(truth, got),
        }
    else:
        guesses = np.array(["high", "low", "middle"])[got.argmax(1)]
        wanted = {
            "test_loss": metrics.log_loss(truth, got),
            "test_accuracy": metrics.accuracy_score(truth, guesses),
            "test_balanced_accuracy": metrics.balanced_accuracy_score(truth, guesses),
            "test_f1": metrics.f1_score(truth, guesses, average="macro"),
            "test_auc": metrics.roc_auc_score(truth, got, multi_class="ovr"),
        }
        assert json.loads(stored("errors"))["counts"] == metrics.confusion_matrix(truth, guesses).tolist()
    assert json.loads(stored("ensemble"))["test"] == pytest.approx(wanted, rel=1e-4)


def test_no_test_row_takes_part_in_the_choice():
    write_table("a,b,shop,y", amounts, 400)
    members = []
    for seed in 1, 2:
        write_table("a,b,shop,y", amounts, 50, "held.csv", seed=seed)
        Path("hfta-tune.db").unlink(missing_ok=True)
        run("--set=data.test_path=held.csv", "--set=ensemble={size: 8}")
        members.append(json.loads(stored("ensemble"))["members"])
    assert members[0] == members[1] and len(members[0]) > 1


def test_the_last_model_has_seen_the_test_rows():
    write_table("x,kind,y", lambda draw, row: [x := draw.random(), draw.choice("ab"), x + draw.gauss(0, 0.1)])
    write_table("x,kind,y", lambda draw, row: [x := draw.random(), "c", x + 5], 60, "held.csv")
    test = run("--set=data.test_path=held.csv", "--set=metric.summary=last", "--set=patience=null")[0]
    assert test["test_rmse"] > 4 and json.loads(stored("ensemble"))["test"]["test_rmse"] > 4
    errors = pandas.DataFrame(predictions("held.csv")[0])["prediction"].astype(float) - pandas.read_csv("held.csv")["y"]
    assert errors.abs().mean() < 0.5


def test_in_time_order_half_of_the_last_models_train_to_the_end():
    write_table("date,x,y", lambda draw, row: [day(row), x := draw.random(), x if row < 210 else -x])
    run()
    call("export", "--output=model.safetensors")
    with safe_open("model.safetensors", "pt") as file:
        early, late = (json.loads(file.metadata()[key])["refit_epochs"] for key in ("trial", "model1/trial"))
    assert early < late == 25


@pytest.mark.parametrize("flags", [[], ["--set=ensemble=false", "--set=data.folds=3"]])
def test_the_exported_file_predicts_alike_with_no_database(flags):
    write_table("a,b,shop,y", classes, 200)
    run("--set=epochs=3", *flags, table=os.path.abspath("table.csv"))
    before = predictions("table.csv")[0]
    call("export", "--output=model.safetensors")
    Path("hfta-tune.db").unlink()
    shutil.rmtree("hfta-tune.db.checkpoints")
    assert os.getcwd().encode() not in (model := Path("model.safetensors").read_bytes())
    for words in ["table.csv", "--model=model.safetensors"], ["model.safetensors", "table.csv"]:
        rows, said = predictions(*words)
        assert rows == before and "On the 200 rows with a known target" in said
    Path("model.safetensors").write_bytes(model[:-1] + bytes([model[-1] ^ 1]))
    assert "checksum" in call("predict", "table.csv", "model.safetensors", status=2).stderr


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_sweep_that_stops_in_its_last_training_ends_with_the_same_file(how):
    write_table("a,b,shop,y", amounts, 600)
    # So many members keep the last training going long after the signal is sent.
    words = ["run", "table.csv", "--target=y", *QUICK, "--set=run_cap=2", "--set=ensemble.size=64"]
    call(*words, "--db=whole.db")
    with subprocess.Popen([os.environ["HFTA_TUNE"], *words], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Trained "))
        time.sleep(0.1)
        process.send_signal(how)
    assert process.returncode != 0 and stored("ensemble") == ""
    call("resume", "--device=cpu")
    assert predictions("table.csv")[0] == predictions("table.csv", "--db=whole.db")[0]


def test_more_trials_make_a_new_ensemble_in_place_of_the_old():
    write_table("a,b,shop,y", amounts, 200)
    run("--set=run_cap=1", "--set=epochs=5")
    before = stored("ensemble")
    call("resume", "--set=run_cap=8", "--device=cpu")
    assert stored("ensemble") != before
    assert [file.name for file in Path().glob("*.checkpoints/*/ensemble*")] == [stored("model_file")]
