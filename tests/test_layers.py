"""Includes point only down. The linker cannot check that, since a library holds several folders."""

import graphlib
import re
import unittest
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

ROOT = Path(__file__).parents[1]

# Lowest first. A folder may include those before it. One that is not listed has the place of the nearest folder around
# it that is, and may include its relatives there as long as they form no cycle.
LAYERS = [
    "common",
    "search",
    "storage",
    "fused/core",
    "fused/graph",
    "fused/capture",
    "fused/state",
    "fused/backend",
    "fused/cpu",
    "fused/cuda",
    "fused/exec",
    "fused/plan",
    "fused",
    "models",
    "tuner/base",
    "tuner/sweep/yaml",
    "tuner/sweep",
    "tuner/data",
    "tuner/task",
    "tuner/train",
    "tuner/cluster",
    "tuner/cluster/slurm",
    "tuner/coordinate",
    "tuner/report",
    "tuner/report/html",
    "tuner/study",
    "tuner/cli",
    "tuner",
    "python",
    "bench",
]
# Each of these counts as one folder, with all that is inside it.
UNDIVIDED = ["bench"]
BACK_ENDS = ["fused/cpu/", "fused/cuda/"]

Include = tuple[str, str]  # A file, and a header that it includes.


def includes() -> Iterator[Include]:
    for top in {layer.split("/")[0] for layer in LAYERS}:
        for file in sorted((ROOT / top).rglob("*")):
            if file.suffix in (".h", ".cpp", ".cu", ".cuh"):
                for header in re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE):
                    if (ROOT / header).is_file():
                        yield file.relative_to(ROOT).as_posix(), header


def folder_of(file: str) -> str:
    return next((top for top in UNDIVIDED if file.startswith(top + "/")), str(PurePosixPath(file).parent))


def layer_of(file: str) -> int:
    """A folder outside all the layers, such as tests/, is above them."""
    return next((LAYERS.index(str(up)) for up in PurePosixPath(file).parents if str(up) in LAYERS), len(LAYERS))


def upward(found: Iterable[Include]) -> list[Include]:
    return [(file, header) for file, header in found if layer_of(header) > layer_of(file)]


def cycle(found: Iterable[Include]) -> list[str]:
    sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for file, header in found:
        if folder_of(file) != folder_of(header):
            sorter.add(folder_of(file), folder_of(header))
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        return list(error.args[1])
    return []


class Layers(unittest.TestCase):
    maxDiff = None

    def test_includes_point_down(self) -> None:
        self.assertEqual(upward(includes()), [])

    def test_no_folders_include_each_other(self) -> None:
        self.assertEqual(cycle(includes()), [])

    def test_only_the_registry_includes_a_back_end(self) -> None:
        outsiders = {
            file
            for file, header in includes()
            for own in BACK_ENDS
            if header.startswith(own) and not file.startswith(own)
        }
        self.assertEqual(outsiders, {"fused/registry.cpp", "bench/throughput/cpu/peak.cpp"})  # That one times the CPU.

    def test_the_checks_see_the_code_and_its_faults(self) -> None:
        self.assertIn(("tuner/main.cpp", "tuner/cli/program.h"), list(includes()))
        self.assertEqual([layer for layer in LAYERS if not (ROOT / layer).is_dir()], [])
        wrong = ("tuner/base/a.cpp", "tuner/data/table/b.h")
        self.assertEqual(upward([wrong, wrong[::-1]]), [wrong])
        siblings = ("tuner/data/one/a.h", "tuner/data/two/b.h")
        self.assertEqual(set(cycle([siblings, siblings[::-1]])), {"tuner/data/one", "tuner/data/two"})


if __name__ == "__main__":
    unittest.main()
