"""The tiny model has Qwen's pre-tokenizer, so it reads text in Unicode's composed form."""

import random
import sys
import unicodedata


def as_the_model_reads(server, text):
    tokens = server.post("/tokenize", content=text)["tokens"]
    return server.post("/detokenize", tokens=tokens)["content"]


def test_text_is_composed_as_python_composes_it(server):
    assert as_the_model_reads(server, "cafe\u0301") == "caf\u00e9"
    # Unicode never changes the normal form of a character that it has assigned.
    old = unicodedata.ucd_3_2_0
    assigned = [c for c in map(chr, range(sys.maxunicode)) if old.category(c)[0] != "C"]
    changing = [
        c for c in assigned if unicodedata.normalize("NFD", c) != c and not "가" < c <= "힣"
    ]
    parts = sorted(set(unicodedata.normalize("NFD", "".join(changing) + "한국어")))
    marks = [c for c in assigned if unicodedata.combining(c)]
    draw = random.Random(1).choice
    texts = [" ".join(changing), unicodedata.normalize("NFD", " ".join(changing)), "가\u11a7\u11a8"]
    texts.append("".join(draw(draw([changing, parts, marks, "aeo"])) for _ in range(10_000)))
    for text in texts:
        assert as_the_model_reads(server, text) == unicodedata.normalize("NFC", text)
