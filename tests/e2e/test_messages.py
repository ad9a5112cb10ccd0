"""/v1/messages, through the official client and as Claude Code uses it."""

import http.client
import json
from itertools import groupby
from typing import Literal

import anthropic
import pydantic
import pytest
from agent_model import (
    ANSWER,
    PATH_SCHEMA,
    REMARK,
    THOUGHT,
    chat_call,
    chat_tool,
    named_events,
    warm_with_chat,
)
from anthropic.types import Message, RawMessageStreamEvent
from harness import PATIENCE_SECONDS
from tenants import write_tenants

PATH = "/v1/messages?beta=true"
READ = {"name": "read", "input_schema": PATH_SCHEMA}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
EVENT = pydantic.TypeAdapter(RawMessageStreamEvent)


def user(content):
    return {"role": "user", "content": content}


def text(words):
    return {"type": "text", "text": words, "cache_control": {"type": "ephemeral"}}


def request(question, **fields):
    return {"model": "claude-any", "max_tokens": 8000, "messages": [user(question)]} | fields


COMPARE = request("Compare a.c and b.c", tools=[READ])


def claude_code_request(turn, messages):
    return {
        "model": "claude-opus-4-6",
        "system": [
            text(f"x-anthropic-billing-header: cc_version=2.1.0; cc_entrypoint=cli; cch={turn};"),
            text("You are a coding agent."),
            text("Be brief."),
        ],
        "messages": messages,
        "tools": [READ, {"type": "web_search_20250305", "name": "web_search", "max_uses": 8}],
        "metadata": {"user_id": "user_1_session_2"},
        "max_tokens": 64000,
        "thinking": {"type": "adaptive"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "output_config": {"effort": "high"},
    }


def client_of(server, key="unused"):
    return anthropic.Anthropic(
        base_url=server.url,
        api_key=key,
        max_retries=0,
        timeout=PATIENCE_SECONDS,
        http_client=anthropic.DefaultHttpxClient(trust_env=False),  # never through a proxy
    )


@pytest.fixture(scope="module")
def client(agent):
    with client_of(agent) as opened:
        yield opened


def test_the_stream_helper_completes_an_exchange_with_calls(client):
    with client.messages.stream(**COMPARE) as stream:
        first = stream.get_final_message()
    thought, remark, *calls = first.content
    assert (thought.thinking, remark.text, first.stop_reason) == (THOUGHT, REMARK, "tool_use")
    assert thought.signature
    assert [(c.name, c.input["path"]) for c in calls] == [("read", "a.c"), ("read", "b.c")]

    results = [{"type": "tool_result", "tool_use_id": c.id, "content": "int main"} for c in calls]
    history = [*COMPARE["messages"], {"role": "assistant", "content": first.content}, user(results)]
    with client.messages.stream(**COMPARE | {"messages": history}) as stream:
        assert "".join(stream.text_stream) == ANSWER
        second = stream.get_final_message()
    assert second.stop_reason == "end_turn"
    counted = client.messages.count_tokens(model="any", messages=history, tools=[READ])
    assert second.usage.cache_read_input_tokens > 0
    assert second.usage.input_tokens + second.usage.cache_read_input_tokens == counted.input_tokens


def test_a_stream_has_the_official_events_in_order_and_equals_the_whole_reply(agent, client):
    events = named_events(agent, PATH, **COMPARE)
    for event in events:
        EVENT.validate_python(event)
    names = (event.get("delta", {}).get("type", event["type"]) for event in events)
    start, stop = "content_block_start", "content_block_stop"
    assert [name for name, _ in groupby(names)] == [
        "message_start",
        *[start, "thinking_delta", "signature_delta", stop],
        *[start, "text_delta", stop],
        *[start, "input_json_delta", stop] * 2,
        "message_delta",
        "message_stop",
    ]
    assert [event["index"] for event in events if event["type"] == stop] == [0, 1, 2, 3]

    whole = Message.model_validate(agent.post(PATH, **COMPARE))
    assert events[0]["message"]["usage"]["input_tokens"] == events[-2]["usage"]["input_tokens"]
    with client.messages.stream(**COMPARE) as stream:
        streamed = stream.get_final_message()
    assert streamed.usage == whole.usage
    for part, block in zip(streamed.content, whole.content, strict=True):
        assert part.to_dict() | {"id": ""} == block.to_dict() | {"id": ""}


def test_claude_codes_history_gives_the_prompt_that_the_same_chat_does(agent):
    late = "A late reminder, long enough to push all that is before it into whole pages."
    tokens, cached = warm_with_chat(
        agent,
        [
            {"role": "system", "content": "You are a coding agent.\n\nBe brief."},
            user("See \n[image omitted]\n and notes"),
            {
                "role": "assistant",
                "reasoning_content": "Hm.",
                "content": "Well.",
                "tool_calls": [chat_call("t1", "read", path="a"), chat_call("t2", "read")],
            },
            {"role": "tool", "tool_call_id": "t1", "content": "a\n[image omitted]"},
            {"role": "tool", "tool_call_id": "t2", "content": "Error: no path"},
            user("More"),
            {"role": "system", "content": late},
        ],
        tools=[chat_tool("read")],
    )
    document = {"type": "document", "source": {"type": "text", "data": " and notes"}}
    turn = [
        {"type": "thinking", "thinking": "Hm.", "signature": "from elsewhere"},
        {"type": "redacted_thinking", "data": "AAAA"},
        text("Well."),
        {"type": "tool_use", "id": "t1", "name": "read", "input": {"path": "a"}},
        {"type": "tool_use", "id": "t2", "name": "read", "input": {}},
    ]
    results = [
        {"type": "tool_result", "tool_use_id": "t1", "content": [text("a"), IMAGE]},
        text("More"),
        {"type": "tool_result", "tool_use_id": "t2", "content": "no path", "is_error": True},
    ]
    messages = [
        user([text("See "), IMAGE, document]),
        {"role": "assistant", "content": turn},
        user(results),
        {"role": "system", "content": [text(late)]},
    ]
    for billing in ("1f3a0", "77b2c"):
        fields = claude_code_request(billing, messages)
        usage = named_events(agent, PATH, **fields)[-2]["usage"]
        assert usage["cache_read_input_tokens"] == cached
        assert usage["input_tokens"] == tokens - cached
        assert agent.post("/v1/messages/count_tokens?beta=true", **fields) == {
            "input_tokens": tokens
        }


def test_a_stop_sequence_is_reported(client):
    fields = request("int main", stop_sequences=["never", " one"])
    with client.messages.stream(**fields) as stream:
        for message in (stream.get_final_message(), client.messages.create(**fields)):
            assert message.content[0].text == "They are"
            assert (message.stop_reason, message.stop_sequence) == ("stop_sequence", " one")


def test_a_call_that_is_cut_off_ends_with_max_tokens(client):
    fields = COMPARE | {"max_tokens": client.messages.create(**COMPARE).usage.output_tokens - 8}
    with client.messages.stream(**fields) as stream:
        for message in (stream.get_final_message(), client.messages.create(**fields)):
            assert (message.stop_reason, message.content[-1].input) == ("max_tokens", {})


def test_a_call_that_ends_just_before_the_limit_keeps_its_input(client):
    fields = COMPARE | {"max_tokens": client.messages.create(**COMPARE).usage.output_tokens - 1}
    with client.messages.stream(**fields) as stream:
        for message in (stream.get_final_message(), client.messages.create(**fields)):
            assert message.stop_reason == "max_tokens"
            assert message.content[-1].input == {"path": "b.c"}


@pytest.mark.parametrize("missing_tokens", [0, 3])
def test_text_after_a_call_stays_after_it(client, missing_tokens):
    fields = request("Read and talk", tools=[READ])
    fields["max_tokens"] = client.messages.create(**fields).usage.output_tokens - missing_tokens
    with client.messages.stream(**fields) as stream:
        for message in (stream.get_final_message(), client.messages.create(**fields)):
            assert [block.type for block in message.content] == ["text", "tool_use", "text"]
            assert message.content[1].input == {"path": "a.c"}


class Verdict(pydantic.BaseModel, extra="forbid"):
    colour: Literal["red", "green"]
    sure: bool


def test_a_random_model_is_held_to_a_format_and_to_a_tool_choice(server):
    schema = Verdict.model_json_schema()
    config = {"format": {"type": "json_schema", "schema": schema}}
    [block] = server.post(PATH, **request("Which?", output_config=config))["content"]
    Verdict.model_validate_json(block["text"])

    judge = {"name": "judge", "input_schema": schema}
    for choice, tools in [({"type": "any"}, []), ({"type": "tool", "name": "judge"}, [READ])]:
        choice["disable_parallel_tool_use"] = True
        reply = server.post(PATH, **request("Which?", tools=[*tools, judge], tool_choice=choice))
        [block] = reply["content"]
        assert (block["name"], reply["stop_reason"]) == ("judge", "tool_use")
        Verdict.model_validate(block["input"])


def test_an_overflow_has_the_wording_that_claude_code_compacts_on(client):
    messages = [user("long " * 1000)]
    tokens = client.messages.count_tokens(model="any", messages=messages).input_tokens
    with pytest.raises(anthropic.BadRequestError) as raised:
        client.messages.create(model="any", messages=messages, max_tokens=1, stream=True)
    message = f"prompt is too long: {tokens} tokens > 4095 maximum"
    assert raised.value.body["error"] == {"type": "invalid_request_error", "message": message}


@pytest.mark.parametrize("path", [PATH, "/v1/messages/count_tokens"])
@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"messages": None}, "'messages'"),
        ({"messages": []}, "'messages'"),
        ({"messages": [{"role": "tool", "content": "a"}]}, "'messages[0].role'"),
        ({"messages": [user(None)]}, "'messages[0].content'"),
        ({"messages": [user([7])]}, "'messages[0].content[0]'"),
        ({"messages": [user([IMAGE])]}, "ternd reads text only"),
        ({"system": 7}, "'system'"),
        ({"max_tokens": -2}, "'max_tokens'"),
        ({"stop_sequences": [7]}, "'stop_sequences'"),
        ({"tools": [{"input_schema": {}}]}, "'tools[0].name'"),
        ({"tools": [{"type": "bash_20250124", "name": "bash"}]}, "'tools[0].type'"),
        ({"tool_choice": {"type": "any"}}, "'tool_choice'"),
        ({"tool_choice": {"type": "all"}}, "'tool_choice.type'"),
        ({"output_config": {"format": {"type": "yaml"}}}, "'output_config.format'"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_field_is_named(agent, path, fields, words):
    status, reply = agent.request("POST", path, request("Hello") | fields)
    assert (status, reply["type"]) == (400, "error")
    assert reply["error"]["type"] == "invalid_request_error"
    assert words in reply["error"]["message"]


@pytest.mark.parametrize(
    ("head", "status", "kind"),
    [
        (b"GET /v1/messages HTTP/1.1", 405, "invalid_request_error"),
        (b"POST /v1/messages HTTP/1.1\r\nContent-Length: 0", 400, "invalid_request_error"),
        (b"POST /messages?x HTTP/1.1\r\nContent-Length: 40000000", 413, "request_too_large"),
    ],
)
def test_refusals_of_the_transport_are_in_anthropics_form(agent, head, status, kind):
    with agent.connect() as connection:
        connection.sendall(head + b"\r\n\r\n")
        response = http.client.HTTPResponse(connection)
        response.begin()
        body = json.loads(response.read())
    assert (response.status, body["type"], body["error"]["type"]) == (status, "error", kind)


def test_refusals_of_a_key_and_a_limit_are_in_anthropics_form(start_server, agent_model, tmp_path):
    config = write_tenants(tmp_path / "ternd.yaml", a={"limits": {"tokens_per_day": 1}})
    server = start_server("-m", agent_model, "-t", 1, *config)
    with client_of(server) as stranger, pytest.raises(anthropic.AuthenticationError) as raised:
        stranger.messages.count_tokens(model="any", messages=[user("Hello")])
    assert raised.value.body["error"]["type"] == "authentication_error"
    with client_of(server, "key-a") as member:
        member.messages.create(**request("Hello"))
        with pytest.raises(anthropic.RateLimitError) as raised:
            member.messages.create(**request("Hello"))
    assert raised.value.body["error"]["type"] == "rate_limit_error"
    assert raised.value.response.headers["retry-after"]


def test_every_reply_has_a_request_id(agent, client):
    fields = {"model": "any", "messages": [{"role": "user", "content": "int main"}]}
    with client.messages.stream(**fields, max_tokens=9) as stream:
        ids = [stream.request_id]
    ids.append(client.messages.create(**fields, max_tokens=9)._request_id)
    ids.append(client.messages.count_tokens(**fields)._request_id)
    with pytest.raises(anthropic.BadRequestError) as raised:
        client.messages.create(model="any", messages=[], max_tokens=9)
    for each in [*ids, raised.value.request_id]:
        agent.wait_for_log(f"request id={each} path=/v1/messages")
