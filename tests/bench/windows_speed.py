#!/usr/bin/env python3
"""Compares the Windows build's speed under Wine with the Linux build's, in alternating runs.

Wine gives no huge pages, so a third run shows how much of any gap those explain.

Usage: tests/windows/wine.sh tests/bench/windows_speed.py MODEL [FLAG OF ternd bench...]
"""

import argparse
import ctypes
import json
import os
import statistics
from collections.abc import Sequence
from pathlib import Path

from programs import Failed, run

ROOT = Path(__file__).resolve().parents[2]
LEAST_SHARE = 0.9
PR_SET_THP_DISABLE = 41


def measure(
    program: Sequence[object], has_huge_pages: bool, flags: Sequence[object]
) -> dict[str, float]:
    ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, not has_huge_pages, 0, 0, 0)  # children inherit it
    results = json.loads(run(*program, "bench", "--json", "--device", "cpu", *flags).stdout)
    name = "{test} of {tokens} tokens, {streams} at once, at depth {depth}"
    return {name.format(**row): row["tokens_per_second"] for row in results["results"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model", type=Path)
    parser.add_argument("--linux", type=Path, default=ROOT / "build/ternd")
    parser.add_argument("--windows", type=Path, default=ROOT / "build/windows/ternd.exe")
    parser.add_argument("--rounds", type=int, default=7)
    arguments, flags = parser.parse_known_args()
    if "WINE" not in os.environ:
        raise Failed("run this through tests/windows/wine.sh")
    on_linux = [arguments.linux.resolve()]
    runs = [
        (on_linux, True),
        ([os.environ["WINE"], arguments.windows.resolve()], True),
        (on_linux, False),
    ]
    flags = ["-m", arguments.model.resolve(), *flags]
    rounds = [[measure(*each, flags) for each in runs] for _ in range(arguments.rounds)]
    shares = []
    for name in rounds[0][0]:
        linux, windows, plain = (
            statistics.median(each[i][name] for each in rounds) for i in range(3)
        )
        shares.append(windows / linux)
        print(f"{name}: Linux {linux:.1f} tokens/s, Windows {windows:.1f} ({shares[-1]:.0%})")
        print(f"  without huge pages: Linux {plain:.1f} ({plain / linux:.0%})")
    if min(shares) < LEAST_SHARE:
        raise Failed(f"the Windows build has under {LEAST_SHARE:.0%} of the Linux build's speed")


if __name__ == "__main__":
    main()
