#!/usr/bin/env python3
"""Compares the cache types' speed and memory deep in a context, with ik_llama.cpp's q8_0 too.

    tests/bench/cache_types.py build/ternd PATH/TO/ik_llama.cpp/build/bin MODEL.gguf -t 2

They take turns, and each process reaches the depth once. Speeds are medians over the rounds, in
tokens a second, and a ratio is the median of the rounds' ratios, with their range. ternd's prefill
is of one more prompt at the depth. ik_llama.cpp's tools cannot time that, so its figure is the
mean on the way there, and has no ratio.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from programs import MB, existing, positive, run
from time_peer import batched_bench_speeds

PROMPT_TOKENS = 256
BASE = "f16"
PEER = "ik_llama.cpp q8_0"


@dataclass(frozen=True)
class Turn:
    prefill: float
    decode: float
    peak_bytes: int
    cache_bytes: int | None = None  # that the longest sequence needs


def time_ternd(job: argparse.Namespace, cache: str) -> Turn:
    flags = f"-t {job.threads} -d {job.depth} -p {PROMPT_TOKENS} -n {job.tokens} -np 1 -r 3"
    keys, _, values = cache.partition("/")
    flags += f" -ctk {keys} -ctv {values or keys} --device cpu --json"
    finished = run(job.ternd, "bench", "-m", job.model, *flags.split())
    prefill, decode = json.loads(finished.stdout)["results"]
    return Turn(
        prefill["tokens_per_second"],
        decode["tokens_per_second"],
        finished.peak_bytes,
        max(prefill["cache_bytes"], decode["cache_bytes"]),
    )


def time_peer(job: argparse.Namespace) -> Turn:
    flags = f"-t {job.threads} -npp {job.depth} -ntg {job.tokens} -npl 1 -rtr -fa on"
    flags += f" -ctk q8_0 -ctv q8_0 -c {job.depth + max(PROMPT_TOKENS, job.tokens)}"
    finished = run(job.peer / "llama-batched-bench", "-m", job.model, *flags.split())
    return Turn(*batched_bench_speeds(finished), finished.peak_bytes)


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> str:
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    return f"{median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"


def report(turns: dict[str, list[Turn]]) -> None:
    decode = {name: [turn.decode for turn in each] for name, each in turns.items()}
    prefill = {name: [turn.prefill for turn in each] for name, each in turns.items()}
    print(f"| Cache | Decode | To {BASE} | To {PEER} | Prefill | To {BASE} | Peak MB | Cache MB |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for name, each in turns.items():
        cells = [
            name,
            f"{median(decode[name]):.1f}",
            ratio(decode[name], decode[BASE]),
            ratio(decode[name], decode[PEER]),
            f"{median(prefill[name]):.1f}" + (" (from 0)" if name == PEER else ""),
            "" if name == PEER else ratio(prefill[name], prefill[BASE]),
            str(max(turn.peak_bytes for turn in each) // MB),
            "" if each[0].cache_bytes is None else str(each[0].cache_bytes // MB),
        ]
        print("|", " | ".join(cells), "|")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("ternd", type=existing)
    parser.add_argument("peer", type=existing, help="holds llama-batched-bench")
    parser.add_argument("model", type=existing)
    parser.add_argument("-t", "--threads", type=positive, required=True)
    parser.add_argument("-d", "--depth", type=positive, default=16384, help="(16384)")
    parser.add_argument("-n", "--tokens", type=positive, default=64, help="to decode (64)")
    parser.add_argument("-r", "--rounds", type=positive, default=3, help="(3)")
    parser.add_argument(
        "--types",
        default="q8_0,turbo4,turbo3,turbo2",
        help=f"beside {BASE}; each is TYPE or KEYS/VALUES (%(default)s)",
    )
    job = parser.parse_args()

    turns: dict[str, list[Turn]] = {name: [] for name in [BASE, *job.types.split(","), PEER]}
    for number in range(1, job.rounds + 1):
        for name, each in turns.items():
            each.append(time_peer(job) if name == PEER else time_ternd(job, name))
            print(f"round {number}, {name}: {each[-1]}", file=sys.stderr)
    report(turns)


if __name__ == "__main__":
    main()
