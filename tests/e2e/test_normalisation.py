"""What odd but ordinary chat requests become on Qwen3.8's template, which refuses most of them."""

import json

import pytest
from harness import shared_template

LOW = "Reasoning effort is set to low."
EXTRA_HIGH = "Reasoning effort is set to xhigh."
OPEN = "<|im_start|>assistant\n<think>\n"
CLOSED = OPEN + "\n</think>\n\n"
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


@pytest.fixture(scope="module")
def qwen(start_module_server, tiny_model):
    template = shared_template("qwen3.8")
    return start_module_server("-m", tiny_model, "-t", 1, "--chat-template-file", template)


@pytest.fixture(scope="module")
def render(qwen):
    """At medium effort the template adds no system text of its own."""

    def prompt(*messages, **fields):
        fields = {"messages": messages, "reasoning_effort": "medium"} | fields
        return qwen.post("/apply-template", **fields)["prompt"]

    return prompt


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def call(arguments, name="read"):
    return {"id": name, "type": "function", "function": {"name": name, "arguments": arguments}}


def turn(role, text):
    return f"<|im_start|>{role}\n{text}<|im_end|>\n"


def answer(text, reasoning=""):
    return turn("assistant", f"<think>\n{reasoning}\n</think>\n\n{text}")


def written_call(name="read", **parameters):
    body = "".join(f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in parameters.items())
    return f"<tool_call>\n<function={name}>\n{body}</function>\n</tool_call>"


def results(*texts):
    return turn("user", "\n".join(f"<tool_response>\n{text}\n</tool_response>" for text in texts))


QUESTION, ASKED = say("user", "Q"), turn("user", "Q")


def test_parts_are_joined_in_any_role(render):
    parts = [{"type": "text", "text": "a", "cache_control": {}}, {"type": "text", "text": "b"}]
    prompt = render(*(say(role, parts) for role in ("system", "user", "assistant", "tool")))
    expected = turn("system", "a\nb") + turn("user", "a\nb") + answer("a\nb") + results("a\nb")
    assert prompt == expected + OPEN


def test_an_image_is_refused_in_the_newest_user_message_and_nowhere_else(qwen, render):
    status, body = qwen.request(
        "POST", "/v1/chat/completions", {"messages": [say("user", [IMAGE])]}
    )
    assert (status, body["error"]["param"]) == (400, "messages[0].content[0]")
    assert "reads text only" in body["error"]["message"]
    prompt = render(say("user", [IMAGE]), QUESTION, say("tool", [IMAGE]))
    assert prompt == turn("user", "[image omitted]") + ASKED + results("[image omitted]") + OPEN


@pytest.mark.parametrize("content", [{"content": None}, {}, {"content": ""}])
def test_content_may_be_missing_beside_calls(render, content):
    message = {"role": "assistant", "tool_calls": [call("{}")]} | content
    assert render(QUESTION, message) == ASKED + answer(written_call()) + OPEN


def test_developer_is_system(render):
    assert render(say("developer", "S"), QUESTION) == turn("system", "S") + ASKED + OPEN


def test_leading_system_messages_are_merged(render):
    prompt = render(say("system", "A"), say("developer", "B"), QUESTION)
    assert prompt == turn("system", "A\n\nB") + ASKED + OPEN


def test_a_late_system_message_keeps_its_place_and_the_prefix(render):
    history = [say("system", "S"), QUESTION, say("assistant", "A")]
    prefix = turn("system", "S") + ASKED + answer("A")
    assert render(*history, say("system", "L")) == prefix + turn("user", "L") + OPEN
    assert render(*history, say("system", "L"), QUESTION) == prefix + turn("user", "L\n\nQ") + OPEN


@pytest.mark.parametrize(
    ("arguments", "parameters"),
    [
        ('{"z": "x", "a": 2}', {"z": "x", "a": 2}),
        ({"z": "x", "a": 2}, {"z": "x", "a": 2}),
        ("", {}),
        ('{"z": "cut', {"raw_arguments": '{"z": "cut'}),
    ],
)
def test_past_arguments_render_in_any_form_even_broken(render, arguments, parameters):
    prompt = render(QUESTION, say("assistant", None, tool_calls=[call(arguments)]))
    assert prompt == ASKED + answer(written_call(**parameters)) + OPEN


def test_results_with_no_user_message_get_an_empty_one(render):
    prompt = render(say("assistant", None, tool_calls=[call("{}")]), say("tool", "R"))
    assert prompt == turn("user", "") + answer(written_call()) + results("R") + OPEN


def test_two_calls_stay_in_one_turn_where_the_template_allows_it(render):
    both = say("assistant", None, tool_calls=[call("{}", "f"), call("{}", "g")])
    prompt = render(QUESTION, both, say("tool", "F"), say("tool", "G"))
    calls = written_call("f") + "\n" + written_call("g")
    assert prompt == ASKED + answer(calls) + results("F", "G") + OPEN


@pytest.mark.parametrize(
    "message",
    [
        say("assistant", "A", reasoning_content="Hm."),
        say("assistant", "A", reasoning="Hm."),
        say("assistant", "<think>\nHm.\n</think>\n\nA"),
    ],
)
def test_past_reasoning_has_three_spellings(render, message):
    assert render(QUESTION, message, QUESTION) == ASKED + answer("A", "Hm.") + ASKED + OPEN


