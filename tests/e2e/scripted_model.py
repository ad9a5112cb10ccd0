"""Writes a tiny model whose weights make it recite given replies.

    write_scripted_model(path, {"Read a.c": "<tool_call>...", "int main": "It is a program."})

Each key is a cue, which may stand anywhere in the prompt. The model gives the reply of the cue
that is listed last among those it finds, three bytes to a token, and then ends its turn. With no
cue it ends at once. Token b is the byte b, and the control tokens are ChatML's.

It is a llama, or with `is_hybrid` a qwen35, whose recurrent layer has state but changes no reply.
"""

import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

# A token's embedding. A piece of a reply has its number as two one-hot digits, from which the
# output head gives the next piece. A cue has a rank, by which the one attention head finds it, and
# a flag, which that head copies and from which the output head gives the reply's first piece.
BASE = 32
CONSTANT, RANK, IS_LAST, CUE_FLAGS, WIDTH = 64, 65, 66, 67, 128
LARGE = 100  # the constant outweighs the rest, so the norms scale every token alike
HEAD, DELTA_HEAD = 64, 128

NORMAL, CONTROL, USER_DEFINED = 1, 3, 4
END_OF_TURN = 257


def byte_spellings() -> list[str]:
    hidden = [byte for byte in range(256) if byte <= 0x20 or 0x7F <= byte <= 0xA0 or byte == 0xAD]
    return [chr(0x100 + hidden.index(byte) if byte in hidden else byte) for byte in range(256)]


def pieces(reply: str) -> list[bytes]:
    """None has only one byte, lest the tokenizer take it for that byte in a prompt."""
    data = reply.encode()
    starts = range(0, len(data) - 1, 3)
    return [data[a:b] for a, b in zip(starts, [*starts[1:], len(data)], strict=True)]


def typed(value: Any) -> tuple[int, bytes]:
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value.encode())) + value.encode()
    if isinstance(value, list):
        items = [typed(item) for item in value]
        return 9, struct.pack("<IQ", items[0][0], len(items)) + b"".join(data for _, data in items)
    return (
        (6, struct.pack("<f", value)) if isinstance(value, float) else (5, struct.pack("<i", value))
    )


def write_gguf(path: Path, metadata: dict[str, Any], tensors: dict[str, np.ndarray]) -> None:
    head, data = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata)), b""
    for key, value in metadata.items():
        kind, encoded = typed(value)
        head += typed(key)[1] + struct.pack("<I", kind) + encoded
    for name, tensor in tensors.items():
        layout = f"<I{tensor.ndim}QIQ"
        head += typed(name)[1] + struct.pack(layout, tensor.ndim, *tensor.shape[::-1], 0, len(data))
        data += tensor.astype("<f4").tobytes() + bytes(-4 * tensor.size % 32)
    path.write_bytes(head + bytes(-len(head) % 32) + data)


def layer_tensors() -> dict[str, np.ndarray]:
    query, key, value = (np.zeros((HEAD, WIDTH)) for _ in range(3))
    query[-1, CONSTANT] = HEAD**0.5 / LARGE  # the last dimension turns too slowly to matter
    key[-1, RANK] = 200
    value[: WIDTH - CUE_FLAGS, CUE_FLAGS:] = np.eye(WIDTH - CUE_FLAGS)
    norm = np.full(WIDTH, LARGE / WIDTH**0.5)
    layer = {"attn_norm": norm, "attn_q": query, "attn_k": key, "attn_v": value}
    layer |= {"attn_output": value.T, "ffn_norm": norm, "ffn_down": np.zeros((WIDTH, 32))}
    layer |= {"ffn_gate": np.zeros((32, WIDTH)), "ffn_up": np.zeros((32, WIDTH))}
    tensors = {f"blk.0.{name}.weight": tensor for name, tensor in layer.items()}
    return tensors | {"output_norm.weight": norm}


