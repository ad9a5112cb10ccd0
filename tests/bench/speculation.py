#!/usr/bin/env python3
"""Measures decoding with each drafter, as a multiple of the same build's plain decoding.

    tests/bench/speculation.py build/ternd TARGET.gguf DRAFT.gguf -t 2

It starts servers of its own on loopback, with no tuning flags. A plain one and a speculating one
take turns, since a shared machine's speed drifts, and a ratio is the median of the rounds' ratios.
Every case starts a new speculating server, so its first round is that engine's first request. Each
round has a cache scope of its own, so that it cannot draft from the round before. The texts must be
equal.

The wrong draft is DRAFT with its final norm negated: it costs the same, and guesses the token that
it thinks least likely. Making it takes the `gguf` package.
"""

import argparse
import shutil
import sys
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from statistics import median
from typing import Any

from responsiveness import Server, serve

WHOLE_REPLY_TOKENS = 512

FUNCTION = "Write a Python function that merges two sorted lists into one sorted list."
STORY = "Write a short story about a lighthouse keeper who finds a message in a bottle."
RENAME = '''\
```python
def summarize_orders(orders, tax_rate=0.2, minimum=0.0):
    """Group orders by customer and return the largest spenders first."""
    if tax_rate < 0:
        raise ValueError("tax_rate must not be negative")
    totals = {}
    skipped = 0
    for order in orders:
        customer = order.get("customer")
        if customer is None or order.get("cancelled"):
            skipped += 1
            continue
        amount = 0.0
        for item in order["items"]:
            price = item["price"] * item["quantity"]
            if item.get("discount"):
                price *= 1 - item["discount"]
            amount += price
        amount *= 1 + tax_rate
        if customer not in totals:
            totals[customer] = {"orders": 0, "amount": 0.0}
        totals[customer]["orders"] += 1
        totals[customer]["amount"] += amount
    result = []
    for customer, entry in totals.items():
        if entry["amount"] >= minimum:
            result.append((customer, entry["orders"], round(entry["amount"], 2)))
    result.sort(key=lambda row: row[2], reverse=True)
    if skipped:
        print(f"Skipped {skipped} orders")
    return result
```

Rewrite this function with the variable `totals` renamed to `summary`. Change nothing else.'''
# Neither prompt holds the reply's text. From SmolLM2-1.7B, the reply for "MyStack" differs from
# that for "Stack" in the name alone, and the one for "Pile" in ten more places.
STACK = (
    "Write a Python class named {} with the methods push, pop, peek, is_empty and size. Reply"
    " with the code alone."
)
PERSON = "Invent a customer of a bookshop, and describe that person in JSON."
PERSON_FIELDS = {
    "first_name": "string",
    "last_name": "string",
    "age": "integer",
    "email_address": "string",
    "city": "string",
    "country": "string",
    "occupation": "string",
    "favourite_genre": "string",
    "books_bought": "integer",
    "is_subscriber": "boolean",
}
PERSON_SCHEMA = {
    "type": "object",
    "properties": {name: {"type": kind} for name, kind in PERSON_FIELDS.items()},
    "required": list(PERSON_FIELDS),
    "additionalProperties": False,
}
# Short texts to continue, so that all eight are decoding within a few steps.
CROWD = [
    "def merge_sorted(",
    "The lighthouse keeper",
    "A hash table is",
    "Dear landlord,",
    "Three days in Rome",
    "#!/bin/bash",
    "Vaccines work by",
    "To make vegetable soup",
]


@dataclass(frozen=True)
class Case:
    prompts: list[str]  # sent at once
    draft: str | None  # "right", "wrong", or None for lookup alone
    # If set, the reply must hold this, and is not cut off at --tokens.
    expected: str = ""
    earlier: str = ""  # a prompt that is answered first, untimed, with nearly the same reply
    schema: dict[str, Any] | None = None


CASES = {
    "function": Case([FUNCTION], "right"),
    "story": Case([STORY], "right"),
    "rename": Case([RENAME], None, expected="in summary.items():"),
    "repeat": Case([STACK.format("MyStack")], None, "class MyStack", STACK.format("Stack")),
    "repeat-renamed": Case([STACK.format("Pile")], None, "class Pile", STACK.format("Stack")),
    "schema": Case([PERSON], None, "is_subscriber", schema=PERSON_SCHEMA),
    "story-lookup": Case([STORY], None),
    "wrong": Case([STORY], "wrong"),
    "busy": Case(CROWD, "right"),
    "busy-wrong": Case(CROWD, "wrong"),
}


