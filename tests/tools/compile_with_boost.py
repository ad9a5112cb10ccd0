#!/usr/bin/env python3
"""Checks that the units which include Boost compile against another version's headers.

It makes no code, and so takes a fraction of a build's time.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def check(entry: dict[str, str], headers: str) -> bool:
    words = shlex.split(entry["command"])
    command = [*words[: words.index("-o")], entry["file"]]
    # With -MG and -nostdinc, a library's header is listed and not read.
    listing = subprocess.run(
        [*command, "-M", "-MG", "-nostdinc"],
        cwd=entry["directory"],
        capture_output=True,
        text=True,
    )
    if listing.returncode == 0 and "boost/" not in listing.stdout:
        return True
    print(Path(entry["file"]).name, flush=True)
    command += ["-isystem", headers, "-fsyntax-only"]
    return subprocess.run(command, cwd=entry["directory"]).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a configured build folder")
    parser.add_argument("include", type=Path, help="the folder that holds boost/")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", default="", help="a pattern for the units' paths")
    arguments = parser.parse_args()

    boost = (arguments.include / "boost").resolve()
    print("Boost", re.findall(r'LIB_VERSION "(.+)"', (boost / "version.hpp").read_text())[0])
    commands = json.loads((arguments.build / "compile_commands.json").read_text())
    entries = {
        entry["file"]: entry
        for entry in commands
        if "-DBOOST_" in entry["command"] and re.search(arguments.only, entry["file"])
    }
    if not entries:
        sys.exit("no unit of that build uses Boost")
    # Boost alone, lest the folder's other libraries replace the system's.
    with tempfile.TemporaryDirectory() as headers, ThreadPoolExecutor(arguments.jobs) as pool:
        Path(headers, "boost").symlink_to(boost)
        results = list(pool.map(lambda entry: check(entry, headers), entries.values()))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
