"""A scripted model that thinks, calls tools and answers, and helpers for the dialects' tests."""

import json

import pytest
from scripted_model import write_scripted_model

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}"
    "{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

PATH_SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
PATCH = '*** Begin Patch\n-\tputs("é😀");\n+\tputs("\\n");\n*** End Patch\n'
THOUGHT, REMARK, ANSWER = "Both files are needed.", "Reading them.", "They are one program."


def call(name, **arguments):
    """Letters are not escaped, since a tool's grammar allows only their plain spelling."""
    text = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    return f"<tool_call>\n{text}\n</tool_call>"


REPLIES = {
    "Compare a.c and b.c": (
        f"<think>{THOUGHT}</think>{REMARK}{call('read', path='a.c')}\n{call('read', path='b.c')}"
    ),
    "Patch a.c": f"{call('mcp__git__log', path='a.c')}\n{call('apply_patch', input=PATCH)}",
    "Read and talk": f"{REMARK}{call('read', path='a.c')}{ANSWER}",
    "int main": ANSWER,
}


@pytest.fixture(scope="session")
def agent_model(tmp_path_factory):
    return write_scripted_model(tmp_path_factory.mktemp("agent") / "agent.gguf", REPLIES, TEMPLATE)


@pytest.fixture(scope="module")
def agent(start_module_server, agent_model):
    return start_module_server("-m", agent_model, "-c", 4096, "-t", 1)


def named_events(server, path, **fields):
    """The data of each event of a stream, whose name must be its type."""
    events = []
    for event in server.post(path, stream=True, **fields).removesuffix("\n\n").split("\n\n"):
        name, data = event.split("\n")
        events.append(json.loads(data.removeprefix("data: ")))
        assert name == f"event: {events[-1]['type']}"
    return events


def chat_tool(name):
    return {"type": "function", "function": {"name": name, "parameters": PATH_SCHEMA}}


def chat_call(call_id, name, **arguments):
    return {"id": call_id, "function": {"name": name, "arguments": arguments}}


def warm_with_chat(server, messages, **fields):
    """Gives the prompt's tokens, and how many of them the same prompt will now find cached."""
    reply = server.post("/v1/chat/completions", messages=messages, max_tokens=1, **fields)
    tokens = reply["usage"]["prompt_tokens"]
    return tokens, (tokens - 1) // 64 * 64
