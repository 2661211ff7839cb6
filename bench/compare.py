"""Measures hfta-bench beside the tools that a user would pick instead.

Prints a line of JSON per measurement, and then a table of medians on standard error. A peer that fails is marked in
the table. The exit status is 1 if hfta-bench failed, or a peer gave no figure at all. For a GPU, run this file with a
Python whose PyTorch and JAX have CUDA.
"""

import argparse
import json
import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from arguments import names_among, positive
from gpu import MPS_CLIENTS, private_mps
from peers import PEERS, is_per_core
from summary import OURS, column_of, notes, table
from team import Failure, Row, Team, stop_all
from workloads import WORKLOADS

BENCH = Path(__file__).resolve().parent
BUILD = BENCH.parent / "build"
CPU_PEERS = [peer for peer in PEERS if peer != "compile"]
GPU_PEERS = ["serial", "concurrent", "vmap", "compile", "jax"]
TF32_NOTE = "Peers keep their default precision: PyTorch uses TF32 in convolutions, and JAX in matrix products too."


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def trials_of(workload: str, args: argparse.Namespace) -> int:
    return args.trials or WORKLOADS[workload].trials


def make_team(column: str, args: argparse.Namespace, variables: dict[str, str]) -> Team:
    flags = [f"--device={args.device}", *([f"--trials={args.trials}"] if args.trials else [])]
    if column in OURS:
        commands = [[str(args.program), "--serve", f"--precision={OURS[column]}", *flags]]
    else:
        python = str(args.jax_python) if column.startswith("jax") else sys.executable
        most = min(len(os.sched_getaffinity(0)), max(trials_of(name, args) for name in args.workloads))
        places = range(min(most, MPS_CLIENTS if args.gpu else most) if is_per_core(column) else 1)
        flags.append(f"--processes={len(places)}")
        commands = [[python, str(BENCH / "peers.py"), column, f"--process={place}", *flags] for place in places]
    return Team(commands, variables, patience=150 if args.gpu else 900, gpu=args.gpu)


def get_ready(teams: dict[str, Team], workloads: list[str]) -> dict[str, str]:
    """Starts all at once, and prepares each alone, because XLA and cuDNN choose kernels by timing them.

    Returns the errors of the teams that failed. Measuring will find the workloads at fault.
    """
    began = time.monotonic()
    for team in teams.values():
        team.launch()
    for team in teams.values():
        with suppress(Failure):  # `prepare` raises it again.
            team.wait_until_ready()
    say(f"Started in {time.monotonic() - began:.0f} s.")
    errors = {}
    for column, team in teams.items():
        began = time.monotonic()
        try:
            team.prepare(workloads)
            say(f"Prepared {column} in {time.monotonic() - began:.0f} s.")
        except Failure as failure:
            errors[column] = str(failure)
            say(f"{column} failed after {time.monotonic() - began:.0f} s: {failure}")
    return errors


@contextmanager
def running_teams(columns: list[str], args: argparse.Namespace) -> Iterator[tuple[dict[str, Team], dict[str, str]]]:
    """The teams, prepared; and for each whose processes share a GPU, why it has no MPS, or "" if it has."""
    sharing = [column for column in columns if args.gpu and is_per_core(column)]
    with ExitStack() as stack:
        mps, reason = stack.enter_context(private_mps(args.device)) if sharing else ({}, "")
        why_no_mps = dict.fromkeys(sharing, reason)
        teams = {column: make_team(column, args, mps if column in sharing else {}) for column in columns}
        try:
            for column, error in get_ready(teams, args.workloads).items():
                if mps and column in sharing:
                    why_no_mps[column] = f"under MPS it failed with {error}"
                    teams[column] = make_team(column, args, {})
                    get_ready({column: teams[column]}, args.workloads)
            yield teams, why_no_mps
        finally:
            stop_all(teams.values())


def measure_all(teams: dict[str, Team], args: argparse.Namespace) -> Iterator[Row]:
    """In interleaved rounds, so that a machine whose speed drifts favours nobody. What failed is not tried again."""
    failed = set()
    for workload in args.workloads * args.rounds:
        for column in [column for column in teams if (workload, column) not in failed]:
            who = {"peer": "hfta", "precision": OURS[column]} if column in OURS else {"peer": column}
            row = {"workload": workload, **who, "trials": trials_of(workload, args)}
            try:
                yield row | teams[column].measure(workload, trials_of(workload, args), args.seconds)
            except Failure as failure:
                failed.add((workload, column))
                yield row | {"error": str(failure)}
            if not args.gpu:
                time.sleep(0.25)  # OpenMP's threads spin for 0.2 s after their last work.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--workloads", type=names_among(WORKLOADS), default=list(WORKLOADS))
    add(
        "--peers",
        type=names_among([*PEERS, "none"]),
        help=f"default: all but compile, or on a GPU {','.join(GPU_PEERS)}",
    )
    add("--rounds", type=positive(int), default=5, help="each measures every peer once (default: 5)")
    add("--seconds", type=positive(float), help="per measurement (default: 1, or on a GPU 0.5)")
    add("--device", default="cpu", help="cpu or cuda[:N]")
    add("--trials", type=positive(int), help="in place of each workload's")
    add("--program", type=Path, default=BUILD / "hfta-bench")
    add("--jax-python", type=Path, help="a Python with JAX (default: that of ./dev bench, or on a GPU this one)")
    args = parser.parse_args()
    if not re.fullmatch(r"cpu|cuda(:\d+)?", args.device):
        parser.error(f"--device is cpu, cuda or cuda:N, not {args.device!r}")
    args.gpu = args.device != "cpu"
    args.peers = [peer for peer in args.peers or (GPU_PEERS if args.gpu else CPU_PEERS) if peer != "none"]
    args.seconds = args.seconds or (0.5 if args.gpu else 1)
    args.jax_python = args.jax_python or (sys.executable if args.gpu else BUILD / "peers/bin/python")
    args.program = args.program.resolve()
    return args


def main() -> int:
    args = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that the processes and MPS are stopped.
    ours = list(OURS) if args.gpu else ["hfta"]
    rows = []
    with running_teams(args.peers + ours, args) as (teams, why_no_mps):
        for row in measure_all(teams, args):
            rows.append(row | ({"mps": not why_no_mps[row["peer"]]} if row["peer"] in why_no_mps else {}))
            print(json.dumps(rows[-1]), flush=True)
        remarks = [f"{peer} had " + (f"no MPS: {why}." if why else "MPS.") for peer, why in why_no_mps.items()]
        remarks += [TF32_NOTE] if args.gpu and args.peers else []
        say(f"\nTrial-steps per second:\n\n{table(rows, args.workloads, args.peers, ours)}\n")
        say("\n".join(notes(rows) + remarks))
    we_failed = any(row["peer"] == "hfta" and "error" in row for row in rows)
    measured = {column_of(row) for row in rows if "error" not in row}
    return 1 if we_failed or len(measured) < len(teams) else 0


if __name__ == "__main__":
    sys.exit(main())
