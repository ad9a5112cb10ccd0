#!/usr/bin/env python3
"""Remakes tests/fixtures/parity/blocks.json. Needs numpy and gguf.

    tests/tools/make_blocks_fixture.py FOLDER/OF/ternary.py

No code of ternd's has a say in the expected values. They come from the gguf package, and for the
four types that it lacks from the `dequantize(bytes, type_id)` of a module named ternary.
"""

import argparse
import importlib
import json
import sys
import zlib
from pathlib import Path
from types import ModuleType
from typing import Any

import gguf
import numpy as np

FIXTURE = Path(__file__).resolve().parents[1] / "fixtures" / "parity" / "blocks.json"
BLOCKS = 1024
SCALE, SCALE_AND_MIN = "a325", "a3257b9e"
# For each type, the offset and the bytes that keep a block of noise finite.
FACTORS = {
    "F32": (3, "3d"),
    "F16": (1, "a5"),
    "BF16": (1, "3d"),
    "Q8_0": (0, SCALE),
    "Q4_0": (0, SCALE),
    "Q4_1": (0, SCALE_AND_MIN),
    "Q5_0": (0, SCALE),
    "Q5_1": (0, SCALE_AND_MIN),
    "Q2_K": (80, SCALE_AND_MIN),
    "Q3_K": (108, SCALE),
    "Q4_K": (0, SCALE_AND_MIN),
    "Q5_K": (0, SCALE_AND_MIN),
    "Q6_K": (208, SCALE),
    "PQ2_0": (0, SCALE),
    "PTQ1_0": (26, SCALE),
    "Q2_0": (0, SCALE),
    "TQ1_0": (52, SCALE),
    "TQ2_0": (64, SCALE),
    "Q1_0": (0, SCALE),
    "IQ4_NL": (0, SCALE),
    "IQ4_XS": (0, SCALE),
    "IQ3_S": (0, SCALE),
    "IQ3_XXS": (0, SCALE),
    "IQ2_S": (0, SCALE),
    "IQ2_XS": (0, SCALE),
    "IQ2_XXS": (0, SCALE),
    "IQ1_M": (55, "2b"),
    "IQ1_S": (0, SCALE),
    "MXFP4": (0, "79"),
}


def noise(count: int) -> Any:
    """As in tests/parity/blocks_test.cpp."""
    values, state = bytearray(), 1
    for _ in range(count):
        state = (state * 1664525 + 1013904223) % 2**32
        values.append(state >> 24)
    return np.frombuffer(values, np.uint8)


def entry(name: str, ternary: ModuleType) -> dict[str, Any]:
    kind = ternary.NAMES.get(name.lower()) or gguf.GGMLQuantizationType[name]
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    offset, factors = FACTORS[name]
    blocks = noise(BLOCKS * block_bytes).reshape(BLOCKS, -1)
    blocks[:, offset : offset + len(factors) // 2] = list(bytes.fromhex(factors))
    weights = ternary.dequantize(blocks, kind).ravel() + np.float32(0)  # no negative zero
    return {
        "type": int(kind),
        "blocks": BLOCKS,
        "factors_at": offset,
        "factors": factors,
        "crc32": zlib.crc32(weights.astype("<f4").tobytes()),
        # With the fewest digits that identify each.
        "first_weights": [float(str(weight)) for weight in weights[:block_weights]],
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tools", help="the folder that holds ternary.py")
    sys.path.insert(0, parser.parse_args().tools)
    ternary = importlib.import_module("ternary")
    lines = (json.dumps(entry(name, ternary), separators=(",", ":")) for name in FACTORS)
    FIXTURE.write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
