#!/usr/bin/env python3
"""Runs clang-tidy on the files that only the build for Windows, or that with SYCL, compiles.

The build is in $TERND_BUILD_DIR. Its headers are newer than the distribution's clang-tidy can
parse, so that program is an argument.
"""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lint import ROOT, Tidy, Unit, read_units

MINGW = ROOT / "build/windows-tools/gcc/bin/x86_64-w64-mingw32-g++"


def units_in(port: str) -> list[Unit]:
    """Those in a folder of that name, and a file of that name in kernels/os."""
    return [
        unit
        for unit in read_units()
        if port == unit.sources[0].parent.name or unit.sources[0].match(f"kernels/os/{port}.cpp")
        if unit.sources[0].suffix == ".cpp"
    ]


def windows_units() -> list[Unit]:
    command = [str(MINGW), "-E", "-v", "-xc++", "/dev/null"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    folders = report.split("<...> search starts here:")[1].split("End of search")[0].splitlines()
    # Clang claims to be GCC 4, for which Boost leaves out std::error_code.
    flags = ["--target=x86_64-w64-mingw32", "-fgnuc-version=6"]
    # Clang's own intrinsics must be found before GCC's, and after the C++ library.
    for folder in filter(None, map(str.strip, folders)):
        flags += ["-isystem" if "/c++" in folder else "-idirafter", folder]
    return [Unit(unit.sources, unit.flags + flags) for unit in units_in("windows")]


def sycl_units() -> list[Unit]:
    """Intel's compiler builds the kernels, so CMake does not list their commands."""
    flags = ["-w", "-std=c++20", "-fsycl", "-fsycl-host-only", f"-I{ROOT}"]
    flags += ["-include", "kernels/sycl/names.h", "-include", "kernels/sycl/simt.h"]
    kernels = [Unit([path], flags) for path in sorted(ROOT.glob("kernels/sycl/*.cu"))]
    return units_in("sycl") + kernels


def main() -> int:
    ports = {"windows": windows_units, "sycl": sycl_units}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("port", choices=ports)
    parser.add_argument("clang_tidy", type=Path)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        passed = list(pool.map(Tidy(str(arguments.clang_tidy)).check, ports[arguments.port]()))
    print(f"{sum(passed)} of {len(passed)} units pass clang-tidy")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
