#!/usr/bin/env python3
"""Measures what the disk tier saves after a restart, and what it costs a start and a neighbour.

    tests/bench/disk_cache.py build/ternd -m MODEL.gguf --kv-cache-type turbo3 [more serve flags]

It starts servers of its own on loopback, with a cache folder of their own under --folder. Before
each restart it drops that folder's files from the page cache.
"""

import argparse
import hashlib
import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from responsiveness import PLAIN_STEPS, Server, event_times, gaps, serve

WORDS = ["the", "a", "of", "to", "and", "in", "file", "test", "server", "cache", "model", "page"]
QUESTION = "Thank you. Now say it in one sentence."


@dataclass(frozen=True)
class Turn:
    first_token_seconds: float
    text: str
    logprobs: list[Any]
    prompt_tokens: int
    cached_tokens: int


@dataclass(frozen=True)
class Subject:
    ternd: str
    flags: list[str]
    folder: Path

    def config(self) -> list[str]:
        path = self.folder / "ternd.yaml"
        tenants = [
            {"name": name, "keys": ["sha256:" + hashlib.sha256(name.encode()).hexdigest()]}
            for name in ("agent", "neighbour")
        ]
        path.write_text(json.dumps({"tenants": tenants}))
        return ["--config", str(path)]

    @contextmanager
    def start(self, size: str) -> Iterator[Server]:
        disk = ["--cache-dir", str(self.folder), "--cache-disk", size]
        plain = ["--spec-type", "none"]  # so that each of a stream's events is one step
        with serve(self.ternd, [*self.flags, *self.config(), *disk, *plain]) as server:
            yield replace(server, key="agent")

    def pages(self) -> list[Path]:
        return list(self.folder.glob("pages/*/" + "?" * 64))

    def drop_page_cache(self) -> None:
        for path in self.pages():
            with path.open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def take_turn(server: Server, texts: list[str], tokens: int = 16, **fields: Any) -> Turn:
    roles = ["user", "assistant"]
    body = {
        "messages": [{"role": roles[i % 2], "content": text} for i, text in enumerate(texts)],
        "max_tokens": tokens,
        "temperature": 0,
        "logprobs": True,
        "top_logprobs": 5,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    began, times, text, logprobs = time.monotonic(), [], "", []
    with server.open("/v1/chat/completions", body | fields) as reply:
        for event in (json.loads(line[6:]) for line in reply if line.startswith(b"data: {")):
            for choice in event["choices"]:
                if choice.get("logprobs") and choice["logprobs"]["content"]:
                    times.append(time.monotonic())
                    logprobs += choice["logprobs"]["content"]
                text += choice["delta"].get("content") or ""
    usage = event["usage"]
    cached = usage["prompt_tokens_details"]["cached_tokens"]
    return Turn(times[0] - began, text, logprobs, usage["prompt_tokens"], cached)


def describe(turn: Turn) -> str:
    tokens = f"{turn.cached_tokens} of {turn.prompt_tokens} tokens cached"
    return f"first token after {turn.first_token_seconds:.2f} s, {tokens}"


def turn_beside_stream(server: Server, texts: list[str], name: str) -> None:
    neighbour = replace(server, key="neighbour")
    letter = neighbour.call("/tokenize", {"content": "a"})["tokens"][-1]
    stream = {"prompt": [letter], "max_tokens": 10**6, "logit_bias": {letter: 100}, "stream": True}
    with neighbour.open("/v1/completions", stream) as reply, ThreadPoolExecutor() as pool:
        events = event_times(reply)
        alone = list(islice(events, PLAIN_STEPS))[PLAIN_STEPS // 2 :]
        beside = alone[-1:]
        turn = pool.submit(take_turn, server, texts, 1)
        while not turn.done():
            beside.append(next(events))
    print(f"{name}, beside a stream: {describe(turn.result())}")
    for when, times in [("before", alone), ("meanwhile", beside)]:
        print(f"  Its steps {when}, in ms:", *(f"{1000 * gap:.0f}" for gap in gaps(times)))


def measure_restart(subject: Subject, tokens: int) -> None:
    texts = [" ".join(random.Random(0).choices(WORDS, k=tokens)) + "\nWhat is this text about?"]
    with subject.start("100GB") as server:
        texts += [take_turn(server, texts).text, QUESTION]
    # Each restart must find the first turn alone, and not what another restart has added.
    stored = set(subject.pages())
    print(f"Stored: {len(stored)} pages, {sum(p.stat().st_size for p in stored) / 1e6:.0f} MB")

    subject.drop_page_cache()
    with subject.start("100GB") as server:
        warm = take_turn(server, texts)
        print(f"After a restart: {describe(warm)}")
    for path in set(subject.pages()) - stored:
        path.unlink()
    subject.drop_page_cache()
    with subject.start("100GB") as server:
        turn_beside_stream(server, texts, "From disk")
        # This one computes the same last tokens and reads nothing.
        turn_beside_stream(server, texts, "From the pool")
    with subject.start("0") as server:
        cold = take_turn(server, texts)
    print(f"Cold: {describe(cold)}")
    print(f"The tier is {cold.first_token_seconds / warm.first_token_seconds:.1f} times as soon")
    if warm.logprobs != cold.logprobs:
        sys.exit("The log-probabilities DIFFER")
    print(f"The log-probabilities of {len(cold.logprobs)} tokens are the same")


def seconds_to_start(subject: Subject, size: str) -> float:
    began = time.monotonic()
    with subject.start(size):
        return time.monotonic() - began


def measure_start(subject: Subject, gigabytes: int) -> None:
    """Adds sparse files beside a real conversation, which must still be found at once."""
    texts = [" ".join(random.Random(1).choices(WORDS, k=100))]
    size = f"{2 * gigabytes}GB"
    with subject.start(size) as server:
        take_turn(server, texts, 1)
    page = subject.pages()[0]
    count = gigabytes * 10**9 // page.stat().st_size
    for _ in range(count):
        with (page.parent / os.urandom(32).hex()).open("wb") as file:
            file.truncate(page.stat().st_size)
    print(f"Start with no tier: {seconds_to_start(subject, '0'):.2f} s")
    began = time.monotonic()
    with subject.start(size) as server:
        print(f"Start with {gigabytes} GB in {count} pages: {time.monotonic() - began:.2f} s")
        print(f"Its first request: {describe(take_turn(server, texts, 1))}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tokens", type=int, default=6000, help="in the conversation; 0 skips it")
    parser.add_argument("--stored-gb", type=int, default=100, help="at a start; 0 skips it")
    parser.add_argument("--folder", default=".", help="on the disk to measure (.)")
    parser.add_argument("ternd")
    parser.add_argument("flags", nargs=argparse.REMAINDER, help="for `ternd serve`")
    arguments = parser.parse_args()
    for measure, amount in [
        (measure_restart, arguments.tokens),
        (measure_start, arguments.stored_gb),
    ]:
        try:
            with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
                if amount > 0:
                    measure(Subject(arguments.ternd, arguments.flags, Path(folder)), amount)
        except OSError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
