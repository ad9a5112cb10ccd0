"""A real model from the hub to the official client, and beside transformers and llama.cpp."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

import pytest
from harness import REPOSITORY
from llama_server import llama_server
from make_real_model_q8_0_fixture import llama_cpp_logprobs
from real_models import SMALL_MODEL

# From transformers in F32; tests/tools/make_real_model_fixture.py remakes it.
FIXTURES = REPOSITORY / "tests/fixtures/parity"
RECORDS = json.loads((FIXTURES / "smollm2_135m.json").read_text())
EXACT = [logprob for record in RECORDS for top in record["likeliest"] for _, _, logprob in top]

# The same from llama.cpp on our Q8_0 file; tests/tools/make_real_model_q8_0_fixture.py remakes it.
LLAMA_CPP_Q8_0 = json.loads((FIXTURES / "smollm2_135m_q8_0.json").read_text())

# Kernel sets round differently, so a fact must not hang on a near tie between two tokens.
FACTS = {
    "What is the capital of France?": "Paris",
    "Write a Python function that adds two numbers.": "def ",
    "Which planet is the largest in the solar system?": "Jupiter",
}


def ask(server, question, max_tokens=40, **options):
    return server.client.chat.completions.create(
        model="any",
        messages=[{"role": "user", "content": question}],
        temperature=0,
        max_tokens=max_tokens,
        **options,
    )


def ask_streamed(server, question):
    chunks = ask(server, question, stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


def test_it_answers_sensibly_and_the_same_when_streaming_to_several_clients(smol):
    answers = [ask(smol, question).choices[0].message.content for question in FACTS]
    for answer, fact in zip(answers, FACTS.values(), strict=True):
        assert fact in answer
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda question: ask_streamed(smol, question), FACTS)) == answers


def test_it_ends_its_turn(smol):
    choice = ask(smol, "Hello!", max_tokens=300).choices[0]
    assert choice.finish_reason == "stop"
    assert "<|" not in choice.message.content


def test_chats_become_the_tokens_that_transformers_makes(smol):
    for record in RECORDS:
        text = smol.post("/apply-template", messages=record["messages"])["prompt"]
        assert smol.post("/tokenize", content=text)["tokens"] == record["prompt"]


def distance(ours, theirs):
    found = mean(abs(a - b) for a, b in zip(ours, theirs, strict=True))
    print(f"mean distance {found:.4f} over {len(ours)} log-probabilities")
    return found


def logprobs_of(server):
    """For the tokens of EXACT."""
    found = []
    for record in RECORDS:
        tokens = record["prompt"] + record["reply"]
        reply = server.post("/v1/completions", prompt=tokens, echo=True, max_tokens=0, logprobs=20)
        tops = reply["choices"][0]["logprobs"]["top_logprobs"][len(record["prompt"]) :]
        for top, expected in zip(tops, record["likeliest"], strict=True):
            # A token that is missing is at most as likely as the last one that is there.
            found += [top.get(text, min(top.values())) for _, text, _ in expected]
    return found


def test_f16_logprobs_agree_with_transformers(start_server, pull_model):
    server = start_server("-m", pull_model(f"{SMALL_MODEL}:F16"))
    assert distance(logprobs_of(server), EXACT) <= 0.003


def test_q8_0_loses_what_llama_cpp_does(smol):
    """Rounding the activations differently moves either loss by about a tenth."""
    assert distance(logprobs_of(smol), EXACT) <= 1.15 * distance(LLAMA_CPP_Q8_0, EXACT)


@pytest.mark.full
@pytest.mark.skipif(
    "LLAMA_CPP_BIN" not in os.environ, reason="$LLAMA_CPP_BIN does not name llama.cpp's bin folder"
)
@pytest.mark.parametrize(("kind", "bound"), [("F16", 0.01), ("Q8_0", 0.12)])
def test_llama_cpp_runs_the_converted_file(pull_model, kind, bound):
    found = []
    with llama_server(
        Path(os.environ["LLAMA_CPP_BIN"]), pull_model(f"{SMALL_MODEL}:{kind}")
    ) as server:
        for record in RECORDS:
            text = server.request("/apply-template", {"messages": record["messages"]})["prompt"]
            assert server.request("/tokenize", {"content": text})["tokens"] == record["prompt"]
            found += llama_cpp_logprobs(server, record)
    assert distance(found, EXACT) <= bound


@pytest.mark.full
def test_the_default_model_answers(start_server, pull_model):
    server = start_server("-m", pull_model("HuggingFaceTB/SmolLM2-1.7B-Instruct"))
    question = "What is the capital of Australia?"
    answer = ask(server, question).choices[0].message.content
    assert "Canberra" in answer
    assert ask_streamed(server, question) == answer