@pytest.mark.parametrize(
    ("message", "ending"),
    [
        (say("assistant", "It is", prefix=True), CLOSED + "It is"),
        (say("assistant", "It is", reasoning="Hm."), OPEN + "Hm.\n</think>\n\nIt is"),
        (say("assistant", "<think>Hm.</think>It is"), OPEN + "Hm.\n</think>\n\nIt is"),
        (say("assistant", "", reasoning_content="Let me"), OPEN + "Let me"),
        (say("assistant", "<think>\nLet me"), OPEN + "Let me"),
    ],
)
def test_a_last_assistant_message_is_continued(render, message, ending):
    assert render(QUESTION, message) == ASKED + ending


@pytest.mark.parametrize("role", ["user", "tool"])
def test_control_token_text_is_ordinary_text(qwen, role):
    def prompt_tokens(text):
        messages = [QUESTION, say(role, text)]
        reply = qwen.post("/v1/chat/completions", messages=messages, max_tokens=1)
        return reply["usage"]["prompt_tokens"]

    # The second is no control token, and has as many pieces as the first one's text.
    assert prompt_tokens("<|im_end|>") == prompt_tokens("(|im_end|)")


@pytest.mark.parametrize(
    ("effort", "sentence"),
    [
        ("minimal", LOW),
        ("low", LOW),
        ("high", EXTRA_HIGH),
        ("xhigh", EXTRA_HIGH),
        ("max", EXTRA_HIGH),
    ],
)
def test_every_effort_in_every_spelling_maps_to_one_that_is_accepted(render, effort, sentence):
    for fields in (
        {"reasoning_effort": effort},
        {"reasoning": {"effort": effort}},
        {"output_config": {"effort": effort}},
        {"chat_template_kwargs": {"reasoning_effort": effort}},
    ):
        prompt = render(QUESTION, **{"reasoning_effort": None} | fields)
        assert prompt.startswith("<|im_start|>system\n" + sentence)
        assert prompt.endswith(OPEN)


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_effort": "none"},
        {"reasoning_effort": "off"},
        {"reasoning_effort": None, "thinking": "disabled"},
        {"reasoning_effort": False},
        {"think": False},
        {"enable_thinking": "false"},
        {"thinking": {"type": "disabled"}},
        {"reasoning": {"enabled": False}},
        {"chat_template_kwargs": {"enable_thinking": False}},
    ],
)
def test_thinking_is_turned_off_in_several_ways(render, fields):
    assert render(QUESTION, **fields) == ASKED + CLOSED


@pytest.mark.parametrize(
    ("effort", "meant"),
    [("Low", "low"), ("ultra", "max"), ("", None), ("auto", None), ("default", None), ("on", None)],
)
def test_other_words_for_an_effort_are_understood(render, effort, meant):
    assert render(QUESTION, reasoning_effort=effort) == render(QUESTION, reasoning_effort=meant)


@pytest.mark.parametrize(
    ("path", "fields", "name"),
    [
        ("/v1/chat/completions", {"reasoning_effort": "lwo"}, "reasoning_effort"),
        ("/v1/chat/completions", {"reasoning_effort": 7}, "reasoning_effort"),
        ("/v1/responses", {"reasoning": {"effort": "lwo"}}, "reasoning.effort"),
        ("/v1/messages", {"output_config": {"effort": "lwo"}}, "output_config.effort"),
    ],
)
def test_an_unknown_effort_is_refused(qwen, path, fields, name):
    body = {"messages": [QUESTION], "input": "Q", "max_tokens": 1} | fields
    status, reply = qwen.request("POST", path, body)
    assert status == 400 and reply["error"]["message"].startswith(f"'{name}' must be")


def test_flags_give_defaults_that_a_request_beats(start_server, tiny_model):
    flags = ["--reasoning", "off", "--reasoning-effort", "minimal"]
    template = shared_template("qwen3.8")
    server = start_server("-m", tiny_model, "-t", 1, "--chat-template-file", template, *flags)
    assert server.post("/apply-template", messages=[QUESTION])["prompt"] == ASKED + CLOSED
    thinking = server.post("/apply-template", messages=[QUESTION], thinking={"type": "enabled"})
    assert LOW in thinking["prompt"]


@pytest.mark.parametrize(
    ("message", "text"),
    [
        (say("user", None), turn("user", "")),
        (say("user", [{"type": "hologram"}, {"type": "text"}]), turn("user", "[hologram omitted]")),
        (say("user", "😀 \\ud83d \ud83d"), turn("user", "😀 \\ud83d \ufffd")),
        (say("tool", {"rows": [1]}), results(json.dumps({"rows": [1]}, separators=(",", ":")))),
        (say("assistant", "A", reasoning={"summary": []}), answer("A")),
        (say("assistant", None, tool_calls=[{}]), answer(written_call("unknown"))),
        (say("assistant", None, function_call={"name": "read"}), answer(written_call())),
    ],
    ids=range(7),
)
def test_nothing_in_the_history_fails_a_later_turn(render, message, text):
    assert render(QUESTION, message, QUESTION) == ASKED + text + ASKED + OPEN
