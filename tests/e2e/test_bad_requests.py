"""A client's mistake gets a 4xx in OpenAI's form that names the field."""

import copy

import openai
import pytest

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
VALID = {
    CHAT: {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1},
    TEXT: {"prompt": "Hello", "max_tokens": 1},
}

BAD_ON_BOTH = {
    "model": [7],
    "temperature": [-1, 1e30, "hot", True],
    "top_p": [-0.1, 1.1],
    "top_k": [-2, 1.5],
    "min_p": [2],
    "repeat_penalty": [0],
    "repetition_penalty": [-1],
    "presence_penalty": [2.5],
    "frequency_penalty": [[]],
    "seed": [0.5, 2**64, "1"],
    "n": [0, 129, 2**63, 1.5],
    "best_of": [2],
    "max_tokens": [-2, 1.5, "9"],
    "max_completion_tokens": [-2],
    "stop": [7, [7], [None], {}, ["a"] * 65, "a" * 1025],
    "logit_bias": [7, {"512": 1}, {"-1": 1}, {"x": 1}, {"1": 101}, {"1": "a"}, [[1]], [7]],
    "stream": ["yes"],
    "stream_options": [True],
    "ignore_eos": [1],
    "cache_prompt": ["no"],
    "cache_salt": [7, "a" * 1025],
    "response_format": [{"type": "json_schema"}, {"type": "x"}, "json"],
    "grammar": [7, "root ::= ("],
}
BAD_ON = {
    CHAT: {
        "messages": [None, [], "Hello", {}],
        "max_tokens": [0],
        "logprobs": [3],
        "top_logprobs": [21, -1, 3],
        "tools": [{}],
        "tool_choice": ["required", {"type": "function", "function": {"name": "f"}}, "x", 7],
        "parallel_tool_calls": ["no"],
        "thinking_budget_tokens": [-2, "9"],
        "functions": [[{"name": "f"}]],
        "chat_template_kwargs": [[]],
    },
    TEXT: {
        "prompt": [None, "", [], 7, {}, [512], [-1], [2**40], [1.5], [1, "a"], ["a"] * 1025],
        "logprobs": [21, -1, True],
        "echo": [1],
        "suffix": ["end"],
    },
}


def message(**fields):
    return {"messages": [{"role": "user"} | fields]}


CASES = [
    (path, {field: value}, field)
    for path in VALID
    for table in (BAD_ON_BOTH, BAD_ON[path])
    for field, values in table.items()
    for value in values
] + [
    (CHAT, {"messages": [7]}, "messages[0]"),
    (CHAT, {"messages": [None]}, "messages[0].role"),
    (CHAT, message(role="robot"), "messages[0].role"),
    (CHAT, message(), "messages[0].content"),
    (CHAT, message(content=7), "messages[0].content"),
    (CHAT, message(content=[{"type": "text"}]), "messages[0].content[0].text"),
    (CHAT, message(content=[{"type": "image_url"}]), "messages[0].content[0]"),
    (CHAT, message(role="assistant", tool_calls=[{}]), "messages[0].tool_calls[0].function.name"),
    (CHAT, {"tools": [{"type": "function"}]}, "tools[0].function.name"),
    (CHAT, {"stream_options": {"include_usage": 1}}, "stream_options.include_usage"),
    (TEXT, {"prompt": ["a", ""]}, "prompt[1]"),
    (TEXT, {"prompt": [[1], [512]]}, "prompt[1]"),
    ("/tokenize", {}, "content"),
    ("/tokenize", {"content": "a", "add_special": 1}, "add_special"),
    ("/detokenize", {"tokens": [512]}, "tokens"),
    ("/detokenize", {"tokens": "a"}, "tokens"),
    ("/apply-template", {}, "messages"),
]


def refusal(server, path, body):
    status, reply = server.request("POST", path, body)
    assert status == 400, reply
    error = reply["error"]
    assert error["type"] == "invalid_request_error"
    assert isinstance(error["code"], str)
    return error


@pytest.mark.parametrize(("path", "fields", "param"), CASES, ids=lambda value: str(value)[:40])
def test_a_bad_field_is_named(server, path, fields, param):
    error = refusal(server, path, VALID.get(path, {}) | fields)
    assert error["param"] == param
    assert param in error["message"]


