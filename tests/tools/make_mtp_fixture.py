#!/usr/bin/env python3
"""Remakes tests/fixtures/parity/mtp.json, the logits of tiny MTP heads. Needs numpy and gguf.

No code of ternd's has a say in the expected values: qwen35.py computes the trunk and the block.
"""

import argparse
import subprocess
import tempfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import qwen35
from make_parity_fixtures import ROOT, prompt, write_fixture
from qwen35 import Tensors
from twin import Array, Reader, read_model, unrotate

CASES = [
    ("qwen35", "F32", "mtp"),
    ("qwen35", "F32", "mtp+tied-head"),
    ("qwen35", "F32", "mtp+rotated"),
    ("qwen35", "F32", "mtp+rotated+tied-head"),
    ("qwen35", "F32", "mtp-tables+rotated"),
    ("qwen35", "F32", "mtp-trained+rotated"),
    ("qwen35", "PQ2_0", "mtp+rotated"),
    ("qwen35moe", "F32", "mtp+rotated"),
]
# Each is how an implementation might be wrong, and is computed for this case.
MISTAKEN_CASE = ("qwen35", "F32", "mtp+rotated")
MISTAKES = ["swapped-halves", "embedding-as-stored", "head-as-stored"]
MISTAKES += ["hidden-before-norm", "feedback-before-norm", "unshifted-hidden"]
ANCHORS = [0, 1, 9, 62, 75]  # positions that drafting starts from
DEPTH = 3
STRIDE = 128  # between the tokens whose logits are kept


class Head:
    def __init__(self, path: Path, mistake: str | None) -> None:
        reader = Reader(path)
        self.mistake = mistake
        self.model = read_model(reader)
        unrotate(self.model, None)
        self.index = qwen35.trunk_layers(self.model)
        self.own = Tensors(self.model, f"blk.{self.index}.nextn.")
        self.shared = Tensors(self.model)
        self.stored = Tensors(read_model(reader))

    def table(self, own_name: str, name: str, mistake: str) -> Array:
        if own_name in self.own:
            return self.own[own_name]
        tensors = self.stored if self.mistake == mistake else self.shared
        return tensors[name if name in tensors else "token_embd"]

    def last_row(self, tokens: list[int], hidden: Array) -> Array:
        """The block's output at the last token. Each token comes with a row of `hidden`."""
        embedded = self.table("embed_tokens", "token_embd", "embedding-as-stored")[tokens]
        halves = [self.own.rms("enorm", embedded), self.own.rms("hnorm", hidden)]
        if self.mistake == "swapped-halves":
            halves.reverse()
        return qwen35.block(self.model, self.index, self.own.times("eh_proj", np.hstack(halves)))[
            -1
        ]

    def draft(self, anchor: int) -> list[Array]:
        """Logits at each depth, with the prompt's own tokens in place of the guesses."""
        hidden = qwen35.trunk(self.model, prompt(anchor + 1))
        if self.mistake != "hidden-before-norm":
            hidden = self.shared.rms("output_norm", hidden)
        if self.mistake != "unshifted-hidden":
            hidden = np.vstack([np.zeros_like(hidden[0]), hidden[:-1]])
        logits = []
        for depth in range(DEPTH):
            x = self.last_row(prompt(anchor + 1 + depth), hidden)
            if "shared_head_norm" in self.own:
                normed = self.own.rms("shared_head_norm", x)
            else:
                normed = self.shared.rms("output_norm", x)
            logits.append(self.table("shared_head_head", "output", "head-as-stored") @ normed)
            hidden = np.vstack([hidden, x if self.mistake == "feedback-before-norm" else normed])
        return logits


def score(case: tuple[str, str, str], mistake: str | None, writer: Path) -> dict[str, Any]:
    architecture, kind, variant = case
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.gguf"
        subprocess.run([writer, architecture, kind, path, variant], check=True)
        head = Head(path, mistake)
        logits = np.array([head.draft(anchor) for anchor in ANCHORS])
        return {
            "architecture": architecture,
            "type": kind,
            "variant": variant,
            "mistake": mistake or "",
            "crc32": zlib.crc32(path.read_bytes()),
            "anchors": ANCHORS,
            "logits": logits[..., ::STRIDE].round(4).ravel().tolist(),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="ternd's build folder")
    writer = parser.parse_args().build / "tests" / "write_tiny_model"
    entries = [score(case, None, writer) for case in CASES]
    entries += [score(MISTAKEN_CASE, mistake, writer) for mistake in MISTAKES]
    write_fixture("mtp.json", entries)


if __name__ == "__main__":
    main()
