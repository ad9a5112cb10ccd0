"""The soak's clients: the requests that they draw from, and the ways in which they behave."""

import asyncio
import contextlib
import hashlib
import json
import random
import socket
import struct
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

CONTEXT = 1536
STREAM_END = b"data: [DONE]\n\n"
INTENDED_REFUSALS = {(503, "queue_full"), (429, "rate_limit_exceeded")}
SCHEMA = {"type": "array", "items": {"type": "integer"}, "maxItems": 4}


@dataclass(frozen=True)
class Request:
    """Its number decides all of it. Requests share prefixes, so that the cache has work."""

    number: int
    is_long: bool = False

    @property
    def path(self) -> str:
        return "/v1/chat/completions" if self.number % 2 else "/v1/completions"

    def fields(self) -> dict[str, Any]:
        draw = random.Random(self.number)
        prefix = random.Random(-(self.number % 5)).choices("abcdefgh ", k=draw.randrange(8, 300))
        text = "".join(prefix) + str(self.number)
        fields: dict[str, Any] = {"seed": self.number, "temperature": draw.choice([0, 1])}
        if self.number % 2:
            fields["messages"] = [{"role": "user", "content": text}]
        else:
            fields |= {"prompt": text, "logprobs": 5 if self.is_long else draw.choice([None, 1])}
        if self.is_long:  # more tokens than the engine lets a reader fall behind
            return fields | {"max_tokens": CONTEXT, "ignore_eos": True}
        if draw.random() < 0.1:
            fields["response_format"] = {"type": "json_schema", "json_schema": {"schema": SCHEMA}}
        return fields | {"max_tokens": draw.choice([1, 8, 24, 160]), "n": draw.choice([1, 1, 2])}


def digest(replies: Iterable[dict[str, Any]]) -> str:
    """The same for a whole reply as for its stream's events."""
    choices: dict[int, list[Any]] = defaultdict(lambda: ["", [], None])
    for reply in replies:
        for part in reply["choices"]:
            choice = choices[part["index"]]
            message = part.get("message") or part.get("delta") or {}
            choice[0] += part.get("text") or message.get("content") or ""
            choice[1] += (part.get("logprobs") or {}).get("token_logprobs", [])
            choice[2] = part["finish_reason"]
    return hashlib.sha256(json.dumps(choices, sort_keys=True).encode()).hexdigest()


@dataclass
class Findings:
    counts: Counter[str] = field(default_factory=Counter)
    answers: dict[Request, set[str]] = field(default_factory=lambda: defaultdict(set))
    faults: list[str] = field(default_factory=list)


async def read_reply(reader: asyncio.StreamReader) -> tuple[int, bytes]:
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    status = int(head.split()[1])
    if b"content-length:" in head:
        return status, await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
    chunks = []
    while size := int(await reader.readline(), 16):
        chunks.append((await reader.readexactly(size + 2))[:-2])
    await reader.readline()
    return status, b"".join(chunks)


def is_intended_refusal(status: int, body: bytes) -> bool:
    return status != 200 and (status, json.loads(body)["error"]["code"]) in INTENDED_REFUSALS


Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass
class Client:
    port: int
    key: str
    draw: random.Random
    findings: Findings
    longest_pause: float  # in seconds
    models: Sequence[str] = ("any",)  # which all have the same weights

    async def converse(self) -> None:
        async with self._connection() as (reader, writer):
            for _ in range(self.draw.randint(1, 3)):
                request = self._any_request()
                writer.write(self._bytes(request))
                await self._take_answer(reader, request)

    async def disconnect(self) -> None:
        async with self._connection() as (reader, writer):
            writer.write(self._bytes(self._any_request()))
            with contextlib.suppress(TimeoutError):
                patience = self.draw.random() ** 4 * self.longest_pause
                await asyncio.wait_for(reader.readexactly(self.draw.randint(1, 1500)), patience)
            if self.draw.random() < 0.5:  # with a reset
                linger = struct.pack("ii", 1, 0)
                writer.get_extra_info("socket").setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, linger
                )

    async def read_slowly(self) -> None:
        request = self._any_request()
        if self.draw.random() < 0.05:
            request = replace(request, number=request.number % 4 * 2, is_long=True)
        async with self._connection(is_narrow=True) as (reader, writer):
            writer.write(self._bytes(request, stream=True))
            await self._pause()
            await self._take_answer(reader, request)

    async def abandon_half_sent(self) -> None:
        async with self._connection() as (_, writer):
            data = self._bytes(self._any_request())
            writer.write(data[: self.draw.randrange(1, len(data))])
            await self._pause()

    async def stall_in_the_header(self) -> None:
        async with self._connection() as (reader, writer):
            request = self._any_request()
            data = self._bytes(request)
            cut = self.draw.randrange(1, data.index(b"\r\n\r\n"))
            writer.write(data[:cut])
            await self._pause()
            writer.write(data[cut:])
            await self._take_answer(reader, request)

    async def stall_in_the_body(self) -> None:
        async with self._connection() as (reader, writer):
            writer.write(self._bytes(self._any_request())[:-5])
            status, body = await read_reply(reader)
            if status != 408 and not is_intended_refusal(status, body):
                self.findings.faults.append(f"a stalled body got {status}")

    def _any_request(self) -> Request:
        return Request(self.draw.randrange(256))

    def _bytes(self, request: Request, stream: bool = False) -> bytes:
        drawn = {
            "stream": stream or self.draw.random() < 0.5,
            "model": self.draw.choice(self.models),
        }
        body = json.dumps(request.fields() | drawn)
        head = f"POST {request.path} HTTP/1.1\r\nx-api-key: {self.key}\r\n"
        return f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()

    async def _pause(self) -> None:
        await asyncio.sleep(self.draw.random() * self.longest_pause)

    @contextlib.asynccontextmanager
    async def _connection(self, is_narrow: bool = False) -> AsyncIterator[Streams]:
        """A narrow one has small buffers at both ends, so the server soon has to wait."""
        plain = socket.socket()
        if is_narrow:
            plain.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
        plain.connect(("127.0.0.1", self.port))
        reader, writer = await asyncio.open_connection(sock=plain, limit=4096)
        try:
            yield reader, writer
        finally:
            writer.transport.abort()

    async def _take_answer(self, reader: asyncio.StreamReader, request: Request) -> None:
        status, body = await read_reply(reader)
        if status == 200 and body.startswith(b"{"):
            replies = [json.loads(body)]
        elif status == 200 and body.endswith(STREAM_END):
            # By lines, since a long wait for a model puts comments right above the first event.
            lines = body.removesuffix(STREAM_END).split(b"\n")
            replies = [json.loads(line[6:]) for line in lines if line.startswith(b"data: ")]
        elif is_intended_refusal(status, body):
            self.findings.counts[f"intended {status}"] += 1
            return await self._pause()
        else:
            return self.findings.faults.append(f"{request} got {status}: {body[-300:]!r}")
        self.findings.counts["answers"] += 1
        self.findings.answers[request].add(digest(replies))


# In the proportions in which they are drawn.
BEHAVIOURS = [
    Client.converse,
    Client.converse,
    Client.disconnect,
    Client.disconnect,
    Client.read_slowly,
    Client.abandon_half_sent,
    Client.stall_in_the_header,
    Client.stall_in_the_body,
]
