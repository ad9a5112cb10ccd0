#!/usr/bin/env python3
"""Compares the Windows build's speed under Wine with the Linux build's, in alternating runs.

Usage: tests/windows/wine.sh tests/bench/windows_speed.py MODEL [FLAG OF ternd bench...]
"""

import argparse
import json
import os
import statistics
from collections.abc import Sequence
from pathlib import Path

from programs import Failed, run

ROOT = Path(__file__).resolve().parents[2]
LEAST_SHARE = 0.9


def measure(program: Sequence[object], flags: Sequence[object]) -> dict[str, float]:
    results = json.loads(run(*program, "bench", "--json", "--device", "cpu", *flags).stdout)
    name = "{test} of {tokens} tokens, {streams} at once, at depth {depth}"
    return {name.format(**row): row["tokens_per_second"] for row in results["results"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model", type=Path)
    parser.add_argument("--linux", type=Path, default=ROOT / "build/ternd")
    parser.add_argument("--windows", type=Path, default=ROOT / "build/windows/ternd.exe")
    parser.add_argument("--rounds", type=int, default=3)
    arguments, flags = parser.parse_known_args()
    if "WINE" not in os.environ:
        raise Failed("run this through tests/windows/wine.sh")
    programs = [[arguments.linux.resolve()], [os.environ["WINE"], arguments.windows.resolve()]]
    flags = ["-m", arguments.model.resolve(), *flags]
    rounds = [[measure(program, flags) for program in programs] for _ in range(arguments.rounds)]
    shares = []
    for name in rounds[0][0]:
        linux, windows = (statistics.median(pair[i][name] for pair in rounds) for i in range(2))
        shares.append(windows / linux)
        print(f"{name}: Linux {linux:.1f} tokens/s, Windows {windows:.1f} ({shares[-1]:.0%})")
    if min(shares) < LEAST_SHARE:
        raise Failed(f"the Windows build has under {LEAST_SHARE:.0%} of the Linux build's speed")


if __name__ == "__main__":
    main()
