"""Runs `ternd serve` as a child process, and talks to it on loopback."""

import http.client
import json
import os
import re
import signal
import socket
import ssl
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import openai
import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD_DIR = REPOSITORY / os.environ.get("TERND_BUILD_DIR", "build")
PROGRAM = BUILD_DIR / "ternd"
IS_WINDOWS = (BUILD_DIR / "ternd.exe").exists()  # and then PROGRAM runs it under Wine

# Only a hang runs into it, even in a sanitizer build on a busy machine.
PATIENCE_SECONDS = 180.0


def wait_until(condition: Callable[[], Any], what: str, timeout: float = PATIENCE_SECONDS) -> Any:
    """Gives the first true value of `condition`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.01)
    return result


def clean_environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """This process's environment, less the settings of any server that the user runs."""
    prefixes = ("TERND_", "LLAMA_API_KEY", "LLAMA_ARG_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}
    kept["TERND_ENGINE_DEVICE"] = "cpu"  # `auto` is an error on a machine with an NVIDIA GPU
    return kept | dict(extra or {})


def shared_template(name: str) -> Path:
    """A public chat template from beside the repository. Skips the test if it is not there."""
    path = REPOSITORY.parent / "shared/data/chat-templates" / f"{name}.jinja"
    if not path.exists():
        pytest.skip(f"../shared/data/chat-templates/{path.name} is absent")
    return path


class WineProcess(subprocess.Popen[Any]):
    """Windows has Ctrl-C for SIGTERM, which Wine makes of SIGINT, and `ternd reload` for SIGHUP."""

    def __init__(self, command: list[str], **options: Any) -> None:
        super().__init__(command, **options)
        self._environment = options["env"]

    def send_signal(self, number: int) -> None:
        if number == signal.SIGHUP:
            ask = partial(subprocess.run, env=self._environment, capture_output=True)
            threading.Thread(target=ask, args=([PROGRAM, "reload"],), daemon=True).start()
        else:
            super().send_signal(signal.SIGINT if number == signal.SIGTERM else number)


Process = WineProcess if IS_WINDOWS else subprocess.Popen


class Server:
    """A `ternd serve` on `port` or a free one, ready once made. Its state is beside its log.

    `key` is for `client` and for requests that bring no headers of their own. `tls` is the client's
    side of a server that has a certificate.
    """

    def __init__(
        self,
        arguments: Sequence[object],
        log_path: Path,
        env: Mapping[str, str] | None = None,
        key: str = "unused",
        tls: ssl.SSLContext | None = None,
        program: Path = PROGRAM,
        port: int = 0,
    ) -> None:
        self._log_path = log_path
        self._key = key
        self._tls = tls
        self.state_dir = log_path.parent / "state"
        with log_path.open("wb") as log:
            self.process = Process(
                [str(program), "serve", *map(str, arguments), "--port", str(port)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=clean_environment({"STATE_DIRECTORY": str(self.state_dir), **(env or {})}),
            )
        try:
            self.port = int(self.wait_for_log(r"listening on https?://\S+:(\d+)")[1])
            wait_until(self._is_healthy, "/health")
        except BaseException:
            self.process.kill()
            self.process.wait()
            raise
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.client = openai.OpenAI(
            base_url=f"{self.url}/v1",
            api_key=key,
            max_retries=0,
            timeout=PATIENCE_SECONDS,
            # Never through a proxy.
            http_client=openai.DefaultHttpxClient(trust_env=False, verify=tls or True),
        )

    def stop(self) -> int:
        """Sends SIGTERM unless it has exited already, and gives its exit status."""
        self.client.close()
        self.process.terminate()
        try:
            return self.process.wait(PATIENCE_SECONDS)
        finally:
            self.process.kill()

    def log(self) -> str:
        return self._log_path.read_text(errors="replace")

    def wait_for_log(self, pattern: str) -> re.Match[str]:
        match: re.Match[str] = wait_until(
            lambda: re.search(pattern, self.log()) or self._check_running(), pattern
        )
        return match

    def connect(self) -> socket.socket:
        plain = socket.create_connection(("127.0.0.1", self.port), PATIENCE_SECONDS)
        return self._tls.wrap_socket(plain, server_hostname="127.0.0.1") if self._tls else plain

    def request(
        self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> tuple[int, Any]:
        """Sends bytes as they are and anything else as JSON. Gives the status and the body."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        if headers is None:
            headers = {"Authorization": f"Bearer {self._key}"}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)
        connection.sock = self.connect()
        try:
            connection.request(method, path, body, {"Content-Type": "application/json", **headers})
            response = connection.getresponse()
            text = response.read().decode()
        finally:
            connection.close()
        is_json = response.getheader("Content-Type") == "application/json"
        return response.status, json.loads(text) if is_json else text

    def post(self, path: str, **fields: Any) -> Any:
        """The body of a request that must succeed."""
        status, body = self.request("POST", path, fields)
        assert status == 200, body
        return body

    def metric(self, name: str, label: str = "") -> float:
        """The sum of the series of that name whose labels contain `label`."""
        _, text = self.request("GET", "/metrics")
        series = re.findall(rf"^{re.escape(name)}\{{(.*)\}} (\S+)$", text, re.MULTILINE)
        assert series, f"there is no metric {name}"
        return sum(float(value) for labels, value in series if label in labels)

    def _is_healthy(self) -> bool:
        self._check_running()
        try:
            return self.request("GET", "/health")[0] == 200
        except ConnectionError:
            return False

    def _check_running(self) -> None:
        if self.process.poll() is not None:
            raise RuntimeError(f"ternd exited with {self.process.returncode}:\n{self.log()}")
