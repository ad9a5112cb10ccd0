"""llama-server's own routes, and the fields that it adds to OpenAI's."""

import json
import math
import os
from pathlib import Path

import pytest
from llama_server import llama_server
from test_infill import data_events

CHAT = "/v1/chat/completions"
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}
LETTERS = [[byte, 100] for byte in b"abcdefgh"]  # so that every token is a whole character
GREEDY = {"temperature": 0, "logit_bias": LETTERS, "cache_prompt": False}


def complete(server, **fields):
    return server.post("/completion", **GREEDY | fields)


def test_it_gives_what_openais_route_does(server):
    reply = complete(server, prompt="Hello", n_predict=5, return_tokens=True, n_probs=3)
    other = server.post("/v1/completions", **GREEDY, prompt="Hello", max_tokens=5, logprobs=3)
    (choice,) = other["choices"]
    assert reply["content"] == choice["text"] == bytes(reply["tokens"]).decode()
    assert (reply["stop"], reply["stop_type"], reply["truncated"]) == (True, "limit", False)
    assert (reply["prompt"], reply["model"], reply["tokens_predicted"]) == ("Hello", "tiny", 5)
    assert reply["tokens_evaluated"] == other["usage"]["prompt_tokens"]
    entries = reply["completion_probabilities"]
    assert [entry["id"] for entry in entries] == reply["tokens"]
    assert [entry["logprob"] for entry in entries] == choice["logprobs"]["token_logprobs"]
    assert {len(entry["top_logprobs"]) for entry in entries} == {3}
    assert complete(server, prompt="Hello", n_predict=1)["tokens"] == []


def test_a_stream_has_a_part_for_each_token(server):
    whole = complete(server, prompt="Hello", n_predict=4, return_tokens=True, n_probs=2)
    *parts, last = data_events(
        complete(server, prompt="Hello", n_predict=4, n_probs=2, stream=True)
    )
    assert "".join(part["content"] for part in parts) == whole["content"]
    assert [part["tokens"] for part in parts] == [[token] for token in whole["tokens"]]
    assert [part["tokens_predicted"] for part in parts] == [1, 2, 3, 4]
    reports = [entry for part in parts for entry in part["completion_probabilities"]]
    assert reports == whole["completion_probabilities"]
    assert not any(part["stop"] or "timings" in part for part in parts)
    assert (last["stop"], last["content"], last["timings"]["predicted_n"]) == (True, "", 4)


def test_probabilities_after_sampling_are_those_of_the_draw(server):
    fields = {"prompt": "Hello", "n_predict": 1, "n_probs": 5, "top_p": 1, "min_p": 0}
    (plain,) = server.post("/completion", **fields)["completion_probabilities"]
    reply = server.post("/completion", **fields, post_sampling_probs=True, top_k=3, temperature=2)
    (drawn,) = reply["completion_probabilities"]
    weights = {each["id"]: math.exp(each["logprob"] / 2) for each in plain["top_logprobs"][:3]}
    expected = {token: weight / sum(weights.values()) for token, weight in weights.items()}
    found = {each["id"]: each["prob"] for each in drawn["top_probs"]}
    assert found == pytest.approx(expected, abs=1e-4)
    assert drawn["prob"] == pytest.approx(expected[drawn["id"]], abs=1e-4)
    assert "logprob" not in drawn and "top_logprobs" not in drawn


def test_a_prompt_may_mix_text_and_ids_and_a_list_gets_a_list(server):
    assert complete(server, prompt=["a", 98, "c"], n_predict=0)["prompt"] == "abc"
    assert server.post("/tokenize", content=["a", 98, "c"])["tokens"] == [97, 98, 99]
    prompts = ["x", [121, 121], ["z", 122, "z"], {"prompt_string": "w"}]
    replies = complete(server, prompt=prompts, n_predict=2, n_cmpl=2)
    assert [reply["index"] for reply in replies] == list(range(8))
    assert [reply["prompt"] for reply in replies[::2]] == ["x", "yy", "zzz", "w"]
    assert [reply["tokens_evaluated"] for reply in replies[:4]] == [1, 1, 2, 2]
    assert {reply["tokens_predicted"] for reply in replies} == {2}
    assert replies[2]["content"] == complete(server, prompt="yy", n_predict=2)["content"]


