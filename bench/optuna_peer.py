"""A sweep as a careful user of Optuna and PyTorch writes it, with one process per core. sweeps.py times it.

The data stay in tensors, with no DataLoader, and the optimizers are the fused ones. Prints a list of each
configuration's last validation accuracy, which is NaN if it diverged.
"""

import argparse
import json
import math
import multiprocessing
import os
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import torch
from optuna.storages.journal import JournalFileBackend, JournalStorage
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch_peer import make_model
from workloads import WORKLOADS

Config = dict[str, Any]
Part = tuple[Tensor, Tensor]  # Inputs and labels.

VALIDATION_BATCH = 512


def load(path: Path) -> tuple[Part, Part]:
    """The training and validation rows, standardised as hfta-tune does: by each input, or by the grey channel."""
    arrays = np.load(path)
    train, validation = (torch.from_numpy(arrays[name]).float() for name in ("x_train", "x_val"))
    if train.dim() == 3:
        train, validation = train[:, None], validation[:, None]
    deviation, mean = torch.std_mean(train, 0 if train.dim() == 2 else None, correction=0)
    factor = torch.where(deviation > 0, 1 / deviation, 0)
    labels = [torch.from_numpy(arrays[name]).long() for name in ("y_train", "y_val")]
    return ((train - mean) * factor, labels[0]), ((validation - mean) * factor, labels[1])


def build(config: Config, inputs: int, classes: int) -> nn.Module:
    if config["model"] == "lenet":
        return make_model(WORKLOADS["lenet"])
    layers: list[nn.Module] = []
    for _ in range(config["depth"]):
        layers += [nn.Linear(inputs, config["width"]), nn.ReLU(), nn.Dropout(config["dropout"])]
        inputs = config["width"]
    return nn.Sequential(*layers, nn.Linear(inputs, classes))


def fit(trial: optuna.Trial, config: Config, train: Part, validation: Part) -> float:
    (x, y), (val_x, val_y) = train, validation
    torch.manual_seed(config["seed"])
    model = build(config, x.shape[1], int(y.max()) + 1)
    kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[config["optimizer"]]
    settings = {name: config[name] for name in ("lr", "weight_decay", "momentum") if name in config}
    optimizer = kind(model.parameters(), **settings, fused=True)
    for epoch in range(config["epochs"]):
        model.train()
        for rows in torch.randperm(len(x)).split(config["batch_size"]):
            optimizer.zero_grad()
            cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()
        model.eval()
        with torch.inference_mode():
            logits = torch.cat([model(batch) for batch in val_x.split(VALIDATION_BATCH)])
            if not cross_entropy(logits, val_y).isfinite():
                raise optuna.TrialPruned
            accuracy = (logits.argmax(1) == val_y).float().mean().item()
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
