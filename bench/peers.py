"""One process of a peer, which compare.py drives as it does `hfta-bench --serve`. team.py has the protocol."""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from workloads import WORKLOADS, Run, Workload

PEERS = ["serial", "concurrent", "vmap", "vmap-per-core", "jax", "jax-per-core", "compile"]


def is_per_core(peer: str) -> bool:
    return peer == "concurrent" or peer.endswith("-per-core")


def start(peer: str, device: str, threads: int) -> tuple[Callable[[Workload, int, str], Run], dict[str, str]]:
    # Imported here, so that each library sizes its thread pool after the process is pinned.
    if peer.startswith("jax"):
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or it takes the other peers' GPU memory.
        import jax_peer

        return jax_peer.stacked, jax_peer.start(device)
    import torch_peer

    make: Callable[[Workload, int, str], Run]
    if peer == "compile":
        from compile_peer import compiled as make
    else:
        make = torch_peer.stacked if peer.startswith("vmap") else torch_peer.one_at_a_time
    return make, torch_peer.start(device, threads, alone=not is_per_core(peer))


def rate_of(run: Run, seconds: float) -> float:
    """Trial-steps per second, over one call or more."""
    began = time.perf_counter()
    done = run()
    while time.perf_counter() - began < seconds:
        done += run()
    return done / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("--device", required=True)
    parser.add_argument("--trials", type=int, help="of all processes together, in place of each workload's")
    parser.add_argument("--processes", type=int, required=True, help="of this peer")
    parser.add_argument("--process", type=int, required=True, help="its place among them")
    args = parser.parse_args()

    if is_per_core(args.peer):
        os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[args.process]])
    make, about = start(args.peer, args.device, len(os.sched_getaffinity(0)))
    print(json.dumps(about), flush=True)

    def make_share(name: str) -> Run:
        share = range(args.process, args.trials or WORKLOADS[name].trials, args.processes)
        return make(WORKLOADS[name], max(1, len(share)), args.device)

    runs: dict[str, Run] = {}
    for request in sys.stdin:
        seconds, *names = request.split()
        if new := [name for name in names if name not in runs]:
            # XLA takes 5 to 20 s a workload, mostly on one core.
            with ThreadPoolExecutor(len(new)) as pool:
                made = (pool.map if args.peer == "jax" else map)(make_share, new)
                runs.update(zip(new, made, strict=True))
        for name in names:
            print(json.dumps({"trial_steps_per_s": rate_of(runs[name], float(seconds))}), flush=True)


if __name__ == "__main__":
    main()
