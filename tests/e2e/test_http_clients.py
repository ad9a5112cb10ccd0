"""What other programs' HTTP clients send, and base URLs as people type them."""

import gzip
import json
import zlib

import pytest
import zstandard
from raw_http import post, read_response

TEXT = "Hello " * 30_000
BODY = json.dumps({"content": TEXT}).encode()
SMALL = b'{"content": "1"}'


def in_two_parts(compress):
    return lambda data: compress(data[:100]) + compress(data[100:])


CODINGS = [
    ("gzip", gzip.compress),
    ("GZIP", in_two_parts(gzip.compress)),
    ("deflate", zlib.compress),
    ("zstd", zstandard.compress),
    ("zstd", in_two_parts(zstandard.compress)),
]


def send_as(server, coding, data):
    return server.request("POST", "/tokenize", data, {"Content-Encoding": coding})


@pytest.mark.parametrize(("coding", "compress"), CODINGS)
def test_a_compressed_body_is_read_whole(server, coding, compress):
    assert send_as(server, coding, compress(BODY)) == server.request("POST", "/tokenize", BODY)


@pytest.mark.parametrize(("coding", "compress"), CODINGS)
def test_a_damaged_one_is_refused(server, coding, compress):
    for data in [BODY, compress(BODY)[:-1], compress(BODY) + b"more"]:
        status, reply = send_as(server, coding, data)
        assert status == 400 and "Content-Encoding" in reply["error"]["message"]


@pytest.mark.parametrize(("coding", "compress"), [CODINGS[0], CODINGS[3]])
def test_the_limit_on_a_body_holds_once_it_is_decompressed(server, coding, compress):
    assert send_as(server, coding, compress(SMALL.ljust(32 << 20)))[0] == 200
    status, reply = send_as(server, coding, compress(SMALL.ljust((32 << 20) + 1)))
    assert status == 413 and "(limits.body_size)" in reply["error"]["message"]


def test_an_unknown_coding_is_named(server):
    status, reply = send_as(server, "br", SMALL)
    assert status == 415 and "'br'" in reply["error"]["message"]


def test_a_body_in_utf_16_is_named(server):
    status, reply = server.request("POST", "/tokenize", SMALL.decode().encode("utf-16"))
    assert status == 400 and "UTF-16" in reply["error"]["message"]


@pytest.mark.parametrize(
    "target",
    [b"//tokenize", b"/v1//tokenize//", b"/v1/v1/tokenize", b"http://localhost:1/v1/tokenize?a=/b"],
)
def test_a_path_from_a_base_url_typed_by_hand(server, target):
    with server.connect() as connection:
        connection.sendall(post(target, SMALL))
        assert json.loads(read_response(connection)[1]) == {"tokens": [ord("1")]}


def test_a_base_url_that_is_too_long_gets_a_hint(server):
    status, reply = server.request("POST", "/v1/chat/completions/chat/completions", {})
    assert status == 404 and "Is /v1/chat/completions meant?" in reply["error"]["message"]


def test_a_connection_outlasts_a_stray_line_break_and_an_early_refusal(server):
    with server.connect() as connection:
        for path, status in [(b"/tokenize", 200), (b"/nowhere", 404), (b"/tokenize", 200)]:
            connection.sendall(post(path, SMALL) + b"\r\n")
            assert read_response(connection)[0].status == status


def test_a_large_chunked_body(server):
    with server.connect() as connection:
        connection.sendall(b"POST /tokenize HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")
        for part in [BODY[:100_000], BODY[100_000:], b""]:
            connection.sendall(b"%x\r\n%s\r\n" % (len(part), part))
        reply = json.loads(read_response(connection)[1])
    assert reply == server.post("/tokenize", content=TEXT)
