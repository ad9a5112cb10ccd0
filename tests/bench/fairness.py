#!/usr/bin/env python3
"""Times a short request alone, and behind another tenant's flood of requests, with 4 slots.

    tests/bench/fairness.py build/ternd -m MODEL.gguf [more serve flags]

It starts a server of its own on loopback. Each round has a new flood, and the short request
follows as soon as the server has all of it, or after --delay.
"""

import argparse
import hashlib
import json
import random
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

from responsiveness import Server, serve

SLOTS = 4


def completion(prompt_tokens: int, tokens: int) -> dict[str, Any]:
    prompt = random.choices(range(10, 250), k=prompt_tokens)
    return {"prompt": prompt, "max_tokens": tokens, "ignore_eos": True}


def write_config(folder: Path) -> Path:
    """Each tenant's key is its name."""
    tenants = [
        {"name": name, "keys": [f"sha256:{hashlib.sha256(name.encode()).hexdigest()}"]}
        for name in ["busy", "brief"]
    ]
    path = folder / "ternd.yaml"
    path.write_text(json.dumps({"server": {"state_dir": str(folder)}, "tenants": tenants}))
    return path


def measure(server: Server, options: argparse.Namespace) -> None:
    busy, brief = replace(server, key="busy"), replace(server, key="brief")

    def time_short_request() -> float:
        start = time.monotonic()
        brief.call("/v1/completions", completion(*options.short))
        return time.monotonic() - start

    ratios = []
    for number in range(1, options.rounds + 1):
        time_short_request()  # warms up, and outlasts the previous flood's last step
        alone = time_short_request()
        with ExitStack() as flood:
            for _ in range(options.requests):
                body = completion(*options.long) | {"stream": True}
                flood.enter_context(busy.open("/v1/completions", body))
            time.sleep(options.delay)
            behind = time_short_request()
        ratios.append(behind / alone)
        print(f"round {number}: {alone:.3f} s alone, {behind:.3f} s behind {options.requests}")
    print(f"Ratio: median {median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    sizes: dict[str, Any] = {"type": int, "nargs": 2, "metavar": ("PROMPT", "REPLY")}
    parser.add_argument("--short", default=[32, 16], help="tokens (32 16)", **sizes)
    parser.add_argument("--long", default=[256, 256], help="the flood's (256 256)", **sizes)
    parser.add_argument("--requests", type=int, default=32, help="in the flood (32)")
    parser.add_argument("--delay", type=float, default=0, help="seconds (0)")
    parser.add_argument("--rounds", type=int, default=5, help="(5)")
    parser.add_argument("ternd")
    parser.add_argument("flags", nargs=argparse.REMAINDER, help="for `ternd serve`")
    options = parser.parse_args()
    random.seed(0)
    try:
        with tempfile.TemporaryDirectory() as folder:
            flags = ["--config", str(write_config(Path(folder))), "-np", str(SLOTS)]
            with serve(options.ternd, flags + options.flags) as server:
                measure(server, options)
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
