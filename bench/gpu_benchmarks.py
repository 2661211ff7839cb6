"""The benchmarks of `./dev gpu-check`: each is a script of this folder and its flags, the most valuable first."""

from importlib.util import find_spec
from typing import NamedTuple


class Benchmark(NamedTuple):
    script: str
    program: str  # The one of ours that it measures.
    flags: list[str]


def steps(workloads: str, peers: list[str], *flags: str) -> Benchmark:
    flags = ("--device=cuda", f"--workloads={workloads}", f"--peers={','.join(peers)}", *flags)
    return Benchmark("compare.py", "hfta-bench", list(flags))


def paper(*flags: str) -> Benchmark:
    return Benchmark("variants.py", "hfta-bench", ["paper", "--device=cuda", *flags])


# The first benchmark leaves these out, since they take far longer to start than to measure.
OTHER_PEERS = ["compile", "vmap", "concurrent", *(["jax"] if find_spec("jax") else [])]

ON_A_GPU = {
    "serial": steps("tab,mlp,lenet", ["serial"], "--rounds=3"),
    "wall-clock": Benchmark("gpu_sweeps.py", "hfta-tune", []),
    "peers": steps("tab,mlp,lenet", OTHER_PEERS, "--rounds=3"),
    "paper": paper("--rounds=2", "--seconds=0.5"),
    "other-workloads": steps("convbn,mobile,lm", ["serial", *OTHER_PEERS], "--rounds=3"),
}

# Only to see that the scripts work. The simulated device has no Triton, no JAX and no CUDA graphs for Python.
ONCE = ["--rounds=1", "--seconds=0.01"]
SIMULATED = {
    "wall-clock": Benchmark("gpu_sweeps.py", "hfta-tune", ["--trials=2", "--loop-trials=2", "--set=epochs=1"]),
    "peers": steps("tab", ["serial", "vmap"], "--trials=2", *ONCE),
    "paper": paper("--workloads=resnet18", "--flags=--hidden=2 --batch-size=2 --trials=2", *ONCE),
}
