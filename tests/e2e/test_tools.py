"""Tool calls and reasoning through the daemon, from models that recite their replies."""

import json
import re
import subprocess

import pytest
from harness import clean_environment, shared_template
from scripted_model import CHATML, write_scripted_model

CHAT = "/v1/chat/completions"
THINKING = CHATML.replace("assistant\n", "assistant\n<think>\n")
SCHEMA = {
    "type": "object",
    "properties": {"path": {"type": "string"}, "lines": {"type": "integer"}},
    "required": ["path"],
}
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]
CALLS = [{"path": " é\n", "lines": 3}, {"path": "007"}]

IN_JSON = "\n".join(
    f"<tool_call>\n{json.dumps({'name': 'read', 'arguments': call})}\n</tool_call>"
    for call in CALLS
)
IN_PARAMETERS = "\n".join(
    "<tool_call>\n<function=read>\n"
    + "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in call.items())
    + "</function>\n</tool_call>"
    for call in CALLS
)
THOUGHT = "I need both.\n</think>"


def script(calls):
    return {
        "Read them": f"{THOUGHT}\n\nReading.\n\n{calls}",
        "int main": "Easy.\n</think>\n\nIt is a program.",
        "Stray": f"{THOUGHT}\n\n{calls.replace('read', 'erase')}",
    }


