"""llama-server's flags and variables, against its --help and the manual's table."""

import json
import os
import re
import subprocess
import sys

import pytest
from commands import refuse, run, succeed
from harness import REPOSITORY

LISTING = REPOSITORY / "tests/fixtures/llama_server_flags.txt"
# Each has its spellings, the number of its values, and perhaps its variable.
FLAGS = [line.split() for line in LISTING.read_text().splitlines()]

# Any other flag is given 7.
VALUES = {
    "hf:made/up": "--model --spec-draft-model",
    "made/up": "--hf-repo --spec-draft-hf",
    "0.5": "--top-p --min-p --typical --xtc-probability --xtc-threshold --presence-penalty "
    "--frequency-penalty",
    "yarn": "--rope-scaling",
    "a=int:1": "--override-kv",
    "mean": "--pooling",
    "chatml": "--chat-template",
    '{"type":"object"}': "--chat-template-kwargs --json-schema",
    "schema.json": "--json-schema-file",
    'root::="a"': "--grammar",
    "grammar.gbnf": "--grammar-file",
    ".": "--models-dir",
    "off": "--reasoning --flash-attn",
    "7+1": "--logit-bias",
    "top_k;temperature": "--samplers",
    "kt": "--sampler-seq",
    "none": "--device --split-mode --spec-type",
    "f16": "--cache-type-k --cache-type-v",
    "exps=CPU": "--override-tensor",
    "deepseek": "--reasoning-format",
}
# These are honoured, but need a file or another flag, and say so.
INCOMPLETE = {
    "--hf-file": "needs a repository",
    "--api-key-file": "No such file",
    "--ssl-cert-file": "TLS needs both",
    "--ssl-key-file": "TLS needs both",
}


def treatments():
    rows = [line.split(" | ") for line in (REPOSITORY / "docs/llama-server.md").open()]
    rows = [row for row in rows if row[0].startswith("| `")]
    return {flag: row[1] for row in rows for flag in re.findall(r"`(\S+)`", row[0])}


def listed_spellings(names):
    """Each spelling that the manual has, with the others of the same meaning."""
    negative = [name for name in names if name.startswith("--no-")]
    if negative and negative != names:
        # A short negative form, such as -nocb, comes just before the long one.
        first = names.index(negative[0])
        first -= not names[first - 1].startswith("--")
        return listed_spellings(names[:first]) | {listed(names[first:]): names[first:]}
    return {listed(names): names}


def listed(names):
    (name,) = [name for name in names if name in TREATMENTS]
    return name


def values_for(flag, count):
    return [next((it for it, flags in VALUES.items() if flag in flags.split()), "7")] * int(count)


