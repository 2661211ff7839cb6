"""Tunes the hyper-parameters of a PyTorch model by training many trials as one fused array."""

import torch

from hfta._build import TORCH_VERSION, VERSION

# LibTorch has no stable binary interface. With another version the extension would fail to load, or crash.
if torch.__version__.split(".")[:2] != TORCH_VERSION.split(".")[:2]:
    raise ImportError(
        f"hfta was built for PyTorch {TORCH_VERSION}, but {torch.__version__} is installed.\n"
        "Install that version, or build hfta again, as its docs/installing.md says."
    )

from hfta import optim
from hfta._fuse import FusedModule, fuse
from hfta._optuna import optimize
from hfta._result import Result
from hfta._tune import Trial, tune

__all__ = ["FusedModule", "Result", "Trial", "fuse", "optim", "optimize", "tune"]
__version__ = VERSION
