#!/usr/bin/env python3
"""Remakes tests/fixtures/parity/{towers,resizing}.json. Needs numpy, Pillow, gguf and llama.cpp.

    tests/tools/make_vision_fixtures.py PATH/TO/llama.cpp/bin

No code of ternd's has a say in the expected values. Pillow resizes, and vision.py computes the
towers. Each of those must first agree with llama.cpp, on a picture that both can take alike.
"""

import argparse
import subprocess
import tempfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from make_parity_fixtures import ROOT, write_fixture
from mtmd import Mtmd
from PIL import Image
from twin import Reader, read_model
from vision import FILTERS, Tower, pattern

STRIDE = 41  # between the values that are kept
Size = tuple[int, int]


class Case(NamedTuple):
    projector: str
    type: str
    variant: str
    size: Size
    resized: Size  # what the model's own processor makes of it, with at most `tokens`
    tokens: int = 30


CASES = [
    Case("qwen3vl_merger", "F32", "plain", (128, 128), (128, 128), 16),
    Case("qwen3vl_merger", "F32", "plain", (330, 90), (320, 96)),
    Case("qwen3vl_merger", "F16", "plain", (300, 500), (128, 224)),
    Case("qwen3vl_merger", "Q8_0", "plain", (300, 500), (128, 224)),
    Case("idefics3", "F32", "plain", (200, 150), (256, 256)),
    Case("idefics3", "BF16", "plain", (90, 300), (128, 256)),
    Case("gemma3", "F32", "plain", (300, 170), (224, 224)),
    Case("gemma3", "F16", "plain", (100, 170), (224, 224)),
    Case("gemma4v", "F32", "plain", (400, 230), (336, 192)),
    Case("gemma4v", "F32", "unclamped", (100, 170), (192, 336)),
    Case("gemma4v", "F16", "plain", (400, 230), (336, 192)),
]
FIRST_SCALING = {(200, 150): (256, 192), (90, 300): (76, 256)}  # idefics3's
TILE = 128

# llama.cpp stretches Qwen's table of positions in its own way, so that is left at its size.
ORACLE_SIZES = {
    "qwen3vl_merger": (128, 128),
    "idefics3": (256, 256),
    "gemma3": (224, 224),
    "gemma4v": (240, 144),
}
ORACLE_TOLERANCE = 2e-3  # its GELU goes through a table of 16-bit floats

RESIZINGS = [((64, 48), (64, 48)), ((97, 61), (32, 160)), ((40, 30), (131, 77)), ((1, 1), (5, 3))]
RESIZINGS += [((500, 333), (64, 32)), ((90, 70), (90, 33)), ((7, 900), (20, 100))]
RESIZINGS += [((60, 60), (50, 40)), ((60, 60), (50, 39))]  # either side of a change of order


def parts_of(case: Case) -> list[Image.Image]:
    picture, resample = pattern(*case.size), FILTERS[case.projector]
    if case.projector != "idefics3":
        return [picture.resize(case.resized, resample)]
    picture = picture.resize(FIRST_SCALING[case.size], resample).resize(case.resized, resample)
    tiles = [
        picture.crop((left, top, left + TILE, top + TILE))
        for top in range(0, picture.height, TILE)
        for left in range(0, picture.width, TILE)
    ]
    return [*tiles, picture.resize((TILE, TILE), resample)]


def compare_with_oracle(oracle: Mtmd, case: Case, path: Path) -> None:
    picture = pattern(*ORACLE_SIZES[case.projector])
    theirs = oracle.rows(path, picture)
    if case.projector == "idefics3":
        picture = picture.crop((0, 0, TILE, TILE))
    ours = Tower(read_model(Reader(path)), picture, like_llama_cpp=True).rows()
    error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
    print(f"{case.projector} {case.variant}: {error:.1e} from llama.cpp")
    if not error < ORACLE_TOLERANCE:
        raise SystemExit("vision.py does not agree with llama.cpp")


def encode(case: Case, writer: Path, oracle: Mtmd, path: Path) -> dict[str, Any]:
    name = "gemma3-projector" if case.projector == "gemma3" else case.projector
    subprocess.run([writer, name, case.type, path, case.variant], check=True)
    if case.type == "F32":
        compare_with_oracle(oracle, case, path)
    model = read_model(Reader(path))
    rows = np.vstack([Tower(model, part).rows() for part in parts_of(case)])
    values = rows.ravel()[::STRIDE].round(5).tolist()
    return {**case._asdict(), "crc32": zlib.crc32(path.read_bytes()), "values": values}


def resizings() -> list[dict[str, Any]]:
    filters = [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS]
    return [
        {
            "size": size,
            "resized": resized,
            "crc32": [zlib.crc32(pattern(*size).resize(resized, f).tobytes()) for f in filters],
        }
        for size, resized in RESIZINGS
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("llama_bin", type=Path, help="its libraries are in ../lib")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="ternd's build folder")
    arguments = parser.parse_args()
    writer = arguments.build / "tests" / "write_tiny_model"
    with tempfile.TemporaryDirectory() as folder:
        model, projector = Path(folder, "model.gguf"), Path(folder, "mmproj.gguf")
        subprocess.run([writer, "llama", "F32", model, "pictures"], check=True)
        oracle = Mtmd(arguments.llama_bin, model)
        write_fixture("towers.json", [encode(case, writer, oracle, projector) for case in CASES])
    write_fixture("resizing.json", resizings())


if __name__ == "__main__":
    main()
