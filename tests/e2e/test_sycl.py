"""The commands through SYCL, on the runtime for CPUs that comes with its compiler."""

import json
import re

import commands
import pytest
from sycl_runtime import on_sycl

pytestmark = pytest.mark.full


def on_cpu_runtime(**variables):
    return on_sycl(ONEAPI_DEVICE_SELECTOR="opencl:cpu", **variables)


def listed_devices(**options):
    report = json.loads(commands.succeed("devices", "--json", **options))
    return {device["device"]: device for device in report}


def test_a_device_of_type_cpu_is_listed_and_used_only_by_name():
    # The program must find its runtime with no help.
    options = on_cpu_runtime(LD_LIBRARY_PATH="")
    device = listed_devices(**options)["sycl:0"]
    assert device["shares_ram"] and device["fault"] is None

    def tested_device(name):
        flags = ["--only", "gather", "--json", "--device", name]
        return json.loads(commands.succeed("selftest", *flags, **options))["device"]

    assert "sycl" not in tested_device("auto")
    for name in ["sycl", "sycl:0", "SYCL0"]:
        assert tested_device(name) == f"{device['name']} (sycl:0)"
    assert "no sycl:1" in commands.refuse("selftest", "--device", "sycl:1", **options)


def test_without_a_device_it_says_what_to_install():
    options = on_sycl(ONEAPI_DEVICE_SELECTOR="!*:*")
    assert "Level Zero" in listed_devices(**options)["sycl"]["fault"]
    assert "Level Zero" in commands.refuse("selftest", "--device", "sycl", **options)


def test_a_first_start_shows_its_progress_and_keeps_its_kernels(tmp_path):
    options = on_cpu_runtime(SYCL_CACHE_DIR=str(tmp_path), SYCL_CACHE_TRACE="1")

    def log_of_a_start():
        result = commands.run("selftest", "--device", "sycl", "--only", "embedding_Q4_K", **options)
        assert result.returncode == 0, result.stderr
        return result.stderr.decode()

    first = log_of_a_start()
    assert re.search(r"compiled kernel \d+, embed_rows, in \d", first)
    assert "has been cached" in first and "using cached" not in first
    second = log_of_a_start()
    assert "using cached" in second and "has been cached" not in second


def test_a_cache_beyond_one_allocation_is_refused_before_loading(tiny_model):
    flags = ["-m", tiny_model, "--device", "sycl", "-ngl", "all", "--reserve-memory", 0]
    message = commands.refuse(
        "check-config", *flags, "--cache-memory", "4200MiB", **on_cpu_runtime()
    )
    assert "allows only 4096 MiB in one allocation" in message


def test_a_split_model_passes_its_selftest(tiny_model):
    flags = ["-m", tiny_model, "--device", "sycl", "-ngl", 2, "-c", 1024]
    report = commands.succeed("selftest", *flags, **on_cpu_runtime())
    assert "(sycl:0), with 1 layer on CPU" in report and "Passed" in report


def test_it_is_tuned_and_profiled(tiny_model, tmp_path):
    options = on_cpu_runtime()
    flags = ["-m", tiny_model, "--device", "sycl", "-c", 1024, "--cache-dir", tmp_path]
    assert "Kept in" in commands.succeed("tune", *flags, "--seconds", 10, **options)
    bench = ["-p", 0, "-n", 2, "-np", 1, "-r", 1, "--profile"]
    assert "gated_product" in commands.succeed("bench", *flags, *bench, **options)