def hybrid_tensors() -> dict[str, np.ndarray]:
    """The llama's layer, in Qwen3.5's form, and then a recurrent layer that adds nothing."""
    tensors = layer_tensors()
    # Heads are normalised, so a key needs a constant for its rank to be small beside.
    tensors["blk.0.attn_k.weight"][[-2, -1], [CONSTANT, RANK]] = 1 / LARGE, 0.1
    for name in ("q", "k"):
        tensors[f"blk.0.attn_{name}_norm.weight"] = np.full(HEAD, 16)
    query = tensors["blk.0.attn_q.weight"]
    tensors["blk.0.attn_q.weight"] = np.vstack([query, 0 * query])  # the gate is then a half
    tensors["blk.0.attn_output.weight"] = 2 * tensors["blk.0.attn_output.weight"]
    tensors["blk.0.post_attention_norm.weight"] = tensors.pop("blk.0.ffn_norm.weight")

    for name in ("attn_norm", "post_attention_norm", "ffn_gate", "ffn_up", "ffn_down"):
        tensors[f"blk.1.{name}.weight"] = tensors[f"blk.0.{name}.weight"]
    shapes = {"attn_qkv.weight": (3 * DELTA_HEAD, WIDTH), "ssm_conv1d.weight": (3 * DELTA_HEAD, 4)}
    shapes |= {"attn_gate.weight": (DELTA_HEAD, WIDTH), "ssm_out.weight": (WIDTH, DELTA_HEAD)}
    shapes |= {"ssm_alpha.weight": (1, WIDTH), "ssm_beta.weight": (1, WIDTH)}
    vectors = {
        "ssm_a": -np.ones(1),
        "ssm_dt.bias": np.ones(1),
        "ssm_norm.weight": np.ones(DELTA_HEAD),
    }
    recurrent = vectors | {name: np.zeros(shape) for name, shape in shapes.items()}
    return tensors | {f"blk.1.{name}": tensor for name, tensor in recurrent.items()}


def model_keys(is_hybrid: bool) -> dict[str, Any]:
    keys = {
        "context_length": 16384,
        "embedding_length": WIDTH,
        "feed_forward_length": 32,
        "block_count": 1,
        "attention.head_count": 1,
        "attention.key_length": HEAD,
        "attention.value_length": HEAD,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.freq_base": 1e9,
    }
    hybrid_keys = {
        "context_length": 262144,
        "block_count": 2,
        "attention.recurrent_layers": [0, 1],
        "rope.dimension_count": HEAD // 2,
        "ssm.conv_kernel": 4,
        "ssm.state_size": DELTA_HEAD,
        "ssm.inner_size": DELTA_HEAD,
        "ssm.group_count": 1,
        "ssm.time_step_rank": 1,
    }
    return keys | hybrid_keys if is_hybrid else keys


def write_scripted_model(
    path: Path, replies: Mapping[str, str], template: str = CHATML, is_hybrid: bool = False
) -> Path:
    spellings = byte_spellings()
    tokens = [(text, NORMAL) for text in spellings]
    tokens += [("<|im_start|>", CONTROL), ("<|im_end|>", CONTROL), ("\u0100\u0100", NORMAL)]
    size = len(tokens) + sum(1 + len(pieces(reply)) for reply in replies.values())
    assert size - len(tokens) <= BASE * BASE and len(replies) <= WIDTH - CUE_FLAGS
    embedding, output = np.zeros((size, WIDTH)), np.zeros((size, WIDTH))
    embedding[:, CONSTANT] = LARGE
    output[END_OF_TURN, [CONSTANT, IS_LAST]] = 50 / LARGE, 200

    for index, (cue, reply) in enumerate(replies.items()):
        embedding[len(tokens), [RANK, CUE_FLAGS + index]] = (index + 1) / 10, 1
        tokens.append((cue, USER_DEFINED))
        causes, weight = [CUE_FLAGS + index], 150
        for piece in pieces(reply):
            token = len(tokens)
            tokens.append(("".join(spellings[byte] for byte in piece), NORMAL))
            output[token, causes] = weight
            causes, weight = [token % BASE, BASE + token // BASE % BASE], 100
            embedding[token, causes] = 1
        embedding[len(tokens) - 1, IS_LAST] = 1

    architecture = "qwen35" if is_hybrid else "llama"
    keys = {"general.architecture": architecture}
    keys |= {f"{architecture}.{key}": value for key, value in model_keys(is_hybrid).items()}
    metadata = keys | {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "qwen2",
        "tokenizer.ggml.tokens": [text for text, _ in tokens],
        "tokenizer.ggml.token_type": [kind for _, kind in tokens],
        "tokenizer.ggml.merges": ["\u0100 \u0100"],
        "tokenizer.ggml.eos_token_id": END_OF_TURN,
        "tokenizer.chat_template": template,
    }
    ends = {"token_embd.weight": embedding, "output.weight": output}
    write_gguf(path, metadata, ends | (hybrid_tensors() if is_hybrid else layer_tensors()))
    return path
