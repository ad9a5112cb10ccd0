#!/usr/bin/env python3
"""Runs clang-format, ruff, mypy, shellcheck and clang-tidy, on a tree built with its tests."""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from lint_includes import PROJECT_INCLUDE, check_includes

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("TERND_BUILD_DIR", "build")
SOURCE_FOLDERS = ["kernels", "engine", "server", "tests", "deploy"]
CLANG_FORMAT = "clang-format-14"  # other versions format differently
CLANG_TIDY = "clang-tidy"  # the distribution's own, which can parse its standard library
TIDY_CONFIG = ROOT / ".clang-tidy"
# lint_ports.py checks these.
PORT_FILE = re.compile(r"/(sycl|windows)/[^/]+$|/os/windows")
# These two rely on clang-format, which starts a function's definition in the first column.
LOCAL_NAMESPACE = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.MULTILINE | re.DOTALL)
FUNCTION_NAME = re.compile(r"^\w[^(\n=]*[ &*]([a-z]\w*)\(", re.MULTILINE)


def run_tool(tool: list[str], files: list[Path]) -> bool:
    return not files or subprocess.run([*tool, *files], cwd=ROOT).returncode == 0


def check_types(scripts: list[Path]) -> bool:
    """A folder at a time, since the scripts of each import one another by bare name."""
    typed = [path for path in scripts if path.parent.name not in ("e2e", "containers")]
    folders = sorted({path.parent for path in typed})
    results = [
        run_tool(["mypy", "--no-error-summary"], [path for path in typed if path.parent == folder])
        for folder in folders
    ]
    return all(results)


def clang_flags(command: str) -> list[str]:
    """The flags of a GCC command that decide what the code means."""
    flags = ["-w"]  # the build reports warnings
    words = iter(shlex.split(command))
    for word in words:
        if word in ("-isystem", "-include"):
            flags += [word, next(words)]
        elif word.startswith(("-D", "-I", "-std=", "-m")):
            flags.append(word)
    return flags


@functools.cache
def direct_includes(path: Path) -> list[Path]:
    names = PROJECT_INCLUDE.findall(path.read_text())
    candidates = [folder / name for name in names for folder in (path.parent, ROOT)]
    return [header for header in candidates if header.is_file()]


def with_includes(sources: list[Path]) -> list[Path]:
    files = list(sources)
    for path in files:
        files += [header for header in direct_includes(path) if header not in files]
    return files


@dataclass(frozen=True)
class Unit:
    """The sources that the build compiles together: a folder's, or one alone."""

    sources: list[Path]
    flags: list[str]

    def locate(self, line: int) -> str:
        """PATH:LINE for a line of the sources laid end to end."""
        for source in self.sources[:-1]:
            length = source.read_text().count("\n")
            if line <= length:
                return f"{source}:{line}"
            line -= length
        return f"{self.sources[-1]}:{line}"


def read_units() -> list[Unit]:
    """A file that is built several ways counts once, and CUDA as the emulator builds it."""
    units: dict[Path, Unit] = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        if "/ternd_cuda.dir/" in entry["command"]:
            continue
        path = Path(entry["file"]).resolve()
        sources = direct_includes(path) if path.parent.name == "units" else [path]
        units.setdefault(path, Unit(sources, clang_flags(entry["command"])))
    return list(units.values())


def check_local_names() -> bool:
    """Two files' functions of one name would overload each other silently in a unit."""
    clean = True
    for unit in read_units():
        owners: dict[str, Path] = {}
        for source in unit.sources:
            for name in FUNCTION_NAME.findall("".join(LOCAL_NAMESPACE.findall(source.read_text()))):
                if owners.setdefault(name, source) != source:
                    print(f"{source}: {name} is also a function of {owners[name]}", flush=True)
                    clean = False
    return clean


class Tidy:
    """Runs clang-tidy, and remembers by content which units were clean, in every checkout."""

    def __init__(self, program: str = CLANG_TIDY) -> None:
        self.program = program
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self.clean = cache / "ternd-lint"
        self.clean.mkdir(parents=True, exist_ok=True)
        about = subprocess.check_output([program, "--version"], text=True).splitlines()
        version = next(line for line in about if "version" in line)
        self.settings = version + TIDY_CONFIG.read_text()

    def stamp(self, unit: Unit) -> Path:
        parts = [self.settings, *unit.flags]
        parts += [f"{path}\n{path.read_text()}" for path in with_includes(unit.sources)]
        text = "\0".join(parts).replace(str(BUILD), "").replace(str(ROOT), "")
        return self.clean / hashlib.sha256(text.encode()).hexdigest()

    def check(self, unit: Unit) -> bool:
        stamp = self.stamp(unit)
        if stamp.exists():
            return True
        # The sources are pasted together, since some checks pass over what is only included.
        with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
            joined.write("".join(source.read_text() for source in unit.sources))
            joined.flush()
            command = [self.program, "--quiet", f"--config-file={TIDY_CONFIG}", joined.name]
            result = subprocess.run([*command, "--", *unit.flags], capture_output=True, text=True)
        if result.returncode != 0:
            place = re.compile(rf"{re.escape(joined.name)}:(\d+)")
            report = result.stdout or result.stderr
            print(place.sub(lambda match: unit.locate(int(match[1])), report), flush=True)
            return False
        stamp.touch()
        return True

    def check_all(self, sources: list[Path], jobs: int) -> bool:
        """Checks the whole of each unit that holds one of `sources`."""
        units = [unit for unit in read_units() if not set(unit.sources).isdisjoint(sources)]
        for source in sorted(set(sources).difference(*(unit.sources for unit in units))):
            if not PORT_FILE.search(str(source.relative_to(ROOT))):
                print(
                    f"{source} is not part of this build, so clang-tidy passes over it", flush=True
                )
        with ThreadPoolExecutor(jobs) as pool:
            return all(list(pool.map(self.check, units)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="default: the whole project")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    files = [path.resolve() for path in arguments.files]
    if not files:
        files = sorted(path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*"))
        files.append(ROOT / ".ci/run")

    def ending_in(*endings: str) -> list[Path]:
        return [path for path in files if str(path).endswith(endings)]

    cpp_files = ending_in(".h", ".cpp", ".cuh", ".cu")
    passed = {
        "clang-format": run_tool([CLANG_FORMAT, "--dry-run", "--Werror"], cpp_files),
        "includes": check_includes(ROOT, cpp_files),
        "ruff check": run_tool(["ruff", "check", "--quiet"], ending_in(".py")),
        "ruff format": run_tool(["ruff", "format", "--quiet", "--diff"], ending_in(".py")),
        "mypy": check_types(ending_in(".py")),
        "shellcheck": run_tool(["shellcheck", "--external-sources"], ending_in(".sh", ".ci/run")),
        "local names": check_local_names(),
        "clang-tidy": Tidy().check_all(ending_in(".cpp", ".cu"), arguments.jobs),
    }
    failed = [tool for tool, result in passed.items() if not result]
    if failed:
        print(f"lint failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
