"""/v1/responses, through the official client and as Codex uses it."""

import json
import re
from itertools import groupby
from typing import Literal

import pydantic
import pytest
from agent_model import (
    ANSWER,
    PATCH,
    PATH_SCHEMA,
    REMARK,
    THOUGHT,
    chat_call,
    chat_tool,
    named_events,
    warm_with_chat,
)
from openai.types.responses import Response, ResponseStreamEvent

PATH = "/v1/responses"
READ = {"type": "function", "name": "read", "parameters": PATH_SCHEMA}
COMPARE = {"model": "any", "input": "Compare a.c and b.c", "tools": [READ]}
IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
EVENT = pydantic.TypeAdapter(ResponseStreamEvent)


def message(role, *parts):
    content = [{"type": "input_text", "text": p} if isinstance(p, str) else p for p in parts]
    return {"type": "message", "role": role, "content": content}


def codex_request(*items):
    grammar = {"type": "grammar", "syntax": "lark", "definition": "start: /.+/s"}
    return {
        "model": "gpt-5-codex",
        "instructions": "You are a coding agent.",
        "input": [message("developer", "The sandbox is writable."), *items],
        "tools": [
            READ | {"description": "Reads a file.", "strict": False},
            {"type": "custom", "name": "apply_patch", "description": "Edits.", "format": grammar},
            {
                "type": "namespace",
                "name": "mcp__git__",
                "description": "Git.",
                "tools": [READ | {"name": "log"}],
            },
            {"type": "web_search", "external_web_access": False},
        ],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "reasoning": {"effort": "high", "summary": "auto"},
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": "0199a213",
        "text": {"verbosity": "low"},
    }


def without_ids(output):
    return [{key: item[key] for key in item if key not in ("id", "call_id")} for item in output]


def test_the_stream_helper_completes_an_exchange_with_calls(agent):
    history = [{"role": "user", "content": "Compare a.c and b.c"}]
    with agent.client.responses.stream(model="any", input=history, tools=[READ]) as stream:
        first = stream.get_final_response()
    thought, remark, *calls = first.output
    assert thought.content[0].text == THOUGHT
    assert remark.content[0].text == first.output_text == REMARK
    assert [(c.name, json.loads(c.arguments)["path"]) for c in calls] == [
        ("read", "a.c"),
        ("read", "b.c"),
    ]
    assert 0 < first.usage.output_tokens_details.reasoning_tokens < first.usage.output_tokens

    history += first.output
    history += [
        {"type": "function_call_output", "call_id": c.call_id, "output": "int main"} for c in calls
    ]
    with agent.client.responses.stream(model="any", input=history, tools=[READ]) as stream:
        text = "".join(e.delta for e in stream if e.type == "response.output_text.delta")
        second = stream.get_final_response()
    assert (text, second.output_text, second.status) == (ANSWER, ANSWER, "completed")
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.input_tokens // 64 * 64
    assert second.usage.total_tokens == second.usage.input_tokens + second.usage.output_tokens


def test_a_stream_has_the_official_events_in_order_and_equals_the_whole_reply(agent):
    events = named_events(agent, PATH, **COMPARE)
    for event in events:
        EVENT.validate_python(event)
    assert [event["sequence_number"] for event in events] == list(range(len(events)))

    def item(subject, has_part):
        steps = [f"{subject}.delta", f"{subject}.done"]
        steps = ["content_part.added", *steps, "content_part.done"] if has_part else steps
        return ["output_item.added", *steps, "output_item.done"]

    assert [name for name, _ in groupby(e["type"].removeprefix("response.") for e in events)] == [
        "created",
        "in_progress",
        *item("reasoning_text", True),
        *item("output_text", True),
        *item("function_call_arguments", False) * 2,
        "completed",
    ]
    output = events[-1]["response"]["output"]
    assert [e["item"] for e in events if e["type"] == "response.output_item.done"] == output
    assert [
        "".join(e["delta"] for e in events if "delta" in e and e["output_index"] == index)
        for index in range(4)
    ] == [THOUGHT, REMARK, output[2]["arguments"], output[3]["arguments"]]

    whole = agent.post(PATH, **COMPARE)
    Response.model_validate(whole)
    assert without_ids(whole["output"]) == without_ids(output)