@pytest.fixture(scope="module", params=["built-in", "qwen3.8"])
def model(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("scripted") / "model.gguf"
    if request.param == "built-in":
        return write_scripted_model(path, script(IN_JSON), THINKING)
    return write_scripted_model(path, script(IN_PARAMETERS), shared_template("qwen3.8").read_text())


@pytest.fixture(scope="module")
def agent(start_module_server, model):
    return start_module_server("-m", model, "-t", 1)


def ask(text="Read them", **fields):
    return {
        "model": "any",
        "messages": [{"role": "user", "content": text}],
        "tools": TOOLS,
    } | fields


def arguments_of(message):
    return [json.loads(call.function.arguments) for call in message.tool_calls]


def test_the_stream_helper_completes_an_exchange(agent):
    def reply(messages):
        with agent.client.chat.completions.stream(**ask(messages=messages)) as stream:
            return stream.get_final_completion().choices[0]

    messages = ask()["messages"]
    first = reply(messages)
    assert first.finish_reason == "tool_calls"
    assert (first.message.reasoning_content, first.message.content) == ("I need both.", "Reading.")
    assert arguments_of(first.message) == CALLS
    ids = [call.id for call in first.message.tool_calls]
    assert len(set(ids)) == 2 and all(re.fullmatch("[A-Za-z0-9]{9}", each) for each in ids)

    messages.append(first.message)
    messages += [{"role": "tool", "tool_call_id": each, "content": "int main"} for each in ids]
    second = reply(messages)
    assert (second.finish_reason, second.message.content) == ("stop", "It is a program.")
    assert not second.message.tool_calls


def test_chunks_have_the_standard_form_and_join_to_the_whole_reply(agent):
    _, text = agent.request("POST", CHAT, ask(stream=True, stream_options={"include_usage": True}))
    *chunks, usage = [
        json.loads(data) for data in re.findall(r"^data: (\{.*)$", text, re.MULTILINE)
    ]
    assert [chunk["choices"][0]["finish_reason"] for chunk in chunks[-2:]] == [None, "tool_calls"]
    first, *deltas, last = [chunk["choices"][0]["delta"] for chunk in chunks]
    assert (first, last) == ({"role": "assistant", "content": ""}, {})
    assert all(len(delta) == 1 for delta in deltas)

    whole = agent.post(CHAT, **ask())
    message = whole["choices"][0]["message"]
    for key in ("reasoning_content", "content"):
        assert "".join(delta.get(key, "") for delta in deltas) == message[key]
    parts = [part for delta in deltas for part in delta.get("tool_calls", [])]
    for index, call in enumerate(message["tool_calls"]):
        head, *rest = [part for part in parts if part["index"] == index]
        function = {"name": "read", "arguments": ""}
        assert head == {"index": index, "id": head["id"], "type": "function", "function": function}
        pieces = [part["function"]["arguments"] for part in rest]
        assert rest == [{"index": index, "function": {"arguments": piece}} for piece in pieces]
        assert len(pieces) > 2 and "".join(pieces) == call["function"]["arguments"]
    for reply in (usage, whole):
        assert reply["usage"]["completion_tokens_details"] == {
            "reasoning_tokens": len(THOUGHT) // 3
        }


def test_a_call_that_the_limit_cuts_off_ends_with_length(agent):
    choice = agent.post(CHAT, **ask(max_tokens=30))["choices"][0]
    assert choice["finish_reason"] == "length"
    assert choice["message"]["content"] == "Reading."
    with pytest.raises(json.JSONDecodeError):
        json.loads(choice["message"]["tool_calls"][0]["function"]["arguments"])


def test_without_parallel_calls_there_is_one(agent):
    choice = agent.client.chat.completions.create(**ask(parallel_tool_calls=False)).choices[0]
    assert (choice.finish_reason, arguments_of(choice.message)) == ("tool_calls", CALLS[:1])


@pytest.mark.parametrize("fields", [{"tools": []}, {"tool_choice": "none"}])
def test_with_no_tools_on_offer_their_markup_is_text(agent, fields):
    choice = agent.post(CHAT, **ask(**fields))["choices"][0]
    assert choice["finish_reason"] == "stop"
    assert choice["message"]["content"] in (f"Reading.\n\n{c}" for c in (IN_JSON, IN_PARAMETERS))


def test_a_call_outside_the_allowed_tools_is_text_and_is_counted(agent):
    before = agent.metric("ternd_tool_parse_failures_total")
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": TOOLS}}
    message = agent.post(CHAT, **ask("Stray", tool_choice=choice))["choices"][0]["message"]
    assert message["content"].startswith("<tool_call>") and "tool_calls" not in message
    assert agent.metric("ternd_tool_parse_failures_total") == before + 2


def test_a_call_of_a_tool_that_was_not_offered_is_a_call(agent):
    message = agent.client.chat.completions.create(**ask("Stray")).choices[0].message
    assert [call.function.name for call in message.tool_calls] == ["erase", "erase"]
    assert arguments_of(message)[1] == CALLS[1]


def test_run_shows_reasoning_between_its_tags(ternd, model):
    command = [ternd, "run", "-m", model, "-t", "1", "-p", "int main"]
    output = subprocess.check_output(command, text=True, env=clean_environment())
    assert output == "<think>\nEasy.\n</think>\n\nIt is a program.\n"


def test_a_template_whose_calls_cannot_be_parsed_gets_the_built_in_form(start_server, tmp_path):
    template = "{% for tool in tools %}[{{ tool.function.name }}]{% endfor %}" + THINKING
    model = write_scripted_model(tmp_path / "m.gguf", script(IN_JSON), template)
    server = start_server("-m", model, "-t", 1)
    assert server.post("/apply-template", **ask())["prompt"].startswith(
        "<|im_start|>system\n# Tools"
    )
    assert arguments_of(server.client.chat.completions.create(**ask()).choices[0].message) == CALLS


@pytest.mark.parametrize("tool_choice", ["auto", "required"])
def test_mistrals_form_is_learnt_from_its_template(start_server, tmp_path, tool_choice):
    calls = [{"name": "read", "arguments": call, "id": "a1b2c3d4e"} for call in CALLS]
    replies = {"Read them": f"[TOOL_CALLS]{json.dumps(calls)}", "int main": "It is a program."}
    template = shared_template("mistral-nemo").read_text()
    server = start_server("-m", write_scripted_model(tmp_path / "m.gguf", replies, template))
    message = server.post(CHAT, **ask(tool_choice=tool_choice))["choices"][0]["message"]
    assert [json.loads(call["function"]["arguments"]) for call in message["tool_calls"]] == CALLS
    assert not message["content"]

    results = [
        {"role": "tool", "tool_call_id": call["id"], "content": "int main"}
        for call in message["tool_calls"]
    ]
    request = ask(messages=[*ask()["messages"], message, *results])
    assert '[TOOL_CALLS][{"name": "read"' in server.post("/apply-template", **request)["prompt"]
    assert server.post(CHAT, **request)["choices"][0]["message"]["content"] == "It is a program."


@pytest.mark.full
def test_a_real_model_makes_a_required_call_and_uses_its_result(start_server, pull_model):
    server = start_server("-m", pull_model("HuggingFaceTB/SmolLM2-1.7B-Instruct"))
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    weather = {"name": "get_weather", "description": "The weather in a city.", "parameters": city}
    request = ask("What is the temperature in Paris?", temperature=0, max_tokens=80)
    request["tools"] = [{"type": "function", "function": weather}]

    choice = server.client.chat.completions.create(**request, tool_choice="required").choices[0]
    assert choice.finish_reason == "tool_calls"
    assert "Paris" in arguments_of(choice.message)[0]["city"]

    call = choice.message.tool_calls[0]
    result = {"role": "tool", "tool_call_id": call.id, "content": '{"celsius": 23}'}
    request["messages"] += [choice.message, result]
    follow_up = server.client.chat.completions.create(**request).choices[0]
    assert follow_up.finish_reason == "stop"
    assert "23" in follow_up.message.content
