"""Runs hfta-tune in the current folder, for the tests of its outputs."""

import json
import math
import os
import pty
import subprocess
from pathlib import Path
from typing import Any

LOG_RATE = {"distribution": "log_uniform_values", "min": 1e-4, "max": 1}


def call(*words: str, status: int = 0) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([os.environ["HFTA_TUNE"], *words], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def call_in_terminal(*words: str) -> str:
    """All that a terminal of 80 columns would receive."""
    ours, theirs = pty.openpty()
    received = b""
    command = [os.environ["HFTA_TUNE"], *words]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        try:
            while data := os.read(ours, 1 << 16):
                received += data
        except OSError:  # How Linux tells that the other end is closed.
            pass
    os.close(ours)
    return received.decode().replace("\r\n", "\n")


def write_sweep(parameters: dict[str, Any], **settings: Any) -> str:
    """On 150 rows in two classes. There are 30 for validation, so accuracies often tie. Returns the file's name."""
    points = [(math.sin(row), math.cos(3 * row)) for row in range(150)]
    rows = "".join(f"{x:.3f},{y:.3f},{'up' if x + y / 2 > 0 else 'down'}\n" for x, y in points)
    Path("table.csv").write_text("x,y,label\n" + rows)
    defaults = {"method": "random", "metric": "val_accuracy", "data": "table.csv"}
    Path("sweep.yaml").write_text(json.dumps(defaults | settings | {"parameters": parameters}))
    return "sweep.yaml"


def run_sweep(parameters: dict[str, Any], status: int = 0, **settings: Any) -> list[dict[str, Any]]:
    """Returns the leaderboard."""
    call("run", write_sweep(parameters, **settings), "--device", "cpu", status=status)
    return json.loads(call("leaderboard", "--json").stdout)
