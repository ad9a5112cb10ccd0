"""The GPU's flags and errors, in the build of ternd whose GPU is emulated."""

import json
import re

import commands
import pytest
from emulated_gpu import on_gpu
from harness import PATIENCE_SECONDS, Server


def check(model, flags, **emulator):
    """All that check-config prints."""
    result = commands.run("check-config", "-m", model, *flags.split(), **on_gpu(**emulator))
    assert result.returncode == 0, result.stderr
    return result.stderr.decode() + result.stdout.decode()


def refuse(model, flags, command="check-config", **emulator):
    return commands.refuse(command, "-m", model, *flags.split(), **on_gpu(**emulator))


@pytest.fixture(scope="module")
def mixture(make_tiny_model):
    return make_tiny_model("qwen3moe", "f32")


def test_the_version_lists_the_back_ends():
    back_ends = commands.succeed("--version", **on_gpu()).partition("back ends: ")[2]
    assert back_ends.replace(", vulkan", "") == "cpu, cuda (the emulator)\n"


@pytest.mark.parametrize(
    ("flags", "condition", "reason"),
    [
        ("--device cuda", "absent", "shows no GPU"),
        ("--device cuda", "no_driver", "no NVIDIA driver is installed"),
        ("--device cuda:0", "broken", "no GPU can be used"),
        ("--device auto", "too_old", "cannot run this ternd"),
        ("--device cuda:1", "working", "there is no cuda:1; this machine has cuda:0"),
        ("-ngl most", "working", "--gpu-layers"),
        ("--cache-ram 1000000000", "working", "of RAM is available"),
    ],
)
def test_a_refusal_gives_its_reason(tiny_model, flags, condition, reason):
    assert reason in refuse(tiny_model, flags, condition=condition)


@pytest.mark.parametrize(
    "command", ["serve --port 0", "run -p a", "bench", "selftest", f"perplexity -f {__file__}"]
)
def test_no_command_falls_back_to_the_cpu(tiny_model, command):
    name, *flags = command.split()
    assert "no GPU can be used" in refuse(
        tiny_model, " ".join([*flags, "--device cuda"]), name, condition="absent"
    )


@pytest.mark.parametrize(
    ("flags", "share"),
    [
        ("", None),
        ("-ngl all", None),
        ("-ngl 3", None),
        ("-ngl 2", "1 layer"),
        ("--n-cpu-moe 99", "the experts of 2 layers"),
        ("-ngl 2 -ncmoe 2", "1 layer and the experts of 1 more"),
    ],
)
def test_the_flags_place_layers_and_experts(mixture, flags, share):
    text = check(mixture, flags)
    assert re.findall(r"On the CPU: (.*)\.", text) == ([share] if share else [])
    assert "ignored" not in text


def test_the_cpu_says_what_it_ignores(tiny_model):
    text = check(tiny_model, "--device cpu -ngl 1 -ncmoe 1 --cache-ram 1", condition="broken")
    assert re.findall(r"(\S+) is ignored on the CPU", text) == [
        "-ngl",
        "--n-cpu-moe",
        "--cache-ram",
    ]
    assert "the CPU is in use, since -ngl is 0" in check(tiny_model, "-ngl 0")
    assert "the model has no experts" in check(tiny_model, "-ncmoe 1")


def test_a_model_that_does_not_fit_spills_loudly_or_is_told_what_would(mixture):
    figures = refuse(mixture, "-ngl all -c 4096 --reserve-memory 900GiB")
    needed, total = map(float, re.search(r"needs (\S+) MiB.* but (\d+) MiB", figures).groups())
    tight = f"-c 4096 --reserve-memory {total - needed - 5}MiB"

    remedies = (
        refuse(mixture, f"{tight} -ngl all")
        .partition("; it would fit with ")[2]
        .split(", or with ")
    )
    assert [remedy.split()[0] for remedy in remedies] == ["-c", "--kv-cache-type", "--n-cpu-moe"]
    for remedy in remedies:
        assert "the model fits" in check(mixture, f"{tight} -ngl all {remedy}")
    assert re.search(
        rf"warning.* the CPU computes the experts .*{remedies[-1]}", check(mixture, tight)
    )


def test_an_expert_cache_is_planned_or_refused(mixture, tiny_model):
    # Each of the two layers has 6 experts of three F32 matrices of 256 by 256.
    assert "at least 5MiB" in refuse(mixture, "--expert-cache 4MiB")
    assert "give only one" in refuse(mixture, "--expert-cache 6MiB -ncmoe 1")
    assert "expected a size with a unit" in refuse(mixture, "--expert-cache 6")
    text = check(mixture, "--expert-cache 6MiB")
    assert "9.0 MiB of experts in pinned RAM, with 6.0 MiB of the GPU's memory" in text
    assert "--expert-cache has room for all" in check(mixture, "--expert-cache 9MiB")
    assert "--expert-cache is ignored" in check(tiny_model, "--expert-cache 6MiB")
    assert "--expert-cache is ignored" in check(mixture, "--expert-cache 1KiB --device cpu")


