"""Measures hfta-bench beside the tools that a user would pick instead.

Prints a line of JSON per measurement, and then a table of medians on standard error.
"""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from peers import PEERS
from workloads import WORKLOADS

BENCH = Path(__file__).parent
BUILD = BENCH.parent / "build"


def command_for(peer: str, args: argparse.Namespace) -> list[str]:
    if peer == "hfta":
        return [str(args.program)]
    return [str(args.jax_python) if peer.startswith("jax") else sys.executable, str(BENCH / "peers.py"), peer]


def print_table(rates: dict[str, dict[str, list[float]]], peers: list[str]) -> None:
    rows = [["Workload", *peers, "hfta", f"hfta / {peers[0]}", "hfta / fastest peer"]]
    rows.append(["---"] * len(rows[0]))
    for workload, by_peer in rates.items():
        theirs = [median(by_peer[peer]) for peer in peers]
        ours = median(by_peer["hfta"])
        figures = [f"{rate:,.0f}" for rate in (*theirs, ours)]
        rows.append([workload, *figures, f"{ours / theirs[0]:.1f}", f"{ours / max(theirs):.2f}"])
    print("\nTrial-steps per second:\n", *(f"| {' | '.join(row)} |" for row in rows), sep="\n", file=sys.stderr)


def names_among(known: list[str], text: str) -> list[str]:
    for name in text.split(","):
        if name not in known:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
    return text.split(",")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", type=lambda text: names_among(list(WORKLOADS), text), default=list(WORKLOADS))
    parser.add_argument("--peers", type=lambda text: names_among(PEERS, text), default=PEERS)
    parser.add_argument("--rounds", type=int, default=3, help="each measures every peer once (default: 3)")
    parser.add_argument("--seconds", type=float, default=2, help="per measurement (default: 2)")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--trials", type=int, help="in place of each workload's")
    parser.add_argument("--program", type=Path, default=BUILD / "hfta-bench")
    parser.add_argument("--jax-python", type=Path, default=BUILD / "peers/bin/python", help="a Python with JAX")
    args = parser.parse_args()

    rates: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(args.rounds):
        for name in args.workloads:
            trials = args.trials or WORKLOADS[name].trials
            flags = [
                f"--workloads={name}",
                f"--trials={trials}",
                f"--device={args.device}",
                f"--seconds={args.seconds}",
            ]
            for peer in [*args.peers, "hfta"]:
                line = subprocess.check_output([*command_for(peer, args), *flags], text=True)
                print(line, end="", flush=True)
                rates[name][peer].append(json.loads(line)["trial_steps_per_s"])
    print_table(rates, args.peers)


if __name__ == "__main__":
    main()
