import dis
import os
import sys
import sysconfig
import traceback
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from types import CodeType, TracebackType

import torch

_FRAMEWORKS = str(Path(__file__).parent), str(Path(torch.__file__).parent)
_STANDARD, _LIBRARIES = sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")
_EXCEPT_CLAUSES = {"CHECK_EXC_MATCH", "SETUP_FINALLY"}  # Python 3.10 starts every `try` with the second.


def describe(error: BaseException, trace: TracebackType | None) -> str:
    """The cause on the first line, and then the traceback without our own frames."""
    report = traceback.TracebackException(type(error), error, trace)
    ours = Path(__file__).parent
    report.stack[:] = [
        frame
        for frame in report.stack
        if Path(frame.filename).parent != ours and not frame.filename.startswith("<frozen")
    ]
    text = f"{type(error).__name__}: {error}"
    if report.stack:
        text = text.split("\n")[0] + "\n" + "".join(report.format()).rstrip()
    return _printable(text)


def place_of(function: object) -> str:
    """The file and line of a function or of a module's `forward`, or else its name."""
    for attribute in "func", "forward", "__func__", "__wrapped__":
        function = getattr(function, attribute, function)
    code = getattr(function, "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else getattr(function, "__name__", "the function")


def _is_of_model(file: str) -> bool:
    is_standard = file.startswith((_STANDARD, "<frozen")) and not file.startswith(_LIBRARIES)
    return not is_standard and not any(file.startswith(one + os.sep) for one in _FRAMEWORKS)


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def present_place() -> str:
    """The file and line that this thread's model has reached. In a library, also the user's line that called it."""
    places = [f"{frame.f_code.co_filename}:{line}" for frame, line in traceback.walk_stack(sys._getframe())]
    places = list(filter(_is_of_model, places))
    own = [one for one in places if not one.startswith(_LIBRARIES)]
    return _printable(" from ".join(dict.fromkeys(places[:1] + own[:1])))


@lru_cache(maxsize=4096)
def _may_catch(code: CodeType) -> bool:
    """Whether a model's function has an `except`, with or without a type, or uses `contextlib.suppress`."""
    if not _is_of_model(code.co_filename):
        return False
    names = [one.opname for one in dis.get_instructions(code)]
    has_bare_except = ("PUSH_EXC_INFO", "POP_TOP") in pairwise(names)
    return has_bare_except or not _EXCEPT_CLAUSES.isdisjoint(names) or "suppress" in code.co_names


def catches_errors() -> bool:
    """Whether this thread's model may catch an error that is raised now."""
    frame, catches = sys._getframe().f_back, False
    while frame:
        if frame.f_code.co_filename.startswith(_FRAMEWORKS[0] + os.sep) and catches:  # Our own callers do not count.
            return True
        catches = catches or _may_catch(frame.f_code)
        frame = frame.f_back
    return False


def place_of_module(module: torch.nn.Module) -> str:
    """That of its first `forward` that is not PyTorch's, if it has one."""
    kinds = dict.fromkeys(type(part) for part in module.modules())
    return _printable(next((place for place in map(place_of, kinds) if ":" in place and _is_of_model(place)), ""))
