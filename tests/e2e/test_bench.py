"""`ternd bench`: what it reports, never how fast."""

import json
import subprocess

import pytest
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
    ],
)
def test_bad_input_gets_one_line(bench, flags, cause):
    result = bench(flags)
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert cause in line