def test_codex_gets_its_namespaced_and_custom_calls_back_and_goes_on(agent):
    question = message("user", "Patch a.c")
    events = named_events(agent, PATH, **codex_request(question))
    for event in events:
        EVENT.validate_python(event)
    log, patch = [e["item"] for e in events if e["type"] == "response.output_item.done"]
    assert (log["type"], log["namespace"], log["name"]) == ("function_call", "mcp__git__", "log")
    assert (patch["type"], patch["name"]) == ("custom_tool_call", "apply_patch")
    deltas = [e["delta"] for e in events if e["type"] == "response.custom_tool_call_input.delta"]
    assert len(deltas) > 1 and "".join(deltas) == patch["input"] == PATCH

    results = [
        {"type": "function_call_output", "call_id": log["call_id"], "output": "one commit"},
        {"type": "custom_tool_call_output", "call_id": patch["call_id"], "output": "int main"},
    ]
    request = codex_request(question, log, patch, *results, message("developer", "Be brief."))
    assert named_events(agent, PATH, **request)[-1]["response"]["output"][0]["content"] == [
        {"type": "output_text", "text": ANSWER, "annotations": []}
    ]


def test_a_history_gives_the_prompt_that_the_same_chat_does(agent):
    late = "A late instruction, long enough to push all before it into whole pages."
    tokens, cached = warm_with_chat(
        agent,
        [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "See \n[image omitted]"},
            {
                "role": "assistant",
                "reasoning_content": "Hm.",
                "content": "Well.",
                "tool_calls": [
                    chat_call("c1", "git__log", raw_arguments='{"path'),
                    chat_call("c2", "apply_patch", input="+x"),
                ],
            },
            {"role": "tool", "tool_call_id": "c1", "content": "a\n[image omitted]"},
            {"role": "tool", "tool_call_id": "c2", "content": '{"ok":true}'},
            {"role": "user", "content": "More"},
            {"role": "system", "content": late},
        ],
        tools=[chat_tool("read"), chat_tool("git__log")],
    )
    git = {"type": "namespace", "name": "git", "tools": [READ | {"name": "log"}]}
    log = {"type": "function_call", "call_id": "c1", "namespace": "git", "name": "log"}
    items = [
        {"type": "additional_tools", "role": "developer", "tools": [git, READ]},
        message("user", "See ", IMAGE),
        {
            "type": "reasoning",
            "summary": [],
            "content": [{"type": "reasoning_text", "text": "Hm."}],
        },
        {"type": "reasoning", "summary": [], "content": None, "encrypted_content": "gAAAA"},
        {"type": "web_search_call", "id": "ws_1", "status": "completed"},
        message("assistant", {"type": "output_text", "text": "Well."}),
        log | {"arguments": '{"path'},
        {"type": "custom_tool_call", "call_id": "c2", "name": "apply_patch", "input": "+x"},
        {"type": "function_call_output", "call_id": "c1", "output": [{"text": "a"}, IMAGE]},
        {"type": "custom_tool_call_output", "call_id": "c2", "output": {"ok": True}},
        {"role": "user", "content": "More"},
        message("developer", late),
    ]
    usage = agent.post(PATH, instructions="Be brief.", input=items, tools=[READ])["usage"]
    assert usage["input_tokens"] == tokens
    assert usage["input_tokens_details"]["cached_tokens"] == cached


