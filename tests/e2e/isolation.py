"""Runs a function where nothing but loopback can be reached, for tests of others' programs.

The function runs in new namespaces for users, the network and processes. So the server that it
talks to must be started there too, and whatever it starts ends with it.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
LONGEST_SECONDS = 1800


def run_isolated(function: Callable[..., Any], *arguments: Any) -> Any:
    """Gives the function's result. Skips the test on a system that allows no namespaces."""
    trial = subprocess.run([*UNSHARE, "ip", "link"], capture_output=True, text=True, check=False)
    if trial.returncode != 0:
        pytest.skip(f"no network namespace can be made here: {trial.stderr.strip()}")
    result = subprocess.run(
        [*UNSHARE, sys.executable, __file__],
        input=pickle.dumps((function, arguments)),
        capture_output=True,
        timeout=LONGEST_SECONDS,
        check=False,
    )
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return pickle.loads(result.stdout)


def run_program(command: list[Any], home: Path, env: dict[str, str], folder: Path) -> str:
    """Gives the output of a program that has no variables but `env`, and that must succeed."""
    assert os.getpid() == 1, "call this through run_isolated"
    result = subprocess.run(
        command,
        cwd=folder,
        env={"PATH": os.defpath, "HOME": str(home), "TMPDIR": str(home), "LANG": "C.UTF-8"} | env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def main() -> None:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # Some kernels put idle tunnels in every namespace.
    working = subprocess.check_output(["ip", "-brief", "link", "show", "up"], text=True)
    assert [line.split()[0] for line in working.splitlines()] == ["lo"], working
    function, arguments = pickle.load(sys.stdin.buffer)
    pickle.dump(function(*arguments), sys.stdout.buffer)


if __name__ == "__main__":
    main()
