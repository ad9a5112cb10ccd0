#!/usr/bin/env python3
"""Times one stream with no other connection and beside many idle ones, in alternating runs.

    tests/bench/idle_connections.py build/ternd -m MODEL.gguf [more serve flags]

It starts a server of its own on loopback. The faster the model, the sooner a cost would show.
"""

import argparse
import os
import resource
import socket
import time
from contextlib import ExitStack
from statistics import median

from responsiveness import TIMEOUT_SECONDS, Server, serve


def time_stream(server: Server, tokens: int, idle_connections: int) -> float:
    request = {"prompt": "Hello", "max_tokens": tokens, "temperature": 0, "ignore_eos": True}
    with ExitStack() as stack:
        for _ in range(idle_connections):
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        # Connections are accepted in order, so after this the server has them all.
        server.call("/v1/completions", request | {"max_tokens": 16})
        start = time.monotonic()
        with server.open("/v1/completions", request | {"stream": True}) as reply:
            reply.read()
        return time.monotonic() - start


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("ternd")
    parser.add_argument("--connections", type=int, default=2000, help="that are idle (2000)")
    parser.add_argument("--tokens", type=int, default=256, help="in the stream (256)")
    parser.add_argument("--rounds", type=int, default=9, help="(9)")
    options, flags = parser.parse_known_args()
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    os.environ["TERND_LIMITS_HEADER_TIMEOUT"] = str(TIMEOUT_SECONDS)

    ratios = []
    with serve(options.ternd, ["--spec-type", "none", *flags]) as server:
        for number in range(1, options.rounds + 1):
            alone = time_stream(server, options.tokens, 0)
            beside = time_stream(server, options.tokens, options.connections)
            ratios.append(beside / alone)
            print(f"round {number}: {alone:.3f} s alone, {beside:.3f} s beside the idle ones")
    print(f"Ratio: median {median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}")


if __name__ == "__main__":
    main()
