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
KEY_CODES = {"Tab": 9, " ": 32, "ArrowUp": 38, "ArrowDown": 40}
SHIFT = 8

Point = tuple[float, float]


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
        self.emulate()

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

    def emulate(self, *, phone: bool = False, touch: bool = False, dark: bool = False) -> None:
        size = {"width": 390, "height": 800} if phone else {"width": 1280, "height": 900}
        self.call("Emulation.setDeviceMetricsOverride", deviceScaleFactor=1, mobile=phone, **size)
        self.call("Emulation.setTouchEmulationEnabled", enabled=phone or touch)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.call("Emulation.setEmulatedMedia", features=[scheme])

    def open(self, file: Path) -> None:
        self._load("Page.navigate", url=file.resolve().as_uri())

    def reload(self) -> None:
        self._load("Page.reload")

    def _load(self, method: str, **params: Any) -> None:
        self._events.clear()
        self.call(method, **params)
        while not self._heard("Page.loadEventFired"):
            self._receive()
        self.settle()

    def _next_frame(self) -> None:
        self.evaluate("new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))")

    def settle(self) -> None:
        """Waits for the charts. The page must have logged nothing, and asked for nothing but its own file."""
        self._next_frame()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.evaluate("document.body.ariaBusy") == "true" and not self._heard("Runtime.exceptionThrown"):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        for method in "Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded":
            assert self._heard(method) == [], self._heard(method)
        requests = [event["request"]["url"] for event in self._heard("Network.requestWillBeSent")]
        assert requests == [self.evaluate("location.href").partition("#")[0]], requests

    def texts(self, selector: str) -> list[str]:
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map((e) => e.textContent)")

    def box(self, selector: str) -> dict[str, float]:
        """Scrolls to the element, and gives its place in the window."""
        return self.evaluate(
            f"{{const e = document.querySelector({json.dumps(selector)});"
            "e.scrollIntoView({block: 'center', inline: 'center'}); e.getBoundingClientRect().toJSON()}"
        )

    def middle(self, selector: str) -> Point:
        box = self.box(selector)
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def _mouse(self, kind: str, point: Point, **params: Any) -> None:
        self.call("Input.dispatchMouseEvent", type=kind, x=point[0], y=point[1], **params)

    def _pause(self) -> None:
        """Plotly follows the mouse with a delay."""
        self.evaluate("new Promise((resolve) => setTimeout(resolve, 110))")

    def hover(self, point: Point) -> None:
        self._mouse("mouseMoved", point)
        self._pause()

    def drag(self, start: Point, end: Point) -> None:
        self._mouse("mousePressed", start, button="left", clickCount=1)
        self._mouse("mouseMoved", end, button="left")
        self._pause()
        self._mouse("mouseReleased", end, button="left", clickCount=1)
        self._pause()
        self.settle()

    def click(self, target: str | Point, *, shift: bool = False, times: int = 1) -> None:
        point = self.middle(target) if isinstance(target, str) else target
        for count in range(1, times + 1):
            for kind in "mousePressed", "mouseReleased":
                self._mouse(kind, point, button="left", clickCount=count, modifiers=SHIFT * shift)
        self.settle()

    def touch(self, start: Point, end: Point | None = None) -> None:
        """A swipe, or without an end a tap."""
        self.call("Input.dispatchTouchEvent", type="touchStart", touchPoints=[{"x": start[0], "y": start[1]}])
        if end is not None:
            for step in range(1, 6):
                x, y = (a + (b - a) * step / 5 for a, b in zip(start, end, strict=True))
                self.call("Input.dispatchTouchEvent", type="touchMove", touchPoints=[{"x": x, "y": y}])
            self._pause()  # Or the page would fly on.
        self.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
        self._pause()
        self.settle()

    def press(self, *keys: str, shift: bool = False) -> None:
        for key in keys:
            event = {"key": key, "windowsVirtualKeyCode": KEY_CODES[key], "modifiers": SHIFT * shift}
            self.call("Input.dispatchKeyEvent", type="keyDown", text=key if len(key) == 1 else "", **event)
            self.call("Input.dispatchKeyEvent", type="keyUp", **event)
        self.settle()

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
