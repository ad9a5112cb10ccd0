"""The four projectors in NumPy: a whole picture at once, in float64, with patches line by line."""

import math
from collections.abc import Callable

import numpy as np
from PIL import Image
from qwen35 import Tensors, softmax
from twin import Array, Model

FILTERS = {
    "qwen3vl_merger": Image.Resampling.BICUBIC,
    "idefics3": Image.Resampling.LANCZOS,
    "gemma3": Image.Resampling.BILINEAR,
    "gemma4v": Image.Resampling.BICUBIC,
}


def pattern(width: int, height: int) -> Image.Image:
    """As `pattern_bitmap` in tests/support/tiny_projector.h."""
    y, x = np.indices((height, width))
    colours = [3 * x + y, x * y // 16 + 5 * y, (x // 11 + y // 7) % 2 * 255]
    return Image.fromarray(np.dstack(colours).astype(np.uint8))


def gelu(x: Array) -> Array:
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def exact_gelu(x: Array) -> Array:
    return x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))


def rotate_halves(x: Array, angles: Array) -> Array:
    first, second = np.split(x, 2, axis=-1)
    turned = (first + 1j * second) * np.exp(1j * angles[:, None, :])
    return np.concatenate([turned.real, turned.imag], axis=-1)


class Tower:
    """With `like_llama_cpp`, it has the faults of b9222 that no choice of picture avoids."""

    def __init__(self, model: Model, picture: Image.Image, like_llama_cpp: bool = False) -> None:
        self.model, self.like_llama_cpp = model, like_llama_cpp
        self.kind = model.keys.get("clip.projector_type") or self.key("projector_type")
        self.tensors = Tensors(model)
        side = self.key("patch_size")
        self.lines, self.columns = picture.height // side, picture.width // side
        self.y, self.x = np.indices((self.lines, self.columns)).reshape(2, -1)
        pixels = (np.asarray(picture) / 255 - self.key("image_mean")) / self.key("image_std")
        squares = pixels.reshape(self.lines, side, self.columns, side, 3)
        self.patches = squares.transpose(0, 2, 4, 1, 3).reshape(len(self.x), -1)

    def key(self, name: str) -> int:
        return self.model.key(f"vision.{name}")

    def optional(self, name: str, fallback: float) -> Array | float:
        return self.model.weights.get(name, fallback)

    def linear(self, name: str, x: Array) -> Array:
        def clamp(side: str, values: Array) -> Array:
            lowest = self.optional(f"{name}.{side}_min", -np.inf)
            return np.clip(values, lowest, self.optional(f"{name}.{side}_max", np.inf))

        matrix = self.tensors[name].reshape(-1, x.shape[-1])
        return clamp("output", clamp("input", x) @ matrix.T + self.optional(f"{name}.bias", 0))

    def rms(self, x: Array, name: str = "") -> Array:
        epsilon = self.key("attention.layer_norm_epsilon")
        scale = self.tensors[name] if name else 1
        return scale * x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + epsilon)

    def layer_norm(self, x: Array, name: str) -> Array:
        centred = x - x.mean(axis=-1, keepdims=True)
        return self.rms(centred, name) + self.tensors.plain(f"{name}.bias")

    def heads(self, rows: Array) -> Array:
        return rows.reshape(len(rows), self.key("attention.head_count"), -1)

    def attend(self, queries: Array, keys: Array, values: Array) -> Array:
        weights = softmax(queries.transpose(1, 0, 2) @ keys.transpose(1, 2, 0))
        return np.hstack(list(weights @ values.transpose(1, 0, 2)))

    def groups(self, rows: Array, side: int) -> Array:
        """[token][patch][value]"""
        squares = rows.reshape(self.lines // side, side, self.columns // side, side, -1)
        return squares.transpose(0, 2, 1, 3, 4).reshape(-1, side * side, rows.shape[-1])

    def siglip(self, x: Array, rotate: Callable[[Array], Array] = lambda heads: heads) -> Array:
        for index in range(self.key("block_count")):
            block = f"v.blk.{index}."
            normed = self.layer_norm(x, block + "ln1")
            if block + "attn_qkv" in self.tensors:
                parts = np.hsplit(self.linear(block + "attn_qkv", normed), 3)
            else:
                parts = [self.linear(f"{block}attn_{part}", normed) for part in "qkv"]
            queries, keys, values = map(self.heads, parts)
            attended = self.attend(
                rotate(queries) / math.sqrt(keys.shape[-1]), rotate(keys), values
            )
            x = x + self.linear(block + "attn_out", attended)
            hidden = gelu(self.linear(block + "ffn_up", self.layer_norm(x, block + "ln2")))
            x = x + self.linear(block + "ffn_down", hidden)
        return self.layer_norm(x, "v.post_ln")

    def qwen(self) -> Array:
        table = self.tensors["v.position_embd"]
        side = math.isqrt(len(table))

        def shares(count: int) -> Array:
            return np.maximum(
                0, 1 - abs(np.linspace(0, side - 1, count)[:, None] - np.arange(side))
            )

        def rotate(heads: Array) -> Array:
            pairs = heads.shape[-1] // 4
            rates = 10000 ** (-np.arange(pairs) / pairs)
            return rotate_halves(
                heads, np.hstack([np.outer(self.y, rates), np.outer(self.x, rates)])
            )

        x = self.linear("v.patch_embd", self.patches)
        x += self.patches @ self.tensors.plain("v.patch_embd.weight.1").reshape(x.shape[1], -1).T
        x += np.kron(shares(self.lines), shares(self.columns)) @ table
        joined = self.groups(self.siglip(x, rotate), 2).reshape(len(x) // 4, -1)
        activation = gelu if self.like_llama_cpp else exact_gelu
        return self.linear("mm.2", activation(self.linear("mm.0", joined)))

    def fixed_size(self) -> Array:
        x = self.siglip(self.linear("v.patch_embd", self.patches) + self.tensors["v.position_embd"])
        if self.kind == "idefics3":
            return self.linear("mm.model.fc", self.groups(x, 4).reshape(len(x) // 16, -1))
        pooled = self.rms(self.groups(x, 4).mean(axis=1), "mm.soft_emb_norm")
        return pooled @ self.tensors["mm.input_projection"]

    def gemma_layer(self, block: str, x: Array) -> Array:
        def rotate(heads: Array) -> Array:
            pairs = heads.shape[-1] // 4
            rates = 100 ** (-np.arange(pairs) / pairs)
            halves = zip(np.split(heads, 2, axis=-1), (self.x, self.y), strict=True)
            return np.dstack([rotate_halves(half, np.outer(at, rates)) for half, at in halves])

        normed = self.rms(x, block + "ln1")
        q, k, v = (self.heads(self.linear(f"{block}attn_{part}", normed)) for part in "qkv")
        q, k = self.rms(q, block + "attn_q_norm"), self.rms(k, block + "attn_k_norm")
        attended = self.linear(block + "attn_out", self.attend(rotate(q), rotate(k), self.rms(v)))
        x = x + self.rms(attended, block + "attn_post_norm")
        normed = self.rms(x, block + "ln2")
        gates = gelu(self.linear(block + "ffn_gate", normed))
        output = self.linear(block + "ffn_down", gates * self.linear(block + "ffn_up", normed))
        return x + self.rms(output, block + "ffn_post_norm")

    def gemma4(self) -> Array:
        by_x, by_y = self.tensors["v.position_embd"]
        x = self.linear("v.patch_embd", 2 * self.patches - 1) + by_x[self.x] + by_y[self.y]
        for index in range(self.key("block_count")):
            x = self.gemma_layer(f"v.blk.{index}.", x)
        pooled = self.groups(x, 3).mean(axis=1) * math.sqrt(x.shape[1])
        pooled = (pooled - self.optional("v.std_bias", 0)) * self.optional("v.std_scale", 1)
        if self.like_llama_cpp:
            return self.rms(self.linear("mm.input_projection", pooled))
        return self.linear("mm.input_projection", self.rms(pooled))

    def rows(self) -> Array:
        if self.kind == "qwen3vl_merger":
            return self.qwen()
        return self.gemma4() if self.kind == "gemma4v" else self.fixed_size()
