#!/usr/bin/env python3
"""Checks that two builds give the same bits, over tiny models, cache types, drafters and splits.

    tests/bench/compare_builds.py OLD_BUILD NEW_BUILD [--device cpu|cuda] [--only TEXT]

Each is a build folder with the tests. `cuda` is the emulator's. The new build writes the models.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from programs import existing, run
from responsiveness import serve

ARCHITECTURES = ["llama", "qwen2", "qwen3", "qwen3moe", "qwen35", "qwen35moe"]
ARCHITECTURES += ["gemma3", "gemma4", "gpt-oss"]
WEIGHT_TYPES = ["f32", "f16", "bf16", "mixed", "mixed-low-bit"]
CACHE_TYPES = ["q8_0", "turbo4", "turbo3", "turbo2"]
VARIANTS = {
    "llama": "rope-factors rope-linear rope-yarn rope-yarn-factor tied-head vocabulary-523",
    "qwen2": "width-288 group-1 group-3 group-7",
    "qwen3": "head-80 rope-partial",
    "qwen3moe": "fused-experts",
    "qwen35": "recurrent-layers rotated rotated-1024 rotated+identity-signs rotated+partly-listed",
    "qwen35moe": "rotated",
    "gemma3": "layers-6",
    "gemma4": "experts head-512 shared-cache+layer-inputs",
    "gpt-oss": "rope-yarn",
}
FIXED_DRAFTS = "--spec-draft-n-min 3 --spec-draft-n-max 3"

# The prompt crosses a page and repeats, so that lookup has something to draft.
PROMPT = [3 + 7 * i % 23 for i in range(70)]
REQUESTS: list[dict[str, Any]] = [
    {"prompt": PROMPT, "echo": True, "temperature": 0},
    {"prompt": PROMPT + [5], "temperature": 0.8, "seed": 1, "n": 2},
]


@dataclass(frozen=True)
class Case:
    architecture: str
    weights: str = "q8_0"
    variant: str = "plain"
    flags: str = "--spec-type none"
    draft_variant: str | None = None

    def __str__(self) -> str:
        return f"{self.architecture} {self.weights} {self.variant} {self.flags}"


def list_cases(has_gpu: bool) -> Iterator[Case]:
    """For each architecture, one thing at a time differs from Q8_0 weights and an f16 cache."""
    for name in ARCHITECTURES:
        yield from (Case(name, weights) for weights in WEIGHT_TYPES)
        yield from (Case(name, variant=variant) for variant in VARIANTS[name].split())
        for cache in CACHE_TYPES:
            yield Case(name, flags=f"--spec-type none --kv-cache-type {cache}")
        yield Case(name, variant="quiet", flags=f"--spec-type ngram {FIXED_DRAFTS}")
        yield Case(name, "q8_0", "quiet", f"--spec-type draft {FIXED_DRAFTS}", "quiet+shallow")
        if name.startswith("qwen35"):
            yield Case(name, variant="mtp-trained", flags=f"--spec-type mtp {FIXED_DRAFTS}")
        if has_gpu:
            yield Case(name, flags="--spec-type none -ngl 2")
        if has_gpu and name.endswith("moe"):
            yield Case(name, flags="--spec-type none --n-cpu-moe 1")


def write_models(case: Case, writer: Path, folder: Path) -> list[str]:
    """Gives the flags that name them."""
    flags = []
    for flag, variant in (("-m", case.variant), ("-md", case.draft_variant)):
        if variant:
            path = folder / f"model{flag}.gguf"
            run(writer, case.architecture, case.weights, path, variant)
            flags += [flag, str(path)]
    return flags


def ask(program: Path, flags: list[str]) -> list[Any]:
    """A log-probability is written with the digits that identify its bits."""
    with serve(str(program), flags) as server:
        common = {"max_tokens": 10, "ignore_eos": True, "logprobs": 5}
        replies = [server.call("/v1/completions", request | common) for request in REQUESTS]
    return [choice["logprobs"] for reply in replies for choice in reply["choices"]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("builds", nargs=2, type=existing)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", default="", help="the cases whose names hold this")
    arguments = parser.parse_args()
    has_gpu = arguments.device == "cuda"
    program = "tests/ternd_emulated" if has_gpu else "ternd"
    cases = [case for case in list_cases(has_gpu) if arguments.only in str(case)]
    if not cases:
        parser.error(f"no case has '{arguments.only}' in its name")

    os.environ["TERND_ENGINE_TUNE"] = "false"
    common = ["--device", arguments.device, "-t", "1", "-c", "128", "--kv-cache-tokens", "256"]
    common += ["-np", "2", "--cache-ram", "0"]
    differing = 0
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            writer = arguments.builds[1] / "tests/write_tiny_model"
            flags = [*write_models(case, writer, Path(folder)), *case.flags.split(), *common]
            old, new = (ask(build / program, flags) for build in arguments.builds)
        differing += old != new
        print(f"{'same' if old == new else 'DIFFERS':<9}{case}", flush=True)
    print(f"{differing} of {len(cases)} cases differ")
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