def test_a_negative_temperature_is_greedy(server):
    fields = {"prompt": "Hello", "n_predict": 12, "seed": 1}
    greedy, negative, warm = (complete(server, **fields, temperature=it) for it in (0, -1, 5))
    assert negative["content"] == greedy["content"] != warm["content"]


def test_response_fields_choose_and_flatten(server):
    names = ["stop_type", "generation_settings/n_predict", "absent", "content/x", "/"]
    names += ["content/", "/content", " content", "generation_settings//n_predict"]
    expected = {"stop_type": "limit", "generation_settings/n_predict": 1}
    assert complete(server, prompt="a", n_predict=1, response_fields=names) == expected
    stream = complete(server, prompt="a", n_predict=1, response_fields=names, stream=True)
    assert data_events(stream)[-1] == expected


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"prompt": None}, "prompt"),
        ({"prompt": []}, "prompt"),
        ({"prompt": 7}, "prompt"),
        ({"prompt": ["a", 512]}, "prompt[1]"),
        ({"prompt": [["a", None]]}, "prompt[0][1]"),
        ({"prompt": ["a"] * 1025}, "prompt"),
        ({"prompt": {"prompt_string": "a", "multimodal_data": ["x"]}}, "prompt.multimodal_data"),
        ({"n_probs": 21}, "n_probs"),
        ({"response_fields": [1]}, "response_fields[0]"),
        ({"grammar_lazy": True}, "grammar_lazy"),
        ({"return_progress": 1}, "return_progress"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_field_is_named(server, fields, param):
    status, reply = server.request("POST", "/completion", {"prompt": "a", "n_predict": 1} | fields)
    assert (status, reply["error"]["param"]) == (400, param)


def test_a_full_context_is_reported_as_llama_server_does(start_server, tiny_model):
    server = start_server("-m", tiny_model, "-c", 64, "-t", 1)
    reply = complete(server, prompt=[1] * 60)
    assert (reply["stop_type"], reply["truncated"], reply["tokens_predicted"]) == ("limit", True, 4)
    status, reply = server.request("POST", "/completion", {"prompt": [1] * 70})
    assert (status, reply["error"]["n_prompt_tokens"], reply["error"]["n_ctx"]) == (400, 70, 64)


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/completion", {"prompt": [1] * 150}),
        ("/v1/completions", {"prompt": [1] * 150}),
        (CHAT, {"messages": [{"role": "user", "content": "\x01" * 150}]}),
    ],
    ids=["native", "text", "chat"],
)
def test_progress_comes_before_the_tokens_and_timings_with_them(server, path, fields):
    fields |= {"max_tokens": 3, "stream": True, "cache_salt": path, "logit_bias": LETTERS}
    plain = data_events(server.post(path, **fields))
    assert not any("prompt_progress" in part or "timings" in part for part in plain[:-1])

    parts = data_events(server.post(path, **fields, return_progress=True, timings_per_token=True))
    at = [i for i, part in enumerate(parts) if "prompt_progress" in part]
    reports = [parts[i]["prompt_progress"] for i in at]
    done = [report["processed"] for report in reports]
    assert done == sorted(set(done)) and done[-1] == reports[-1]["total"] >= 150
    assert {report["cache"] for report in reports} == {128}
    counts = [part["timings"]["predicted_n"] for part in parts[at[-1] + 1 :]]
    assert len(counts) == 4 and counts == sorted(counts) and counts[-1] == 3


def test_the_fingerprint_changes_only_with_what_may_change_the_bits(start_server, tiny_model):
    def fingerprint(*flags):
        server = start_server("-m", tiny_model, "-t", 1, "-c", 256, *flags)
        whole = server.client.chat.completions.create(model="", max_tokens=1, **HELLO)
        parts = data_events(server.post("/v1/completions", prompt="a", max_tokens=2, stream=True))
        assert {part["system_fingerprint"] for part in parts} == {whole.system_fingerprint}
        return whole.system_fingerprint

    assert fingerprint() == fingerprint() != fingerprint("-ctk", "q8_0", "-ctv", "q8_0")


