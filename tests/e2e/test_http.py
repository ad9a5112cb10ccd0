"""HTTP itself, over plain sockets."""

import contextlib
import json
import os
import resource

import pytest
from raw_http import post, read_response

TOKENIZE = b'{"content": "1"}'
TOKENS = {"tokens": [ord("1")]}
STREAM = b'{"prompt": "a", "max_tokens": 3, "stream": true}'


def read_to_the_end(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


@pytest.fixture
def connection(server):
    with server.connect() as opened:
        yield opened


def test_one_connection_carries_every_kind_of_reply(connection):
    ids = set()
    for request, status in [
        (post(b"/v1/completions", STREAM), 200),
        (post(b"/completions?beta=true", STREAM.replace(b"true", b"false")), 200),
        (post(b"/v1/tokenize", b"{"), 400),
        (b"GET /nowhere HTTP/1.1\r\n\r\n", 404),
        (b"GET /v1/models/?x=1 HTTP/1.1\r\n\r\n", 200),
    ]:
        connection.sendall(request)
        response, _ = read_response(connection)
        assert (response.status, response.will_close) == (status, False)
        ids.add(response.getheader("x-request-id"))
    assert len(ids) == 5


def test_pipelined_requests_are_answered_in_order(connection):
    with_a_long_wait = b'{"prompt": "a", "max_tokens": 300, "ignore_eos": true, "stream": true}'
    connection.sendall(post(b"/completions", with_a_long_wait))
    received = connection.recv(1)
    connection.sendall(post(b"/tokenize", TOKENIZE, headers=b"Connection: close\r\n"))
    received += read_to_the_end(connection)
    assert b"data: [DONE]\n\n\r\n0\r\n\r\nHTTP/1.1 200" in received
    assert json.loads(received.rpartition(b"\r\n")[2]) == TOKENS


def test_an_http_1_0_stream_is_not_chunked(connection):
    connection.sendall(post(b"/completions", STREAM, b"1.0", b"Connection: keep-alive\r\n"))
    header, _, body = read_to_the_end(connection).partition(b"\r\n\r\n")
    assert b"text/event-stream" in header
    assert b"chunked" not in header
    assert body.startswith(b"data: {")
    assert body.endswith(b"data: [DONE]\n\n")


def test_head_has_no_body(connection):
    connection.sendall(b"HEAD /health HTTP/1.0\r\n\r\n")
    reply = read_to_the_end(connection)
    assert reply.startswith(b"HTTP/1.0 200")
    assert reply.endswith(b"\r\n\r\n")


def test_expect_100_continue(connection):
    request = post(b"/tokenize", TOKENIZE, headers=b"Expect: 100-continue\r\n")
    connection.sendall(request.removesuffix(TOKENIZE))
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.sendall(TOKENIZE)
    assert json.loads(read_response(connection)[1]) == TOKENS


def test_a_chunked_body(connection):
    connection.sendall(b"POST /tokenize HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")
    for byte in TOKENIZE:
        connection.sendall(b"1\r\n%c\r\n" % byte)
    connection.sendall(b"0\r\n\r\n")
    assert json.loads(read_response(connection)[1]) == TOKENS


def test_a_large_body(server):
    assert server.post("/tokenize", content="1", padding="x" * (20 << 20)) == TOKENS


CHUNKED = b"POST /tokenize HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
REFUSED = {
    "not http": (b"\x16\x03\x01 hello\r\n\r\n", 400),
    "negative length": (b"POST /tokenize HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400),
    "bad chunk": (CHUNKED + b"zz\r\n", 400),
    "unknown route": (post(b"/v1/\xff", b"{}"), 404),
    "unknown route, no continue": (post(b"/x", b"{}", headers=b"Expect: 100-continue\r\n"), 404),
    "wrong method": (b"GET /v1/completions HTTP/1.1\r\n\r\n", 405),
    "huge length": (b"POST /tokenize HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n", 413),
    "huge chunk": (CHUNKED + b"fffffff\r\nx", 413),
    "huge header": (b"GET /health HTTP/1.1\r\nX: " + b"x" * 70_000 + b"\r\n\r\n", 431),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals_have_the_error_form(connection, name):
    request, status = REFUSED[name]
    connection.sendall(request)
    response, body = read_response(connection)
    assert response.status == status
    assert set(json.loads(body)["error"]) == {"message", "type", "param", "code"}
    assert response.getheader("Allow") == ("POST" if status == 405 else None)


def test_a_client_that_sends_too_much_still_reads_its_413(server):
    assert server.request("POST", "/tokenize", b" " * (33 << 20))[0] == 413


def test_running_out_of_descriptors_is_survived(start_server, tiny_model):
    server = start_server("-m", tiny_model, "-t", 1)
    pid = server.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    in_use = len(os.listdir(f"/proc/{pid}/fd"))
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (in_use + 8, limits[1]))
    with contextlib.ExitStack() as stack:
        for _ in range(24):
            stack.enter_context(server.connect())
        server.wait_for_log("cannot accept connections")
        resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
        assert server.post("/tokenize", content="1") == TOKENS
