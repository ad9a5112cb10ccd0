"""The command line, `serve`'s start and stop, and `run`."""

import pty
import re
import shlex
import signal
import subprocess

import pytest
from commands import command_line, refuse, run, succeed
from harness import PATIENCE_SECONDS, clean_environment

HELLO = [{"role": "user", "content": "Hello"}]


def chat(server, messages=HELLO, **fields):
    reply = server.post("/v1/chat/completions", messages=messages, max_tokens=12, **fields)
    return reply["choices"][0]["message"]["content"]


def test_version():
    back_ends = r"cpu(, cuda \(sm_\d+( sm_\d+)*\))?(, vulkan)?(, sycl)?"
    version = succeed("--version")
    assert re.fullmatch(rf"ternd \d+\.\d+\.\d+ \(.+\), back ends: {back_ends}\n", version)


def test_each_command_has_help_with_an_example():
    names = re.findall(r"(?m)^  ([a-z-]+)  ", succeed("--help").split("Subcommands:")[1])
    assert {"serve", "run", "pull", "check-config"} <= set(names)
    for name in names:
        assert re.search(rf"Example:\n  ternd {name}\s", succeed(name, "--help"))
        assert succeed("-h", name) == succeed(name, "--help")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sevre", "did you mean 'serve'?"),
        ("-m model.gguf", "expected a command (serve, "),
        ("pull", "model is required"),
        ("run -p hi", "no model was named"),
        ("run -m model.gguf", "the prompt is empty"),
        ("run stray", "stray"),
        ("check-config --prot 1", "did you mean --port?"),
        ("check-config --term 1", "did you mean --temp?"),
        ("check-config --zebra 1", "unknown flag --zebra; see "),
        ("check-config -tz 4", "unknown flag -tz"),
        ("check-config -port 1", "unknown flag -port; did you mean --port?"),
        ("check-config --api-kye=secret", "unknown flag --api-kye; did you mean --api-key?"),
        ("check-config --api-key= --jinja", "--api-key: the value is empty"),
        ("check-config --port -ngl", "not '-ngl'"),
        ("check-config -ngl=x", "not 'x'"),
        ("check-config -c=x", "not 'x'"),
        ("check-config -ngl", "-ngl needs a value: N"),
        ("convert folder", "--output is required"),
        ("check-config --port", "--port needs a value"),
        ("check-config --port 8o", "--port: expected a whole number from 0 to 65535, not '8o'"),
        ("check-config --temp nan", "--temp: expected a number"),
        ("check-config --jinja=no", "--jinja takes no value"),
        ("check-config --chat-template-kwargs []", "expected a JSON object"),
        ("check-config -m a.gguf -hf a/b", "not both"),
        ("check-config -ctk q8_0", "they must match"),
        ("check-config -sm row", "'layer' and 'none', not 'row'"),
        ("check-config -sm tensor", "not 'tensor'"),
        ("check-config -ts 1,,2", "expected a number for each GPU"),
        ("check-config -ts 1,-2", "--tensor-split: expected a number"),
        ("check-config --metrics-port 8080", "8080 is already the server's port"),
        ("check-config --api-key ,", "--api-key: the value is empty"),
        ("check-config --api-key-file /dev/null", "/dev/null has no keys"),
        ("check-config --spec-type draft", "needs a draft model; pass -md FILE"),
        ("check-config --spec-type draft-eagle3", "one of auto, none, draft, mtp, dflash, ngram"),
        ("check-config --spec-draft-n-min 5 --spec-draft-n-max 4", "5 is more than"),
        ("check-config --reasoning-effort extreme", "expected one of none, minimal"),
        ("check-config --kv-cache-type turbo5", "turbo4, turbo3 or turbo2, not 'turbo5'"),
        ("check-config -ctv turbo3", "keys are cached as f16 and values as turbo3"),
        ("check-config -ctk turbo3 -ctv q8_0", "keys are cached as turbo3 and values as q8_0"),
        ("check-config -ctk turbo4 -ctv turbo2", "keys are cached as turbo4 and values as turbo2"),
    ],
)
def test_a_bad_command_line(arguments, message):
    assert message in refuse(*arguments.split())


def test_a_llama_server_command_line_carries_over(start_server, tiny_model):
    flags = """-c 1024 -ngl 99 --n-cpu-moe 4 -np 2 -fa --jinja -fa on -b 2048 -ub 512 -t1 --metrics
        -sm none -ctk q8_0 --cache-type-v q8_0 --temp=0.6 --top-k -1 --presence-penalty -0.5
        --kv-cache-tokens 2048 --chat-template-kwargs {} -a 'my model'"""
    server = start_server("-m", tiny_model, *shlex.split(flags))
    server.wait_for_log("ready")
    assert server.client.models.list().data[0].id == "my model"
    for line in ("-ngl is ignored", "context: 1024", "2 slots", "2048 tokens of q8_0", "1 thread"):
        assert line in server.log()
    assert "warning" not in server.log()


