"""Whole sweeps on a GPU, real or simulated, beside the same on the CPU. `./dev gpu-check` runs them."""

import os
import sys
from pathlib import Path

import pytest
import torch

sys.path.append(str(Path(__file__).parents[1] / "python"))  # For its models, and its plain training loop.


@pytest.fixture(autouse=True)
def clean_start(request, tmp_path, monkeypatch):
    """Each test has a folder, and so a database, of its own."""
    if not torch.cuda.is_available():
        pytest.skip("There is no GPU, real or simulated.")
    if "simulated" in request.node.name and "HFTA_SIMULATED_GPU" not in os.environ:
        pytest.skip("It needs the simulated GPU's counts or faults.")
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(1)
    torch.manual_seed(99)
