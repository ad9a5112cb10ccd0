"""A model of random weights, which writes nothing sensible unless a constraint makes it."""

import json

import jsonschema
import pytest
from bounded_schemas import BOUNDED_SCHEMAS, array, record, text
from harness import shared_template
from scripted_model import CHATML, write_scripted_model

CHAT = "/v1/chat/completions"
SCHEMAS = {
    "edit": record(
        {"line": {"type": ["integer", "null"], "minimum": 1, "maximum": 99}, "note": text(20, 1)},
        path=text(8),
        code=text(3, 2),
        mode={"enum": ["007", "true"]},
        spans=array(record(old=text(3)), 2),
    ),
    "now": record(),
}


def ask(seed=1, **fields):
    return {
        "model": "any",
        "messages": [{"role": "user", "content": "Hello"}],
        "temperature": 1,
        "top_k": 0,
        "top_p": 1,
        "min_p": 0,
        "seed": seed,
        "max_tokens": 1500,
    } | fields


def choice_of(server, **fields):
    return server.post(CHAT, **ask(**fields))["choices"][0]


def in_schema(schema, strict=True):
    return {"type": "json_schema", "json_schema": {"name": "x", "schema": schema, "strict": strict}}


def tools(strict=False, schemas=SCHEMAS):
    return [
        {"type": "function", "function": {"name": name, "parameters": schema, "strict": strict}}
        for name, schema in schemas.items()
    ]


def validate(document, schema):
    jsonschema.validate(json.loads(document), schema, format_checker=jsonschema.FormatChecker())


def valid_calls(choice):
    """The names of the tools called."""
    assert choice["finish_reason"] == "tool_calls", choice
    functions = [call["function"] for call in choice["message"]["tool_calls"]]
    for function in functions:
        validate(function["arguments"], SCHEMAS[function["name"]])
    return [function["name"] for function in functions]


def test_there_are_enough_different_schemas():
    assert len({json.dumps(schema) for schema in BOUNDED_SCHEMAS}) >= 50


@pytest.mark.parametrize("index", range(len(BOUNDED_SCHEMAS)))
def test_a_reply_fits_its_schema_and_ends(server, index):
    schema = BOUNDED_SCHEMAS[index]
    reply = server.post(CHAT, **ask(seed=2 * index, n=2, response_format=in_schema(schema)))
    for choice in reply["choices"]:
        assert choice["finish_reason"] == "stop"
        validate(choice["message"]["content"], schema)


def test_json_object_gives_an_object_whatever_the_bias(server):
    bias = {ord("x"): 100, ord("}"): 50}
    choice = choice_of(server, response_format={"type": "json_object"}, logit_bias=bias)
    assert json.loads(choice["message"]["content"]) == {}


def test_a_plain_completion_takes_a_schema(server):
    reply = server.post("/v1/completions", prompt="a", response_format=in_schema({"const": [1]}))
    assert reply["choices"][0]["text"] == "[1]"


def test_ignore_eos_adds_nothing_to_the_document(server):
    choice = choice_of(server, response_format=in_schema(text(2)), ignore_eos=True, max_tokens=40)
    assert choice["finish_reason"] == "length"
    validate(choice["message"]["content"], text(2))


def test_a_keyword_that_cannot_be_enforced_is_refused_only_under_strict(server):
    schema = record(code=text(4) | {"pattern": "(?<=x)[A-Z]+$"})
    for fields in (
        {"response_format": in_schema(schema)},
        {"tools": tools(strict=True, schemas={"f": schema})},
    ):
        status, body = server.request("POST", CHAT, ask(**fields))
        assert status == 400
        assert (
            "'pattern' at 'code' cannot be enforced: it has a look-behind"
            in body["error"]["message"]
        )
    choice = choice_of(server, response_format=in_schema(schema, strict=False))
    validate(choice["message"]["content"], record(code=text(4)))


