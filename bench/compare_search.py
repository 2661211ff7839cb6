"""Compares our Bayesian search with random search and Optuna's TPE on test functions, asked in equal batches."""

import argparse
import json
import math
import statistics
import subprocess
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna

Config = dict[str, Any]
Space = dict[str, dict[str, Any]]  # As bench/search/main.cpp reads it. A parameter follows those that it depends on.


@dataclass(frozen=True)
class Problem:
    space: Space
    objective: Callable[[Config], float]
    minimum: float = 0


def on_box(
    function: Callable[[list[float]], float], bounds: Sequence[tuple[float, float]], minimum: float = 0
) -> Problem:
    space = {f"x{i}": {"min": low, "max": high} for i, (low, high) in enumerate(bounds)}
    return Problem(space, lambda config: function([config[name] for name in space]), minimum)


def branin(x: list[float]) -> float:
    valley = x[1] - 5.1 / (4 * math.pi**2) * x[0] ** 2 + 5 / math.pi * x[0] - 6
    return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x[0]) + 10


def hartmann6(x: list[float]) -> float:
    wells = [
        (1.0, [10, 3, 17, 3.5, 1.7, 8], [0.1312, 0.1696, 0.5569, 0.0124, 0.8283, 0.5886]),
        (1.2, [0.05, 10, 17, 0.1, 8, 14], [0.2329, 0.4135, 0.8307, 0.3736, 0.1004, 0.9991]),
        (3.0, [3, 3.5, 1.7, 10, 17, 8], [0.2348, 0.1451, 0.3522, 0.2883, 0.3047, 0.6650]),
        (3.2, [17, 8, 0.05, 10, 0.1, 14], [0.4047, 0.8828, 0.8732, 0.5743, 0.1091, 0.0381]),
    ]
    return -sum(
        depth * math.exp(-sum(a * (v - p) ** 2 for a, v, p in zip(steepness, x, centre, strict=True)))
        for depth, steepness, centre in wells
    )


def rosenbrock(x: list[float]) -> float:
    return sum(100 * (b - a**2) ** 2 + (1 - a) ** 2 for a, b in zip(x, x[1:], strict=False))


def rastrigin(x: list[float]) -> float:
    return sum(v**2 + 10 - 10 * math.cos(2 * math.pi * v) for v in x)


def styblinski_tang(x: list[float]) -> float:
    return sum(v**4 - 16 * v**2 + 5 * v for v in x) / 2


def ackley(x: list[float]) -> float:
    radius = math.sqrt(statistics.fmean(v**2 for v in x))
    ripple = statistics.fmean(math.cos(2 * math.pi * v) for v in x)
    return 20 + math.e - 20 * math.exp(-0.2 * radius) - math.exp(ripple)


NETWORK_SPACE: Space = {
    "optimizer": {"values": ["sgd", "adam", "rmsprop"]},
    "activation": {"values": ["relu", "gelu", "tanh", "sigmoid"]},
    "lr": {"min": 1e-5, "max": 1, "log": True},
    "depth": {"min": 1, "max": 8, "integer": True},
    "dropout": {"min": 0, "max": 0.8},
    "momentum": {"min": 0, "max": 0.99, "when": {"optimizer": "sgd"}},
    "beta2": {"min": 0.9, "max": 0.9999, "when": {"optimizer": "adam"}},
}


def network(config: Config) -> float:
    """A made-up loss with categories, an integer and conditions. The best learning rate depends on the optimizer."""
    if config["optimizer"] == "sgd":
        best_lr, floor = 0.3 * (1 - config["momentum"]), 0.3 * (config["momentum"] - 0.9) ** 2
    elif config["optimizer"] == "adam":
        best_lr, floor = 2e-3, 0.02 + 10 * (config["beta2"] - 0.99) ** 2
    else:
        best_lr, floor = 5e-4, 0.08
    floor += {"relu": 0.02, "gelu": 0, "tanh": 0.06, "sigmoid": 0.3}[config["activation"]]
    size = 0.01 * (config["depth"] - 3) ** 2 + (config["dropout"] - 0.05 * config["depth"]) ** 2
    return floor + size + 0.1 * math.log10(config["lr"] / best_lr) ** 2


