"""An Optuna study with its own sampler, pruner and storage. Run it again after a kill, and it goes on."""

import optuna
import torch
from sklearn.datasets import load_digits
from torch import nn

import hfta


def net(trial: optuna.Trial) -> nn.Module:
    layers, inputs = nn.Sequential(), 64
    for layer in range(trial.suggest_int("layers", 1, 3)):
        units = trial.suggest_int(f"units_{layer}", 8, 128, log=True)
        layers.extend([nn.Linear(inputs, units), nn.ReLU()])
        inputs = units
    return layers.append(nn.Linear(inputs, 10))


def optimizer(model: nn.Module, trial: optuna.Trial) -> torch.optim.Optimizer:
    kind = getattr(torch.optim, trial.suggest_categorical("optimizer", ["Adam", "RMSprop", "SGD"]))
    return kind(model.parameters(), trial.suggest_float("lr", 1e-4, 0.1, log=True))


study = optuna.create_study(
    study_name="digits", storage="sqlite:///optuna.db", direction="maximize", load_if_exists=True
)
data = load_digits(return_X_y=True)
result = hfta.optimize(study, net, data, optimizer=optimizer, n_trials=24, epochs=8, metric="val_accuracy")
print(study.best_params, result.model)
