"""Who may use a server that has no tenants, and keys as people give them."""

import contextlib
import fcntl
import http.client
import json
import socket
import stat
import struct

import pytest
from commands import refuse
from harness import PATIENCE_SECONDS
from tenants import key_hash, reload, write_tenants

ASK = {"prompt": "a", "max_tokens": 1}
SIOCGIFADDR = 0x8915


def outcome(server, headers, path="/v1/completions"):
    is_post = path == "/v1/completions"
    status, reply = server.request(
        "POST" if is_post else "GET", path, ASK if is_post else None, headers
    )
    return 200 if status == 200 else (status, reply["error"]["code"])


@pytest.mark.parametrize("origin", ["https://site.example", "http://127.0.0.1:1", "null"])
def test_a_foreign_page_cannot_spend_the_engine(server, origin):
    assert outcome(server, {"Origin": origin}) == (403, "origin_not_allowed")


def test_the_servers_own_page_can(server):
    assert outcome(server, {"Origin": server.url}) == 200


@pytest.mark.parametrize("path", ["/v1/completions", "/v1/usage", "/metrics", "/"])
@pytest.mark.parametrize("host", ["site.example", "localhost.example:80", "127.0.0.1.example"])
def test_a_name_that_was_pointed_here_is_refused(server, host, path):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert outcome(server, headers, path) == (403, "host_not_allowed")


@pytest.mark.parametrize(
    "host", ["LocalHost.:1", "[::1]:80", "192.0.2.1", "a.localhost", "host.docker.internal", None]
)
def test_local_names_and_addresses_pass(server, host):
    assert outcome(server, {"Host": host or socket.gethostname()}) == 200


def test_listed_sites_pass_and_monitoring_is_not_checked(start_server, tiny_model):
    flags = ["--allowed-hosts", "LLM.example,*.lab.example", "--cors-origins", "https://a.example"]
    server = start_server("-m", tiny_model, "-t", 1, "--metrics-port", 0, *flags)
    assert outcome(server, {"Host": "llm.example:8080", "Origin": "https://a.example"}) == 200
    assert outcome(server, {"Host": "x.lab.example", "Origin": "https://x.lab.example"}) == 200
    assert outcome(server, {"Host": "xlab.example"}) == (403, "host_not_allowed")
    foreign = {"Host": "site.example", "Origin": "https://other.example"}
    assert outcome(server, foreign, "/health") == 200
    port = int(server.wait_for_log(r":(\d+)/metrics")[1])
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/metrics", headers=foreign)
        assert connection.getresponse().status == 200


def test_a_url_is_no_host_name():
    assert "no scheme or port" in refuse("check-config", "--allowed-hosts", "https://llm.example")