def test_drafts_change_nothing(start_server, tiny_model):
    fields = ask(response_format=in_schema(array(SCHEMAS["edit"], 3, 3)))
    plain = start_server("-m", tiny_model, "-t", 1, "--spec-type", "none").post(CHAT, **fields)
    lengths = ("--spec-draft-n-min", 4, "--spec-draft-n-max", 4)
    drafted = start_server("-m", tiny_model, "-t", 1, "-md", tiny_model, *lengths).post(
        CHAT, **fields
    )
    assert drafted["choices"] == plain["choices"]
    assert drafted["timings"]["draft_n_accepted"] > 0


def test_the_reasoning_budget_lets_the_answer_follow(start_server, tiny_model, tmp_path):
    template = tmp_path / "thinking.jinja"
    template.write_text(CHATML.replace("assistant\n", "assistant\n<think>\n"))
    thinker = start_server("-m", tiny_model, "-t", 1, "--chat-template-file", template)
    fields = {"thinking_budget_tokens": 10}
    for message in (
        choice_of(thinker, max_tokens=40, ignore_eos=True, **fields)["message"],
        choice_of(thinker, response_format=in_schema(SCHEMAS["edit"]), **fields)["message"],
    ):
        assert message["reasoning_content"]
        assert message["content"]
    validate(message["content"], SCHEMAS["edit"])


@pytest.fixture(scope="module", params=["built-in", "qwen3.8", "llama-3.2"])
def caller(request, start_module_server, tiny_model):
    """One for each syntax of calls."""
    flags = ["--reasoning-budget", 5]
    if request.param != "built-in":
        flags += ["--chat-template-file", shared_template(request.param)]
    return start_module_server("-m", tiny_model, "-t", 1, *flags)


def test_a_required_call_is_made(caller):
    # The 32 calls that are allowed would not fit the context, so the model is made to stop sooner.
    [end] = caller.post("/tokenize", content="<|im_end|>")["tokens"]
    fields = ask(n=4, tools=tools(), tool_choice="required", max_tokens=2500, logit_bias={end: 2})
    reply = caller.post(CHAT, **fields)
    for choice in reply["choices"]:
        assert valid_calls(choice)
        assert not choice["message"]["content"]


def test_a_named_tool_is_called_once(caller):
    named = {"type": "function", "function": {"name": "edit"}}
    reply = caller.post(CHAT, **ask(n=6, tools=tools(strict=True), tool_choice=named))
    assert [valid_calls(choice) for choice in reply["choices"]] == [["edit"]] * 6


def test_with_a_schema_a_reply_is_a_call_or_a_document(caller):
    fields = {"response_format": in_schema({"const": 7}), "parallel_tool_calls": False}
    for favoured in "<{":
        bias = {ord(favoured): 30}
        choice = choice_of(caller, tools=tools(strict=True), logit_bias=bias, **fields)
        assert choice["message"]["content"] == "7" or len(valid_calls(choice)) == 1
    choice = choice_of(caller, tools=tools(strict=True), logit_bias={ord("7"): 100}, **fields)
    assert choice["message"]["content"] == "7"


@pytest.mark.parametrize("form", ["built-in", "qwen3.8"])
def test_a_strict_tool_binds_once_the_model_opens_a_call(start_server, tmp_path, form):
    template = CHATML if form == "built-in" else shared_template(form).read_text()
    script = {"Hello": "Let me see.\n\n<tool_call>nonsense", "Bye": "Only prose."}
    server = start_server(
        "-m", write_scripted_model(tmp_path / "m.gguf", script, template), "-t", 1
    )
    fields = {"tools": tools(strict=True), "parallel_tool_calls": False, "reasoning_effort": "none"}
    choice = choice_of(server, **fields)
    assert choice["message"]["content"] == "Let me see."
    assert len(valid_calls(choice)) == 1
    choice = choice_of(server, messages=[{"role": "user", "content": "Bye"}], **fields)
    assert (choice["message"]["content"], choice["finish_reason"]) == ("Only prose.", "stop")