def test_a_model_is_named_without_its_part_number(start_server, tiny_model, tmp_path):
    part = tmp_path / "m-Q8_0-00001-of-00001.gguf"
    part.symlink_to(tiny_model)
    assert start_server("-m", part, "-t", 1).client.models.list().data[0].id == "m-Q8_0"


def test_a_request_beats_the_sampling_flags(start_server, tiny_model, server):
    greedy = start_server("-m", tiny_model, "--temp", 0, "-t", 1)
    assert chat(greedy, seed=1) == chat(server, temperature=0)
    hot = {"temperature": 2, "seed": 1}
    assert chat(greedy, **hot) == chat(server, **hot) != chat(greedy, seed=1)


def test_a_template_file_and_its_variables(start_server, tiny_model, tmp_path):
    template = tmp_path / "chat.jinja"
    template.write_text(
        "{{ greeting }} {{ messages | map(attribute='content') | join }}", encoding="utf-8-sig"
    )
    flags = ["-m", tiny_model, "--chat-template-file", template]
    server = start_server(*flags, "--chat-template-kwargs", '{"greeting": "Oh"}')
    assert server.post("/apply-template", messages=HELLO)["prompt"] == "Oh Hello"
    template.write_text("{% if %}")
    assert str(template) in refuse("serve", "--port", 0, *flags)


def test_a_taken_port_fails_before_the_model_is_opened(server):
    assert "in use" in refuse("serve", "-m", "absent.gguf", "--port", server.port)


def test_ctrl_c_stops_the_server_cleanly(start_server, tiny_model):
    server = start_server("-m", tiny_model)
    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(PATIENCE_SECONDS) == 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"<html>Not found</html>" * 10,
        lambda data: data[:1000],
        lambda data: data[:-1000],
        lambda data: data.replace(b"llama", b"mamba"),
        lambda data: data.replace(b"blk.1.ffn_up", b"blk.1.ffn_xx"),
    ],
    ids=["empty", "html", "cut in metadata", "cut in weights", "unsupported", "tensor missing"],
)
def test_a_damaged_model_gets_one_line(tiny_model, tmp_path, damage):
    path = tmp_path / "damaged.gguf"
    path.write_bytes(damage(tiny_model.read_bytes()))
    assert refuse("serve", "--port", 0, "-m", path) == refuse("run", "-p", "hi", "-m", path)


def test_a_path_that_is_no_model(tmp_path):
    for path in (tmp_path / "absent.gguf", tmp_path):
        assert str(path) in refuse("run", "-p", "hi", "-m", path)


def test_run_answers_as_the_server_does(tiny_model, server):
    flags = ["run", "-m", tiny_model, "-n", 12, "-t", 1, "--temp", 1.5, "--seed", 7]
    expected = chat(server, temperature=1.5, seed=7) + "\n"
    assert succeed(*flags, "-p", "Hello") == succeed(*flags, stdin="Hello") == expected
    system = [{"role": "system", "content": "Be brief"}]
    expected = chat(server, system + HELLO, temperature=1.5, seed=7) + "\n"
    assert succeed(*flags, "-sys", "Be brief", "-p", "Hello") == expected


def test_run_completes_plain_text_for_a_model_with_no_template(tiny_model, server, tmp_path):
    path = tmp_path / "base.gguf"
    path.write_bytes(tiny_model.read_bytes().replace(b".chat_template", b".xxxx_template"))
    result = run("run", "-m", path, "-p", "Hello", "-n", 12, "--temp", 0)
    reply = server.post("/v1/completions", prompt="Hello", max_tokens=12, temperature=0)
    assert result.stdout.decode() == reply["choices"][0]["text"] + "\n"
    assert b"no chat template" in result.stderr
    assert b"\r" not in result.stderr, "a progress bar is for terminals"


def test_run_refuses_a_prompt_over_the_context(tiny_model):
    assert "context" in refuse("run", "-m", tiny_model, "-c", 64, "-p", "\x01" * 100)


def test_a_terminal_chat_remembers_until_it_is_cleared(tiny_model, server):
    first = chat(server, temperature=0)
    second = chat(server, [*HELLO, {"role": "assistant", "content": first}, *HELLO], temperature=0)
    assert first != second
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb") as stdin:
        keys.write(b"Hello\nHello\n/clear\nHello\n/exit\n")
        output = subprocess.check_output(
            command_line("run", "-m", tiny_model, "-n", 12, "--temp", 0),
            stdin=stdin,
            env=clean_environment(),
            timeout=PATIENCE_SECONDS,
        )
    assert output.decode().endswith(f"> {first}\n\n> {second}\n\n> \n> {first}\n\n> ")
