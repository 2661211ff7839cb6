"""Builds the project, runs its GPU tests and real sweeps, and then benchmarks it, before a deadline.

The exit status is 0 only if everything passed. A test that is skipped, or has not finished by the deadline, fails.
A benchmark for which there is no time is reported, and does not.
"""

import argparse
import json
import math
import os
import re
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import dropwhile
from pathlib import Path

import gpu_benchmarks
import jobs
import kit_build
from arguments import names_among, positive
from gpu import has_gpu
from jobs import Deadline
from kit import ENV, ROOT
from results import Results
from verdicts import Verdict, judge

STAGES = ["build", "tests", "sweeps", "bench"]
DEADLINE_SECONDS = 570  # With the grace that a command gets, it is under ten minutes.
TESTS_SHARE = 0.7  # Of the time left after the build, so that a test that hangs leaves some for the benchmarks.
CORES = len(os.sched_getaffinity(0))
OUT_OF_TIME = "did not finish in time"
Command = Sequence[str | Path]


@dataclass(frozen=True)
class Build:
    folder: Path
    python: Path  # It can import the package that is built there.
    command: Command  # It builds the targets that follow it.
    simulated: bool

    def on_device(self, *command: str | Path) -> Command:
        return [self.folder / "tests/on-simulated-gpu", *command] if self.simulated else command


