"""Ollama's routes for chat and text, through its official client. Ollama 0.24.0 gave the forms."""

import json
import urllib.request
from datetime import UTC, datetime
from typing import Literal

import ollama
import pydantic
import pytest
from agent_model import ANSWER, REMARK, THOUGHT, chat_call, chat_tool, warm_with_chat
from scripted_model import CHATML, write_scripted_model

QUESTION = [{"role": "user", "content": "Compare a.c and b.c"}]
COMPARE = {"model": "agent", "messages": QUESTION, "tools": [chat_tool("read")]}
PICTURE = "aGVsbG8="
METRICS = ["total_duration", "load_duration", "prompt_eval_count", "prompt_eval_duration"]
METRICS += ["eval_count", "eval_duration"]


def ollama_client(server):
    return ollama.Client(server.url, trust_env=False)


def test_a_streamed_exchange_with_calls(agent):
    def read(path: str) -> str:
        """Reads a file."""
        return f"{path}: int main"

    client = ollama_client(agent)
    parts = list(client.chat("agent", QUESTION, tools=[read], think=True, stream=True))
    assert [part.done for part in parts] == [False] * (len(parts) - 1) + [True]
    assert parts[-1].done_reason == "stop" and parts[-1].message.tool_calls is None
    turn = ollama.Message(
        role="assistant",
        thinking="".join(part.message.thinking or "" for part in parts),
        content="".join(part.message.content for part in parts),
        tool_calls=[call for part in parts for call in part.message.tool_calls or []],
    )
    assert (turn.thinking, turn.content) == (THOUGHT, REMARK)
    assert [call.function.arguments for call in turn.tool_calls] == [
        {"path": "a.c"},
        {"path": "b.c"},
    ]
    assert client.chat("agent", QUESTION, tools=[read]).message == turn

    results = [
        {"role": "tool", "tool_name": "read", "content": read(**call.function.arguments)}
        for call in turn.tool_calls
    ]
    assert client.chat("agent", [*QUESTION, turn, *results], tools=[read]).message.content == ANSWER


