"""The settings in config/ and deploy/, and what the container and cluster files assume of them."""

import json
import math
import re

import numpy as np
import pytest
import yaml
from commands import run, succeed
from harness import REPOSITORY
from scripted_model import byte_spellings, write_gguf
from tenants import key_hash

MIB, GIB = 2**20, 2**30
SETTINGS = sorted([*REPOSITORY.glob("config/*.yaml"), *REPOSITORY.glob("deploy/**/ternd.yaml")])

# The published files' shapes, and their weights in memory.
HYBRID = {
    "context_length": 262144,
    "attention.key_length": 256,
    "attention.layer_norm_rms_epsilon": 1e-6,
    "ssm.conv_kernel": 4,
    "ssm.state_size": 128,
    "ssm.group_count": 16,
}
BONSAI_SHAPE = {"block_count": 64, "embedding_length": 5120, "feed_forward_length": 17408}
BONSAI_SHAPE |= {"attention.head_count": 24, "attention.head_count_kv": 4}
BONSAI_SHAPE |= {"ssm.time_step_rank": 48, "ssm.inner_size": 6144}
QWEN_SHAPE = {"block_count": 40, "embedding_length": 2048, "expert_count": 256}
QWEN_SHAPE |= {"expert_used_count": 8, "expert_feed_forward_length": 512}
QWEN_SHAPE |= {"expert_shared_feed_forward_length": 512}
QWEN_SHAPE |= {"attention.head_count": 16, "attention.head_count_kv": 2}
QWEN_SHAPE |= {"ssm.time_step_rank": 32, "ssm.inner_size": 4096}
BONSAI = ("qwen35", BONSAI_SHAPE, 6.72 * GIB)
QWEN = ("qwen35moe", QWEN_SHAPE, 22_134_528_992)


def load(path):
    return list(yaml.safe_load_all((REPOSITORY / path).read_text()))


def check_config(path, folder, *flags):
    """On the CPU, since `device: cuda` is refused where there is no GPU."""
    flags = ["--config", path, "--device", "cpu", "--cache-dir", folder, *flags]
    return json.loads(succeed("check-config", "--json", *flags))


@pytest.mark.parametrize("path", SETTINGS, ids=lambda path: str(path.relative_to(REPOSITORY)))
def test_check_config_accepts(path, tmp_path):
    assert check_config(path, tmp_path)["settings"]["model.path"]["value"].startswith("hf:")


def test_the_manuals_three_tenants_load(tmp_path):
    text = re.search(r"(?s)```yaml\n(.*?)```", (REPOSITORY / "docs/deployment.md").read_text())[1]
    path = tmp_path / "ternd.yaml"
    path.write_text(re.sub("sha256:HASH", lambda match: key_hash(str(match.start())), text))
    assert len(json.loads(check_config(path, tmp_path)["settings"]["tenants"]["value"])) == 3


def write_outline(path, architecture, shape):
    """A file without layers, which is enough to size a cache."""
    tokens = [*byte_spellings(), "\u0100\u0100"]
    metadata = {f"{architecture}.{key}": value for key, value in (HYBRID | shape).items()}
    metadata |= {"general.architecture": architecture, "tokenizer.ggml.model": "gpt2"}
    metadata |= {"tokenizer.ggml.tokens": tokens, "tokenizer.ggml.merges": ["\u0100 \u0100"]}
    embedding = np.zeros((len(tokens), shape["embedding_length"]))
    write_gguf(path, metadata, {"token_embd.weight": embedding})
    return path


@pytest.mark.parametrize(
    ("name", "model", "memory"),
    [("bonsai2-12gb", BONSAI, 12), ("qwen3.6-24gb", QWEN, 24), ("cpu-32gb", QWEN, 32)],
)
def test_the_memory_arithmetic_holds(tmp_path, name, model, memory):
    architecture, shape, weight_bytes = model
    path = REPOSITORY / f"config/{name}.yaml"
    [config], comment = load(path), " ".join(path.read_text().replace("#", "").split())
    outline = write_outline(tmp_path / "outline.gguf", architecture, shape)
    plan = check_config(path, tmp_path, "-m", outline)["model"]
    flags = ["--json", "--kv-cache-type", config["cache"]["type"], "-c", plan["context"]]
    report = json.loads(run("inspect", outline, *flags).stdout)
    assert "lacks the tensor blk.0." in report["problem"]
    needs = report["memory"]

    states = 2 * config["engine"]["slots"]
    assert plan["context"] == config["model"]["context"]
    assert needs["cache_bytes"] + states * needs["state_bytes"] <= plan["cache_bytes"]
    left = memory * GIB - weight_bytes - plan["cache_bytes"]
    assert left > 1.5 * GIB
    for size in (weight_bytes, plan["cache_bytes"], left):
        assert f" {size / GIB:.1f} GiB" in comment
    assert f"({states} x {math.ceil(needs['state_bytes'] / MIB)} MiB)" in comment
    kibibytes = plan["cache_bytes_per_token"] / 1024
    assert f"{plan['context']:,} tokens at {kibibytes:.2g} KiB" in comment


def test_the_pods_fit_their_settings():
    [settings] = load("deploy/kubernetes/ternd.yaml")
    pod = load("deploy/kubernetes/replicas.yaml")[1]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    grace, liveness = pod["terminationGracePeriodSeconds"], container["livenessProbe"]
    assert grace >= settings["server"]["drain_timeout"] + 30
    assert liveness["periodSeconds"] * (liveness["failureThreshold"] - 1) > grace
    assert {"name": "metrics", "containerPort": settings["metrics"]["port"]} in container["ports"]


def test_composes_folders_exist_and_prometheus_scrapes_its_port():
    services = load("deploy/docker/compose.yaml")[0]["services"]
    sources = [each.split(":")[0] for service in services.values() for each in service["volumes"]]
    folders = [REPOSITORY / "deploy/docker" / each for each in sources if each.startswith(".")]
    assert folders and all(folder.is_dir() for folder in folders)
    [job] = load("deploy/prometheus/prometheus.yml")[0]["scrape_configs"]
    port = services["ternd"]["environment"]["TERND_METRICS_PORT"]
    assert job["static_configs"] == [{"targets": [f"ternd:{port}"]}]
