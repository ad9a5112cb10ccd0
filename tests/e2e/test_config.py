"""Flags, TERND_* variables and the YAML file, as `check-config` reports them."""

import json
import re

import pytest
import yaml
from commands import printed_path, refuse, reserve_leaving, run, succeed
from harness import REPOSITORY
from tenants import key_hash

EXAMPLE = REPOSITORY / "config/ternd.example.yaml"
HASH = key_hash("made-up")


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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_any_character_survives_a_file_with_a_byte_order_mark(config, encoding):
    file = config("\ufeffmodel:\r\n  name: 模型é😀\r\n", encoding)
    assert settings(*file) == {"model.name": "模型é😀"}


@pytest.mark.parametrize("ending", [b"a", b"\x3d\xd8", b"\x3d\xd8a\0", b"\0\xdc\0\xdc"])
def test_broken_utf_16_is_refused(tmp_path, ending):
    (tmp_path / "ternd.yaml").write_bytes("model.name: ".encode("utf-16") + ending)
    assert "UTF-16" in refuse("check-config", "--config", tmp_path / "ternd.yaml")


def test_a_key_file_from_powershell_is_read(start_server, tiny_model, tmp_path):
    (tmp_path / "keys").write_text("a-key-that-is-long-enough\r\n", encoding="utf-16")
    flags = ["-m", tiny_model, "-t", 1, "--api-key-file", tmp_path / "keys"]
    server = start_server(*flags, key="a-key-that-is-long-enough")
    assert server.request("GET", "/v1/models")[0] == 200
    assert server.request("GET", "/v1/models", headers={})[0] == 401


@pytest.mark.parametrize("path", [r"C:\models\a.gguf", r"C:\Users\a.gguf", r"D:\new\big.gguf"])
def test_backslashes_in_double_quotes_are_explained(config, path):
    assert "single quotes" in refuse("check-config", *config(f'model:\n  path: "{path}"'))


def test_lines_that_end_in_a_lone_carriage_return(config):
    assert settings(*config("# a comment\rserver:\r  port: 81\r")) == {"server.port": "81"}


def test_paths_start_at_the_folder_of_the_file(config, tmp_path):
    found = settings(*config("model: {cache_dir: models}"))
    assert printed_path(found["model.cache_dir"]) == tmp_path / "models"


def test_a_tilde_is_the_home_folder(config):
    file = config("model: {chat_template_file: ~/chat.jinja}")
    found = settings(*file, env={"HOME": "/home/x"})
    assert found == {"model.chat_template_file": "/home/x/chat.jinja"}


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
        ("metrics:\n  also_as: [vllm, tgi]", ":2: metrics.also_as: expected one of vllm, llamacpp"),
        ("tenants:\n  name: a", ":1: tenants: expected a list"),
        ("tenants:\n- name: a\n- weight: 2", ":3: tenants[1]: a tenant needs a name"),
        ("tenants:\n- name: a\n- name: a", ":3: tenants[1].name: there is already a tenant"),
        ("tenants:\n- name: a\n  name: b", ":3: tenants[0].name: 'name' appears twice"),
        (
            "tenants:\n- name: a\n  wieght: 2",
            ":3: tenants[0].wieght: unknown key 'wieght'; did you",
        ),
        ("tenants:\n- name: a\n  admin: ye", ":3: tenants[0].admin: expected true or false"),
        ("tenants:\n- name: a\n  limits: 5", ":3: tenants[0].limits: expected lines of"),
        ("tenants:\n- name: a\n  user_header: X-Api-Key", ":3: tenants[0].user_header: that"),
        (
            "tenants:\n- name: a\n  limits:\n    tokens_per_day: 5,000",
            ":4: tenants[0].limits.tokens_per_day: expected a whole number from 1",
        ),
        (
            "tenants:\n- name: a\n  tokens_per_day: 5",
            ":3: tenants[0].tokens_per_day: unknown key 'tokens_per_day'; did you mean 'limits.tok",
        ),
        (
            f"tenants:\n- {{name: a, keys: [{HASH}]}}\n- name: b\n  keys:\n  - {HASH.upper()}",
            ":5: tenants[1].keys[0]: this key already belongs to 'a'",
        ),
        ("server: &a {<<: *a}", ":1: not valid YAML: << merges more than 64 maps, or a map into"),
        ("server:\n  <<: defaults", ":2: not valid YAML: << takes a map"),
        ("base: &a {prot: 1}\nserver: {<<: *a}", ":1: unknown key 'server.prot'"),
        ("sever: &unused {port: 1}", ":1: unknown key 'sever'"),
        ("server: {port: 1", ":1: not valid YAML"),
        ("- port", ":1: expected lines of 'key: value'"),
        (",", ":1: expected one YAML document"),
        ("server: {port: 1}\n---\nlog: {level: error}", ":2: expected one YAML document"),
    ],
)
def test_a_fault_in_the_file_is_located(config, text, message):
    assert f"ternd.yaml{message}" in refuse("check-config", *config(text))


