"""The models that every peer trains. `hfta-bench` has the same table."""

from collections.abc import Callable
from dataclasses import dataclass

# Trains for a few steps, and returns the trial-steps done.
Run = Callable[[], int]


@dataclass(frozen=True)
class Workload:
    widths: tuple[int, ...]  # Of an MLP with ReLUs, from its inputs to its classes.
    batch_size: int
    trials: int


WORKLOADS = {
    "tab": Workload((11, 64, 64, 7), batch_size=32, trials=64),
    "mlp": Workload((784, 128, 10), batch_size=64, trials=32),
}
