"""The output folder of `./dev gpu-check`. Each line is written at once, so a run that is killed loses nothing."""

import json
from pathlib import Path
from threading import Lock

SUMMARY = "summary.txt"
MEASUREMENTS = "bench.jsonl"
LOGS = {"build": "build.log", "tests": "tests.log", "sweeps": "sweeps.log", "bench": "bench.log"}


class Results:
    """Any thread may write. It removes an earlier run's files, which would pass for this one's."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = Lock()
        folder.mkdir(parents=True, exist_ok=True)
        for name in SUMMARY, MEASUREMENTS, *LOGS.values():
            (folder / name).unlink(missing_ok=True)

    def say(self, text: str) -> None:
        """To the summary and the console."""
        self._append(SUMMARY, text)
        print(f"{text}\n", end="", flush=True)

    def log(self, stage: str, line: str) -> None:
        self._append(LOGS[stage], line)

    def measurement(self, row: dict[str, object]) -> None:
        self._append(MEASUREMENTS, json.dumps(row))

    def _append(self, name: str, line: str) -> None:
        with self._lock, (self.folder / name).open("a", encoding="utf-8") as file:
            file.write(f"{line}\n")
