"""Times a ternd server by a client's clock."""

import json
import random
import string
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from programs import Failed
from responsiveness import Server, serve
from workload import EIGHT_STREAMS, ONE_STREAM, PREFILL, STREAMS, Job, Speeds, read_header

WARM_UP_PROMPT = 256
STAGGER_TOKENS = 4  # streams do not all begin and end in the same step


def rate(times: Sequence[float]) -> float:
    if len(times) < 2 or times[0] == times[-1]:
        raise Failed("the replies were too short to time; raise --tokens")
    return (len(times) - 1) / (times[-1] - times[0])


class Client:
    """Replies are held to tokens of one character, so that each one is seen as it arrives."""

    def __init__(self, server: Server, job: Job) -> None:
        self.server = server
        self.vocabulary = len(read_header(job.model)[0]["tokenizer.ggml.tokens"])
        self.random = random.Random(0)
        self.letters = [
            server.call("/tokenize", {"content": letter})["tokens"][-1]
            for letter in string.ascii_letters
        ]

    def token_times(self, prompt: list[int], tokens: int, letters: list[int]) -> list[float]:
        request = {
            "prompt": prompt,
            "max_tokens": tokens,
            "temperature": 0,
            "logit_bias": dict.fromkeys(letters, 100),
            "frequency_penalty": 2 if len(letters) > 1 else 0,  # so that the experts vary
            "cache_prompt": False,
            "stream": True,
        }
        times: list[float] = []
        with self.server.open("/v1/completions", request) as reply:
            for line in reply:
                now = time.monotonic()
                if line.startswith(b"data: {"):
                    for choice in json.loads(line.removeprefix(b"data: "))["choices"]:
                        times += [now] * len(choice["text"].replace(" ", ""))
        if len(times) != tokens:
            raise Failed(f"a reply had {len(times)} letters for {tokens} tokens")
        return times

    def after_prompt(self, length: int, tokens: int) -> tuple[float, list[float]]:
        """The speed of the prompt, from the request to its first token, and the reply's times."""
        prompt = self.random.choices(range(self.vocabulary), k=length)
        sent = time.monotonic()
        times = self.token_times(prompt, tokens, self.letters)
        return length / (times[0] - sent), times

    def streams(self, tokens: int) -> float:
        """While all are running. They repeat one token, as the peer's tool makes its streams do."""
        same = self.letters[:1]
        with ThreadPoolExecutor(STREAMS) as pool:
            replies = list(
                pool.map(
                    lambda _: self.token_times(same, tokens + STAGGER_TOKENS, same), range(STREAMS)
                )
            )
        begin, end = max(times[0] for times in replies), min(times[-1] for times in replies)
        return sum(rate([t for t in times if begin <= t <= end]) for times in replies)

    def time(self, job: Job) -> Speeds:
        if job.is_deep:
            prefill, times = self.after_prompt(job.prompt, job.tokens + 1)
            return {PREFILL: prefill, ONE_STREAM: rate(times)}
        return {
            PREFILL: self.after_prompt(job.prompt, 1)[0],
            ONE_STREAM: rate(self.after_prompt(1, job.tokens + 1)[1]),
            EIGHT_STREAMS: self.streams(job.tokens),
        }


@contextmanager
def warm_server(ternd: Path, job: Job, cache_type: str) -> Iterator[Client]:
    flags = f"-t {job.threads} -np {STREAMS} -c {job.prompt + job.tokens + 256} --device cpu"
    flags += f" --spec-type none --kv-cache-type {cache_type}"
    with serve(str(ternd), ["-m", str(job.model), *flags.split()]) as server:
        client = Client(server, job)
        client.time(replace(job, prompt=min(job.prompt, WARM_UP_PROMPT), tokens=min(job.tokens, 8)))
        yield client
