"""A real model from the hub to the official client, and beside transformers and llama.cpp."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

import pytest
from harness import REPOSITORY
from llama_server import llama_server
from real_models import SMALL_MODEL

# From transformers in F32; tests/tools/make_real_model_fixture.py remakes it.
RECORDS = json.loads((REPOSITORY / "tests/fixtures/parity/smollm2_135m.json").read_text())

# On the mean error of the likeliest tokens' log-probabilities.
BOUNDS = {"F16": 0.01, "Q8_0": 0.12}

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


@pytest.fixture(params=BOUNDS)
def converted(request, pull_model):
    """The model in each type that `convert` writes, and that type's bound."""
    return pull_model(f"{SMALL_MODEL}:{request.param}"), BOUNDS[request.param]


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


def mean_error(likeliest):
    """`likeliest(record)` gives, for each position of the reply, log-probabilities by text."""
    errors = [
        # A token that is missing is at most as likely as the last one that is there.
        abs(actual.get(text, min(actual.values())) - logprob)
        for record in RECORDS
        for actual, expected in zip(likeliest(record), record["likeliest"], strict=True)
        for _, text, logprob in expected
    ]
    print(f"mean error {mean(errors):.4f} over {len(errors)} log-probabilities")
    return mean(errors)


def test_logprobs_agree_with_transformers(start_server, converted):
    model, bound = converted
    server = start_server("-m", model)

    def likeliest(record):
        tokens = record["prompt"] + record["reply"]
        reply = server.post("/v1/completions", prompt=tokens, echo=True, max_tokens=0, logprobs=20)
        return reply["choices"][0]["logprobs"]["top_logprobs"][len(record["prompt"]) :]

    assert mean_error(likeliest) <= bound


@pytest.mark.full
@pytest.mark.skipif(
    "LLAMA_CPP_BIN" not in os.environ, reason="$LLAMA_CPP_BIN does not name llama.cpp's bin folder"
)
def test_llama_cpp_runs_the_converted_file(converted):
    model, bound = converted
    with llama_server(Path(os.environ["LLAMA_CPP_BIN"]), model) as server:

        def likeliest(record):
            text = server.request("/apply-template", {"messages": record["messages"]})["prompt"]
            assert server.request("/tokenize", {"content": text})["tokens"] == record["prompt"]
            for position, expected in enumerate(record["likeliest"]):
                texts = {token: text for token, text, _ in expected}
                top = server.likeliest(record["prompt"] + record["reply"][:position], 20)
                yield {texts.get(token, token): logprob for token, logprob in top}

        assert mean_error(likeliest) <= bound


@pytest.mark.full
def test_the_default_model_answers(start_server, pull_model):
    server = start_server("-m", pull_model("HuggingFaceTB/SmolLM2-1.7B-Instruct"))
    question = "What is the capital of Australia?"
    answer = ask(server, question).choices[0].message.content
    assert "Canberra" in answer
    assert ask_streamed(server, question) == answer
