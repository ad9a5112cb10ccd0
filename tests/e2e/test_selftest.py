"""`ternd selftest`, alone and against servers on loopback."""

import json
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from commands import refuse, run, succeed
from llama_server import llama_server
from test_gpu import on_gpu

OWN_CHECKS = dict.fromkeys(["loads", "finite", "chunked", "cached", "batched"], "passed")


def outcomes(model, *flags, **options):
    named = ["-m", model] if model else []
    result = run("selftest", *named, "-t", 1, "--json", *flags, **options)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["passed"] else 1)
    found = {check["name"]: check["outcome"] for check in report["checks"]}
    assert report["passed"] == ("failed" not in found.values())
    return found


def peer_outcomes(model, url):
    found = outcomes(model, "--against", url)
    return found["peer_tokens"], found["peer_logprobs"]


@pytest.fixture
def start_peer():
    """start_peer(answer) gives the URL of a server that replies with answer(path, request)."""
    servers = []

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status, reply = answer(self.path, request)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

        servers.append(HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=[0.01]).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def relay(server, error=0.0, extra_tokens=()):
    """Answers in llama-server's forms, with ternd's own likeliest token."""

    def logprobs(prompt, **fields):
        reply = server.post("/v1/completions", prompt=prompt, temperature=0, logprobs=0, **fields)
        return reply["choices"][0]["logprobs"]

    spellings = logprobs(list(range(512)), echo=True, max_tokens=0)["tokens"]

    def answer(path, request):
        if path == "/tokenize":
            return 200, {"tokens": [*server.post(path, **request)["tokens"], *extra_tokens]}
        own = logprobs(request["prompt"], max_tokens=1, ignore_eos=True)
        top = {"id": spellings.index(own["tokens"][0]), "logprob": own["token_logprobs"][0] + error}
        return 200, {"completion_probabilities": [{"top_logprobs": [top]}]}

    return answer


@pytest.mark.parametrize("architecture", ["llama", "qwen35moe"])
def test_a_sound_model_passes(make_tiny_model, architecture):
    found = outcomes(make_tiny_model(architecture, "q8_0"))
    assert found == OWN_CHECKS | {"known_answer": "skipped"}


def test_with_no_model_it_checks_the_kernels_of_the_device():
    first, _, verdict = succeed("selftest", "--only", "far_copies", **on_gpu()).splitlines()
    assert first == "passed   far_copies" and verdict.startswith("Passed on Emulated GPU")
    assert outcomes(None, "--only", "far_states") == {"delta_net_far_states": "passed"}


def test_a_small_card_skips_what_reaches_past_4_gib():
    found = outcomes(None, "--only", "far_", **on_gpu(memory_bytes=2**30))
    assert len(found) >= 3 and set(found.values()) == {"skipped"}


def test_a_fault_of_the_device_ends_the_checks():
    found = outcomes(None, "--only", "delta_net", **on_gpu(failing_synchronization=4))
    assert list(found.values()) == ["failed"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--only nonsense", "no check has 'nonsense' in its name"),
        ("--only gather -m a.gguf", "take no model"),
        ("--against http://127.0.0.1:1", "pass -m FILE"),
    ],
)
def test_flags_for_the_other_kind_of_check_are_refused(flags, cause):
    assert cause in refuse("selftest", *flags.split())


def test_the_text_says_what_was_not_checked(tiny_model):
    *_, known, _, verdict = succeed("selftest", "-m", tiny_model).splitlines()
    assert "none applies" in known
    assert verdict.startswith("Passed, but only against itself")


def test_a_context_too_small_for_the_checks_is_named(tiny_model):
    assert "a context of 256 tokens" in refuse("selftest", "-m", tiny_model, "-c", 64)


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({"error": -0.2}, ("passed", "passed")),
        ({"error": -0.4}, ("passed", "failed")),
        ({"extra_tokens": [7]}, ("failed", "skipped")),
    ],
)
def test_a_peer_is_compared(tiny_model, server, start_peer, fault, expected):
    assert peer_outcomes(tiny_model, start_peer(relay(server, **fault)) + "/v1/") == expected


@pytest.mark.parametrize(
    ("status", "reply", "cause"),
    [
        (503, b"Loading model", "/tokenize answered 503: Loading model"),
        (200, b"<html>\n", "/tokenize does not answer as llama-server does: <html>"),
        (200, {"tokens": []}, "/tokenize does not answer"),
        (200, {"tokens": [1]}, "/completion does not answer"),
    ],
)
def test_an_odd_peer_is_named(tiny_model, start_peer, status, reply, cause):
    url = start_peer(lambda *_: (status, reply))
    assert url + cause in refuse("selftest", "-m", tiny_model, "--against", url)


def test_an_unreachable_peer_is_named(tiny_model):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        assert f"cannot reach {url}" in refuse("selftest", "-m", tiny_model, "--against", url)


@pytest.mark.full
@pytest.mark.skipif(
    "LLAMA_CPP_BIN" not in os.environ, reason="$LLAMA_CPP_BIN does not name llama.cpp's bin folder"
)
def test_llama_server_agrees_on_the_same_model_only(make_tiny_model, tiny_model):
    model = make_tiny_model("qwen35", "q8_0")
    with llama_server(Path(os.environ["LLAMA_CPP_BIN"]), model) as peer:
        url = f"http://127.0.0.1:{peer.port}"
        assert peer_outcomes(model, url) == ("passed", "passed")
        assert peer_outcomes(tiny_model, url) == ("passed", "failed")
