"""What versus.py asks of both engines, and how much work that is."""

import math
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

STREAMS = 8
PREFILL, ONE_STREAM, EIGHT_STREAMS = "Prefill", "One stream", "Eight streams"

Speeds = dict[str, float]  # tokens a second, by test


@dataclass(frozen=True)
class Job:
    model: Path
    peer_model: Path
    threads: int
    prompt: int
    tokens: int  # that each stream generates
    is_deep: bool = False  # then one stream follows the prompt, and there are not eight

    @property
    def tests(self) -> list[str]:
        return [PREFILL, ONE_STREAM] if self.is_deep else [PREFILL, ONE_STREAM, EIGHT_STREAMS]


@dataclass(frozen=True)
class Work:
    """For one token, in the weights alone."""

    decode_bytes: float
    decode_products: float
    prompt_products: float


NUMBERS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}  # by GGUF's type
STRING, ARRAY, UINT32, UINT64 = 8, 9, 4, 10

# Of the last layer, ternd computes for a prompt only what is stored for later tokens.
SKIPPED = ("ffn_", "attn_output", "ssm_out")


def read(file: BinaryIO, kind: int) -> Any:
    if kind == STRING:
        return file.read(read(file, UINT64)).decode(errors="replace")
    if kind == ARRAY:
        element = read(file, UINT32)
        return [read(file, element) for _ in range(read(file, UINT64))]
    layout = struct.Struct("<" + NUMBERS[kind])
    return layout.unpack(file.read(layout.size))[0]


def read_header(path: Path) -> tuple[dict[str, Any], dict[str, tuple[int, int]]]:
    """The metadata, and each matrix's weights and bytes. Offsets give the bytes of any type."""
    with path.open("rb") as file:
        file.seek(8)
        tensor_count, key_count = read(file, UINT64), read(file, UINT64)
        metadata = {read(file, STRING): read(file, read(file, UINT32)) for _ in range(key_count)}
        tensors = []
        for _ in range(tensor_count):
            name = read(file, STRING)
            sizes = [read(file, UINT64) for _ in range(read(file, UINT32))]
            read(file, UINT32)
            tensors.append((read(file, UINT64), name, sizes))
        tensors.sort()
        ends = [offset for offset, _, _ in tensors[1:]] + [path.stat().st_size - file.tell()]
    return metadata, {
        name: (math.prod(sizes), end - offset)
        for (offset, name, sizes), end in zip(tensors, ends, strict=True)
        if len(sizes) > 1
    }


def work_of(path: Path, skips_last_layer: bool) -> Work:
    metadata, matrices = read_header(path)

    def setting(name: str, default: int) -> int:
        return int(metadata.get(f"{metadata['general.architecture']}.{name}", default))

    used = setting("expert_used_count", 1) / max(1, setting("expert_count", 1))
    layers = setting("block_count", 0) - setting("nextn_predict_layers", 0)
    head_weights, head_bytes = matrices.get("output.weight", matrices["token_embd.weight"])
    decode_bytes, decode_products, prompt_products = float(head_bytes), float(head_weights), 0.0
    for name, (weights, size) in matrices.items():
        prefix, layer, *rest = name.split(".")
        if prefix != "blk" or int(layer) >= layers:
            continue
        share = used if rest[0].endswith("_exps") else 1
        decode_bytes += share * size
        decode_products += share * weights
        if not (skips_last_layer and int(layer) == layers - 1 and rest[0].startswith(SKIPPED)):
            prompt_products += share * weights
    return Work(decode_bytes, decode_products, prompt_products)
