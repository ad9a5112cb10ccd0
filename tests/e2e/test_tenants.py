"""Keys, private caches, the log and reloading."""

import json
import re
import urllib.request

import openai
import pytest
from commands import succeed
from tenants import bearer, client_of, key_hash, reload, write_tenants

USER_HEADER = "X-OpenWebUI-User-Name"


@pytest.fixture(scope="module")
def server(start_module_server, make_tiny_model, tmp_path_factory):
    """The model is a hybrid, so that a cache hit needs a snapshot as well as pages."""
    config = write_tenants(
        tmp_path_factory.mktemp("config") / "ternd.yaml",
        root={"admin": True},
        a={"keys": [key_hash("key-a"), key_hash("key-a2")]},
        b={},
        c={"cache_group": "a"},
        d={"cache_group": "a"},
        web={"user_header": USER_HEADER},
    )
    flags = ["-t", 1, "--metrics-port", 0, "--log-format", "json"]
    model = make_tiny_model("qwen35", "q8_0")
    return start_module_server("-m", model, *config, *flags, key="key-root")


def cached_tokens(server, name, text, **fields):
    reply = client_of(server, name).chat.completions.create(
        model="m", messages=[{"role": "user", "content": text}], max_tokens=1, extra_body=fields
    )
    return reply.usage.prompt_tokens_details.cached_tokens


def status_with(server, key):
    return server.request("GET", "/v1/models", headers={"x-api-key": key})[0]


def log_line(server, request_id):
    (line,) = [line for line in server.log().splitlines() if f'"id":"{request_id}"' in line]
    return json.loads(line)


@pytest.mark.parametrize(
    "route",
    ["GET /v1/models", "GET /metrics", "GET /v1/usage", "POST /tokenize", "PUT /models", "GET /x"],
)
def test_every_route_needs_a_key(server, route):
    status, body = server.request(*route.split(), headers={})
    assert (status, body["error"]["code"]) == (401, "invalid_api_key")


def test_a_refusal_is_in_the_dialect_of_its_route(server):
    status, body = server.request("POST", "/v1/messages?beta=true", {}, headers={})
    assert (status, body["type"], body["error"]["type"]) == (401, "error", "authentication_error")


def test_health_needs_none(server):
    assert server.request("GET", "/health", headers={})[0] == 200


def test_a_wrong_key(server):
    with pytest.raises(openai.AuthenticationError):
        client_of(server, "nobody").completions.create(model="m", prompt="a")
    assert [status_with(server, key) for key in ("key-a", "key-a2", "key-a3")] == [200, 200, 401]


def test_the_key_is_checked_before_the_body_is_read(server):
    with server.connect() as connection:
        connection.sendall(b"POST /v1/completions HTTP/1.1\r\nContent-Length: 1000\r\n\r\n")
        assert connection.makefile("rb").readline().startswith(b"HTTP/1.1 401")


def test_metrics_need_an_admin_or_their_own_port(server):
    assert server.request("GET", "/metrics", headers=bearer("a"))[0] == 403
    assert server.request("GET", "/metrics", headers=bearer("root"))[0] == 200
    url = server.wait_for_log(r"metrics need no key at (\S+)/metrics")[1]
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with fetch(f"{url}/metrics") as response:
        assert b'tenant="web"' in response.read()
    for path in ("/v1/usage", "/v1/models", "/v1/completions"):
        with pytest.raises(OSError, match="404"):
            fetch(url + path)


def test_a_cached_prompt_is_private_to_its_tenant_or_group(server):
    text = "private " * 40
    assert cached_tokens(server, "a", text) == 0
    assert cached_tokens(server, "a2", text) > 0
    assert cached_tokens(server, "b", text) == 0
    assert cached_tokens(server, "c", text) == 0
    assert cached_tokens(server, "d", text) > 0


def test_a_salt_only_narrows_the_scope(server):
    text = "salted " * 40
    assert cached_tokens(server, "a", text, cache_salt="s") == 0
    assert cached_tokens(server, "a", text, cache_salt="s") > 0
    assert cached_tokens(server, "a", text) == 0
    assert cached_tokens(server, "b", text, cache_salt="s") == 0


def test_a_request_has_one_line_with_no_key_or_prompt(server):
    def send(request_id, name, **fields):
        headers = bearer(name) | {"x-request-id": request_id, USER_HEADER: 'u "1"'}
        server.request("POST", "/v1/completions", {"prompt": "secret"} | fields, headers)
        return log_line(server, request_id)

    line = send("served", "web", max_tokens=2, ignore_eos=True)
    assert (line["tenant"], line["user"], line["completion_tokens"]) == ("web", 'u "1"', 2)
    assert line["key_id"] == key_hash("key-web").removeprefix("sha256:")[:8]
    assert "user" not in send("untrusted", "a", max_tokens=1)
    assert send("invalid", "a", n="secret")["status"] == 400
    assert send("unknown", "nobody")["code"] == "invalid_api_key"
    assert not re.search("secret|key-", server.log())
    assert all(json.loads(line)["message"] for line in server.log().splitlines())


