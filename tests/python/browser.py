"""Headless Chromium, driven through its DevTools pipe.

As a program, `browser.py REPORT.html [PICTURE.png]` prints how long the report takes to draw, and can save a picture.
"""

import base64
import json
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
PATIENCE_SECONDS = 300
FLAGS = """--headless --disable-gpu --disable-3d-apis --no-first-run --disable-quic --disable-background-networking
--disable-component-update --disable-sync --disable-dev-shm-usage --hide-scrollbars --remote-debugging-pipe""".split()


class Browser:
    """One tab, with no WebGL."""

    def __init__(self, pipe: socket.socket) -> None:
        self._pipe = pipe
        self._unread = b""
        self._calls = 0
        self._events: list[dict[str, Any]] = []
        self._session: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in "Page", "Runtime", "Log", "Network":
            self.call(f"{domain}.enable")
        self.call("Emulation.setDeviceMetricsOverride", width=1280, height=900, deviceScaleFactor=1, mobile=False)

    def _receive(self) -> dict[str, Any]:
        while b"\0" not in self._unread:
            if not select.select([self._pipe], [], [], PATIENCE_SECONDS)[0] or not (data := self._pipe.recv(1 << 20)):
                raise RuntimeError("Chromium does not answer.")
            self._unread += data
        text, _, self._unread = self._unread.partition(b"\0")
        self._events.append(json.loads(text))
        return self._events[-1]

    def call(self, method: str, **params: Any) -> Any:
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": params, **self._session}
        self._pipe.sendall(json.dumps(request).encode() + b"\0")
        while (message := self._receive()).get("id") != self._calls:
            pass
        assert "result" in message, message
        return message["result"]

    def _heard(self, method: str) -> list[Any]:
        return [event["params"] for event in self._events if event.get("method") == method]

    def evaluate(self, script: str) -> Any:
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def open(self, file: Path) -> None:
        self._events.clear()
        self.call("Page.navigate", url=file.resolve().as_uri())
        while not self._heard("Page.loadEventFired"):
            self._receive()
        self.settle()

    def settle(self) -> None:
        """Waits for the charts. The page must have logged nothing, and asked for nothing but its own file."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.evaluate("document.body.ariaBusy") == "true" and not self._heard("Runtime.exceptionThrown"):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        for method in "Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded":
            assert self._heard(method) == [], self._heard(method)
        requests = [event["request"]["url"] for event in self._heard("Network.requestWillBeSent")]
        assert requests == [self.evaluate("location.href")], requests

    def texts(self, selector: str) -> list[str]:
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map((e) => e.textContent)")

    def box(self, selector: str) -> dict[str, float]:
        """Scrolls to the element, and gives its place in the window."""
        return self.evaluate(
            f"{{const e = document.querySelector({json.dumps(selector)});"
            "e.scrollIntoView({block: 'center', inline: 'center'}); e.getBoundingClientRect().toJSON()}"
        )

    def drag(self, start: tuple[float, float], end: tuple[float, float]) -> None:
        for kind, (x, y) in ("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)
            self.evaluate("new Promise((resolve) => setTimeout(resolve, 60))")  # Plotly follows a drag with a delay.
        self.settle()

    def click(self, selector: str) -> None:
        box = self.box(selector)
        middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        self.drag(middle, middle)

    def type(self, selector: str, text: str) -> None:
        """Replaces an input's text, or picks the option that starts with it."""
        self.evaluate(f"{{const e = document.querySelector({json.dumps(selector)}); e.focus(); e.select?.()}}")
        for letter in text:
            self.call("Input.dispatchKeyEvent", type="char", text=letter)
        self.settle()

    def save_picture(self, file: Path) -> None:
        picture = self.call("Page.captureScreenshot", captureBeyondViewport=True)
        file.write_bytes(base64.b64decode(picture["data"]))


@contextmanager
def open_browser() -> Iterator[Browser]:
    assert CHROMIUM is not None, "Chromium is not on PATH."
    ours, theirs = socket.socketpair()
    with ours, theirs, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = [*FLAGS, "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")  # As root it does not start otherwise.
        # It reads from descriptor 3 and writes to 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4<&0 </dev/null', "sh", CHROMIUM, *flags]
        with subprocess.Popen(command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
            theirs.close()
            try:
                yield Browser(ours)
            finally:
                ours.close()  # Which ends it.


if __name__ == "__main__":
    with open_browser() as browser:
        began = time.perf_counter()
        browser.open(Path(sys.argv[1]))
        print(f"Opened and drew every chart in {time.perf_counter() - began:.1f} s.")
        if len(sys.argv) > 2:
            browser.save_picture(Path(sys.argv[2]))