TREATMENTS = treatments()
SPELLINGS = [
    (flag, spellings, values_for(flag, count), variable[:1] if index == 0 else [])
    for names, count, *variable in FLAGS
    for index, (flag, spellings) in enumerate(listed_spellings(names.split(",")).items())
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CACHE_DIRECTORY", str(tmp_path))
    (tmp_path / "schema.json").write_text('\ufeff{"type": "object"}\r\n')
    (tmp_path / "grammar.gbnf").write_text('\ufeffroot ::= "yes"\r\n')


def chosen(*flags, env=None):
    """The settings that are made, less the harness's device."""
    env = {"TERND_ENGINE_DEVICE": "", "LLAMA_ARG_DEVICE": "none"} | (env or {})
    settings = json.loads(succeed("check-config", "--json", *flags, env=env))["settings"]
    values = {key: entry["value"] for key, entry in settings.items()}
    return {
        key: value for key, value in values.items() if (key, value) != ("engine.device", "none")
    }


def having(treatment):
    return [row for row in SPELLINGS if TREATMENTS[row[0]] == treatment]


def uses(spellings, values, variables):
    """The arguments and the environment for each way to give a flag."""
    by_variable = [([], {name: values[0] if values else "1"}) for name in variables]
    return [([name, *values], {}) for name in spellings] + by_variable


def test_the_manual_has_each_flag_once():
    assert len(FLAGS) > 200
    assert sorted(TREATMENTS) == sorted(row[0] for row in SPELLINGS)
    assert set(TREATMENTS.values()) == {"Honoured", "Accepted", "Refused"}


@pytest.mark.usefixtures("folder")
def test_each_honoured_flag_makes_a_setting():
    for flag, *ways in having("Honoured"):
        if flag in INCOMPLETE:
            for flags, env in uses(*ways):
                assert INCOMPLETE[flag] in refuse("check-config", *flags, env=env)
            continue
        first, *others = [chosen(*flags, env=env) for flags, env in uses(*ways)]
        assert all(other == first for other in others), flag
        assert first or flag in ("--api-key", "--device", "--hf-token")  # other tests show these


def test_the_accepted_flags_change_no_setting():
    rows = having("Accepted")
    flags = [part for _, names, values, _ in rows for name in names for part in (name, *values)]
    assert chosen(*flags) == {}
    assert chosen(*[re.sub(r"(?<=\w)-", "_", it) if it[:2] == "--" else it for it in flags]) == {}
    env = {name: (values or ["1"])[0] for _, _, values, names in rows for name in names}
    assert chosen(env=env) == {}
    log = run("check-config", "--cache_reuse=256", env=env).stderr.decode()
    assert "--cache-reuse is ignored: " in log and "LLAMA_ARG_NUMA is ignored: " in log
    assert "no flag" not in log


def test_each_refused_flag_says_what_to_do():
    for _, names, *rest in having("Refused"):
        for flags, env in uses([name for name in names if name not in ("-h", "--help")], *rest):
            message = refuse("check-config", *flags, env=env)
            name = flags[0] if flags else next(iter(env))
            assert re.fullmatch(rf"ternd: {name}: .{{10,}}", message)


def test_a_refused_flag_passes_if_it_asks_for_nothing():
    assert chosen("--mirostat", 0, "--adaptive-target", "-1.00") == {}
    assert chosen(env={"LLAMA_ARG_CONTEXT_SHIFT": "0", "LLAMA_ARG_REUSE_PORT": "off"}) == {}


def test_llama_servers_variables_lie_between_ours_and_the_file(tmp_path):
    (tmp_path / "ternd.yaml").write_text("model: {context: 1}\nengine: {slots: 1, threads: 1}")
    env = {"LLAMA_ARG_CTX_SIZE": "2", "LLAMA_ARG_N_PARALLEL": "2", "TERND_ENGINE_SLOTS": "3"}
    assert chosen("--config", tmp_path / "ternd.yaml", env=env) == {
        "engine.threads": "1",
        "model.context": "2",
        "engine.slots": "3",
    }
    for env in ({"LLAMA_ARG_WEBUI": "false"}, {"LLAMA_ARG_NO_WEBUI": "0"}):
        assert chosen(env=env) == {"server.page": "false"}
    assert "LLAMA_ARG_PORT: expected" in refuse("check-config", env={"LLAMA_ARG_PORT": "x"})
    log = run("check-config", env={"LLAMA_ARG_ZEBRA": "secret"}).stderr
    assert b"LLAMA_ARG_ZEBRA is ignored" in log and b"secret" not in log


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("--n_gpu-layers 5 --top_k=3", {"engine.gpu_layers": "5", "sampling.top_k": "3"}),
        ("-a --my_name", {"model.name": "--my_name"}),
        ("-hf made/up:Q8_0 -hff Q4/m-Q4_0.gguf", {"model.path": "hf:made/up:m-Q4_0.gguf"}),
        ("--rope-freq-scale 0.25", {"model.rope_scale": "4"}),
        ("-to 999999", {"limits.body_timeout": "86400", "limits.write_timeout": "86400"}),
        ("-fitt 512,256", {"engine.reserve_memory": "512MiB"}),
        ("-lv 2", {"log.level": "warning"}),
        ("-ot .ffn_.*_exps.=CPU", {"engine.cpu_expert_layers": "1048576"}),
        (
            r"-ot blk\.\d\.ffn.*exps=CPU -ot blk\.1[01]\..*exps=CPU",
            {"engine.cpu_expert_layers": "12"},
        ),
    ],
)
def test_what_a_flag_stands_for(flags, settings):
    assert chosen(*flags.split()) == settings


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("-ot ffn_(up|down)_exps=CPU", "--n-cpu-moe"),
        (r"-ot blk\.2\d\..*exps=CPU", "--n-cpu-moe"),
        ("-ot ffn=CPU", "--n-cpu-moe"),
        ("-ot exps=CUDA0", "--n-cpu-moe"),
        ("-ot (=CPU", "not a regular expression"),
        ("-dev CUDA0,CUDA0", "named twice"),
        ("--host /run/llm.sock", "UNIX"),
        ("--api-prefix /a?b", "such as /llm"),
        ("--samplers temperature;top_k", "not moved"),
        ("--samplers top_k;temperature;dry --dry-multiplier 1", "not moved"),
        ("--samplers temperature;xtc --xtc-probability 0.5", "not moved"),
        ("--samplers top_q", "no sampler named 'top_q'"),
        ("--grammar root::=[a] -j {}", "only one"),
        ("--override-kv a=long:1", "int, float, bool, str"),
        ("--override-kv a", "KEY=TYPE:VALUE"),
        ("--override-kv general.alignment=int:1", "cannot be overridden"),
        ("-n 0", "from 1"),
    ],
)
def test_a_value_that_cannot_be_honoured_is_refused(flags, advice):
    assert advice in refuse("check-config", *flags.split())


def reply(server, **fields):
    request = {"prompt": "The lighthouse keeper climbed", "max_tokens": 24} | fields
    return server.post("/v1/completions", **request)["choices"][0]


YARN_KEYS = "llama.rope.scaling.type=str:yarn,llama.rope.scaling.factor=float:4"


