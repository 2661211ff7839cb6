"""`hfta-tune export --optuna`, as Optuna reads it."""

import json
import math
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from program import LOG_RATE, call, run_sweep

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # As when Optuna has to adjust a distribution.


def exported(name: str = "sweep") -> optuna.Study:
    """Optuna checks a trial only when one is added, so all are also added to another study."""
    call("export", "--optuna", name)
    study = optuna.load_study(study_name=name, storage=JournalStorage(JournalFileBackend(f"{name}-optuna.log")))
    optuna.create_study(direction=study.direction).add_trials(study.trials)
    return study


@pytest.mark.parametrize("metric", ["val_accuracy", "val_loss"])
def test_optuna_has_every_trial_and_the_same_best_value(metric: str) -> None:
    space = {
        "lr": LOG_RATE,
        "optimizer": ["sgd", "adam"],
        "momentum": {"min": 0, "max": 0.9, "step": 0.1},
        "width": {"min": 4, "max": 10, "step": 3},
        "weight_decay": {"distribution": "log_normal", "mu": -9, "sigma": 1},
    }
    first = [{"lr": 1e30, "optimizer": "sgd"}, {"width": 10**12}]  # One diverges and one fails.
    began = datetime.now()
    trials = run_sweep(
        space, metric=metric, method="hyperband", hyperband={"max_epochs": 9}, run_cap=68, try_first=first
    )
    study = exported()

    assert study.user_attrs["winner"] == trials[0]["number"] and study.best_value == trials[0]["value"]
    assert study.metric_names == [metric]
    assert {trial["state"] for trial in trials} == {"COMPLETE", "PRUNED", "DIVERGED", "FAIL"}
    assert len(study.trials) == len(trials)
    for ours, theirs in zip(sorted(trials, key=lambda trial: trial["number"]), study.trials, strict=True):
        assert theirs.params == ours["params"]
        assert theirs.state.name == ours["state"].replace("DIVERGED", "FAIL")
        assert ours["metrics"].items() <= theirs.user_attrs.items()
        assert theirs.user_attrs.get("reason") == ours.get("reason")
        assert theirs.datetime_start and theirs.datetime_complete
        assert began - timedelta(seconds=1) <= theirs.datetime_start <= theirs.datetime_complete <= datetime.now()
        if theirs.state.name != "FAIL":
            assert theirs.value == ours["value"]
            assert list(theirs.intermediate_values) == list(range(1, ours["epochs"] + 1))
            assert theirs.intermediate_values[ours["epochs"]] == ours["value"]
            assert theirs.datetime_start < theirs.datetime_complete

    distributions = {name: each for trial in study.trials for name, each in trial.distributions.items()}
    decays = [trial["params"]["weight_decay"] for trial in trials]
    assert distributions == {
        "lr": FloatDistribution(1e-4, 1e30, log=True),
        "optimizer": CategoricalDistribution(["sgd", "adam"]),
        "momentum": FloatDistribution(0, 0.9, step=0.1),
        "width": IntDistribution(4, 10**12, step=1),
        "weight_decay": FloatDistribution(min(decays), max(decays), log=True),
    }


def test_tied_values_stay_equal_and_the_winner_is_named() -> None:
    trials = run_sweep({"lr": [0.02, 0.021, 0.022, 0.023, 0.024, 0.025], "width": 8, "epochs": 20}, method="grid")
    tied = [trial["number"] for trial in trials if trial["value"] == trials[0]["value"]]
    assert min(tied) < trials[0]["number"], "this sweep no longer has such a tie"
    study = exported()
    assert {study.trials[number].value for number in tied} == {trials[0]["value"]}
    assert study.best_trial.number == min(tied) and study.user_attrs["winner"] == trials[0]["number"]


def test_the_calls_of_optuna_dashboard_work_and_the_study_can_go_on() -> None:
    run_sweep({"lr": LOG_RATE, "width": {"min": 4, "max": 16, "step": 4}, "epochs": 2}, run_cap=20, metric="val_loss")
    study = exported()
    storage = JournalStorage(JournalFileBackend("sweep-optuna.log"))
    (frozen,) = storage.get_all_studies()
    assert frozen.study_name == "sweep" and frozen.direction.name == "MINIMIZE"
    assert optuna.get_all_study_summaries(storage)[0].n_trials == 20
    for trial in storage.get_all_trials(frozen._study_id):
        assert not any(map(math.isnan, trial.values)) and trial.distributions["width"] == IntDistribution(4, 16, step=4)
        json.dumps([trial.user_attrs, trial.system_attrs, trial.intermediate_values], allow_nan=False)
    assert set(optuna.importance.get_param_importances(study)) == {"lr", "width", "epochs"}

    study.optimize(lambda trial: trial.suggest_float("lr", 1e-4, 1, log=True), n_trials=1)
    assert study.trials[-1].number == 20


def test_a_sweep_that_is_under_way_in_a_database_with_no_times() -> None:
    shutil.copy(Path(__file__).parents[1] / "fixtures/schema3/hfta-tune.db", ".")
    with closing(sqlite3.connect("hfta-tune.db", isolation_level=None)) as database:
        database.execute("UPDATE arrays SET started = NULL, ended = NULL")
    assert {trial.state.name for trial in exported("interrupted").trials} == {"RUNNING"}
    assert "excludes" in call("export", "--optuna", "--trial", "1", status=2).stderr
