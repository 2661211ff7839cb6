"""The benchmarks on the real programs, at tiny sizes. Nothing here asserts a speed."""

import json
import os
import subprocess
import sys
import unittest
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

from compare import BENCH, BUILD

PROGRAMS = Path(os.environ.get("HFTA_BUILD", BUILD))


def run(script: str, program: str, *flags: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, str(BENCH / script), f"--program={PROGRAMS / program}", *flags]
    return subprocess.run(command, capture_output=True, text=True)


class FlopsTest(unittest.TestCase):
    def test_they_are_those_of_the_layers_shapes(self) -> None:
        # Multiply-adds per row: of layers that read the batch, which needs no gradient, and of the others.
        layers = {
            "tab": (11 * 64, 64 * 64 + 64 * 7),
            "lenet": (28 * 28 * 6 * 25, 10 * 10 * 16 * 6 * 25 + 400 * 120 + 120 * 84 + 84 * 10),
            "mobile": (14 * 14 * 16 * 9, 14 * 14 * 16 * (9 + 32) + 7 * 7 * 32 * (9 + 64) + 64 * 10),
            "lm": (0, 32 * (2 * (4 * 64 * 64 + 2 * 32 * 64 + 2 * 64 * 128) + 64 * 65)),
        }
        flags = [f"--workloads={','.join(layers)}", "--batch-size=3", "--trials=1", "--seconds=0.001"]
        output = subprocess.check_output([PROGRAMS / "hfta-bench", *flags], text=True)
        counted = {row["workload"]: row["flops"] for row in map(json.loads, output.splitlines())}
        self.assertEqual(counted, {name: 3 * 2 * (2 * first + 3 * rest) for name, (first, rest) in layers.items()})


class VariantsTest(unittest.TestCase):
    def test_rounds_interleave_variants_that_have_their_own_sizes(self) -> None:
        done = run("variants.py", "hfta-bench", "odd", "--workloads=tab", "--rounds=2", "--seconds=0.01")
        self.assertEqual(done.returncode, 0, done.stderr)
        sizes = [(row["hidden"], row["batch_size"], row["trials"]) for row in map(json.loads, done.stdout.splitlines())]
        self.assertEqual(sizes, [(64, 32, 64), (50, 24, 64), (50, 24, 13)] * 2)
        self.assertRegex(done.stderr, r"\| tab \| usual \| 64 \| 32 \| 64 \|.*% \| 1.00 \(1.00 to 1.00\) \|")

    def test_a_failure_is_named_and_fails_the_run(self) -> None:
        done = run("variants.py", "hfta-bench", "threads", "--workloads=lm", "--flags=--hidden=7")
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr, "lm failed: .*a width of 7 does not split into 2 heads")


class SpacesTest(unittest.TestCase):
    @unittest.skipUnless((PROGRAMS / "python/hfta").exists(), "the Python package is not built")
    def test_both_sides_learn_and_the_ratio_is_of_their_times(self) -> None:
        command = [sys.executable, str(BENCH / "spaces.py"), "--spaces=residual", "--rounds=1", "--trials=3"]
        done = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(PROGRAMS / "python")}
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        row = json.loads(done.stdout)
        self.assertGreater(min(row["our_best"], row["plain_best"]), 0.8)
        self.assertIn(f" | {row['plain'] / row['ours']:.2f} (", done.stderr)


class PythonModelsTest(unittest.TestCase):
    @unittest.skipUnless((PROGRAMS / "python/hfta").exists(), "the Python package is not built")
    def test_it_gives_both_rates_and_their_ratio(self) -> None:
        with mock.patch.dict(os.environ, PYTHONPATH=str(PROGRAMS / "python")):
            done = run("python_models.py", "hfta-bench", "--workloads=tab", "--rounds=1", "--seconds=0.01")
        self.assertEqual(done.returncode, 0, done.stderr)
        name, *cells = done.stdout.splitlines()[-1].replace(",", "").strip("| ").split(" | ")
        in_cpp, in_python, ratio = (float(cell.split()[0]) for cell in cells)
        self.assertEqual(name, "tab")
        self.assertAlmostEqual(ratio, in_python / in_cpp, delta=0.02)


class SweepsTest(unittest.TestCase):
    @unittest.skipUnless((BUILD / "data/digits.csv.gz").exists(), "./dev build has not copied the digits")
    @unittest.skipUnless(len(os.sched_getaffinity(0)) >= 2, "there is only one core")
    def test_workers_are_timed_on_the_same_jobs(self) -> None:
        done = run("sweeps.py", "hfta-tune", "workers", "--set=run_cap=8", "--set=epochs=1", "--set=dropout=0")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(done.stdout, r"Whole epochs \| 1 \| (\d+) \|.*\n\| Whole epochs \| 2 \| \1 \|")

    @unittest.skipUnless((BUILD / "data/digits.csv.gz").exists(), "./dev build has not copied the digits")
    @unittest.skipUnless(find_spec("optuna") and find_spec("torch"), "this Python lacks Optuna or PyTorch")
    def test_both_tuners_learn_the_same_of_each_configuration(self) -> None:
        # With whole batches and no dropout, nothing is left to chance. The rates are far enough apart to tell.
        settings = ["method=grid", "run_cap=4", "epochs=5", "batch_size=2000", "dropout=0", "weight_decay=0.01"]
        settings += ["momentum=0.5", "lr=[0.002,0.02]"]
        done = run("sweeps.py", "hfta-tune", "digits", *(f"--set={setting}" for setting in settings))
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(done.stdout, r"Optuna, seed 0 .* 0\.[0-2]\d \| 1\.000 \|")  # Within one row of 359.


class GpuSweepsTest(unittest.TestCase):
    @unittest.skipUnless((BUILD / "data/digits.csv.gz").exists(), "./dev build has not copied the digits")
    @unittest.skipUnless(find_spec("torch"), "this Python lacks PyTorch")
    def test_the_loop_trains_a_few_trials_and_is_said_to_be_an_estimate(self) -> None:
        done = run("gpu_sweeps.py", "hfta-tune", "--device=cpu", "--trials=3", "--loop-trials=2", "--set=epochs=1")
        self.assertEqual(done.returncode, 0, done.stderr)
        sizes = [(row["tuner"], row["trials"], row["trained"]) for row in map(json.loads, done.stdout.splitlines())]
        self.assertEqual(sizes, [("hfta", 3, 3)] * 2 + [("PyTorch loop", 3, 2)] + [("hfta", 12, 12)] * 2)
        self.assertRegex(done.stderr, r"\| PyTorch loop \| cpu \| 3 \| [\d.]+, estimated from 2 trials \|")


class LargeTablesTest(unittest.TestCase):
    def test_each_size_has_a_row_of_figures(self) -> None:
        done = run("large_tables.py", "hfta-tune", "--rows=1200", "--repeats=1")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(done.stdout, r"\| 1,200 \| 0\.1 (\| [\d.]+ ){4}\|")
