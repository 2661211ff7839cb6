"""The benchmark's drivers, against small scripts that stand in for the peers and the GPU's tools."""

import argparse
import json
import os
import subprocess
import sys
import unittest
from pathlib import Path
from unittest import mock

import compare
import gpu
from scripts import WithScripts
from summary import table
from team import Failure, Row, Team

# Its rate is the number of requests that it has answered. It crashes on lenet, and never answers "hang".
WORKER = """
import json, sys
print("a library's banner")
print(json.dumps({"library": "stand-in", "device": "Stand-in GPU"}), flush=True)
for count, request in enumerate(sys.stdin, 1):
    for name in request.split()[1:]:
        if name == "lenet":
            raise RuntimeError("out of luck")
        if name != "hang":
            print(json.dumps({"trial_steps_per_s": count}), flush=True)
"""

# As a daemon, it runs until told to quit. SERVERS is its list of servers.
MPS_CONTROL = """
import os, pathlib, sys, time
control = pathlib.Path(os.environ["CUDA_MPS_PIPE_DIRECTORY"]) / "control"
if sys.argv[1:] == ["-f"]:
    control.touch()
    while control.exists():
        time.sleep(0.01)
elif input() == "quit":
    control.unlink()
    pathlib.Path(__file__).with_name("stopped").touch()
else:
    print(os.environ["SERVERS"])
"""


class TeamTest(WithScripts):
    def team(self, processes: int, patience: float = 60) -> Team:
        team = Team([[self.script("worker", WORKER)]] * processes, {}, patience, gpu=False)
        self.addCleanup(team.stop)
        return team

    def test_processes_stay_and_their_rates_add_up(self) -> None:
        team = self.team(3)
        self.assertEqual(team.measure("tab", 8, 0.1)["trial_steps_per_s"], 3 * 2)
        self.assertEqual(team.measure("tab", 8, 0.1)["trial_steps_per_s"], 3 * 3)
        self.assertEqual(team.measure("tab", 2, 0.1)["trial_steps_per_s"], 2 * 4)

    def test_a_crash_is_named_and_the_next_workload_runs(self) -> None:
        team = self.team(2)
        with self.assertRaisesRegex(Failure, r"RuntimeError: out of luck \(exit status 1\)"):
            team.measure("lenet", 8, 0.1)
        self.assertEqual(team.measure("tab", 8, 0.1)["trial_steps_per_s"], 2 * 2)

    def test_a_team_that_hangs_is_not_tried_again(self) -> None:
        team = self.team(1)
        team.wait_until_ready()
        team._patience = 0.2
        with self.assertRaisesRegex(Failure, "^no answer"):
            team.measure("hang", 1, 0.1)
        with self.assertRaisesRegex(Failure, "^not tried"):
            team.measure("tab", 1, 0.1)


class CompareTest(WithScripts):
    def compare(self, *flags: str) -> tuple[int, list[Row], str]:
        command = [sys.executable, str(compare.BENCH / "compare.py"), "--device=cuda", "--rounds=2", "--peers=jax"]
        command += [f"--program={self.script('worker', WORKER)}", f"--jax-python={self.folder / 'worker'}", *flags]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.returncode, [json.loads(line) for line in done.stdout.splitlines()], done.stderr

    def test_rounds_interleave_the_peers_and_both_precisions(self) -> None:
        status, rows, summary = self.compare("--workloads=tab,mlp")
        self.assertEqual(status, 0, summary)
        who = [("jax", None), ("hfta", "fp32"), ("hfta", "tf32")]
        wanted = [(workload, *one) for workload in ("tab", "mlp") * 2 for one in who]
        self.assertEqual([(row["workload"], row["peer"], row.get("precision")) for row in rows], wanted)
        self.assertIn("Device: Stand-in GPU", summary)

    def test_our_failure_fails_the_run_and_hides_no_other_workload(self) -> None:
        status, _, summary = self.compare("--workloads=lenet,tab")
        self.assertEqual(status, 1)
        self.assertIn("| lenet | failed | failed | failed | - |", summary)
        self.assertIn("| tab | 3.0 | 3.0 | 3.0 | 1.00 (1.00 to 1.00) |", summary)

    def test_a_missing_peer_fails_the_run_after_we_are_measured(self) -> None:
        status, _, summary = self.compare("--workloads=tab", f"--jax-python={self.folder / 'absent'}")
        self.assertEqual(status, 1)
        self.assertIn("| tab | failed | 4.0 | 4.0 | - |", summary)
        self.assertIn("jax failed on tab: [Errno 2]", summary)


