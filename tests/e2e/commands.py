"""Runs a ternd command to its end."""

import re
import subprocess
from pathlib import Path

from harness import IS_WINDOWS, PATIENCE_SECONDS, PROGRAM, clean_environment


def command_line(*arguments, program=PROGRAM):
    return [str(program), *map(str, arguments)]


def run(*arguments, env=None, stdin="", timeout=PATIENCE_SECONDS, program=PROGRAM):
    return subprocess.run(
        command_line(*arguments, program=program),
        input=stdin.encode(),
        capture_output=True,
        env=clean_environment(env),
        timeout=timeout,
    )


def succeed(*arguments, **options):
    """Gives the standard output."""
    result = run(*arguments, **options)
    assert result.returncode == 0, (result.returncode, result.stderr)
    return result.stdout.decode()


def printed_path(text):
    """A path as the program prints it, which under Wine has backslashes."""
    return Path(text.removesuffix("\n").replace("\\", "/" if IS_WINDOWS else "\\"))


def needed_and_whole_mebibytes(model):
    """The memory of the model's weights, and of the machine, all of it."""
    message = refuse("check-config", "-m", model, "--reserve-memory", "900TB")
    needed, whole = re.search(r"needs (\S+) MiB.* but (\d+) MiB", message).groups()
    return float(needed), int(whole)


def reserve_leaving(model, mebibytes):
    """The --reserve-memory that leaves so much of the whole machine beside the model's weights."""
    needed, whole = needed_and_whole_mebibytes(model)
    return f"{whole - needed - mebibytes}MiB"


def refuse(*arguments, **options):
    """Gives the one line, other than the log's, with which the command fails."""
    result = run(*arguments, **options)
    lines = result.stderr.decode(errors="replace").splitlines()
    errors = [line for line in lines if not re.match(r"\d{4}-\d\d-\d\d ", line)]
    assert (result.returncode, result.stdout, len(errors)) == (1, b"", 1), result.stderr
    assert errors[0].startswith("ternd: ")
    return errors[0]
