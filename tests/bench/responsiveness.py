#!/usr/bin/env python3
"""Measures how long one stream and /health wait while another request's long prompt is computed.

    tests/bench/responsiveness.py build/ternd -m MODEL.gguf [more serve flags]

It starts a server of its own on loopback. A stream's pause is the time between two of its events.
"""

import argparse
import json
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPResponse
from itertools import islice, pairwise
from statistics import median
from threading import Event
from typing import Any

PLAIN_STEPS = 32
HEALTH_INTERVAL_SECONDS = 0.02
TIMEOUT_SECONDS = 1800
BOUND_SECONDS = 0.1
BOUND_STEPS = 3


@dataclass(frozen=True)
class Server:
    port: int
    key: str = "unused"

    @contextmanager
    def open(self, route: str, body: dict[str, Any] | None = None) -> Iterator[HTTPResponse]:
        with closing(HTTPConnection("127.0.0.1", self.port, TIMEOUT_SECONDS)) as connection:
            headers = {"Content-Type": "application/json", "x-api-key": self.key}
            if body is None:
                connection.request("GET", route, headers=headers)
            else:
                connection.request("POST", route, json.dumps(body), headers)
            with connection.getresponse() as reply:
                if reply.status != 200:
                    raise OSError(f"{route} answered {reply.status}: {reply.read().decode()}")
                yield reply

    def call(self, route: str, body: dict[str, Any] | None = None) -> Any:
        with self.open(route, body) as reply:
            return json.load(reply)

    def is_ready(self) -> bool:
        try:
            self.call("/health")
        except OSError:
            return False
        return True


@contextmanager
def start_server(
    command: list[str], environment: Mapping[str, str] | None = None, folder: str | None = None
) -> Iterator[Server]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        server = Server(probe.getsockname()[1])
    command = [*command, "--host", "127.0.0.1", "--port", str(server.port)]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not server.is_ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    sys.exit(f"the server did not start:\n{log.read()}")
                time.sleep(0.1)
            yield server
        finally:
            process.terminate()


@contextmanager
def serve(ternd: str, flags: list[str]) -> Iterator[Server]:
    with (
        tempfile.TemporaryDirectory() as state,
        start_server([ternd, "serve", *flags, "--state-dir", state]) as server,
    ):
        yield server


def event_times(reply: HTTPResponse) -> Iterator[float]:
    for line in reply:
        if line.startswith(b"data: {"):
            yield time.monotonic()
    raise OSError("the stream ran out of context before the prompt was done")


def gaps(times: list[float]) -> list[float]:
    return [later - earlier for earlier, later in pairwise(times)]


def poll_health(server: Server, stop: Event) -> list[float]:
    latencies = []
    while True:
        start = time.monotonic()
        server.call("/health")
        latencies.append(time.monotonic() - start)
        if stop.wait(HEALTH_INTERVAL_SECONDS):
            return latencies


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms"


def measure(server: Server, prompt_tokens: int) -> None:
    # Every token is this letter, so that each step gives an event: half a character gives none.
    letter = server.call("/tokenize", {"content": "a"})["tokens"][-1]
    stream = {"prompt": [letter], "max_tokens": 10**6, "logit_bias": {letter: 100}, "stream": True}
    prompt = {"prompt": random.Random(0).choices(range(10, 250), k=prompt_tokens), "max_tokens": 1}

    stop = Event()
    with server.open("/v1/completions", stream) as reply, ThreadPoolExecutor() as pool:
        events = event_times(reply)
        warm_up_and_plain = list(islice(events, 2 * PLAIN_STEPS))
        times = warm_up_and_plain[-1:]
        prefill = pool.submit(server.call, "/v1/completions", prompt)
        health = pool.submit(poll_health, server, stop)
        try:
            while not prefill.done():
                times.append(next(events))
            times.append(next(events))
        finally:
            stop.set()

    step = median(gaps(warm_up_and_plain[PLAIN_STEPS:]))
    bound = max(BOUND_SECONDS, BOUND_STEPS * step)
    pauses, latencies, timings = gaps(times), health.result(), prefill.result()["timings"]
    speed = timings["prompt_n"] / timings["prompt_ms"] * 1000
    print(f"Plain decode step  {milliseconds(step)}")
    print(f"Bound on a pause   {milliseconds(bound)}")
    print(f"Prompt             {timings['prompt_n']} tokens at {speed:.1f} a second")
    for name, values in [("Pauses", pauses), ("/health", latencies)]:
        figures = f"median {milliseconds(median(values))}, longest {milliseconds(max(values))}"
        print(f"{name:<19}{figures}, of {len(values)}")
    print(f"Over the bound     {sum(pause > bound for pause in pauses)} pauses")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--prompt-tokens", type=int, default=3000, help="(3000)")
    parser.add_argument("ternd")
    parser.add_argument("flags", nargs=argparse.REMAINDER, help="for `ternd serve`")
    arguments = parser.parse_args()
    try:
        with serve(arguments.ternd, arguments.flags) as server:
            measure(server, arguments.prompt_tokens)
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
