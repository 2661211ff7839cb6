"""The processes of one peer, or of `hfta-bench`. They start once, and idle between measurements.

A process prints a line of JSON once its device is up, with its `library` and `device`. Then it reads requests of the
form `SECONDS WORKLOAD...`. It trains each workload for at least that long, and answers with a line of JSON that holds
`trial_steps_per_s`. It keeps each workload's models, so a request for 0 seconds prepares them. On an error, it exits.
"""

import json
import os
import select
import subprocess
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

Row = dict[str, Any]


class Failure(Exception):
    pass


class Process:
    def __init__(self, command: list[str], env: dict[str, str]) -> None:
        self._errors = tempfile.TemporaryFile()
        pipe = subprocess.PIPE
        self._child = subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, stderr=self._errors, env=env)
        assert self._child.stdin and self._child.stdout
        self._requests, self._answers = self._child.stdin, self._child.stdout

    def send(self, request: str) -> None:
        with suppress(BrokenPipeError):  # `receive` will say why it ended.
            self._requests.write(f"{request}\n".encode())

    def receive(self, patience: float) -> Row:
        while select.select([self._answers], [], [], patience)[0]:
            line = self._answers.readline()
            if not line:
                raise Failure(self._last_words())
            if line.startswith(b"{"):  # Libraries print things too.
                return json.loads(line)
        raise Failure(f"no answer in {patience:g} s")

    def _last_words(self) -> str:
        self._end(time.monotonic() + 10)
        self._errors.seek(0)
        lines = self._errors.read().decode(errors="replace").strip().splitlines()
        telling = [line for line in lines if "Error" in line or line.startswith("hfta-bench:")] or lines or [""]
        return f"{telling[-1][:400]} (exit status {self._child.returncode})".lstrip()

    def hang_up(self) -> None:
        self._requests.close()

    def _end(self, deadline: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(max(0, deadline - time.monotonic()))
        self._child.kill()
        self._child.wait()

    def close(self, deadline: float) -> None:
        self._end(deadline)
        self._answers.close()
        self._errors.close()


class Team:
    """`wait_until_ready`, `prepare` and `measure` raise Failure if a process fails, and the next call starts all again.

    So that one peer cannot use up a run, a team gives up for good if it cannot start, or once its failures have cost
    half of `patience`, as one hang does. `patience` is the seconds to wait for an answer, beyond those asked for.
    """

    def __init__(self, commands: list[list[str]], variables: dict[str, str], patience: float, gpu: bool) -> None:
        self._commands = commands
        self._env = {**os.environ, **variables}
        self._patience = patience
        self._gpu = gpu
        self._prepared: set[str] = set()
        self._processes: list[Process] = []
        self._about: Row = {}
        self._seconds_lost = 0.0
        self._gave_up = ""  # Why, once it has.

    def launch(self) -> None:
        """Does not wait, so that teams can import their libraries side by side."""
        try:
            for command in self._commands[len(self._processes) :]:
                self._processes.append(Process(command, self._env))
        except OSError as error:
            self.stop()
            self._gave_up = str(error)

    def wait_until_ready(self) -> None:
        if not self._gave_up and not self._about:
            self.launch()
            try:
                self._about = self._answers(self._processes)[0] if self._processes else {}
            except Failure as failure:
                self.stop()
                self._gave_up = str(failure)
        if self._gave_up:
            raise Failure(self._gave_up)

    def prepare(self, workloads: list[str]) -> None:
        with self._attempt():
            for process in self._processes:
                process.send(f"0 {' '.join(workloads)}")
            for _ in workloads:
                self._answers(self._processes)
        self._prepared.update(workloads)

    def measure(self, workload: str, trials: int, seconds: float) -> Row:
        """The processes' rates added up. With fewer trials than processes, the others idle."""
        if self._gpu or workload not in self._prepared:  # It also wakes a GPU. On a CPU, a step can take seconds.
            self.prepare([workload])
        with self._attempt():
            working = self._processes[:trials]
            for process in working:
                process.send(f"{seconds} {workload}")
            rows = self._answers(working, seconds)
        return {**self._about, **rows[0], "trial_steps_per_s": round(sum(row["trial_steps_per_s"] for row in rows), 3)}

    def hang_up(self) -> None:
        for process in self._processes:
            process.hang_up()

    def stop(self) -> None:
        self.hang_up()
        deadline = time.monotonic() + 10
        for process in self._processes:
            process.close(deadline)
        self._processes, self._about, self._prepared = [], {}, set()

    @contextmanager
    def _attempt(self) -> Iterator[None]:
        began = time.monotonic()
        self.wait_until_ready()
        try:
            yield
        except Failure as failure:
            self.stop()
            self._seconds_lost += time.monotonic() - began
            if self._seconds_lost > self._patience / 2:
                self._gave_up = f"not tried, after an earlier failure: {failure}"
            raise

    def _answers(self, processes: list[Process], seconds: float = 0) -> list[Row]:
        return [process.receive(seconds + self._patience) for process in processes]


def stop_all(teams: Collection[Team]) -> None:
    for team in teams:  # So that all exit side by side.
        team.hang_up()
    for team in teams:
        team.stop()