@pytest.mark.parametrize(
    ("body", "param"),
    [
        (b"", None),
        (b"{", None),
        (b"[]", None),
        (b'{"prompt": "a"} x', None),
        (b'{"prompt": "a", "top_p": NaN}', None),
        (b'{"prompt": "\\ud83d"}', None),
        (b'{"x": ' + b"[" * 100_000, None),
        (b'{"prompt": "\xff"}', "prompt"),
        (b'{"prompt": "a", "top_p": 1e999}', "top_p"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_json(server, body, param):
    assert refusal(server, TEXT, body)["param"] == param


def places(value):
    """Every container in a JSON value, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def test_no_value_anywhere_gives_a_server_error(server):
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    body = {
        "messages": [
            {"role": "user", "name": "a", "content": [{"type": "text", "text": "Hello"}]},
            {"role": "assistant", "content": "", "reasoning": "Hm", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": "done"},
        ],
        "tools": [{"type": "function", "function": {"name": "f", "parameters": {}}}],
        "chat_template_kwargs": {"messages": None, "bos_token": ""},
        "logit_bias": [[1, 1]],
        "stop": ["a"],
        "seed": 1,
        "temperature": 1,
        "top_k": 1,
        "top_p": 1,
        "repeat_last_n": 1,
        "repeat_penalty": 1.5,
    }
    server.post(CHAT, max_tokens=2, **body)
    for container, key in list(places(body)):
        original = container[key]
        for odd in [None, True, -1, 0, 1e-300, 1e300, 2**63, "", "\0", [], [[]], {}, {"": {}}]:
            container[key] = copy.deepcopy(odd)
            status, reply = server.request("POST", CHAT, body | {"max_tokens": 2})
            assert status in (200, 400), (key, odd, reply)
        container[key] = original


def test_detokenize_gives_no_more_than_a_body_can_hold(server):
    piece = "<|im_start|>"
    tokens = server.post("/tokenize", content=piece)["tokens"] * ((32 << 20) // len(piece) + 1)
    assert refusal(server, "/detokenize", {"tokens": tokens})["param"] == "tokens"


def test_fields_without_effect_are_accepted(server):
    quiet = {"user": "u", "metadata": {}, "store": False, "never_heard_of": 1, "tools": []}
    server.post(CHAT, response_format={"type": "text"}, stop=[], **VALID[CHAT], **quiet)


def test_the_edge_of_the_context(start_server, tiny_model):
    server = start_server("-m", tiny_model, "-c", 128, "-t", 1)

    def generated(prompt_tokens, max_tokens):
        reply = server.post(
            TEXT, prompt=[1] * prompt_tokens, max_tokens=max_tokens, ignore_eos=True
        )
        assert reply["choices"][0]["finish_reason"] == "length"
        return reply["usage"]["completion_tokens"]

    assert generated(100, 10**30) == 28
    assert generated(127, 64_000) == 1
    assert generated(128, 0) == 0
    assert refusal(server, TEXT, {"prompt": [1] * 128})["code"] == "context_length_exceeded"
    with pytest.raises(openai.BadRequestError) as raised:
        server.client.chat.completions.create(model="", stream=True, **message(content="1" * 200))
    assert (raised.value.code, raised.value.param) == ("context_length_exceeded", "messages")
    assert raised.value.body["message"].startswith("This model's maximum context length is 128 ")


def test_a_templates_refusal(start_server, tiny_model, tmp_path):
    template = tmp_path / "template.jinja"
    template.write_text(
        "{% if refuse %}{{ raise_exception('Not today') }}{% endif %}"
        "{{ messages | map(attribute='content') | join }}"
    )
    server = start_server("-m", tiny_model, "--chat-template-file", template, "-t", 1)
    server.post(CHAT, **VALID[CHAT])
    error = refusal(server, CHAT, VALID[CHAT] | {"chat_template_kwargs": {"refuse": True}})
    assert error["param"] == "messages"
    assert "Not today" in error["message"]
    assert refusal(server, CHAT, message(content=""))["param"] == "messages"