def test_an_expert_cache_changes_no_reply_and_is_counted(mixture, tmp_path):
    def serve(*flags):
        arguments = ["-m", mixture, "-c", "64", "--kv-cache-tokens", "64", "-np", "1", *flags]
        server = Server(arguments, tmp_path / "log", **on_gpu())
        try:
            reply = server.post("/v1/completions", prompt="a", max_tokens=4, logprobs=2, seed=1)
            names = ["bytes", "hits_total", "misses_total", "copied_bytes_total"]
            return reply["choices"], [server.metric(f"ternd_expert_cache_{n}") for n in names]
        finally:
            server.stop()

    resident, counts = serve()
    assert counts == [0, 0, 0, 0]
    cached, (size, hits, misses, copied) = serve("--expert-cache", "6MiB")
    assert cached == resident
    assert size == 6 << 20 and hits > 0 and misses > 0
    assert copied == misses * 3 * 256 * 256 * 4


def test_a_faulty_card_fails_a_start_up_check(tiny_model):
    line = refuse(tiny_model, "--port 0", "serve", failing_synchronization=2)
    assert re.search(r"cuda:0 .* failed the start-up check \w+: ", line)


@pytest.mark.parametrize("skews_mma", [0, 1])
def test_a_card_that_only_rounds_by_the_batch_is_served_and_says_so(
    tiny_model, tmp_path, skews_mma
):
    server = Server(["-m", tiny_model], tmp_path / "log", **on_gpu(skews_mma=skews_mma))
    try:
        assert server.post("/v1/completions", prompt="a", max_tokens=2)["choices"]
        assert ("the same bits does not hold" in server.log()) == bool(skews_mma)
        assert server.request("GET", "/props")[1]["same_bits"] is not bool(skews_mma)
        metrics = server.request("GET", "/metrics")[1]
        assert re.search(rf"^ternd_same_bits\S* {1 - skews_mma}$", metrics, re.M)
    finally:
        server.stop()


def test_the_selftest_tells_rounding_from_a_wrong_value():
    text = commands.succeed("selftest", "--only", "of_decoding", **on_gpu(skews_mma=1))
    assert re.match(r"inexact +attention_f16_same_bits_of_decoding", text)
    assert "the last bits of a reply depend on its batch" in text


def test_a_desktop_shrinks_a_default_pool_and_never_keeps_a_model_out(tiny_model):
    def plan(flags, drives_display):
        return check(tiny_model, flags, memory_bytes=1 << 30, drives_display=drives_display)

    assert "the model fits" in plan("-ngl all", 1)
    assert plan("-ngl all", 1) != plan("-ngl all", 0)
    assert plan("--cache-memory 400MiB", 1) == plan("--cache-memory 400MiB", 0)


def test_a_default_ram_tier_shrinks_to_what_can_be_pinned(tiny_model, tmp_path):
    server = Server(["-m", tiny_model], tmp_path / "log", **on_gpu(pinnable_bytes=16 << 20))
    try:
        assert "the system refuses to pin more" in server.log()
        assert 8 < float(re.search(r"RAM tier: \d+ tokens in (\S+) MiB", server.log())[1]) <= 16
    finally:
        server.stop()


def test_a_fault_in_a_step_ends_the_request_and_the_server(tiny_model, tmp_path):
    flags = ["-m", tiny_model, "--spec-type", "none", "--cache-ram", 16]
    server = Server(flags, tmp_path / "log", **on_gpu(failing_graph_launch=20))
    try:
        assert re.search(r"device: .*\(cuda:0, sm_86\)\n", server.log())
        assert "RAM tier: 16384 tokens in 16.0 MiB" in server.log()
        request = {"prompt": "a", "ignore_eos": True, "max_tokens": 4}
        assert server.post("/v1/completions", **request)["usage"]["completion_tokens"] == 4
        status, body = server.request("POST", "/v1/completions", request | {"max_tokens": 99})
        assert (status // 100, list(body)) == (5, ["error"])
        assert server.process.wait(PATIENCE_SECONDS) == 1
        assert "ternd: the engine failed" in server.log()
    finally:
        server.stop()


def test_bench_gives_the_share_of_the_rated_bandwidth(tiny_model):
    flags = ["-p", 4, "-n", 3, "-np", 2, "-r", 1, "--json"]
    report = json.loads(commands.succeed("bench", "-m", tiny_model, *flags, **on_gpu()))
    prefill, *decodes = report["results"]
    assert prefill["bandwidth_share"] is None
    assert [result["streams"] for result in decodes] == [1, 2]
    for result in decodes:
        share = result["gigabytes_per_second"] / report["rated_gigabytes_per_second"]
        assert result["bandwidth_share"] == pytest.approx(share)

    *_, head, _, row, _ = commands.succeed(
        "bench", "-m", tiny_model, *flags[:-1], **on_gpu()
    ).splitlines()
    assert head.endswith(f"GB/s  of the rated {report['rated_gigabytes_per_second']:.0f}")
    assert row.endswith("%")


def test_run_and_perplexity_agree_with_the_cpu(tiny_model):
    def perplexity(device):
        flags = f"-f {__file__} -c 64 --chunks 2 --json --device {device}".split()
        return json.loads(commands.succeed("perplexity", "-m", tiny_model, *flags, **on_gpu()))[
            "perplexity"
        ]

    def text(device):
        flags = f"-p hello -n 4 --temp 0 -ngl 2 --device {device}".split()
        return commands.succeed("run", "-m", tiny_model, *flags, **on_gpu())

    assert perplexity("cuda") == pytest.approx(perplexity("cpu"), rel=0.02)
    assert text("cuda") == text("cpu")
