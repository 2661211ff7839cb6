"""Tunes the hyper-parameters of a PyTorch model by training many trials as one fused array."""

import torch

from hfta._build import CUDA_VERSION, TORCH_VERSION, VERSION

# LibTorch has no stable binary interface. With another version the extension would fail to load, or crash.
if torch.__version__.split(".")[:2] != TORCH_VERSION.split(".")[:2]:
    raise ImportError(
        f"hfta was built for PyTorch {TORCH_VERSION}, but {torch.__version__} is installed.\n"
        "Install that version, or build hfta again, as its docs/installing.md says."
    )
if CUDA_VERSION and CUDA_VERSION.split(".")[0] != (torch.version.cuda or "").split(".")[0]:
    raise ImportError(
        f"hfta was built for a PyTorch with CUDA {CUDA_VERSION}, but {torch.__version__} is installed.\n"
        "Install PyPI's PyTorch, or build hfta again, as its docs/installing.md says."
    )

from hfta import optim
from hfta._fuse import FusedModule, fuse
from hfta._optuna import optimize
from hfta._result import Result
from hfta._tables import TableModel, TableResult, load, tune_table
from hfta._tune import Trial, tune

__all__ = [
    "FusedModule",
    "Result",
    "TableModel",
    "TableResult",
    "Trial",
    "fuse",
    "load",
    "optim",
    "optimize",
    "tune",
    "tune_table",
]
__version__ = VERSION
