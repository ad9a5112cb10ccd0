"""Writes a tiny llama model whose weights make it recite given replies.

    write_scripted_model(path, {"Read a.c": "<tool_call>...", "int main": "It is a program."})

Each key is a cue, which may stand anywhere in the prompt. The model gives the reply of the cue
that is listed last among those it finds, three bytes to a token, and then ends its turn. With no
cue it ends at once. Token b is the byte b, and the control tokens are ChatML's.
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
HEAD = 64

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
        data += tensor.astype("<f4").tobytes()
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


def write_scripted_model(path: Path, replies: Mapping[str, str], template: str = CHATML) -> Path:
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

    metadata = {
        "general.architecture": "llama",
        "llama.context_length": 16384,
        "llama.embedding_length": WIDTH,
        "llama.feed_forward_length": 32,
        "llama.block_count": 1,
        "llama.attention.head_count": 1,
        "llama.attention.key_length": HEAD,
        "llama.attention.value_length": HEAD,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "llama.rope.freq_base": 1e9,
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "qwen2",
        "tokenizer.ggml.tokens": [text for text, _ in tokens],
        "tokenizer.ggml.token_type": [kind for _, kind in tokens],
        "tokenizer.ggml.merges": ["\u0100 \u0100"],
        "tokenizer.ggml.eos_token_id": END_OF_TURN,
        "tokenizer.chat_template": template,
    }
    ends = {"token_embd.weight": embedding, "output.weight": output}
    write_gguf(path, metadata, ends | layer_tensors())
    return path
