"""Conversations on a model with recurrent layers, whose state is valid at only one position."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import shared_template

PAGE = 64

# It opens the turn to come with a thought that past turns lack.
REWRITING_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n1 2 3 4 5 6 7\n{% endif %}"
)


@pytest.fixture(scope="module")
def hybrid_model(make_tiny_model):
    return make_tiny_model("qwen35", "q8_0")


@pytest.fixture(scope="module", params=["own", "qwen3.6"])
def server(request, start_module_server, hybrid_model, tmp_path_factory):
    if request.param == "own":
        template = tmp_path_factory.mktemp("template") / "rewriting.jinja"
        template.write_text(REWRITING_TEMPLATE)
    else:
        template = shared_template(request.param)
    return start_module_server("-m", hybrid_model, "--chat-template-file", template, "-t", 1)


def message(role, content):
    return {"role": role, "content": content}


def digits(count):
    """Each is one token."""
    return ("3141592653" * count)[:count]


def chat(server, messages, **fields):
    fields = {"max_tokens": 4, "temperature": 0, "logprobs": True, "ignore_eos": True} | fields
    return server.post("/v1/chat/completions", messages=messages, **fields)


def cached(reply):
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def assert_cold_is_the_same(server, messages, warm):
    cold = chat(server, messages, cache_prompt=False)
    assert cached(cold) == 0
    assert cold["choices"] == warm["choices"]


@pytest.mark.parametrize("past_boundary", [-1, 0, 1, 2, 4, 6, 7, 8, 9, 10, 16, 23, 24, 25, 40])
def test_a_second_turn_recomputes_little_of_the_first(server, past_boundary):
    length, salt = 2 * PAGE + past_boundary, f"turns {past_boundary}"
    overhead = chat(server, [message("user", "0")])["usage"]["prompt_tokens"] - 1
    messages = [message("user", digits(length - overhead))]
    first = chat(server, messages, cache_salt=salt)
    assert first["usage"]["prompt_tokens"] == length

    messages += [message("assistant", "Yes."), message("user", "Why?")]
    second = chat(server, messages, cache_salt=salt)
    assert length - cached(second) <= 96
    assert_cold_is_the_same(server, messages, second)


def test_the_second_request_with_a_system_prompt_reuses_it(server):
    system = message("system", digits(400))
    chat(server, [system, message("user", "First: " + digits(200))])
    messages = [system, message("user", "Second")]
    second = chat(server, messages)
    assert cached(second) >= 400 - 128
    assert_cold_is_the_same(server, messages, second)


def test_the_documented_command_line_serves_four_streams(start_server, hybrid_model, tmp_path):
    model = shutil.copy(hybrid_model, tmp_path / "Ternary-Bonsai-2-27B-PQ2_0.gguf")
    flags = "-ngl 99 -fa on -c 32768 --temp 1.0 --top-p 0.95 --top-k 20"
    server = start_server("-m", model, *flags.split())
    for line in ("recurrent, ", "context: 32768 tokens", "recurrent state: ", "top-k 20"):
        assert line in server.log()

    def ask(seed):
        messages = [message("user", digits(30 * seed))]
        return chat(server, messages, temperature=None, seed=seed, max_tokens=16)["choices"]

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(ask, range(1, 5)))
    assert together == [ask(seed) for seed in range(1, 5)]
