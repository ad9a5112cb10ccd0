"""Embeddings and ranking, on a server with several models, and how a request gets its model."""

import json
import math

import numpy as np
import pytest
from harness import wait_until
from raw_http import post, read_response
from tenants import bearer, key_hash

EMBED, RERANK, CHAT = "/v1/embeddings", "/v1/rerank", "/v1/chat/completions"
HELLO = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1}
DOCUMENTS = ["a b", "c d e", "", "fgh"]


@pytest.fixture(scope="module")
def server(start_module_server, make_tiny_model, tiny_model, tmp_path_factory):
    """To its encoders, each letter is a token, and a text gets two more. They take 512."""
    folder = tmp_path_factory.mktemp("config")
    (folder / "broken.gguf").write_bytes(b"not a model")
    lazy = {"load": "on_demand"}
    models = [
        {"name": "chat", "path": str(tiny_model), "aliases": ["claude-*"], "context": 256},
        {"name": "embed", "path": str(make_tiny_model("bert", "f16"))},
        {"name": "org/rank", "path": str(make_tiny_model("bert", "f16", "ranker"))} | lazy,
        {"name": "late", "path": str(make_tiny_model("qwen3", "q8_0")), "context": 128} | lazy,
        {"name": "broken", "path": str(folder / "broken.gguf")} | lazy,
    ]
    tenants = {
        "root": {"admin": True},
        "intern": {"models": ["chat", "embed"]},
        "quitter": {},
        "glutton": {"limits": {"tokens_per_day": 1000}},
        "thrifty": {"limits": {"tokens_per_day": 10}},
    }
    keyed = [{"name": n, "keys": [key_hash(f"key-{n}")]} | rest for n, rest in tenants.items()]
    (folder / "ternd.yaml").write_text(json.dumps({"models": models, "tenants": keyed}))
    return start_module_server("--config", folder / "ternd.yaml", "-t", 1, key="key-root")


def vectors(server, **fields):
    reply = server.post(EMBED, model="embed", **fields)
    assert [entry["index"] for entry in reply["data"]] == list(range(len(reply["data"])))
    return np.array([entry["embedding"] for entry in reply["data"]], dtype=np.float32)


def refusal(server, path, tenant="root", **fields):
    status, reply = server.request("POST", path, fields, bearer(tenant))
    return status, reply["error"]


def test_the_official_client_gets_the_same_bits_in_base64_and_in_any_batch(server):
    reply = server.client.embeddings.create(model="embed", input=["ab c", "d"])
    assert (reply.model, reply.usage.prompt_tokens, reply.usage.total_tokens) == ("embed", 8, 8)
    decoded = np.array([entry.embedding for entry in reply.data], dtype=np.float32)
    assert decoded.shape == (2, 64) and not np.array_equal(decoded[0], decoded[1])
    assert np.linalg.norm(decoded, axis=1) == pytest.approx(1, abs=1e-6)
    assert np.array_equal(vectors(server, input="ab c")[0], decoded[0])
    assert np.array_equal(vectors(server, input=["x y z"] * 40 + ["d"])[-1], decoded[1])


def test_ids_give_what_their_text_does(server):
    ids = server.post("/tokenize", model="embed", content="ab c", add_special=True)["tokens"]
    expected = vectors(server, input="ab c")
    assert np.array_equal(vectors(server, input=ids), expected)
    assert np.array_equal(vectors(server, input=[ids, "d"])[:1], expected)


def test_a_vector_is_cut_before_it_is_normalised(server):
    (raw,) = vectors(server, input="ab", embd_normalize=-1)
    (short,) = vectors(server, input="ab", dimensions=5)
    assert short == pytest.approx(raw[:5] / np.linalg.norm(raw[:5]), abs=1e-6)
    for norm, length in {0: max(abs(raw)) / 32760, 1: sum(abs(raw))}.items():
        (native,) = server.post("/embedding", model="embed", content="ab", embd_normalize=norm)
        assert native["embedding"][0] == pytest.approx(raw / length, rel=1e-5)


