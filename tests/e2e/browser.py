"""Drives headless Chromium through the DevTools protocol, over a pair of pipes."""

import base64
import json
import os
import select
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any

from harness import PATIENCE_SECONDS, wait_until

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # root and most containers cannot have one, and only our own page is opened
    "--no-first-run",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--hide-scrollbars",
]
KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27}
SHIFT = 8


def find_chromium() -> str | None:
    """Ubuntu's `chromium-browser` only installs a snap, which cannot see /tmp, so it is no use."""
    paths = (shutil.which(name) for name in ("chromium", "google-chrome"))
    usable = (path for path in paths if path and not path.startswith("/snap/"))
    return os.environ.get("CHROMIUM") or next(usable, None)


class Browser:
    """One tab. `events` has all that it has reported."""

    def __init__(self, program: str, folder: Path) -> None:
        self.events: list[dict[str, Any]] = []
        self._log = folder / "log"
        self._unread = b""
        self._calls = 0
        self._session: dict[str, str] = {}
        # Chromium reads commands from descriptor 3 and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", program, *FLAGS]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*command, f"--user-data-dir={folder / 'profile'}", "about:blank"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | {"HOME": str(folder)},
                start_new_session=True,
            )
        assert self._process.stdin and self._process.stdout
        self._commands, self._answers = self._process.stdin, self._process.stdout

    def __enter__(self) -> "Browser":
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Log", "Network", "Page", "Runtime"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            os.killpg(self._process.pid, signal.SIGKILL)

    def call(self, method: str, **params: Any) -> Any:
        self._calls += 1
        command = {"id": self._calls, "method": method, "params": params, **self._session}
        self._commands.write(json.dumps(command).encode() + b"\0")
        self._commands.flush()
        while (message := self._receive()).get("id") != self._calls:
            self.events.append(message)
        assert "error" not in message, (method, message)
        return message["result"]

    def reported(self, method: str) -> list[Any]:
        """The parameters of each event of that name so far."""
        self.evaluate("0")
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, url: str) -> None:
        for each in ("about:blank", url):  # a change of the fragment alone would load nothing
            self.call("Page.navigate", url=each)
        self.wait_for("location.protocol == 'http:' && document.readyState == 'complete'")

    def emulate(self, width: int, height: int, scheme: str = "light") -> None:
        """A narrow screen is a phone's."""
        size = {"width": width, "height": height, "deviceScaleFactor": 1}
        self.call("Emulation.setDeviceMetricsOverride", **size, mobile=width < 600)
        self.call("Emulation.setTouchEmulationEnabled", enabled=width < 600)
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[feature])

    def evaluate(self, script: str) -> Any:
        reply = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply["exceptionDetails"]
        return reply["result"].get("value")

    def wait_for(self, script: str) -> Any:
        return wait_until(lambda: self.evaluate(script), script)

    def texts(self, selector: str) -> list[str]:
        """Of the elements that can be seen."""
        texts: list[str] = self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})]"
            ".filter(node => node.checkVisibility()).map(node => node.textContent)"
        )
        return texts

    def wait_for_texts(self, selector: str) -> list[str]:
        texts: list[str] = wait_until(lambda: self.texts(selector), selector)
        return texts

    def type(self, text: str) -> None:
        self.call("Input.insertText", text=text)

    def press(self, key: str, modifiers: int = 0) -> None:
        event = {"key": key, "windowsVirtualKeyCode": KEY_CODES[key], "modifiers": modifiers}
        text = "\r" if key == "Enter" else ""
        self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
        self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def click(self, selector: str) -> None:
        box = self.evaluate(
            f"{{ const node = document.querySelector({json.dumps(selector)});"
            "node.scrollIntoView({block: 'nearest'}); node.getBoundingClientRect().toJSON() }"
        )
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def _receive(self) -> Any:
        while b"\0" not in self._unread:
            is_ready = select.select([self._answers], [], [], PATIENCE_SECONDS)[0]
            data = os.read(self._answers.fileno(), 1 << 20) if is_ready else b""
            assert data, f"Chromium does not answer:\n{self._log.read_text()}"
            self._unread += data
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)
