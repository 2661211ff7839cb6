"""Times configs/digits.yaml by the wall clock, start-up included: ours on a GPU and on the CPU, and a PyTorch loop.

Prints a line of JSON per run, and then a table on standard error. The loop trains one trial after another on the GPU.
It would take minutes, so it trains only the first few of our configurations, and its time for the rest is estimated.
"""

import argparse
import json
import math
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

from arguments import positive
from compare import BENCH, BUILD, say
from summary import markdown
from sweeps import DIGITS_SWEEP, timed, write_digits
from team import Row

LARGER = 4  # Our second sweep has this many times the trials.


def row_of(tuner: str, device: str, trials: int, seconds: float, accuracies: list[float | None]) -> Row:
    """`accuracies` has one for each trial that was trained. A trial that diverged has no finite one."""
    finite = [float(value) for value in accuracies if value is not None and math.isfinite(float(value))]
    run = {"tuner": tuner, "device": device, "trials": trials, "trained": len(accuracies)}
    return run | {"seconds": round(seconds, 2), "best_accuracy": max(finite, default=None)}


def estimate(wall_seconds: float, trial_seconds: list[float], trials: int) -> float:
    """The loop's seconds for that many trials. Its first loads the GPU's libraries, so it stands for no other."""
    return wall_seconds + (trials - len(trial_seconds)) * mean(trial_seconds[1:])


def measure(folder: Path, args: argparse.Namespace) -> Iterator[Row]:
    data, configs = folder / "data.npz", folder / "configs.jsonl"
    write_digits(data)

    def ours(device: str, trials: int) -> Row:
        database = f"--db={tempfile.mkdtemp(dir=folder)}/sweep.db"
        settings = [f"data.path={data}", "data.test=0", "parameters.seed=0", f"run_cap={trials}", *args.set]
        flags = [f"--device={device}", database, *(f"--set={setting}" for setting in settings)]
        seconds = timed(args.program, "run", DIGITS_SWEEP, *flags).seconds
        found = json.loads(timed(args.program, "leaderboard", database, "--json", "--sort=number").output)
        if failed := sum(trial["state"] == "FAIL" for trial in found):  # It would look fast.
            sys.exit(f"{failed} of {len(found)} trials failed on {device}.")
        configs.write_text("".join(f"{json.dumps(trial['params'])}\n" for trial in found[: args.loop_trials]))
        return row_of("hfta", device, trials, seconds, [trial["value"] for trial in found])

    def loop() -> Row:
        done = timed(sys.executable, BENCH / "torch_trial.py", configs, data, f"--device={args.device}")
        trained = [json.loads(line) for line in done.output.splitlines()]
        seconds = estimate(done.seconds, [trial["seconds"] for trial in trained], args.trials)
        return row_of("PyTorch loop", args.device, args.trials, seconds, [trial["accuracy"] for trial in trained])

    yield ours(args.device, args.trials)
    yield ours("cpu", args.trials)
    yield loop()
    yield ours(args.device, LARGER * args.trials)
    yield ours("cpu", LARGER * args.trials)


def cells(row: Row) -> list[str]:
    estimated = f", estimated from {row['trained']} trials" if row["trained"] < row["trials"] else ""
    accuracy = "-" if row["best_accuracy"] is None else f"{row['best_accuracy']:.2%}"
    return [row["tuner"], row["device"], f"{row['trials']:,}", f"{row['seconds']:.1f}{estimated}", accuracy]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", default="cuda")
    add("--trials", type=positive(int), default=256, help=f"and then {LARGER} times as many (default: 256)")
    add("--loop-trials", type=positive(int), default=16, help="that the loop trains (default: 16)")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="such as epochs=2")
    add("--program", type=Path, default=BUILD / "hfta-tune")
    args = parser.parse_args()
    if min(args.trials, args.loop_trials) < 2:
        parser.error("the loop's time is estimated from two trials or more")
    args.program = args.program.resolve()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for row in measure(Path(folder), args):
            rows.append(row)
            print(json.dumps(row), flush=True)
    say(f"\n{markdown(['Tuner', 'Device', 'Trials', 'Seconds', 'Best accuracy'], [cells(row) for row in rows])}")


if __name__ == "__main__":
    main()
