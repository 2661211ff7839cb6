"""Waits for a sweep in another thread, and tells the user how far it is."""

import queue
import shutil
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

import torch

from hfta import _core

T = TypeVar("T")
Listener = Callable[[bytes, bool], None]  # Of a line, and whether it is a status.
Caller = Callable[[Callable[[], object]], None]  # Has a function called soon, in the user's thread.

engine_lock = threading.Lock()  # The engine's console and its signal to stop belong to the process.


class _Console:
    """Standard error. A terminal or a notebook has one status that is written over, and a log gets a few."""

    def __init__(self) -> None:
        self._overwrites = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._pause = 0.2 if self._overwrites else 30.0
        self._due = time.monotonic() + self._pause
        self._shown = 0

    def write(self, text: str, is_status: bool) -> None:
        if is_status and text:
            if time.monotonic() < self._due:
                return
            self._due = time.monotonic() + self._pause
        start = "\r" + " " * self._shown + "\r" if self._shown else ""
        stays = not is_status or (bool(text) and not self._overwrites)
        if not stays:
            text = text[: shutil.get_terminal_size().columns - 1]
        self._shown = 0 if stays else len(text)
        print(start + text, end="\n" if stays else "", file=sys.stderr, flush=True)


def wait_for(work: Callable[[Listener, Caller], T]) -> T:
    """Ctrl-C must not land in the user's model, where it would fail a trial. So the work gets a thread of its own.

    The first Ctrl-C waits for its checkpoint, and a second leaves it to stop by itself.
    """
    calls: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
    result: Future[T] = Future()

    def listen(text: bytes, is_status: bool) -> None:
        calls.put(partial(console.write, text.decode(errors="replace"), is_status))

    def run() -> None:
        try:
            result.set_result(work(listen, calls.put))
        except BaseException as error:
            result.set_exception(error)
        finally:
            engine_lock.release()
            calls.put(None)

    def relay() -> None:
        while call := calls.get():
            call()

    console = _Console()
    thread = threading.Thread(target=run, name="hfta.tune")
    engine_lock.acquire()
    cores = torch.get_num_threads()  # Each array trains on one, and LibTorch has one such setting for the process.
    _core.set_interrupted(False)
    try:
        thread.start()
        relay()
    except BaseException:  # Also what a handler of another signal raises.
        _core.set_interrupted(True)
        if not result.done() or not calls.empty():
            relay()
        console.write("Stopped, with nothing lost. To go on, make the same call again.", False)
        raise
    finally:
        torch.set_num_threads(cores)
    thread.join()
    return result.result()
