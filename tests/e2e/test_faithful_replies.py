"""A client gets what it asked for, or a 400 that says why not."""

import json
import re

import jsonschema
import pytest
from agent_model import ANSWER, TEMPLATE, THOUGHT, call, chat_tool
from harness import shared_template
from scripted_model import write_scripted_model

CHAT, TEXT, MESSAGES, RESPONSES = (
    "/v1/chat/completions",
    "/v1/completions",
    "/v1/messages",
    "/v1/responses",
)
NUMBERS = {"b": 0.9210986675838745, "c": 1030.0, "id": 10**23 + 7}


def ask(text, **fields):
    return {"messages": [{"role": "user", "content": text}]} | fields


ROUTES = {CHAT: ask("Hi"), MESSAGES: ask("Hi"), TEXT: {"prompt": "Hi"}, RESPONSES: {"input": "Hi"}}


def generated(server, path, **fields):
    usage = server.post(path, **ROUTES[path], **fields)["usage"]
    return usage.get("completion_tokens", usage.get("output_tokens"))


@pytest.fixture(scope="module")
def short(start_module_server, tiny_model):
    return start_module_server("-m", tiny_model, "-t", 1, "-c", 64)


@pytest.fixture(scope="module")
def reciter(start_module_server, tmp_path_factory):
    good, bad = (json.dumps({"name": "read", "arguments": a}) for a in ({"path": "a"}, {"x": 1}))
    replies = {
        "Count": call("read", **NUMBERS),
        "Think": f"<think>Question: {THOUGHT}</think>\n\n{ANSWER} Question: more",
        "List": f"{good}, {bad}",
    }
    model = write_scripted_model(
        tmp_path_factory.mktemp("reciter") / "model.gguf", replies, TEMPLATE
    )
    env = {"TERND_LIMITS_REPLY_LOGPROBS": "20"}
    return start_module_server("-m", model, "-t", 1, "-c", 4096, env=env)


def test_numbers_in_a_reply_are_spelled_as_python_spells_them(server):
    stream = server.post(TEXT, prompt="Hi", max_tokens=2, logprobs=2, ignore_eos=True, stream=True)
    spellings = []
    for data in re.findall(r"^data: (\{.*)$", stream, re.MULTILINE):
        json.loads(data, parse_float=spellings.append)
    assert spellings and spellings == [repr(float(each)) for each in spellings]


def test_the_numbers_of_a_call_stay_whole(reciter):
    tools = [{"name": "read", "input_schema": {}}]
    assert reciter.post(MESSAGES, **ask("Count", tools=tools))["content"][0]["input"] == NUMBERS


def test_an_echo_keeps_its_offsets_after_a_letter_that_the_tokenizer_composes(server):
    prompt = "e\u0301 123"
    choice = server.post(TEXT, prompt=prompt, echo=True, logprobs=0, max_tokens=0)["choices"][0]
    assert choice["text"] == prompt
    assert choice["logprobs"]["text_offset"][-3:] == [prompt.index(digit) for digit in "123"]


def test_a_listed_none_stays_a_string(start_server, tmp_path):
    reply = "</think><tool_call>\n<function=f>\n<parameter=pain>\nNone\n</parameter>\n</function>"
    template = shared_template("qwen3.6").read_text()
    model = write_scripted_model(tmp_path / "model.gguf", {"Rate": reply}, template)
    pain = {"anyOf": [{"enum": ["None", "Mild"]}, {"type": "null"}]}
    tools = [{"name": "f", "input_schema": {"properties": {"pain": pain}}}]
    content = start_server("-m", model, "-t", 1).post(MESSAGES, **ask("Rate", tools=tools))[
        "content"
    ]
    assert content[0]["input"] == {"pain": "None"}


def test_a_second_untagged_call_is_held_to_a_strict_tool(reciter):
    tool = chat_tool("read")
    tool["function"]["strict"] = True
    reply = reciter.post(CHAT, **ask("List", tools=[tool], max_tokens=60, temperature=0))
    first, second = (
        c["function"]["arguments"] for c in reply["choices"][0]["message"]["tool_calls"][:2]
    )
    assert first == '{"path": "a"}' and re.match(r'\{\s*"path"', second)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "integer", "minimum": 2, "maximum": 1},
        {"anyOf": [{"const": i} for i in range(1025)]},
        {"$ref": "#/$defs/missing"},
        {"type": "dict"},
        {"const": 10**23 + 7},
    ],
    ids=lambda schema: next(iter(schema)),
)
def test_a_loose_format_that_cannot_be_compiled_is_refused(server, schema):
    form = {"type": "json_schema", "json_schema": {"schema": schema}}
    status, reply = server.request("POST", CHAT, ask("Hi", response_format=form, max_tokens=1))
    assert status == 400 and reply["error"]["param"] == "response_format"


