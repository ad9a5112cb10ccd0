"""`ternd bench`: what it reports, never how fast."""

import json
import subprocess

import pytest
from commands import refuse, succeed
from harness import PATIENCE_SECONDS, clean_environment


@pytest.fixture
def bench(ternd, tiny_model):
    def run(flags):
        return subprocess.run(
            [ternd, "bench", "-m", tiny_model, "-t", "1", *flags.split()],
            capture_output=True,
            text=True,
            env=clean_environment(),
            timeout=PATIENCE_SECONDS,
            check=False,
        )

    return run


def test_json_has_a_result_for_each_workload(bench):
    results = json.loads(bench("-p 16,70 -n 8 -np 3 -d 0,100 -r 2 --json").stdout)["results"]
    workloads = [("prefill", 16, 1), ("prefill", 70, 1), ("decode", 8, 1), ("decode", 8, 3)]
    assert [(r["test"], r["tokens"], r["streams"], r["depth"]) for r in results] == [
        (*workload, depth) for depth in (0, 128) for workload in workloads
    ]
    for result in results:
        slower, faster = result["runs"]
        assert 0 < slower <= result["tokens_per_second"] <= faster
        assert (result["gigabytes_per_second"] is None) == (result["test"] == "prefill")


def test_the_table_leaves_out_what_is_set_to_zero(bench):
    *_, head, row = bench("-p 0 -n 4 -np 1 -r 1").stdout.splitlines()
    assert head.split() == ["test", "tokens", "streams", "depth", "tokens/s", "range", "GB/s"]
    assert row.split()[:4] == ["decode", "4", "1", "0"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-p 0 -n 0", "nothing to measure"),
        ("-p 8,,9", "--n-prompt"),
        ("-r 0", "--repetitions"),
        ("-d 4096", "context"),
        ("-c 512 --kv-cache-tokens 512 -d 128", "8 streams"),
        ("--layers 2", "only with --synthetic"),
        ("--synthetic qwen3-0.6b:q4_0", "not both"),
    ],
)
def test_bad_input_gets_one_line(bench, flags, cause):
    result = bench(flags)
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert cause in line


def test_a_synthetic_model_needs_no_file():
    flags = "--synthetic qwen35-0.8b:q1_0 --layers 4 -p 4 -n 4 -np 2 -r 1 -t 1 --json"
    report = json.loads(succeed("bench", *flags.split()))
    assert report["model"] == "synthetic qwen35-0.8b:q1_0 with 4 layers"
    assert report["weight_bytes"] > 2 * 248320 * 1024 // 128 * 18
    assert [result["streams"] for result in report["results"]] == [1, 1, 2]
    states_and_snapshots = 2 * 2 * 3 * 16 * 128 * 128 * 4
    assert report["results"][-1]["cache_bytes"] > states_and_snapshots


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("bonsai:pq2_0", "no shape 'bonsai'; the shapes are bonsai2-27b, qwen36-35b-a3b"),
        ("bonsai2-27b:q9", "no type 'q9'; the types are q4_k_m, f32"),
        ("bonsai2-27b", "the types are"),
        ("bonsai2-27b:pq2_0 --layers 65", "only 64"),
        ("bonsai2-27b:pq2_0 --reserve-memory 100000GiB", "does not fit in memory"),
    ],
)
def test_a_synthetic_model_is_refused_with_the_choices_or_the_figures(flags, cause):
    assert cause in refuse("bench", "--synthetic", *flags.split())
