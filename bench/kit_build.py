"""Builds with no network: from the kit, this machine's compilers, and the PyTorch of the Python that runs this file."""

import argparse
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from kit import ARCHIVE, ROOT

FOLDER = ROOT / "build/from-kit"
LIBRARIES = FOLDER / "libraries"
PYTHON = FOLDER / "bin/python"


def unpack() -> None:
    LIBRARIES.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "--no-same-owner", "--warning=no-timestamp", "-xzf", ARCHIVE, "-C", LIBRARIES], check=True)
    shutil.copytree(LIBRARIES / "data", ROOT / "build/data", dirs_exist_ok=True)  # The example sweeps read it there.


def write_python() -> None:
    """A script that starts this Python with the kit's libstdc++.

    The kit's libraries need a newer one than most systems have. A process keeps the first that it loads, and
    `import torch` would load the system's.
    """
    PYTHON.parent.mkdir(parents=True, exist_ok=True)
    library = shlex.quote(str(LIBRARIES / "lib/libstdc++.so.6"))
    preload = f'LD_PRELOAD={library}"${{LD_PRELOAD:+:$LD_PRELOAD}}"'
    PYTHON.write_text(f'#!/bin/sh\n{preload} exec {shlex.quote(sys.executable)} "$@"\n')
    PYTHON.chmod(0o755)


def remove_programs(targets: list[str]) -> None:
    """So that one which no longer builds cannot run in its earlier form."""
    for target in targets:
        for pattern in ["python/hfta/_core*.so"] if target == "hfta-python" else [target, f"tests/{target}"]:
            for path in FOLDER.glob(pattern):
                path.unlink()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuda", choices=["ON", "AUTO"], required=True)
    parser.add_argument("targets", nargs="+")
    args = parser.parse_args()
    remove_programs(args.targets)
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        sys.exit(f"error: {sys.executable} has no PyTorch, whose LibTorch the build needs.")
    if missing := [tool for tool in ("cmake", "ninja", "tar") if not shutil.which(tool)]:
        sys.exit(f"error: the build needs {' and '.join(missing)} on PATH.")
    unpack()
    write_python()

    configure = ["cmake", "-S", str(ROOT), "-B", str(FOLDER), "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={LIBRARIES}"]
    configure += [f"-DTorch_DIR={Path(torch.origin).parent / 'share/cmake/Torch'}", f"-DHFTA_CUDA={args.cuda}"]
    # HFTA_PYTHON stays AUTO, so that a Python with no headers costs only the package.
    configure += [f"-DPython3_EXECUTABLE={PYTHON}"]
    # The kit's libraries call newer parts of libstdc++ than this compiler may have. They load the kit's own copy.
    configure += ["-DCMAKE_EXE_LINKER_FLAGS=-Wl,--allow-shlib-undefined"]
    # If this machine's clock is behind the files' times, Ninja would configure again for ever.
    configure += ["-DCMAKE_SUPPRESS_REGENERATION=ON"]
    if status := subprocess.run(configure).returncode:
        return status
    targets = args.targets
    if lacks_python := not (FOLDER / "CMakeFiles/hfta-python.dir").is_dir():
        print("error: the Python package cannot be built. CMake gave the reason above.", flush=True)
        targets = [target for target in targets if target != "hfta-python"]
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0))
    return subprocess.run(["ninja", "-C", FOLDER, f"-j{jobs}", "-k0", *targets]).returncode or int(lacks_python)


if __name__ == "__main__":
    sys.exit(main())
