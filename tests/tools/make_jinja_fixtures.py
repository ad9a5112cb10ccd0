#!/usr/bin/env python3
"""Writes what Python's jinja2 renders into tests/fixtures/jinja.

    tests/tools/make_jinja_fixtures.py [SHARED_DATA]

language.jsonl has a line `[template, output]` for each case, with null where jinja2 raises. To add
a case, add a line `[template]` and run this. Given the folder of public data, it also remakes
chat_digests.json: a digest of each real template's output for each of conversations.json.
"""

import argparse
import copy
import json
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import SandboxedEnvironment

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures" / "jinja"
NOW = datetime(2025, 3, 7, 14, 5, 9)
TOKENS = {"bos_token": "<|endoftext|>", "eos_token": "<|im_end|>"}


class Generation(Extension):
    tags = {"generation"}

    def parse(self, parser: Parser) -> nodes.Node:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | str | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    return json.dumps(
        value,
        ensure_ascii=ensure_ascii,
        indent=indent,
        separators=separators,
        sort_keys=sort_keys,
    )


def make_environment() -> SandboxedEnvironment:
    """That of transformers, but with `do`, and with lists and dicts that may be changed."""
    environment = SandboxedEnvironment(
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=[Generation, "jinja2.ext.loopcontrols", "jinja2.ext.do"],
    )
    environment.filters["tojson"] = to_json
    environment.globals.update(raise_exception=raise_exception, strftime_now=NOW.strftime)
    return environment


def render(source: str, variables: dict[str, Any]) -> str | None:
    try:
        return make_environment().from_string(source).render(copy.deepcopy(variables))
    except Exception:
        return None


def digest(text: str | None) -> str | None:
    """64-bit FNV-1a."""
    if text is None:
        return None
    state = 0xCBF29CE484222325
    for byte in text.encode():
        state = (state ^ byte) * 0x100000001B3 % 2**64
    return f"{state:016x}"


def read_json(name: str) -> Any:
    return json.loads((FIXTURES / name).read_text(encoding="utf-8"))


def remake_language() -> None:
    path = FIXTURES / "language.jsonl"
    variables = read_json("variables.json")
    sources = [json.loads(line)[0] for line in path.read_bytes().splitlines()]
    lines = [json.dumps([text, render(text, variables)], ensure_ascii=False) for text in sources]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def chat_variables() -> list[dict[str, Any]]:
    fixture = read_json("conversations.json")
    return [
        TOKENS
        | {"add_generation_prompt": True}
        | ({"tools": fixture["tools"]} if conversation.get("with_tools") else {})
        | conversation.get("variables", {})
        | {"messages": conversation["messages"]}
        for conversation in fixture["conversations"]
    ]


def remake_digests(data: Path) -> None:
    lines = []
    for path in sorted([*data.glob("chat-templates/*.jinja"), *data.glob("bonsai/*.jinja")]):
        source = path.read_bytes().decode()
        outputs = [digest(render(source, variables)) for variables in chat_variables()]
        entry = {"source": digest(source), "outputs": outputs}
        lines.append(f'"{path.relative_to(data)}": {json.dumps(entry)}')
    (FIXTURES / "chat_digests.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description="Remakes the Jinja fixtures with jinja2.")
    parser.add_argument("shared_data", nargs="?", type=Path)
    data = parser.parse_args().shared_data
    remake_language()
    if data:
        remake_digests(data)


if __name__ == "__main__":
    main()
