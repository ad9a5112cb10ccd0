#!/usr/bin/env python3
"""Remakes tests/fixtures/parity/{tiny_models,windowed_models,wrong_twins}.json.

Needs numpy, gguf and llama.cpp.

    tests/tools/make_parity_fixtures.py PATH/TO/llama.cpp/bin

No code of ternd's has a say in the expected values. twin.py turns each tiny model into an
unrotated twin whose weights are all F32, and llama.cpp runs the twin.
"""

import argparse
import json
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from llama_server import llama_server
from twin import MISTAKES, write_twin

ROOT = Path(__file__).resolve().parents[2]
ARCHITECTURES = ["llama", "qwen2", "qwen3"]
TYPES = ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1"]
TYPES += ["Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"]
LOW_BIT_TYPES = ["PQ2_0", "PTQ1_0", "Q2_0", "Q2_0-g128", "TQ1_0", "TQ2_0", "Q1_0"]
LOW_BIT_TYPES += ["IQ4_NL", "IQ4_XS", "IQ3_S", "IQ3_XXS", "MXFP4"]
# Of the prompt's prefixes that are scored. Pages end at multiples of 64.
SHORT_LENGTHS = [1, 2, 7, 30, 63, 64, 65, 80, 99, 115, 128, 129, 137, 150]
LONG_LENGTHS = [255, 256, 257, 513, 800, 1024, 1025, 1500, 2048, 2049, 2300]
LIKELIEST = 4


class Case(NamedTuple):
    architecture: str
    type: str
    variant: str = "plain"
    long: bool = False


def dense_cases() -> Iterator[Case]:
    for architecture in ARCHITECTURES:
        yield from (Case(architecture, kind) for kind in [*TYPES, "mixed"])
        yield Case(architecture, "F32", "rope-yarn")
    for variant in ["rope-factors", "rope-linear", "rope-yarn-factor", "rope-partial", "head-80"]:
        yield Case("llama", "F32", variant)
    for variant in ["tied-head", "vocabulary-523", "width-288"]:
        yield from (Case("llama", "F16", variant), Case("qwen3", "mixed", variant))
    yield Case("qwen2", "Q6_K", "vocabulary-523")
    yield Case("qwen2", "Q8_0", "tied-head")
    for group in [1, 3, 4, 5, 6, 7]:
        yield Case(ARCHITECTURES[group % 3], "F16", f"group-{group}")
    yield Case("llama", "F32", "rope-factors", long=True)
    yield Case("qwen3", "F32", "rope-yarn", long=True)


def low_bit_cases() -> Iterator[Case]:
    for kind in LOW_BIT_TYPES:
        yield from (Case("qwen35", kind), Case("qwen35", kind, "rotated"))
        yield from (Case("qwen3moe", kind), Case("qwen35moe", kind, "rotated"))
    for architecture in [*ARCHITECTURES, "qwen35moe"]:
        yield Case(architecture, "mixed-low-bit")
    for architecture in ["llama", "qwen3", "qwen3moe"]:
        yield Case(architecture, "mixed-low-bit", "rotated")
    yield Case("qwen35", "PQ2_0", "rotated-1024")
    yield Case("qwen35", "PTQ1_0", "rotated+tied-head")
    yield Case("qwen35moe", "mixed-low-bit", "rotated+partly-listed")
    yield Case("qwen35moe", "mixed-low-bit", "rotated+fused-experts")


def tiniest_cases() -> Iterator[Case]:
    for kind in ["IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_M", "IQ1_S"]:
        yield Case("llama", kind)
    for architecture in [*ARCHITECTURES, "qwen3moe", "qwen35"]:
        yield Case(architecture, "mixed-iq2-iq1")
    yield Case("qwen35moe", "mixed-iq2-iq1", "rotated")