@dataclass(frozen=True)
class Run:
    texts: list[str]
    speed: float  # tokens a second, once the prompts are done
    drafted: int
    accepted: int


def write_wrong_draft(draft: Path, path: Path) -> None:
    from gguf import GGUFReader

    shutil.copyfile(draft, path)
    tensors = GGUFReader(path, "r+").tensors
    norm = next(tensor for tensor in tensors if tensor.name == "output_norm.weight")
    norm.data[:] = -norm.data


def run(server: Server, case: Case, arguments: argparse.Namespace, speculates: bool) -> Run:
    fields: dict[str, Any] = {
        "max_tokens": WHOLE_REPLY_TOKENS if case.expected else arguments.tokens,
        "temperature": arguments.temperature,
        "seed": 1,
        "cache_salt": str(uuid.uuid4()),
    }
    if case.schema:
        fields["json_schema"] = case.schema

    def ask(prompt: str) -> tuple[str, Any]:
        if len(case.prompts) > 1:
            reply = server.call("/v1/completions", fields | {"prompt": prompt, "ignore_eos": True})
            return reply["choices"][0]["text"], reply["timings"]
        messages = [{"role": "user", "content": prompt}]
        reply = server.call("/v1/chat/completions", fields | {"messages": messages})
        return reply["choices"][0]["message"]["content"], reply["timings"]

    earlier = ask(case.earlier)[0] if case.earlier and speculates else ""
    with ThreadPoolExecutor(len(case.prompts)) as pool:
        texts, timings = zip(*pool.map(ask, case.prompts), strict=True)
    if case.expected not in texts[0]:
        sys.exit(f"the model did not do as it was asked:\n{texts[0]}")
    if earlier and not 0.85 < SequenceMatcher(None, earlier, texts[0], False).ratio() < 1:
        sys.exit(f"the reply is not the earlier one with a change:\n{earlier}\n{texts[0]}")
    return Run(
        texts=list(texts),
        speed=sum(timing["predicted_per_second"] for timing in timings),
        drafted=sum(timing["draft_n"] for timing in timings),
        accepted=sum(timing["draft_n_accepted"] for timing in timings),
    )


def compare(name: str, plain: Server, other: Server, arguments: argparse.Namespace) -> None:
    case = CASES[name]
    rounds = [
        (run(plain, case, arguments, False), run(other, case, arguments, True))
        for _ in range(arguments.rounds)
    ]
    if any(before.texts != after.texts for before, after in rounds):
        sys.exit(f"{name}: speculation changed the text")
    ratios = [after.speed / before.speed for before, after in rounds]
    print(
        f"{name:<13} plain {median(before.speed for before, _ in rounds):5.1f}/s"
        f"  speculating {median(after.speed for _, after in rounds):5.1f}/s"
        f"  ratio {median(ratios):.2f} ({', '.join(f'{ratio:.2f}' for ratio in ratios)})"
        f"  accepted {sum(after.accepted for _, after in rounds)}"
        f" of {sum(after.drafted for _, after in rounds)}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("ternd")
    parser.add_argument("target")
    parser.add_argument("draft", type=Path)
    parser.add_argument("-t", "--threads", default="2", help="(2)")
    parser.add_argument("-r", "--rounds", type=int, default=3, help="(3)")
    parser.add_argument("-n", "--tokens", type=int, default=160, help="the most in a reply (160)")
    parser.add_argument("--temperature", type=float, default=0, help="(0)")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), help="(all)")
    arguments = parser.parse_args()

    flags = ["-m", arguments.target, "-t", arguments.threads]
    with (
        tempfile.TemporaryDirectory() as folder,
        serve(arguments.ternd, [*flags, "--spec-type", "none"]) as plain,
    ):
        drafts = {"right": arguments.draft, "wrong": Path(folder, "wrong.gguf")}
        if any(CASES[name].draft == "wrong" for name in arguments.cases):
            write_wrong_draft(drafts["right"], drafts["wrong"])
        for name in arguments.cases:
            draft = CASES[name].draft
            draft_flags = ["-md", str(drafts[draft])] if draft else []
            with serve(arguments.ternd, flags + draft_flags) as other:
                compare(name, plain, other, arguments)


if __name__ == "__main__":
    main()