def test_a_long_input_is_refused_with_both_counts_unless_it_may_be_cut(server):
    status, error = refusal(server, EMBED, model="embed", input=["a", "b " * 511])
    assert (status, error["code"], error["param"]) == (400, "context_length_exceeded", "input[1]")
    assert "512 tokens" in error["message"] and "513 tokens" in error["message"]
    cut = vectors(server, input="b " * 511, truncate=True)
    assert np.array_equal(cut, vectors(server, input="b " * 510))

    pair = {"model": "org/rank", "query": "q", "documents": ["b " * 600]}
    status, error = refusal(server, RERANK, **pair)
    assert status == 400 and "604 tokens with the query" in error["message"]
    for leave in ({"truncate": True}, {"max_tokens_per_doc": 4000}):
        assert server.post(RERANK, **pair, **leave)["usage"]["total_tokens"] == 512


def test_a_ranking_in_each_form(server):
    ask = {"model": "org/rank", "query": "a"}
    tei = server.post("/rerank", **ask, texts=DOCUMENTS, raw_scores=True, return_text=True)
    logits = [row["score"] for row in tei]
    assert logits == sorted(set(logits), reverse=True) and len(logits) == 4
    assert [row["text"] for row in tei] == [DOCUMENTS[row["index"]] for row in tei]
    for row in tei:
        (alone,) = server.post("/rerank", **ask, texts=[row["text"]], raw_scores=True)
        assert alone == {"index": 0, "score": row["score"]}

    cohere = server.post("/v2/rerank", **ask, documents=DOCUMENTS, top_n=3)
    assert cohere["results"] == [
        {"index": row["index"], "relevance_score": pytest.approx(1 / (1 + math.exp(-row["score"])))}
        for row in tei[:3]
    ]
    assert cohere["usage"]["total_tokens"] == 4 * 4 + 8
    objects = [{"text": text} for text in DOCUMENTS]
    jina = server.post(RERANK, **ask, documents=objects, return_documents=True)
    assert [row["document"] for row in jina["results"]] == [objects[row["index"]] for row in tei]


