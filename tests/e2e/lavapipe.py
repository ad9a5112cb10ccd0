"""Mesa's software driver for Vulkan."""

import os
from pathlib import Path

import commands
import pytest


def on_lavapipe(is_recent=False):
    """The options of a command that sees no other Vulkan device, and does not tune.

    The driver is the one in $LAVAPIPE, which tests/run.sh installs for its slow stages, or else the
    system's. Skips the test if there is none.
    """
    if "vulkan" not in commands.succeed("--version"):
        pytest.skip("this build has no Vulkan back end")
    prefix = os.environ.get("LAVAPIPE")
    if is_recent and not prefix:
        pytest.skip("there is no $LAVAPIPE; `tests/run.sh slow` installs it")
    drivers = list(Path(prefix or "/usr", "share/vulkan/icd.d").glob("lvp_icd*.json"))
    if not drivers:
        pytest.skip("there is no lavapipe; it is in mesa-vulkan-drivers")
    env = {"VK_DRIVER_FILES": str(drivers[0]), "TERND_ENGINE_TUNE": "false"}
    if prefix:
        env["LD_LIBRARY_PATH"] = f"{prefix}/lib"
    return {"env": env}
