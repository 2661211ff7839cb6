"""Measures one peer on one workload, and prints a line of JSON as `hfta-bench` does."""

import argparse
import json
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from threading import Barrier

from workloads import WORKLOADS, Run, Workload

PEERS = ["serial", "concurrent", "vmap", "vmap-per-core", "jax", "jax-per-core"]


def make_run(peer: str, workload: Workload, trials: int, threads: int, device: str) -> Run:
    # Imported here, so that each library sizes its thread pool after the process is pinned.
    if peer.startswith("jax"):
        import jax_peer

        return jax_peer.stacked(workload, trials, device)
    import torch_peer

    if peer.startswith("vmap"):
        return torch_peer.stacked(workload, trials, threads, device)
    return torch_peer.one_at_a_time(workload, threads, device)


def work(
    peer: str, workload: Workload, trials: int, cpus: list[int], device: str, seconds: float, start: Barrier
) -> float:
    os.sched_setaffinity(0, cpus)
    try:
        run = make_run(peer, workload, trials, len(cpus), device)
        run()
        run()
    except BaseException:
        start.abort()
        raise
    start.wait()
    done, began = 0, time.perf_counter()
    while time.perf_counter() - began < seconds:
        done += run()
    return done / (time.perf_counter() - began)


def measure(peer: str, workload: Workload, trials: int, device: str, seconds: float) -> float:
    """Trial-steps per second. Start-up, compilation and two first calls are not timed."""
    cpus = sorted(os.sched_getaffinity(0))
    per_core = peer == "concurrent" or peer.endswith("-per-core")
    groups = [[cpu] for cpu in cpus[:trials]] if per_core else [cpus]
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(groups), context) as pool:
        start = manager.Barrier(len(groups))
        share = trials // len(groups)
        jobs = [pool.submit(work, peer, workload, share, group, device, seconds, start) for group in groups]
        return sum(job.result() for job in jobs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("--workloads", choices=list(WORKLOADS), required=True)
    parser.add_argument("--trials", type=int, required=True)
    parser.add_argument("--device", required=True)
    parser.add_argument("--seconds", type=float, required=True)
    args = parser.parse_args()
    rate = measure(args.peer, WORKLOADS[args.workloads], args.trials, args.device, args.seconds)
    row = {"workload": args.workloads, "peer": args.peer, "trials": args.trials, "trial_steps_per_s": round(rate, 1)}
    print(json.dumps(row))


if __name__ == "__main__":
    main()
