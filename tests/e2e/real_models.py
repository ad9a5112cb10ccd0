"""Fixtures that fetch real models with `ternd pull`, and skip if the hub cannot serve them.

Each run downloads and converts afresh, so that it tests this build's converter. To keep the models
between runs instead, name a folder in $TERND_TEST_MODELS.
"""

import functools
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from commands import printed_path
from harness import Server, clean_environment

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PULL_SECONDS = 3600

# Any other failure of `pull`, such as a bad checksum or conversion, is ternd's own.
HUB_IS_UNAVAILABLE = re.compile(
    r"cannot (list|download) .*"
    r"(HTTP [45]\d\d|resolve|connect|timed out|nothing arrived|SSL|TLS|Recv failure|Empty reply)",
    re.IGNORECASE,
)


@pytest.fixture(scope="session")
def pull_model(ternd: Path) -> Iterator[Callable[[str], Path]]:
    """Gives the path of a model's GGUF: pull_model("OWNER/REPO[:QUANT]")."""
    with tempfile.TemporaryDirectory(prefix="ternd-models-") as scratch:
        cache = os.environ.get("TERND_TEST_MODELS") or scratch

        @functools.cache
        def run(name: str) -> subprocess.CompletedProcess[str]:
            return subprocess.run(
                [str(ternd), "pull", name, "--cache-dir", cache],
                capture_output=True,
                text=True,
                env=clean_environment(),
                timeout=PULL_SECONDS,
                check=False,
            )

        def pull(name: str) -> Path:
            result = run(name)
            if result.returncode == 1 and HUB_IS_UNAVAILABLE.search(result.stderr):
                pytest.skip(f"the hub does not serve {name}: {result.stderr.splitlines()[-1]}")
            assert result.returncode == 0, result.stderr
            return printed_path(result.stdout)

        yield pull


@pytest.fixture(scope="session")
def real_model(pull_model: Callable[[str], Path]) -> Path:
    """SmolLM2-135M-Instruct at Q8_0."""
    return pull_model(SMALL_MODEL)


@pytest.fixture(scope="module")
def smol(start_module_server: Callable[..., Server], real_model: Path) -> Server:
    return start_module_server("-m", real_model)
