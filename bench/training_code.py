"""Times the ways to bring one's own training code, in CPU seconds on one thread.

`ways` runs the space `fixed` of spaces.py with each, beside the same sweep with tensors and our own optimizer.
`augmented` sets 16 LeNets, on a loader with torchvision's random crop and flip, beside 16 plain runs.
Prints a line of JSON per round, and then a table of medians on standard error.
"""

import argparse
import contextlib
import io
import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from arguments import positive
from compare import say
from spaces import SPACES, fashion, lenet, log
from summary import figure, markdown, ratio, series
from torch import Tensor, nn, optim
from torch.utils.data import DataLoader, Dataset, TensorDataset

import hfta


def seconds_of(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def tune(build: Callable[..., nn.Module], trials: int, parameters: dict[str, Any], **options: Any) -> None:
    sweep = {"method": "random", "run_cap": trials, "parameters": parameters}
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        hfta.tune(build, sweep, db=f"{folder}/db", threads=1, device="cpu", **options)


def adam(model: nn.Module, lr: float) -> optim.Optimizer:
    return optim.Adam(model.parameters(), lr)


def cosine(interval: str) -> Callable[..., Any]:
    def optimizer(model: nn.Module, lr: float, total_steps: int) -> dict[str, Any]:
        scheduler = optim.lr_scheduler.CosineAnnealingLR(made := adam(model, lr), total_steps)
        return {"optimizer": made, "lr_scheduler": {"scheduler": scheduler, "interval": interval}}

    return optimizer


def ways() -> dict[str, Callable[[], object]]:
    space = SPACES["fixed"]
    train, validation = space.data()
    parameters = {name: one for name, one in space.parameters.items() if name not in ("optimizer", "batch_size")}
    options: dict[str, dict[str, Any]] = {
        "tensors": {},
        "a step": {"step": lambda model, batch: F.cross_entropy(model(batch[0]), batch[1])},
        "an optimizer": {"optimizer": adam},
        "a scheduler by epoch": {"optimizer": cosine("epoch")},
        "a scheduler by step": {"optimizer": cosine("step")},
        "a loader": {"data": DataLoader(TensorDataset(*train), 32, shuffle=True)},
        "a callback": {"callbacks": [lambda *news: None]},
    }
    usual = {"data": train, "validation": validation}
    return {name: partial(tune, space.build, space.trials, parameters, **usual | own) for name, own in options.items()}


class Augmented(Dataset[tuple[Tensor, Tensor]]):
    def __init__(self, images: Tensor, labels: Tensor) -> None:
        from torchvision import transforms

        self.images, self.labels = [transforms.functional.to_pil_image(one) for one in images], labels
        self.change = transforms.Compose(
            [transforms.RandomCrop(28, 4), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> tuple[Tensor, Tensor]:
        return self.change(self.images[row]), self.labels[row]


def augmented() -> dict[str, Callable[[], object]]:
    train, validation = fashion(6400, 1024)
    loader, build = DataLoader(Augmented(*train), 64, shuffle=True), partial(lenet, 120, 84)
    trials, epochs = 16, 2

    def plainly() -> None:
        for _ in range(trials):
            model = build()
            optimizer = optim.Adam(model.parameters(), fused=True)
            for _ in range(epochs):
                for images, labels in loader:
                    optimizer.zero_grad()
                    F.cross_entropy(model(images), labels).backward()
                    optimizer.step()
                with torch.no_grad():
                    F.cross_entropy(model(validation[0]), validation[1])

    parameters = {"lr": log(1e-4, 1e-2), "epochs": epochs}
    ours = partial(tune, lambda: build(), trials, parameters, data=loader, validation=validation)
    return {"hfta-tune": ours, "PyTorch": plainly}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["ways", "augmented"])
    parser.add_argument("--rounds", type=positive(int), default=5, help="each measures everything once (default: 5)")
    args = parser.parse_args()
    torch.set_num_threads(1)
    optim.Adam([torch.zeros(1, requires_grad=True)])  # Its first use imports much of PyTorch.

    runs, rounds = ways() if args.what == "ways" else augmented(), []
    for _ in range(args.rounds):
        rounds.append({name: seconds_of(run) for name, run in runs.items()})
        print(json.dumps(rounds[-1]), flush=True)
    first = series(rounds, next(iter(runs)))
    lines = [[name, figure(series(rounds, name)), ratio(series(rounds, name), [first])] for name in runs]
    say("\n" + markdown(["", "Seconds", "To the first"], lines))
    return 0


if __name__ == "__main__":
    sys.exit(main())
