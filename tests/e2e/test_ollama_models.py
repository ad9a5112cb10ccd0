"""Ollama's routes for listing models and for embeddings, on a server that has several models."""

import json
from datetime import UTC, datetime, timedelta

import ollama
import pytest
from tenants import bearer, write_tenants


@pytest.fixture(scope="module")
def box(start_module_server, make_tiny_model, tiny_model, tmp_path_factory):
    flag, path = write_tenants(
        tmp_path_factory.mktemp("box") / "ternd.yaml", staff={}, intern={"models": ["embed"]}
    )
    on_demand = {"path": str(tiny_model), "load": "on_demand", "context": 256}
    models = [
        {"name": "chat", "path": str(tiny_model), "context": 1024},
        {"name": "embed", "path": str(make_tiny_model("bert", "f16"))},
        {"name": "big:7b", **on_demand, "idle_unload": 600},
        {"name": "spare", **on_demand},
    ]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"models": models}))
    return start_module_server(flag, path, "-t", 1, key="key-staff")


def ollama_of(server, tenant="staff"):
    return ollama.Client(server.url, headers=bearer(tenant), trust_env=False)


def names(listing):
    return {model.model for model in listing.models}


def test_tags_and_show_describe_a_model_without_loading_it(box, tiny_model):
    client = ollama_of(box)
    listing = client.list()
    assert names(listing) == {"chat:latest", "embed:latest", "big:7b", "spare:latest"}
    [spare] = [model for model in listing.models if model.model == "spare:latest"]
    assert (spare.size, len(spare.digest)) == (tiny_model.stat().st_size, 64)
    assert spare.modified_at.timestamp() == int(tiny_model.stat().st_mtime)
    # Ollama gives these for the same file.
    details = {
        "format": "gguf",
        "family": "llama",
        "families": ["llama"],
        "parameter_size": "1.44M",
    }
    assert spare.details.model_dump() == details | {
        "parent_model": "",
        "quantization_level": "Q8_0",
    }

    shown = client.show("spare:latest")
    assert (shown.details, shown.capabilities) == (spare.details, ["completion", "tools"])
    expected = {"general.architecture": "llama", "general.parameter_count": 1443072}
    expected |= {"llama.block_count": 2, "llama.rope.freq_base": 10000, "llama.context_length": 256}
    assert {key: shown.modelinfo[key] for key in expected} == expected
    assert "<|im_start|>" in shown.template
    assert box.post("/api/show", name="embed")["capabilities"] == ["embedding"]
    assert str(tiny_model.parent) not in json.dumps(box.post("/api/show", model="spare"))
    assert "spare:latest" not in names(client.ps())


def test_an_empty_request_loads_a_model_unless_it_asks_to_unload_it(box):
    client = ollama_of(box)
    assert names(client.ps()) == {"chat:latest", "embed:latest"}
    assert client.generate("big:7b", keep_alive=0).done_reason == "unload"
    assert client.chat("big:7b", keep_alive="0s").done_reason == "unload"
    assert names(client.ps()) == {"chat:latest", "embed:latest"}
    [reply] = client.generate("big:7b", stream=True)
    assert (reply.model, reply.response, reply.done_reason) == ("big:7b", "", "load")
    assert client.chat("big:7b", keep_alive="10m").done_reason == "load"
    assert client.chat("big:7b", keep_alive=0).done_reason == "unload"
    running = {model.model: model for model in client.ps().models}
    assert (running["big:7b"].context_length, running["big:7b"].size_vram) == (256, 0)
    assert running["big:7b"].size > 0
    now = datetime.now(UTC)
    assert now < running["big:7b"].expires_at <= now + timedelta(seconds=600)
    assert running["chat:latest"].expires_at > now + timedelta(days=3650)


def test_a_tenant_sees_and_uses_only_its_models(box):
    client = ollama_of(box, "intern")
    assert names(client.list()) == names(client.ps()) == {"embed:latest"}
    for use in (client.show, client.chat, client.generate):
        with pytest.raises(ollama.ResponseError, match="embed") as raised:
            use("chat")
        assert raised.value.status_code == 404
    for route in ("tags", "ps", "version"):
        status, reply = box.request("GET", f"/api/{route}", headers={})
        assert status == 401 and "API key" in reply["error"]


def test_embed_gives_the_vectors_of_openais_route(box):
    client, texts = ollama_of(box), ["terns nest", "on the roof"]
    expected = box.post("/v1/embeddings", model="embed", input=texts)
    vectors = [each["embedding"] for each in expected["data"]]
    reply = client.embed("embed:latest", texts)
    assert (reply.model, reply.embeddings) == ("embed:latest", vectors)
    assert reply.prompt_eval_count == expected["usage"]["prompt_tokens"]
    assert client.embed("embed", texts[0]).embeddings == vectors[:1]
    assert client.embeddings("embed", texts[1]).embedding == vectors[1]
    [short] = client.embed("embed", texts[0], dimensions=8).embeddings
    assert len(short) == 8 and sum(value**2 for value in short) == pytest.approx(1)
    assert client.embed("embed", []).embeddings == client.embeddings("embed", "").embedding == []


def test_embed_truncates_unless_told_not_to(box):
    client = ollama_of(box)
    reply = client.embed("embed", "a " * 600)
    assert reply.prompt_eval_count == 512
    assert reply.embeddings == client.embed("embed", "a " * 510, truncate=False).embeddings
    with pytest.raises(ollama.ResponseError, match=r"512.*602|602.*512") as raised:
        client.embed("embed", "a " * 600, truncate=False)
    assert raised.value.status_code == 400


def test_a_model_of_the_wrong_kind_is_refused(box):
    client = ollama_of(box)
    for use in (lambda: client.embed("chat", "Hi"), lambda: client.generate("embed", "Hi")):
        with pytest.raises(ollama.ResponseError, match="embed") as raised:
            use()
        assert raised.value.status_code == 400


@pytest.mark.parametrize(
    ("method", "route"),
    [
        *[("POST", route) for route in ("pull", "push", "create", "copy", "blobs/sha256:00")],
        ("DELETE", "delete"),
    ],
)
def test_models_cannot_be_added_or_removed(box, method, route):
    status, reply = box.request(method, f"/api/{route}", {"model": "chat"})
    assert status == 501 and "administrator" in reply["error"]


def test_the_version_is_one_that_clients_accept(box):
    version = box.request("GET", "/api/version")[1]["version"]
    assert tuple(map(int, version.split("."))) >= (0, 13, 4)  # the least that Codex takes


def test_a_model_that_cannot_load_is_listed_and_gives_its_cause(start_server, tiny_model, tmp_path):
    (tmp_path / "good.gguf").symlink_to(tiny_model)
    (tmp_path / "bad.gguf").write_bytes(tiny_model.read_bytes()[:1000])
    client = ollama_of(start_server("--models-dir", tmp_path, "-t", 1))
    assert names(client.list()) == {"good:latest", "bad:latest"}
    assert client.show("bad").modelinfo == {}
    with pytest.raises(ollama.ResponseError, match="bad"):
        list(client.generate("bad", "Hi", stream=True))
    parts = list(client.generate("good", "Hi", stream=True, options={"num_predict": 2}))
    assert parts[-1].done and parts[-1].load_duration > 1
