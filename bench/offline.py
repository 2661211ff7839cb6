"""Builds, tests and benchmarks the project with no network, from a kit that `./dev kit` made.

It needs g++, CMake, Ninja, and a python3 with PyTorch and JAX; with a GPU, nvcc too. A stage that fails does not stop
the later ones, but makes the exit status 1. Flags after -- go to bench/compare.py.
"""

import argparse
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from arguments import names_among
from gpu import has_gpu
from kit import ARCHIVE, ROOT

WORK = ROOT / "build/offline"
LIBRARIES = WORK / "libraries"
STAGES = ["build", "test", "bench"]


def tests_with(text: str) -> list[str]:
    """The folders of tests/ whose code holds the text. Each is one program."""
    sources = (ROOT / "tests").glob("*/**/*.cpp")
    return sorted({path.relative_to(ROOT / "tests").parts[0] for path in sources if text in path.read_text()})


def program(target: str) -> Path:
    return WORK / "tests" / target if target.startswith("test-") else WORK / target


def show(lines: list[str], most: int = 40) -> None:
    for line in lines[:most]:
        print(f"  {line[:240]}")


def unpack(kit: Path) -> None:
    LIBRARIES.mkdir(parents=True, exist_ok=True)
    subprocess.run(
        ["tar", "--no-same-owner", "--warning=no-timestamp", "-xzf", kit / ARCHIVE, "-C", LIBRARIES], check=True
    )
    shutil.copytree(LIBRARIES / "data", ROOT / "build/data", dirs_exist_ok=True)  # The example sweeps read it there.


def build(args: argparse.Namespace) -> list[str]:
    """Like the other stages, it returns what went wrong."""
    targets = [f"test-{folder}" for folder in args.tests] if "test" in args.stages else []
    targets += ["hfta-bench"] if "bench" in args.stages else []
    targets = args.targets or targets or ["hfta-tune", "hfta-bench"]
    for target in targets:  # A program that no longer builds must not run in its earlier form.
        program(target).unlink(missing_ok=True)
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        return [f"{sys.executable} has no PyTorch, whose LibTorch the build needs"]
    unpack(args.kit)

    configure = ["cmake", "-S", str(ROOT), "-B", str(WORK), "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={LIBRARIES}"]
    configure += [f"-DTorch_DIR={Path(torch.origin).parent / 'share/cmake/Torch'}"]
    configure += [f"-DHFTA_CUDA={'ON' if args.gpu else 'AUTO'}", "-DHFTA_PYTHON=OFF"]
    # The kit's libraries call newer parts of libstdc++ than this compiler may have. They load the kit's own copy.
    configure += ["-DCMAKE_EXE_LINKER_FLAGS=-Wl,--allow-shlib-undefined"]
    # If this machine's clock is behind the files' times, Ninja would configure again for ever.
    configure += ["-DCMAKE_SUPPRESS_REGENERATION=ON"]
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0))
    path = args.output / "build.log"
    with path.open("w") as log:
        for command in configure, ["ninja", "-C", str(WORK), f"-j{jobs}", "-k0", *targets]:
            if subprocess.run(command, stdout=log, stderr=log).returncode != 0:
                lines = path.read_text(errors="replace").splitlines()
                errors = [line for line in lines if "error:" in line or "undefined reference" in line]
                show(errors or lines[-30:])
                return [f"{command[0]} failed: see {path}"]
    return []


def judge(report: Path, gpu: bool) -> tuple[int, list[str]]:
    """How many tests of a GoogleTest report ran, and those that failed or were skipped without cause."""
    ran, problems = 0, []
    for suite in json.loads(report.read_text(errors="replace"), strict=False)["testsuites"]:
        for test in suite["testsuite"]:
            name = f"{suite['name']}.{test['name']}"
            ran += test["result"] == "COMPLETED"
            if "failures" in test:
                problems.append(f"{name} failed")
            elif test["result"] == "SKIPPED" and gpu and "Cuda" in name:
                problems.append(f"{name} was skipped, though there is a GPU")
    return ran, problems