def test_only_a_scrape_that_is_denied_has_a_line(server):
    for name in ("nobody", "a", "root"):
        server.request("GET", "/metrics", headers=bearer(name) | {"x-request-id": f"by-{name}"})
    assert [log_line(server, f"by-{name}")["status"] for name in ("nobody", "a")] == [401, 403]
    assert "by-root" not in server.log()


def test_a_request_that_is_too_large_has_a_line_too(server):
    with server.connect() as connection:
        connection.sendall(b"POST /tokenize HTTP/1.1\r\nContent-Length: 99999999\r\n\r\n")
        reply = connection.recv(1000).decode()
    assert log_line(server, re.search(r"x-request-id: (\w+)", reply)[1])["status"] == 413


def test_keygen_and_the_flags(start_server, tiny_model, tmp_path):
    first, second, other = (json.loads(succeed("keygen", name, "--json")) for name in "aab")
    assert first["hash"] == key_hash(first["key"]) != second["hash"]
    assert first["key"][:15] == second["key"][:15] != other["key"][:15]

    printed = succeed("keygen", "--tenant", "007")
    key = re.search(r"ternd-\S+", printed)[0]
    (tmp_path / "ternd.yaml").write_text(printed[printed.index("tenants:") :])
    (tmp_path / "keys").write_text(f"\ufefff1\r\n# f2\r\n\r\n{other['hash']}\r\n")
    server = start_server(
        *("-m", tiny_model, "--host", "127.0.0.1", "--config", tmp_path / "ternd.yaml"),
        *("--api-key", "k1,k2", "--api-key", "k3", "--api-key-file", tmp_path / "keys"),
        env={"TERND_API_KEY": "beaten"},
        key="k1",
    )
    assert {status_with(server, k) for k in (key, "k1", "k2", "k3", "f1", other["key"])} == {200}
    assert {status_with(server, k) for k in ("beaten", "# f2", other["hash"])} == {401}
    assert server.request("GET", "/metrics")[0] == 200
    assert server.request("GET", "/props", headers={"x-api-key": key})[0] == 200
    server.wait_for_log(r"path=/props outcome=ok total_ms=\d+ tenant=007 key_id=\w{8}\n")


def test_a_removed_key_is_refused_at_once_while_streams_go_on(start_server, tiny_model, tmp_path):
    path = tmp_path / "ternd.yaml"
    # Each event has the name, so no buffer holds the stream: it cannot end before it is read.
    flags = ["-m", tiny_model, "-t", 1, "--alias", "m" * 20_000]
    server = start_server(*flags, *write_tenants(path, a={}, b={}))
    request = {"prompt": "a", "max_tokens": 2000, "logit_bias": {str(ord("a")): 100}}
    stream = client_of(server, "a").completions.with_streaming_response.create(
        model="m", stream=True, **request
    )
    with stream as response, server.connect() as slow:
        slow.sendall(
            b"POST /tokenize HTTP/1.1\r\nx-api-key: key-b\r\n"
            b"Expect: 100-continue\r\nContent-Length: 2\r\n\r\n"
        )
        assert slow.recv(100).startswith(b"HTTP/1.1 100")
        write_tenants(path, a={}, c={})
        assert "reloaded: 2 tenants" in reload(server)
        assert [status_with(server, f"key-{name}") for name in "abc"] == [200, 401, 200]
        slow.sendall(b"{}")
        assert slow.recv(100).startswith(b"HTTP/1.1 401")
        assert "outcome=length" not in server.log()
        events = [line for line in response.iter_lines() if line.startswith("data:")]
    assert events.pop() == "data: [DONE]"
    texts = [json.loads(event.removeprefix("data:"))["choices"][0]["text"] for event in events]
    assert "".join(texts) == "a" * 2000


def test_a_bad_file_keeps_the_old_settings(start_server, tiny_model, tmp_path):
    path = tmp_path / "ternd.yaml"
    config = write_tenants(path, a={"admin": True})
    server = start_server("-m", tiny_model, *config, key="key-a")
    for text, reason in [
        ("tenants:\n- name: b\n  wieght: 1", "ternd.yaml:3: tenants[0].wieght"),
        ("", "only a restart can open the server"),
    ]:
        path.write_text(text)
        assert reason in reload(server)
        assert (status_with(server, "key-a"), status_with(server, "other")) == (200, 401)
    path.write_text("tenants: [{name: a}]\nengine: {threads: 3}")
    assert "1 tenant with 0 keys" in reload(server)
    assert "only a restart changes engine.threads" in server.log()
    assert status_with(server, "key-a") == 401
