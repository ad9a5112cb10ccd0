#!/usr/bin/env python3
"""Remakes the fixtures in tests/fixtures/embeddings.

    tests/tools/make_embedding_fixtures.py llama_cpp --build build --bin LLAMA_CPP_BIN
    tests/tools/make_embedding_fixtures.py transformers
    tests/tools/make_embedding_fixtures.py real_models [--models FOLDER]

The first has llama.cpp's results for tiny GGUF files, the second transformers' for tiny folders,
and the third sentence-transformers' for real models. The last two need those packages, which the
tests do not. Give them an environment of their own: they bring `tokenizers` 0.x, which this script
uses, and the tests pin 1.x.
"""

import argparse
import base64
import json
import math
import struct
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from llama_server import llama_server

TESTS = Path(__file__).resolve().parents[1]
sys.path.append(str(TESTS / "e2e"))

from tiny_embedders import EMBEDDERS, QUERY, RANKERS, TEXTS, write_tiny_embedder  # noqa: E402

Entries = Iterator[dict[str, Any]]

TINY_FILES = [
    ("bert", "F32", "plain"),
    ("bert", "F16", "first-token"),
    ("bert", "F32", "ranker"),
    ("qwen3", "F32", "embedder"),
    ("qwen3", "F32", "ranker"),
]

# From the model card of Qwen3-Reranker.
RERANKER_PROMPT = (
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and "
    'the Instruct provided. Note that the answer can only be "yes" or "no".<|im_end|>\n'
    "<|im_start|>user\n<Instruct>: Given a web search query, retrieve relevant passages that "
    "answer the query\n<Query>: {}\n<Document>: {}<|im_end|>\n"
    "<|im_start|>assistant\n<think>\n\n</think>\n\n"
)

REAL_EMBEDDERS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "intfloat/e5-small-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "ibm-granite/granite-embedding-30m-english",
]
REAL_RANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
# The last is longer than any of the models takes.
REAL_TEXTS = [
    "Hello, world!",
    "query: How much does a naïve café in Zürich charge for 2½ cups?",
    "Москва — столица России. 東京は日本の首都です。 def f(x):\n\treturn x**2 🙂",
    "The ferry leaves at dawn, and the harbour is quiet until it returns. " * 50,
]


def rounded(values: Sequence[float]) -> list[float]:
    return [float(f"{value:.5g}") for value in values]


def llama_cpp(arguments: argparse.Namespace, scratch: Path) -> Entries:
    for architecture, kind, variant in TINY_FILES:
        model = scratch / "model.gguf"
        writer = arguments.build / "tests" / "write_tiny_model"
        subprocess.run([writer, architecture, kind, model, variant], check=True)
        ranks = variant.startswith("ranker")
        with llama_server(arguments.bin, model, "--reranking" if ranks else "--embeddings") as peer:
            if not ranks:
                end = "<|endoftext|>" if architecture == "qwen3" else ""
                body = {"input": [text + end for text in TEXTS], "embd_normalize": -1}
                results = [row["embedding"] for row in peer.request("/v1/embeddings", body)["data"]]
            elif architecture == "bert":
                # llama.cpp's own pair depends on keys that its converter adds, so it gets ids.
                pairs = [f"[CLS]{QUERY}[SEP]{text}[SEP]" for text in TEXTS]
                ids = [peer.request("/tokenize", {"content": pair})["tokens"] for pair in pairs]
                rows = peer.request("/embedding", {"input": ids, "embd_normalize": -1})
                results = [row["embedding"][0][:1] for row in rows]
            else:
                rows = peer.request("/v1/rerank", {"query": QUERY, "documents": TEXTS})["results"]
                shares = [row["relevance_score"] for row in sorted(rows, key=lambda r: r["index"])]
                results = [[math.log(share / (1 - share))] for share in shares]
        yield {
            "architecture": architecture,
            "type": kind,
            "variant": variant,
            "crc32": zlib.crc32(model.read_bytes()),
            "query": QUERY,
            "texts": TEXTS,
            "results": [rounded(result) for result in results],
        }


def tiny_folder_result(folder: Path, text: str) -> Sequence[float]:
    import torch
    import transformers as hf
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def run(loader: Any, *texts: str) -> Any:
        model = loader.from_pretrained(folder, dtype=torch.float32)
        return model(torch.tensor([tokenizer.encode(*texts).ids]))

    prompt = RERANKER_PROMPT.format(QUERY, text)
    if folder.name == "roberta-first-token":
        result = run(hf.AutoModel, text).last_hidden_state[0, 0]
    elif folder.name == "Qwen3-Embedding-tiny":
        result = run(hf.AutoModel, text + "<|endoftext|>").last_hidden_state[0, -1]
    elif folder.name == "xlm-roberta-ranker":
        result = run(hf.AutoModelForSequenceClassification, QUERY, text).logits[0]
    elif folder.name.endswith("seq-cls"):
        result = run(hf.AutoModelForSequenceClassification, prompt).logits[0]
    else:
        logits = run(hf.AutoModelForCausalLM, prompt).logits[0, -1:]
        result = logits[:, tokenizer.token_to_id("yes")] - logits[:, tokenizer.token_to_id("no")]
    return rounded(result.tolist())


def transformers(_: argparse.Namespace, scratch: Path) -> Entries:
    for name in EMBEDDERS + RANKERS:
        folder = write_tiny_embedder(scratch, name)
        yield {"name": name, "results": [tiny_folder_result(folder, text) for text in TEXTS]}


def real_models(arguments: argparse.Namespace, _: Path) -> Entries:
    import torch
    from sentence_transformers import CrossEncoder, SentenceTransformer

    def source(name: str) -> str:
        return str(arguments.models / name.split("/")[1]) if arguments.models else name

    in_floats = {"dtype": torch.float32}
    for name in REAL_EMBEDDERS:
        model = SentenceTransformer(source(name), device="cpu", model_kwargs=in_floats)
        vectors = model.encode(REAL_TEXTS, normalize_embeddings=True).tolist()
        halves = [struct.pack(f"<{len(vector)}e", *vector) for vector in vectors]
        yield {
            "name": name,
            "context": model.max_seq_length,
            "texts": REAL_TEXTS,
            "f16_vectors": [base64.b64encode(vector).decode() for vector in halves],
        }
    ranker = CrossEncoder(source(REAL_RANKER), device="cpu", model_kwargs=in_floats)
    query = "When does the ferry leave?"
    logits = ranker.predict(
        [(query, text) for text in REAL_TEXTS], activation_fn=torch.nn.Identity()
    )
    yield {"name": REAL_RANKER, "query": query, "texts": REAL_TEXTS, "logits": rounded(logits)}


def main() -> None:
    makers = {maker.__name__: maker for maker in (llama_cpp, transformers, real_models)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("fixture", choices=makers)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--bin", type=Path, default=Path("build/llama.cpp/bin"))
    parser.add_argument("--models", type=Path, help="has the models' folders; else the hub is used")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        entries = list(makers[arguments.fixture](arguments, Path(scratch)))
    lines = [json.dumps(entry, ensure_ascii=False, separators=(",", ":")) for entry in entries]
    path = TESTS / "fixtures" / "embeddings" / f"{arguments.fixture}.json"
    path.write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
