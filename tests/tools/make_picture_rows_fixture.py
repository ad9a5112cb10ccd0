#!/usr/bin/env python3
"""Remakes tests/fixtures/parity/picture_rows.json. Needs numpy and gguf.

It has tiny models' logits after a prompt in which made-up rows stand for two pictures. No code of
ternd's has a say in them: qwen35.py and gemma.py compute them.
"""

import argparse
import subprocess
import tempfile
import zlib
from pathlib import Path
from typing import Any

import gemma
import numpy as np
import qwen35
from make_parity_fixtures import ROOT, prompt, write_fixture
from twin import Array, Model, Reader, read_model, unrotate

CASES = [
    ("qwen35", "rotated"),
    ("gemma3", "plain"),
    ("gemma4", "plain"),
    ("gemma4", "layer-inputs"),
]
# As in tests/parity/picture_rows_test.cpp.
LENGTH = 135
SPANS = [(3, 3, 6), (70, 12, 5)]  # the first position, the lines and the columns
SCORED_ROWS = 4
STRIDE = 16  # between the tokens whose logits are kept


def grid_positions() -> Array:
    positions: list[tuple[int, int, int]] = []
    start = 0
    for first, lines, columns in [*SPANS, (LENGTH, 0, 0)]:
        while len(positions) < first:
            positions.append((start, start, start))
            start += 1
        positions += [(start, start + y, start + x) for y in range(lines) for x in range(columns)]
        start += max(lines, columns)
    return np.array(positions)


def logits(model: Model) -> Array:
    tokens, pictures = np.array(prompt(LENGTH)), np.zeros(LENGTH, int)
    for number, (first, lines, columns) in enumerate(SPANS, 1):
        pictures[first : first + lines * columns] = number
    i, k = np.flatnonzero(pictures)[:, None], np.arange(model.key("embedding_length"))
    rows = (31 * i * i + 17 * k * k + i * k) % 101 / 32 - 1.5
    if model.architecture.startswith("gemma"):
        return gemma.logits(model, tokens, pictures, rows)
    outer = qwen35.Tensors(model)
    x = outer["token_embd"][tokens]
    x[pictures > 0] = rows
    for index in range(model.key("block_count")):
        x = qwen35.block(model, index, x, grid_positions())
    return outer.times("output", outer.rms("output_norm", x))


def score(architecture: str, variant: str, writer: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.gguf"
        subprocess.run([writer, architecture, "F32", path, variant], check=True)
        model = read_model(Reader(path))
        unrotate(model, None)
        return {
            "architecture": architecture,
            "variant": variant,
            "crc32": zlib.crc32(path.read_bytes()),
            "logits": logits(model)[-SCORED_ROWS:, ::STRIDE].round(4).ravel().tolist(),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="ternd's build folder")
    writer = parser.parse_args().build / "tests" / "write_tiny_model"
    write_fixture("picture_rows.json", [score(*case, writer) for case in CASES])


if __name__ == "__main__":
    main()
