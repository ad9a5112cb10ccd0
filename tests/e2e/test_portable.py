"""The portable tarball and its check_gpu.sh. tests/bare_root.sh unpacks it on a bare system."""

import os
import re
import shutil
import subprocess
import tarfile

import pytest
from commands import succeed
from harness import BUILD_DIR, PATIENCE_SECONDS, PROGRAM, REPOSITORY, clean_environment


def execute(*command, cwd=None, **variables):
    return subprocess.run(
        [*map(str, command)],
        cwd=cwd,
        env=clean_environment(variables),
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    if not shutil.which("dpkg-query"):
        pytest.skip("the tarball is made from Debian's or Ubuntu's packages")
    if not re.search(r"^TERND_SANITIZE:\w+=$", (BUILD_DIR / "CMakeCache.txt").read_text(), re.M):
        pytest.skip("a sanitizer's build is not for packing")
    folder = tmp_path_factory.mktemp("portable")
    result = execute(REPOSITORY / "deploy/portable/bundle.sh", PROGRAM, folder)
    assert result.returncode == 0, result.stderr
    return folder / result.stdout.strip()


@pytest.fixture(scope="module")
def top(tarball):
    folder = tarball.parent / "a folder with spaces"
    folder.mkdir()
    subprocess.run(["tar", "-xf", tarball, "-C", folder], check=True)
    [top] = folder.iterdir()
    return top


def loaded_libraries(top, model, link, **variables):
    """Those with which it gives the same text as the program that was packed."""
    link.symlink_to(top / "ternd")
    arguments = ["run", "-m", model, "-p", "Hello", "-n", 8, "--temp", 0]
    result = execute(link, *arguments, LD_DEBUG="libs", **variables)
    assert result.stdout == succeed(*arguments)
    # The launcher's own programs come first.
    last_start = result.stderr.rsplit("transferring control: ", 2)[1]
    return re.findall(r"calling init: (.+)", last_start)


def test_it_takes_only_glibc_from_the_system(top, tiny_model, tmp_path):
    libraries = loaded_libraries(top, tiny_model, tmp_path / "link")
    outside = {os.path.basename(path) for path in libraries if not path.startswith(str(top))}
    assert f"{top}/lib/libcurl" in " ".join(libraries)
    assert "libc.so.6" in outside and outside <= set(os.listdir(top / "lib/glibc"))


def test_it_brings_its_own_glibc_to_an_older_system(top, tiny_model, tmp_path):
    write_script(tmp_path / "getconf", "echo glibc 2.9")
    path = f"{tmp_path}:{os.environ['PATH']}"
    libraries = loaded_libraries(top, tiny_model, tmp_path / "link", PATH=path)
    assert f"{top}/lib/glibc/libc.so.6" in libraries
    assert [path for path in libraries if not path.startswith(str(top))] == []


def test_it_is_under_50_mb_and_anyone_can_read_it(tarball):
    if len(re.findall(r"sm_\d+", succeed("--version"))) <= 1:
        assert tarball.stat().st_size < 50e6
    with tarfile.open(tarball) as archive:
        assert {(each.uid, each.mode) for each in archive} == {(0, 0o755), (0, 0o644)}


def test_it_has_the_licences_and_the_authorities(top):
    sources = (top / "licenses/SOURCES").read_text()
    for package in ("ca-certificates", "libc6", "libcli11", "libcurl", "libssl", "libsystemd"):
        [name] = re.findall(rf"(?m)^({package}[^:]*): \S+ \S+$", sources)
        assert (top / f"licenses/{name}.txt").stat().st_size > 0
    assert (top / "lib/ca-certificates.crt").read_text().count("-----BEGIN CERTIFICATE-----\n") > 50


@pytest.mark.parametrize(
    ("gpus", "cause"),
    [([], "needs the GPUs"), (["rtx3090"], "no compute capability"), (["8.6,6.1"], "6.1 is older")],
)
def test_the_gpus_are_checked_before_anything_is_built(gpus, cause):
    result = execute(REPOSITORY / "deploy/package.sh", "--portable", *gpus)
    assert result.returncode == 1 and cause in result.stderr


def check_gpu(tmp_path, script, device="cuda:1", **variables):
    """Gives the status, the report, and each part's outcome, for a stand-in of the program."""
    shutil.copy(REPOSITORY / "tests/bench/check_gpu.sh", tmp_path)
    write_script(tmp_path / "ternd", script)
    write_script(tmp_path / "nvidia-smi", "echo a made-up card")
    variables["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    result = execute("./check_gpu.sh", "--device", device, cwd=tmp_path, **variables)
    report = (tmp_path / "ternd-gpu-report.txt").read_text()
    assert result.stdout.startswith(report)
    rows = re.findall(r"(?m)^(\S.*?) +\d+ s  (.+)$", report.split("==> Summary")[1])
    return result.returncode, report, {name: outcome for outcome, name in rows}


def test_the_check_of_a_gpu_runs_every_part_on_the_card_named(tmp_path):
    status, report, outcomes = check_gpu(tmp_path, 'echo "ran $*"')
    assert status == 0 and set(outcomes.values()) == {"passed"} and "a made-up card" in report
    commands = re.findall(r"(?m)^ran (\w+) .*--device cuda:1$", report)
    assert commands == ["selftest", "tune", *["bench"] * 4, "tune", *["bench"] * 3]
    assert len(re.findall(r"(?m)^ran bench .*--profile", report)) == 2


def test_the_check_of_an_arc_card_measures_both_of_its_back_ends(tmp_path):
    status, report, _ = check_gpu(tmp_path, 'echo "ran $*"', "SYCL1", VULKAN_DEVICE="vulkan:2")
    on_sycl = re.findall(r"(?m)^ran (\w+) .*--device SYCL1$", report)
    assert status == 0 and on_sycl == ["selftest", *["tune", "bench", "bench"] * 2]
    assert re.findall(r"(?m)^ran (\w+) .*--device vulkan:2$", report) == ["tune", "bench"] * 2


def test_it_goes_on_after_a_part_fails_or_hangs(tmp_path):
    script = """case "$*" in
        selftest*) echo "a wrong value" >&2; exit 1 ;;
        tune*bonsai*) exec sleep 1000 ;;
    esac"""
    status, report, outcomes = check_gpu(tmp_path, script, TOTAL_SECONDS="6")
    assert status == 1 and "a wrong value" in report and len(outcomes) == 12
    assert {name: outcome for name, outcome in outcomes.items() if outcome != "passed"} == {
        "The selftest": "failed (1)",
        "Bonsai 2: tuning": "timed out",
    }
