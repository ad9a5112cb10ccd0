#!/usr/bin/env python3
"""Compares ternd's speed with ik_llama.cpp's, and with the limits of the machine.

    tests/bench/versus.py build/ternd PATH/TO/ik_llama.cpp/build/bin MODEL.gguf... -t 2

For a file that ik_llama.cpp cannot read, OURS.gguf=THEIRS.gguf gives it another of the same shape.

ternd is timed through HTTP by the client's clock, with speculation off. The peer is timed by its
own tools, each test at the best of several settings. The two take turns, since a shared machine's
speed drifts. Figures are medians over the rounds, in tokens a second, and a ratio is the median of
the rounds' ratios.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

from programs import Failed, existing, model_pair, positive, run
from time_peer import DEEP_SETTINGS, SETTINGS, best_settings, time_peer
from time_ternd import warm_server
from workload import EIGHT_STREAMS, ONE_STREAM, PREFILL, STREAMS, Job, Speeds, Work, work_of

DEEP_TOKENS_FACTOR = 4  # a deep model is small, so its steps are short

Record = dict[str, Any]


def shares(test: str, speed: float, work: Work, limits: Record) -> dict[str, float]:
    """Of the limits that could bind the test."""
    found = {}
    if test != PREFILL:
        steps = speed / (STREAMS if test == EIGHT_STREAMS else 1)
        found["bandwidth"] = steps * work.decode_bytes / limits["bytes_per_second"]
    if test != ONE_STREAM:
        products = work.prompt_products if test == PREFILL else work.decode_products
        found["multiply_adds"] = speed * products / limits["multiply_adds_per_second"]
    return found


def summarise(
    job: Job, test: str, ours: Sequence[Speeds], theirs: Sequence[Speeds], limits: Record
) -> Record:
    def side(rounds: Sequence[Speeds], work: Work) -> Record:
        speeds = [each[test] for each in rounds]
        # At depth, most of the work is attention's.
        found = {} if job.is_deep else shares(test, median(speeds), work, limits)
        return {"tokens_per_second": median(speeds), "rounds": speeds, "shares": found}

    ratios = [a[test] / b[test] for a, b in zip(ours, theirs, strict=True)]
    return {
        "test": test,
        "ternd": side(ours, work_of(job.model, skips_last_layer=True)),
        "peer": side(theirs, work_of(job.peer_model, skips_last_layer=False)),
        "ratio": {"median": median(ratios), "min": min(ratios), "max": max(ratios)},
    }


def compare(job: Job, arguments: argparse.Namespace) -> list[Record]:
    """One record for each of ternd's cache types."""
    print(job.model.name, file=sys.stderr)
    candidates = arguments.peer_flags or (DEEP_SETTINGS if job.is_deep else SETTINGS)
    settings = best_settings(arguments.peer, job, candidates)
    limits = json.loads(run(arguments.limits, job.threads).stdout)
    cache_types = arguments.deep_cache_types.split(",") if job.is_deep else ["f16"]
    ours: dict[str, list[Speeds]] = {kind: [] for kind in cache_types}
    theirs: list[Speeds] = []
    with ExitStack() as stack:
        clients = [stack.enter_context(warm_server(arguments.ternd, job, kind)) for kind in ours]
        for number in range(1, arguments.rounds + 1):
            for client, rounds in zip(clients, ours.values(), strict=True):
                rounds.append(client.time(job))
            theirs.append(time_peer(arguments.peer, job, settings))
            sides = [*ours.values(), theirs]
            figures = ("/".join(f"{side[-1][test]:.1f}" for side in sides) for test in job.tests)
            print(f"  round {number}:", *figures, file=sys.stderr)
    return [
        {
            "model": job.model.stem,
            "peer_model": job.peer_model.stem,
            "prompt": job.prompt,
            "depth": job.prompt if job.is_deep else 0,
            "cache_type": kind,
            "limits": limits,
            "peer_settings": settings,
            "tests": [summarise(job, test, rounds, theirs, limits) for test in job.tests],
        }
        for kind, rounds in ours.items()
    ]


def print_table(record: Record) -> None:
    title, limits = record["model"], record["limits"]
    if record["depth"]:
        title += f", {record['depth']:,} deep, {record['cache_type']}"
    print(f"\n| {title} | ternd | Peer | Ratio | Bandwidth | Multiply-adds | Peer's settings |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for result in record["tests"]:
        sides = [result["ternd"], result["peer"]]
        cells = [
            result["test"],
            *(f"{side['tokens_per_second']:.1f}" for side in sides),
            "{median:.2f} ({min:.2f}-{max:.2f})".format(**result["ratio"]),
            *(
                " / ".join(f"{s['shares'][limit]:.0%}" for s in sides if limit in s["shares"])
                for limit in ["bandwidth", "multiply_adds"]
            ),
            f"`{record['peer_settings'][result['test']]}`",
        ]
        print("|", " | ".join(cells), "|")
    print(
        f"\nShares are ternd's / the peer's, of {limits['bytes_per_second'] / 1e9:.1f} GB/s and "
        f"{limits['multiply_adds_per_second'] / 1e9:.0f} GMAC/s ({limits['instructions']}).",
        flush=True,
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("ternd", type=existing)
    add("peer", type=existing, help="holds llama-bench and llama-batched-bench")
    add("models", type=model_pair, nargs="*", metavar="OURS[=THEIRS]")
    add("-t", "--threads", type=positive, required=True)
    add("-p", "--prompt", type=positive, default=256, help="tokens (256)")
    add("-n", "--tokens", type=positive, default=32, help="for each stream (32)")
    add("-r", "--rounds", type=positive, default=5, help="(5)")
    add(
        "--deep",
        type=model_pair,
        action="append",
        default=[],
        metavar="OURS[=THEIRS]",
        help="a model to time on a prompt of --depth tokens, and on one stream after it",
    )
    add("-d", "--depth", type=positive, default=8192, help="(8192)")
    add("--deep-cache-types", default="f16,q8_0", help="ternd's (%(default)s)")
    add("--peer-flags", action="append", help="to try instead, as --peer-flags='-rtr -mqkv'")
    add("--limits", type=existing, help="the machine_limits program (tests/ beside ternd)")
    add("--json", type=Path, metavar="FILE", help="also write every figure, for versus_chart.py")
    arguments = parser.parse_intermixed_args()
    if not arguments.models and not arguments.deep:
        parser.error("name a model")
    arguments.limits = arguments.limits or arguments.ternd.parent / "tests" / "machine_limits"
    if not arguments.limits.exists():
        raise Failed(f"{arguments.limits} is missing; tests/run.sh builds it")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    threads, tokens = arguments.threads, arguments.tokens
    jobs = [
        Job(ours, theirs, threads, arguments.prompt, tokens) for ours, theirs in arguments.models
    ] + [
        Job(ours, theirs, threads, arguments.depth, DEEP_TOKENS_FACTOR * tokens, is_deep=True)
        for ours, theirs in arguments.deep
    ]
    records: list[Record] = []
    for job in jobs:
        for record in compare(job, arguments):
            print_table(record)
            records.append(record)
        if arguments.json:
            document = {"threads": threads, "rounds": arguments.rounds, "models": records}
            arguments.json.write_text(json.dumps(document, indent=1) + "\n")


if __name__ == "__main__":
    main()