def test_a_schema_in_the_wrong_place_is_refused(server):
    schema = {"type": "integer"}
    nested = {"type": "json_schema", "json_schema": {"schema": schema}}
    for path, fields in {
        CHAT: {"response_format": {"type": "json_schema", "json_schema": schema}},
        RESPONSES: {"text": {"format": nested}},
        MESSAGES: {"output_config": {"format": nested}},
    }.items():
        status, reply = server.request("POST", path, ROUTES[path] | fields | {"max_tokens": 1})
        assert status == 400 and "needs a 'schema'" in reply["error"]["message"], path


def test_a_strict_union_of_42_objects_whose_tag_follows_their_common_fields(server):
    """As pydantic writes subclasses that add a tag and a field to a base class."""
    common = {
        "id": {"type": "integer", "minimum": 0, "maximum": 99},
        "at": {"type": "string", "format": "date"},
        "level": {"type": "string", "enum": ["low", "mid", "high"]},
        "note": {"anyOf": [{"type": "string", "maxLength": 2}, {"type": "null"}]},
    } | {flag: {"type": "boolean"} for flag in ("is_new", "is_read", "is_urgent", "is_done")}
    events = {}
    for i in range(42):
        fields = common | {"type": {"const": f"event_{i}"}, f"own_{i}": {"type": "boolean"}}
        events[f"Event{i}"] = {
            "type": "object",
            "properties": fields,
            "required": list(fields),
            "additionalProperties": False,
        }
    schema = {"$defs": events, "oneOf": [{"$ref": f"#/$defs/{name}"} for name in events]}
    form = {"type": "json_schema", "json_schema": {"strict": True, "schema": schema}}
    choice = server.post(CHAT, **ask("Hi", response_format=form))["choices"][0]
    jsonschema.validate(json.loads(choice["message"]["content"]), schema)


def test_a_limit_past_64_bits_still_bounds_a_number(server):
    schema = {"type": "integer", "minimum": 10**20, "maximum": 10**21}
    form = {"type": "json_schema", "json_schema": {"strict": True, "schema": schema}}
    answer = server.post(CHAT, **ask("Hi", response_format=form))["choices"][0]["message"][
        "content"
    ]
    assert 10**20 <= json.loads(answer) <= 10**21


def test_a_stop_string_applies_to_the_answer_and_not_the_reasoning(reciter):
    choice = reciter.post(CHAT, **ask("Think", stop=["Question:", "\n\n"]))["choices"][0]
    assert choice["message"]["reasoning_content"] == f"Question: {THOUGHT}"
    assert (choice["message"]["content"], choice["finish_reason"]) == (ANSWER + " ", "stop")


@pytest.mark.parametrize("path", ROUTES)
@pytest.mark.parametrize("name", ["n_predict", "max_new_tokens", "max_output_tokens", "max_tokens"])
def test_every_name_of_the_length_is_honoured_and_minus_one_is_no_limit(short, path, name):
    assert generated(short, path, ignore_eos=True, **{name: 3}) == 3
    room = generated(short, path, ignore_eos=True, **{name: 1000})
    assert generated(short, path, ignore_eos=True, **{name: -1}) == room > 16


@pytest.mark.parametrize("name", ["stop", "stop_sequences"])
def test_both_names_of_the_stops_are_honoured_in_both_dialects(agent, name):
    fields = ask("int main", **{name: [" one"]})
    assert agent.post(CHAT, **fields)["choices"][0]["message"]["content"] == "They are"
    assert agent.post(MESSAGES, **fields)["content"][0]["text"] == "They are"


def test_a_list_of_samplers_turns_the_others_off(server):
    def reply(**fields):
        fields |= {"prompt": "Hi", "seed": 1, "temperature": 2, "ignore_eos": True}
        return server.post(TEXT, **fields)["choices"]

    free = reply(top_k=0, top_p=1, min_p=0)
    assert reply(top_k=1, samplers=["dry", "temperature"]) == free != reply(top_k=1)
    assert reply(top_k=1, samplers="dt") == free