@pytest.mark.parametrize(
    "text",
    [
        """
defaults: &defaults
  weight: 2
  limits: &limits {requests_per_minute: 60, tokens_per_day: 100}
x-admin: &admin {admin: true, weight: 5}
tenants:
  - {name: a, <<: *defaults}
  - <<: [*admin, *defaults]
    name: b
    limits: {<<: *limits, tokens_per_day: 7}
server: {<<: {port: 1, host: a}, port: 2}
""",
        """
tenants:
  - &first {name: a, weight: 3}
  - &second {<<: *first, name: b, admin: true}
  - {<<: *second, name: c}
<<: {server: {port: 2, host: a}}
""",
    ],
)
def test_merge_keys_are_read_as_pyyaml_reads_them(config, text):
    expected = json.loads(
        json.dumps(yaml.safe_load(text)["tenants"]).replace("true", '"true"'), parse_int=str
    )
    chosen = settings(*config(text))
    assert json.loads(chosen.pop("tenants")) == expected
    assert chosen == {"server.port": "2", "server.host": "a"}


def test_a_key_in_place_of_its_hash_is_not_repeated(config):
    message = refuse("check-config", *config("tenants:\n- name: a\n  keys: [made-up]"))
    assert ":3: tenants[0].keys[0]: " in message and "made-up" not in message


def test_the_tenant_of_the_flags_is_like_no_other(config):
    file = config(f"tenants:\n- name: a\n  keys: {HASH}")
    assert "a key of 'a' is also given" in refuse("check-config", *file, "--api-key", "made-up")
    report = succeed("check-config", *file, "--api-key", "b,c")
    assert "tenants: 2 tenants with 3 keys" in report
    file = config("tenants: [{name: default}]")
    assert "use another name" in refuse("check-config", *file, "--api-key", "b")


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("server:\n\tport: 1\n\thost: a", "not tabs"),
        ("```yaml\nserver:\n  port: 1\n```", "remove the ``` lines"),
        ("server:\n  port:\u00a01\n  host: a", "no-break spaces"),
    ],
)
def test_what_was_pasted_gets_a_hint(config, text, hint):
    assert hint in refuse("check-config", *config(text))


def test_an_unreadable_file(tmp_path):
    assert "No such file" in refuse("check-config", "--config", tmp_path / "absent.yaml")
    assert "Is a directory" in refuse("check-config", "--config", tmp_path)


def test_a_bad_variable_is_named():
    assert "TERND_ENGINE_SLOTS: " in refuse("check-config", env={"TERND_ENGINE_SLOTS": "many"})
    tenants = {"TERND_TENANTS": '[{"name": "a", "weight": 0}]'}
    assert "TERND_TENANTS: [0].weight: " in refuse("check-config", env=tenants)


def test_the_example_loads_even_with_every_key_switched_on(config, tmp_path):
    assert settings("--config", EXAMPLE, "--cache-dir", tmp_path)["server.port"] == "8080"
    uncommented = re.sub(r"(?m)^  # ([- ]*\w+:)", r"  \1", EXAMPLE.read_text())
    chosen = settings(*config(uncommented), "--cache-dir", tmp_path, "--state-dir", tmp_path)
    assert (chosen["sampling.top_k"], len(json.loads(chosen["tenants"]))) == ("40", 2)


def test_the_memory_plan_follows_the_settings(tiny_model):
    def plan(*flags):
        return check("-m", tiny_model, "--kv-cache-tokens", 8192, *flags)["model"]

    assert (plan()["context"], plan("-c", 512)["context"]) == (4096, 512)
    # 2 layers, each with keys and values for 2 heads of 64.
    assert plan()["cache_bytes"] == 8192 * 512 * 2
    assert plan("-ctk", "q8_0", "-ctv", "q8_0")["cache_bytes"] == 8192 * 512 * 34 // 32
    assert "does not fit" in refuse("check-config", "-m", tiny_model, "--reserve-memory", "900TB")


def test_memory_that_an_old_server_holds_is_no_error(tiny_model):
    """This process stands for the old server: it holds more than the 16 MiB that are to spare."""
    flags = ["-m", tiny_model, "--reserve-memory", reserve_leaving(tiny_model, 16)]
    assert "cannot start until the old server" in succeed("check-config", *flags)
    plan = check(*flags)["model"]
    assert (plan["fits_now"], plan["context"]) == (False, 4096)
    assert "does not fit" in refuse("serve", "--port", 0, *flags)
    assert "does not fit" in refuse("check-config", *flags, "--cache-memory", "32MiB")
    assert check("-m", tiny_model)["model"]["fits_now"]
