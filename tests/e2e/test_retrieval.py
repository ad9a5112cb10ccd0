"""One server with a real chat model, embedder and ranker, as retrieval tools use it."""

import json
import os
from pathlib import Path

import numpy as np
import ollama
import pytest
from harness import Server
from isolation import run_isolated, run_program

pytestmark = pytest.mark.full

KEY = "key-of-this-test"
SCRIPT = Path(__file__).with_name("answer_from_documents.py")
QUESTION = "Who keeps the lighthouse on Skerry Island?"
SOURCE = "The keeper of the lighthouse on Skerry Island is Marta Olsen."
RELATED = [
    "The lighthouse on Skerry Island was painted red in 1987.",
    "A ferry sails to Skerry Island every Tuesday.",
]
UNRELATED = [
    "Sourdough bread needs flour, water and salt.",
    "The compiler warns about unused variables.",
    "Invoices are paid within thirty days.",
]


@pytest.fixture(scope="module")
def flags(pull_model, real_model, tmp_path_factory):
    models = {
        "chat": real_model,
        "embed": pull_model("sentence-transformers/all-MiniLM-L6-v2:F16"),
        "rank": pull_model("cross-encoder/ms-marco-MiniLM-L6-v2:F16"),
    }
    settings = {"models": [{"name": name, "path": str(path)} for name, path in models.items()]}
    path = tmp_path_factory.mktemp("retrieval") / "ternd.yaml"
    path.write_text(json.dumps(settings))
    return ["--config", path, "--api-key", KEY, "-n", 48]


def ask_llamaindex(python, dialect, flags, folder):
    server = Server(flags, folder / "log", key=KEY)
    try:
        command = [python, SCRIPT, dialect, server.url, KEY, folder / "documents", QUESTION]
        return json.loads(run_program(command, folder, {}, folder))
    finally:
        server.stop()


@pytest.mark.skipif("CLIENTS" not in os.environ, reason="$CLIENTS does not have LlamaIndex")
@pytest.mark.parametrize("dialect", ["openai", "ollama"])
def test_llamaindex_answers_from_the_documents(flags, dialect, tmp_path):
    (tmp_path / "documents").mkdir()
    for number, text in enumerate([*UNRELATED, *RELATED, SOURCE]):
        (tmp_path / f"documents/{number}.txt").write_text(text)
    python = Path(os.environ["CLIENTS"]) / "bin/python"
    report = run_isolated(ask_llamaindex, python, dialect, flags, tmp_path)
    assert set(report["found"]) == {SOURCE, *RELATED}
    assert report["ranked"] == [SOURCE]
    assert "Marta Olsen" in report["answer"]


def test_the_official_clients_list_chat_and_embed(start_server, flags):
    server = start_server(*flags, key=KEY)
    client = ollama.Client(server.url, headers={"Authorization": f"Bearer {KEY}"}, trust_env=False)
    names = {"chat", "embed", "rank"}
    assert {model.id for model in server.client.models.list()} == names
    assert {model.model.removesuffix(":latest") for model in client.list().models} == names

    messages = [{"role": "user", "content": "What is the capital of France?"}]
    reply = server.client.chat.completions.create(model="chat", messages=messages, temperature=0)
    text = reply.choices[0].message.content
    assert "Paris" in text
    assert client.chat("chat", messages, options={"temperature": 0}).message.content == text

    texts = [QUESTION, SOURCE, *UNRELATED]
    data = server.client.embeddings.create(model="embed", input=texts).data
    vectors = np.float32([each.embedding for each in data])
    assert np.array_equal(np.float32(client.embed("embed", texts).embeddings), vectors)
    source, *unrelated = vectors[1:] @ vectors[0]
    assert source > 0.6 and max(unrelated) < 0.2
