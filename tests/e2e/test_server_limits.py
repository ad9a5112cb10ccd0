"""The keys under `limits`. Each refusal names its key."""

import contextlib
import json
import os
import re
import resource
import subprocess

import pytest
from commands import command_line, refuse
from harness import PATIENCE_SECONDS, clean_environment, wait_until
from raw_http import CONTEXT, ENDLESS, post, read_response, send, wait_for_sequences

HELLO = [{"role": "user", "content": "Hello"}]
TO_END = {"ignore_eos": True}


def variables(**limits):
    return {f"TERND_LIMITS_{key.upper()}": str(value) for key, value in limits.items()}


@pytest.fixture(scope="module")
def strict(start_module_server, tiny_model):
    env = variables(
        header_size="2KiB",
        body_size="64KiB",
        json_depth=10,
        template_steps=2000,
        schema_size="1KiB",
        reply_logprobs=120,
        queue_length=1,
    )
    return start_module_server("-m", tiny_model, "-c", CONTEXT, "-np", 1, "-t", 1, env=env)


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def schema(size):
    return {"type": "json_schema", "json_schema": {"schema": {"description": "x" * size}}}


def tools(size):
    return [{"type": "function", "function": {"name": "f", "description": "x" * size}}]


@pytest.mark.parametrize(
    ("key", "status", "within", "beyond"),
    [
        ("body_size", 413, {"pad": "x" * 60_000}, {"pad": "x" * 70_000}),
        ("json_depth", 400, {"pad": nested(9)}, {"pad": nested(10)}),
        ("template_steps", 400, {"messages": HELLO * 3}, {"messages": HELLO * 1000}),
        ("schema_size", 400, {"response_format": schema(900)}, {"response_format": schema(1100)}),
        ("schema_size", 400, {"tools": tools(900)}, {"tools": tools(1100)}),
        ("reply_logprobs", 400, {"logprobs": True, "n": 60}, {"logprobs": True, "n": 61, **TO_END}),
    ],
)
def test_a_request_within_a_limit_and_beyond_it(strict, key, status, within, beyond):
    request = {"messages": HELLO, "max_tokens": 2}
    strict.post("/v1/chat/completions", **request | within)
    refused, reply = strict.request("POST", "/v1/chat/completions", request | beyond)
    assert (refused, f"(limits.{key})" in reply["error"]["message"]) == (status, True), reply


def test_the_header_size(strict):
    assert strict.request("GET", "/health", headers={"x": "x" * 1800})[0] == 200
    status, reply = strict.request("GET", "/health", headers={"x": "x" * 2100})
    assert status == 431 and "2048 bytes (limits.header_size)" in reply["error"]["message"]


def test_log_probabilities_are_bounded_only_in_a_whole_reply(strict):
    request = {"messages": HELLO, "n": 2, "logprobs": True, "top_logprobs": 19, "ignore_eos": True}
    choices = strict.post("/v1/chat/completions", max_tokens=3, **request)["choices"]
    assert [len(choice["logprobs"]["content"]) for choice in choices] == [3, 3]
    assert strict.request("POST", "/v1/chat/completions", request)[0] == 400
    assert "[DONE]" in strict.post("/v1/chat/completions", stream=True, max_tokens=4, **request)
    scoring = {"prompt": [1] * 61, "echo": True, "logprobs": 1, "max_tokens": 0}
    assert strict.request("POST", "/v1/completions", scoring)[0] == 400


def test_a_generous_max_tokens_is_no_reason_to_refuse_log_probabilities(strict):
    request = {"messages": HELLO, "max_tokens": 65536, "logprobs": True, "top_logprobs": 19}
    (end,) = strict.post("/tokenize", content="<|im_end|>")["tokens"]
    reply = strict.post("/v1/chat/completions", temperature=0, logit_bias={end: 100}, **request)
    assert reply["choices"][0]["finish_reason"] == "stop"


def test_the_queue_of_an_open_server(strict):
    with send(strict, **ENDLESS), send(strict, **ENDLESS):
        wait_for_sequences(strict, 1, 1)
        status, reply = strict.request("POST", "/v1/completions", ENDLESS)
    assert (status, reply["error"]["code"]) == (503, "queue_full")
    assert "(limits.queue_length)" in reply["error"]["message"]
    wait_for_sequences(strict, 0, 0)


def test_the_timeouts(start_server, tiny_model):
    env = variables(header_timeout=2, body_timeout=0.2, write_timeout=0.2)
    server = start_server("-m", tiny_model, "-c", CONTEXT, "-t", 1, env=env)
    request = post(b"/tokenize", b'{"content": "1"}')
    for part, sent in [("body", request[:-1]), ("header", request[:20])]:
        with server.connect() as connection:
            connection.sendall(sent)
            response, text = read_response(connection)
        assert response.status == 408 and f"(limits.{part}_timeout)" in text.decode()
    with send(server, stream=True, logprobs=20, n=8, **ENDLESS):
        server.wait_for_log("outcome=cancelled")


def open_files(server):
    return len(os.listdir(f"/proc/{server.process.pid}/fd"))


@contextlib.contextmanager
def idle_connections(server, count):
    """Each has had a reply, so the server is known to hold it."""
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            connection = stack.enter_context(server.connect())
            connection.sendall(b"GET /health HTTP/1.1\r\n\r\n")
            read_response(connection)
        yield


def test_one_connection_too_many_is_refused_but_may_ask_for_health(start_server, tiny_model):
    server = start_server("-m", tiny_model, "-c", CONTEXT, "-t", 1, env=variables(connections=4))

    def tokenize():
        return server.request("POST", "/tokenize", {"content": "1"})

    with contextlib.ExitStack() as stack:
        for _ in range(4):
            assert stack.enter_context(send(server, stream=True, **ENDLESS)).recv(12)[-3:] == b"200"
        error = tokenize()[1]["error"]
        assert error["code"] == "too_many_connections"
        assert "4 connections already (limits.connections)" in error["message"]
        assert [server.request("GET", path)[0] for path in ("/health", "/metrics")] == [200, 200]
    wait_until(lambda: tokenize()[0] == 200, "room")


def test_2000_idle_connections_from_a_low_limit_on_files(start_server, tiny_model):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 4096:
        pytest.skip(f"the hard limit on open files is {hard}")
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
        server = start_server("-m", tiny_model, "-t", 1, env=variables(header_timeout=3600))
        resource.setrlimit(resource.RLIMIT_NOFILE, (4096, hard))
        with idle_connections(server, 2000):
            assert open_files(server) > 2000
            assert "[DONE]" in server.post("/v1/completions", prompt="a", stream=True)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_only_the_default_shrinks_to_the_hard_limit_on_files():
    def complaints(env):
        command = ["prlimit", "--nofile=1024", *command_line("serve", "--port", 0, "-m", "absent")]
        env = clean_environment(env)
        return subprocess.run(
            command, env=env, capture_output=True, timeout=PATIENCE_SECONDS
        ).stderr

    assert re.search(rb"connections: up to \d{3}\n", complaints({}))
    assert b"limits.connections: the hard limit" in complaints(variables(connections=2000))


@pytest.mark.parametrize(
    "limit",
    [{"body_size": 100}, {"header_size": "1GiB"}, {"json_depth": 9999}, {"body_timeout": 0}],
)
def test_a_limit_out_of_range(limit):
    assert "expected a" in refuse("check-config", env=variables(**limit))
