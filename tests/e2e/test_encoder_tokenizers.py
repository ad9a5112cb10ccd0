"""Real encoders' vocabularies, converted and served, beside Hugging Face's `tokenizers`."""

import json
import os
import random
import struct
import subprocess
import unicodedata
import urllib.request
from math import prod

import pytest
from harness import REPOSITORY
from tiny_folder import CONFIG, VARIANTS, WIDTH, tensor_shapes
from tokenizers import Tokenizer

pytestmark = pytest.mark.full

MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-cased",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "FacebookAI/roberta-base",
]


def download_tokenizer(model):
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
    try:
        with urllib.request.urlopen(f"{hub}/{model}/resolve/main/tokenizer.json") as reply:
            return reply.read()
    except OSError as error:
        pytest.skip(f"the hub does not serve {model}: {error}")


def write_empty_model(folder, vocabulary):
    """Only the tokenizer is under test, so a tiny decoder of zeros carries it."""
    config = CONFIG | VARIANTS["llama-tied"] | {"vocab_size": vocabulary}
    shapes = tensor_shapes(config) | {"model.embed_tokens.weight": [vocabulary, WIDTH]}
    header, end = {}, 0
    for name, shape in shapes.items():
        offsets = [end, end := end + 2 * prod(shape)]
        header[name] = {"dtype": "F16", "shape": shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + bytes(end))
    (folder / "config.json").write_text(json.dumps(config))


def texts():
    fixture = json.loads((REPOSITORY / "tests/fixtures/tokenizer/smollm2.json").read_text())
    awkward = [record["text"] for record in fixture]
    yield from awkward
    yield from (unicodedata.normalize("NFD", text) for text in awkward)
    yield "Ｈello  wörld, İSTANBUL ΟΔΟΣ ﬁn ㍿ ﷺ ▁x Ｈ\u0301 ｶﾞ [SEP] </s> <s>a " + "a" * 101
    yield (REPOSITORY / "docs/architecture.md").read_text()

    # The libraries know different versions of Unicode, so these are characters that have not
    # changed since 3.2: each in turn, and then in random company.
    old = unicodedata.ucd_3_2_0
    settled = [
        character
        for character in map(chr, range(0x21000))
        if old.category(character) not in ("Cn", "Cs", "Co")
        and old.category(character) == unicodedata.category(character)
    ]
    rare = [character for character in settled if old.category(character) != "Lo"]
    for start in range(0, len(rare), 500):
        yield " ".join(f"a{character}b" for character in rare[start : start + 500])
    generator = random.Random(0)
    pools = [settled, rare, rare[:700], "etaoin shr \n"]
    for _ in range(100):
        yield "".join(generator.choice(generator.choice(pools)) for _ in range(200))


@pytest.mark.parametrize("model", MODELS)
def test_ids_are_those_of_hugging_faces_library(ternd, start_server, tmp_path, model):
    (tmp_path / "tokenizer.json").write_bytes(download_tokenizer(model))
    reference = Tokenizer.from_file(str(tmp_path / "tokenizer.json")).compile()
    write_empty_model(tmp_path, reference.get_vocab_size())
    subprocess.run([ternd, "convert", tmp_path, "-o", tmp_path / "model.gguf"], check=True)
    server = start_server("-m", tmp_path / "model.gguf")
    for text in texts():
        expected = reference.encode(text, padding=None, truncation=None).ids
        ids = server.post("/tokenize", content=text, add_special=True)["tokens"]
        assert ids == list(expected), text
