"""HTTPS, with certificates made on the spot."""

import json
import shutil
import socket
import ssl
import subprocess

import pytest
from commands import refuse
from harness import PATIENCE_SECONDS
from raw_http import CONTEXT, ENDLESS, post, read_response, send, wait_for_sequences
from tenants import reload


def make_certificate(folder, name):
    """Gives the files of a self-signed certificate and its key."""
    if not shutil.which("openssl"):
        pytest.skip("there is no openssl")
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = f"""openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1
        -subj /CN={name} -addext subjectAltName=IP:127.0.0.1
        -addext keyUsage=digitalSignature,keyCertSign"""
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    return certificate, key


def flags(certificate, key):
    return "--ssl-cert-file", certificate, "--ssl-key-file", key


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    return {name: make_certificate(folder, name) for name in ("old", "new", "served")}


@pytest.fixture(scope="module")
def secure(start_module_server, tiny_model, files):
    trust = ssl.create_default_context()
    for certificate, _ in files.values():
        trust.load_verify_locations(certificate)
    model = ["-m", tiny_model, "-c", CONTEXT, "-t", 1]
    return start_module_server(*model, *flags(*files["served"]), tls=trust)


def test_the_openai_client_gets_the_same_answer_whole_and_streamed(secure):
    messages = [{"role": "user", "content": "Hello"}]
    request = {"model": "m", "messages": messages, "max_tokens": 40, "temperature": 0}
    whole = secure.client.chat.completions.create(**request).choices[0].message.content
    chunks = secure.client.chat.completions.create(stream=True, **request)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole != ""


def test_bodies_larger_than_the_sockets_buffers_in_both_directions(secure):
    tokens = json.dumps({"tokens": [ord("x")] * 1000, "pad": "x" * (6 << 20)}).encode()
    echo = json.dumps({"prompt": "x" * 400, "echo": True, "logprobs": 20, "max_tokens": 0, "n": 24})
    with secure.connect() as connection:
        connection.sendall(post(b"/detokenize", tokens) + post(b"/completions", echo.encode()))
        assert json.loads(read_response(connection)[1]) == {"content": "x" * 1000}
        assert len(json.loads(read_response(connection)[1])["choices"]) == 24


def test_requests_that_arrive_together_or_in_pieces(secure):
    """The server drops an idle connection's buffers, and must lose no byte that was in them."""
    health = b"GET /health HTTP/1.1\r\n\r\n"
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = ssl.create_default_context()
    client.check_hostname, client.verify_mode = False, ssl.CERT_NONE
    session = client.wrap_bio(incoming, outgoing)
    with socket.create_connection(("127.0.0.1", secure.port), PATIENCE_SECONDS) as plain:

        def complete(operation):
            while True:
                try:
                    return operation()
                except ssl.SSLWantReadError:
                    plain.sendall(outgoing.read())
                    received = plain.recv(65536)
                    assert received
                    incoming.write(received)

        def await_replies(count):
            text = b""
            while text.count(b"HTTP/1.1 200") < count:
                text += complete(session.read)

        complete(session.do_handshake)
        for _ in range(4):  # a record each, behind the end of the handshake
            session.write(health)
        records = outgoing.read()
        plain.sendall(records[:-9])
        await_replies(3)
        assert secure.request("GET", "/health")[0] == 200
        plain.sendall(records[-9:])
        await_replies(1)


def test_a_stalled_request_gets_its_408(start_server, tiny_model, files):
    trust = ssl.create_default_context(cafile=files["old"][0])
    env = {"TERND_LIMITS_BODY_TIMEOUT": "0.2"}
    server = start_server("-m", tiny_model, "-t", 1, *flags(*files["old"]), env=env, tls=trust)
    with server.connect() as connection:
        connection.sendall(post(b"/tokenize", b"{}")[:-1])
        assert read_response(connection)[0].status == 408
        assert connection.recv(1) == b""


def test_a_disconnect_cancels(secure):
    with send(secure, **ENDLESS):
        wait_for_sequences(secure, 1, 0)
    wait_for_sequences(secure, 0, 0)


def test_plain_http_and_a_stalled_handshake_harm_nobody(secure):
    address = ("127.0.0.1", secure.port)
    with (
        socket.create_connection(address) as stalled,
        socket.create_connection(address, PATIENCE_SECONDS) as plain,
    ):
        stalled.sendall(b"\x16\x03\x01")
        plain.sendall(b"GET /health HTTP/1.1\r\n\r\n")
        response, text = read_response(plain)
        assert response.status == 400 and b"start the URL with https://" in text
        assert secure.request("GET", "/health")[0] == 200


def test_a_reload_changes_the_certificate_unless_the_new_one_is_unusable(secure, files):
    def name_after_reload(certificate, key):
        shutil.copy(certificate, files["served"][0])
        shutil.copy(key, files["served"][1])
        reload(secure)
        with secure.connect() as connection:
            return connection.getpeercert()["subject"][0][0][1]

    with secure.connect() as earlier:
        assert name_after_reload(*files["old"]) == "old"
        assert name_after_reload(files["new"][0], files["old"][1]) == "old"
        assert "the old certificate stays" in secure.log()
        assert name_after_reload(*files["new"]) == "new"
        earlier.sendall(b"GET /health HTTP/1.1\r\n\r\n")
        assert read_response(earlier)[0].status == 200


def test_unusable_files_are_named(files, tmp_path):
    (certificate, key), (_, other_key) = files["old"], files["new"]
    locked = tmp_path / "locked.key"
    lock = ["openssl", "pkey", "-in", key, "-out", locked, "-aes128", "-passout", "pass:made-up"]
    subprocess.run(lock, check=True)
    for arguments, message in [
        (flags(tmp_path / "absent", key), "absent: No such file"),
        (flags(key, key), f"the certificate {key}: it must be PEM"),
        (flags(certificate, locked), "with no passphrase"),
        (flags(certificate, other_key), "is not the key of"),
        (("--ssl-key-file", key), "needs both"),
    ]:
        assert message in refuse("check-config", *arguments)
