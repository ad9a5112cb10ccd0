"""Real weights through CUDA, on a card or else emulated, Vulkan on lavapipe, and SYCL."""

import shutil
from statistics import mean

import commands
import pytest
from emulated_gpu import on_gpu
from harness import Server
from lavapipe import on_lavapipe
from real_models import SMALL_MODEL
from sycl_runtime import on_sycl

pytestmark = pytest.mark.full

SENTENCE = "The quick brown fox jumps over the lazy dog."
MESSAGES = [
    {"role": "system", "content": "Repeat the user's text."},
    {"role": "user", "content": " ".join([SENTENCE] * 5)},
]


def gpu_options(device):
    if device == "vulkan":
        return on_lavapipe(is_recent=True)
    if device == "sycl":
        return on_sycl()
    has_card = shutil.which("nvidia-smi") and "cuda (" in commands.succeed("--version")
    return {} if has_card else on_gpu()


@pytest.mark.parametrize("device", ["cuda", "vulkan", "sycl"])
def test_a_chat_with_a_turbo_cache_and_lookup_agrees_with_the_cpu(
    pull_model, start_server, tmp_path, device
):
    flags = ["-m", pull_model(SMALL_MODEL), "--kv-cache-type", "turbo3", "-c", 512]
    gpu_flags = [
        "--device",
        device,
        "--cache-ram",
        0,
        "--spec-draft-n-min",
        3,
        "--spec-draft-n-max",
        3,
    ]
    gpu = Server([*flags, *gpu_flags], tmp_path / "log", **gpu_options(device))
    try:
        reply = gpu.post(
            "/v1/chat/completions", messages=MESSAGES, temperature=0, max_tokens=16, logprobs=True
        )
        assert "device: " in gpu.log() and f"({device}:0" in gpu.log()
    finally:
        gpu.stop()
    choice = reply["choices"][0]
    assert "quick brown fox" in choice["message"]["content"]
    assert reply["timings"]["draft_n_accepted"] > 0

    # The CPU scores the very text that the GPU drew, so that a near tie cannot part them.
    cpu = start_server(*flags, "--device", "cpu")
    prompt = cpu.post("/apply-template", messages=MESSAGES)["prompt"]
    scored = cpu.post(
        "/v1/completions",
        prompt=prompt + choice["message"]["content"],
        echo=True,
        max_tokens=0,
        logprobs=0,
    )["choices"][0]["logprobs"]
    drawn = choice["logprobs"]["content"]
    assert scored["tokens"][-len(drawn) :] == [each["token"] for each in drawn]
    wanted = scored["token_logprobs"][-len(drawn) :]
    errors = [abs(each["logprob"] - other) for each, other in zip(drawn, wanted, strict=True)]
    print(f"{choice['message']['content']!r}: mean {mean(errors):.4f}, largest {max(errors):.4f}")
    # As for the quantized models of tests/support/placed_model.cpp. Activations and keys are
    # rounded, so even two of the CPU's kernel sets are 0.04 apart on this reply.
    assert mean(errors) < 0.1
