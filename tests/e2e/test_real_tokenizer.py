"""The converted vocabulary of a real model, beside that model's own tokenizer."""

import json

import pytest
from harness import REPOSITORY

# tests/tools/make_tokenizer_fixture.py remakes it.
RECORDS = json.loads((REPOSITORY / "tests/fixtures/tokenizer/smollm2.json").read_text())


@pytest.mark.parametrize("record", RECORDS, ids=range(len(RECORDS)))
def test_ids_are_those_of_the_models_own_tokenizer(smol, record):
    assert smol.post("/tokenize", content=record["text"])["tokens"] == record["ids"]
