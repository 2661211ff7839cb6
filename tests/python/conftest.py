import os
import signal
from collections.abc import Iterator
from pathlib import Path

import pytest
import torch
from browser import CHROMIUM, Browser, open_browser

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell ignores it in its background jobs.


@pytest.fixture(autouse=True)
def clean_start(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """Each test has a folder, and so a database, of its own."""
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(1)
    torch.manual_seed(99)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    if CHROMIUM is None:
        stop = pytest.fail if "HFTA_CI" in os.environ else pytest.skip
        stop("Chromium is not on PATH, so the HTML report is not opened.")
    with open_browser() as opened:
        yield opened
