"""The turbo cache types in each command, and the figures that say what they save."""

import json

import pytest
from commands import run, succeed

# The tiny model has 2 layers of 2 key heads of 64. A turbo row has an f16 scale, even in 8 bits.
ROW_BYTES = {
    ("f16", "f16"): 128 + 128,
    ("q8_0", "q8_0"): 68 + 68,
    ("turbo4", "turbo4"): 34 + 34,
    ("turbo3", "turbo3"): 26 + 26,
    ("turbo2", "turbo2"): 18 + 18,
    ("q8_0", "turbo4"): 66 + 34,
    ("q8_0", "turbo3"): 66 + 26,
    ("q8_0", "turbo2"): 66 + 18,
}
TOKEN_BYTES = {types: 4 * size for types, size in ROW_BYTES.items()}
BUDGET = ["--cache-memory", "8MiB"]


def pool_tokens(types):
    return 8 * 2**20 // (64 * TOKEN_BYTES[types]) * 64


def test_a_turboquant_command_line_serves_a_hybrid_with_experts(start_server, make_tiny_model):
    model = make_tiny_model("qwen35moe", "q4_k")
    server = start_server("-m", model, "--kv-cache-type", "turbo3", "-ngl", 999, "-c", 8192)
    request = {"prompt": list(range(150)), "max_tokens": 8, "temperature": 0, "logprobs": 1}
    cold, warm = (server.post("/v1/completions", ignore_eos=True, **request) for _ in range(2))
    assert cold["usage"]["completion_tokens"] == 8
    assert warm["usage"]["prompt_tokens_details"]["cached_tokens"] == 128
    assert warm["choices"] == cold["choices"]
    assert "context: 8192 tokens" in server.log() and "tokens of turbo3, " in server.log()


def test_the_log_and_the_metrics_give_a_tokens_bytes_and_the_pool(start_server, tiny_model):
    server = start_server("-m", tiny_model, "-t", 1, "-ctk", "q8_0", "-ctv", "q4_0", *BUDGET)
    types = ("q8_0", "turbo4")
    assert "a q4_0 cache is served as turbo4" in server.log()
    line = f"cache: {pool_tokens(types)} tokens of q8_0 keys and turbo4 values, 400 B a token"
    assert line in server.log()
    assert server.metric("ternd_kv_cache_token_bytes") == TOKEN_BYTES[types]
    assert server.metric("ternd_kv_cache_capacity_tokens") == pool_tokens(types)


def test_inspect_gives_them_for_every_type(tiny_model):
    memory = json.loads(succeed("inspect", tiny_model, "--json", *BUDGET))["memory"]
    rows = {(row["key_type"], row["value_type"]): row for row in memory["cache_types"]}
    assert {types: row["bytes_per_token"] for types, row in rows.items()} == TOKEN_BYTES
    assert all(row["pool_tokens"] == pool_tokens(types) for types, row in rows.items())
    assert rows["turbo3", "turbo3"]["bytes"] == (4096 + 4 * 64) * TOKEN_BYTES["turbo3", "turbo3"]

    flags = "-c 4096 --cache-memory 1MiB --kv-cache-type q4_0"
    result = run("inspect", tiny_model, *flags.split())
    assert b"served as turbo4" in result.stderr
    lines = [line.split() for line in result.stdout.decode().splitlines()]
    assert ["f16", "1.0", "KiB", "4.0", "MiB", "does", "not", "fit"] in lines
    assert ["turbo3", "208", "B", "884.0", "KiB", "4992"] in lines


@pytest.mark.parametrize("types", TOKEN_BYTES, ids="-".join)
def test_check_config_and_bench_take_every_type(tiny_model, types):
    flags = ["-m", tiny_model, "-ctk", types[0], "-ctv", types[1], "--json", *BUDGET]
    model = json.loads(succeed("check-config", *flags))["model"]
    assert model["cache_bytes_per_token"] == TOKEN_BYTES[types]
    assert model["cache_tokens"] == pool_tokens(types)

    workload = "-p 8 -n 4 -d 64 -np 3 -r 1 -t 1"
    report = json.loads(succeed("bench", *flags, *workload.split()))
    assert (report["key_type"], report["value_type"]) == types
    assert [result["streams"] for result in report["results"]] == [1, 1, 3]


def test_a_synthetic_model_needs_no_tokenizer_to_be_calibrated():
    flags = "--synthetic qwen3-0.6b:q1_0 --layers 1 -p 4 -n 0 -r 1 -t 1 --kv-cache-type turbo3"
    assert "turbo3 keys, turbo3 values" in succeed("bench", *flags.split())