class TableTest(unittest.TestCase):
    def test_ratios_are_taken_within_rounds_and_leave_out_a_peer_that_failed(self) -> None:
        rates = {"serial": [100, 900, 200], "vmap": [400, 500, 600], "jax": [9000], "hfta": [1000, 2000, 1500]}
        rows: list[Row] = [{"workload": "tab", "peer": "jax", "error": "lost"}]
        rows += [{"workload": "tab", "peer": peer, "trial_steps_per_s": x} for peer in rates for x in rates[peer]]
        last_line = table(rows, ["tab"], ["serial", "vmap", "jax"], ["hfta"]).splitlines()[-1]
        self.assertEqual(last_line, "| tab | 200 | 500 | failed | 1,500 | 7.50 (2.22 to 10.00) | 2.50 (2.50 to 4.00) |")


class MpsTest(WithScripts):
    def start(self, servers: str, client: str) -> tuple[dict[str, str], str]:
        env = {"PATH": str(self.folder), "SERVERS": servers}
        with mock.patch.dict(os.environ, env), mock.patch("gpu.MPS_CLIENT", client), gpu.private_mps("cuda") as result:
            return result

    def test_a_working_daemon_is_used_and_then_stopped(self) -> None:
        self.script(gpu.MPS_CONTROL, MPS_CONTROL)
        variables, reason = self.start("1234", "pass")
        self.assertEqual(reason, "")
        self.assertFalse(Path(variables["CUDA_MPS_PIPE_DIRECTORY"]).exists())
        self.assertTrue((self.folder / "stopped").exists())

    def test_a_peer_that_fails_under_it_runs_without(self) -> None:
        self.script(gpu.MPS_CONTROL, MPS_CONTROL)
        picky = self.script("picky", f"import os\nassert 'CUDA_MPS_PIPE_DIRECTORY' not in os.environ\n{WORKER}")
        args = argparse.Namespace(gpu=True, device="cuda", trials=1, workloads=["tab"], jax_python=picky)
        with (
            mock.patch.dict(os.environ, {"PATH": str(self.folder), "SERVERS": "1234"}),
            mock.patch("gpu.MPS_CLIENT", "pass"),
            mock.patch("compare.say"),
            compare.running_teams(["jax-per-core"], args) as (teams, why_no_mps),
        ):
            self.assertIn("under MPS it failed with AssertionError", why_no_mps["jax-per-core"])
            self.assertEqual(teams["jax-per-core"].measure("tab", 1, 0.1)["trial_steps_per_s"], 3)

    def test_it_is_not_claimed_unless_a_client_got_a_server(self) -> None:
        self.assertEqual(self.start("", "pass"), ({}, "nvidia-cuda-mps-control is not installed"))
        self.script(gpu.MPS_CONTROL, "raise SystemExit(1)")
        self.assertEqual(self.start("", "pass"), ({}, "its daemon did not start"))
        self.script(gpu.MPS_CONTROL, MPS_CONTROL)
        self.assertEqual(self.start("", "pass"), ({}, "its daemon started no server"))
        self.assertEqual(self.start("1", "raise SystemExit('CUDA error 805')"), ({}, "a client failed: CUDA error 805"))