def run_tests(args: argparse.Namespace, folder: str) -> tuple[int, list[str], str]:
    path = program(f"test-{folder}")
    if not path.exists():
        return 0, [f"{path.name} is not built"], ""
    report, log = path.with_suffix(".json"), path.with_suffix(".log")
    report.unlink(missing_ok=True)
    command = [str(path), f"--gtest_filter={args.filter}", f"--gtest_output=json:{report}"]
    with log.open("w") as out:
        try:
            env = {"RC_PARAMS": "seed=1", **os.environ}
            status = subprocess.run(command, stdout=out, stderr=out, env=env, timeout=args.test_seconds).returncode
            ending = f"ended with status {status}" if status != 0 else ""
        except subprocess.TimeoutExpired:
            ending = f"was stopped after {args.test_seconds:g} s"
    ran, problems = judge(report, args.gpu) if report.exists() else (0, [])
    text = log.read_text(errors="replace")
    if ending and not problems:
        started = [line for line in text.splitlines() if line.startswith("[ RUN")]
        problems.append(f"{path.name} {ending}" + (f", in {started[-1].split()[-1]}" if started else ""))
    return ran, problems, text


def test(args: argparse.Namespace) -> list[str]:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(partial(run_tests, args), args.tests))
    (args.output / "test.log").write_text("".join(text for _, _, text in results))
    for folder, (ran, problems, text) in zip(args.tests, results, strict=True):
        print(f"  {folder}: {ran} ran")
        if problems:
            show([line for line in text.splitlines() if line and not line.startswith(("[", "RapidCheck"))], most=20)
    problems = [problem for _, found, _ in results for problem in found]
    return problems if problems or any(ran for ran, _, _ in results) else [f"no test matches {args.filter}"]


def bench(args: argparse.Namespace) -> list[str]:
    command = [sys.executable, str(ROOT / "bench/compare.py"), f"--program={program('hfta-bench')}"]
    command += [f"--jax-python={sys.executable}", f"--device={'cuda' if args.gpu else 'cpu'}", *args.bench_flags]
    with (args.output / "bench.jsonl").open("w") as rows, (args.output / "bench.log").open("w") as log:
        with subprocess.Popen(command, stdout=rows, stderr=subprocess.PIPE, text=True) as process:
            for line in process.stderr or []:
                print(line, end="")
                print(line, end="", file=log, flush=True)
    return [f"the benchmark ended with status {process.returncode}"] if process.returncode != 0 else []


def parse_arguments() -> argparse.Namespace:
    gpu = has_gpu()
    parser = argparse.ArgumentParser(prog="./dev offline", description=__doc__)
    add = parser.add_argument
    add("kit", type=Path)
    add("--output", type=Path, default=WORK / "results", help="for logs and results (default: build/offline/results)")
    add("--stages", type=names_among(STAGES), default=STAGES, help="default: build,test,bench")
    add("--targets", type=lambda text: text.split(","), help="to build (default: what the other stages run)")
    add(
        "--tests",
        type=names_among(tests_with("TEST")),
        help="folders of tests/ (default: with a GPU, those with its tests)",
    )
    add("--filter", default="*Cuda*" if gpu else "*", help="GoogleTest's (default: with a GPU, *Cuda*)")
    add("--test-seconds", type=float, default=150 if gpu else 900, help="for each program (default: 150 with a GPU)")
    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    args = parser.parse_args(words[:end], argparse.Namespace(gpu=gpu, bench_flags=words[end + 1 :]))
    if not (args.kit / ARCHIVE).is_file():
        parser.error(f"{args.kit} has no {ARCHIVE}. Make a kit with ./dev kit FOLDER, where there is a network.")
    if missing := [tool for tool in ("cmake", "ninja", "tar") if "build" in args.stages and not shutil.which(tool)]:
        parser.error(f"the build needs {' and '.join(missing)} on PATH")
    args.tests = args.tests or tests_with("Cuda" if gpu else "TEST")
    return args


def main() -> int:
    args = parse_arguments()
    args.output.mkdir(parents=True, exist_ok=True)
    print("Using the GPU." if args.gpu else "There is no GPU, so everything runs on the CPU.")
    problems = []
    for name, stage in zip(STAGES, (build, test, bench), strict=True):
        if name in args.stages:
            began = time.monotonic()
            found = stage(args)
            print(f"{name}: {'FAILED' if found else 'passed'} in {time.monotonic() - began:.0f} s")
            problems += found
    show(problems)
    print(f"The logs and results are in {args.output}.")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
