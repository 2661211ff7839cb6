"""Ties a build by pip to the PyTorch that is installed, as a metadata provider of scikit-build-core."""

import re
import subprocess
import sys
from collections.abc import Mapping
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet


def _pytorch(supported: str) -> Distribution | None:
    """That which cmake/LibTorch.cmake finds. pip hides the environment's packages from a build, but not under -E."""
    outside = subprocess.check_output(
        [sys.executable, "-E", "-c", "import sys; print(*sys.path, sep='\\n')"], text=True
    )
    torch = next(iter(distributions(name="torch", path=sys.path + outside.splitlines())), None)
    if torch and not SpecifierSet(supported).contains(torch.version, prereleases=True):
        sys.exit(
            f"PyTorch {torch.version} is installed, which hfta does not support.\nRun: pip install 'torch{supported}'"
        )
    return torch


def get_requires_for_dynamic_metadata(settings: Mapping[str, Any]) -> list[str]:
    """PyTorch if there is none, and the nvcc for it. PyPI has nvcc from CUDA 13 on."""
    nvcc = "cuda-toolkit[nvcc,cccl,cudart]"
    torch = _pytorch(settings["supported"])
    if torch is None:
        return [f"torch{settings['supported']}", nvcc]
    cuda = re.search(r"^cuda\b.*'((\d+)\.\d+)'", Path(str(torch.locate_file("torch/version.py"))).read_text(), re.M)
    return [f"{nvcc}=={cuda[1]}.*"] if cuda and int(cuda[2]) >= 13 else []


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, list[str]]:
    """LibTorch has no stable binary interface, so a wheel requires the very version that it was built with."""
    torch = _pytorch(settings["supported"])
    return {"dependencies": [f"torch=={torch.version.partition('+')[0]}" if torch else f"torch{settings['supported']}"]}


def dynamic_wheel(settings: Mapping[str, Any]) -> dict[str, bool]:
    return {"dependencies": True}
