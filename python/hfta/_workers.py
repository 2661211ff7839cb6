"""Takes the model and data of a call of `hfta.tune` to its worker processes."""

import os
import pickle
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import torch

from hfta import _core
from hfta._code import Code
from hfta._model import Model
from hfta._watch import plain_pytorch


def _program(module: str) -> list[bytes]:
    # Ctrl-C reaches a worker too, which should not answer with a traceback while it loads.
    start = (
        "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_DFL); sys.path.insert(0, sys.argv.pop(1)); "
        f"from {module} import main; sys.exit(main())"
    )
    return [os.fsencode(word) for word in (sys.executable, "-c", start, Path(__file__).parents[1])]


PROGRAM = _program("hfta._workers")
PROGRAM_WITHOUT_CODE = _program("hfta.__main__")

_is_worker = False


def refuse_in_worker() -> None:
    if _is_worker:
        raise RuntimeError(
            "a worker imports the module that defines the model, and that module called hfta.tune again. "
            'Put that call under `if __name__ == "__main__":`.'
        )


def packer(code: Code) -> Callable[[bytes], None]:
    """A function that writes a file for workers, with the code and its data."""
    import cloudpickle  # Here, so that a build that was not installed with pip needs it only for workers.

    try:
        pickled = cloudpickle.dumps(code)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise ValueError(
            f"the model, its loss, a metric or the Dataset cannot be sent to workers: {error}. "
            "Define it in a module that they can import, or train with no workers."
        ) from None

    def pack(file: bytes) -> None:
        path = os.fsdecode(file)
        torch.save((sys.path, sys.argv, torch.get_default_dtype(), pickled, code.data.tensors), f"{path}.part")
        os.replace(f"{path}.part", path)

    return pack


def _unpack(file: bytes) -> Model:
    sys.path[:], sys.argv[:], dtype, pickled, tensors = torch.load(os.fsdecode(file), weights_only=False)
    torch.set_default_dtype(dtype)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)  # PyTorch makes one itself, for a row's layout.
        code = pickle.loads(pickled)
    code.data.tensors = tensors
    return Model(code)


def main() -> None:
    global _is_worker
    _is_worker = True
    with plain_pytorch():
        sys.exit(_core.work([os.fsencode(word) for word in sys.argv[1:]], _unpack, PROGRAM))
