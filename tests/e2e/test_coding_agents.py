"""Codex, Claude Code and Crush, unmodified, work with a scripted hybrid model."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from coding_agents import CLAUDE_CODE, CODEX, CONTEXT, CRUSH, KEY, PATCHING_CODEX
from harness import Server, wait_until
from isolation import run_isolated, run_program
from scripted_model import write_scripted_model

# It has the habits of Qwen3.6's that bear on the cache: the tools open the prompt, a system message
# may come only first, a turn starts inside a thought, and a new question drops the past thoughts.
TEMPLATE = r"""
{%- set seen = namespace(question=0) %}
{%- for m in messages if m.role == 'user' %}{% set seen.question = loop.length %}{% endfor %}
{{- '<|im_start|>system\n' }}
{%- for tool in tools or [] %}{{ tool | tojson + '\n' }}{% endfor %}
{{- messages[0].content if messages[0].role == 'system' }}{{ '<|im_end|>\n' }}
{%- for m in messages %}
  {%- if m.role == 'system' %}
    {{- raise_exception('A system message must come first.') if not loop.first }}
  {%- elif m.role == 'assistant' %}
    {{- '<|im_start|>assistant\n' }}
    {%- if not seen.question %}{{ '<think>\n' ~ m.reasoning_content ~ '\n</think>\n\n' }}{% endif %}
    {{- m.content }}
    {%- for call in m.tool_calls or [] %}
      {{- '<tool_call>\n<function=' + call.function.name + '>\n' }}
      {%- for key, value in call.function.arguments | items %}
        {{- '<parameter=' ~ key ~ '>\n' ~ value ~ '\n</parameter>\n' }}
      {%- endfor %}
      {{- '</function>\n</tool_call>' }}
    {%- endfor %}
    {{- '<|im_end|>\n' }}
  {%- else %}
    {%- if m.role == 'user' %}{% set seen.question = seen.question - 1 %}{% endif %}
    {{- '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}
  {%- endif %}
{%- endfor %}
{{- '<|im_start|>assistant\n<think>\n' if add_generation_prompt }}"""

TASK, NOTE, ANSWER = "What does note.txt say?", "The terns nest on the roof.", "It is about birds."
OTHER_TASK, OTHER_ANSWER = "Greet the colony.", "Hello, terns."
LONGEST_ASIDE = 20_000  # an agent's requests on the side, as for a title, have fewer tokens
KEEP_ALIVE_SECONDS = 10


def calling(tool, parameter, value):
    call = f"<function={tool}>\n<parameter={parameter}>\n{value}\n</parameter>\n</function>"
    return f"I need a tool.\n</think>\n\n<tool_call>\n{call}\n</tool_call>"


def saying(text):
    return f"Now I know.\n</think>\n\n{text}"


@pytest.fixture
def note(tmp_path):
    for name in ("home", "work"):
        (tmp_path / name).mkdir()
    path = tmp_path / "work/note.txt"
    path.write_text(NOTE + "\n")
    return path


def stall_first_prompt(server, agent_run):
    """Makes the agent wait as a large model would, so that it is sent a keep-alive."""

    def is_reading():
        requests = server.request("GET", "/v1/requests")[1]["data"]
        return any(each["prompt_tokens"] > LONGEST_ASIDE for each in requests)

    wait_until(lambda: agent_run.done() or is_reading(), "the first prompt")
    server.process.send_signal(signal.SIGSTOP)
    time.sleep(KEEP_ALIVE_SECONDS + 1)
    server.process.send_signal(signal.SIGCONT)


def converse(agent, program, script, tasks, folder):
    """For each task, gives the agent's output and its requests' lines of the log."""
    model = write_scripted_model(folder / "hybrid.gguf", script, TEMPLATE, is_hybrid=True)
    flags = ["-m", model, "--alias", "local", "-c", CONTEXT, "--kv-cache-tokens", 2 * CONTEXT]
    flags += ["-t", 1, "--api-key", KEY, "--log-format", "json"]
    server = Server(flags, folder / "log", key=KEY)
    try:
        arguments, env = agent.configure(server.url, folder / "home")
        conversations = []
        for task in tasks:
            known = len(server.log())
            command = [program, *arguments, task]
            with ThreadPoolExecutor() as pool:
                run = pool.submit(run_program, command, folder / "home", env, folder / "work")
                if task == TASK:
                    stall_first_prompt(server, run)
            lines = map(json.loads, server.log()[known:].splitlines())
            answer = agent.read_answer(run.result(), folder / "work")
            conversations.append((answer, [line for line in lines if "outcome" in line]))
        return conversations
    finally:
        server.stop()


def main_turns(requests):
    return [request for request in requests if request.get("prompt_tokens", 0) > LONGEST_ASIDE]


# Claude Code sends 9,355 bytes about its environment after the first question, and 576 before it.
@pytest.mark.full
@pytest.mark.parametrize(
    ("agent", "call", "after_system_prompt"),
    [
        (CODEX, ("exec_command", "cmd", "cat {}"), 0),
        (CLAUDE_CODE, ("Read", "file_path", "{}"), 10_000),
        (CRUSH, ("view", "file_path", "{}"), 0),
    ],
    ids=["codex", "claude-code", "crush"],
)
def test_an_agent_reads_a_file_from_a_warm_cache(agent, call, after_system_prompt, note, tmp_path):
    tool, parameter, value = call
    # Only a prompt that has the text of the note gets the answer.
    script = {TASK: calling(tool, parameter, value.format(note)), NOTE: saying(ANSWER)}
    script[OTHER_TASK] = saying(OTHER_ANSWER)
    (output, requests), (other_output, other_requests) = run_isolated(
        converse, agent, agent.find_program(), script, [TASK, OTHER_TASK], tmp_path
    )
    assert (output.strip(), other_output.strip()) == (ANSWER, OTHER_ANSWER)
    assert [each for each in requests + other_requests if each["outcome"] == "refused"] == []
    first, second = main_turns(requests)
    [opening] = main_turns(other_requests)
    print([(turn["prompt_tokens"], turn["cached_tokens"]) for turn in (first, second, opening)])
    assert first["cached_tokens"] < 0.05 * first["prompt_tokens"]
    assert second["cached_tokens"] >= 0.95 * second["prompt_tokens"]
    assert opening["cached_tokens"] >= 0.95 * (opening["prompt_tokens"] - after_system_prompt)


@pytest.mark.full
def test_codex_applies_a_patch_that_is_held_to_its_grammar(note, tmp_path):
    task, line = "Move the terns.", 'They nest on the "café".'
    patch = f"*** Begin Patch\n*** Update File: note.txt\n@@\n-{NOTE}\n+{line}\n*** End Patch"
    script = {task: calling("apply_patch", "input", patch), "M note.txt": saying("It is done.")}
    [(output, _)] = run_isolated(
        converse, PATCHING_CODEX, PATCHING_CODEX.find_program(), script, [task], tmp_path
    )
    assert (output.strip(), note.read_text()) == ("It is done.", line + "\n")
