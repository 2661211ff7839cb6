"""Times whole sweeps on a CPU by the wall clock, start-up included.

  digits   the 256 configurations of configs/digits.yaml, under hfta-tune and under Optuna with PyTorch
  fashion  the same for bench/lenet.yaml, on part of Fashion-MNIST (Debian's package dataset-fashion-mnist)
  scaling  configs/digits.yaml on one thread, on all, and on all with ten times the trials
  workers  eight times its trials in one worker process and in two, and the coordinator's cost for each job

Both tuners read one file, which holds the split. Each draws its own order of batches and its own dropout, so their
accuracies differ by chance. Our runs with other seeds for the weights and dropout show how much to expect.
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
from compare import BENCH, BUILD, say
from summary import markdown

DIGITS_SWEEP = BENCH.parent / "configs/digits.yaml"
FASHION = Path("/usr/share/datasets/fashion-mnist")


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_mib: float
    output: str
    own_seconds: float  # Of processor time, without that of the processes which it started.


def timed(*command: str | Path) -> Finished:
    """Ends the program if the command fails."""
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        child = subprocess.Popen(command, stdout=output)
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)  # So that /proc still has it.
        seconds = time.perf_counter() - began
        ticks = Path(f"/proc/{child.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode != 0:
            sys.exit(f"{' '.join(map(str, command))} ended with status {child.returncode}.")
        output.seek(0)
        return Finished(seconds, usage.ru_maxrss / 1024, output.read(), sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"))


def write_split(path: Path, x: np.ndarray, y: np.ndarray, train: int, validation: int) -> None:
    order = np.random.default_rng(0).permutation(len(y))
    first, second = order[:train], order[train : train + validation]
    np.savez(path, x_train=x[first], y_train=y[first], x_val=x[second], y_val=y[second])


def write_digits(path: Path) -> None:
    rows = np.loadtxt(BUILD / "data/digits.csv.gz", np.float32, delimiter=",")
    write_split(path, rows[:, :-1], rows[:, -1].astype(np.int64), train=1258, validation=359)  # As in the sweep file.


def write_fashion(path: Path) -> None:
    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8, offset=header)

    if not FASHION.is_dir():
        sys.exit(f"There is no {FASHION}. Install the package dataset-fashion-mnist.")
    images, labels = read("train-images-idx3-ubyte.gz", 16), read("train-labels-idx1-ubyte.gz", 8)
    write_split(path, images.reshape(-1, 28, 28), labels, train=12800, validation=2000)


def agreement(first: np.ndarray, other: np.ndarray) -> list[str]:
    """Of the trials that diverged in neither."""
    both = np.isfinite(first + other)
    points = 100 * (other - first)[both]
    correlation = np.corrcoef(first[both], other[both])[0, 1]
    return [f"{points.mean():+.2f}", f"{np.median(abs(points)):.2f}", f"{abs(points).max():.2f}", f"{correlation:.3f}"]


def beside_optuna(sweep: Path, data: Path, folder: Path, args: argparse.Namespace) -> str:
    configs = folder / "configs.jsonl"

    def run_ours(seed: int) -> tuple[str, float, list[float]]:
        settings = [f"data.path={data}", "data.test=0", f"parameters.seed={seed}", *args.set]
        database = f"--db={folder / f'{seed}.db'}"
        done = timed(args.program, "run", sweep, "--device=cpu", database, *(f"--set={one}" for one in settings))
        trials = json.loads(timed(args.program, "leaderboard", database, "--json", "--sort=number").output)
        configs.write_text("".join(f"{json.dumps(trial['params'])}\n" for trial in trials))
        return f"hfta-tune, seed {seed}", done.seconds, [float(trial["value"]) for trial in trials]

    def run_optuna() -> tuple[str, float, list[float]]:
        say("Optuna is training the same configurations.")
        done = timed(sys.executable, BENCH / "optuna_peer.py", configs, data, folder / "journal")
        return "Optuna, seed 0", done.seconds, json.loads(done.output)

    # Ours are short enough for a drift in speed to show, so they stand on both sides of Optuna's.
    runs = [run_ours(0), run_optuna(), run_ours(1), run_ours(2)]
    lines = []
    for name, seconds, values in runs:
        cells = [
            f"{seconds:.1f}",
            f"{np.nanmax(values):.2%}",
            f"{np.nanmedian(values):.2%}",
            str(np.isnan(values).sum()),
        ]
        lines.append([name, *cells, *agreement(np.array(runs[0][2]), np.array(values))])
    headings = [
        "Run",
        "Seconds",
        "Best",
        "Median",
        "Diverged",
        "Mean change",
        "Median gap",
        "Widest gap",
        "Correlation",
    ]
    times = [seconds for _, seconds, _ in runs]
    ratio = times.pop(1) / median(times)
    return (
        f"{markdown(headings, lines)}\n\n"
        "The last four columns compare each trial's validation accuracy with the first run's, in points.\n"
        f"Optuna took {ratio:.1f} times as long as our median run, for {len(runs[0][2])} trials."
    )


def planned_trials(args: argparse.Namespace) -> int:
    flags = [f"--set={setting}" for setting in args.set]
    return int(json.loads(timed(args.program, "plan", DIGITS_SWEEP, "--json", *flags).output)["trials"])


def scaling(folder: Path, args: argparse.Namespace) -> str:
    flags = [f"--set={setting}" for setting in args.set]
    trials = planned_trials(args)
    cores = len(os.sched_getaffinity(0))
    lines: list[list[str]] = []
    # The short runs stand on both sides of the long one, so that a drift in speed shows.
    for threads, factor in (1, 1), (cores, 1), (cores, 10), (cores, 1), (1, 1):
        own = [f"--db={folder / f'{len(lines)}.db'}", f"--threads={threads}", f"--set=run_cap={factor * trials}"]
        done = timed(args.program, "run", DIGITS_SWEEP, "--device=cpu", *flags, *own)
        lines.append([str(threads), f"{factor * trials:,}", f"{done.seconds:.1f}", f"{done.peak_mib:.0f}"])
    return markdown(["Threads", "Trials", "Seconds", "Peak resident MiB"], lines)


def workers(folder: Path, args: argparse.Namespace) -> str:
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        sys.exit("This takes two cores.")
    trials = planned_trials(args)
    lines: list[list[str]] = []

    def run(name: str, count: int, *settings: str) -> tuple[Finished, int]:
        """With the coordinator on the workers' cores. Also returns the number of jobs."""
        database = f"--db={folder / f'{len(lines)}.db'}"
        flags = [f"--workers={count}", "--kernels=lanes", *(f"--set={one}" for one in [*args.set, *settings])]
        on_cores = ["taskset", "--cpu-list", ",".join(map(str, cores[:count]))]
        done = timed(*on_cores, args.program, "run", DIGITS_SWEEP, database, *flags)
        jobs = len(json.loads(timed(args.program, "arrays", database, "--json").output))
        lines.append([name, str(count), str(jobs), f"{done.seconds:.2f}", f"{done.own_seconds:.2f}"])
        return done, jobs

    # Each stands on both sides of the other, so that a drift in speed shows.
    runs = [run("Whole epochs", count, f"run_cap={8 * trials}") for count in (1, 2, 2, 1)]
    one, two = (median(runs[index][0].seconds for index in pair) for pair in ((0, 3), (1, 2)))
    # With one step to an epoch, the coordinator has as much to plan, read and store for a job as ever, and waits
    # little. The difference leaves out its start-up.
    (few, few_jobs), (many, many_jobs) = (
        run("One step an epoch", 2, "steps_per_epoch=1", f"run_cap={factor * trials}") for factor in (1, 8)
    )
    cost = (many.own_seconds - few.own_seconds) / (many_jobs - few_jobs)
    job = one / runs[0][1]
    return (
        f"{markdown(['Sweep', 'Workers', 'Jobs', 'Seconds', 'Processor seconds of the coordinator'], lines)}\n\n"
        f"Two workers are {one / two:.2f} times as fast as one.\n"
        f"A job costs the coordinator {1000 * cost:.1f} ms, and a worker {job:.2f} s."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=["digits", "fashion", "scaling", "workers"])
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="such as run_cap=32 or epochs=2"
    )
    parser.add_argument("--program", type=Path, default=BUILD / "hfta-tune")
    args = parser.parse_args()
    args.program = args.program.resolve()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if args.study in ("scaling", "workers"):
            result = (scaling if args.study == "scaling" else workers)(folder, args)
        else:
            sweep, write = (
                (DIGITS_SWEEP, write_digits) if args.study == "digits" else (BENCH / "lenet.yaml", write_fashion)
            )
            write(folder / "data.npz")
            result = beside_optuna(sweep, folder / "data.npz", folder, args)
    print(result)


if __name__ == "__main__":
    main()
