"""Dense Gemma 3 and Gemma 4 in NumPy, with pictures: a whole text at once, in float64."""

import numpy as np
from qwen35 import Tensors, softmax, turn
from twin import Array, Model


def gelu(x: Array) -> Array:
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def attention(model: Model, index: int, n: Array, same_picture: Array) -> Array:
    layer, length = Tensors(model, f"blk.{index}."), len(n)
    is_gemma4 = model.architecture == "gemma4"
    pattern = model.key("attention.sliding_window_pattern")
    slides = pattern[index] if is_gemma4 else (index + 1) % pattern != 0
    size = len(layer["attn_q_norm"])
    names = ["attn_q", "attn_k", "attn_v" if "attn_v" in layer else "attn_k"]
    q, k, v = (layer.times(name, n).reshape(length, -1, size) for name in names)
    if is_gemma4:
        epsilon = model.key("attention.layer_norm_rms_epsilon")
        v = v / np.sqrt(np.mean(v * v, axis=-1, keepdims=True) + epsilon)

    sliding_base = model.key("rope.freq_base_swa") if is_gemma4 else 1e4
    base = sliding_base if slides else model.key("rope.freq_base")
    frequencies = base ** (-np.arange(0, size, 2) / size)
    if is_gemma4 and not slides:
        frequencies /= Tensors(model)["rope_freqs"]
    angles = np.arange(length)[:, None] * frequencies
    q, k = turn(layer.rms("attn_q_norm", q), angles), turn(layer.rms("attn_k_norm", k), angles)
    k, v = (np.repeat(each, q.shape[1] // each.shape[1], axis=1) for each in (k, v))

    distances = np.subtract.outer(np.arange(length), np.arange(length))
    sees = distances >= 0
    if not is_gemma4 or (slides and "inp_gate" not in layer):
        sees |= same_picture
    if slides:
        sees &= distances < model.key("attention.sliding_window")
    scores = np.einsum("thd,shd->hts", q, k) / (1 if is_gemma4 else np.sqrt(size))
    attended = np.einsum("hts,shd->thd", softmax(np.where(sees, scores, -np.inf)), v)
    return layer.times("attn_output", attended.reshape(length, -1))


def layer_inputs(model: Model, tokens: Array, x: Array) -> Array:
    """[layer, position, value]"""
    outer, size = Tensors(model), model.key("embedding_length_per_layer_input")
    projected = outer.times("per_layer_model_proj", x) / np.sqrt(x.shape[1])
    normed = outer.rms("per_layer_proj_norm", projected.reshape(len(x), -1, size))
    own = np.sqrt(size) * outer["per_layer_token_embd"][tokens].reshape(normed.shape)
    return ((normed + own) / np.sqrt(2)).swapaxes(0, 1)


def logits(model: Model, tokens: Array, pictures: Array, rows: Array) -> Array:
    """`pictures` numbers each position's picture from 1, and `rows` are those positions' inputs."""
    outer, is_picture = Tensors(model), pictures > 0
    x = np.sqrt(model.key("embedding_length")) * outer["token_embd"][tokens]
    x[is_picture] = rows
    same_picture = is_picture & (pictures[:, None] == pictures)
    inputs = None
    if "per_layer_token_embd" in outer:
        inputs = layer_inputs(model, np.where(is_picture, 0, tokens), x)
    for index in range(model.key("block_count")):
        layer = Tensors(model, f"blk.{index}.")
        mixed = attention(model, index, layer.rms("attn_norm", x), same_picture)
        x = x + layer.rms("post_attention_norm", mixed)
        n = layer.rms("ffn_norm", x)
        hidden = gelu(layer.times("ffn_gate", n)) * layer.times("ffn_up", n)
        x = x + layer.rms("post_ffw_norm", layer.times("ffn_down", hidden))
        if inputs is not None:
            gated = gelu(layer.times("inp_gate", x)) * inputs[index]
            x = x + layer.rms("post_norm", layer.times("proj", gated))
        if "layer_output_scale" in layer:
            x = x * layer["layer_output_scale"]
    scores = outer.times("token_embd", outer.rms("output_norm", x))
    cap = model.keys.get(f"{model.architecture}.final_logit_softcapping")
    return cap * np.tanh(scores / cap) if cap else scores
