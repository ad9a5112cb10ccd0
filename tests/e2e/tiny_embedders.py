"""Writes tiny Hugging Face folders of embedders and rankers, the same on every machine."""

import json
from pathlib import Path
from typing import Any

from tiny_folder import (
    CONFIG,
    FEED_FORWARD,
    LAYERS,
    VOCABULARY,
    WIDTH,
    tensor_shapes,
    write_weights,
)

# A folder's name is its model's, which is all that marks Qwen3-Reranker.
EMBEDDERS = ["roberta-first-token", "Qwen3-Embedding-tiny"]
RANKERS = ["xlm-roberta-ranker", "Qwen3-Reranker-tiny", "Qwen3-Reranker-tiny-seq-cls"]

QUERY = "Is it so, yes or no?"
TEXTS = ["No.", "Hello, world!", "It is, as the text says: yes.\nThe rest is noise, 1 2 3."]

POSITIONS = 130
PIECES = [*map(chr, range(33, 123)), "Ġ", "Ċ", "ye", "yes", "no"]


def tokenizer(specials: list[str], post_processor: dict[str, Any]) -> dict[str, Any]:
    """Byte-level BPE, with the special tokens first."""
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    return {
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True},
        "post_processor": post_processor,
        "added_tokens": [
            {"id": index, "content": text, "special": "think" not in text} | flags
            for index, text in enumerate(specials)
        ],
        "model": {
            "type": "BPE",
            "vocab": {text: index for index, text in enumerate(specials + PIECES)},
            "merges": [["y", "e"], ["ye", "s"], ["n", "o"]],
        },
    }


def pooling_files(mode: str) -> dict[str, Any]:
    parts = [("Transformer", ""), ("Pooling", "1_Pooling"), ("Normalize", "2_Normalize")]
    modes = {f"pooling_mode_{each}": each == mode for each in ("mean_tokens", mode)}
    return {
        "modules.json": [
            {"type": f"sentence_transformers.models.{kind}", "path": path} for kind, path in parts
        ],
        "1_Pooling/config.json": modes,
    }


def encoder_shapes() -> dict[str, list[int]]:
    weights = {"embeddings.LayerNorm": [WIDTH]}
    for index in range(LAYERS):
        layer = {f"attention.self.{name}": [WIDTH, WIDTH] for name in ("query", "key", "value")} | {
            "attention.output.dense": [WIDTH, WIDTH],
            "attention.output.LayerNorm": [WIDTH],
            "intermediate.dense": [FEED_FORWARD, WIDTH],
            "output.dense": [WIDTH, FEED_FORWARD],
            "output.LayerNorm": [WIDTH],
        }
        weights |= {f"encoder.layer.{index}.{name}": shape for name, shape in layer.items()}
    tables = {"word": VOCABULARY, "position": POSITIONS, "token_type": 1}
    return with_biases(weights) | {
        f"embeddings.{name}_embeddings.weight": [rows, WIDTH] for name, rows in tables.items()
    }


def with_biases(weights: dict[str, list[int]]) -> dict[str, list[int]]:
    biases = {f"{name}.bias": shape[:1] for name, shape in weights.items()}
    return biases | {f"{name}.weight": shape for name, shape in weights.items()}


def roberta(ranks: bool) -> tuple[dict[str, list[int]], dict[str, Any]]:
    sizes = ("hidden_size", "intermediate_size", "num_attention_heads", "num_hidden_layers")
    config: dict[str, Any] = {key: CONFIG[key] for key in (*sizes, "vocab_size")} | {
        "model_type": "roberta",
        "max_position_embeddings": POSITIONS,
        "type_vocab_size": 1,
        "pad_token_id": 1,
        "layer_norm_eps": 1e-5,
    }
    ends = {"type": "RobertaProcessing", "cls": ["<s>", 0], "sep": ["</s>", 2]}
    ends_and_flags = ends | {"trim_offsets": True, "add_prefix_space": False}
    files = {
        "config.json": config,
        "tokenizer.json": tokenizer(["<s>", "<pad>", "</s>", "<unk>"], ends_and_flags),
    }
    trunk = encoder_shapes() | with_biases({"pooler.dense": [WIDTH, WIDTH]})
    if not ranks:
        return trunk, files | pooling_files("cls_token")
    config["model_type"] = "xlm-roberta"
    config["architectures"] = ["XLMRobertaForSequenceClassification"]
    config["id2label"] = {"0": "LABEL_0"}
    head = with_biases({"classifier.dense": [WIDTH, WIDTH], "classifier.out_proj": [1, WIDTH]})
    return {f"roberta.{name}": shape for name, shape in trunk.items()} | head, files


def qwen3(name: str) -> tuple[dict[str, list[int]], dict[str, Any]]:
    config = CONFIG | {"model_type": "qwen3", "tie_word_embeddings": True, "pad_token_id": 0}
    config["max_position_embeddings"] = 512
    specials = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<think>", "</think>"]
    bytes_only = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    files = {
        "config.json": config,
        "tokenizer.json": tokenizer(specials, bytes_only),
        "tokenizer_config.json": {"eos_token": "<|im_end|>"},
    }
    shapes = tensor_shapes(config)
    if name.endswith("seq-cls"):
        config["architectures"] = ["Qwen3ForSequenceClassification"]
        config["id2label"] = {"0": "LABEL_0"}
        shapes["score.weight"] = [1, WIDTH]
    if name in RANKERS:
        return shapes, files
    trunk = {tensor.removeprefix("model."): shape for tensor, shape in shapes.items()}
    return trunk, files | pooling_files("lasttoken")


def write_tiny_embedder(parent: Path, name: str) -> Path:
    """Gives the new folder."""
    shapes, files = qwen3(name) if name.startswith("Qwen3") else roberta(name in RANKERS)
    folder = parent / name
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(json.dumps(content))
    write_weights(folder, shapes)
    return folder
