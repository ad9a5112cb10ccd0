"""The Qwen3.5 family's forward pass in NumPy: a whole text at once, in float64, with no cache."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from twin import Array, Model


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def silu(x: Array) -> Array:
    return x * sigmoid(x)


def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


@dataclass
class Tensors:
    """Those of an unrotated model whose names share a prefix. Inputs are [position, ...]."""

    model: Model
    prefix: str = ""
    positions: Array | None = None  # [position, axis], if there are pictures

    def __contains__(self, name: str) -> bool:
        return f"{self.prefix}{name}.weight" in self.model.weights

    def __getitem__(self, name: str) -> Array:
        return self.plain(f"{name}.weight")

    def plain(self, name: str) -> Array:
        return self.model.weights[self.prefix + name].astype(np.float64)

    def key(self, name: str) -> Any:
        return self.model.key(name)

    def times(self, name: str, x: Array) -> Array:
        return x @ self[name].T

    def rms(self, name: str, x: Array) -> Array:
        epsilon = self.key("attention.layer_norm_rms_epsilon")
        return self[name] * x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + epsilon)


def rope(layer: Tensors, heads: Array) -> Array:
    half = layer.key("rope.dimension_count") // 2
    frequencies = layer.key("rope.freq_base") ** (-np.arange(half) / half)
    positions = np.arange(len(heads))[:, None]
    if layer.positions is not None:
        sections = layer.key("rope.dimension_sections")
        axes = [pair % 3 if pair < 3 * sections[pair % 3] else 0 for pair in range(half)]
        positions = layer.positions[:, axes]
    return turn(heads, positions * frequencies)


def turn(heads: Array, angles: Array) -> Array:
    """Turns pairs (i, i + half) by angles[position, i]."""
    half = angles.shape[1]
    angles = angles[:, None]
    x, y, rest = np.split(heads, [half, 2 * half], axis=-1)
    cos, sin = np.cos(angles), np.sin(angles)
    return np.concatenate([x * cos - y * sin, x * sin + y * cos, rest], axis=-1)


def attention(layer: Tensors, n: Array) -> Array:
    size, length = layer.key("attention.key_length"), len(n)
    q, gate = np.split(layer.times("attn_q", n).reshape(length, -1, 2 * size), 2, axis=-1)
    k, v = (layer.times(name, n).reshape(length, -1, size) for name in ("attn_k", "attn_v"))
    q, k = rope(layer, layer.rms("attn_q_norm", q)), rope(layer, layer.rms("attn_k_norm", k))
    k, v = (np.repeat(each, q.shape[1] // each.shape[1], axis=1) for each in (k, v))
    scores = np.einsum("thd,shd->hts", q, k) / np.sqrt(size)
    weights = softmax(np.where(np.tri(length, dtype=bool), scores, -np.inf))
    attended = np.einsum("hts,shd->thd", weights, v) * sigmoid(gate)
    return layer.times("attn_output", attended.reshape(length, -1))


def delta_net(layer: Tensors, n: Array) -> Array:
    size, length = layer.key("ssm.state_size"), len(n)
    key_heads, heads = layer.key("ssm.group_count"), layer.key("ssm.time_step_rank")
    taps = layer["ssm_conv1d"].T
    padded = np.pad(layer.times("attn_qkv", n), ((len(taps) - 1, 0), (0, 0)))
    mixed = silu(np.sum([tap * padded[i : i + length] for i, tap in enumerate(taps)], axis=0))
    q, k, v = np.split(mixed.reshape(length, -1, size), [key_heads, 2 * key_heads], axis=1)
    epsilon = layer.key("attention.layer_norm_rms_epsilon")
    q, k = (x / np.sqrt(np.sum(x * x, axis=-1, keepdims=True) + epsilon) for x in (q, k))
    q, k = (x[:, np.arange(heads) % key_heads] for x in (q, k))
    beta = sigmoid(layer.times("ssm_beta", n))
    step = np.logaddexp(0, layer.times("ssm_alpha", n) + layer.plain("ssm_dt.bias"))
    decay = np.exp(layer.plain("ssm_a") * step)

    state, outputs = np.zeros((heads, size, size)), np.zeros_like(v)
    for t in range(length):
        state *= decay[t, :, None, None]
        delta = beta[t, :, None] * (v[t] - np.einsum("hij,hi->hj", state, k[t]))
        state += np.einsum("hi,hj->hij", k[t], delta)
        outputs[t] = np.einsum("hij,hi->hj", state, q[t]) / np.sqrt(size)
    gated = layer.rms("ssm_norm", outputs).reshape(length, -1) * silu(layer.times("attn_gate", n))
    return layer.times("ssm_out", gated)


def feed_forward(layer: Tensors, n: Array, suffix: str = "") -> Array:
    hidden = silu(layer.times(f"ffn_gate{suffix}", n)) * layer.times(f"ffn_up{suffix}", n)
    return layer.times(f"ffn_down{suffix}", hidden)


def mixture(layer: Tensors, n: Array) -> Array:
    scores = softmax(layer.times("ffn_gate_inp", n))
    least = np.sort(scores)[:, -layer.key("expert_used_count"), None]
    scores = np.where(scores >= least, scores, 0)
    gate, up = (np.einsum("xfe,te->txf", layer[f"ffn_{name}_exps"], n) for name in ("gate", "up"))
    outputs = np.einsum("xef,txf->txe", layer["ffn_down_exps"], silu(gate) * up)
    routed = np.einsum("tx,txe->te", scores / scores.sum(axis=-1, keepdims=True), outputs)
    shared_gate = sigmoid(layer.times("ffn_gate_inp_shexp", n))[:, None]
    return routed + shared_gate * feed_forward(layer, n, "_shexp")


def block(model: Model, index: int, x: Array, positions: Array | None = None) -> Array:
    layer = Tensors(model, f"blk.{index}.", positions)
    mixer = delta_net if "attn_qkv" in layer else attention
    x = x + mixer(layer, layer.rms("attn_norm", x))
    n = layer.rms("post_attention_norm", x)
    return x + (mixture(layer, n) if "ffn_gate_inp" in layer else feed_forward(layer, n))


def trunk_layers(model: Model) -> int:
    return int(model.key("block_count") - model.key("nextn_predict_layers"))


def trunk(model: Model, tokens: list[int]) -> Array:
    """The residual stream after the last layer."""
    x = Tensors(model)["token_embd"][tokens]
    for index in range(trunk_layers(model)):
        x = block(model, index, x)
    return x