def graph_cases() -> Iterator[Case]:
    """Hybrid layers, experts and rotation, mostly with the tight bounds of float weights."""
    for architecture in ["qwen3moe", "qwen35", "qwen35moe"]:
        yield from (Case(architecture, "F32"), Case(architecture, "mixed"))
        yield Case(architecture, "F32", "rotated")
    yield from (Case("llama", "F32", "rotated"), Case("qwen3", "F32", "rotated"))
    for variant in ["layers-4", "recurrent-layers", "tied-head", "mtp"]:
        yield Case("qwen35", "F32", variant)
    for variant in ["identity-signs", "tied-head", "partly-listed"]:
        yield Case("qwen35", "F32", f"rotated+{variant}")
    for variant in ["fused-experts", "rotated+fused-experts+mtp", "rotated+partly-listed"]:
        yield Case("qwen35moe", "F32", variant)
    yield Case("qwen35", "mixed", "rotated")
    yield Case("qwen35", "F32", "rotated", long=True)


def windowed_cases() -> Iterator[Case]:
    """llama.cpp rounds the ends of gpt-oss's YaRN, which its makers do not, so none has YaRN."""
    for architecture in ["gemma3", "gemma4", "gpt-oss"]:
        yield from (Case(architecture, "F32"), Case(architecture, "mixed"))
    yield Case("gemma3", "F32", "layers-6+rope-linear")
    for variant in ["experts", "layer-inputs", "shared-cache", "head-512"]:
        yield Case("gemma4", "F32", variant)
    yield Case("gemma4", "F32", "shared-cache+layer-inputs", long=True)
    yield Case("gemma4", "Q4_K", "experts")
    yield Case("gpt-oss", "MXFP4")


def cases() -> list[Case]:
    return [*dense_cases(), *low_bit_cases(), *graph_cases(), *tiniest_cases()]


def prompt(length: int) -> list[int]:
    """As in tests/parity/llama_cpp_test.cpp."""
    return [(i * i * i // 7 + 31 * i + 5) % 512 for i in range(length)]


def score(case: Case, model: Path, llama_bin: Path, mistake: str | None = None) -> dict[str, Any]:
    twin = model.with_name("twin.gguf")
    write_twin(model, twin, mistake)
    lengths = LONG_LENGTHS if case.long else SHORT_LENGTHS
    with llama_server(llama_bin, twin) as server:
        rows = [server.likeliest(prompt(length), LIKELIEST) for length in lengths]
    return case._asdict() | {
        "crc32": zlib.crc32(model.read_bytes()),
        "lengths": lengths,
        "tokens": [[token for token, _ in row] for row in rows],
        "logprobs": [[round(logprob, 4) for _, logprob in row] for row in rows],
    }


def score_mistakes(case: Case, model: Path, llama_bin: Path) -> list[dict[str, Any]]:
    return [{"mistake": each} | score(case, model, llama_bin, each) for each in MISTAKES]


def write_fixture(name: str, entries: list[dict[str, Any]]) -> None:
    path = ROOT / "tests" / "fixtures" / "parity" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = ",\n".join(json.dumps(entry, separators=(",", ":")) for entry in entries)
    path.write_text(f"[\n{lines}\n]\n")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("llama_bin", type=Path, help="the folder that holds llama-server")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="ternd's build folder")
    parser.add_argument("--windowed", action="store_true", help="remake only windowed_models.json")
    arguments = parser.parse_args()
    writer = arguments.build / "tests" / "write_tiny_model"

    with tempfile.TemporaryDirectory() as folder:

        def tiny_model(case: Case) -> Path:
            print(*case, flush=True)
            path = Path(folder) / "model.gguf"
            subprocess.run([writer, case.architecture, case.type, path, case.variant], check=True)
            return path

        scores = [score(case, tiny_model(case), arguments.llama_bin) for case in windowed_cases()]
        write_fixture("windowed_models.json", scores)
        if arguments.windowed:
            return
        scores = [score(case, tiny_model(case), arguments.llama_bin) for case in cases()]
        write_fixture("tiny_models.json", scores)
        bonsai = Case("qwen35", "PQ2_0", "rotated")
        wrong_scores = score_mistakes(bonsai, tiny_model(bonsai), arguments.llama_bin)
        write_fixture("wrong_twins.json", wrong_scores)


if __name__ == "__main__":
    main()
