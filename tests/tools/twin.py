"""Writes a model's twin: the same function, unrotated and in F32, so that llama.cpp can run it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Q1_0, Q2_0, PQ2_0, PTQ1_0 = 41, 42, 142, 143
# Weights and bytes in a block, for the types that the gguf package cannot decode.
BONSAI_BLOCKS = {Q1_0: (128, 18), Q2_0: (64, 18), PQ2_0: (128, 34), PTQ1_0: (128, 28)}
ROTATION = "prism.hadamard."
# Each gives the twin of an implementation that is wrong in that one way.
MISTAKES = ["no-head-permutation", "signs-after-transform", "grouped-key-heads"]


def base_3_digits(packed: Array, count: int) -> Array:
    """The first digit of every byte, then the second of every byte, and so on."""
    return np.hstack([packed.astype(int) * 3**n % 256 * 3 // 256 for n in range(count)])


def decode_bonsai(blocks: Array, kind: int) -> Array:
    if kind == PTQ1_0:
        first, second, last, scale = np.hsplit(blocks, [16, 24, 26])
        digits = [base_3_digits(first, 5), base_3_digits(second, 5), base_3_digits(last, 4)]
        units = np.hstack(digits) - 1
    else:
        scale, codes = np.hsplit(blocks, [2])
        bits = np.unpackbits(codes, axis=1, bitorder="little").astype(np.int8)
        units = 2 * bits - 1 if kind == Q1_0 else bits[:, 0::2] + 2 * bits[:, 1::2] - 1
    return (units * scale.copy().view("<f2").astype(np.float32)).astype(np.float32)


def decode(stored: Array, kind: int, count: int) -> Array:
    """The `count` weights in `stored`, which may end in padding."""
    if kind == Q2_0 and len(stored) < count // 64 * 18:
        kind = PQ2_0
    if kind in BONSAI_BLOCKS:
        weights, size = BONSAI_BLOCKS[kind]
        return decode_bonsai(stored[: count // weights * size].reshape(-1, size), kind)
    known = gguf.GGMLQuantizationType(kind)
    weights, size = gguf.GGML_QUANT_SIZES[known]
    return gguf.quants.dequantize(np.array(stored[: count // weights * size]), known)


class Reader(gguf.GGUFReader):
    """Decodes every tensor into `weights`, where the package would refuse an unknown type."""

    def _build_tensors(self, start_offs: int, fields: list[gguf.ReaderField]) -> None:
        starts = [int(start_offs + field.parts[-1][0]) for field in fields]
        self.weights: dict[str, Array] = {}
        for field, start, end in zip(fields, starts, [*starts[1:], None], strict=True):
            shape, (kind,) = field.parts[3][::-1].tolist(), field.parts[4].tolist()
            values = decode(self.data[start:end], kind, int(np.prod(shape)))
            self.weights[field.name] = values.reshape(shape)


@dataclass
class Model:
    architecture: str
    keys: dict[str, Any]
    weights: dict[str, Array]

    def key(self, name: str) -> Any:
        return self.keys[f"{self.architecture}.{name}"]

    def tile_value_heads(self, values: Array, axis: int) -> Array:
        """Along `axis`, moves key head k's r-th value head from place k*R + r to r*Nk + k."""
        key_heads, value_heads = self.key("ssm.group_count"), self.key("ssm.time_step_rank")
        places = np.arange(values.shape[axis]).reshape(key_heads, value_heads // key_heads, -1)
        return values.take(places.transpose(1, 0, 2).ravel(), axis)


def hadamard(rows: Array, block: int) -> Array:
    index = np.arange(block)
    matrix = (-1.0) ** np.bitwise_count(index[:, None] & index) / np.sqrt(block)
    return (rows.reshape(-1, block) @ matrix).reshape(rows.shape)


def unrotate(model: Model, mistake: str | None) -> None:
    names = [key for key in model.keys if key.startswith(ROTATION)]
    contract = {key.removeprefix(ROTATION): model.keys.pop(key) for key in names}
    widths = contract.get("sign_widths", [])
    vectors = np.split(np.array(contract.get("sign_values", [])), np.cumsum(widths, dtype=int))
    signs_by_width = {len(vector): vector for vector in vectors}
    is_permuted = contract.get("gdn_v_grouped") and mistake != "no-head-permutation"
    for name in contract.get("weight_names", []) + contract.get("inverse_weight_names", []):
        rows = model.weights[name]
        signs = signs_by_width[rows.shape[-1]] if contract["sign_mode"] == "explicit" else 1
        if mistake == "signs-after-transform":
            rows = hadamard(signs * rows, contract["block_size"])
        else:
            rows = signs * hadamard(rows, contract["block_size"])
        if is_permuted and name.endswith(".ssm_out.weight"):
            rows = model.tile_value_heads(rows, axis=1)
        model.weights[name] = rows


def group_key_heads(model: Model) -> None:
    """Moves value head h to a place where llama.cpp pairs it with key head h div R."""
    for name, values in model.weights.items():
        role = name.removesuffix(".weight").split(".", 2)[-1]
        if role in ("attn_qkv", "ssm_conv1d"):
            value_rows = values[-model.key("ssm.inner_size") :]
            value_rows[:] = model.tile_value_heads(value_rows, axis=0)
        elif role in ("attn_gate", "ssm_alpha", "ssm_beta", "ssm_a", "ssm_dt.bias", "ssm_out"):
            values[:] = model.tile_value_heads(values, axis=1 if role == "ssm_out" else 0)


def partial_rope_as_factors(model: Model) -> None:
    """llama.cpp's llama rotates whole heads, so huge factors stop the twin's other pairs."""
    head = model.key("embedding_length") // model.key("attention.head_count")
    rotated = model.keys.pop("llama.rope.dimension_count")
    pairs = np.arange(head // 2)
    factors = model.key("rope.freq_base") ** (2 * pairs / rotated - 2 * pairs / head)
    model.weights["rope_freqs.weight"] = np.where(pairs < rotated // 2, factors, 1e30)


def recurrent_layers_as_interval(model: Model) -> None:
    """Not every llama.cpp reads the flags."""
    flags = model.keys.pop(f"{model.architecture}.attention.recurrent_layers")
    interval = flags.index(False) + 1
    if flags != [(layer + 1) % interval != 0 for layer in range(len(flags))]:
        raise ValueError(f"no interval gives the recurrent layers {flags}")
    model.keys[f"{model.architecture}.full_attention_interval"] = interval


def read_model(reader: Reader) -> Model:
    fields = reader.fields.items()
    keys = {key: field.contents() for key, field in fields if not key.startswith("GGUF.")}
    return Model(keys.pop("general.architecture"), keys, dict(reader.weights))


def write_twin(source: Path, twin: Path, mistake: str | None = None) -> None:
    reader = Reader(source)
    model = read_model(reader)
    keys = model.keys
    unrotate(model, mistake)
    if mistake == "grouped-key-heads":
        group_key_heads(model)
    if "llama.rope.dimension_count" in keys:
        partial_rope_as_factors(model)
    if f"{model.architecture}.attention.recurrent_layers" in keys:
        recurrent_layers_as_interval(model)

    writer = gguf.GGUFWriter(twin, model.architecture)
    for key, value in keys.items():
        writer.add_key_value(key, value, *reader.fields[key].types)
    for name, values in model.weights.items():
        writer.add_tensor(name, np.ascontiguousarray(values, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
