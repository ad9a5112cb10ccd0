"""The limits of both versions of cgroups, from made-up files in a mount namespace of the test's."""

import os
import re
import subprocess

import pytest
from harness import PATIENCE_SECONDS, PROGRAM, REPOSITORY, clean_environment

MIB = 1 << 20
NO_LIMIT = 9223372036854771712  # as version 1 writes it
IN_NAMESPACE = [
    "unshare",
    *(["--map-root-user"] if os.geteuid() else []),  # which a chroot would refuse
    *("--mount", "--propagation", "private", "sh", "-ec"),
    'mount --bind "$0/tree" /sys/fs/cgroup; mount --bind "$0/own" /proc/$$/cgroup; exec "$@"',
]

VERSION_1 = "5:memory:/pod/app\n3:cpu,cpuacct:/pod/app\n1:name=systemd:/other\n0::/\n"
# Each allows 2 GiB, of which 512 MiB are in use, and one and a half cores.
MACHINES = {
    "version 2": (
        "0::/pod/app\n",
        {
            "pod/memory.max": 2048 * MIB,
            "pod/memory.stat": f"anon {512 * MIB}\nfile {MIB}",
            "pod/cpu.max": "150000 100000",
            "pod/app/memory.max": "max",
            "pod/app/cpu.max": "max 100000",
        },
    ),
    "version 1": (
        VERSION_1,
        {
            "memory/memory.limit_in_bytes": NO_LIMIT,
            "memory/other/memory.limit_in_bytes": MIB,
            "memory/pod/memory.limit_in_bytes": 2048 * MIB,
            "memory/pod/memory.stat": f"rss 0\ntotal_cache {MIB}\ntotal_rss {512 * MIB}",
            "memory/pod/app/memory.limit_in_bytes": NO_LIMIT,
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100000,
            "cpu/pod/app/cpu.cfs_quota_us": 150000,
            "cpu/pod/app/cpu.cfs_period_us": 100000,
        },
    ),
    "version 1, in a container": (
        VERSION_1,
        {
            "memory/memory.limit_in_bytes": 2048 * MIB,
            "memory/memory.stat": f"hierarchical_memory_limit {2048 * MIB}\ntotal_rss {512 * MIB}",
            "cpu/cpu.cfs_quota_us": 150000,
            "cpu/cpu.cfs_period_us": 100000,
        },
    ),
}


@pytest.fixture(params=MACHINES)
def limited(request, tmp_path):
    """Runs a command on that machine, and gives all that it prints."""
    own, tree = MACHINES[request.param]
    (tmp_path / "own").write_text(own)
    for name, content in tree.items():
        (tmp_path / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "tree" / name).write_text(f"{content}\n")

    def run(*command):
        return subprocess.run(
            [*IN_NAMESPACE, tmp_path, *map(str, command)],
            env=clean_environment({"CMAKE_BUILD_PARALLEL_LEVEL": ""}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE_SECONDS,
        ).stdout

    if refusal := run("true"):
        pytest.skip(f"this system gives no mount namespace: {refusal}")
    return run


def test_the_memory_is_the_cgroups(limited, tiny_model):
    flags = ["-m", tiny_model, "--reserve-memory", "900TB"]
    assert re.search(r"but 2048 MiB", limited(PROGRAM, "check-config", *flags))
    assert re.search(r"but 1536 MiB", limited(PROGRAM, "run", "-p", "a", *flags))


def test_the_threads_are_the_cgroups(limited):
    assert ", 1 thread)" in limited(PROGRAM, "selftest", "--only", "gather")


def test_the_builds_jobs_fit_the_cgroup(limited):
    assert limited("bash", "-c", f"source '{REPOSITORY}/deploy/build.sh'; job_count") == "1\n"
