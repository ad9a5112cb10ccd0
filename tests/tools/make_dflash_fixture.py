#!/usr/bin/env python3
"""Remakes tests/fixtures/parity/dflash.json, the guesses of tiny drafters. Needs numpy and gguf.

No code of ternd's has a say in the expected values: qwen35.py computes the target, and dflash.py
the drafter.
"""

import argparse
import subprocess
import tempfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import dflash
import gguf
import numpy as np
import qwen35
from make_parity_fixtures import ROOT, prompt, write_fixture
from twin import Array, Model, Reader, read_model, unrotate

PAGE = 64
PICTURE = {"first": 5, "rows": 24, "columns": 6}  # as in tests/support/dflash_runs.cpp


class Case(NamedTuple):
    target: str  # variants of the tiny qwen35
    variant: str
    anchors: tuple[int, ...] = (1, 40, 61, 150)  # the page's end cuts the third block short
    has_picture: bool = False
    mistake: str = ""


DFLASH2 = Case("rotated", "selector+window")
AFTER_A_PICTURE = Case("plain", "early-taps", (40, 70), has_picture=True)
CASES = [
    Case("plain", "plain"),
    Case("rotated+tied-head", "yarn+causal"),
    Case("rotated", "own-tables"),
    DFLASH2,
    Case("plain", "selector+own-vocabulary"),
    Case("plain", "long-window", (590, 641, 830)),
    Case("rotated", "markov"),
    Case("plain", "markov+idle-anchor+own-vocabulary"),
    Case("rotated", "markov+noise+old-names+own-tables"),
    AFTER_A_PICTURE,
    AFTER_A_PICTURE._replace(mistake="rows-as-positions"),
]
MISTAKES = ["tables-as-stored", "taps-after-layers", "normed-context", "causal-block"]
MISTAKES += ["no-window", "swapped-convolutions", "always-after-the-anchor"]
CASES += [DFLASH2._replace(mistake=mistake) for mistake in MISTAKES]


def read_drafter(path: Path) -> Model:
    """The tiny drafters of the fixture have only plain types, which the package can read."""
    reader = gguf.GGUFReader(path)
    keys = {key: field.contents() for key, field in reader.fields.items()}
    weights = {tensor.name: np.array(tensor.data) for tensor in reader.tensors}
    model = Model(keys["general.architecture"], keys, weights)
    return dflash.modernise(model) if model.architecture == "dspark" else model


def positions_of(case: Case, length: int) -> Array:
    """A picture's rows share one position, and it takes as many as its longer side has rows."""
    positions = np.arange(length)
    if case.has_picture and case.mistake != "rows-as-positions":
        first, rows, columns = PICTURE.values()
        positions[first : first + rows] = first
        positions[first + rows :] -= rows - max(columns, rows // columns)
    return positions


def guess(case: Case, target_path: Path, drafter_path: Path) -> list[list[dflash.Guess]]:
    target, stored = (read_model(Reader(target_path)) for _ in range(2))
    unrotate(target, None)
    tokens = prompt(case.anchors[-1] + 1)
    streams = [qwen35.Tensors(target)["token_embd"][tokens]]
    for index in range(target.key("block_count")):
        streams.append(qwen35.block(target, index, streams[-1]))
    lender = qwen35.Tensors(stored if case.mistake == "tables-as-stored" else target)
    drafter = dflash.Drafter(read_drafter(drafter_path), lender, case.mistake)
    blocks = []
    for anchor in case.anchors:
        end = anchor + min(drafter.key("block_size"), PAGE - anchor % PAGE)
        context = [stream[:anchor] for stream in streams]
        blocks.append(drafter.guess(context, tokens[anchor], positions_of(case, end)))
    return blocks


def score(case: Case, writer: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        target, drafter = Path(folder, "target.gguf"), Path(folder, "dflash.gguf")
        subprocess.run([writer, "qwen35", "F32", target, case.target], check=True)
        subprocess.run([writer, "dflash", "F32", drafter, case.variant], check=True)
        blocks = guess(case, target, drafter)
        return case._asdict() | {
            "crc32": zlib.crc32(target.read_bytes()) ^ zlib.crc32(drafter.read_bytes()),
            "blocks": [[(t, round(p, 4), round(lead, 3)) for t, p, lead in b] for b in blocks],
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="ternd's build folder")
    writer = parser.parse_args().build / "tests" / "write_tiny_model"
    write_fixture("dflash.json", [score(case, writer) for case in CASES])


if __name__ == "__main__":
    main()
