"""The choice of the CPU's kernel set."""

import platform
import shutil
import subprocess

import pytest
from commands import command_line, refuse, run
from harness import PATIENCE_SECONDS, clean_environment

WARNING = "this processor has no AVX2, so the slow reference kernels are in use"


def generation(model):
    return ["run", "-m", model, "-p", "Hello", "-n", 4, "--temp", 0, "-t", 1]


def test_a_variable_names_the_kernels(start_server, tiny_model):
    log = start_server("-m", tiny_model, "-t", 1, env={"TERND_CPU_KERNELS": "Scalar"}).log()
    assert "CPU (scalar, 1 thread)" in log
    assert WARNING not in log


def test_an_unknown_name_is_refused(tiny_model):
    message = refuse(*generation(tiny_model), env={"TERND_CPU_KERNELS": "MMX"})
    assert "TERND_CPU_KERNELS=MMX" in message
    assert message.endswith("scalar")


@pytest.mark.full
@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"),
    reason="needs an x86-64 build and qemu-user",
)
def test_a_processor_without_avx2_runs_the_reference_kernels(tiny_model):
    def on_nehalem(env=None):
        return subprocess.run(
            ["qemu-x86_64", "-cpu", "Nehalem", *command_line(*generation(tiny_model))],
            capture_output=True,
            env=clean_environment(env),
            timeout=PATIENCE_SECONDS,
        )

    result = on_nehalem()
    assert result.returncode == 0, result.stderr
    assert WARNING in result.stderr.decode()
    assert result.stdout.strip()
    assert result.stdout == run(*generation(tiny_model), env={"TERND_CPU_KERNELS": "scalar"}).stdout

    forced = on_nehalem({"TERND_CPU_KERNELS": "AVX2"})
    assert forced.returncode == 1
    assert b"on this processor are scalar" in forced.stderr
