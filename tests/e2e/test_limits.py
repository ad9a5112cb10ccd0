"""Limits as the official client meets them."""

import contextlib
import json
import time

import openai
import pytest
from harness import Server
from tenants import client_of, reload, write_tenants

LIMITS = {
    "requests": {"requests_per_minute": 1},
    "tokens": {"tokens_per_minute": 600},
    "cached": {"tokens_per_day": 1000},
    "day": {"tokens_per_day": 5},
    "parallel": {"concurrent_requests": 1},
    "queue": {"queue_length": 128},
}


@pytest.fixture(scope="module")
def server(start_module_server, tiny_model, tmp_path_factory):
    tenants = {name: {"limits": limits} for name, limits in LIMITS.items()}
    path = tmp_path_factory.mktemp("config") / "ternd.yaml"
    config = write_tenants(path, root={"admin": True}, **tenants)
    return start_module_server("-m", tiny_model, "-t", 1, "-np", 2, *config, key="key-root")


def complete(client, prompt=(1,), **fields):
    """Gives the raw response. Each prompt token and each of `max_tokens` costs one."""
    return client.completions.with_raw_response.create(
        model="m", prompt=prompt, extra_body={"ignore_eos": True}, **({"max_tokens": 1} | fields)
    )


def refusal(client, **fields):
    with pytest.raises(openai.APIStatusError) as caught:
        complete(client, **fields)
    return caught.value


@pytest.fixture
def waits(monkeypatch):
    """The pauses that the client chooses between its tries."""
    chosen = []
    choose = openai.OpenAI._calculate_retry_timeout

    def note(*arguments, **options):
        chosen.append(choose(*arguments, **options))
        return chosen[-1]

    monkeypatch.setattr(openai.OpenAI, "_calculate_retry_timeout", note)
    return chosen


@contextlib.contextmanager
def endless_request(server, name):
    """Holds 128 unfinished sequences, since nothing reads their stream."""
    fields = {"prompt": "a", "n": 128, "logprobs": 20, "max_tokens": 4000}
    body = json.dumps(fields | {"ignore_eos": True, "stream": True})
    head = f"POST /v1/completions HTTP/1.1\r\nx-api-key: key-{name}\r\nContent-Length: {len(body)}"
    with server.connect() as connection:
        connection.sendall(f"{head}\r\n\r\n{body}".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 200")
        yield
    server.wait_for_log(f"outcome=cancelled .* tenant={name} ")


def test_requests_a_minute(server):
    client = client_of(server, "requests")
    assert refusal(client, prompt=[1] * 5000).status_code == 400  # which costs nothing
    response = complete(client, stream=True)
    assert response.headers["x-ratelimit-limit-requests"] == "1"
    assert response.headers["x-ratelimit-remaining-requests"] == "0"
    assert response.headers["x-ratelimit-reset-requests"] == "1m0s"
    list(response.parse())
    error = refusal(client)
    assert isinstance(error, openai.RateLimitError) and error.code == "rate_limit_exceeded"
    assert 0 < int(error.response.headers["Retry-After"]) <= 60
    assert client.models.list().data  # only generation is limited


def test_the_client_waits_out_an_overdraft(server, waits):
    client = client_of(server, "tokens", max_retries=1)
    began = time.time()
    complete(client, prompt=[1] * 624)  # 25 too many, which take 2.5 seconds to repay
    response = complete(client)
    assert time.time() - began >= 2.5  # which a slow machine only makes truer
    assert response.headers["x-ratelimit-limit-tokens"] == "600"
    # One retry is enough only if the server named the right time; a slow machine needs none.
    assert len(waits) == response.retries_taken and all(wait <= 2.6 for wait in waits)


def test_cached_tokens_are_free(server):
    client = client_of(server, "cached")
    left = [
        int(complete(client, prompt=[1] * 130).headers["x-ratelimit-remaining-tokens"])
        for _ in range(3)
    ]
    assert left == [1000, 1000 - 131, 1000 - 131 - 3]


def test_the_client_does_not_retry_a_spent_budget(server, waits):
    client = client_of(server, "day", max_retries=2)
    assert complete(client, max_tokens=20).parse().usage.completion_tokens == 20
    error = refusal(client)
    assert (error.status_code, error.code, waits) == (429, "insufficient_quota", [])
    assert error.response.headers["x-should-retry"] == "false"
    assert "rate limit" not in error.message.lower().replace("_", " ")
    assert server.metric("ternd_admission_rejections_total", 'tenant="day"') == 1


def test_the_client_retries_until_its_other_request_has_ended(server, monkeypatch):
    with contextlib.ExitStack() as other:
        other.enter_context(endless_request(server, "parallel"))
        assert refusal(client_of(server, "parallel")).code == "rate_limit_exceeded"
        monkeypatch.setattr(openai.OpenAI, "_sleep_for_retry", lambda *_, **__: other.close())
        assert complete(client_of(server, "parallel", max_retries=1)).retries_taken == 1


def test_a_full_queue_counts_prompts_and_choices(server):
    client = client_of(server, "queue")
    with endless_request(server, "queue"):
        for fields in ({"n": 3}, {"prompt": ["a", "b", "c"]}, {"prompt": ["a", "b"], "n": 2}):
            error = refusal(client, **fields)
            assert (error.status_code, error.code) == (503, "queue_full")
            assert error.response.headers["Retry-After"] == "1"
    complete(client, n=3)


def test_a_spent_budget_outlasts_a_reload_and_a_kill(start_server, tiny_model, tmp_path):
    path = tmp_path / "ternd.yaml"
    budget = {"limits": {"tokens_per_day": 10}}
    flags = ["-m", tiny_model, "--state-dir", tmp_path, *write_tenants(path, a=budget, b=budget)]
    first = Server(flags, tmp_path / "log")
    try:
        complete(client_of(first, "a"), max_tokens=9)
        assert "reloaded: 2" in reload(first)
        assert refusal(client_of(first, "a")).code == "insufficient_quota"
        list(complete(client_of(first, "b"), max_tokens=4, stream=True).parse())
    finally:
        first.process.kill()
        first.stop()
    second = start_server(*flags)
    assert refusal(client_of(second, "a")).code == "insufficient_quota"
    assert complete(client_of(second, "b")).headers["x-ratelimit-remaining-tokens"] == "5"
