"""Embedders and rankers from their checkpoints to their results, against other programs'.

tests/tools/make_embedding_fixtures.py remakes the fixtures.
"""

import base64
import contextlib
import json
import math

import numpy as np
import pytest
from commands import refuse, succeed
from harness import REPOSITORY
from mock_hub import MockHub
from tiny_embedders import EMBEDDERS, QUERY, RANKERS, TEXTS, write_tiny_embedder


def read_fixture(name):
    entries = json.loads((REPOSITORY / f"tests/fixtures/embeddings/{name}.json").read_text())
    return {entry["name"]: entry for entry in entries}


TINY = read_fixture("transformers")
REAL = read_fixture("real_models")
REAL_RANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"


def embed(server, texts, **fields):
    rows = server.post("/v1/embeddings", input=texts, **fields)["data"]
    return np.array([row["embedding"] for row in rows])


def logits(server, query, documents, **fields):
    rows = server.post("/v1/rerank", query=query, documents=documents, **fields)["results"]
    shares = [row["relevance_score"] for row in sorted(rows, key=lambda row: row["index"])]
    return [math.log(share / (1 - share)) for share in shares]


def unit(vectors):
    vectors = np.array(vectors, dtype=float)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.fixture
def hub(tmp_path):
    with contextlib.closing(MockHub(tmp_path / "cache")) as hub:
        yield hub


def publish(hub, folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    hub.repositories[f"Owner/{folder.name}"] = {
        str(path.relative_to(folder)): path.read_bytes() for path in files
    }
    return f"Owner/{folder.name}:F16"


def patch(path, **members):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | members))


@pytest.mark.parametrize("name", EMBEDDERS + RANKERS)
def test_a_pulled_checkpoint_agrees_with_transformers(start_server, hub, tmp_path, name):
    repository = publish(hub, write_tiny_embedder(tmp_path, name))
    server = start_server("-hf", repository, "-t", 1, env=hub.env)
    expected = TINY[name]["results"]
    if name in RANKERS:
        assert logits(server, QUERY, TEXTS) == pytest.approx([x for (x,) in expected], abs=0.004)
    else:
        assert embed(server, TEXTS) == pytest.approx(unit(expected), abs=0.0005)


def test_inspect_describes_an_encoder(tmp_path):
    folder = write_tiny_embedder(tmp_path, "roberta-first-token")
    succeed("convert", folder, "-o", tmp_path / "model.gguf")
    text = succeed("inspect", tmp_path / "model.gguf")
    assert "bert, 2 layers, embeddings of 128 dimensions from the first token" in text
    assert "An input has at most 128 tokens" in text
    report = json.loads(succeed("inspect", tmp_path / "model.gguf", "--json"))
    assert (report["model"]["kind"], report["model"]["vector_size"]) == ("embedding", 128)
    assert (report["memory"]["cache_bytes"], report["problem"]) == (0, None)


def test_a_renamed_reranker_is_known_by_its_card(tmp_path):
    folder = write_tiny_embedder(tmp_path, "Qwen3-Reranker-tiny").rename(tmp_path / "model")
    for card, kind in (
        ("Unlike Qwen3-Reranker, it chats.", "chat"),
        ("# Qwen3-Reranker", "ranking"),
    ):
        (folder / "README.md").write_text(card)
        succeed("convert", folder, "-o", tmp_path / "model.gguf")
        assert (
            json.loads(succeed("inspect", tmp_path / "model.gguf", "--json"))["model"]["kind"]
            == kind
        )


@pytest.mark.parametrize(
    ("name", "file", "members", "message"),
    [
        (EMBEDDERS[0], "config.json", {"hidden_act": "relu"}, "only gelu"),
        (EMBEDDERS[0], "config.json", {"position_embedding_type": "relative_key"}, "only absolute"),
        (EMBEDDERS[0], "config.json", {"is_decoder": True}, "is_decoder is true"),
        (EMBEDDERS[0], "1_Pooling/config.json", {"pooling_mode": "max"}, "the pooling is 'max'"),
        (
            EMBEDDERS[0],
            "1_Pooling/config.json",
            {"pooling_mode_max_tokens": True},
            "and max_tokens",
        ),
        (EMBEDDERS[0], "sentence_bert_config.json", {"do_lower_case": True}, "do_lower_case"),
        (EMBEDDERS[1], "1_Pooling/config.json", {"pooling_mode": "mean"}, "at its last token"),
        (RANKERS[0], "config.json", {"id2label": {"0": "a", "1": "b", "2": "c"}}, "with 3 labels"),
    ],
)
def test_convert_refuses_what_would_give_other_results(tmp_path, name, file, members, message):
    folder = write_tiny_embedder(tmp_path, name)
    patch(folder / file, **members)
    assert message in refuse("convert", folder, "-o", tmp_path / "model.gguf")


def test_an_unknown_module_is_refused_before_the_weights_are_fetched(hub, tmp_path):
    folder = write_tiny_embedder(tmp_path, EMBEDDERS[0])
    modules = json.loads((folder / "modules.json").read_text())
    modules.append({"type": "sentence_transformers.models.Dense", "path": "3_Dense"})
    (folder / "modules.json").write_text(json.dumps(modules))
    assert "models.Dense" in refuse("pull", publish(hub, folder), env=hub.env)
    assert not [seen for seen in hub.downloads() if seen.path.endswith(".safetensors")]


@pytest.mark.parametrize("command", ["bench", "run", "selftest"])
def test_commands_that_generate_refuse_an_embedder(make_tiny_model, command):
    message = refuse(command, "-m", make_tiny_model("bert", "f16"), stdin="Hello")
    assert "needs a model that generates text" in message


@pytest.mark.full
@pytest.mark.parametrize(("kind", "least"), [("F16", 0.99999), ("Q8_0", 0.998)])
@pytest.mark.parametrize("name", [name for name in REAL if name != REAL_RANKER])
def test_real_embedders_agree_with_sentence_transformers(
    start_server, pull_model, name, kind, least
):
    entry = REAL[name]
    server = start_server("-m", pull_model(f"{name}:{kind}"), "-c", entry["context"])
    expected = unit([np.frombuffer(base64.b64decode(row), "<f2") for row in entry["f16_vectors"]])
    cosines = (embed(server, entry["texts"], truncate=True) * expected).sum(axis=1)
    assert cosines.min() >= least


@pytest.mark.full
@pytest.mark.parametrize(("kind", "bound"), [("F16", 0.01), ("Q8_0", 0.15)])
def test_the_real_ranker_agrees_with_its_card_and_library(start_server, pull_model, kind, bound):
    server = start_server("-m", pull_model(f"{REAL_RANKER}:{kind}"))
    passages = [
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square "
        "kilometers.",
        "Berlin is well known for its museums.",
    ]
    found = logits(server, "How many people live in Berlin?", passages)
    assert found == pytest.approx([8.607138, -4.320078], abs=bound)
    entry = REAL[REAL_RANKER]
    found = logits(server, entry["query"], entry["texts"], truncate=True)
    assert found == pytest.approx(entry["logits"], abs=bound)