@pytest.mark.parametrize(
    ("path", "fields", "param"),
    [
        (EMBED, {}, "input"),
        (EMBED, {"input": ""}, "input"),
        (EMBED, {"input": []}, "input"),
        (EMBED, {"input": ["a", ""]}, "input[1]"),
        (EMBED, {"input": [10**6]}, "input"),
        (EMBED, {"input": "a", "dimensions": 65}, "dimensions"),
        (EMBED, {"input": "a", "encoding_format": "int8"}, "encoding_format"),
        (EMBED, {"input": "a", "truncate": "START"}, "truncate"),
        (RERANK, {"documents": ["a"]}, "query"),
        (RERANK, {"query": "a", "documents": []}, "documents"),
        (RERANK, {"query": "a", "documents": [{"image": "a"}]}, "documents[0].text"),
        (RERANK, {"query": "a", "texts": ["a b"], "max_tokens_per_doc": 1}, "max_tokens_per_doc"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_field_is_named(server, path, fields, param):
    status, error = refusal(server, path, model="embed" if path == EMBED else "org/rank", **fields)
    assert (status, error["param"]) == (400, param)


def test_tokens_are_recorded_and_count_against_a_budget_that_spans_models(server):
    body = {"model": "embed", "input": ["abcd", "efgh"]}
    assert server.request("POST", EMBED, body, bearer("thrifty"))[0] == 200
    (row,) = server.request("GET", "/v1/usage", headers=bearer("thrifty"))[1]["data"]
    assert (row["requests"], row["prompt_tokens"], row["completion_tokens"]) == (1, 12, 0)
    status, error = refusal(server, CHAT, "thrifty", model="chat", **HELLO)
    assert (status, error["code"]) == (429, "insufficient_quota")


def test_a_cancelled_request_is_charged_only_for_the_work_done(server):
    def states():
        return [row["state"] for row in server.request("GET", "/v1/requests")[1]["data"]]

    body = json.dumps({"model": "embed", "input": ["b " * 510] * 2000}).encode()
    with server.connect() as connection:
        headers = b"x-api-key: key-quitter\r\nx-request-id: long\r\n"
        connection.sendall(post(EMBED.encode(), body, headers=headers))
        wait_until(lambda: states() == ["prefill"], "the work to begin")
        assert server.request("DELETE", "/v1/requests/long")[0] == 200
        assert read_response(connection)[0].status == 410
    (row,) = server.request("GET", "/v1/usage?tenant=quitter")[1]["data"]
    assert 0 < row["prompt_tokens"] < 2000 * 512 and states() == []


def test_a_long_request_is_charged_while_it_runs(server):
    # A body with no input is refused for that, at no cost, unless the budget is spent.
    def is_spent():
        return refusal(server, EMBED, "glutton", model="embed")[0] == 429

    assert not is_spent()
    body = json.dumps({"model": "embed", "input": ["b " * 510] * 2000}).encode()
    with server.connect() as connection:
        headers = b"x-api-key: key-glutton\r\nx-request-id: long\r\n"
        connection.sendall(post(EMBED.encode(), body, headers=headers))
        wait_until(is_spent, "the budget to be spent")
        assert server.request("DELETE", "/v1/requests/long")[0] == 200
        assert read_response(connection)[0].status == 410


def test_more_vectors_than_the_tenants_memory_holds_are_refused(server):
    status, error = refusal(server, EMBED, model="embed", input=["a"] * 150_000)
    assert status == 400 and "limits.queue_memory" in error["message"]


def test_a_causal_model_embeds_and_ranks_too(start_server, make_tiny_model):
    embedder = start_server("-m", make_tiny_model("qwen3", "q8_0", "embedder"), "-t", 1)
    alone, batch = (embedder.post(EMBED, input=texts)["data"] for texts in (["a"], ["a", "bc"]))
    assert alone[0] == batch[0] and len(alone[0]["embedding"]) == 256
    ranker = start_server("-m", make_tiny_model("qwen3", "q8_0", "ranker"), "-t", 1)
    first, second = ranker.post(RERANK, query="a", documents=["b", "cd"])["results"]
    assert 1 > first["relevance_score"] > second["relevance_score"] > 0


def test_a_name_an_alias_or_the_only_model_of_its_kind_is_chosen(server):
    for name in ("chat", "chat:latest", "claude-opus", None):
        assert (
            server.request("POST", CHAT, HELLO | {"model": name}, bearer("intern"))[1]["model"]
            == "chat"
        )
    body = {"input": "a"}
    assert server.request("POST", EMBED, body, bearer("intern"))[1]["model"] == "embed"


def test_a_tenant_learns_only_of_its_own_models(server):
    for name in ("nothing", "late"):
        status, error = refusal(server, CHAT, "intern", model=name, **HELLO)
        assert (status, error["code"]) == (404, "model_not_found")
        assert error["message"].endswith("You may use chat, embed.")
    for path in ("/v1/models/late", "/props?model=late", "/slots?model=late"):
        assert server.request("GET", path, headers=bearer("intern"))[0] == 404
    assert refusal(server, "/tokenize", "intern", model="late", content="a")[0] == 404
    listed = server.request("GET", "/v1/models", headers=bearer("intern"))[1]["data"]
    assert [(each["id"], each["kind"], each["max_model_len"]) for each in listed] == [
        ("chat", "chat", 256),
        ("embed", "embedding", 512),
    ]


def test_a_model_of_the_wrong_kind_says_so(server):
    status, error = refusal(server, CHAT, "intern", model="embed", **HELLO)
    assert (status, error["code"]) == (400, "wrong_model_kind")
    assert error["message"] == (
        f"'embed' is an embedding model, and {CHAT} needs a chat model. You may use chat."
    )
    assert refusal(server, EMBED, model="org/rank", input="a")[1]["code"] == "wrong_model_kind"
    assert refusal(server, RERANK, model="chat", query="a")[1]["code"] == "wrong_model_kind"


def test_only_a_request_that_needs_it_loads_a_model(server):
    def state():
        return server.client.models.retrieve("late").status["value"]

    assert refusal(server, EMBED, model="late", input="a")[0] == 400
    assert server.request("GET", "/props?model=late&autoload=false")[0] == 400
    assert server.request("GET", "/slots?model=late") == (200, [])
    assert state() == "unloaded"
    assert '"model":"late"' in server.post(CHAT, model="late", stream=True, **HELLO)
    assert state() == "loaded"
    props = server.request("GET", "/props?model=late&autoload=false")[1]
    assert props["default_generation_settings"]["n_ctx"] == 128
    assert server.client.models.retrieve("org/rank").kind == "ranking"


def test_a_model_that_cannot_be_loaded_gives_the_cause_and_harms_no_other(server):
    status, error = refusal(server, CHAT, model="broken", **HELLO)
    assert (status, error["code"]) == (503, "model_load_failed") and "GGUF" in error["message"]
    assert server.client.models.retrieve("broken").status["failed"] is True
    assert server.request("GET", "/health")[0] == 200
    assert server.post(CHAT, model="chat", **HELLO)["choices"]
