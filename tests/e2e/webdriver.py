"""Drives Firefox and WebKit by WebDriver's commands.

Both may call home and both listen on a fixed port, so they run only through `run_isolated`, which
also ends them.
"""

import base64
import contextlib
import http.client
import json
import os
import socket
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from harness import PATIENCE_SECONDS, wait_until

ENTER = "\ue007"
PORT = 2828  # Marionette's own
# Each command's name in Marionette, and its method and path over HTTP.
ROUTES = {
    "Navigate": ("POST", "/url"),
    "ExecuteScript": ("POST", "/execute/sync"),
    "PerformActions": ("POST", "/actions"),
    "TakeScreenshot": ("GET", "/screenshot"),
}


def start_listener(command: list[str], home: Path) -> socket.socket:
    """Gives a connection to the program."""

    def connect() -> socket.socket | None:
        assert process.poll() is None, (home / "browser.log").read_text()
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", PORT), PATIENCE_SECONDS)
        return None

    assert os.getpid() == 1, "call this through run_isolated"
    env = {"PATH": os.defpath, "HOME": str(home), "LANG": "C.UTF-8"}
    with (home / "browser.log").open("wb") as log:
        process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
    connection: socket.socket = wait_until(connect, command[0])
    return connection


class Driver(ABC):
    @abstractmethod
    def command(self, name: str, **fields: Any) -> Any: ...

    def evaluate(self, expression: str) -> Any:
        return self.command("ExecuteScript", script=f"return {expression}", args=[])

    def texts(self, selector: str) -> list[str]:
        """Of the elements that can be seen, once there are any."""
        script = (
            f"[...document.querySelectorAll({json.dumps(selector)})]"
            ".filter(node => node.checkVisibility()).map(node => node.textContent)"
        )
        texts: list[str] = wait_until(lambda: self.evaluate(script), selector)
        return texts

    def type(self, text: str) -> None:
        keys = [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")]
        self.command("PerformActions", actions=[{"type": "key", "id": "keys", "actions": keys}])

    def click(self, selector: str) -> None:
        node = self.evaluate(f"document.querySelector({json.dumps(selector)})")
        steps = [{"type": "pointerMove", "origin": node, "x": 0, "y": 0}]
        steps += [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        mouse = {"type": "pointer", "id": "mouse", "parameters": {"pointerType": "mouse"}}
        self.command("PerformActions", actions=[mouse | {"actions": steps}])

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.command("TakeScreenshot")))


class Firefox(Driver):
    """Debian has no geckodriver, so this speaks Marionette: LENGTH:JSON over TCP."""

    program = "firefox-esr"

    def __init__(self, home: Path) -> None:
        command = [self.program, "--headless", "--marionette", "--profile", str(home)]
        self._stream = start_listener(command, home).makefile("rwb")
        self._receive()  # its greeting
        self.command("NewSession")

    def command(self, name: str, **fields: Any) -> Any:
        message = json.dumps([0, 1, f"WebDriver:{name}", fields]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error
        return result.get("value")

    def _receive(self) -> Any:
        length = b""
        while (byte := self._stream.read(1)).isdigit():
            length += byte
        return json.loads(self._stream.read(int(length)))


class WebKit(Driver):
    """Safari's engine, in GTK's MiniBrowser, which needs a display."""

    program = "WebKitWebDriver"

    def __init__(self, home: Path) -> None:
        display = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1280x900x24"]
        start_listener([*display, self.program, f"--port={PORT}"], home).close()
        self._session = self._request("POST", "/session", {"capabilities": {}})["sessionId"]

    def command(self, name: str, **fields: Any) -> Any:
        method, path = ROUTES[name]
        return self._request(method, f"/session/{self._session}{path}", fields)

    def _request(self, method: str, path: str, fields: Any) -> Any:
        connection = http.client.HTTPConnection("127.0.0.1", PORT, timeout=PATIENCE_SECONDS)
        with contextlib.closing(connection):
            connection.request(method, path, json.dumps(fields) if fields else None)
            response = connection.getresponse()
            value = json.load(response)["value"]
        assert response.status == 200, value
        return value
