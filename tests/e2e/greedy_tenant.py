"""A tenant that sends the largest inputs that the default limits allow, in every costly shape."""

import contextlib
import gzip
import http.client
import json
import re
import socket
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from harness import Server
from raw_http import post, read_response

BODY_BYTES = 32 << 20
JSON_VALUES = 3_000_000
ENDLESS_SHAPES = {"a stalled upload", "the most choices"}
# What docs/operations.md promises for one tenant, beyond the server at rest.
BOUND_MEBIBYTES = 1536


def mebibytes(server: Server, figure: str = "VmRSS") -> float:
    """VmHWM is the most that has been resident."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(rf"{figure}:\s+(\d+)", status)[0]) / 1024


def is_sanitized(server: Server) -> bool:
    """A sanitizer multiplies the memory in use, and keeps what is freed."""
    return re.search("lib[at]san", Path(f"/proc/{server.process.pid}/maps").read_text()) is not None


def tiny_messages(count: int) -> bytes:
    return b'{"messages":[%s]}' % b",".join([b'{"role":"user","content":"a"}'] * count)


def largest_requests(key: str, context: int, size: int = BODY_BYTES) -> dict[str, bytes]:
    """By shape. A smaller `size` gives the same shapes, for a quick run."""
    values = JSON_VALUES * size // BODY_BYTES

    def request(path: bytes, body: bytes, headers: bytes = b"") -> bytes:
        return post(path, body, headers=b"x-api-key: %s\r\n%s" % (key.encode(), headers))

    chat, text = b"/v1/chat/completions", b"/v1/completions"
    words = "ab " * (size // 3 - 100)
    one_message = json.dumps({"messages": [{"role": "user", "content": words}]}).encode()
    choices = {"prompt": [1] * (context - 2), "n": 128, "max_tokens": 1, "cache_prompt": False}
    numbers = b'{"prompt":[%s]}' % b",".join([b"1"] * (values - 100))
    call = b'{"function":{"name":"f","arguments":{"a":[%s]}}}' % b",".join(
        [b'"abcdefg"'] * (values - 100)
    )
    return {
        "the largest call": request(
            chat, b'{"messages":[{"role":"assistant","tool_calls":[%s]}]}' % call
        ),
        "too many messages": request(chat, tiny_messages(size // 31)),
        "the most messages": request(chat, tiny_messages(values // 12 - 10)),
        "the most numbers": request(text, numbers.ljust(size)),
        "the most choices": request(text, json.dumps(choices).encode().ljust(size)),
        "the longest message": request(chat, one_message),
        "compressed": request(chat, gzip.compress(one_message, 1), b"Content-Encoding: gzip\r\n"),
        "the longest reply": request(b"/tokenize", json.dumps({"content": words}).encode()),
        "a stalled upload": request(chat, one_message)[:-1],
    }


@contextlib.contextmanager
def greedy_clients(
    server: Server, requests: dict[str, bytes]
) -> Iterator[Counter[tuple[str, int]]]:
    """64 of them each send one shape again and again. Gives their replies, by shape and status.

    Those whose request would never end leave after a few seconds, and come back.
    """
    shapes = list(requests.items())
    replies: Counter[tuple[str, int]] = Counter()
    stop = threading.Event()
    open_connections: set[socket.socket] = set()

    def keep_sending(shape: str, data: bytes) -> None:
        while not stop.is_set():
            # The end of the run may cut a reply short.
            with (
                contextlib.suppress(OSError, http.client.IncompleteRead),
                server.connect() as connection,
            ):
                open_connections.add(connection)
                try:
                    if stop.is_set():
                        return
                    connection.sendall(data)
                    if shape in ENDLESS_SHAPES:
                        connection.settimeout(3)
                    replies[shape, read_response(connection)[0].status] += 1
                finally:
                    open_connections.discard(connection)
            stop.wait(0.1)

    threads = [
        threading.Thread(target=keep_sending, args=shapes[number % len(shapes)])
        for number in range(64)
    ]
    for thread in threads:
        thread.start()
    try:
        yield replies
    finally:
        stop.set()
        for connection in list(open_connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        for thread in threads:
            thread.join()
