#!/usr/bin/env python3
"""Records where jinja2 puts a model's calls in the output of public chat templates.

    tests/tools/make_calls_fixture.py TEMPLATES

TEMPLATES is `models/templates` of TheTom/llama-cpp-turboquant at 69d8e4be4. For each template that
shows a call, tests/fixtures/jinja/public_calls.json gets a digest of the output and the bytes of it
that a model would write. It holds none of the templates' text.
"""

import argparse
import json
import os
import re
from pathlib import Path
from typing import Any

from make_jinja_fixtures import FIXTURES, TOKENS, digest, render

QUESTION = {"role": "user", "content": "Please change it."}
THOUGHT = "One edit will do."
PROPERTIES: dict[str, dict[str, Any]] = {
    "all": {"type": "boolean"},
    "code": {"type": "string"},
    "line": {"type": "integer"},
    "list": {"type": "array", "items": {}},
    "text": {"type": "string"},
}
ARGUMENTS = {
    "all": True,
    "code": "007",
    "line": -12,
    "list": [1.5, "it's", {"key": False}],
    "text": 'if (a < b) {\n  puts("é\\n");\n}',
}

# The tokens at which these models stop.
END = re.compile(
    r"<\|(im_end|eot_id|eom_id|end_of_text|end|END_OF_TURN_TOKEN|START_OF_TURN_TOKEN|message_sep"
    r"|call|calls)\|>|<\|tool_response>|<turn\|>|<seed:eos>|\[e~\[|<SPECIAL_12>|<sep>"
    r"|<｜end▁of▁sentence｜>|\Z"
)


def tool(name: str, properties: dict[str, dict[str, Any]]) -> dict[str, Any]:
    described = {key: schema | {"description": "Any."} for key, schema in properties.items()}
    parameters = {"type": "object", "properties": described, "required": []}
    function = {"name": name, "description": "A tool.", "parameters": parameters}
    return {"type": "function", "function": function}


def call(call_id: str, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


VARIABLES = TOKENS | {"tools": [tool("edit_file", PROPERTIES), tool("get-time", {})]}
CALLS = [call("a1b2c3d4e", "edit_file", ARGUMENTS), call("f5g6h7i8j", "get-time", {})]


def reply_start(prompt: str, text: str) -> int:
    """History may lack what the prompt ends with, or close a block that the prompt has closed."""
    start = len(os.path.commonprefix([prompt, text]))
    if start == len(prompt):
        return start
    if (opened := text.rfind("<", 0, start)) > text.rfind(">", 0, start):
        start = opened
    for markup in ("<|CHATBOT_TOKEN|>", "</think>" if prompt.endswith("</think>") else ""):
        start += len(markup) if text.startswith(markup, start) else 0
    return start


def make_case(source: str, calls: int, thinks: bool) -> dict[str, Any] | None:
    variables = VARIABLES | ({"enable_thinking": True} if thinks else {})
    reply = {"role": "assistant", "content": "", "tool_calls": CALLS[:calls]}
    reply |= {"reasoning_content": THOUGHT} if thinks else {}
    prompt = render(source, variables | {"messages": [QUESTION], "add_generation_prompt": True})
    text = render(
        source, variables | {"messages": [QUESTION, reply], "add_generation_prompt": False}
    )
    if prompt is None or text is None:
        return None
    head, tail = text.split(QUESTION["content"])
    start = reply_start(prompt.split(QUESTION["content"])[1], tail)
    last_name = tail.find(CALLS[calls - 1]["function"]["name"], start)
    if last_name < 0 or (thinks and THOUGHT not in tail):
        return None
    end = END.search(tail, last_name)
    assert end is not None
    offsets = [len((head + QUESTION["content"] + tail[:i]).encode()) for i in (start, end.start())]
    return {"calls": calls, "thinks": thinks, "digest": digest(text), "reply": offsets}


def main() -> None:
    parser = argparse.ArgumentParser(description="Remakes public_calls.json with jinja2.")
    parser.add_argument("templates", type=Path)
    lines = []
    for path in sorted(parser.parse_args().templates.glob("*.jinja")):
        source = path.read_bytes().decode()
        cases = [make_case(source, 2, t) or make_case(source, 1, t) for t in (False, True)]
        if cases[0]:
            lines.append(f'"{path.stem}": {json.dumps([case for case in cases if case])}')
    inputs = {"variables": VARIABLES, "question": QUESTION, "thought": THOUGHT, "calls": CALLS}
    text = f'{{"inputs": {json.dumps(inputs)},\n"templates": {{\n' + ",\n".join(lines) + "\n}}\n"
    (FIXTURES / "public_calls.json").write_text(text)


if __name__ == "__main__":
    main()
