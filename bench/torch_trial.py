"""One trial of a sweep as a careful user of PyTorch writes it: tensors with no DataLoader, and a fused optimizer.

As a script it is the plain loop that gpu_sweeps.py times. It trains the configurations one after another, and prints
a line of JSON for each, with its seconds and its last validation accuracy.
"""

import argparse
import json
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch_peer import make_model
from workloads import WORKLOADS

Config = dict[str, Any]
Part = tuple[Tensor, Tensor]  # Inputs and labels.

VALIDATION_BATCH = 512


def load(path: Path, device: str = "cpu") -> tuple[Part, Part]:
    """The training and validation rows, standardised as hfta-tune does: by each input, or by the grey channel."""
    arrays = np.load(path)
    train, validation = (torch.from_numpy(arrays[name]).float() for name in ("x_train", "x_val"))
    if train.dim() == 3:
        train, validation = train[:, None], validation[:, None]
    deviation, mean = torch.std_mean(train, 0 if train.dim() == 2 else None, correction=0)
    factor = torch.where(deviation > 0, 1 / deviation, 0)
    inputs = [((rows - mean) * factor).to(device) for rows in (train, validation)]
    labels = [torch.from_numpy(arrays[name]).long().to(device) for name in ("y_train", "y_val")]
    return (inputs[0], labels[0]), (inputs[1], labels[1])


def build(config: Config, inputs: int, classes: int) -> nn.Module:
    if config["model"] == "lenet":
        return make_model(WORKLOADS["lenet"])
    layers: list[nn.Module] = []
    for _ in range(config["depth"]):
        layers += [nn.Linear(inputs, config["width"]), nn.ReLU(), nn.Dropout(config["dropout"])]
        inputs = config["width"]
    return nn.Sequential(*layers, nn.Linear(inputs, classes))


def accuracies(config: Config, train: Part, validation: Part) -> Iterator[float]:
    """Trains on the data's device, and gives each epoch's validation accuracy. A NaN means it diverged, and is last."""
    (x, y), (val_x, val_y) = train, validation
    torch.manual_seed(config["seed"])
    model = build(config, x.shape[1], int(y.max()) + 1).to(x.device)
    kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[config["optimizer"]]
    settings = {name: config[name] for name in ("lr", "weight_decay", "momentum") if name in config}
    optimizer = kind(model.parameters(), **settings, fused=True)
    for _ in range(config["epochs"]):
        model.train()
        for rows in torch.randperm(len(x)).to(x.device).split(config["batch_size"]):
            optimizer.zero_grad()
            cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()
        model.eval()
        with torch.inference_mode():
            logits = torch.cat([model(batch) for batch in val_x.split(VALIDATION_BATCH)])
            diverged = not cross_entropy(logits, val_y).isfinite()
            accuracy = (logits.argmax(1) == val_y).float().mean().item()
        yield math.nan if diverged else accuracy
        if diverged:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", type=Path, help="a line of JSON per trial, with its parameters")
    parser.add_argument("data", type=Path, help="an .npz file of x_train, y_train, x_val and y_val")
    parser.add_argument("--device", required=True)
    args = parser.parse_args()
    parts = load(args.data, args.device)
    for line in args.configs.read_text().splitlines():
        began = time.perf_counter()
        *_, accuracy = accuracies(json.loads(line), *parts)
        print(json.dumps({"seconds": time.perf_counter() - began, "accuracy": accuracy}))


if __name__ == "__main__":
    main()
