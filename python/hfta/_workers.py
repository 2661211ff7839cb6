"""Takes the model and data of a call of `hfta.tune` to its worker processes."""

import os
import pickle
import sys
import warnings
from collections.abc import Callable, Sequence
from multiprocessing import spawn
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hfta import _core
from hfta._model import Model
from hfta._watch import plain_pytorch

Parts = Sequence[Sequence[Tensor]]

# Ctrl-C reaches a worker too, which should not answer with a traceback while it loads.
_START = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_DFL); sys.path.insert(0, sys.argv.pop(1)); "
    "from hfta._workers import main; main()"
)
PROGRAM = [os.fsencode(word) for word in (sys.executable, "-c", _START, Path(__file__).parents[1])]

_is_worker = False


def refuse_in_worker() -> None:
    if _is_worker:
        raise RuntimeError(
            "a worker loads the script that defines the model, and the script called hfta.tune again. "
            'Put that call under `if __name__ == "__main__":`.'
        )


def packer(arguments: tuple[Any, ...], parts: Parts) -> Callable[[bytes], None]:
    """A function that writes a file for workers, from which they make `Model(*arguments)` and have the data."""
    advice = "Define them at the top level of a script or a module, or train with no workers."
    try:
        code = pickle.dumps(arguments)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise ValueError(
            f"workers cannot import the model, its loss, a metric or the Dataset: {error}. {advice}"
        ) from None
    preparation: dict[str, Any] = {"sys_path": sys.path, "sys_argv": sys.argv}
    if b"__main__" in code:
        script = sys.modules["__main__"]
        if spec := getattr(script, "__spec__", None):
            preparation["init_main_from_name"] = spec.name
        elif os.path.isfile(getattr(script, "__file__", "")):
            preparation["init_main_from_path"] = os.path.abspath(str(script.__file__))
        else:
            raise ValueError(f"workers cannot import a model, loss or metric from a notebook or a prompt. {advice}")

    def pack(file: bytes) -> None:
        path = os.fsdecode(file)
        torch.save((preparation, torch.get_default_dtype(), code, parts), f"{path}.part")
        os.replace(f"{path}.part", path)

    return pack


def _unpack(file: bytes) -> tuple[Model, Parts]:
    preparation, dtype, code, parts = torch.load(os.fsdecode(file), weights_only=False)
    spawn.prepare(preparation)  # As `multiprocessing` starts a process.
    torch.set_default_dtype(dtype)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)  # PyTorch makes one itself, for a row's layout.
        arguments = pickle.loads(code)
    return Model(*arguments), parts


def main() -> None:
    global _is_worker
    _is_worker = True
    with plain_pytorch():
        sys.exit(_core.work([os.fsencode(word) for word in sys.argv[1:]], _unpack, PROGRAM))
