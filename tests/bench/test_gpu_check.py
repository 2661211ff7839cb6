"""The driver of ./dev gpu-check, against small scripts that stand in for the build, the tests and the benchmarks."""

import argparse
import io
import json
import math
import os
import signal
import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

import gpu_check
import jobs
from gpu_benchmarks import Benchmark
from jobs import Deadline
from results import Results
from scripts import WithScripts

PASSES = '<testcase classname="Arrays" name="Train/Cuda" status="run"/>'
FAILS = '<testcase classname="Arrays" name="Split/Cuda"><failure message="1 is not 2"/></testcase>'
SKIPS = '<testcase classname="Arrays" name="Resume/Cuda"><skipped/></testcase>'
SKIPS_UNLESS_SIMULATED = '<testcase classname="CudaSimulated" name="Counts"><skipped/></testcase>'
HANG = "import time; time.sleep(600)"

# Its child has a process group of its own. Neither heeds SIGINT.
STUBBORN = f"""
import os, signal, subprocess, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
print(subprocess.Popen([sys.executable, "-c", {HANG!r}], preexec_fn=os.setpgrp).pid)
{HANG}
"""


def after(seconds: float) -> Deadline:
    return Deadline(time.monotonic() + seconds)


def ends_soon(pid: int) -> bool:
    for _ in range(500):
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
                return True
        except (FileNotFoundError, ProcessLookupError):
            return True
        time.sleep(0.01)
    return False


class JobsTest(WithScripts):
    def test_both_outputs_and_the_status_come_back(self) -> None:
        lines: list[str] = []
        script = self.script("job", "import os, sys\nprint(os.environ['WORD'])\nsys.stderr.write('last')\nsys.exit(3)")
        self.assertEqual(jobs.run([script], {"WORD": "first"}, after(60), lines.append), 3)
        self.assertEqual(lines, ["first", "last"])

    def test_the_deadline_kills_a_command_and_its_children(self) -> None:
        deadline, children = after(60), []

        def on_line(line: str) -> None:
            children.append(int(line))
            deadline.interrupted.set()

        with mock.patch("jobs.GRACE_SECONDS", 0.1):
            self.assertIsNone(jobs.run([self.script("job", STUBBORN)], {}, deadline, on_line))
        self.assertTrue(ends_soon(children[0]))

    def test_a_command_that_is_stopped_has_its_last_words_and_no_status(self) -> None:
        deadline, lines = after(60), []

        def on_line(line: str) -> None:
            lines.append(line)
            deadline.interrupted.set()

        script = self.script("job", f"try:\n print('begun'); {HANG}\nexcept KeyboardInterrupt:\n print('2 failed')")
        self.assertIsNone(jobs.run([script], {}, deadline, on_line))
        self.assertEqual(lines, ["begun", "2 failed"])


