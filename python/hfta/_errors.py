import traceback
from pathlib import Path
from types import TracebackType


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
    return text.encode(errors="backslashreplace").decode()


def place_of(function: object) -> str:
    """The file and line of a function or of a module's `forward`, or else its name."""
    for attribute in "func", "forward", "__func__", "__wrapped__":
        function = getattr(function, attribute, function)
    code = getattr(function, "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else getattr(function, "__name__", "the function")