PROBLEMS = {
    "Branin 2": on_box(branin, [(-5, 10), (0, 15)], 0.397887),
    "Rosenbrock 4": on_box(rosenbrock, [(-5, 10)] * 4),
    "Rastrigin 4": on_box(rastrigin, [(-5.12, 5.12)] * 4),
    "Styblinski-Tang 5": on_box(styblinski_tang, [(-5, 5)] * 5, -39.16617 * 5),
    "Hartmann 6": on_box(hartmann6, [(0, 1)] * 6, -3.32237),
    "Ackley 8": on_box(ackley, [(-32.768, 32.768)] * 8),
    "Branin 2 + 3 idle": on_box(branin, [(-5, 10), (0, 15)] + [(0, 1)] * 3, 0.397887),
    "Conditional 7": Problem(NETWORK_SPACE, network),
}

OURS = {"Ours": "bayes", "Random": "random"}
OPTUNA: dict[str, dict[str, Any]] = {
    "Optuna, defaults": {},
    "Optuna, grouped": {"multivariate": True, "group": True},
}


def run_ours(method: str, problem: Problem, seed: int, args: argparse.Namespace) -> list[float]:
    """The values of one study's trials, in order."""
    values: list[float] = []
    message: Any = {"method": method, "seed": seed, "trials": args.trials, "round_size": args.batch}
    message["space"] = problem.space
    with subprocess.Popen([args.program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdin and server.stdout
        while message:
            print(json.dumps(message), file=server.stdin, flush=True)
            message = [problem.objective(config) for config in json.loads(server.stdout.readline())]
            values += message
    return values


def suggest(trial: optuna.Trial, space: Space) -> Config:
    config: Config = {}
    for name, spec in space.items():
        if any(config.get(other) != value for other, value in spec.get("when", {}).items()):
            continue
        if "values" in spec:
            config[name] = trial.suggest_categorical(name, spec["values"])
        elif spec.get("integer"):
            config[name] = trial.suggest_int(name, spec["min"], spec["max"])
        else:
            config[name] = trial.suggest_float(name, spec["min"], spec["max"], log=spec.get("log", False))
    return config


def run_optuna(options: dict[str, Any], problem: Problem, seed: int, args: argparse.Namespace) -> list[float]:
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, **options))
    values: list[float] = []
    while len(values) < args.trials:
        batch = []
        for _ in range(min(args.batch, args.trials - len(values))):
            trial = study.ask()
            batch.append((trial, problem.objective(suggest(trial, problem.space))))
        for trial, value in batch:
            study.tell(trial, value)
            values.append(value)
    return values


def regret(tuner: str, name: str, seed: int, args: argparse.Namespace) -> float:
    """How far one study's best trial is above the minimum."""
    problem = PROBLEMS[name]
    if tuner in OURS:
        values = run_ours(OURS[tuner], problem, seed, args)
    else:
        # A study's first trials do not depend on how many follow, so a longer one that is stored serves too.
        path = args.cache / f"{optuna.__version__} {tuner} {name} batch {args.batch} seed {seed}.json"
        values = json.loads(path.read_text()) if path.exists() else []
        if len(values) < args.trials:
            values = run_optuna(OPTUNA[tuner], problem, seed, args)
            args.cache.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(values))
    assert len(values) >= args.trials
    return min(values[: args.trials]) - problem.minimum


def cell(theirs: list[float], ours: list[float]) -> str:
    """The median, with the share of all pairs of studies in which ours ends lower."""
    wins = statistics.fmean((a < b) + (a == b) / 2 for a in ours for b in theirs)
    return f"{statistics.median(theirs):.3g}" + ("" if theirs is ours else f" ({wins:.0%})")


def main() -> None:
    build = Path(__file__).resolve().parent.parent / "build"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=build / "hfta-bench-search")
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--trials", type=int, default=96)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--problem", action="append", choices=PROBLEMS, help="may be repeated; default: all")
    parser.add_argument("--cache", type=Path, default=build / "optuna-results", help="where Optuna's results are kept")
    args = parser.parse_args()
    if not args.program.is_file():
        parser.error(f"{args.program} does not exist. Run ./dev bench-search, or give --program.")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)

    tuners = [*OURS, *OPTUNA]
    print(f"Optuna {optuna.__version__}, {args.seeds} seeds, {args.trials} trials in batches of {args.batch}.")
    print("Median distance from the minimum and, in brackets, how often ours ends closer.\n")
    print("| Function, parameters | " + " | ".join(tuners) + " |\n" + "|---" * (len(tuners) + 1) + "|")
    for name in args.problem or PROBLEMS:
        results = [[regret(tuner, name, seed, args) for seed in range(args.seeds)] for tuner in tuners]
        print(f"| {name} | " + " | ".join(cell(result, results[0]) for result in results) + " |", flush=True)


if __name__ == "__main__":
    main()
