#!/usr/bin/env python3
"""Writes what llama.cpp's samplers make of a tiny model's logits, for tests/server/api.

tests/tools/make_sampler_fixture.py BUILD_FOLDER LLAMA_CPP_BIN > tests/fixtures/parity/samplers.json
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

from llama_server import LlamaServer, llama_server

VOCABULARY = 512
LISTED = 20
PLAIN = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0}
XTC = {"xtc_probability": 1}
DRY = {"dry_multiplier": 0.8}

TRUNCATIONS: list[dict[str, Any]] = [
    {"temperature": 0.7, "top_k": 40, "top_p": 0.95, "min_p": 0.05},
    {"temperature": 0},
    {"top_n_sigma": 0.5},
    {"top_n_sigma": 1.5, "temperature": 2},
    {"top_n_sigma": 2, "top_k": 12, "top_p": 0.9},
    {"typical_p": 0.2},
    {"typical_p": 0.9},
    {"typical_p": 0.5, "top_k": 30},
    {"typical_p": 0.3, "top_p": 0.7, "min_p": 0.6},
    {"typical_p": 0.2, "temperature": 0},
    XTC | {"xtc_threshold": 0.02},
    XTC | {"xtc_threshold": 0.1, "top_k": 6},
    XTC | {"xtc_threshold": 0.03, "top_p": 0.8, "min_p": 0.05, "temperature": 1.5},
    XTC | {"xtc_threshold": 0.02, "temperature": 0},
    XTC | {"xtc_threshold": 0.6},
    {"dynatemp_range": 0.5},
    {"dynatemp_range": 2, "dynatemp_exponent": 2.5, "top_k": 10},
    {"dynatemp_range": 1, "temperature": 0, "min_p": 0.1},
    XTC | {"xtc_threshold": 0.05, "top_k": 60, "typical_p": 0.8, "top_p": 0.9, "dynatemp_range": 1},
    {"typical_p": 0.2, "top_k": 5, "temperature": 3, "samplers": ["top_k", "dry", "xtc"]},
]
REPETITIONS: list[dict[str, Any]] = [
    DRY,
    DRY | {"dry_base": 1.1, "dry_allowed_length": 1},
    DRY | {"dry_base": 1.2, "dry_allowed_length": 0},
    DRY | {"dry_base": 1.3, "dry_allowed_length": 5},
    DRY | {"dry_base": 1.2, "dry_penalty_last_n": 14},
    DRY | {"dry_penalty_last_n": 0},
    DRY | {"dry_base": 1.2, "dry_sequence_breakers": ["#"]},
    DRY | {"dry_base": 1.2, "dry_sequence_breakers": ["12", "7"]},
    DRY | {"dry_base": 1.2, "dry_sequence_breakers": ["e 1", "234"]},
]
PROMPTS = {
    "The lighthouse keeper": TRUNCATIONS,
    "def mean(values):": TRUNCATIONS,
    "one, two, three": TRUNCATIONS,
    "the 123456 the 12347 348 349 the 1234": REPETITIONS,
    "5:1212126\n5:12127 2* 2: 5:1212": REPETITIONS,
}


def report(server: LlamaServer, body: dict[str, Any]) -> Any:
    """Tries seeds until a whole character is drawn, since llama-server reports on no other."""
    for seed in range(30):
        try:
            reply = server.request("/completion", body | {"n_predict": 1, "seed": seed})
        except HTTPError:
            continue
        if reply.get("completion_probabilities"):
            return reply["completion_probabilities"][0]
    return None


def row(server: LlamaServer, text: str, settings: list[dict[str, Any]]) -> dict[str, Any]:
    prompt = server.request("/tokenize", {"content": text})["tokens"]
    logprobs = dict(server.likeliest(prompt, VOCABULARY))
    # The prompt's tokens are the ones that DRY may lower, so they are lifted into the report.
    lifted = {"logit_bias": [[token, 40] for token in sorted(set(prompt))]}
    shared = PLAIN | (lifted if settings is REPETITIONS else {})
    cases = []
    for fields in settings:
        body = shared | fields | {"prompt": prompt, "n_probs": LISTED, "post_sampling_probs": True}
        if found := report(server, body | {"cache_prompt": False}):
            top = [
                [it["id"], float(f"{it['prob']:.5g}")] for it in found["top_probs"] if it["prob"]
            ]
            cases.append({"fields": fields, "top": top})
    logits = [round(logprobs[token], 5) for token in range(VOCABULARY)]
    return {"prompt": prompt, "shared": shared, "logits": logits, "cases": cases}


def main() -> None:
    build, programs = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "tiny.gguf"
        subprocess.run([build / "tests/write_tiny_model", "llama", "f32", model], check=True)
        with llama_server(programs, model) as server:
            rows = [row(server, text, settings) for text, settings in PROMPTS.items()]
    print("[\n" + ",\n".join(json.dumps(each, separators=(",", ":")) for each in rows) + "\n]")


if __name__ == "__main__":
    main()
