"""All that a client sends reaches the model, in every dialect."""

import json

import pytest
from agent_model import PATH_SCHEMA, chat_call, chat_tool, warm_with_chat
from harness import shared_template

MESSAGES, RESPONSES = "/v1/messages", "/v1/responses"
NUMBERS = {"a": 21.5, "b": 0.9210986675838745, "c": 1030.0, "id": 10**23 + 7, "u": 2**64 - 1}
READ = {"name": "read", "input_schema": PATH_SCHEMA}
SEARCH = {"name": "search", "input_schema": PATH_SCHEMA}
# It fills a page, so that all before it is compared through the cache.
PADDING = "-" * 70


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def text(words):
    return {"type": "text", "text": words}


def compact(data):
    return json.dumps(data, separators=(",", ":"))


def prompt_of(server, *messages, **fields):
    return server.post("/apply-template", messages=messages, **fields)["prompt"]


def assert_same_prompt(server, path, fields, messages, **chat_fields):
    tokens, cached = warm_with_chat(server, messages, **chat_fields)
    usage = server.post(path, max_tokens=1, **fields)["usage"]
    if path == MESSAGES:
        found = usage["cache_read_input_tokens"]
        assert (usage["input_tokens"] + found, found) == (tokens, cached)
    else:
        found = usage["input_tokens_details"]["cached_tokens"]
        assert (usage["input_tokens"], found) == (tokens, cached)


@pytest.fixture(scope="module")
def qwen(start_module_server, make_tiny_model):
    template = shared_template("qwen3.6")
    model = make_tiny_model("llama", "q8_0")
    return start_module_server("-m", model, "-t", 1, "--chat-template-file", template)


@pytest.mark.parametrize(
    "result",
    [
        NUMBERS,
        [{"type": "file", "name": "a.txt"}],
        [{"type": "image", "name": "a.png", "size": 7}, {"type": "dir"}],
        [{"text": "a hit", "score": 0.5}],
        [{"type": "text", "text": "a line", "number": 3}],
        [{"type": "search_result", "url": "https://a.example", "content": "a hit", "score": 0.5}],
        ["a.txt", "b.txt"],
        [],
        10**23,
    ],
    ids=compact,
)
def test_a_result_that_is_data_stays_whole(agent, result):
    prompt = prompt_of(agent, say("user", "Q"), say("tool", result))
    assert f"<tool_response>\n{compact(result)}\n</tool_response>" in prompt


@pytest.mark.parametrize("arguments", [NUMBERS, json.dumps(NUMBERS)], ids=["object", "text"])
def test_numbers_in_past_calls_and_in_tools_stay_whole(agent, arguments):
    call = {"id": "c", "function": {"name": "f", "arguments": arguments}}
    tool = {"type": "function", "function": {"name": "f", "parameters": {"default": NUMBERS}}}
    prompt = prompt_of(
        agent, say("user", "Q"), say("assistant", "", tool_calls=[call]), tools=[tool]
    )
    assert json.dumps(tool) in prompt
    assert json.dumps({"name": "f", "arguments": NUMBERS}) in prompt


def test_past_arguments_may_nest_as_deeply_as_the_settings_allow(start_server, agent_model):
    server = start_server("-m", agent_model, "-t", 1, env={"TERND_LIMITS_JSON_DEPTH": "200"})
    arguments = '{"a": ' + "[" * 150 + "]" * 150 + "}"
    call = {"id": "c", "function": {"name": "f", "arguments": arguments}}
    prompt = prompt_of(server, say("user", "Q"), say("assistant", "", tool_calls=[call]))
    assert f'"arguments": {arguments}' in prompt


def test_each_part_starts_a_line_in_every_dialect(agent):
    parts = [text("notes.md"), text("Summarise" + PADDING)]
    joined = [say("user", "notes.md\nSummarise" + PADDING)]
    assert prompt_of(agent, say("user", parts)) == prompt_of(agent, *joined)
    assert_same_prompt(agent, MESSAGES, {"messages": [say("user", parts)]}, joined)
    assert_same_prompt(agent, RESPONSES, {"input": [say("user", parts)]}, joined)


@pytest.mark.parametrize(
    "message",
    [
        say("user", [{"type": "quote", "body": "WORDS"}]),
        say("user", [{"type": "thinking", "thinking": "WORDS"}]),
        say("user", [{"type": "search_result", "title": "WORDS", "content": [text("a")]}]),
        say(
            "user",
            [{"type": "document", "context": "WORDS", "source": {"type": "text", "data": ""}}],
        ),
        say("tool", [text("a"), {"type": "resource", "resource": {"text": "WORDS"}}]),
        say("assistant", None, refusal="WORDS"),
        say("assistant", "A", reasoning_details=[{"type": "reasoning.text", "text": "WORDS"}]),
        say("assistant", "<think>WORDS</think>A", reasoning_content="Hm."),
        say("assistant", None, tool_calls=[{"custom": {"name": "patch", "input": "WORDS"}}]),
    ],
    ids=range(9),
)
def test_no_text_of_a_past_message_vanishes(agent, message):
    assert "WORDS" in prompt_of(agent, say("user", "Q"), message, say("user", "Q"))


