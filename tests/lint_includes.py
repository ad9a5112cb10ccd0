"""Holds each folder of the product to the folders and system headers that it may include."""

import functools
import graphlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

PROJECT_INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)

# POSIX's, Linux's and Windows' headers. The C library's are listed by their .h names, which code
# uses to reach the POSIX functions in them; standard C++ has <cstring> and the like.
SYSTEM_INCLUDE = re.compile(
    r"^\s*#\s*include\s+<((?:(?:sys|linux|asm|arpa|net|netinet)/\w+"
    r"|dirent|dlfcn|fcntl|glob|grp|ifaddrs|langinfo|link|malloc|netdb|poll|pthread|pwd|sched|semaphore"
    r"|spawn|strings|syslog|termios|unistd|locale|signal|stdio|stdlib|string|time|wctype"
    r"|aclapi|direct|io|process|sddl|shlobj|timeapi|win\w+|ws2\w+)\.h)>",
    re.MULTILINE,
)

# CMake chooses a system's files, so no code asks which system it is compiled for.
SYSTEM_MACRO = re.compile(r"\b(_WIN32|_WIN64|WIN32|__MINGW\d\d__|_MSC_VER|__linux__)\b")

# Only these folders may include them, so a port to another system changes nothing else.
SYSTEM_FOLDERS = (
    "kernels/os",
    *(f"{part}/base/{system}" for part in ("engine", "server") for system in ("linux", "windows")),
)

# A folder may include those that it lists here, and whatever they may include. A subfolder that has
# no row counts as its parent. docs/architecture.md says what each folder is for.
ARROWS = {
    "kernels": [],
    "kernels/os": ["kernels"],
    "kernels/reference": ["kernels"],
    "kernels/cpu": ["kernels/reference", "kernels/os"],
    "kernels/gpu": ["kernels/reference", "kernels/os"],
    "kernels/cuda": ["kernels/gpu", "kernels/os"],
    "kernels/vulkan": ["kernels/gpu", "kernels/os"],
    "kernels/sycl": ["kernels/cuda"],
    "kernels/drivers": ["kernels/cpu", "kernels/cuda", "kernels/vulkan", "kernels/sycl"],
    "kernels/checks": ["kernels/drivers"],
    "engine/base": ["kernels"],
    "engine/interface": ["engine/base"],
    "engine/disk": ["engine/interface"],
    "engine/gguf": ["engine/base"],
    "engine/tokenizer": ["engine/gguf"],
    "engine/grammar": ["engine/tokenizer", "engine/interface"],
    "engine/architectures": ["engine/gguf"],
    "engine/model": ["engine/architectures", "engine/interface", "kernels/reference"],
    "engine/draft": ["engine/model", "engine/tokenizer"],
    "engine/vision": ["engine/model"],
    "engine/load": ["engine/vision", "engine/disk", "engine/draft", "kernels/checks"],
    "engine/cache": ["engine/interface"],
    "engine/sequence": ["engine/cache"],
    "engine/speculation": ["engine/sequence"],
    "engine/scheduler": ["engine/speculation"],
    "engine": ["engine/scheduler"],
    "engine/commands": ["engine", "engine/load", "engine/grammar"],
    "server/base": ["engine/base", "kernels/drivers"],
    "server/http": ["server/base"],
    "server/jinja": ["server/base"],
    "server/web": ["server/base"],
    "server/reply": ["server/base", "engine/grammar"],
    "server/pictures": ["server/base", "engine/interface"],
    "server/chat": ["server/jinja", "server/reply", "engine/vision"],
    "server/tenants": ["server/http", "engine/interface"],
    "server/metrics": ["server/base", "engine/disk"],
    "server/hub": ["server/base", "engine/commands"],
    "server/models": ["server/chat", "server/hub", "server/metrics"],
    "server/api": ["server/models", "server/pictures", "server/tenants", "server/web"],
    "server/config": ["server/api"],
    "server/cli": ["server/config"],
    "server": ["server/cli"],
}

EXCEPTIONS = {
    # Under the emulator, this header takes the models of its PTX instructions from the tests.
    ("kernels/cuda/device.cuh", "tests/emulator/instructions.h"),
    # Compiled as SYCL, these two take their definitions from that back end.
    ("kernels/cuda/device.cuh", "kernels/sycl/instructions.h"),
    ("kernels/cuda/wide.cuh", "kernels/sycl/narrow.h"),
}


def folder_of(path: str) -> str | None:
    return next((str(up) for up in PurePosixPath(path).parents if str(up) in ARROWS), None)


@functools.cache
def reachable(folder: str) -> frozenset[str]:
    return frozenset({folder}.union(*map(reachable, ARROWS[folder])))


def find_circle(graph: dict[str, list[str]]) -> list[str]:
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []


def faults(includes: dict[str, list[str]]) -> Iterator[str]:
    """`includes` gives each file's project headers. All paths start at the repository's root."""
    if circle := find_circle(ARROWS):
        yield f"the allowed includes form a circle: {' -> '.join(circle)}"
        return
    for path, headers in includes.items():
        folder = folder_of(path)
        for header in headers:
            is_allowed = folder is None or folder_of(header) in reachable(folder)
            if not is_allowed and (path, header) not in EXCEPTIONS:
                yield f"{path}: {folder} may not include {header}"
    if circle := find_circle(includes):
        yield f"headers include one another: {' -> '.join(circle)}"


def system_faults(path: str, text: str) -> Iterator[str]:
    for macro in SYSTEM_MACRO.findall(text):
        yield f"{path}: code may not ask for {macro}; give each system a file in its own folder"
    if folder_of(path) is None or str(PurePosixPath(path).parent) in SYSTEM_FOLDERS:
        return
    own = [name for name in PROJECT_INCLUDE.findall(text) if re.search("/(linux|windows)/", name)]
    for header in SYSTEM_INCLUDE.findall(text) + own:
        yield f"{path}: {header} may be included only in {', '.join(SYSTEM_FOLDERS)}"


def check_includes(root: Path, files: Iterable[Path]) -> bool:
    includes = {}
    report: list[str] = []
    for path in files:
        text = path.read_text()
        report += system_faults(str(path.relative_to(root)), text)
        names = PROJECT_INCLUDE.findall(text)
        # The rest are generated by the build.
        found = [base / name for name in names for base in (root, path.parent)]
        includes[str(path.relative_to(root))] = [
            str(header.resolve().relative_to(root)) for header in found if header.is_file()
        ]
    report += faults(includes)
    for line in report:
        print(line, flush=True)
    return not report
