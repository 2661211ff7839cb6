"""hfta.optimize, with real studies. It runs on the Optuna that is first on the path."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import optuna
import pytest
import torch.nn.functional as F
from optuna.trial import FixedTrial, TrialState
from recipes import EPOCHS, TRAINING, VALIDATION, check, kill_and_go_on, plain_loop
from torch import nn, optim
from torch.utils.data import DataLoader

import hfta


def build(trial):
    sizes = [6] + [trial.suggest_int(f"units.{i}", 3, 5) for i in range(trial.suggest_int("layers", 1, 2))]
    activation = trial.suggest_categorical("activation", ["Tanh", "SiLU"])
    pairs = zip(sizes, sizes[1:], strict=False)
    layers = [layer for pair in pairs for layer in (nn.Linear(*pair), getattr(nn, activation)())]
    return nn.Sequential(*layers, nn.Linear(sizes[-1], 3))


def optimizer(model, trial):
    kind = getattr(optim, trial.suggest_categorical("optimizer", ["Adam", "SGD", "Adagrad"]))
    return kind(model.parameters(), trial.suggest_float("lr", 1e-3, 0.1, log=True))


def data(trial):
    return DataLoader(TRAINING, trial.suggest_categorical("batch_size", [8, 16])), DataLoader(VALIDATION, 8)


def step(model, batch, trial):
    smoothing = trial.suggest_float("smoothing", 0, 0.2) if model.training else 0.0
    scores = model(batch[0])
    return {"loss": F.cross_entropy(scores, batch[1], label_smoothing=smoothing), "size": scores.abs().mean()}


def alone(params):
    trial = FixedTrial(params)
    return plain_loop(
        lambda: build(trial),
        lambda model: ([optimizer(model, trial)], []),
        data=lambda: data(trial),
        step=lambda model, batch: step(model, batch, trial)["loss"],
    )


def optimize(study, n_trials=12, **options):
    options = {"optimizer": optimizer, "step": step, "device": "cpu", "sweep": {"round_size": 4}} | options
    return hfta.optimize(study, options.pop("build", build), data, n_trials=n_trials, epochs=EPOCHS, **options)


def stored_study():
    pruner, sampler = optuna.pruners.MedianPruner(n_startup_trials=2), optuna.samplers.TPESampler(seed=1)
    return optuna.create_study(
        storage="sqlite:///optuna.db", study_name="s", pruner=pruner, sampler=sampler, load_if_exists=True
    )


def check_agreement(study, result):
    assert len(study.trials) == len(result.leaderboard)
    for ours in result.leaderboard:
        theirs = study.trials[ours["number"]]
        assert (theirs.state.name, theirs.params | {"epochs": EPOCHS}) == (ours["state"], ours["params"])
        assert theirs.intermediate_values == dict(enumerate(result.curves[ours["number"]]["val_loss"], 1))
        assert theirs.value == ours["value"]
    assert study.best_trial.number == result.leaderboard[0]["number"]


def test_the_study_chooses_prunes_and_hears_the_plain_loops_numbers():
    study = stored_study()
    result = optimize(study)
    check(result, alone)
    check_agreement(study, result)
    assert {trial.state for trial in study.trials} == {TrialState.COMPLETE, TrialState.PRUNED}


def test_a_killed_run_goes_on_with_the_same_trials_and_more_can_follow():
    result = kill_and_go_on(lambda **options: optimize(stored_study(), **options))
    check(result, alone)
    check_agreement(stored_study(), result)
    more = optimize(stored_study(), 14)
    assert len(more.leaderboard) == 14 and more.curves.items() >= result.curves.items()
    with pytest.raises(ValueError, match="but the study does not"):
        optimize(optuna.create_study(study_name="s"), 14)


def test_a_study_that_is_ahead_of_the_database_is_followed(tmp_path_factory):
    optimize(stored_study(), 4)
    shutil.copytree(".", earlier := tmp_path_factory.mktemp("earlier"), dirs_exist_ok=True)
    first = optimize(stored_study(), 8)
    with pytest.raises(ValueError, match="but the database does not have it"):
        optimize(stored_study(), 8, db=earlier / "hfta-tune.db")
    with closing(sqlite3.connect("hfta-tune.db")) as database, database:  # As a kill leaves it before a commit.
        database.execute("DELETE FROM metrics WHERE trial >= 4")
        database.execute("UPDATE runs SET state = 'WAITING', steps = 0, checkpoint = NULL WHERE trial >= 4")
        database.execute("UPDATE trials SET state = 'WAITING', epochs = 0, value = NULL WHERE trial >= 4")
    again = optimize(stored_study(), 8)
    assert again.curves == first.curves
    check_agreement(stored_study(), again)


@pytest.mark.filterwarnings("ignore:Choices for a categorical")
def test_code_that_refuses_the_middle_chooses_among_lambdas_and_reads_params():
    activations = [lambda: nn.Tanh(), lambda: nn.ReLU()]

    def picky(trial):
        if (units := trial.suggest_int("units", 2, 4)) == 3:
            raise optuna.TrialPruned()
        trial.suggest_float("lr", 0.01, 0.1)
        return nn.Sequential(nn.Linear(6, units), trial.suggest_categorical("f", activations)(), nn.Linear(units, 3))

    def its_step(model, batch, trial):
        assert trial.suggest_int("units", 2, 4) == model[0].out_features
        return F.cross_entropy(model(batch[0]), batch[1])

    def sgd(model, trial):
        return optim.SGD(model.parameters(), trial.params["lr"])

    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0), pruner=optuna.pruners.NopPruner())
    sweep = {"checkpoints": {"keep": "all"}}
    result = optimize(study, build=picky, step=its_step, optimizer=sgd, sweep=sweep)
    complete = study.get_trials(states=[TrialState.COMPLETE])
    assert len({trial.params["f"] for trial in complete}) == 2
    for trial in complete:
        assert type(result.model_of(trial.number)[1]) is type(trial.params["f"]())


def test_several_objectives():
    study = optuna.create_study(
        directions=["minimize", "maximize"], sampler=optuna.samplers.NSGAIISampler(population_size=4)
    )
    result = optimize(study, 8, metric=["val_loss", "val_size"])
    for trial in result.leaderboard:
        assert study.trials[trial["number"]].values == [trial["metrics"]["val_loss"], trial["metrics"]["val_size"]]


def test_a_grid_ends_by_itself_and_a_failure_or_a_refusal_is_told():
    def picky(trial):
        units = trial.suggest_categorical("units", [2, 3, 4, 5])
        if units == 4:
            raise optuna.TrialPruned()
        return nn.Sequential(nn.Linear(6, units), nn.Linear(2 if units == 5 else units, 3))

    study = optuna.create_study(sampler=optuna.samplers.GridSampler({"units": [2, 3, 4, 5]}))
    hfta.optimize(study, picky, TRAINING, n_trials=20, epochs=2, sweep={"round_size": 4, "parameters": {"lr": 0.01}})
    states = {trial.params["units"]: trial.state.name for trial in study.trials}
    assert (len(study.trials), states) == (4, {2: "COMPLETE", 3: "COMPLETE", 4: "PRUNED", 5: "FAIL"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": ["val_loss", "val_size"]}, "has 1 objectives"),
        ({"metric": "val_acc"}, "validation gives no val_acc"),
        ({"sweep": {"parameters": {"ema": [0, 0.9]}}}, "which the study would not see"),
        ({"sweep": {"method": "bayes"}}, "the study and the arguments decide"),
    ],
)
def test_mistakes_are_refused_before_a_trial_is_asked_for(options, message):
    study = optuna.create_study()
    with pytest.raises(ValueError, match=message):
        optimize(study, **options)
    assert not study.trials


def test_all_of_this_on_optuna_5():
    folder = Path(sys.prefix, "optuna5")
    if not folder.exists() and "HFTA_CI" not in os.environ:
        pytest.skip("./dev test has not installed Optuna 5.")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}
    script = "import optuna, pytest, sys; assert optuna.__version__[0] == '5'; sys.exit(pytest.main(sys.argv[1:]))"
    words = [__file__, "-q", "-p", "no:cacheprovider", "-k", "not optuna_5"]
    done = subprocess.run([sys.executable, "-c", script, *words], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
