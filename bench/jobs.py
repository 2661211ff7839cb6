"""Runs commands under a deadline, and hands on each line of their output as it comes."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

GRACE_SECONDS = 5.0  # From SIGINT to SIGKILL. pytest prints its failures in that time.


@dataclass(frozen=True)
class Deadline:
    at: float  # By time.monotonic(). It may be infinite.
    interrupted: Event = field(default_factory=Event)  # Once set, the deadline has passed.

    def has_passed(self) -> bool:
        return self.interrupted.is_set() or time.monotonic() >= self.at

    def share(self, fraction: float) -> "Deadline":
        """An earlier one, after that fraction of the time that is left."""
        now = time.monotonic()
        return Deadline(now + fraction * (self.at - now), self.interrupted)


def signal_session(session: int, number: signal.Signals) -> None:
    """A session rather than a process group, since Ninja and others give each child a group of its own."""
    for pid in [int(name) for name in os.listdir("/proc") if name.isdigit()]:
        with suppress(ProcessLookupError, PermissionError):
            if os.getsid(pid) == session:
                os.kill(pid, number)


def run(
    command: Sequence[str | Path], variables: dict[str, str], deadline: Deadline, on_line: Callable[[str], None]
) -> int | None:
    """Returns the exit status, or None if the deadline came first. No process of the command's session outlives it.

    `on_line` gets standard output and standard error. Raises OSError if the command cannot start.
    """
    if deadline.has_passed():
        return None
    with subprocess.Popen(
        command,
        env={**os.environ, "PYTHONUNBUFFERED": "1", **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as child:
        assert child.stdout
        pipe, unfinished = child.stdout.fileno(), b""

        def read(seconds: float) -> bool:
            nonlocal unfinished
            data = os.read(pipe, 2**20) if select.select([pipe], [], [], seconds)[0] else b""
            *lines, unfinished = (unfinished + data).split(b"\n")
            for line in lines:
                on_line(line.decode(errors="replace"))
            return bool(data)

        def follow(until: Deadline) -> None:
            while child.poll() is None and not until.has_passed():
                if not read(0.05):
                    time.sleep(0.01)  # A closed pipe is always ready.

        try:
            follow(deadline)
            status = child.poll()
            if status is None:
                signal_session(child.pid, signal.SIGINT)
                follow(Deadline(time.monotonic() + GRACE_SECONDS))
        finally:
            signal_session(child.pid, signal.SIGKILL)
        read(0)  # One read empties a pipe.
        if unfinished:
            on_line(unfinished.decode(errors="replace"))
    return status
