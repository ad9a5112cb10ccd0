"""Running other programs, and reading the arguments that name them."""

import argparse
import os
import shlex
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

MB = 10**6


class Failed(SystemExit):
    """Unless it is caught, it ends the script with its message."""


@dataclass(frozen=True)
class Finished:
    stdout: str
    stderr: str
    peak_bytes: int


def run(*arguments: object, environment: Mapping[str, str] | None = None) -> Finished:
    command = [str(argument) for argument in arguments]
    variables = {**os.environ, **(environment or {})}
    # A folder of its own, because ik_llama.cpp leaves a log file where it runs.
    with tempfile.TemporaryDirectory() as folder:
        out, err = Path(folder, "stdout"), Path(folder, "stderr")
        with out.open("w") as stdout, err.open("w") as stderr:
            process = subprocess.Popen(
                command, cwd=folder, env=variables, stdout=stdout, stderr=stderr
            )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        result = Finished(out.read_text(), err.read_text(errors="replace"), usage.ru_maxrss * 1024)
    if process.returncode != 0:
        raise Failed(f"{shlex.join(command)} failed:\n{result.stderr[-2000:]}")
    return result


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def existing(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).absolute()


def model_pair(text: str) -> tuple[Path, Path]:
    ours, _, theirs = (text, "", "") if Path(text).exists() else text.partition("=")
    return existing(ours), existing(theirs or ours)
