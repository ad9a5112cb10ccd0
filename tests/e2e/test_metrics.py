"""/metrics, read directly. test_monitoring.py has a real Prometheus read it."""

import re
import subprocess

import pytest
from disk_tier import disk_flags
from harness import REPOSITORY
from programs import unpacked_program
from tenants import bearer, write_tenants

PROMPT = list(range(10, 210))


@pytest.fixture(scope="module")
def used(start_module_server, tiny_model, tmp_path_factory):
    """A server to which `team` sent one prompt twice, and `solo` once and then once too often."""
    config = write_tenants(
        tmp_path_factory.mktemp("metrics") / "ternd.yaml",
        ops={"admin": True},
        team={"user_header": "x-user"},
        solo={"limits": {"tokens_per_day": 1}},
    )
    flags = ["-m", tiny_model, "--alias", "tiny", "--kv-cache-tokens", 4096]
    flags += disk_flags(tmp_path_factory.mktemp("cache"))
    absent = tmp_path_factory.mktemp("socket")
    flags += ["--cluster-database", f"postgresql:///usage?host={absent}"]
    env = {"TERND_METRICS_ALSO_AS": "[vllm, llamacpp]"}
    server = start_module_server(*config, *flags, "--spec-type", "none", env=env, key="key-ops")
    body = {"prompt": PROMPT, "max_tokens": 5, "ignore_eos": True}
    for name, expected in [("team", 200), ("team", 200), ("solo", 200), ("solo", 429)]:
        headers = bearer(name) | {"x-user": "a-person"}
        assert server.request("POST", "/v1/completions", body, headers=headers)[0] == expected
    return server


def scrape(server):
    return server.request("GET", "/metrics")[1]


@pytest.mark.parametrize(
    ("name", "team", "solo"),
    [
        ("prompt_tokens_total", 400, 200),
        ("generation_tokens_total", 10, 5),
        ("request_success_total", 2, 1),
        ("prefix_cache_queries_total", 400, 200),
        ("prefix_cache_hits_total", 192, 0),
        ("served_tokens_total", 204 + 12, 204),
        ("cache_held_pages", 3, 3),
        ("admission_rejections_total", 0, 1),
        ("time_to_first_token_seconds_count", 2, 1),
        ("request_queue_time_seconds_count", 2, 1),
        ("num_requests_running", 0, 0),
    ],
)
def test_each_tenant_has_its_own_series(used, name, team, solo):
    tenants = ["team", "solo", "ops"]
    assert [used.metric(f"ternd_{name}", f'tenant="{each}"') for each in tenants] == [team, solo, 0]


def test_causes_and_sizes(used):
    assert used.metric("ternd_admission_rejections_total", 'reason="tokens_per_day"') == 1
    assert used.metric("ternd_prefix_cache_misses_total", 'cause="unseen"') == 2 * 192
    assert used.metric("ternd_prefix_cache_misses_total", 'cause="last_page"') == 3 * 8
    assert used.metric("ternd_iteration_tokens_count") == used.metric("ternd_steps_total")
    assert used.metric("ternd_iteration_tokens_bucket", 'le="1"') == 3 * 4
    assert used.metric("ternd_kv_cache_capacity_tokens") == 4096
    assert used.metric("ternd_kv_cache_token_bytes") > 0
    assert used.metric("ternd_build_info", 'device="CPU') == 1


def test_the_cpu_keeps_the_same_bits_and_usage_is_recorded(server):
    assert (server.metric("ternd_same_bits"), server.metric("ternd_ledger_recording")) == (1, 1)


def test_no_end_user_becomes_a_label(used):
    assert "a-person" not in scrape(used)


def test_other_servers_names_give_totals(used):
    text = scrape(used)
    assert 'vllm:generation_tokens_total{model_name="tiny"} 15\n' in text
    assert 'vllm:admission_rejections_total{model_name="tiny"} 1\n' in text
    assert "llamacpp:tokens_predicted_total 15\n" in text
    assert f"llamacpp:prompt_tokens_total {600 - 192}\n" in text
    assert "llamacpp:requests_processing 0\n" in text


def test_aliases_are_off_by_default_and_the_manual_has_every_name(server, used):
    assert not re.search("llamacpp:|vllm:gpu_cache", scrape(server))
    manual = (REPOSITORY / "docs" / "metrics.md").read_text()
    for name in re.findall(r"^# TYPE (?:ternd_|\w+:)(\S+)", scrape(used), re.MULTILINE):
        assert re.search(rf"(`|ternd_){name}`", manual), name


def test_promtool_finds_nothing_wrong_with_our_names(used):
    lines = scrape(used).splitlines(keepends=True)
    ours = "".join(line for line in lines if re.match(r"(# \w+ )?ternd_", line))
    assert "ternd_build_info" in ours
    command = [unpacked_program("prometheus", "promtool"), "check", "metrics"]
    result = subprocess.run(command, input=ours, capture_output=True, text=True, check=False)
    # It takes the last word of this name for a unit, but the gauge is a truth value.
    assert (
        result.stdout + result.stderr == 'ternd_same_bits use base unit "bytes" instead of "bits"\n'
    )