class CheckTest(WithScripts):
    def setUp(self) -> None:
        super().setUp()
        (self.folder / "tests").mkdir()
        self.output = self.folder / "output"
        self.script(
            "tests/on-simulated-gpu",
            "import os, sys\nos.environ['ON'] = 'simulated'\nos.execv(sys.argv[1], sys.argv[1:])",
        )
        self.script("build", "import sys\nprint('built', *sys.argv[1:])")
        self.gtest(PASSES)
        self.sweeps("def test_demo(): pass")
        self.benchmarks = {"first": self.benchmark("first", "print('{\"rate\": 7}')\nprint('| a table |')")}

    def gtest(self, cases: str, then: str = "") -> None:
        report = f"<testsuites><testsuite>{cases}</testsuite></testsuites>"
        write = f"open(sys.argv[-1].removeprefix('--gtest_output=xml:'), 'w').write({report!r})"
        self.script("tests/test-fused", f"import sys\n{write}\n{then}")

    def sweeps(self, code: str) -> None:
        """The real pytest runs them."""
        (self.folder / "tests/gpu").mkdir(exist_ok=True)
        (self.folder / "tests/gpu/test_sweeps.py").write_text(f"import os, pytest\n{code}\n")

    def benchmark(self, name: str, code: str) -> Benchmark:
        return Benchmark(self.script(name, code), "hfta-bench", [])

    def check(self, stages: str, seconds: float = 120, simulated: bool = False, from_kit: bool = True) -> list[str]:
        args = argparse.Namespace(stages=stages.split(","), deadline=seconds, simulated=simulated, from_kit=from_kit)
        args.programs, args.filter, args.benchmarks = ["test-fused"], "*Cuda*", self.benchmarks
        build = gpu_check.Build(self.folder, Path(sys.executable), [self.folder / "build"], simulated)
        with (
            redirect_stdout(io.StringIO()),
            mock.patch.multiple("gpu_check", ROOT=self.folder, CORES=2),
            mock.patch.dict(os.environ, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"),
        ):
            return gpu_check.run_stages(gpu_check.Check(build, Results(self.output), quick=True), args, after(seconds))

    def written(self, name: str) -> str:
        return (self.output / name).read_text()

    def test_every_stage_runs_on_the_device_and_leaves_its_results(self) -> None:
        wanted = ["simulated", "quick", str(self.folder / "hfta-tune"), str(self.folder / "python")]
        found = "[os.environ[name] for name in ('ON', 'HFTA_GPU_CHECK', 'HFTA_TUNE', 'PYTHONPATH')]"
        self.sweeps(f"def test_demo(): assert {found} == {wanted}")
        self.gtest(PASSES, then="import os; print(os.environ['ON'])")
        self.assertEqual(self.check("build,tests,sweeps,bench", simulated=True), [])
        self.assertEqual(self.written("build.log"), "built hfta-tune hfta-python test-fused hfta-bench simulated-gpu\n")
        self.assertEqual(self.written("tests.log"), "test-fused: simulated\n")
        self.assertIn("test_demo PASSED", self.written("sweeps.log"))
        self.assertEqual(json.loads(self.written("bench.jsonl")), {"benchmark": "first", "simulated": True, "rate": 7})
        self.assertRegex(
            self.written("summary.txt"), r"figures here mean nothing.\n.*first: finished.*\n  \| a table \|"
        )

    def test_a_skip_fails_but_for_the_simulated_devices_tests_on_a_real_one(self) -> None:
        self.gtest(PASSES + FAILS + SKIPS + SKIPS_UNLESS_SIMULATED, then="sys.exit(1)")
        self.sweeps("def test_demo(): pytest.skip()\ndef test_simulated_waits(): pytest.skip()")
        on_a_gpu = self.check("tests,sweeps")
        self.assertEqual(len(on_a_gpu), 3, on_a_gpu)
        self.assertRegex(on_a_gpu[0], "^sweeps: .*test_demo was skipped")
        self.assertEqual(
            on_a_gpu[1:], ["test-fused: Arrays.Split/Cuda failed", "test-fused: Arrays.Resume/Cuda was skipped"]
        )
        also = [problem for problem in self.check("tests,sweeps", simulated=True) if problem not in on_a_gpu]
        self.assertRegex("\n".join(also), "^sweeps: .*test_simulated_waits was skipped\n.*Counts was skipped$")

    def test_a_crash_a_missing_program_and_no_test_all_fail(self) -> None:
        self.gtest(PASSES, then="sys.exit(9)")
        self.assertEqual(self.check("tests"), ["test-fused: ended with status 9"])
        self.script("tests/test-fused", "print('[ RUN      ] Arrays.Train/Cuda')\nraise SystemExit(7)")
        self.assertEqual(self.check("tests"), ["test-fused: ended with status 7, in Arrays.Train/Cuda"])
        self.script("tests/test-fused", "")
        self.assertEqual(self.check("tests"), ["test-fused: it left no readable report"])
        self.gtest("")
        self.assertEqual(self.check("tests"), ["tests: no test ran"])
        (self.folder / "tests/test-fused").unlink()
        self.assertRegex(self.check("tests")[0], "test-fused: could not start")

    def test_tests_that_hang_fail_and_leave_time_for_the_benchmarks(self) -> None:
        self.script("tests/test-fused", HANG)
        self.sweeps(f"def test_first(): pass\ndef test_hangs(): {HANG}")
        with mock.patch("gpu_check.TESTS_SHARE", 0.02):
            problems = self.check("tests,sweeps,bench")
        self.assertEqual(problems, ["sweeps: did not finish in time", "test-fused: did not finish in time"])
        self.assertIn("benchmark first: finished", self.written("summary.txt"))

    def test_benchmarks_are_written_as_they_go_and_may_run_out_of_time(self) -> None:
        # It goes on only once it can read its own first row.
        wait = f"while not os.path.exists({str(self.output / 'bench.jsonl')!r}): pass"
        slow = f"import os\nprint('{{\"rate\": 1}}')\n{wait}\nprint('{{\"rate\": 2}}')\n{HANG}"
        self.benchmarks = {"slow": self.benchmark("slow", slow), **self.benchmarks}
        self.assertEqual(self.check("bench", seconds=3), [])
        self.assertEqual([json.loads(line)["rate"] for line in self.written("bench.jsonl").splitlines()], [1, 2])
        self.assertRegex(
            self.written("summary.txt"), "slow: did not finish in time.*\n.*first: not run, for lack of time"
        )

    def test_a_benchmark_that_fails_fails_the_check_and_hides_no_other(self) -> None:
        self.benchmarks = {"bad": self.benchmark("bad", "raise SystemExit(1)"), **self.benchmarks}
        self.assertEqual(self.check("bench"), ["benchmark bad: ended with status 1"])
        self.assertIn("benchmark first: finished", self.written("summary.txt"))

    def test_after_a_failed_build_only_the_kits_programs_run(self) -> None:
        self.script("build", "print('a.cpp:1: error: no such name')\nraise SystemExit(1)")
        self.assertEqual(self.check("build,tests"), ["build: ended with status 1"])
        self.assertRegex(self.written("summary.txt"), "error: no such name\ntest-fused: 1 passed")
        self.assertEqual(self.check("build,tests", seconds=math.inf, from_kit=False), ["build: ended with status 1"])
        self.assertNotIn("test-fused: 1 passed", self.written("summary.txt"))


class CommandTest(WithScripts):
    def test_with_no_gpu_it_says_so_and_fails(self) -> None:
        command = [sys.executable, gpu_check.__file__, f"--output={self.folder}"]
        done = subprocess.run(command, env={**os.environ, "CUDA_VISIBLE_DEVICES": ""}, capture_output=True, text=True)
        self.assertEqual(done.returncode, 1)
        self.assertIn("There is no GPU", done.stderr)

    def test_a_signal_stops_its_commands_and_fails_it(self) -> None:
        python = self.script("python", f"import os\nprint(os.getpid())\n{HANG}")
        build = f"gpu_check.Build(Path(), Path({python!r}), [], False)"
        code = f"import gpu_check\nfrom pathlib import Path\ngpu_check.choose_build = lambda _: {build}\n"
        code += "gpu_check.has_gpu = lambda: True\nraise SystemExit(gpu_check.main())"
        command = [sys.executable, "-c", code, "--stages=bench", f"--output={self.folder}"]
        with subprocess.Popen(command, cwd=Path(gpu_check.__file__).parent, stdout=subprocess.PIPE, text=True) as check:
            assert check.stdout
            log = self.folder / "bench.log"
            while check.poll() is None and not (log.exists() and log.read_text()):
                time.sleep(0.01)
            benchmark = int(log.read_text())
            check.send_signal(signal.SIGTERM)
            self.assertIn("FAILED:\n  interrupted", check.stdout.read())
        self.assertEqual(check.returncode, 1)
        self.assertTrue(ends_soon(benchmark))

    def test_it_finds_the_programs_that_have_tests_for_a_gpu(self) -> None:
        programs = gpu_check.test_programs()
        self.assertLessEqual({"test-fused", "test-models", "test-tuner", "test-e2e"}, set(programs))
        self.assertNotIn("test-search", programs)
