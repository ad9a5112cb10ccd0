"""No tenant can take the host's memory, connections or threads from the others."""

import contextlib
import http.client
import json
import re
import select
import subprocess
import time

import pytest
from commands import command_line
from greedy_tenant import (
    BOUND_MEBIBYTES,
    greedy_clients,
    is_sanitized,
    largest_requests,
    mebibytes,
    tiny_messages,
)
from harness import PATIENCE_SECONDS, REPOSITORY, Process, clean_environment, wait_until
from raw_http import ENDLESS, post, read_response, wait_for_sequences
from tenants import bearer, write_tenants

CONTEXT = 262_144
ASK = {"prompt": "a", "max_tokens": 1}


@pytest.fixture
def start_shared(start_server, tiny_model, tmp_path):
    def start(**limits):
        spent = {"limits": {"tokens_per_day": 1}}
        file = write_tenants(tmp_path / "ternd.yaml", ops={"admin": True}, a={}, b={}, spent=spent)
        env = {f"TERND_LIMITS_{key.upper()}": str(value) for key, value in limits.items()}
        return start_server("-m", tiny_model, "-c", CONTEXT, "-t", 1, *file, env=env, key="key-ops")

    return start


def ask(server, tenant, body=ASK, path="/v1/completions"):
    return server.request("POST", path, body, bearer(tenant))


def hold(server, tenant, body, path=b"/v1/completions"):
    connection = server.connect()
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    connection.sendall(post(path, data, headers=b"x-api-key: key-%s\r\n" % tenant.encode()))
    return connection


def announce(server, tenant, size):
    """Sends a header, and waits for the server to ask for the body."""
    connection = server.connect()
    connection.sendall(
        b"POST /v1/completions HTTP/1.1\r\nx-api-key: key-%s\r\nExpect: 100-continue\r\n"
        b"Content-Length: %d\r\n\r\n" % (tenant.encode(), size)
    )
    return connection


def memory_at_rest(server):
    if is_sanitized(server):
        pytest.skip("a sanitizer's memory says nothing of the program's")
    return mebibytes(server)


def sequences(server):
    return sum(server.metric(f"ternd_num_requests_{state}") for state in ("running", "waiting"))


def test_choices_share_their_prompt(start_shared):
    server = start_shared()
    before = memory_at_rest(server)
    with hold(server, "a", {"prompt": [1] * 260_000, "n": 128}):
        wait_until(lambda: sequences(server) == 128, "the choices")
        # One copy for each would be 127 MiB.
        assert mebibytes(server) - before < 64


def test_tiny_messages_are_refused_before_they_are_parsed(start_shared):
    server = start_shared()
    before = memory_at_rest(server)
    call = {"function": {"name": "f", "arguments": '{"a":[%s0]}' % ("0," * 4_000_000)}}
    in_a_call = {"messages": [{"role": "assistant", "tool_calls": [call]}]}
    for body in [tiny_messages(1_000_000), in_a_call]:
        status, reply = ask(server, "a", body, "/v1/chat/completions")
        assert status == 413 and "(limits.json_values)" in reply["error"]["message"]
    assert mebibytes(server, "VmHWM") - before < 64


def test_a_spent_budget_is_refused_before_the_body(start_shared):
    server = start_shared()
    assert ask(server, "spent")[0] == 200
    with announce(server, "spent", 30 << 20) as connection:
        assert connection.recv(12) == b"HTTP/1.1 429"


def test_a_tenants_uploads_wait_for_each_other_and_for_nobody_else(start_shared):
    server = start_shared()
    with contextlib.ExitStack() as stack:
        uploads = [stack.enter_context(announce(server, "a", 32 << 20)) for _ in range(4)]
        assert [upload.recv(12) for upload in uploads] == [b"HTTP/1.1 100"] * 4
        fifth = stack.enter_context(announce(server, "a", 32 << 20))
        assert stack.enter_context(announce(server, "b", 32 << 20)).recv(12) == b"HTTP/1.1 100"
        assert ask(server, "a")[0] == 200
        assert select.select([fifth], [], [], 0)[0] == []
        uploads[0].close()
        assert fifth.recv(12) == b"HTTP/1.1 100"


