"""Which web pages may call the API."""

import contextlib
import http.client

import pytest
from commands import refuse
from harness import PATIENCE_SECONDS

PAGE = "https://chat.example.com"
KEY = {"Authorization": "Bearer secret"}
PREFLIGHT = {
    "Access-Control-Request-Method": "POST",
    "Access-Control-Request-Headers": "authorization,x-stainless-os",
}
STREAM = b'{"prompt": "a", "max_tokens": 1, "stream": true}'


@pytest.fixture(scope="module")
def shared(start_module_server, tiny_model, tmp_path_factory):
    config = tmp_path_factory.mktemp("cors") / "ternd.yaml"
    config.write_text("server:\n  cors_origins: [app://notes, 'HTTPS://Chat.example.com:443/']\n")
    return start_module_server("-m", tiny_model, "-t", 1, "--config", config, "--api-key", "secret")


def ask(server, method, origin, headers, body=None):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE_SECONDS)
    with contextlib.closing(connection):
        connection.request(method, "/v1/completions", body, {"Origin": origin} | headers)
        response = connection.getresponse()
        response.read()
    return response


def test_no_page_is_allowed_by_default(server):
    for response in (
        ask(server, "OPTIONS", PAGE, PREFLIGHT),
        ask(server, "POST", PAGE, {}, STREAM),
    ):
        assert not [name for name in response.headers if name.startswith("Access-Control")]


def test_a_preflight_needs_no_key(shared):
    response = ask(shared, "OPTIONS", PAGE, PREFLIGHT)
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (200, PAGE)
    assert "POST" in response.headers["Access-Control-Allow-Methods"]
    assert response.headers["Access-Control-Allow-Headers"] == "authorization,x-stainless-os"


@pytest.mark.parametrize(
    ("headers", "body", "status"),
    [
        (KEY, STREAM, 200),
        (KEY, b"{", 400),
        ({}, STREAM, 401),
        (KEY | {"Content-Length": "40000000"}, None, 413),
    ],
)
def test_a_listed_page_can_read_every_response(shared, headers, body, status):
    response = ask(shared, "POST", PAGE, headers, body)
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (status, PAGE)
    assert response.headers["Vary"] == "Origin"


@pytest.mark.parametrize("origin", [PAGE + ".test", "http://chat.example.com", "null"])
def test_another_page_is_not_allowed(shared, origin):
    assert "Access-Control-Allow-Origin" not in ask(shared, "OPTIONS", origin, PREFLIGHT).headers


def test_a_star_allows_every_page(start_server, tiny_model):
    server = start_server("-m", tiny_model, "-t", 1, "--cors-origins", "app://notes, *")
    assert ask(server, "OPTIONS", PAGE, PREFLIGHT).headers["Access-Control-Allow-Origin"] == PAGE


@pytest.mark.parametrize("origin", ["example.com", PAGE + "/chat", "https://*.example.com"])
def test_what_is_no_origin_is_refused(origin):
    assert origin in refuse("check-config", "--cors-origins", origin)