def test_the_letters_of_llama_servers_web_page_keep_every_sampler(server):
    fields = ask("Hi", seed=1, temperature=2, top_k=5, repeat_penalty=1.5, max_tokens=16)
    listed = server.post(CHAT, **fields, samplers="edkypmxt")
    assert listed["choices"] == server.post(CHAT, **fields)["choices"]


def test_a_last_answer_may_be_a_finished_turn(agent):
    messages = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]
    prompt = agent.post("/apply-template", messages=messages, continue_final_message=False)[
        "prompt"
    ]
    assert prompt.endswith("A<|im_end|>\n<|im_start|>assistant\n")


# The neutral value is the default of the server that has the field.
FOREIGN = {
    "mirostat": (0, 2),
    "return_tokens": (False, True),
    "n_indent": (0, 4),
    "lora": ([], [{"id": 0, "scale": 1}]),
    "samplers": (
        ["penalties", "dry", "top_k", "top_p", "min_p", "temperature"],
        ["temperature", "top_k"],
    ),
    "reasoning_format": ("auto", "none"),
    "min_tokens": (0, 5),
    "stop_token_ids": ([], [7]),
    "skip_special_tokens": (True, False),
    "include_stop_str_in_output": (False, True),
    "structural_tag": ("", "{}"),
    "top_a": (0, 0.2),
    "modalities": (["text"], ["text", "audio"]),
    "options": ({"num_ctx": 4096}, {"num_predict": 3}),
}


@pytest.mark.parametrize("name", FOREIGN)
def test_a_field_that_cannot_be_honoured_is_refused_unless_it_is_neutral(server, name):
    neutral, active = FOREIGN[name]
    for path, fields in ROUTES.items():
        server.post(path, **fields, max_tokens=1, **{name: neutral})
        status, reply = server.request("POST", path, fields | {"max_tokens": 1, name: active})
        assert status == 400 and f"'{name}" in reply["error"]["message"], path


def test_the_bound_on_log_probabilities_refuses_a_reply_and_never_cuts_it(reciter):
    status, reply = reciter.request("POST", CHAT, ask("Think", logprobs=True))
    assert status == 400 and "limits.reply_logprobs" in reply["error"]["message"]
    assert reciter.post(CHAT, **ask("Hi", logprobs=True))["choices"][0]["finish_reason"] == "stop"
    assert '"finish_reason":"stop"' in reciter.post(
        CHAT, **ask("Think", logprobs=True, stream=True)
    )


def test_a_call_of_a_tool_that_was_not_offered_comes_back_in_every_dialect(agent):
    write = chat_tool("write")
    choice = agent.post(CHAT, **ask("Read and talk", tools=[write]))["choices"][0]
    assert choice["finish_reason"] == "tool_calls"
    assert choice["message"]["tool_calls"][0]["function"] == {
        "name": "read",
        "arguments": '{"path": "a.c"}',
    }
    tools = [{"name": "write", "input_schema": {}}]
    assert agent.post(MESSAGES, **ask("Read and talk", tools=tools))["content"][1]["name"] == "read"
    assert agent.post(RESPONSES, input="Read and talk", tools=tools)["output"][1]["name"] == "read"


@pytest.mark.parametrize(
    "choice",
    [
        "none",
        {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [chat_tool("write")]}},
    ],
    ids=["none", "allowed_tools"],
)
def test_a_call_that_the_client_ruled_out_does_not(agent, choice):
    fields = ask("Read and talk", tools=[chat_tool("read"), chat_tool("write")], tool_choice=choice)
    message = agent.post(CHAT, **fields)["choices"][0]["message"]
    assert "tool_calls" not in message and call("read", path="a.c") in message["content"]


@pytest.mark.parametrize(
    ("kind", "phrase"),
    [("image", "Could not process image:"), ("document", "The PDF specified was not valid")],
)
def test_a_refusal_of_media_has_the_wording_that_claude_code_recovers_on(agent, kind, phrase):
    block = {"type": kind, "source": {"type": "base64", "data": "AAAA"}}
    status, reply = agent.request("POST", MESSAGES, ask([block]))
    assert status == 400 and reply["error"]["message"].startswith(phrase)
