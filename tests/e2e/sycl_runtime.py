"""SYCL's first device, which without an Intel GPU is the compiler's runtime for CPUs."""

import commands
import pytest


def on_sycl(**variables):
    """The options of a command that does not tune. Skips the test in a build without SYCL."""
    if "sycl" not in commands.succeed("--version"):
        pytest.skip("this build has no SYCL back end; `tests/run.sh sycl` makes one")
    return {"env": {"TERND_ENGINE_TUNE": "false", **variables}}
