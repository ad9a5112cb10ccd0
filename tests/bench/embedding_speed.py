#!/usr/bin/env python3
"""Compares an embedder's throughput and vectors with ONNX Runtime's, on the same threads.

    pip install onnxruntime
    curl -LO https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main/onnx/model.onnx
    tests/bench/embedding_speed.py build/ternd -t 2 --onnx model.onnx \\
        -m "$(build/ternd pull sentence-transformers/all-MiniLM-L6-v2:F16)"

The inputs are pieces of the manual, of 8 to 256 tokens, and both programs get them as ids. ternd
gets them unsorted, over HTTP from two clients. ONNX Runtime is called in this process, with the
inputs sorted by length so that there is little padding, and counts at its best batch size. Its
model must be a BERT with mean pooling. The programs take turns, and each one's best round counts.
"""

import argparse
import base64
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from programs import existing, positive
from responsiveness import Server, serve

SHORTEST, LONGEST = 8, 256
REQUEST_INPUTS = 32
PEER_BATCHES = (1, 4, 16, 32)

Inputs = list[list[int]]


def make_inputs(server: Server, count: int) -> Inputs:
    """Their lengths are uniform in the logarithm."""
    manual = (Path(__file__).resolve().parents[2] / "docs" / "scheduling.md").read_text()
    first, *text, last = server.call("/tokenize", {"content": manual, "add_special": True})[
        "tokens"
    ]
    generator = random.Random(1)
    inputs = []
    for _ in range(count):
        length = round(SHORTEST * (LONGEST / SHORTEST) ** generator.random()) - 2
        start = generator.randrange(len(text) - length)
        inputs.append([first, *text[start : start + length], last])
    return inputs


def embed_with_ternd(server: Server, inputs: Inputs) -> Any:
    def request(first: int) -> list[Any]:
        body = {"input": inputs[first : first + REQUEST_INPUTS], "encoding_format": "base64"}
        rows = server.call("/v1/embeddings", body)["data"]
        return [np.frombuffer(base64.b64decode(row["embedding"]), "<f4") for row in rows]

    with ThreadPoolExecutor(2) as clients:
        return np.vstack(list(clients.map(request, range(0, len(inputs), REQUEST_INPUTS))))


def embed_with_peer(session: Any, inputs: Inputs, batch: int) -> Any:
    order = sorted(range(len(inputs)), key=lambda index: len(inputs[index]))
    vectors = {}
    for first in range(0, len(order), batch):
        members = order[first : first + batch]
        ids = np.zeros((len(members), len(inputs[members[-1]])), np.int64)
        mask = np.zeros_like(ids)
        for row, index in enumerate(members):
            ids[row, : len(inputs[index])] = inputs[index]
            mask[row, : len(inputs[index])] = 1
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = session.run(None, feed)[0]
        for row, index in enumerate(members):
            total = states[row, : len(inputs[index])].sum(axis=0)
            vectors[index] = total / np.linalg.norm(total)
    return np.array([vectors[index] for index in range(len(inputs))])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("ternd", type=existing)
    parser.add_argument("-m", "--model", type=existing, required=True)
    parser.add_argument("--onnx", type=existing, required=True)
    parser.add_argument("-t", "--threads", type=positive, default=2)
    parser.add_argument("-n", "--inputs", type=positive, default=256)
    parser.add_argument("-r", "--rounds", type=positive, default=3)
    arguments = parser.parse_args()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    session = onnxruntime.InferenceSession(arguments.onnx, options, ["CPUExecutionProvider"])

    flags = ["-m", str(arguments.model), "-t", str(arguments.threads), "--device", "cpu"]
    with serve(str(arguments.ternd), flags) as server:
        inputs = make_inputs(server, arguments.inputs)
        runs: dict[str, Callable[[], Any]] = {"ternd": partial(embed_with_ternd, server, inputs)}
        for batch in PEER_BATCHES:
            runs[f"ONNX Runtime, batch {batch}"] = partial(embed_with_peer, session, inputs, batch)
        tokens = sum(map(len, inputs))
        speeds, vectors = dict.fromkeys(runs, 0.0), {}
        for _ in range(arguments.rounds):
            for name, run in runs.items():
                time.sleep(0.2)  # the last program's threads spin for a moment
                start = time.perf_counter()
                vectors[name] = run()
                speeds[name] = max(speeds[name], tokens / (time.perf_counter() - start))

    print(f"{len(inputs)} inputs, {tokens} tokens, ONNX Runtime {onnxruntime.__version__}")
    for name, speed in speeds.items():
        print(f"{name:<24} {speed:8.0f} tokens/s")
    ours = speeds.pop("ternd")
    best = max(speeds, key=lambda name: speeds[name])
    cosines = (vectors["ternd"].astype(float) * vectors[best]).sum(axis=1)
    print(
        f"ternd is {ours / speeds[best]:.2f} times as fast; the least cosine is {cosines.min():.6f}"
    )


if __name__ == "__main__":
    main()
