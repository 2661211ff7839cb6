"""hfta-tune, in a process that can run `model: FILE:NAME`."""

import importlib.util
import os
import signal
import sys
from pathlib import Path

import torch

from hfta import _core
from hfta._code import Code
from hfta._model import Model
from hfta._watch import plain_pytorch


def _load(file: bytes, name: str) -> Model:
    path = Path(os.fsdecode(file)).absolute()
    sys.path.insert(0, str(path.parent))  # As for a script, so that it can import its neighbours.
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)
    sys.argv = [str(path)]  # Our flags are not for its parser.
    torch.manual_seed(0)  # So that what it draws as it loads is the same after `resume`.
    spec.loader.exec_module(module)
    return Model(Code(getattr(module, name)))


def main() -> int:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A KeyboardInterrupt would look like a fault of the model.
    program = [os.fsencode(sys.executable), b"-m", b"hfta"]
    with plain_pytorch():
        return _core.run_program([os.fsencode(word) for word in sys.argv[1:]], _load, program)


if __name__ == "__main__":
    sys.exit(main())
