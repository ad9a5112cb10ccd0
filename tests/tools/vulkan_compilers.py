"""Has Mesa's compilers for four cards build every Vulkan pipeline, and fails if a hot one spills.

The cards need not be there: AMD's driver can pretend to have one, and a shim does so for Intel's.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Each card's driver, and that driver's name for it.
CARDS = {
    "Arc A770": ("intel", "dg2"),
    "HD 520": ("intel", "skl"),
    "Vega 7": ("radeon", "renoir"),
    "RDNA 3": ("radeon", "gfx1100"),
}
SHADERS = Path(__file__).resolve().parents[2] / "kernels/vulkan/shaders"

# These drivers have no cooperative matrices.
NOT_BUILT = {"cooperative_product"}
HOT = {
    "prepare",
    "vector_product",
    "tile_product",
    "attend_spans",
    "attend_openly",
    "delta_advance",
}

Pipeline = dict[str, str | int]


def build_pipelines(program: Path, shim: Path, card: str) -> list[Pipeline]:
    driver, name = CARDS[card]
    env = {"VK_DRIVER_FILES": f"/usr/share/vulkan/icd.d/{driver}_icd.x86_64.json"}
    if driver == "intel":
        env |= {"INTEL_STUB_GPU_PLATFORM": name, "LD_PRELOAD": str(shim.resolve())}
    else:
        env |= {"RADV_FORCE_FAMILY": name}
    result = subprocess.run([program], env=os.environ | env, stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in result.stdout.splitlines()]


def spills(pipeline: Pipeline) -> bool:
    if "Spill Count" in pipeline:
        return pipeline["Spill Count"] != 0 or pipeline["Scratch Memory Size"] != 0
    return pipeline["Spilled VGPRs"] != 0 or pipeline["Scratch size"] != 0


def judge(card: str, pipelines: list[Pipeline]) -> bool:
    built = {pipeline["shader"] for pipeline in pipelines}
    missing = sorted({path.stem for path in SHADERS.glob("*.comp")} - NOT_BUILT - built)
    spilling = [pipeline for pipeline in pipelines if spills(pipeline)]
    print(f"{card}: {len(pipelines)} pipelines, of which {len(spilling)} spill")
    for pipeline in spilling:
        print(f"  {pipeline['shader']} spills for {pipeline['label']}")
    if missing:
        print(f"  nothing asked for {', '.join(missing)}")
    return not missing and not any(pipeline["shader"] in HOT for pipeline in spilling)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="vulkan_pipelines")
    parser.add_argument("shim", type=Path, help="from build_intel_shim.sh")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = pool.map(
            lambda card: build_pipelines(arguments.program, arguments.shim, card), CARDS
        )
        verdicts = [judge(card, pipelines) for card, pipelines in zip(CARDS, results, strict=True)]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
