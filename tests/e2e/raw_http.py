"""Requests as bytes, for tests that hold a connection themselves."""

import http.client
import json

from harness import wait_until

# Long enough that neither a prompt nor a reply of this size ends by itself during a test.
CONTEXT = 100_000
ENDLESS = {"prompt": "Hello", "max_tokens": CONTEXT, "ignore_eos": True}


def post(path, body, version=b"1.1", headers=b""):
    length = b"Content-Length: %d\r\n" % len(body)
    return b"POST %s HTTP/%s\r\n%s%s\r\n%s" % (path, version, headers, length, body)


def send(server, **fields):
    """Gives the connection on which a completion has been asked for."""
    connection = server.connect()
    connection.sendall(post(b"/v1/completions", json.dumps(fields).encode()))
    return connection


def read_response(connection, method="POST"):
    response = http.client.HTTPResponse(connection, method=method)
    response.begin()
    return response, response.read()


def wait_for_sequences(server, running, waiting):
    def counts():
        return [server.metric(f"vllm:num_requests_{state}") for state in ("running", "waiting")]

    wait_until(lambda: counts() == [running, waiting], f"{running} running, {waiting} waiting")
