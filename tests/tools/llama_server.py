"""Asks llama.cpp for a model's log-probabilities, through a llama-server of our own on loopback."""

import json
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# A cache of F32 and plain attention: as little rounding as llama.cpp can do.
EXACT_FLAGS = ["-ctk", "f32", "-ctv", "f32", "-fa", "off", "--device", "none"]
START_SECONDS = 120


@dataclass(frozen=True)
class LlamaServer:
    port: int

    def request(self, route: str, body: dict[str, Any] | None = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.port}{route}", data, timeout=600) as reply:
            return json.load(reply)

    def is_ready(self) -> bool:
        try:
            self.request("/health")
        except OSError:
            return False
        return True

    def likeliest(self, prompt: Sequence[int], count: int) -> list[tuple[int, float]]:
        """The likeliest tokens after `prompt`, with their log-probabilities."""
        # A drawn token that is half a character would get no report. Reports ignore the bias.
        (letter,) = self.request("/tokenize", {"content": "a"})["tokens"]
        body = {"prompt": prompt, "n_predict": 1, "n_probs": count, "logit_bias": [[letter, 1000]]}
        (report,) = self.request("/completion", body)["completion_probabilities"]
        return [(entry["id"], entry["logprob"]) for entry in report["top_logprobs"]]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def llama_server(bin_folder: Path, model: Path, *flags: str) -> Iterator[LlamaServer]:
    server = LlamaServer(free_port())
    command = [str(bin_folder / "llama-server"), "-m", str(model), "--port", str(server.port)]
    command += ["--host", "127.0.0.1", "-c", "4096", "-np", "1", "-t", "1", *EXACT_FLAGS, *flags]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + START_SECONDS
            while not server.is_ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"llama-server did not start:\n{log.read()[-2000:]}")
                time.sleep(0.05)
            yield server
        finally:
            process.kill()
            process.wait()
