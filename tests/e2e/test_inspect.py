"""`ternd inspect`, on a model of 2 layers, 256 wide, with 2 key heads of 64 and 512 tokens."""

import json
import struct

import pytest
from commands import refuse, run, succeed


@pytest.fixture
def edited_model(tiny_model, tmp_path):
    def edit(old, new):
        content = tiny_model.read_bytes()
        assert old in content
        (tmp_path / "edited.gguf").write_bytes(content.replace(old, new, 1))
        return tmp_path / "edited.gguf"

    return edit


def test_it_reports_metadata_tensors_and_memory(tiny_model):
    report = json.loads(succeed("inspect", tiny_model, "--json"))
    assert report["problem"] is None
    assert report["file_bytes"] == tiny_model.stat().st_size
    assert report["metadata"]["general.architecture"] == "llama"
    assert report["metadata"]["tokenizer.ggml.tokens"] == {"length": 512}

    weights = 256 * (2 * 512 + 2 * (2 * 256 + 2 * 128 + 3 * 512))
    assert report["tensor_types"] == {
        "Q8_0": {"tensors": 16, "parameters": weights, "bytes": weights // 32 * 34},
        "F32": {"tensors": 5, "parameters": 5 * 256, "bytes": 5 * 256 * 4},
    }
    memory = report["memory"]
    assert memory["cache_bytes_per_token"] == 2 * 2 * 128 * 2
    assert memory["cache_bytes"] == 4096 * memory["cache_bytes_per_token"]
    assert memory["total_bytes"] > memory["weight_bytes"] + memory["cache_bytes"]


def test_the_cache_follows_its_flags_in_whole_pages(tiny_model):
    output = succeed("inspect", tiny_model, "--json", "-c", "100", "--kv-cache-type", "q8_0")
    memory = json.loads(output)["memory"]
    assert memory["context"] == 100
    assert memory["cache_bytes_per_token"] == pytest.approx(2 * 2 * 128, rel=0.13)
    assert memory["cache_bytes"] == 128 * memory["cache_bytes_per_token"]


def test_the_text_has_one_line_for_each_key(tiny_model):
    lines = succeed("inspect", tiny_model).splitlines()
    keys = [line.split()[0] for line in lines[3 : lines.index("", 3)]]
    assert keys == list(json.loads(succeed("inspect", tiny_model, "--json"))["metadata"])
    assert any(line.split() == ["Cache", "for", "4096", "tokens", "4.0", "MiB"] for line in lines)


def test_it_reports_a_hybrid_models_layers_experts_and_state(make_tiny_model):
    model = make_tiny_model("qwen35moe", "q8_0")
    report = json.loads(succeed("inspect", model, "--json"))
    keys, outline, memory = report["metadata"], report["model"], report["memory"]
    assert (outline["recurrent_layers"], outline["attention_layers"]) == (2, 1)
    assert outline["experts"] == keys["qwen35moe.expert_count"]
    assert outline["rotation_block"] == 0
    matrices = outline["recurrent_layers"] * keys["qwen35moe.ssm.time_step_rank"] * 128 * 128 * 4
    assert matrices < memory["state_bytes"] < 2 * matrices
    text = succeed("inspect", model)
    assert "Recurrent state" in text and f" of {outline['experts']} experts" in text


def test_an_unsupported_architecture_is_shown_and_then_named(edited_model):
    result = run("inspect", edited_model(b"llama", b"mamba"))
    assert result.returncode == 1
    assert b"Q8_0" in result.stdout and b"Memory needed" not in result.stdout
    (line,) = result.stderr.splitlines()
    assert b"'mamba' is not supported" in line


def test_an_unsupported_tensor_type_is_counted_and_then_named(edited_model):
    entry = b"token_embd.weight" + struct.pack("<IQQ", 2, 256, 512)
    result = run("inspect", edited_model(entry + b"\x08", entry + b"\x28"), "--json")
    assert result.returncode == 1
    report = json.loads(result.stdout)
    assert report["tensor_types"]["NVFP4"]["tensors"] == 1
    assert "'token_embd.weight' has type NVFP4" in report["problem"]


def test_a_missing_tensor_is_named_without_loading(edited_model):
    result = run("inspect", edited_model(b"blk.1.ffn_up.", b"blk.1.ffn_uq."), "--json")
    assert result.returncode == 1
    report = json.loads(result.stdout)
    assert report["problem"] == "the model lacks the tensor blk.1.ffn_up.weight"
    assert report["memory"]["cache_bytes_per_token"] == 2 * 2 * 128 * 2


def test_a_damaged_file_gets_one_line(tiny_model, tmp_path):
    (tmp_path / "half.gguf").write_bytes(tiny_model.read_bytes()[:100_000])
    assert "half.gguf: the file is truncated" in refuse("inspect", tmp_path / "half.gguf")