def test_a_tenants_queue_is_bounded_in_bytes(start_shared):
    server = start_shared(queue_memory="4MiB")
    long = {"prompt": [1] * 200_000}
    with hold(server, "a", long):
        wait_for_sequences(server, 1, 0)
        status, reply = ask(server, "a", long)
        assert status == 503 and "(limits.queue_memory)" in reply["error"]["message"]
        with hold(server, "b", long):
            wait_until(lambda: sequences(server) == 2, "the other tenant's request")
    wait_for_sequences(server, 0, 0)
    status, reply = ask(server, "a", long | {"n": 8})
    assert status == 400 and "(limits.queue_memory)" in reply["error"]["message"]


def test_64_clients_with_the_largest_inputs_stay_within_the_manuals_bound(start_shared):
    assert f"{BOUND_MEBIBYTES / 1024} GiB" in (REPOSITORY / "docs/operations.md").read_text()
    server = start_shared()
    before = memory_at_rest(server)
    slowest = {"the longest message", "compressed", "the longest reply"}
    earliest_end = time.monotonic() + 12  # time for every client to send its body
    with greedy_clients(server, largest_requests("key-a", CONTEXT)) as replies:

        def a_slow_one_is_answered():
            assert ask(server, "b")[0] == 200
            assert mebibytes(server, "VmHWM") - before < BOUND_MEBIBYTES
            time.sleep(0.2)
            return time.monotonic() > earliest_end and any(
                shape in slowest for shape, _ in list(replies)
            )

        wait_until(a_slow_one_is_answered, "the reply to a slow request")
    assert {status for _, status in replies} <= {200, 400, 413, 503}


def test_one_tenant_cannot_take_every_connection(start_shared):
    server = start_shared(connections=8)
    with contextlib.ExitStack() as stack:
        streams = [
            stack.enter_context(hold(server, "a", ENDLESS | {"stream": True})) for _ in range(8)
        ]
        assert sorted(stream.recv(12)[-3:] for stream in streams) == [b"200"] * 4 + [b"503"] * 4
        wait_until(lambda: ask(server, "b")[0] == 200, "a connection for the other tenant")


def test_idle_connections_give_way(start_shared):
    server = start_shared(connections=4)
    with contextlib.ExitStack() as stack:
        for _ in range(4):
            idle = stack.enter_context(server.connect())
            idle.sendall(b"GET /health HTTP/1.1\r\n\r\n")
            read_response(idle)
        assert ask(server, "b")[0] == 200


def test_nothing_is_prepared_for_clients_that_have_gone(start_shared):
    """Large bodies of one tenant are worked on in turn, so the last one shows what came before."""
    server = start_shared()
    slow = json.dumps({"content": "ab " * 3_000_000}).encode()
    with hold(server, "a", slow, b"/tokenize") as first:
        for _ in range(8):
            hold(server, "a", slow, b"/tokenize").close()
        read_response(first)
    assert ask(server, "a", {"content": "a" + " " * 2_000_000}, "/tokenize")[0] == 200
    assert server.log().count("path=/tokenize outcome=ok") < 2 + 4


def test_other_requests_are_answered_during_a_scrape(start_server, tiny_model, tmp_path):
    tenants = {f"t{number}": {} for number in range(2000)}
    file = write_tenants(tmp_path / "ternd.yaml", ops={"admin": True}, **tenants)
    server = start_server("-m", tiny_model, "-t", 1, *file)
    with server.connect() as scrape, server.connect() as probe:
        scrape.sendall(b"GET /metrics HTTP/1.1\r\nx-api-key: key-ops\r\n\r\n")
        for _ in range(3):
            probe.sendall(b"GET /health HTTP/1.1\r\n\r\n")
            read_response(probe)
        assert select.select([scrape], [], [], 0)[0] == []
        assert b'tenant="t1999"' in read_response(scrape)[1]


def test_a_log_that_nobody_reads_stops_nothing(tiny_model):
    command = command_line("serve", "-m", tiny_model, "-t", 1, "--port", 0)
    process = Process(command, stderr=subprocess.PIPE, env=clean_environment())
    try:
        ready = next(line for line in process.stderr if b"ready:" in line)
        port = int(re.search(rb":(\d+)/v1", ready)[1])
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, 30)) as connection:
            for number in range(5000):
                connection.request(
                    "GET", "/v1/models/m", headers={"x-request-id": f"{number:0100}"}
                )
                connection.getresponse().read()
            connection.request("GET", "/metrics")
            metrics = connection.getresponse().read()
        assert re.search(rb"ternd_log_lines_dropped_total\S+ [1-9]", metrics)
        process.terminate()
        rest = process.communicate(timeout=PATIENCE_SECONDS)[1]
        assert process.returncode == 0
        assert b"lines of the log have been dropped" in rest and b"04999 path" in rest
    finally:
        process.kill()
