"""The program on a machine with no NVIDIA driver, and the build on one with no toolkit."""

import ctypes
import os
import re
import shutil
import subprocess

import pytest
from commands import refuse, succeed
from harness import PROGRAM, REPOSITORY, clean_environment


def has_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


without_driver = pytest.mark.skipif(has_driver(), reason="this machine has NVIDIA's driver")


def has_cuda():
    return "cuda (sm_" in succeed("--version")


def configure(source, folder, *flags):
    """Gives the commands that would compile it."""
    command = ["cmake", "-S", source, "-B", folder, "-G", "Ninja", *flags]
    subprocess.run(command, check=True, env=clean_environment({"CUDACXX": "/no/nvcc"}))
    return (folder / "compile_commands.json").read_text()


@without_driver
def test_asking_for_cuda_fails_with_the_reason(tiny_model):
    reason = "no NVIDIA driver is installed" if has_cuda() else "this build has no CUDA back end"
    assert reason in refuse("serve", "-m", tiny_model, "--port", 0, "--device", "cuda:0")


@without_driver
def test_a_cuda_build_needs_no_library_of_nvidias_to_run_on_the_cpu(tiny_model):
    if not has_cuda():
        pytest.skip("this build has no CUDA")
    assert "libcuda" not in subprocess.check_output(["ldd", PROGRAM], text=True)
    assert succeed("run", "-m", tiny_model, "-p", "a", "-n", 4, "--device", "cpu")


@pytest.fixture
def too_new_gcc(tmp_path):
    """An environment whose gcc, which nvcc calls by default, claims to be of version 99."""
    if not shutil.which("nvcc"):
        pytest.skip("there is no nvcc")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/gcc").write_text(
        f'#!/bin/sh\nexec {shutil.which("gcc")} -U__GNUC__ -D__GNUC__=99 "$@"\n'
    )
    (tmp_path / "bin/gcc").chmod(0o755)
    environment = clean_environment({"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"})
    environment.pop("CUDAHOSTCXX", None)
    return environment


def test_nvcc_gets_a_compiler_that_it_takes(too_new_gcc, tmp_path):
    command = ["cmake", "-S", REPOSITORY / "kernels", "-B", tmp_path / "build", "-G", "Ninja"]
    subprocess.run([*command, "-DTERND_CUDA_TARGETS=86"], check=True, env=too_new_gcc)
    commands = (tmp_path / "build/compile_commands.json").read_text()
    assert re.search(r"nvcc .*-ccbin=\S+/g\+\+-1\d ", commands)


def test_the_build_names_the_compiler_to_install(too_new_gcc, tmp_path):
    # It finds no other program outside that root.
    flags = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=ONLY"]
    script = REPOSITORY / "deploy/cmake/CudaHostCompiler.cmake"
    command = ["cmake", "-DCMAKE_CUDA_COMPILER=nvcc", *flags, "-P", script]
    result = subprocess.run(command, env=too_new_gcc, capture_output=True, text=True)
    assert result.returncode == 1 and re.search(r"apt-get install g\+\+-1\d\n", result.stderr)


@pytest.mark.full
def test_neither_the_program_nor_its_tests_need_the_toolkit(tmp_path):
    commands = configure(REPOSITORY, tmp_path, "-DTERND_BUILD_TESTS=ON")
    assert "absent.cpp" in commands and "delta_net.cu" in commands
    assert "nvcc" not in commands and "CUDAToolkit" not in (tmp_path / "CMakeCache.txt").read_text()


@pytest.mark.full
def test_the_kernels_configure_alone(tmp_path):
    commands = configure(REPOSITORY / "kernels", tmp_path, "-DTERND_CUDA=OFF")
    assert "checks/program/main.cpp" in commands and "-isystem" not in commands
