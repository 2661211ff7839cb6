"""Times whole sweeps over search spaces as people write them, beside plain PyTorch on the same trials and epochs.

Both sides have one thread and tensors in memory, and are timed in CPU seconds. Ours count capture, checks and storage.
Prints a line of JSON per round, and then a table of medians on standard error.
"""

import argparse
import contextlib
import gzip
import io
import json
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from arguments import names_among, positive
from compare import say
from sklearn.datasets import load_digits
from summary import figure, markdown, ratio, series
from torch import Tensor, nn

import hfta

Rows = tuple[Tensor, Tensor]
FASHION = Path("/usr/share/datasets/fashion-mnist")


def split(x: Tensor, y: Tensor, train: int, validation: int) -> tuple[Rows, Rows]:
    return (x[:train], y[:train]), (x[-validation:], y[-validation:])


def fashion(train: int, validation: int) -> tuple[Rows, Rows]:
    def read(name: str, header: int) -> Tensor:
        return torch.tensor(np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8, offset=header))

    images, labels = read("train-images-idx3-ubyte.gz", 16), read("train-labels-idx1-ubyte.gz", 8)
    return split(images.view(-1, 1, 28, 28) / 255, labels.long(), train, validation)


def digits() -> tuple[Rows, Rows]:
    x, y = map(torch.tensor, load_digits(return_X_y=True))
    return split(x.float() / 16, y, 1437, 360)


def mlp(inputs: int, sizes: Sequence[int], dropouts: Sequence[float], activation: str = "ReLU") -> nn.Module:
    layers: list[nn.Module] = [nn.Flatten()]
    for size, dropout in zip(sizes, dropouts, strict=True):
        layers += [nn.Linear(inputs, size), getattr(nn, activation)(), nn.Dropout(dropout)]
        inputs = size
    return nn.Sequential(*layers, nn.Linear(inputs, 10))


def small(hidden: int, layers: int, dropout: float, act: str = "ReLU") -> nn.Module:
    return mlp(64, [hidden] * layers, [dropout] * layers, act)


def layered(layers: int, u0: int, d0: float, u1: int = 4, d1: float = 0.0, u2: int = 4, d2: float = 0.0) -> nn.Module:
    return mlp(784, [u0, u1, u2][:layers], [d0, d1, d2][:layers])


def lenet(first: int, second: int) -> nn.Module:
    features = [nn.Conv2d(1, 6, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2)]
    head = [nn.Linear(256, first), nn.ReLU(), nn.Linear(first, second), nn.ReLU(), nn.Linear(second, 10)]
    return nn.Sequential(*features, nn.Flatten(), *head)


class Residual(nn.Module):
    def __init__(self, hidden: int, blocks: int, norm: str, act: str, dropout: float) -> None:
        super().__init__()
        self.first, self.last = nn.Linear(64, hidden), nn.Linear(hidden, 10)
        self.blocks = nn.ModuleList(
            nn.Sequential(getattr(nn, norm)(hidden), nn.Linear(hidden, hidden), getattr(nn, act)(), nn.Dropout(dropout))
            for _ in range(blocks)
        )

    def forward(self, x: Tensor) -> Any:
        x = self.first(x)
        for block in self.blocks:
            x = x + block(x)
        return self.last(x)


@dataclass(frozen=True)
class Space:
    build: Callable[..., nn.Module]
    data: Callable[[], tuple[Rows, Rows]]
    trials: int
    parameters: dict[str, Any]
    settings: dict[str, Any] = field(default_factory=dict)


def log(low: float, high: float) -> dict[str, Any]:
    return {"distribution": "log_uniform_values", "min": low, "max": high}


