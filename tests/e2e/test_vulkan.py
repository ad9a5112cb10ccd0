"""`ternd devices`, and the commands on Vulkan's software driver."""

import json

import commands
import pytest
from lavapipe import on_lavapipe

NO_DRIVER = {"env": {"VK_DRIVER_FILES": "/nonexistent.json"}}


def listed_devices(**options):
    report = json.loads(commands.succeed("devices", "--json", **options))
    return {device["device"]: device for device in report}


def test_devices_says_why_a_driver_cannot_be_used():
    devices = listed_devices(**NO_DRIVER)
    assert devices["cpu"]["fault"] is None and devices["cpu"]["bytes"] > 0
    assert "Vulkan" in devices["vulkan"]["fault"]
    text = commands.succeed("devices", **NO_DRIVER)
    assert f"vulkan    cannot be used: {devices['vulkan']['fault']}\n" in text
    assert commands.succeed("--list-devices", **NO_DRIVER) == text
    assert commands.succeed("serve", "--port", 1, "--list-devices", **NO_DRIVER) == text
    assert "Vulkan" in commands.refuse("selftest", "--device", "vulkan", **NO_DRIVER)


def test_a_software_driver_is_listed_and_used_only_by_name():
    options = on_lavapipe()
    device = listed_devices(**options)["vulkan:0"]
    assert "llvmpipe" in device["name"] and device["shares_ram"] and device["fault"] is None

    def tested_device(name):
        flags = ["--only", "gather", "--json", "--device", name]
        return json.loads(commands.succeed("selftest", *flags, **options))["device"]

    assert "vulkan" not in tested_device("auto")
    assert tested_device("Vulkan0") == f"{device['name']} (vulkan:0)"
    assert "no vulkan:1" in commands.refuse("selftest", "--device", "vulkan:1", **options)


def test_check_config_counts_its_memory_as_ram(tiny_model):
    flags = ["-m", tiny_model, "--device", "vulkan", "-ngl", 2, "--reserve-memory", "900TB"]
    assert "does not fit in memory" in commands.refuse("check-config", *flags, **on_lavapipe())


@pytest.mark.full
def test_a_split_model_passes_its_selftest(tiny_model):
    flags = ["-m", tiny_model, "--device", "vulkan", "-ngl", 2, "-c", 1024]
    report = commands.succeed("selftest", *flags, **on_lavapipe(is_recent=True))
    assert "(vulkan:0), with 1 layer on CPU" in report and "Passed" in report


@pytest.mark.full
def test_it_is_tuned_and_profiled(tiny_model, tmp_path):
    options = on_lavapipe(is_recent=True)
    flags = ["-m", tiny_model, "--device", "vulkan", "-c", 1024, "--cache-dir", tmp_path]
    assert "Kept in" in commands.succeed("tune", *flags, "--seconds", 10, **options)
    bench = ["-p", 0, "-n", 2, "-np", 1, "-r", 1, "--profile"]
    assert "gated_product" in commands.succeed("bench", *flags, *bench, **options)
