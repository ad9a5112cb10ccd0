"""Other people's servers, which tests/run.sh unpacks under build/."""

import os
import shutil

import pytest
from harness import REPOSITORY


def unpacked_program(package, name):
    """Its path, or else that of the system's own. Skips the test if there is neither."""
    folder = REPOSITORY / "build" / package / "usr"
    path = shutil.which(name, path=f"{folder}/bin:{folder}/sbin") or shutil.which(name)
    if not path:
        pytest.skip(f"there is no {name}; tests/run.sh unpacks it into build/{package}")
    return path


def unpacked_environment(package):
    """It finds the libraries that were unpacked with the program."""
    libraries = {path.parent for path in (REPOSITORY / "build" / package).glob("**/lib*.so.*")}
    return {"PATH": os.environ["PATH"], "LD_LIBRARY_PATH": ":".join(map(str, libraries))}
