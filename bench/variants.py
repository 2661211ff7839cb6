"""Measures variants of hfta-bench against one another on a CPU, or for `paper` on a GPU, in interleaved rounds.

  odd      the usual sizes, and odd ones nearby
  threads  one thread, and one per core
  choice   --kernels auto beside each fixed choice, on one core, for several numbers of trials
  width    arrays of 1 to 16 trials on one core, on lanes and through ATen; plot_width.py draws it
  paper    the models of the HFTA paper, made smaller: plain LibTorch with one trial per core, and our arrays.
           On a GPU they have the paper's sizes, and plain LibTorch trains one trial
  unfused  a small ResNet-18 in one array, as its blocks are left unfused one after another

Prints a line of JSON per measurement, and then a table of medians on standard error. Its ratios are of GFLOP/s, to the
workload's first variant.
"""

import argparse
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from arguments import positive
from compare import BUILD, say
from summary import ARITHMETIC, arithmetic, figure, markdown, ratio, series
from team import Failure, Row, Team, stop_all
from workloads import WORKLOADS

Variants = dict[str, str]  # Flags, by the variant's name.
Rounds = dict[str, list[Row]]  # A row per round, by the variant's name.


@dataclass(frozen=True)
class Study:
    workloads: dict[str, Variants]
    rounds: int
    seconds: float


CORES = len(os.sched_getaffinity(0))
ODD_HIDDEN = {"tab": 50, "mlp": 100, "lenet": 13, "convbn": 13, "mobile": 13, "lm": 50}
# Each trial-step then takes 3 to 10 GFLOP.
PAPER_SIZES = {
    "resnet18": "--batch-size=32",
    "mobilenetv3": "--batch-size=64",
    "transformer": "--batch-size=8",
    "bert": "--hidden=128 --batch-size=8",
    "pointnet": "--hidden=32 --batch-size=4",
    "pointnet-seg": "--hidden=16 --batch-size=4",
    "dcgan": "--hidden=32 --batch-size=16",
}


def odd_sizes(hidden: int) -> Variants:
    shapes = f"--hidden={hidden} --batch-size=24"
    return {"usual": "", "odd shapes": shapes, "odd shapes and trials": f"{shapes} --trials=13"}


def widths() -> Variants:
    return {"LibTorch": "--threads=1 --trials=1 --serial"} | {
        f"{kernels} {width}": f"--threads=1 --kernels={kernels} --trials={width} --width={width}"
        for kernels in ("rows", "lanes")
        for width in (1, 2, 4, 8, 16)
    }


def choices() -> Variants:
    return {
        f"{kernels} {trials}": f"--threads=1 --kernels={kernels} --trials={trials}"
        for trials in (1, 3, 6, 9, 12)
        for kernels in ("auto", "lanes", "single", "rows")
    }


def beside_libtorch(sizes: str) -> Variants:
    flags = f"{sizes} --trials={8 * CORES}"
    return {"LibTorch": f"{flags} --serial", "arrays": flags}


def unfused_blocks() -> Variants:
    flags = "--hidden=8 --batch-size=8 --trials=8 --width=8 --threads=1"
    on_rows = {f"{count} unfused": f"{flags} --kernels=rows --unfused-blocks={count}" for count in range(9)}
    return {"LibTorch": f"{flags} --serial", "lanes": f"{flags} --kernels=lanes"} | on_rows


STUDIES = {
    "odd": Study({name: odd_sizes(ODD_HIDDEN[name]) for name in WORKLOADS}, rounds=5, seconds=0.4),
    "threads": Study(
        dict.fromkeys(WORKLOADS, {"1": "--threads=1", "all": f"--threads={CORES}"}), rounds=5, seconds=0.5
    ),
    "choice": Study(dict.fromkeys(WORKLOADS, choices()), rounds=3, seconds=0.2),
    "width": Study(dict.fromkeys(WORKLOADS, widths()), rounds=3, seconds=0.2),
    "paper": Study({name: beside_libtorch(sizes) for name, sizes in PAPER_SIZES.items()}, rounds=5, seconds=2),
    "unfused": Study({"resnet18": unfused_blocks()}, rounds=7, seconds=0.4),
}
PAPER_ON_A_GPU = Study(dict.fromkeys(PAPER_SIZES, {"LibTorch": "--serial", "arrays": ""}), rounds=3, seconds=1)


