"""The fields in which llama-server's and vLLM's clients ask for a constrained answer."""

import json
import re

import pytest

CHAT = "/v1/chat/completions"
SCHEMA = {"type": "object", "properties": {"a": {"enum": [7]}}, "required": ["a"]}
SCHEMA["additionalProperties"] = False
OBJECT = r'\{\s*"a":\s*7\s*\}'
GBNF = 'root ::= "x" [0-9]{3}'


def answer(server, messages=({"role": "user", "content": "Hi"},), **fields):
    (choice,) = server.post(CHAT, messages=messages, max_tokens=64, seed=1, **fields)["choices"]
    assert choice["finish_reason"] == "stop"
    return choice["message"]["content"]


@pytest.mark.parametrize(
    ("fields", "pattern"),
    [
        ({"grammar": GBNF}, r"x\d{3}"),
        ({"grammar": GBNF, "json_schema": {}}, r"x\d{3}"),
        ({"guided_grammar": GBNF}, r"x\d{3}"),
        ({"guided_grammar": 'start: "y" /[0-9]/'}, r"y\d"),
        ({"guided_regex": "[a-c]{2}-z"}, "[a-c]{2}-z"),
        ({"guided_choice": ["a.c", "b|d"]}, r"a\.c|b\|d"),
        ({"guided_json": json.dumps(SCHEMA)}, OBJECT),
        ({"json_schema": SCHEMA, "grammar": ""}, OBJECT),
        ({"json_schema": SCHEMA, "response_format": {"type": "json_object"}}, OBJECT),
        ({"structured_outputs": {"json": SCHEMA}}, OBJECT),
        ({"structured_outputs": {"regex": "q+?r|s", "json": None}}, "q+r|s"),
        ({"structured_outputs": {"choice": ["yes", "no"]}}, "yes|no"),
        ({"structured_outputs": {"grammar": GBNF}}, r"x\d{3}"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_each_field_holds_the_answer(server, fields, pattern):
    assert re.fullmatch(pattern, answer(server, **fields), re.ASCII)


def test_a_raw_prompt_takes_them_too(server):
    assert re.fullmatch(r"x\d{3}", server.post("/completion", prompt="a", grammar=GBNF)["content"])


def test_a_continued_message_is_the_start_of_the_constrained_text(server):
    def rest(start, **fields):
        turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": start}]
        return answer(server, turns, **fields)

    assert re.fullmatch(r"\d{2}", rest("x4", grammar=GBNF))
    assert json.loads('{"a":' + rest('{"a":', json_schema=SCHEMA)) == {"a": 7}


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"grammar": "root ::= ("}, "grammar"),
        ({"grammar": 7}, "grammar"),
        ({"guided_regex": r"(a)\1"}, "guided_regex"),
        ({"guided_json": "{"}, "guided_json"),
        ({"guided_choice": ["a", 1]}, "guided_choice[1]"),
        ({"grammar": GBNF, "guided_regex": "a"}, "guided_regex"),
        ({"grammar": GBNF, "response_format": {"type": "json_object"}}, "response_format"),
        ({"structured_outputs": {"regex": "a", "choice": ["a"]}}, "structured_outputs.choice"),
        ({"structured_outputs": {"structural_tag": "{}"}}, "structured_outputs.structural_tag"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_one_is_named(server, fields, param):
    status, reply = server.request("POST", "/v1/completions", {"prompt": "a"} | fields)
    assert (status, reply["error"]["param"]) == (400, param)