def test_n_probs_asks_openais_routes_for_log_probabilities(server):
    fields = HELLO | GREEDY | {"max_tokens": 2}
    expected = server.post(CHAT, **fields, logprobs=True, top_logprobs=2)["choices"]
    assert server.post(CHAT, **fields, n_probs=2)["choices"] == expected


@pytest.mark.parametrize(
    "path", ["/slots/0?action=save", "/lora-adapters", "/props", "/models/unload"]
)
def test_routes_that_change_llama_servers_state_say_what_to_do(server, path):
    status, reply = server.request("POST", path, {})
    assert (status, reply["error"]["code"]) == (501, "not_supported")


def test_a_prefix_moves_every_route_but_the_probes(start_server, tiny_model):
    server = start_server("-m", tiny_model, "-t", 1, "--api-prefix", "/llm/a")
    assert server.post("/llm/a/v1/completions", prompt="a", max_tokens=1)["choices"]
    for path in ("/llm/a/health", "/health", "/metrics", "/llm/a/", "/llm/a/web/main.js"):
        assert server.request("GET", path)[0] == 200, path
    assert server.request("GET", "/llm/a")[0] == 307
    for path in ("/v1/models", "/", "/llm/av1/models"):
        status, reply = server.request("GET", path)
        assert status == 404 and "start with /llm/a" in reply["error"]["message"], path


def test_the_page_and_the_slots_can_be_turned_off(start_server, tiny_model):
    server = start_server("-m", tiny_model, "-t", 1, "--no-webui", "--no-slots")
    statuses = [server.request("GET", path)[0] for path in ("/", "/web/main.js", "/slots")]
    assert statuses == [404, 404, 501]
    assert server.request("GET", "/props")[1]["endpoint_slots"] is False


def member_names(value, prefix=""):
    """Those of an object and of the objects inside it, as `a/b`. A list stands for its first."""
    if isinstance(value, list):
        return member_names(value[0], prefix) if value else set()
    if not isinstance(value, dict):
        return set()
    inner = (member_names(member, f"{prefix}{name}/") for name, member in value.items())
    return {prefix + name for name in value}.union(*inner)


# The manual's table of differences gives the reasons.
LEFT_OUT = {
    *("dry_sequence_breakers", "logit_bias", "grammar", "grammar_lazy", "grammar_triggers"),
    *("preserved_tokens", "mirostat_tau", "mirostat_eta", "speculative.types", "backend_sampling"),
    *("chat_format", "reasoning_format", "reasoning_in_content", "generation_prompt"),
    *("media_marker", "ui", "ui_settings", "webui", "webui_settings", "cors_proxy_enabled"),
    *("tags", "vocab_type"),
}


@pytest.mark.full
@pytest.mark.skipif(
    "LLAMA_CPP_BIN" not in os.environ, reason="$LLAMA_CPP_BIN does not name llama.cpp's bin folder"
)
def test_the_real_llama_server_gives_the_same_fields_and_tokens(server, tiny_model):
    native = GREEDY | {"prompt": ["He", 108, "lo"], "n_predict": 4, "return_tokens": True}
    cases = [
        ("/completion", native | {"n_probs": 2}),
        ("/completion", native | {"n_probs": 2, "post_sampling_probs": True}),
        ("/completion", native | {"prompt": ["a", [98, "c"]], "n_cmpl": 1}),
        (CHAT, HELLO | GREEDY | {"max_tokens": 2, "logprobs": True, "top_logprobs": 1}),
        ("/tokenize", {"content": ["Hello", 5, " there"], "with_pieces": True}),
        ("/props", None),
        ("/v1/models", None),
        ("/lora-adapters", None),
    ]
    with llama_server(Path(os.environ["LLAMA_CPP_BIN"]), tiny_model) as peer:
        for path, body in cases:
            theirs = peer.request(path, body)
            status, ours = server.request("POST" if body else "GET", path, body)
            assert status == 200, ours
            missing = {
                name
                for name in member_names(theirs) - member_names(ours)
                if LEFT_OUT.isdisjoint(name.split("/")) and not name.startswith("models/")
            }
            assert not missing, json.dumps(theirs)
            if isinstance(theirs, dict) and "tokens" in theirs:
                for name in ("tokens", "content", "prompt", "stop_type", "tokens_evaluated"):
                    assert ours.get(name) == theirs.get(name), name