def test_a_call_that_is_cut_off_is_incomplete(agent):
    limit = agent.post(PATH, **COMPARE)["usage"]["output_tokens"] - 8
    with agent.client.responses.stream(**COMPARE, max_output_tokens=limit) as stream:
        response = stream.get_final_response()
    assert response.status == "incomplete"
    assert response.incomplete_details.reason == "max_output_tokens"
    assert [item.status for item in response.output] == ["completed"] * 3 + ["incomplete"]


class Verdict(pydantic.BaseModel):
    colour: Literal["red", "green"]
    sure: bool


def test_text_format_holds_a_random_model_to_a_schema(server):
    response = server.client.responses.parse(model="any", input="Which?", text_format=Verdict)
    assert isinstance(response.output_parsed, Verdict)


@pytest.mark.parametrize(
    "choice",
    [
        {"type": "function", "name": "judge"},
        {"type": "allowed_tools", "mode": "required", "tools": [{"name": "judge"}]},
    ],
)
def test_tool_choice_makes_a_random_model_call(server, choice):
    schema = Verdict.model_json_schema() | {"additionalProperties": False}
    tools = [READ, {"type": "function", "name": "judge", "parameters": schema}]
    reply = server.post(
        PATH, input="Which?", tools=tools, tool_choice=choice, parallel_tool_calls=False
    )
    [call] = reply["output"]
    assert call["name"] == "judge"
    Verdict.model_validate_json(call["arguments"])


def custom_tool(syntax, definition):
    grammar = {"type": "grammar", "syntax": syntax, "definition": definition}
    return {"type": "custom", "name": "move", "format": grammar}


@pytest.mark.parametrize(
    ("syntax", "definition"),
    [
        ("regex", r'"[a-h][1-8]"\n(up|down)'),
        ("lark", 'start: "\\"" SQUARE "\\"\\n" way\nSQUARE: /[a-h][1-8]/\nway: "up" | "down"'),
    ],
)
def test_a_custom_tools_grammar_holds_a_random_model(server, syntax, definition):
    fields = {"tools": [custom_tool(syntax, definition)], "parallel_tool_calls": False}
    fields["tool_choice"] = {"type": "custom", "name": "move"}
    for seed in range(3):
        [call] = server.post(PATH, input="Go", seed=seed, temperature=2, **fields)["output"]
        assert re.fullmatch(r'"[a-h][1-8]"\n(up|down)', call["input"])


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"input": None}, "input"),
        ({"input": []}, "input"),
        ({"input": 7}, "input"),
        ({"input": "long " * 1000}, "input"),
        ({"input": [7]}, "input[0]"),
        ({"input": [{"role": "robot"}]}, "input[0].role"),
        ({"input": [{"role": "user", "content": 7}]}, "input[0].content"),
        ({"input": [message("user", "See", IMAGE)]}, "input[0].content[1]"),
        ({"input": [{"type": "item_reference"}]}, "input[0].id"),
        ({"previous_response_id": 7}, "previous_response_id"),
        ({"store": "no"}, "store"),
        ({"input": [{"type": "function_call"}]}, "input[0].name"),
        ({"instructions": 7}, "instructions"),
        ({"background": True}, "background"),
        ({"conversation": "conv_1"}, "conversation"),
        ({"max_output_tokens": 0}, "max_output_tokens"),
        ({"n": 2}, "n"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"text": {"format": {"type": "yaml"}}}, "text.format"),
        ({"tools": [{"type": "function"}]}, "tools[0].name"),
        ({"tools": [READ, {"type": "custom", "name": "read"}]}, "tools[1].name"),
        ({"tools": [custom_tool("ebnf", "a")]}, "tools[0].format.syntax"),
        ({"tools": [custom_tool("regex", "(a")]}, "tools"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tool_choice": {"type": "web_search"}}, "tool_choice"),
        ({"tools": [READ], "tool_choice": {"type": "function", "name": "x"}}, "tool_choice"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_field_is_named(agent, fields, param):
    status, reply = agent.request("POST", PATH, {"input": "Hello", "stream": True} | fields)
    assert (status, reply["error"]["param"]) == (400, param)
