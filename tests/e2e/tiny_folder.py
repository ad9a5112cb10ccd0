"""Writes tiny Hugging Face folders of seeded weights, the same on every machine."""

import json
import random
import struct
from math import prod
from pathlib import Path
from typing import Any

WIDTH, FEED_FORWARD, HEADS, KV_HEADS, LAYERS = 128, 96, 4, 2, 2
VOCABULARY = 100

CONFIG = {
    "hidden_size": WIDTH,
    "intermediate_size": FEED_FORWARD,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "num_hidden_layers": LAYERS,
    "head_dim": WIDTH // HEADS,
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-5,
}

LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
ORIGINAL = {"original_max_position_embeddings": 64}
YARN = {"rope_type": "yarn", "factor": 4.0, "rope_theta": 500.0} | ORIGINAL

# What each adds to CONFIG.
VARIANTS: dict[str, dict[str, Any]] = {
    "llama-tied": {"model_type": "llama", "tie_word_embeddings": True},
    "llama-linear": {"model_type": "llama", "rope_scaling": {"type": "linear", "factor": 4.0}},
    "llama3": {"model_type": "llama", "rope_theta": 500.0, "rope_scaling": LLAMA3 | ORIGINAL},
    "qwen2": {"model_type": "qwen2", "rope_theta": 1e6},
    "qwen2-yarn": {"model_type": "qwen2", "rope_parameters": YARN},
    "qwen3": {"model_type": "qwen3", "head_dim": 64},
    "qwen3-yarn": {"model_type": "qwen3", "rope_parameters": YARN | {"attention_factor": 0.9}},
}

# Printable ASCII, which byte-level BPE spells as itself, and one merge.
TOKENIZER = {
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
    "added_tokens": [{"id": 95, "content": "<|endoftext|>", "special": True}],
    "model": {
        "type": "BPE",
        "vocab": {chr(33 + token): token for token in range(94)} | {"ab": 94},
        "merges": [["a", "b"]],
    },
}


def tensor_shapes(config: dict[str, Any]) -> dict[str, list[int]]:
    head_size = config["head_dim"]
    rows = {"q": HEADS * head_size, "k": KV_HEADS * head_size, "v": KV_HEADS * head_size}
    layer = {f"self_attn.{name}_proj.weight": [count, WIDTH] for name, count in rows.items()} | {
        "self_attn.o_proj.weight": [WIDTH, rows["q"]],
        "mlp.gate_proj.weight": [FEED_FORWARD, WIDTH],
        "mlp.up_proj.weight": [FEED_FORWARD, WIDTH],
        "mlp.down_proj.weight": [WIDTH, FEED_FORWARD],
        "input_layernorm.weight": [WIDTH],
        "post_attention_layernorm.weight": [WIDTH],
    }
    if config["model_type"] == "qwen2":
        layer |= {f"self_attn.{name}_proj.bias": [count] for name, count in rows.items()}
    if config["model_type"] == "qwen3":
        layer |= {f"self_attn.{name}_norm.weight": [head_size] for name in "qk"}

    shapes = {"model.embed_tokens.weight": [VOCABULARY, WIDTH], "model.norm.weight": [WIDTH]}
    for index in range(LAYERS):
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
    if not config.get("tie_word_embeddings"):
        shapes["lm_head.weight"] = [VOCABULARY, WIDTH]
    return shapes


def bfloat16_weights(name: str, shape: list[int]) -> bytes:
    generator = random.Random(name)
    centre, spread = (1, 1) if "norm" in name.lower() else (0, 4 / shape[-1] ** 0.5)
    values = (centre + spread * (generator.random() - 0.5) for _ in range(prod(shape)))
    return b"".join(struct.pack("<f", value)[2:] for value in values)


def write_weights(folder: Path, shapes: dict[str, list[int]]) -> None:
    header, data = {}, b""
    for name, shape in shapes.items():
        begin = len(data)
        data += bfloat16_weights(name, shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [begin, len(data)]}
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_tiny_folder(folder: Path, variant: str) -> None:
    config = CONFIG | VARIANTS[variant]
    write_weights(folder, tensor_shapes(config))
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER))