@pytest.mark.parametrize(
    ("variant", "flags"),
    [
        ("rope-linear", "--rope-scale 4"),
        ("rope-yarn", "--rope-scaling yarn --rope-freq-scale 0.25 --yarn-orig-ctx 1024"),
        (
            "rope-yarn-factor",
            f"--override-kv {YARN_KEYS} --override-kv llama.rope.scaling.attn_factor=float:0.75 "
            "--override-kv llama.rope.freq_base=float:5 --rope-freq-base 1e4 --yarn-orig-ctx 1024",
        ),
    ],
)
def test_overrides_give_the_bits_of_a_file_with_those_keys(
    start_server, make_tiny_model, tiny_model, server, variant, flags
):
    fields = {"temperature": 0, "logprobs": 2}
    wanted = reply(start_server("-m", make_tiny_model("llama", "q8_0", variant), "-t", 1), **fields)
    assert reply(start_server("-m", tiny_model, "-t", 1, *flags.split()), **fields) == wanted
    assert reply(server, **fields) != wanted


def test_a_usual_command_line_serves(start_server, make_tiny_model):
    flags = "-t 1 -c 512 -n 5 -ngl 99 -ot exps=CPU -fa on --jinja -cb --kv-unified --fit off "
    flags += "--cache-reuse 256 --no-context-shift --no_webui --timeout 3600 -dev none"
    served = start_server("-m", make_tiny_model("qwen3moe", "q8_0"), *flags.split())
    answer = served.post("/completion", prompt="Hello", ignore_eos=True, dry_multiplier=0.8)
    assert answer["tokens_predicted"] == 5
    assert served.request("GET", "/")[0] == 404


def test_several_names_a_negative_temperature_and_a_files_xtc(start_server, tiny_model):
    keys = "general.sampling.xtc_probability=float:0.5,general.sampling.xtc_threshold=float:0.25"
    flags = ["-a", "mine, other,third", "--temp", -1, "--xtc-threshold", 0.125]
    served = start_server("-m", tiny_model, "-t", 1, "--override-kv", keys, *flags)
    (model,) = served.request("GET", "/v1/models")[1]["data"]
    assert (model["id"], model["aliases"]) == ("mine", ["other", "third"])
    defaults = served.request("GET", "/props")[1]["default_generation_settings"]["params"]
    wanted = {"temperature": 0, "xtc_probability": 0.5, "xtc_threshold": 0.125}
    assert wanted.items() <= defaults.items()


def test_one_models_file_is_not_given_to_a_list_of_them():
    env = {"TERND_MODELS": '["hf:made/up:Q8_0", "hf:made/other:Q8_0"]'}
    assert "lists several" in refuse("check-config", "--hf-file", "a.gguf", env=env)


def test_defaults_for_requests(start_server, tiny_model, server):
    flags = ["--seed", 5, "--ignore-eos", "-l", "10+3", "-r", r"\n\n", "--no-cache-prompt"]
    flagged = start_server("-m", tiny_model, "-t", 1, *flags, "--samplers", "top_k")
    fields = {"seed": 5, "ignore_eos": True, "logit_bias": [[10, 3]], "stop": "\n\n"}
    assert reply(flagged) == reply(server, **fields, samplers=["top_k"])
    assert reply(flagged) != reply(flagged, seed=6)
    assert reply(flagged, logit_bias=[[10, 100]])["text"] == ""
    assert reply(flagged, logit_bias=[[10, 100]], stop="x")["text"] == "\n" * 24
    assert reply(flagged, logit_bias=[[511, 100]])["finish_reason"] == "length"
    for cached, more in [(0, {}), (0, {}), (64, {"cache_prompt": True})]:
        usage = flagged.post("/v1/completions", prompt=[5] * 99, max_tokens=1, **more)["usage"]
        assert usage["prompt_tokens_details"]["cached_tokens"] == cached


@pytest.mark.usefixtures("folder")
def test_a_default_constraint_yields_to_a_requests_own(start_server, tiny_model):
    own = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"const": 7}}}
    for flags, text in [(["--grammar-file", "grammar.gbnf"], "yes"), (["-j", '{"const":5}'], "5")]:
        flagged = start_server("-m", tiny_model, "-t", 1, *flags)
        assert reply(flagged)["text"].strip() == text
        assert reply(flagged, response_format=own)["text"].strip() == "7"
    assert "--grammar" in refuse("check-config", "-m", tiny_model, "--grammar", "root ::= (")
    assert "--json-schema" in refuse(
        "serve", "-m", tiny_model, "--port", 0, "-j", '{"$ref": "#/absent"}'
    )


@pytest.mark.full
@pytest.mark.skipif(
    "LLAMA_CPP_BIN" not in os.environ, reason="$LLAMA_CPP_BIN does not name llama.cpp's bin folder"
)
def test_the_listing_is_llama_servers():
    tool = [sys.executable, REPOSITORY / "tests/tools/llama_flags.py", os.environ["LLAMA_CPP_BIN"]]
    assert subprocess.check_output(tool, text=True) == LISTING.read_text()
