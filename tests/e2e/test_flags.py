"""Each spelling of `serve`'s flags, and the manual's lists of them."""

import json
import re

import pytest
from commands import refuse, run, succeed
from harness import REPOSITORY

# The spellings, the key and a value. The files of tests on each subject show what the keys do.
FLAGS = [
    ("-m --model", "model.path", "hf:made/up"),
    ("-a --alias", "model.name", "mine"),
    ("-c --ctx-size", "model.context", "512"),
    ("--chat-template-file", "model.chat_template_file", "chat.jinja"),
    ("--chat-template-kwargs", "model.chat_template_kwargs", '{"a": 1}'),
    ("-rea --reasoning", "reasoning.mode", "off"),
    ("--reasoning-budget", "reasoning.budget", "9"),
    ("--reasoning-effort", "reasoning.effort", "low"),
    ("--host", "server.host", "localhost"),
    ("--port", "server.port", "81"),
    ("-dev --device", "engine.device", "cpu"),
    ("-ts --tensor-split", "engine.tensor_split", "3,1"),
    ("-mg --main-gpu", "engine.main_gpu", "1"),
    ("-sm --split-mode", "engine.split_mode", "layer"),
    ("-ngl --gpu-layers --n-gpu-layers", "engine.gpu_layers", "all"),
    ("-ncmoe --n-cpu-moe", "engine.cpu_expert_layers", "3"),
    ("--expert-cache", "engine.expert_cache", "6GiB"),
    ("-t --threads", "engine.threads", "2"),
    ("-np --parallel", "engine.slots", "3"),
    ("--kv-cache-type", "cache.type", "turbo4"),
    ("-ctk --cache-type-k", "cache.key_type", "q8_0"),
    ("-ctv --cache-type-v", "cache.value_type", "turbo3"),
    ("--cache-memory", "cache.memory", "1GiB"),
    ("--kv-cache-tokens", "cache.tokens", "1024"),
    ("-cram --cache-ram", "cache.host_memory", "64"),
    ("-md --model-draft", "speculation.draft_model", "hf:made/smaller"),
    ("--spec-type", "speculation.type", "draft-simple"),
    ("--spec-draft-n-min", "speculation.min_tokens", "1"),
    ("--spec-draft-n-max", "speculation.max_tokens", "4"),
    ("--spec-history", "speculation.history", "2MiB"),
    ("--temp --temperature", "sampling.temperature", "0.5"),
    ("--top-p", "sampling.top_p", "0.25"),
    ("--top-k", "sampling.top_k", "7"),
    ("--min-p", "sampling.min_p", "0.125"),
    ("--repeat-penalty", "sampling.repeat_penalty", "1.5"),
    ("--presence-penalty", "sampling.presence_penalty", "0.75"),
    ("--frequency-penalty", "sampling.frequency_penalty", "-1"),
]


@pytest.mark.parametrize("spelling", [0, 1, 2])
def test_each_spelling_sets_its_key(spelling, tmp_path):
    flags = [part for names, _, value in FLAGS for part in ((names.split() * 3)[spelling], value)]
    report = json.loads(succeed("check-config", "--json", "--cache-dir", tmp_path, *flags))
    chosen = {key: entry["value"] for key, entry in report["settings"].items()}
    assert chosen == {key: value for _, key, value in FLAGS} | {"model.cache_dir": str(tmp_path)}


def test_each_sampling_flag_acts_as_its_field(start_server, tiny_model, server):
    fields = {
        "temperature": 1.5,
        "top_k": 50,
        "top_p": 0.875,
        "min_p": 0.0078125,
        "repeat_penalty": 1.25,
        "presence_penalty": -0.5,
        "frequency_penalty": 0.25,
        "repeat_last_n": 5,
        "top_n_sigma": 3,
        "typical_p": 0.75,
        "xtc_probability": 0.5,
        "xtc_threshold": 0.0625,
        "dynatemp_range": 0.5,
        "dry_multiplier": 2,
        "dry_base": 1.5,
        "dry_allowed_length": 0,
        "dry_penalty_last_n": 20,
    }
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in fields.items()]
    flagged = start_server("--model", tiny_model, "--threads", 1, *flags)
    defaults = flagged.request("GET", "/props")[1]["default_generation_settings"]["params"]
    assert fields.items() <= defaults.items()

    def choices(target, **more):
        request = {"prompt": "Hello", "max_tokens": 64, "seed": 1, "ignore_eos": True}
        return target.post("/v1/completions", **request, **more)["choices"]

    assert choices(flagged) == choices(server, **fields) != choices(server)


def test_loopback_in_another_spelling_needs_no_key():
    log = run("serve", "-m", "absent.gguf", "--port", 0, "--host", "0x7f000001").stderr
    assert b"listening on" in log and b"api-key" not in log


def test_a_template_by_name_and_the_tuners_switch():
    def chosen(*flags):
        report = json.loads(succeed("check-config", "--json", *flags))["settings"]
        return {key: entry["value"] for key, entry in report.items()}

    assert chosen("--chat-template", "llama2")["model.chat_template"] == "llama2"
    assert (chosen("--tune")["engine.tune"], chosen("--no-tune")["engine.tune"]) == (
        "true",
        "false",
    )
    assert "chatml, llama2" in refuse("check-config", "--chat-template", "vicuna")
    both = ["--chat-template", "gemma", "--chat-template-file", "chat.jinja"]
    assert "give only one" in refuse("check-config", *both)


@pytest.mark.parametrize(
    "flags",
    [
        "-b 512",
        "-ub 512",
        "-fa off",
        "--reasoning-format deepseek",
        "--ctx-checkpoints 32",
        "--mlock",
        "--no-mmap",
    ],
)
def test_a_flag_with_no_meaning_here_is_logged(flags):
    result = run("check-config", *flags.split())
    assert result.returncode == 0
    assert re.search(f"{flags.split()[0]} .*ignored: ", result.stderr.decode())


def test_a_reasoning_format_that_would_change_replies_is_refused():
    assert "--reasoning off" in refuse("check-config", "--reasoning-format", "none")


def test_an_empty_name_for_the_file_is_refused():
    assert "--config: the value is empty" in refuse("check-config", "--config", "")


def test_the_manual_has_every_flag_of_every_command():
    def unlisted(command, *pages):
        manual = "".join((REPOSITORY / "docs" / f"{page}.md").read_text() for page in pages)
        names = re.findall(r"(?m)^  (-\S+)", succeed(command, "--help"))
        flags = {flag for group in names for flag in group.split(",")} - {"-h", "--help"}
        assert flags or command in ("reload", "service")  # those two have none
        return [(command, flag) for flag in flags if not re.search(rf"`{flag}[` ]", manual)]

    assert unlisted("serve", "configuration") == []
    commands = re.findall(r"(?m)^  ([a-z-]+)  ", succeed("--help").split("Subcommands:")[1])
    pages = ["configuration", "commands", "models", "tenants", "disk-cache"]
    assert [flag for command in commands for flag in unlisted(command, *pages)] == []