@dataclass(frozen=True)
class Check:
    """Each stage returns what went wrong."""

    build: Build
    results: Results
    quick: bool = False

    def run(
        self, command: Command, variables: dict[str, str], deadline: Deadline, on_line: Callable[[str], None]
    ) -> str:
        """Empty if the command succeeded, and otherwise what became of it."""
        try:
            status = jobs.run(command, variables, deadline, on_line)
        except OSError as error:
            return f"could not start: {error}"
        return OUT_OF_TIME if status is None else f"ended with status {status}" if status else ""

    def compile(self, targets: list[str], deadline: Deadline) -> list[str]:
        began, lines = time.monotonic(), []

        def on_line(line: str) -> None:
            self.results.log("build", line)
            lines.append(line)

        self.results.say(f"Building {', '.join(targets)} in {self.build.folder}.")
        ending = self.run([*self.build.command, *targets], {}, deadline, on_line)
        self.results.say(f"build: {ending or 'passed'} ({time.monotonic() - began:.0f} s)")
        if ending:
            errors = [line for line in lines if "error:" in line or "undefined reference" in line]
            self.results.say("\n".join(f"  {line[:240]}" for line in errors[:20] or lines[-20:]))
        return [f"build: {ending}"] if ending else []

    def judged(
        self, stage: str, name: str, command: Command, report_flag: str, variables: dict[str, str], deadline: Deadline
    ) -> Verdict:
        """Runs a test program, whose flag for a JUnit report is `report_flag`."""
        began, last_test = time.monotonic(), ""

        def on_line(line: str) -> None:
            nonlocal last_test
            self.results.log(stage, f"{name}: {line}")
            last_test = line.split()[-1] if line.startswith("[ RUN") else last_test

        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder) / "report.xml"
            ending = self.run(self.build.on_device(*command, f"{report_flag}{report}"), variables, deadline, on_line)
            verdict = judge(report, self.build.simulated)
            if ending and not report.exists():
                verdict.problems = [ending + (f", in {last_test}" if last_test else "")]
            elif ending == OUT_OF_TIME or (ending and not verdict.problems):
                verdict.problems.append(ending)
        verdict.problems = [f"{name}: {problem}" for problem in verdict.problems]
        outcome = f"FAILED, {verdict.passed} passed" if verdict.problems else f"{verdict.passed} passed"
        self.results.say(listed(f"{name}: {outcome} ({time.monotonic() - began:.0f} s)", verdict.problems))
        return verdict

    def shard(self, program: str, pattern: str, index: int, shards: int, deadline: Deadline) -> Verdict:
        command = [str(self.build.folder / "tests" / program), f"--gtest_filter={pattern}"]
        variables = {"RC_PARAMS": "seed=1", "GTEST_TOTAL_SHARDS": str(shards), "GTEST_SHARD_INDEX": str(index)}
        name = f"{program} {index + 1}/{shards}" if shards > 1 else program
        return self.judged("tests", name, command, "--gtest_output=xml:", variables, deadline)

    def sweeps(self, deadline: Deadline) -> Verdict:
        command = [str(self.build.python), "-m", "pytest", "-v", "-rfEs", "--color=no", "-p", "no:cacheprovider"]
        command += [str(ROOT / "tests/gpu"), *([f"--numprocesses={CORES // 2}"] if has_xdist() else [])]
        variables = {
            "HFTA_TUNE": str(self.build.folder / "hfta-tune"),
            "PYTHONPATH": str(self.build.folder / "python"),
            "HFTA_GPU_CHECK": "quick" if self.quick else "full",
        }
        return self.judged("sweeps", "sweeps", command, "--junitxml=", variables, deadline)

    def test(self, programs: list[str], pattern: str, with_sweeps: bool, deadline: Deadline) -> list[str]:
        """The test programs and the sweeps, side by side. Finding no test is a failure too."""
        shards = max(1, CORES // 8)
        with ThreadPoolExecutor(CORES) as pool:
            stages = {"sweeps": [pool.submit(self.sweeps, deadline)] if with_sweeps else []}
            stages["tests"] = [
                pool.submit(self.shard, program, pattern, index, shards, deadline)
                for program in programs
                for index in range(shards)
            ]
        problems = []
        for stage, futures in stages.items():
            verdicts = [future.result() for future in futures]
            problems += [problem for verdict in verdicts for problem in verdict.problems]
            if verdicts and not any(verdict.passed or verdict.problems for verdict in verdicts):
                problems.append(f"{stage}: no test ran")
        return problems

    def measure(self, name: str, benchmark: gpu_benchmarks.Benchmark, deadline: Deadline) -> str:
        """The summary gets the table that ends its output, with the notes below it, or else its last words."""
        began, words = time.monotonic(), []

        def on_line(line: str) -> None:
            self.results.log("bench", line)
            try:
                self.results.measurement({"benchmark": name, "simulated": self.build.simulated, **json.loads(line)})
            except (ValueError, TypeError):
                words.append(line)

        script, program = ROOT / "bench" / benchmark.script, self.build.folder / benchmark.program
        command = self.build.on_device(self.build.python, script, f"--program={program}", *benchmark.flags)
        ending = self.run(command, {}, deadline, on_line)
        table = list(dropwhile(lambda line: not line.startswith("|"), words))
        shown = table or ([] if ending == OUT_OF_TIME else words[-15:])
        heading = f"benchmark {name}: {ending or 'finished'} ({time.monotonic() - began:.0f} s)"
        self.results.say("\n  ".join([heading, *shown]))
        return ending

    def bench(self, benchmarks: dict[str, gpu_benchmarks.Benchmark], deadline: Deadline) -> list[str]:
        """One at a time, with nothing else running."""
        if self.build.simulated:
            self.results.say("The benchmarks run only to show that they work. Their figures here mean nothing.")
        problems = []
        for name, benchmark in benchmarks.items():
            if deadline.has_passed():
                self.results.say(f"benchmark {name}: not run, for lack of time")
            elif (ending := self.measure(name, benchmark, deadline)) not in ("", OUT_OF_TIME):
                problems.append(f"benchmark {name}: {ending}")
        return problems


def listed(heading: str, problems: list[str], most: int = 15) -> str:
    rest = [f"and {len(problems) - most} more: see the logs"] if len(problems) > most else []
    return "\n  ".join([heading, *problems[:most], *rest])


def has_xdist() -> bool:
    return CORES >= 4 and find_spec("xdist") is not None


def test_programs() -> list[str]:
    """Those whose folders of tests/ mention Cuda."""
    folders = re.findall(r"^hfta_tests\(([\w/]+)", (ROOT / "tests/CMakeLists.txt").read_text(), re.MULTILINE)
    sources = {folder: (ROOT / "tests" / folder).rglob("*.[ch]*") for folder in folders}
    return [f"test-{Path(one).name}" for one in folders if any("Cuda" in path.read_text() for path in sources[one])]


def choose_build(args: argparse.Namespace) -> Build:
    if args.from_kit:
        cuda = "ON" if has_gpu() else "AUTO"
        command = [sys.executable, kit_build.__file__, f"--cuda={cuda}"]
        return Build(kit_build.FOLDER, kit_build.PYTHON, command, simulated=False)
    # The simulated device poses as CUDA, so it needs a LibTorch that has none.
    build_has_cuda = (ENV / "bin/nvcc").exists()
    folder, env = ("build/cpu", ROOT / "build/cpu-env") if args.simulated and build_has_cuda else ("build", ENV)
    if not args.simulated and not build_has_cuda:
        sys.exit("./dev builds for the CPU here. docs/building.md says when it builds for CUDA.")
    command = [str(ROOT / "dev"), "build-in", folder, "OFF" if args.simulated else "ON"]
    return Build(ROOT / folder, env / "bin/python", command, args.simulated)


def targets_of(args: argparse.Namespace) -> list[str]:
    """With the build as the only stage, all that the others would need."""
    stages = STAGES if args.stages == ["build"] else args.stages
    targets = ["hfta-tune", "hfta-python", *(args.programs if "tests" in stages else [])]
    return targets + ["hfta-bench"] * ("bench" in stages) + ["simulated-gpu"] * args.simulated


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev gpu-check", description=__doc__)
    add = parser.add_argument
    add("--simulated", action="store_true", help="on the simulated device, which needs no GPU")
    add("--quick", action="store_true", help="smaller sweeps, and no benchmarks")
    add("--output", type=Path, default=ROOT / "build/gpu-check", help="for the results (default: build/gpu-check)")
    add(
        "--deadline", type=positive(float), metavar="SECONDS", help=f"default: {DEADLINE_SECONDS}, or none if simulated"
    )
    add("--stages", type=names_among(STAGES), help=f"default: {','.join(STAGES)}")
    add("--filter", default="*Cuda*", help="GoogleTest's (default: *Cuda*)")
    known = gpu_benchmarks.ON_A_GPU
    add("--benchmarks", type=names_among(known), help=f"in the order to run them (default: {','.join(known)})")
    add("--from-kit", action="store_true", help=argparse.SUPPRESS)  # ./dev decides.
    args = parser.parse_args()
    if args.simulated and args.from_kit:
        parser.error("--simulated needs the environment that ./dev build installs, and cannot use the kit")
    known = gpu_benchmarks.SIMULATED if args.simulated else known
    if not set(args.benchmarks or []) <= set(known):
        parser.error(f"the benchmarks on the simulated device are {', '.join(known)}")
    args.benchmarks = {name: known[name] for name in args.benchmarks or known}
    args.stages = args.stages or [stage for stage in STAGES if not (args.quick and stage == "bench")]
    args.deadline = args.deadline or (math.inf if args.simulated or args.stages == ["build"] else DEADLINE_SECONDS)
    args.programs = test_programs()
    return args


def run_stages(check: Check, args: argparse.Namespace, deadline: Deadline) -> list[str]:
    problems = []
    if "build" in args.stages and args.from_kit:
        problems += check.compile(targets_of(args), deadline)  # It leaves no stale program, so what did build can run.
    elif "build" in args.stages:
        if problems := check.compile(targets_of(args), Deadline(math.inf, deadline.interrupted)):
            return problems
        deadline = Deadline(time.monotonic() + args.deadline, deadline.interrupted)
    programs = args.programs if "tests" in args.stages else []
    for_tests = deadline.share(TESTS_SHARE) if "bench" in args.stages else deadline
    problems += check.test(programs, args.filter, "sweeps" in args.stages, for_tests)
    if "bench" in args.stages:
        problems += check.bench(args.benchmarks, deadline)
    return problems + ["interrupted"] * deadline.interrupted.is_set()


def main() -> int:
    args = parse_arguments()
    deadline = Deadline(time.monotonic() + args.deadline)
    if not (args.simulated or args.stages == ["build"] or has_gpu()):
        sys.exit("There is no GPU. ./dev gpu-check --simulated runs the same checks on a simulated one.")
    check = Check(choose_build(args), Results(args.output), args.quick)
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:  # They do not reach the commands' own sessions.
        signal.signal(number, lambda *_: deadline.interrupted.set())
    problems = run_stages(check, args, deadline)
    where = " on the simulated device" if args.simulated else ""
    passed = f"Passed{where}: {', '.join(args.stages)}"
    check.results.say(listed(f"FAILED{where}:", problems) if problems else passed)
    print(f"The logs and results are in {args.output}.")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
