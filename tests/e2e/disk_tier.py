"""What a test can see of the disk tier, and requests whose replies show any wrong bit."""

import json
import random
from pathlib import Path
from typing import Any

from commands import succeed
from harness import Server, wait_until
from picture_files import chat_part, pattern, saved
from tenants import bearer


def disk_flags(folder: Path, size: object = "64MiB") -> tuple[object, ...]:
    return "--cache-dir", folder, "--cache-disk", size, "-t", 1


def prompt_of(seed: int, tokens: int = 400) -> list[int]:
    """A longer prompt of the same seed starts with the shorter."""
    return random.Random(seed).choices(range(10, 250), k=tokens)


def ask(server: Server, prompt: list[int], tenant: str = "", **fields: Any) -> tuple[int, Any]:
    """Gives the cached tokens, and the reply's tokens with their log-probabilities."""
    body = {"prompt": prompt, "max_tokens": 4, "temperature": 0, "logprobs": 2, "ignore_eos": True}
    headers = bearer(tenant) if tenant else None
    status, reply = server.request("POST", "/v1/completions", body | fields, headers)
    assert status == 200, reply
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"], reply["choices"][0]["logprobs"]


def ask_of_picture(server: Server, seed: int, turn: int) -> tuple[int, Any]:
    """As `ask`, for a conversation that begins with the picture of that seed."""
    question = {"type": "text", "text": "What does it show? " * 10}
    messages = [{"role": "user", "content": [chat_part(saved(pattern(320, 256, seed))), question]}]
    messages += [
        {"role": "assistant", "content": "Dots."},
        {"role": "user", "content": [question]},
    ] * turn
    fields = {"max_tokens": 4, "temperature": 0, "logprobs": True, "ignore_eos": True}
    reply = server.post("/v1/chat/completions", messages=messages, **fields)
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"], reply["choices"][0]["logprobs"]


def page_files(folder: Path) -> list[Path]:
    return list(folder.glob("pages/*/" + "?" * 64))


def wait_for_pages(folder: Path, count: int) -> None:
    wait_until(lambda: len(page_files(folder)) >= count, f"{count} pages on disk")


def bytes_on_disk(folder: Path) -> int:
    """What `du` counts, or the files' lengths if those are more."""
    statuses = [path.stat() for path in [folder / "pages", *folder.glob("pages/**/*")]]
    return sum(max(status.st_blocks * 512, status.st_size) for status in statuses)


def stored_pages(folder: Path, *flags: object) -> dict[tuple[str, str], int]:
    """By tenant and model, as `ternd cache` reports them."""
    report = json.loads(succeed("cache", "--cache-dir", folder, "--json", *flags))
    return {(entry["tenant"], entry["model"]): entry["pages"] for entry in report["entries"]}
