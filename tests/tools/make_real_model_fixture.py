#!/usr/bin/env python3
"""Remakes tests/fixtures/parity/smollm2_135m.json. Needs torch and transformers.

    tests/tools/make_real_model_fixture.py [FOLDER]

It records the model's greedy replies in F32, and the likeliest tokens at each of their positions.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

FIXTURE = Path(__file__).resolve().parents[1] / "fixtures" / "parity" / "smollm2_135m.json"
REPLY_TOKENS = 32
LIKELIEST = 4

LEDGER = " ".join(f"On day {day} the mill sold {day * 37 % 90} sacks." for day in range(1, 25))
QUESTIONS = [
    "Why is the sky blue?",
    "Write a Python function that reverses a string.",
    "Le café coûte 3,50 € à Zürich. Is that expensive? 🙂",
    f"{LEDGER}\n\nDescribe this record briefly.",
]


def record(model: Any, tokenizer: Any, question: str) -> dict[str, Any]:
    messages = [{"role": "user", "content": question}]
    inputs = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_dict=True, return_tensors="pt"
    )
    prompt = inputs["input_ids"][0].tolist()
    tokens = model.generate(**inputs, max_new_tokens=REPLY_TOKENS, do_sample=False)
    top = model(tokens).logits[0, len(prompt) - 1 : -1].log_softmax(-1).topk(LIKELIEST)
    return {
        "messages": messages,
        "prompt": prompt,
        "reply": tokens[0, len(prompt) :].tolist(),
        "likeliest": [
            [
                [token, tokenizer.decode(token), round(logprob, 4)]
                for token, logprob in zip(row, logprobs, strict=True)
            ]
            for row, logprobs in zip(top.indices.tolist(), top.values.tolist(), strict=True)
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    folder = parser.parse_args().folder
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        records = [record(model, tokenizer, question) for question in QUESTIONS]
    lines = ",\n".join(json.dumps(entry, separators=(",", ":")) for entry in records)
    FIXTURE.write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main()
