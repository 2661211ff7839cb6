"""A sweep as a careful user of Optuna and PyTorch writes it, with one process per core. sweeps.py times it.

torch_trial.py trains each trial. Prints a list of each configuration's last validation accuracy, which is NaN if it
diverged.
"""

import argparse
import json
import math
import multiprocessing
import os
from pathlib import Path
from typing import Any

import optuna
import torch
from optuna.storages.journal import JournalFileBackend, JournalStorage
from torch_trial import Config, Part, accuracies, load


def fit(trial: optuna.Trial, config: Config, train: Part, validation: Part) -> float:
    for epoch, accuracy in enumerate(accuracies(config, train, validation)):
        if math.isnan(accuracy):
            raise optuna.TrialPruned
        trial.report(accuracy, epoch)
    return accuracy


def suggest(trial: optuna.Trial, name: str, configs: list[Config]) -> Any:
    values = [config[name] for config in configs if name in config]
    if any(isinstance(value, float) for value in values):
        return trial.suggest_float(name, min(values), max(values))
    return trial.suggest_categorical(name, sorted(set(values)))


def open_study(journal: Path) -> optuna.Study:
    storage = JournalStorage(JournalFileBackend(str(journal)))
    return optuna.create_study(study_name="sweep", storage=storage, direction="maximize", load_if_exists=True)


def work(core: int, trials: int, configs: list[Config], args: argparse.Namespace) -> None:
    os.sched_setaffinity(0, [core])
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # As our kernels do.
    parts = load(args.data)

    def objective(trial: optuna.Trial) -> float:
        return fit(trial, {name: suggest(trial, name, configs) for name in configs[trial.number]}, *parts)

    open_study(args.journal).optimize(objective, n_trials=trials)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", type=Path, help="a line of JSON per trial, with its parameters")
    parser.add_argument("data", type=Path, help="an .npz file of x_train, y_train, x_val and y_val")
    parser.add_argument("journal", type=Path, help="a new file, for Optuna's storage")
    args = parser.parse_args()
    configs = [json.loads(line) for line in args.configs.read_text().splitlines()]

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = open_study(args.journal)
    for config in configs:
        study.enqueue_trial(config)
    cores = sorted(os.sched_getaffinity(0))
    shares = [(core, len(configs[place :: len(cores)]), configs, args) for place, core in enumerate(cores)]
    with multiprocessing.get_context("fork").Pool(len(cores)) as pool:  # So that PyTorch is imported only once.
        pool.starmap(work, shares, chunksize=1)
    complete = optuna.trial.TrialState.COMPLETE
    print(json.dumps([trial.value if trial.state == complete else math.nan for trial in study.trials]))


if __name__ == "__main__":
    main()
