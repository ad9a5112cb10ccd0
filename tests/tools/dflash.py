"""DFlash, DFlash2 and DSpark in NumPy: one block at a time, in float64, with no cache."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from qwen35 import Tensors, feed_forward, sigmoid, silu, softmax
from twin import Array, Model

OLD_NAMES = {
    "fc": "fc",
    "hidden_norm": "enc.output_norm",
    "markov_head_a": "markov_w1",
    "markov_head_b": "markov_w2",
    "confidence_head": "conf_proj",
    "log_snr_fc1": "log_snr_fc1",
    "log_snr_fc2": "log_snr_fc2",
}

Guess = tuple[int, float, float]  # a token, its probability, and its score's lead over the next


def modernise(old: Model) -> Model:
    """The same drafter under the architecture "dflash"."""
    keys = {f"dflash.{key.replace('dspark.', '')}": value for key, value in old.keys.items()}
    keys["dflash.target_layers"] = [layer + 1 for layer in keys["dflash.target_layers"]]
    keys["tokenizer.ggml.mask_token_id"] = keys["dflash.mask_token_id"]
    weights = {}
    for name, values in old.weights.items():
        parts = name.split(".")
        weights[f"{OLD_NAMES[parts[1]]}.{parts[2]}" if parts[0] == "dspark" else name] = values
    return Model("dflash", keys, weights)


def best_of(tokens: Array, scores: Array) -> Guess:
    second, first = np.argsort(scores)[-2:]
    return int(tokens[first]), float(softmax(scores)[first]), scores[first] - scores[second]


@dataclass
class Drafter:
    model: Model
    target: Tensors  # whose embedding and head it may borrow
    mistake: str  # one way in which an implementation might be wrong, or ""

    def __post_init__(self) -> None:
        self.own = Tensors(self.model)

    def key(self, name: str, default: Any = None) -> Any:
        return self.model.keys.get(f"dflash.{name}", default)

    def table(self, name: str) -> Array:
        owner = self.own if name in self.own else self.target
        return owner[name if name in owner else "token_embd"]

    def rope(self, heads: Array, positions: Array) -> Array:
        half, base = heads.shape[-1] // 2, self.key("rope.freq_base")
        frequencies, size = base ** (-np.arange(half) / half), 1.0
        if factor := self.key("rope.scaling.factor"):
            trained = self.key("rope.scaling.original_context_length")
            low, high = half * np.log(trained / (2 * np.pi * np.array([32, 1]))) / np.log(base)
            low, high = max(np.floor(low), 0), np.ceil(high)
            stretched = np.clip((np.arange(half) - low) / (high - low), 0, 1)
            frequencies = frequencies * (1 - stretched + stretched / factor)
            size = 1 + 0.1 * np.log(factor)
        x, y = np.split(heads, 2, axis=-1)
        turned = (x + 1j * y) * size * np.exp(1j * positions[:, None, None] * frequencies)
        return np.concatenate([turned.real, turned.imag], axis=-1)

    def attention(self, index: int, n: Array, context: Array, positions: Array) -> Array:
        layer, size = Tensors(self.model, f"blk.{index}."), self.key("attention.key_length")
        if self.mistake == "normed-context":
            context = layer.rms("attn_norm", context)
        both = np.vstack([context, n])
        q = layer.times("attn_q", n).reshape(len(n), -1, size)
        k, v = (layer.times(f"attn_{x}", both).reshape(len(both), -1, size) for x in "kv")
        q = self.rope(layer.rms("attn_q_norm", q), positions[len(context) :])
        k = self.rope(layer.rms("attn_k_norm", k), positions)
        k, v = (np.repeat(each, q.shape[1] // each.shape[1], axis=1) for each in (k, v))

        distances = np.arange(len(context), len(both))[:, None] - np.arange(len(both))
        seen = np.ones_like(distances, dtype=bool)
        if self.key("attention.causal") or self.mistake == "causal-block":
            seen &= distances >= 0
        slides = self.key("attention.sliding_window_pattern")
        if slides and slides[index] and self.mistake != "no-window":
            seen &= distances < self.key("attention.sliding_window")
        scores = np.einsum("thd,shd->hts", q, k) / np.sqrt(size)
        attended = np.einsum("hts,shd->thd", softmax(np.where(seen, scores, -np.inf)), v)
        return layer.times("attn_output", attended.reshape(len(n), -1))

    def convolve(self, layer: Tensors, name: str, side: int, n: Array, y: Array) -> Array:
        if f"{name}_conv_proj" not in layer:
            return y
        side = 1 - side if self.mistake == "swapped-convolutions" else side
        taps, group = self.key("conv_kernel_size"), self.key("conv_group_size")
        offsets = layer.times(f"{name}_conv_proj", n).reshape(len(n), 2, taps, -1)[:, side]
        base = layer.plain(f"{name}_conv_base").reshape(2, taps, -1)[side]
        weights = base + np.repeat(offsets, group, axis=-1)
        earlier = [np.pad(y, ((tap, 0), (0, 0)))[: len(y)] for tap in range(taps)]
        return np.einsum("rtc,trc->rc", weights, np.array(earlier))

    def embed(self, anchor: int, rows: int) -> Array:
        mask = self.model.keys["tokenizer.ggml.mask_token_id"]
        x = self.table("token_embd")[[anchor] + [mask] * (rows - 1)]
        if not self.key("log_snr_conditioning"):
            return x
        angles = np.array([1000] + [0] * (rows - 1))[:, None] * 1e4 ** (-np.arange(64) / 64)
        hidden = self.own.times("log_snr_fc1", np.hstack([np.sin(angles), np.cos(angles)]))
        hidden = silu(hidden + self.own.plain("log_snr_fc1.bias"))
        return x + self.own.times("log_snr_fc2", hidden) + self.own.plain("log_snr_fc2.bias")

    def guess(self, streams: list[Array], anchor: int, positions: Array) -> list[Guess]:
        """`streams` enter the target's layers. `positions` go on to the end of the block."""
        shift = int(self.mistake == "taps-after-layers")
        taps = np.hstack([streams[layer + shift] for layer in self.key("target_layers")])
        context = self.own.rms("enc.output_norm", self.own.times("fc", taps))
        x = self.embed(anchor, len(positions) - len(context))
        for index in range(self.key("block_count")):
            layer = Tensors(self.model, f"blk.{index}.")
            n = layer.rms("attn_norm", x)
            y = self.attention(index, self.convolve(layer, "attn", 0, n, n), context, positions)
            x = x + self.convolve(layer, "attn", 1, n, y)
            n = layer.rms("ffn_norm", x)
            y = feed_forward(layer, self.convolve(layer, "ffn", 0, n, n))
            x = x + self.convolve(layer, "ffn", 1, n, y)

        first = 0 if "markov_w1" in self.own and self.key("sample_from_anchor", True) else 1
        guesses: list[Guess] = []
        for h in self.own.rms("output_norm", x)[first:]:
            follows = guesses and self.mistake != "always-after-the-anchor"
            guesses.append(self.read_out(h, guesses[-1][0] if follows else anchor))
        return guesses

    def read_out(self, h: Array, previous: int) -> Guess:
        logits = self.table("output") @ h
        tokens = self.model.weights.get("d2t", np.arange(len(logits)))
        if "selector_hidden" in self.own:
            top = np.argsort(-logits)[: self.key("selector_top_k")]
            weights = self.own["selector_predecessor"][previous] * (self.own["selector_hidden"] @ h)
            bonus = self.own["selector_successor"][tokens[top]] @ weights
            return best_of(tokens[top], logits[top] + bonus)
        if "markov_w1" not in self.own:
            return best_of(tokens, logits)
        m = self.own["markov_w1"][previous]
        token, _, lead = best_of(tokens, logits + self.own["markov_w2"] @ m)
        confidence = self.own["conf_proj"] @ np.hstack([h, m]) + self.own.plain("conf_proj.bias")
        return token, sigmoid(confidence).item(), lead