def test_a_reply_is_a_stream_of_lines_unless_the_request_says_otherwise(agent):
    body = json.dumps(COMPARE | {"model": "agent:latest"}).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{agent.url}/api/chat", body) as response:
        assert response.headers["Content-Type"] == "application/x-ndjson"
        first, *_, call, last = map(json.loads, response)
    assert list(first) == ["model", "created_at", "message", "done"]
    assert list(last) == [*first, "done_reason", *METRICS]
    assert (last["model"], last["message"]) == (
        "agent:latest",
        {"role": "assistant", "content": ""},
    )
    assert abs((datetime.now(UTC) - datetime.fromisoformat(last["created_at"])).days) <= 1
    assert all(type(last[name]) is int and last[name] > 0 for name in METRICS)
    [call] = call["message"]["tool_calls"]
    assert call["id"]
    assert call["function"] == {"index": 1, "name": "read", "arguments": {"path": "b.c"}}
    usage = agent.post("/v1/chat/completions", **COMPARE)["usage"]
    assert last["prompt_eval_count"] == usage["prompt_tokens"]
    assert last["eval_count"] == usage["completion_tokens"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_call_that_is_cut_off_is_left_out(agent, stream):
    client = ollama_client(agent)
    limit = client.chat(**COMPARE).eval_count - 8
    reply = client.chat(**COMPARE, options={"num_predict": limit}, stream=stream)
    parts = list(reply) if stream else [reply]
    calls = [call.function.arguments for part in parts for call in part.message.tool_calls or []]
    assert (calls, parts[-1].done_reason) == ([{"path": "a.c"}], "length")


def test_a_history_gives_the_prompt_that_the_same_chat_does(agent):
    end = {"role": "user", "content": "Enough words to fill a page. " * 3}
    call = chat_call("", "read", path="a.c")
    tokens, cached = warm_with_chat(
        agent,
        [
            {"role": "user", "content": "See\n[image omitted]"},
            {"role": "assistant", "reasoning_content": "Hm.", "tool_calls": [call]},
            {"role": "tool", "name": "read", "content": ""},
            end,
        ],
    )
    messages = [
        {"role": "User", "content": "See", "images": [PICTURE]},
        {"role": "assistant", "thinking": "Hm.", "tool_calls": [{"function": call["function"]}]},
        {"role": "tool", "tool_name": "read"},
        end,
    ]
    assert agent.post("/api/chat", messages=messages, stream=False)["prompt_eval_count"] == tokens
    agent.wait_for_log(rf"/api/chat .* prompt_tokens={tokens} cached_tokens={cached} ")


def test_options_mean_what_the_same_fields_of_a_chat_do(server):
    sampling = {"temperature": 1.5, "top_k": 30, "top_p": 0.95, "min_p": 0.01, "seed": 7}
    sampling |= {"repeat_penalty": 1.3, "repeat_last_n": 16, "presence_penalty": 0.5}
    expected = server.post(
        "/v1/chat/completions", messages=QUESTION, max_tokens=24, logprobs=True, **sampling
    )["choices"][0]
    operators = {"num_ctx": 2, "num_gpu": 99, "num_thread": 64, "num_keep": 1, "use_mmap": False}
    options = sampling | operators | {"num_predict": 24, "mirostat": 0, "tfs_z": 1.0}
    reply = ollama_client(server).chat(
        "tiny", QUESTION, options=options, keep_alive=0, logprobs=True, top_logprobs=2
    )
    assert reply.message.content == expected["message"]["content"]
    scores = [token["logprob"] for token in expected["logprobs"]["content"]]
    assert [token.logprob for token in reply.logprobs] == scores
    assert all(len(token.top_logprobs) == 2 for token in reply.logprobs)


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        *[({"options": {"num_predict": limit}}, ANSWER) for limit in (0, -1, -2, None)],
        ({"options": {"num_predict": 2}}, ANSWER[:6]),
        ({"options": {"stop": [" one"]}}, "They are"),
        ({"stop": [" one"], "options": {"stop": None}}, "They are"),
    ],
    ids=str,
)
def test_limits_and_stops(agent, fields, text):
    assert (
        agent.post("/api/generate", prompt="int main", stream=False, **fields)["response"] == text
    )


class Verdict(pydantic.BaseModel):
    colour: Literal["red", "green"]
    sure: bool


def test_format_holds_a_random_model_to_a_schema_or_to_json(server):
    client = ollama_client(server)
    Verdict.model_validate_json(
        client.chat("tiny", QUESTION, format=Verdict.model_json_schema()).message.content
    )
    reply = client.generate("tiny", "Hi", format="json", options={"num_predict": 8, "seed": 1})
    assert reply.response.lstrip().startswith("{")


def test_think_reaches_the_template(start_server, tmp_path):
    template = CHATML + "<think>{{ '</think>' if enable_thinking is false }}"
    replies = {"Hello": "Hm.</think>Thought.", "</think>": "Quick."}
    model = write_scripted_model(tmp_path / "thinker.gguf", replies, template)
    client = ollama_client(start_server("-m", model, "-c", 256, "-t", 1))
    thoughtful = ("Hm.", "Thought.")
    for think, expected in [(None, thoughtful), ("high", thoughtful), (False, (None, "Quick."))]:
        reply = client.generate("thinker", "Hello", think=think)
        assert (reply.thinking, reply.response) == expected
        message = client.chat(
            "thinker", [{"role": "user", "content": "Hello"}], think=think
        ).message
        assert (message.thinking, message.content) == expected
    assert "thinking" in client.show("thinker").capabilities


