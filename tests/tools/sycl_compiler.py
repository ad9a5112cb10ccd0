#!/usr/bin/env python3
"""Has Intel's compiler for GPUs build a program's SYCL kernels for an A770 that is not there.

It fails if one does not build, if a quantized product has no packed dot product, or if one for
few tokens spills. Debian 12's compiler is older than the SPIR-V, so that is first rewritten.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Without the last, the translator aborts on some casts between vectors.
EXTENSIONS = (
    "+SPV_KHR_integer_dot_product,+SPV_INTEL_subgroups,+SPV_KHR_linkonce_odr"
    ",+SPV_INTEL_vector_compute"
)
# A kernel's mangled name, and the numbers among its template arguments.
KERNEL = re.compile(rb"KernelObjectIXadL_ZN\w*?GLOBAL__N_1\d+([a-z_]+)(I\w*?EE)?")


def name_of(module: Path) -> str:
    match = KERNEL.search(module.read_bytes())
    assert match, f"{module} holds no kernel"
    numbers = re.findall(r"(?:Li|TypeE|CacheE)(\d+)E", (match[2] or b"").decode())
    return match[1].decode() + (f"<{', '.join(numbers)}>" if numbers else "")


def assemble(module: Path, tools: Path, packages: Path) -> str:
    """Gives the kernel's machine code, as text."""
    folder = Path(f"{module}.out")
    folder.mkdir()
    env = os.environ | {
        "LD_LIBRARY_PATH": f"{packages}/usr/lib:{packages}/usr/lib/x86_64-linux-gnu",
        "IGC_ShaderDumpEnable": "1",
        "IGC_DumpToCustomDir": str(folder),
    }
    for command in [
        f"-r {module} -o kernel.bc --spirv-target-env=SPV-IR",
        f"kernel.bc -o kernel.spv --spirv-max-version=1.3 --spirv-ext={EXTENSIONS}",
    ]:
        rewrite = [str(tools / "llvm-spirv"), *command.split()]
        if subprocess.run(rewrite, cwd=folder, capture_output=True).returncode != 0:
            return ""
    flags = ["compile", "-spirv_input", "-file", "kernel.spv", "-device", "acm-g10"]
    ocloc = packages / "usr/bin/ocloc"
    result = subprocess.run([ocloc, *flags], cwd=folder, env=env, capture_output=True)
    listings = list(folder.glob("*.asm"))
    return listings[0].read_text() if result.returncode == 0 and listings else ""


def judge(name: str, code: str) -> bool:
    spill = re.search(r"(?m)^//\.spill size (\d+)", code)
    fault = ""
    if not code:
        fault = "it does not build"
    elif name.startswith(("multiply_split", "multiply_tiles")) and "dp4a" not in code:
        fault = "it has no dp4a"
    elif name.startswith("multiply_split") and spill:
        fault = "it may not spill"
    print(f"{name:<28}{spill[1] if spill else 0:>6} bytes spilled  {fault}", flush=True)
    return not fault


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("toolkit", type=Path, help="the folder that has bin/icpx")
    parser.add_argument("packages", type=Path, help="where intel-opencl-icd is unpacked")
    parser.add_argument("--only", default="", help="a pattern for the kernels' names")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    tools = arguments.toolkit.resolve() / "bin/compiler"
    packages = arguments.packages.resolve()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(arguments.jobs) as pool:
        extract = [tools / "clang-offload-extract", arguments.program.resolve()]
        subprocess.run(extract, cwd=folder, check=True, capture_output=True)
        modules = [
            module
            for module in sorted(Path(folder).iterdir(), key=name_of)
            if re.search(arguments.only, name_of(module))
        ]
        passed = list(
            pool.map(lambda each: judge(name_of(each), assemble(each, tools, packages)), modules)
        )
    print(f"{sum(passed)} of {len(passed)} kernels pass")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
