"""Measures the benchmark's models as they are written in PyTorch, under `hfta.tune`, beside `hfta-bench` on a CPU.

The rounds are interleaved. Python's rate is that which its sweep records for its arrays, so it leaves out start-up and
validation as `hfta-bench` does, but it does count the gathering of each batch.
"""

import argparse
import io
import math
import os
import sqlite3
import sys
import tempfile
from contextlib import closing, redirect_stderr
from dataclasses import replace
from pathlib import Path

from arguments import positive
from compare import BUILD
from summary import figure, markdown, ratio
from team import Team
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch_peer import make_batch, make_model
from workloads import WORKLOADS, Workload

import hfta

CORES = len(os.sched_getaffinity(0))
MOST_BATCHES = 20  # As many as hfta-bench keeps.


def rows_of(workload: Workload, count: int) -> tuple[Tensor, Tensor]:
    features, labels = make_batch(replace(workload, batch_size=count), "cpu")
    return features, labels.view(count, -1)


def rate_in_python(workload: Workload, steps: int) -> float:
    """Trial-steps per second, over at least `steps` of each trial."""
    batches = min(steps, MOST_BATCHES)
    settings = {"optimizer": "adam", "batch_size": workload.batch_size, "epochs": math.ceil(steps / batches)}
    parameters = {"lr": {"min": 1e-6, "max": 1e-5}, **settings}
    sweep = {"name": "bench", "method": "random", "run_cap": workload.trials, "parameters": parameters}
    with tempfile.TemporaryDirectory() as folder, redirect_stderr(io.StringIO()):
        path = Path(folder) / "bench.db"
        hfta.tune(
            lambda: make_model(workload),
            sweep,
            rows_of(workload, batches * workload.batch_size),
            validation=rows_of(workload, 2),
            loss=lambda scores, labels: cross_entropy(scores, labels.flatten()),
            db=path,
            device="cpu",
            threads=CORES,
        )
        with closing(sqlite3.connect(path)) as database:
            query = "SELECT count(*), sum(width) / sum(width / throughput) FROM arrays"
            arrays, rate_of_a_core = database.execute(query).fetchone()
    return float(min(arrays, CORES) * rate_of_a_core)


def compare(name: str, team: Team, args: argparse.Namespace) -> list[str]:
    workload = WORKLOADS[name]
    in_cpp, in_python = [], []
    for _ in range(args.rounds):
        in_cpp.append(team.measure(name, 1, args.seconds)["trial_steps_per_s"])
        in_python.append(rate_in_python(workload, math.ceil(in_cpp[-1] * args.seconds / workload.trials)))
    return [name, figure(in_cpp), figure(in_python), ratio(in_python, [in_cpp])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=positive(int), default=5)
    parser.add_argument("--seconds", type=positive(float), default=1.5, help="per measurement")
    parser.add_argument("--program", type=Path, default=BUILD / "hfta-bench")
    args = parser.parse_args()

    team = Team([[str(args.program), "--serve", f"--threads={CORES}"]], {}, patience=900, gpu=False)
    try:
        lines = [compare(name, team, args) for name in args.workloads]
    finally:
        team.stop()
    sys.stdout.write(markdown(["Workload", "C++", "Python", "Python / C++"], lines) + "\n")


if __name__ == "__main__":
    main()