@pytest.mark.parametrize("stream", [False, True])
def test_generate_goes_on_from_its_context(agent, stream):
    def generate(prompt, **fields):
        reply = ollama_client(agent).generate("agent", prompt, stream=stream, **fields)
        parts = list(reply) if stream else [reply]
        return "".join(part.response for part in parts), parts[-1].context

    def turn(role, text):
        return f"<|im_start|>{role}\n{text}<|im_end|>\n"

    text, context = generate("int main", system="Be brief.")
    spelled = turn("system", "Be brief.") + turn("user", "int main") + turn("assistant", ANSWER)
    assert text == ANSWER
    assert agent.post("/detokenize", tokens=context)["content"] == spelled.removesuffix("\n")
    assert generate("And?")[0] == ""
    text, longer = generate("And?", context=context)
    assert text == ANSWER and longer[: len(context)] == context


@pytest.mark.parametrize("fields", [{"raw": True}, {"template": "{{ .Prompt }}"}], ids=str)
def test_a_raw_prompt_gets_no_template(server, fields):
    options = {"num_predict": 8, "temperature": 0}
    reply = ollama_client(server).generate("tiny", "Once", options=options, **fields)
    expected = server.post("/v1/completions", prompt="Once", max_tokens=8, temperature=0)
    assert (reply.response, reply.context) == (expected["choices"][0]["text"], None)
    assert reply.prompt_eval_count == expected["usage"]["prompt_tokens"]


def test_a_suffix_fills_in_the_middle(start_server, tmp_path):
    replies = {"<|fim_prefix|>": "wrong", "<|fim_suffix|>": "wrong", "<|fim_middle|>": "return 1;"}
    model = write_scripted_model(tmp_path / "coder.gguf", replies)
    client = ollama_client(start_server("-m", model, "-c", 256, "-t", 1))
    for prefix in ("int f() {", ""):
        assert client.generate("coder", prefix, suffix="}").response == "return 1;"
    assert client.show("coder").capabilities == ["completion", "tools", "insert"]


def test_a_chat_is_never_truncated(agent):
    messages = [{"role": "user", "content": "long " * 1000}, *QUESTION]
    status, reply = agent.request("POST", "/api/chat", {"messages": messages, "truncate": True})
    assert status == 400 and "maximum context length" in reply["error"]


@pytest.mark.parametrize(
    ("route", "fields", "name"),
    [
        ("chat", {"messages": "Hi"}, "messages"),
        ("chat", {"messages": None}, "messages"),
        ("chat", {"messages": [{"role": "robot"}]}, "messages[0].role"),
        ("chat", {"messages": [{"role": "user", "images": [PICTURE]}]}, "messages[0].images"),
        ("chat", {"tools": [{"type": "function"}]}, "tools[0].function.name"),
        ("chat", {"format": "yaml"}, "format"),
        ("chat", {"format": "json", "options": {"grammar": 'root ::= "a"'}}, "format"),
        ("chat", {"format": {"const": 1}, "options": {"json_schema": {"const": 2}}}, "format"),
        ("chat", {"think": "perhaps"}, "think"),
        ("chat", {"stream": "no"}, "stream"),
        ("chat", {"options": 7}, "options"),
        ("chat", {"options": {"temperature": "hot"}}, "options.temperature"),
        ("chat", {"options": {"mirostat": 2}}, "options.mirostat"),
        ("chat", {"top_logprobs": 21}, "top_logprobs"),
        ("generate", {"prompt": None}, "prompt"),
        ("generate", {"images": [PICTURE]}, "images"),
        ("generate", {"template": "[INST] {{ .Prompt }}"}, "template"),
        ("generate", {"raw": True, "system": "Be brief."}, "system"),
        ("generate", {"context": [10**6]}, "context"),
        ("generate", {"suffix": "}"}, "suffix"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_field_is_named_in_ollamas_form(agent, route, fields, name):
    body = {"messages": QUESTION, "prompt": "Hi"} | fields
    status, reply = agent.request("POST", f"/api/{route}", body)
    assert status == 400 and reply["error"].startswith(f"'{name}' ")