DROPOUT, UNITS, POWERS = {"min": 0.2, "max": 0.5}, {"min": 4, "max": 128}, [2**i for i in range(9)]
ON_DIGITS = {"lr": log(1e-4, 0.1), "dropout": DROPOUT, "optimizer": "adam", "batch_size": 32, "epochs": 20}
PER_LAYER: dict[str, Any] = {
    f"{letter}{layer}": {**values, **({"when": {"layers": list(range(layer + 1, 4))}} if layer else {})}
    for layer in range(3)
    for letter, values in (("u", dict[str, Any](UNITS)), ("d", DROPOUT))
}
SPACES = {
    "fixed": Space(small, digits, 48, ON_DIGITS | {"hidden": 72, "layers": 2}),
    "sizes": Space(small, digits, 48, ON_DIGITS | {"hidden": UNITS, "layers": [1, 2, 3]}),
    "lists": Space(
        small,
        digits,
        96,
        ON_DIGITS
        | {"hidden": [32, 64, 128], "layers": [1, 2, 3], "batch_size": [16, 32, 64], "act": ["ReLU", "Tanh", "GELU"]},
        {"method": "bayes", "early_terminate": {"type": "hyperband", "min_iter": 2}},
    ),
    "layers": Space(
        layered,
        partial(fashion, 3840, 1280),
        32,
        PER_LAYER
        | {
            "layers": [1, 2, 3],
            "optimizer": ["adam", "rmsprop", "sgd"],
            "lr": log(1e-5, 0.1),
            "batch_size": 128,
            "epochs": 10,
        },
    ),
    "lenet": Space(
        lenet,
        partial(fashion, 1600, 400),
        12,
        {
            "first": POWERS,
            "second": POWERS,
            "batch_size": [2, 4, 8, 16],
            "optimizer": "sgd",
            "momentum": 0.9,
            "lr": log(1e-4, 0.1),
            "epochs": 3,
        },
    ),
    "residual": Space(
        Residual,
        digits,
        24,
        ON_DIGITS
        | {
            "hidden": UNITS,
            "blocks": [1, 2, 3],
            "norm": ["LayerNorm", "BatchNorm1d"],
            "act": ["SiLU", "GELU"],
            "epochs": 10,
        },
    ),
}


def train_plainly(build: Callable[..., nn.Module], train: Rows, validation: Rows, trial: Any) -> float:
    """Gives its last accuracy."""
    params = dict(trial["params"])
    lr, rows, kind, momentum, _ = (
        params.pop(key, 0) for key in ("lr", "batch_size", "optimizer", "momentum", "epochs")
    )
    model = build(**params)
    optimizers: dict[str, Callable[..., torch.optim.Optimizer]] = {
        "adam": partial(torch.optim.Adam, fused=True),
        "rmsprop": torch.optim.RMSprop,
        "sgd": partial(torch.optim.SGD, fused=True, momentum=momentum),
    }
    optimizer = optimizers[kind](model.parameters(), lr)
    for _ in range(trial["epochs"]):
        model.train()
        for batch in torch.randperm(len(train[1])).split(rows):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(train[0][batch]), train[1][batch]).backward()
            optimizer.step()
        with torch.no_grad():
            accuracy = float((model.eval()(validation[0]).argmax(1) == validation[1]).float().mean())
    return accuracy


def measure(space: Space, train: Rows, validation: Rows, trials: int) -> dict[str, Any]:
    sweep = {"method": "random", "metric": "val_accuracy", "run_cap": trials, "parameters": space.parameters}
    start = time.process_time()
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        result = hfta.tune(
            space.build,
            sweep | space.settings,
            train,
            validation=validation,
            db=f"{folder}/db",
            threads=1,
            device="cpu",
        )
    middle = time.process_time()
    plain_best = max(train_plainly(space.build, train, validation, trial) for trial in result.leaderboard)
    seconds = {"ours": middle - start, "plain": time.process_time() - middle}
    return seconds | {"our_best": result.leaderboard[0]["value"], "plain_best": plain_best}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--spaces", type=names_among(SPACES), default=list(SPACES))
    parser.add_argument("--rounds", type=positive(int), default=3, help="each measures every space once (default: 3)")
    parser.add_argument("--trials", type=positive(int), help="in place of each space's")
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.optim.Adam([torch.zeros(1, requires_grad=True)])  # Its first use imports much of PyTorch.

    data = {}
    for name in args.spaces:
        try:
            data[name] = SPACES[name].data()
        except FileNotFoundError:
            say(f"Skipped {name}, because Debian's dataset-fashion-mnist is not in {FASHION}.")
    rounds: dict[str, list[dict[str, Any]]] = {name: [] for name in data}
    for name in list(data) * args.rounds:
        rounds[name].append({"space": name} | measure(SPACES[name], *data[name], args.trials or SPACES[name].trials))
        print(json.dumps(rounds[name][-1]), flush=True)

    lines = []
    for name, rows in rounds.items():
        plain, ours = series(rows, "plain"), series(rows, "ours")
        bests = [f"{rows[0][key]:.1%}" for key in ("plain_best", "our_best")]
        lines.append([name, figure(plain), figure(ours), ratio(plain, [ours]), ", ".join(bests)])
    say("\n" + markdown(["Space", "PyTorch, s", "hfta-tune, s", "Ratio", "Best accuracy: PyTorch's, ours"], lines))
    return 0 if rounds else 1


if __name__ == "__main__":
    sys.exit(main())