def measure(workload: str, variants: Variants, args: argparse.Namespace) -> Rounds:
    """Each variant has a process of its own, for this workload alone. Raises Failure if one fails."""
    teams = {}
    for name, flags in variants.items():
        last_of_each = {flag.partition("=")[0]: flag for flag in f"{flags} {args.flags}".split()}
        command = [str(args.program), "--serve", f"--device={args.device}", *last_of_each.values()]
        teams[name] = Team([command], {}, patience=900, gpu=False)  # The paper's steps are too long to need a wake-up.
    rounds: Rounds = {name: [] for name in variants}
    try:
        for team in teams.values():
            team.launch()
        for team in teams.values():
            team.prepare([workload])
        for name in list(teams) * args.rounds:
            rounds[name].append({"variant": name} | teams[name].measure(workload, 1, args.seconds))
            print(json.dumps(rounds[name][-1]), flush=True)
    finally:
        stop_all(teams.values())
    return rounds


def summary(results: dict[str, Rounds], on_cpu: bool) -> str:
    facts = {
        "Hidden": "hidden",
        "Batch": "batch_size",
        "Trials": "trials",
        "Width": "width",
        **({"On lanes": "trials_on_lanes"} if on_cpu else {}),
    }
    arithmetic_columns = len(ARITHMETIC) if on_cpu else 1  # Only a CPU's peak is measured.
    lines = []
    for workload, variants in results.items():
        first = series(next(iter(variants.values())), "gflops")
        for name, rounds in variants.items():
            cells = [workload, name, *(str(rounds[0][key]) for key in facts.values())]
            cells += [figure(series(rounds, "trial_steps_per_s")), *arithmetic(rounds)[:arithmetic_columns]]
            lines.append([*cells, ratio(series(rounds, "gflops"), [first])])
    return markdown(["Workload", "Variant", *facts, "Trial-steps/s", *ARITHMETIC[:arithmetic_columns], "Ratio"], lines)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("study", choices=STUDIES)
    add("--workloads", type=lambda text: text.split(","), help="only these of the study's")
    add("--rounds", type=positive(int), help="each measures every variant once (default: 3 to 7, by the study)")
    add("--seconds", type=positive(float), help="per measurement (default: 0.2 to 2, by the study)")
    add(
        "--flags", default="", help="for every hfta-bench, in place of the study's own: --flags='--hidden=8 --trials=2'"
    )
    add("--device", default="cpu", help="for the study paper, also cuda[:N]")
    add("--program", type=Path, default=BUILD / "hfta-bench")
    args = parser.parse_args()
    if args.device != "cpu" and args.study != "paper":
        parser.error("only the study paper runs on a GPU")
    study = STUDIES[args.study] if args.device == "cpu" else PAPER_ON_A_GPU
    args.variants = study.workloads
    args.workloads = args.workloads or list(study.workloads)
    if not set(args.workloads) <= set(study.workloads):
        parser.error(f"the workloads of {args.study} are {', '.join(study.workloads)}")
    args.rounds, args.seconds = args.rounds or study.rounds, args.seconds or study.seconds
    args.program = args.program.resolve()
    return args


def main() -> int:
    args = parse_arguments()
    results = {}
    for workload in args.workloads:
        try:
            results[workload] = measure(workload, args.variants[workload], args)
        except Failure as failure:
            say(f"{workload} failed: {failure}")
    say(f"\n{summary(results, on_cpu=args.device == 'cpu')}")
    return 0 if set(results) == set(args.workloads) else 1


if __name__ == "__main__":
    sys.exit(main())
