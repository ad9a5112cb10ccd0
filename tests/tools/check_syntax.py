#!/usr/bin/env python3
"""Checks that what a build folder lists compiles. It makes no code, and so is much quicker.

With --boost, it takes only the units that include Boost, and uses that version's headers.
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

Entry = dict[str, str]  # of compile_commands.json


def run(entry: Entry, *flags: str) -> subprocess.CompletedProcess[str]:
    words = shlex.split(entry["command"])
    command = [*words[: words.index("-o")], entry["file"], *flags]
    return subprocess.run(command, cwd=entry["directory"], capture_output=True, text=True)


def includes_boost(entry: Entry) -> bool:
    if "-DBOOST_" not in entry["command"]:
        return False
    # With -MG and -nostdinc, a library's header is listed and not read.
    listing = run(entry, "-M", "-MG", "-nostdinc")
    return listing.returncode != 0 or "boost/" in listing.stdout


def compiles(entry: Entry, flags: list[str]) -> bool:
    result = run(entry, "-fsyntax-only", *flags)
    print(result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a configured build folder")
    parser.add_argument("--boost", type=Path, metavar="FOLDER", help="which holds boost/")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", default="", help="a pattern for the units' paths")
    arguments = parser.parse_args()

    commands = json.loads((arguments.build / "compile_commands.json").read_text())
    by_file = {entry["file"]: entry for entry in commands}
    entries = [
        entry
        for file, entry in by_file.items()
        if re.search(arguments.only, file) and Path(file).exists()  # the others are generated
    ]
    with tempfile.TemporaryDirectory() as headers, ThreadPoolExecutor(arguments.jobs) as pool:
        flags = []
        if arguments.boost:
            boost = (arguments.boost / "boost").resolve()
            print(
                "Boost", re.findall(r'LIB_VERSION "(.+)"', (boost / "version.hpp").read_text())[0]
            )
            # Boost alone, lest the folder's other libraries replace the system's.
            Path(headers, "boost").symlink_to(boost)
            flags = ["-isystem", headers]
            entries = list(filter(includes_boost, entries))
        results = list(pool.map(lambda entry: compiles(entry, flags), entries))
    print(f"{sum(results)} of {len(results)} compile")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
