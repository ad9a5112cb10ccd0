#!/usr/bin/env python3
"""Times a team's mixed load on ternd, and with the same client on a peer's llama-server.

    tests/bench/team.py build/ternd PATH/TO/ik_llama.cpp/build/bin OURS.gguf[=THEIRS.gguf] -t 2

Eight clients share a system prompt. Each sends its next turn as soon as it has its last reply. A
turn adds 200 to 400 tokens to the client's conversation, and is answered with 50 to 200.

Both servers get the same tokens. Every reply is held to one letter, so that its length and its
tokens are known, and so speculation is off.
"""

import argparse
import json
import os
import random
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median, quantiles

from programs import Failed, existing, model_pair, positive
from responsiveness import Server, gaps, serve, start_server
from time_peer import HUGE_PAGES
from workload import STREAMS, read_header

SYSTEM_TOKENS = 512
PROMPT_TOKENS = (200, 400)
REPLY_TOKENS = (50, 200)
BURST_TOKENS = 8


@dataclass(frozen=True)
class Turn:
    first_token: float  # seconds after the request
    gaps: list[float]


class Team:
    def __init__(self, server: Server, model: Path) -> None:
        self.server = server
        self.vocabulary = len(read_header(model)[0]["tokenizer.ggml.tokens"])
        self.letter = server.call("/tokenize", {"content": "a"})["tokens"][-1]

    def text(self, source: random.Random, tokens: int) -> list[int]:
        """From the middle of the vocabulary, since its ends hold the special tokens."""
        return source.choices(range(self.vocabulary // 4, self.vocabulary // 2), k=tokens)

    def ask(self, prompt: list[int], tokens: int) -> Turn:
        request = {
            "prompt": prompt,
            "max_tokens": tokens,
            "temperature": 0,
            "logit_bias": {self.letter: 100},
            "cache_prompt": True,
            "stream": True,
        }
        times = [time.monotonic()]
        with self.server.open("/v1/completions", request) as reply:
            for line in reply:
                now = time.monotonic()
                if line.startswith(b"data: {"):
                    for choice in json.loads(line.removeprefix(b"data: "))["choices"]:
                        times += [now] * choice["text"].count("a")
        if len(times) - 1 != tokens:
            raise Failed(f"a reply had {len(times) - 1} letters for {tokens} tokens")
        first, *others = gaps(times)
        return Turn(first, others)

    def converse(self, client: int, turns: int) -> list[Turn]:
        source = random.Random(client)
        history = self.text(random.Random("system"), SYSTEM_TOKENS)
        done = []
        for _ in range(turns):
            history += self.text(source, source.randint(*PROMPT_TOKENS))
            tokens = source.randint(*REPLY_TOKENS)
            done.append(self.ask(history, tokens))
            history += [self.letter] * tokens
        return done

    def work(self, turns: int) -> list[float]:
        """The columns of the table."""
        self.ask(self.text(random.Random("warm"), 64), 8)
        start = time.monotonic()
        with ThreadPoolExecutor(STREAMS) as pool:
            talks = list(pool.map(lambda client: self.converse(client, turns), range(STREAMS)))
        done = [turn for talk in talks for turn in talk]
        figures = [len(done) * 60 / (time.monotonic() - start)]
        for seconds in [t.first_token for t in done], [gap for t in done for gap in t.gaps]:
            figures += [median(seconds), quantiles(seconds, n=20, method="inclusive")[-1]]
        return figures

    def burst(self, source: random.Random) -> float:
        """When the last of eight short prompts is answered, over the time of all their tokens."""
        together = self.ask(self.text(source, STREAMS * BURST_TOKENS), 1).first_token
        prompts = [self.text(source, BURST_TOKENS) for _ in range(STREAMS)]
        with ThreadPoolExecutor(STREAMS) as pool:
            turns = pool.map(lambda prompt: self.ask(prompt, 32), prompts)
            return max(turn.first_token for turn in turns) / together


@contextmanager
def serve_peer(folder: Path, model: Path, flags: str) -> Iterator[Server]:
    command = [str(folder / "llama-server"), "-m", str(model), *flags.split()]
    # It leaves a log file where it runs.
    with (
        tempfile.TemporaryDirectory() as scratch,
        start_server(command, {**os.environ, **HUGE_PAGES}, scratch) as server,
    ):
        yield server


def print_row(name: str, figures: list[float]) -> None:
    print(f"| {name} |", " | ".join(f"{figure:.3g}" for figure in figures), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("ternd", type=existing)
    add("peer", type=existing, help="holds llama-server")
    add("model", type=model_pair, metavar="OURS[=THEIRS]")
    add("-t", "--threads", type=positive, required=True)
    add("--turns", type=positive, default=3, help="of each client (3)")
    add("-r", "--rounds", type=positive, default=3, help="(3)")
    add("--peer-flags", default="-rtr -fa on", help="as --peer-flags='%(default)s'")
    arguments = parser.parse_args()

    ours, theirs = arguments.model
    context = SYSTEM_TOKENS + arguments.turns * (PROMPT_TOKENS[1] + REPLY_TOKENS[1]) + 64
    common = f"-t {arguments.threads} -np {STREAMS}"
    flags = ["-m", str(ours), *f"{common} -c {context} --device cpu --spec-type none".split()]
    peer_flags = f"{common} -c {STREAMS * context} {arguments.peer_flags}"
    print("| | Turns a minute | First token: median | 95th | Gap: median | 95th |")
    print("|---|--:|--:|--:|--:|--:|")
    bursts = []
    for number in range(arguments.rounds):
        with serve(str(arguments.ternd), flags) as server:
            team = Team(server, ours)
            print_row("ternd", team.work(arguments.turns))
            bursts += [team.burst(random.Random(f"burst {number} {i}")) for i in range(3)]
        with serve_peer(arguments.peer, theirs, peer_flags) as server:
            print_row("Peer", Team(server, ours).work(arguments.turns))
    print(
        f"\nTimes are in seconds. When ternd got eight prompts of {BURST_TOKENS} tokens together, "
        f"the last first token took {median(bursts):.2f} ({min(bursts):.2f}-{max(bursts):.2f}) "
        "times as long as one prompt of all their tokens."
    )


if __name__ == "__main__":
    main()
