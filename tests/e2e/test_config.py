"""Flags, TERND_* variables and the YAML file, as `check-config` reports them."""

import json
import re

import pytest
from commands import refuse, run, succeed
from harness import REPOSITORY

EXAMPLE = REPOSITORY / "config/ternd.example.yaml"


@pytest.fixture
def config(tmp_path):
    """Writes a file, and gives the flag that names it."""

    def write(text, encoding="utf-8"):
        (tmp_path / "ternd.yaml").write_bytes(text.encode(encoding))
        return "--config", tmp_path / "ternd.yaml"

    return write


def check(*arguments, env=None):
    report = json.loads(succeed("check-config", "--json", *arguments, env=env))
    del report["settings"]["engine.device"]  # the harness sets it
    return report


def settings(*arguments, env=None):
    return {key: entry["value"] for key, entry in check(*arguments, env=env)["settings"].items()}


def test_a_flag_beats_a_variable_which_beats_the_file(config):
    file = config("server: {port: 1, host: file}\nmodel: {name: file}")
    variables = {"TERND_SERVER_PORT": "2", "TERND_SERVER_HOST": "variable"}
    assert check(*file, "--port", 3, env=variables)["settings"] == {
        "server.port": {"value": "3", "origin": "--port"},
        "server.host": {"value": "variable", "origin": "TERND_SERVER_HOST"},
        "model.name": {"value": "file", "origin": f"{file[1]}:2"},
    }


def test_a_variable_can_name_the_file(config):
    _, path = config("server.port: 1")
    assert settings(env={"TERND_CONFIG": str(path)}) == {"server.port": "1"}


def test_a_variable_named_after_a_flag_gets_a_hint():
    result = run("check-config", env={"TERND_PORT": "tcp://127.0.0.1:80"})
    assert result.returncode == 0 and b"the variable is TERND_SERVER_PORT" in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_windows(config, encoding):
    text = '---\r\nserver:\r\n  port: "81"  # quoted\r\n  host:\r\ncache:\r\n  memory: 8 GB\r\n'
    assert settings(*config(text, encoding)) == {"server.port": "81", "cache.memory": "8 GB"}


def test_lines_that_end_in_a_lone_carriage_return(config):
    assert settings(*config("# a comment\rserver:\r  port: 81\r")) == {"server.port": "81"}


def test_paths_start_at_the_folder_of_the_file(config, tmp_path):
    file = config("model: {cache_dir: models, chat_template_file: ~/chat.jinja}")
    assert settings(*file, env={"HOME": "/home/x"}) == {
        "model.cache_dir": str(tmp_path / "models"),
        "model.chat_template_file": "/home/x/chat.jinja",
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("server:\n  prot: 1", ":2: unknown key 'server.prot'; did you mean 'server.port'?"),
        ("\nsever:\n  port: 1", ":2: unknown key 'sever'; did you mean 'server'?"),
        ("port: 1", ":1: unknown key 'port'; did you mean 'server.port'?"),
        ("model: {ctx_size: 1}", ":1: unknown key 'model.ctx_size'; did you mean 'model.context'?"),
        ("server:\n  port: 1\n  port: 2", ":3: 'server.port' is already set on line 2"),
        ("server: {port: 1}\nserver: {host: a}", ":2: 'server' is already set on line 1"),
        ("server:\n  port: 70000", ":2: server.port: expected a whole number from 0 to 65535"),
        ("server:\n  port: [1]", ":2: server.port: expected a single value"),
        ("cache:\n  memory: 8192", ":2: cache.memory: expected a size with a unit"),
        ("sampling:\n  top_p: 0,9", ":2: sampling.top_p: expected a number from 0 to 1"),
        ("model: model.gguf", ":1: 'model' is a section"),
        ("model:\n  chat_template_kwargs: &a {b: *a}", ":2: model.chat_template_kwargs: the value"),
        ("tenants:\n  - name: a", ":1: tenants: this build has no API keys"),
        ("server: {port: 1", ":1: not valid YAML"),
        ("- port", ":1: expected lines of 'key: value'"),
        (",", ":1: expected one YAML document"),
        ("server: {port: 1}\n---\nlog: {level: error}", ":2: expected one YAML document"),
    ],
)
def test_a_fault_in_the_file_is_located(config, text, message):
    assert f"ternd.yaml{message}" in refuse("check-config", *config(text))


def test_an_unreadable_file(tmp_path):
    assert "No such file" in refuse("check-config", "--config", tmp_path / "absent.yaml")
    assert "Is a directory" in refuse("check-config", "--config", tmp_path)


def test_a_bad_variable_is_named():
    assert "TERND_ENGINE_SLOTS: " in refuse("check-config", env={"TERND_ENGINE_SLOTS": "many"})
    assert "no API keys" in refuse("check-config", env={"TERND_API_KEY": "made-up"})


def test_the_example_loads_even_with_every_key_switched_on(config, tmp_path):
    assert settings("--config", EXAMPLE, "--cache-dir", tmp_path)["server.port"] == "8080"
    uncommented = re.sub(r"(?m)^  # (\w+:)", r"  \1", EXAMPLE.read_text())
    assert settings(*config(uncommented), "--cache-dir", tmp_path)["sampling.top_k"] == "40"


def test_every_flag_of_serve_is_documented():
    manual = (REPOSITORY / "docs/configuration.md").read_text()
    names = re.findall(r"(?m)^  (-\S+)", succeed("serve", "--help"))
    flags = {flag for group in names for flag in group.split(",")} - {"-h", "--help"}
    assert len(flags) > 40
    assert [flag for flag in flags if not re.search(rf"`{flag}[` ]", manual)] == []


def test_the_memory_plan_follows_the_settings(tiny_model):
    def plan(*flags):
        return check("-m", tiny_model, "--kv-cache-tokens", 8192, *flags)["model"]

    assert (plan()["context"], plan("-c", 512)["context"]) == (4096, 512)
    # 2 layers, each with keys and values for 2 heads of 64.
    assert plan()["cache_bytes"] == 8192 * 512 * 2
    assert plan("-ctk", "q8_0", "-ctv", "q8_0")["cache_bytes"] == 8192 * 512 * 34 // 32
    assert "does not fit" in refuse("check-config", "-m", tiny_model, "--reserve-memory", "900TB")
