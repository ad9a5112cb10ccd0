#!/usr/bin/env python3
"""Draws the ratios that versus.py --json wrote, as an SVG on standard output.

tests/bench/versus_chart.py RESULTS.json --name llama2='Llama 2 7B' > docs/images/versus.svg
"""

import argparse
import json
import math
from collections.abc import Iterator
from html import escape
from typing import Any

from programs import existing
from workload import EIGHT_STREAMS, ONE_STREAM, PREFILL

COLOURS = {PREFILL: "#0072b2", ONE_STREAM: "#e69f00", EIGHT_STREAMS: "#009e73"}
WIDTH, LEFT, RIGHT, TOP = 720, 230, 50, 66  # pixels
BAR, GAP = 15, 14
TICK = 0.5

Record = dict[str, Any]


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, colour: str) -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{colour}"/>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def bars(record: Record, name: str, top: int, scale: float) -> Iterator[str]:
    labels = [name]
    if record["depth"]:
        labels.append(f"{record['depth']:,} deep, {record['cache_type']} cache")
    first = top + BAR * (len(record["tests"]) - len(labels)) / 2
    for row, label in enumerate(labels, 1):
        yield text(LEFT - 8, first + BAR * row - 4, label, 'text-anchor="end"')
    for row, result in enumerate(record["tests"]):
        ratio, y = result["ratio"], top + BAR * row
        low, high = LEFT + scale * ratio["min"], LEFT + scale * ratio["max"]
        yield box(LEFT, y, scale * ratio["median"], BAR - 2, COLOURS[result["test"]])
        yield line(low, y + BAR / 2 - 1, high, y + BAR / 2 - 1, "#222")
        yield text(high + 5, y + BAR - 4, f"{ratio['median']:.2f}")


def chart(document: Record, names: dict[str, str]) -> Iterator[str]:
    records = document["models"]
    most = max(result["ratio"]["max"] for record in records for result in record["tests"])
    ticks = math.ceil(max(1, most) / TICK)
    scale = (WIDTH - LEFT - RIGHT) / (ticks * TICK)
    bottom = TOP + sum(BAR * len(record["tests"]) + GAP for record in records) - GAP // 2
    height = bottom + 26

    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" fill="#222">'
    )
    yield box(0, 0, WIDTH, height, "#fff")
    title = "ternd's speed as a multiple of ik_llama.cpp's"
    yield text(12, 22, title, 'font-size="15" font-weight="bold"')
    yield text(12, 45, f"Median and range of {document['rounds']} rounds")
    for index, (test, colour) in enumerate(COLOURS.items()):
        yield box(LEFT + 110 * index, 35, 12, 12, colour)
        yield text(LEFT + 110 * index + 17, 45, test)
    for tick in range(ticks + 1):
        x = LEFT + scale * tick * TICK
        yield line(x, TOP - 6, x, bottom, "#ddd")
        yield text(x, bottom + 16, f"{tick * TICK:g}×", 'text-anchor="middle"')
    top = TOP
    for record in records:
        yield from bars(record, names.get(record["model"], record["model"]), top, scale)
        top += BAR * len(record["tests"]) + GAP
    yield line(LEFT + scale, TOP - 6, LEFT + scale, bottom, "#222")
    yield "</svg>"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("results", type=existing)
    parser.add_argument(
        "--name", action="append", default=[], metavar="STEM=NAME", help="for a model's file"
    )
    arguments = parser.parse_args()
    names = dict(pair.partition("=")[::2] for pair in arguments.name)
    print(*chart(json.loads(arguments.results.read_text()), names), sep="\n")


if __name__ == "__main__":
    main()
