"""deploy/quickstart.sh, in a copy whose package manager and build tool only record their calls."""

import contextlib
import shutil
import subprocess

import pytest
from commands import reserve_leaving
from harness import BUILD_DIR, PATIENCE_SECONDS, REPOSITORY, clean_environment
from mock_hub import MockHub

LARGE, MEDIUM, SMALL = (
    f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("1.7B", "360M", "135M")
)

STAND_INS = {
    "bin/dpkg-query": '[ "$4" = "$MISSING" ] || echo installed',
    "bin/apt-get": 'echo "apt-get $*" >>"$CALLS"',
    "bin/sudo": 'exec "$@"',
    "bin/nvidia-smi": 'if [ $# = 0 ]; then echo "CUDA Version: 12.8"; else printf "$GPUS"; fi',
    "bin/nvcc": 'echo "release ${NVCC:-12.4},"; printf "sm_75\\nsm_86\\nsm_89\\n"',
    "bin/cmake": 'echo "cmake $*" >>"$CALLS"',
    # Serving would not end, and no test can choose how much memory the machine has.
    "clone/build/ternd": """
        case "$*" in
          serve*) echo "$*" >>"$CALLS" ;;
          check-config*"${TOO_LARGE:-nothing}"*) exec "$REAL" "$@" --reserve-memory "$RESERVE" ;;
          *) exec "$REAL" "$@" ;;
        esac""",
}


@pytest.fixture
def hub(tmp_path, tiny_model):
    with contextlib.closing(MockHub(tmp_path / "cache")) as hub:
        for name in (LARGE, MEDIUM, SMALL):
            hub.repositories[name] = {"m-Q8_0.gguf": tiny_model.read_bytes()}
        yield hub


@pytest.fixture
def quickstart(tmp_path, hub):
    """Gives the finished process, and the calls that it made."""
    shutil.copytree(REPOSITORY / "deploy", tmp_path / "clone/deploy")
    for name, script in STAND_INS.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    def run(*flags, **variables):
        env = clean_environment(hub.env | variables)
        env["PATH"] = f"{tmp_path / 'bin'}:{env['PATH']}"
        env |= {"CALLS": str(tmp_path / "calls"), "REAL": str(BUILD_DIR / "ternd")}
        env["CUDACXX"] = str(tmp_path / "bin/nvcc")
        (tmp_path / "calls").touch()
        result = subprocess.run(
            ["clone/deploy/quickstart.sh", *map(str, flags)],
            cwd=tmp_path,
            env=env,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        return result, (tmp_path / "calls").read_text().splitlines()

    return run


def test_it_serves_the_default_model_with_the_flags_given(quickstart, hub, tmp_path):
    _, calls = quickstart("--port", 9, "--cache-dir", "my models")
    assert calls[-1].endswith(f"--port 9 --cache-dir my models -hf {LARGE}:Q8_0")
    assert not any(call.startswith("apt-get") for call in calls)
    assert len(list((tmp_path / "my models").rglob("*.gguf"))) == 1


def test_it_installs_only_what_is_missing(quickstart, hub):
    result, calls = quickstart("--build-only", MISSING="ninja-build")
    assert result.returncode == 0
    assert calls[1].startswith("apt-get install") and calls[1].endswith("=300 ninja-build")
    assert calls[-1].startswith("cmake --build") and not hub.seen


@pytest.mark.parametrize("fits_the_machine", [False, True])
def test_it_falls_back_to_smaller_models(quickstart, hub, tiny_model, fits_the_machine):
    del hub.repositories[LARGE]
    reserve = reserve_leaving(tiny_model, 16) if fits_the_machine else "900TB"
    result, calls = quickstart(TOO_LARGE=MEDIUM, RESERVE=reserve)
    assert "cannot be fetched" in result.stderr and "does not fit" in result.stderr
    assert calls[-1].endswith(f"-hf {SMALL}:Q8_0")


def test_it_fails_if_no_model_can_be_fetched(quickstart, hub):
    hub.repositories.clear()
    result, _ = quickstart()
    assert result.returncode == 1 and "no default model can be used" in result.stderr


@pytest.mark.parametrize("flags", [["--prot", 1], ["--chat-template-file", "absent.jinja"]])
def test_other_faults_do_not_fall_back(quickstart, hub, flags):
    result, calls = quickstart(*flags)
    assert result.returncode == 1 and calls[-1].startswith("cmake")
    assert not any(MEDIUM in request.path for request in hub.seen)


@pytest.mark.parametrize("variable", ["TERND_MODEL_PATH", "TERND_MODELS", "TERND_MODELS_DIR"])
def test_a_model_from_the_settings_replaces_the_default(quickstart, hub, tiny_model, variable):
    values = {"TERND_MODELS": f'["{tiny_model}"]', "TERND_MODELS_DIR": tiny_model.parent}
    _, calls = quickstart(**{variable: str(values.get(variable, tiny_model))})
    assert calls[-1].startswith("serve") and "-hf" not in calls[-1] and not hub.seen


@pytest.mark.parametrize(
    ("vendor", "kind", "device", "is_wanted"),
    [
        ("0x8086", "0x030000", "auto", True),
        ("0x1002", "0x038000", "auto", True),
        ("0x8086", "0x040300", "auto", False),
        ("0x8086", "0x030000", "cpu", False),
        ("0x1af4", "0x030000", "Vulkan0", True),
    ],
)
def test_it_installs_vulkan_for_an_intel_or_amd_gpu(
    quickstart, tmp_path, vendor, kind, device, is_wanted
):
    card = tmp_path / "pci/0000:03:00.0"
    card.mkdir(parents=True)
    (card / "vendor").write_text(f"{vendor}\n")
    (card / "class").write_text(f"{kind}\n")
    machine = {"PCI_DEVICES": str(card.parent), "MISSING": "glslc"}
    result, calls = quickstart("--build-only", "--device", device, **machine)
    assert result.returncode == 0
    assert any(call.endswith(" glslc") for call in calls) == is_wanted


def test_it_builds_for_the_gpus_present(quickstart, tmp_path):
    _, calls = quickstart("--build-only", "--device", "auto", GPUS="8.9\n6.1\n8.6\n8.6\n")
    assert calls[0].endswith(
        f"-DTERND_CUDA=ON -DCMAKE_CUDA_COMPILER={tmp_path}/bin/nvcc -DTERND_CUDA_TARGETS=86;89"
    )


@pytest.mark.parametrize(
    ("gpus", "nvcc", "advice"),
    [
        ("12.0", "12.4", "apt-get install cuda-toolkit"),
        ("8.6", "11.8", "apt-get install cuda-toolkit"),
        ("8.6", "13.0", "apt-get install cuda-toolkit"),
        ("6.1", "12.4", "older than"),
    ],
)
def test_it_stops_at_a_gpu_that_it_cannot_build_for(quickstart, gpus, nvcc, advice):
    machine = {"GPUS": gpus, "NVCC": nvcc, "TERND_ENGINE_DEVICE": "auto"}
    result, calls = quickstart("--build-only", **machine)
    assert result.returncode == 1 and advice in result.stderr and not calls
    _, calls = quickstart("--build-only", "--device=cpu", **machine)
    assert calls[0].endswith("-DTERND_CUDA=OFF")
