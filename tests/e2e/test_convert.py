"""`ternd convert`, and what the models that it writes compute."""

import json
from statistics import mean

import pytest
from commands import refuse, succeed
from harness import REPOSITORY
from tiny_folder import VARIANTS, write_tiny_folder

# tests/tools/make_convert_fixture.py remakes it.
EXPECTED = json.loads((REPOSITORY / "tests/fixtures/convert/transformers.json").read_text())

# On the mean error of the prompt's log-probabilities.
BOUNDS = {"f16": 0.005, "q8_0": 0.06}


@pytest.mark.parametrize(
    ("variant", "weight_type"), [*((variant, "f16") for variant in VARIANTS), ("llama3", "q8_0")]
)
def test_the_model_computes_what_transformers_does(start_server, tmp_path, variant, weight_type):
    write_tiny_folder(tmp_path, variant)
    succeed("convert", tmp_path, "--type", weight_type, "-o", tmp_path / "model.gguf")

    server = start_server("-m", tmp_path / "model.gguf", "-t", 1)
    reply = server.post(
        "/v1/completions", prompt=EXPECTED["prompt"], max_tokens=0, echo=True, logprobs=1
    )
    logprobs = reply["choices"][0]["logprobs"]["token_logprobs"][1:]
    errors = [abs(ours - theirs) for ours, theirs in zip(logprobs, EXPECTED[variant], strict=True)]
    assert mean(errors) < BOUNDS[weight_type]


def test_a_damaged_folder_gets_one_line_and_leaves_the_old_file(tmp_path):
    write_tiny_folder(tmp_path, "qwen2")
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1])
    (tmp_path / "model.gguf").write_text("old")
    before = set(tmp_path.iterdir())

    line = refuse("convert", tmp_path, "-o", tmp_path / "model.gguf")
    assert "model.safetensors" in line and "truncated" in line
    assert set(tmp_path.iterdir()) == before
    assert (tmp_path / "model.gguf").read_text() == "old"


def test_an_unknown_type_is_refused(tmp_path):
    line = refuse("convert", tmp_path, "--type", "q4_k_m", "-o", tmp_path / "model.gguf")
    assert "--type: expected f16 or q8_0" in line