@pytest.mark.parametrize(
    "item",
    [
        {"type": "agent_message", "author": "/root", "content": [text("int main")]},
        {
            "type": "agent_message",
            "content": [{"type": "encrypted_content", "encrypted_content": "int main"}],
        },
        {"type": "local_shell_call", "call_id": "c", "action": {"command": ["int main"]}},
        {"type": "shell_call_output", "call_id": "c", "output": [{"stdout": "int main"}]},
        {"type": "web_search_call", "id": "ws_1", "action": {"query": "int main"}},
        {"type": "never_heard_of", "text": "int main"},
    ],
    ids=lambda item: item["type"],
)
def test_no_item_with_text_vanishes(agent, item):
    """The model answers only if it finds its cue."""
    reply = agent.post(RESPONSES, input=[say("user", "Q"), item, say("user", "Q")])
    assert reply["output"][0]["content"][0]["text"] == "They are one program."


@pytest.mark.parametrize(
    "block",
    [
        {"type": "compaction", "content": "int main"},
        {"type": "mcp_tool_result", "tool_use_id": "t", "content": [text("int main")]},
    ],
    ids=lambda block: block["type"],
)
def test_no_block_with_text_vanishes(agent, block):
    reply = agent.post(
        MESSAGES, messages=[say("user", "Q"), say("assistant", [block]), say("user", "Q")]
    )
    assert reply["content"] == [text("They are one program.")]


def test_a_system_message_after_results_keeps_the_turns_reasoning(qwen):
    turn = say("assistant", "", reasoning_content="Hm.", tool_calls=[chat_call("t", "read")])
    prompt = prompt_of(qwen, say("user", "Q"), turn, say("tool", "R"), say("system", "env"))
    assert "<think>\nHm.\n</think>" in prompt
    assert "<tool_response>\nR\n\nenv\n</tool_response>" in prompt


def test_claude_codes_reminders_after_results_keep_the_turns_reasoning(qwen):
    reminder, late = "<system-reminder>Be brief.</system-reminder>", "env" + PADDING
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "x"}
    sent = [
        say("user", "Q"),
        say("assistant", [thought, {"type": "tool_use", "id": "t", "name": "read", "input": {}}]),
        say("user", [{"type": "tool_result", "tool_use_id": "t", "content": "R"}, text(reminder)]),
        say("system", late),
    ]
    turn = say("assistant", "", reasoning_content="Hm.", tool_calls=[chat_call("t", "read")])
    seen = [say("user", "Q"), turn, say("tool", f"R\n{reminder}\n\n{late}")]
    assert_same_prompt(qwen, MESSAGES, {"messages": sent}, seen)


def test_a_last_system_message_does_not_cost_a_hybrid_model_its_snapshot(
    start_server, make_tiny_model
):
    template = shared_template("qwen3.6")
    server = start_server(
        "-m", make_tiny_model("qwen35", "q8_0"), "--chat-template-file", template, "-t", 1
    )

    def cached(question):
        messages = [say("system", "7" * 600), say("user", question), say("system", "8" * 200)]
        usage = server.post("/v1/chat/completions", messages=messages, max_tokens=1)["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"]

    assert (cached("one"), cached("two")) == (0, 576)


def introduced(name):
    return "You can now call this function: " + json.dumps(chat_tool(name))


def test_a_deferred_tool_is_shown_where_it_is_referenced_and_can_be_called(agent):
    tools = [SEARCH, READ | {"defer_loading": True}, SEARCH | {"name": "x", "defer_loading": True}]
    references = [{"type": "tool_reference", "tool_name": "read"}] * 2
    sent = [
        say("user", "Read and talk"),
        say("assistant", [{"type": "tool_use", "id": "t", "name": "search", "input": {}}]),
        say("user", [{"type": "tool_result", "tool_use_id": "t", "content": references}]),
        say("user", PADDING),
    ]
    seen = [
        sent[0],
        say("assistant", "", tool_calls=[chat_call("t", "search")]),
        say("tool", introduced("read") + "\nTool: read"),
        sent[-1],
    ]
    fields = {"messages": sent, "tools": tools}
    assert_same_prompt(agent, MESSAGES, fields, seen, tools=[chat_tool("search")])
    assert agent.post(MESSAGES, **fields)["content"][1]["name"] == "read"


def test_tools_deferred_to_a_hosted_search_are_listed(agent):
    hosted = {"type": "tool_search_tool_regex_20251119", "name": "tool_search"}
    messages = [say("user", PADDING)]
    fields = {"messages": messages, "tools": [SEARCH, hosted, READ | {"defer_loading": True}]}
    assert_same_prompt(
        agent, MESSAGES, fields, messages, tools=[chat_tool("search"), chat_tool("read")]
    )


def test_tools_that_codex_finds_are_shown_where_it_finds_them(agent):
    search, read = (
        {"type": "function", **chat_tool(name)["function"]} for name in ("search", "read")
    )
    sent = [
        say("user", "Q"),
        {"type": "tool_search_call", "call_id": "t", "arguments": {"query": "files"}},
        {"type": "tool_search_output", "call_id": "t", "tools": [read]},
        say("user", PADDING),
    ]
    call = say("assistant", "", tool_calls=[chat_call("t", "tool_search", query="files")])
    seen = [sent[0], call, say("tool", introduced("read")), sent[-1]]
    assert_same_prompt(
        agent, RESPONSES, {"input": sent, "tools": [search]}, seen, tools=[chat_tool("search")]
    )


def test_a_namespaces_description_comes_with_its_first_tool(agent):
    space = {
        "type": "namespace",
        "name": "git",
        "description": "int main",
        "tools": [{"name": "log"}],
    }
    reply = agent.post(RESPONSES, input="Q", tools=[space])
    assert reply["output"][0]["content"][0]["text"] == "They are one program."