@pytest.fixture(scope="module")
def own_address():
    """One of this machine's addresses, other than loopback's."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):
                reply = fcntl.ioctl(probe, SIOCGIFADDR, struct.pack("256s", name.encode()))
                if not (address := socket.inet_ntoa(reply[20:24])).startswith("127."):
                    return address
    pytest.skip("this machine has only loopback addresses")


def status_from(address, server, key="unused", path="/v1/models"):
    """The connection stays on loopback, but the server sees it come from `address`."""
    connection = http.client.HTTPConnection(
        "127.0.0.1", server.port, PATIENCE_SECONDS, source_address=(address, 0)
    )
    with contextlib.closing(connection):
        connection.request("GET", path, headers={"Authorization": f"Bearer {key}"})
        return connection.getresponse().status


def test_other_machines_need_a_key_that_is_made_once(
    start_server, tiny_model, own_address, tmp_path
):
    settings = tmp_path / "ternd.yaml"
    settings.write_text("tenants:\n")
    flags = ["-m", tiny_model, "-t", 1, "--host", "0.0.0.0", "--state-dir", tmp_path / "state"]
    first = start_server(*flags)
    assert (status_from("127.0.0.1", first), status_from(own_address, first)) == (200, 401)
    assert status_from(own_address, first, path="/health") == 200
    file = tmp_path / "state/api-key"
    key = file.read_text().strip()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert f"cat {file}" in first.log() and key not in first.log()
    assert status_from(own_address, first, key) == 200
    assert outcome(first, {"Host": "site.example", "x-api-key": key}) == 200

    second = start_server(*flags, "--config", settings)
    assert status_from(own_address, second, key) == 200
    write_tenants(settings, a={})
    reload(second)
    assert (status_from(own_address, second, key), status_from("127.0.0.1", second)) == (401, 401)


def test_with_nowhere_to_keep_a_key_only_loopback_is_served(
    start_server, tiny_model, own_address, tmp_path
):
    (tmp_path / "file").touch()
    env = {"STATE_DIRECTORY": str(tmp_path / "file/state")}
    server = start_server("-m", tiny_model, "-t", 1, "--host", "0.0.0.0", env=env)
    assert (status_from("127.0.0.1", server), status_from(own_address, server)) == (200, 401)
    server.wait_for_log("only loopback is served.*Not a directory")


def test_open_is_for_those_who_mean_it(start_server, tiny_model, own_address):
    server = start_server("-m", tiny_model, "-t", 1, "--host", "0.0.0.0", "--open")
    assert status_from(own_address, server) == 200
    assert outcome(server, {"Origin": "https://site.example"}) == (403, "origin_not_allowed")
    assert not (server.state_dir / "api-key").exists()


def test_llama_servers_key_is_honoured(start_server, tiny_model):
    server = start_server("-m", tiny_model, "-t", 1, "--open", env={"LLAMA_API_KEY": "secret"})
    assert outcome(server, {}) == (401, "invalid_api_key")
    foreign = {"Host": "site.example", "Origin": "https://other.example"}
    assert outcome(server, foreign | {"Authorization": "Bearer secret"}) == 200
    assert outcome(server, {"Authorization": "secret"}) == 200
    assert outcome(server, foreign, "/") == 200


def test_llama_servers_certificate_is_honoured():
    env = {"LLAMA_ARG_SSL_CERT_FILE": "absent.pem", "LLAMA_ARG_SSL_KEY_FILE": "absent.pem"}
    assert "absent.pem" in refuse("check-config", env=env)


@pytest.mark.parametrize(
    "name",
    [
        "TERND_API_KEY",
        "TERND_API_KEY_FILE",
        "TERND_TENANTS",
        "LLAMA_API_KEY",
        "LLAMA_ARG_API_KEY_FILE",
    ],
)
def test_a_secret_that_failed_to_expand_is_refused(name):
    assert f"{name}: the value is empty" in refuse("check-config", env={name: ""})


def test_other_empty_keys_are_refused():
    for keys in ["a,", ",a", key_hash("")]:
        assert "empty" in refuse("check-config", "--api-key", keys)
    tenants = json.dumps([{"name": "a", "keys": [key_hash("")]}])
    assert "empty" in refuse("check-config", env={"TERND_TENANTS": tenants})


def test_a_key_file_as_people_write_it(start_server, tiny_model, tmp_path):
    lines = {
        "abc123": "\ufeffabc123  # laptop\r\n",
        "tabbed": "  tabbed\t#desk\r",
        "a#b==": "a#b==\n\n# retired\n",
        "two words #1": '"two words #1"  # quoted\n',
        "hashed": f"{key_hash('hashed').upper()} # by its hash\n",
        "joined": "\ufeff'joined'",
    }
    (tmp_path / "keys").write_bytes("".join(lines.values()).encode())
    server = start_server("-m", tiny_model, "-t", 1, "--api-key-file", tmp_path / "keys")
    for key in lines:
        assert outcome(server, {"x-api-key": key}, "/v1/models") == 200, key
    for key in ["a", "two words", "retired"]:
        assert outcome(server, {"x-api-key": key}, "/v1/models") == (401, "invalid_api_key")


@pytest.mark.parametrize(
    "line",
    [
        "s3cret laptop",
        "s3cret,other",
        "API_KEY=s3cret",
        '"s3cret',
        '""',
        "s3cret\u00a0",
        "“s3cret”",
        "sha256:abc",
    ],
)
def test_a_line_that_could_mean_two_things_is_refused_by_its_number(tmp_path, line):
    (tmp_path / "keys").write_bytes(f"good\r\n\r\n{line}\r\n".encode())
    message = refuse("check-config", "--api-key-file", tmp_path / "keys")
    assert "keys:3: " in message and "s3cret" not in message
