#!/usr/bin/env python3
"""Checks ternd's peak resident memory over a prompt, one stream and eight streams.

tests/bench/peak_memory.py build/ternd MODEL.gguf...
"""

import argparse
import json

from programs import MB, existing, run

ALLOWANCE = 300 * MB  # beyond the file and the cache in use


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("ternd", type=existing)
    parser.add_argument("models", type=existing, nargs="+")
    arguments = parser.parse_args()

    print(f"| Model | File MB | Cache MB | Peak MB | Within their sum + {ALLOWANCE // MB} |")
    print("|---|--:|--:|--:|---|")
    for model in arguments.models:
        flags = "-p 256 -n 32 -np 8 -r 1 --device cpu --json"
        finished = run(arguments.ternd, "bench", "-m", model, *flags.split())
        cache = max(result["cache_bytes"] for result in json.loads(finished.stdout)["results"])
        size, peak = model.stat().st_size, finished.peak_bytes
        verdict = "yes" if peak <= size + cache + ALLOWANCE else "NO"
        print(f"| {model.name} | {size // MB} | {cache // MB} | {peak // MB} | {verdict} |")


if __name__ == "__main__":
    main()
