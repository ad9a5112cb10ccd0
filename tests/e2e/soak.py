"""Abuses a server of its own, on loopback, for a set time. Exits with 1 if it finds a fault.

    build/venv/bin/python tests/e2e/soak.py --seconds 1200 [-m MODEL.gguf] [more serve flags]

64 clients of 8 tenants disconnect, read slowly and send half a request, while the settings are
reloaded and the pool holds one context. For a quarter as long again, 64 clients of a ninth tenant
join them with the largest inputs. The 64 then use a server whose models are loaded, unloaded,
replaced and removed. A last server gives each finished answer alone.
The build is in $TERND_BUILD_DIR, or else build/.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from pathlib import Path
from statistics import median

from greedy_tenant import (
    BODY_BYTES,
    BOUND_MEBIBYTES,
    greedy_clients,
    is_sanitized,
    largest_requests,
    mebibytes,
)
from harness import BUILD_DIR, PATIENCE_SECONDS, Server, wait_until
from several_models import tight_memory
from soak_clients import BEHAVIOURS, CONTEXT, Client, Findings, digest
from tenants import write_tenants

CLIENTS = 64
TENANTS = [f"t{number}" for number in range(8)]
SLOTS = 6
# A shorter run is still warming up.
SECONDS_TO_JUDGE_MEMORY = 60
MEMORY_TOLERANCE = 0.05
MODELS = ["main", "main", "main", "comes-and-goes", "idles", "large-1", "large-2"]
FIGURES = ["generation_tokens", "prefix_cache_hits", "num_preemptions", "cancellations"]


def write_settings(path: Path, draw: random.Random, **more: object) -> None:
    """Two tenants have limits that their clients reach. The file is replaced in one step."""
    tenants: dict[str, dict[str, object]] = {
        name: {"weight": draw.randint(1, 4)} for name in TENANTS
    }
    tenants["t0"]["limits"] = {"queue_length": draw.randint(0, 1)}
    tenants["t1"]["limits"] = {"concurrent_requests": draw.randint(2, 4)}
    tenants["t2"]["cache_group"] = tenants["t3"]["cache_group"] = draw.choice(["a", "b"])
    new = path.with_suffix(".new")
    write_tenants(new, ops={"admin": True}, greedy={}, **tenants)
    new.write_text(json.dumps(json.loads(new.read_text()) | more))
    new.replace(path)


def list_models(file: Path, large_cache: str, turn: int) -> list[dict[str, object]]:
    """The default is replaced at each turn, and the two large ones do not fit together."""
    small = {"path": str(file), "cache": {"tokens": CONTEXT}}
    large = {"path": str(file), "cache": {"memory": large_cache}, "load": "on_demand"}
    models: list[dict[str, object]] = [
        {"name": "main", "default": True, "engine": {"slots": 2 + turn % 5}, **small},
        {"name": "idles", "load": "on_demand", "idle_unload": 0.05, **small},
        {"name": "large-1", **large},
        {"name": "large-2", **large},
    ]
    return models + ([{"name": "comes-and-goes", **small}] if turn % 2 else [])


@contextlib.contextmanager
def running(folder: Path, flags: Sequence[object], faults: list[str]) -> Iterator[Server]:
    folder.mkdir()
    env = {"TERND_LIMITS_BODY_TIMEOUT": "1", "TERND_LIMITS_HEADER_TIMEOUT": "3600"}
    server = Server(["-t", 1, "-c", CONTEXT, *flags], folder / "log", env, key="key-ops")
    try:
        yield server
    finally:
        if (status := server.stop()) != 0:
            faults.append(f"the server exited with {status}: {server.log()[-4000:]}")
        faults += re.findall(r"error: (?!not reloaded).*", server.log())


def open_sockets(server: Server) -> int:
    count = 0
    for entry in Path(f"/proc/{server.process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += os.readlink(entry).startswith("socket:")
    return count


async def abuse(
    server: Server,
    settings: Path,
    seconds: float,
    seed: int,
    findings: Findings,
    rewrite: Callable[[Path, random.Random], None] = write_settings,
) -> list[float]:
    """Gives the server's memory at each reload. Every behaviour occurs, however short the time."""
    deadline = time.monotonic() + seconds
    memory: list[float] = []

    async def run_client(number: int) -> None:
        draw = random.Random(f"{seed} {number}")
        key = f"key-{TENANTS[number % len(TENANTS)]}"
        client = Client(server.port, key, draw, findings, min(seconds / 4, 3), MODELS)
        behave = BEHAVIOURS[number // len(TENANTS) % len(BEHAVIOURS)]
        while True:
            try:
                await asyncio.wait_for(behave(client), PATIENCE_SECONDS)
            except (OSError, EOFError, ValueError, KeyError) as error:
                return findings.faults.append(f"{behave.__name__}: {error!r}")
            findings.counts[behave.__name__] += 1
            if time.monotonic() > deadline:
                return
            behave = draw.choice(BEHAVIOURS)

    async def keep_reloading() -> None:
        draw = random.Random(seed)
        while not memory or (time.monotonic() < deadline and server.process.poll() is None):
            rewrite(settings, draw)
            if draw.random() < 0.1:
                settings.write_text("tenants: [")
            server.process.send_signal(signal.SIGHUP)
            findings.counts["reloads"] += 1
            memory.append(mebibytes(server))
            await asyncio.sleep(0.5)

    await asyncio.gather(keep_reloading(), *map(run_client, range(CLIENTS)))
    return memory


def abuse_beside_a_greedy_tenant(
    server: Server, settings: Path, seconds: float, seed: int, findings: Findings
) -> None:
    is_full_size = seconds >= SECONDS_TO_JUDGE_MEMORY and not is_sanitized(server)
    requests = largest_requests("key-greedy", CONTEXT, BODY_BYTES if is_full_size else 128 << 10)
    before = mebibytes(server)
    answers = findings.counts["answers"]
    with futures.ThreadPoolExecutor(1) as thread, greedy_clients(server, requests) as replies:
        honest = thread.submit(
            asyncio.run, abuse(server, settings, seconds / 4, seed + 1, findings)
        )
        # A sanitizer makes the greedy requests so costly that the honest clients would need many
        # minutes to finish beside them. There the greedy ones leave once both sides were answered.
        futures.wait([honest], seconds / 4 if is_sanitized(server) else None)
        wait_until(lambda: replies, "a reply to the greedy tenant")
        wait_until(lambda: honest.done() or findings.counts["answers"] > answers, "an answer")
    honest.result()
    for (shape, status), count in replies.items():
        findings.counts["greedy replies"] += count
        if status not in (200, 400, 408, 413, 503):
            findings.faults.append(f"{shape} got {status}")
    growth = mebibytes(server, "VmHWM") - before
    print(f"MiB more at most, with the greedy tenant: {growth:.0f}")
    if is_full_size and growth > BOUND_MEBIBYTES:
        findings.faults.append(f"the greedy tenant took {growth:.0f} MiB")


def copies_loaded(server: Server, model: str) -> int:
    log = server.log()
    return log.count(f" loaded: {model} in ") - log.count(f" unloaded: {model}\n")


def abuse_changing_models(
    folder: Path,
    model: Path,
    flags: Sequence[object],
    seconds: float,
    seed: int,
    findings: Findings,
) -> None:
    reserve, large_cache = tight_memory(model)
    turns = itertools.count()

    def rewrite(path: Path, draw: random.Random) -> None:
        write_settings(path, draw, models=list_models(model, large_cache, next(turns)))

    settings = folder / "models.yaml"
    rewrite(settings, random.Random(seed))
    flags = ["--config", settings, "--reserve-memory", reserve, *flags]
    with running(folder / "changing", flags, findings.faults) as server:
        asyncio.run(abuse(server, settings, seconds, seed + 2, findings, rewrite))
        try:
            check_nothing_is_left(server)
            wait_until(lambda: copies_loaded(server, "idles") == 0, "the idle model to unload")
            wait_until(lambda: copies_loaded(server, "main") == 1, "the old versions to unload")
        except (OSError, AssertionError) as error:
            findings.faults.append(f"after the models changed: {error!r}")
        for event in ("loaded", "unloaded"):
            for name in re.findall(rf"\b{event}: ([\w-]+)", server.log()):
                findings.counts[f"{event} {name}"] += 1


def check_nothing_is_left(server: Server) -> None:
    """Raises an error, or times out, if something is."""

    def held() -> float:
        sequences = [
            server.metric(f"ternd_num_requests_{state}") for state in ("running", "waiting")
        ]
        return sum(sequences) + server.metric("ternd_cache_pages", "in_use")

    wait_until(lambda: held() == 0, "every sequence to end and free its pages")
    wait_until(lambda: open_sockets(server) == 1, "the listener to be the only socket")
    # This needs the whole pool, so it cannot finish if one page is lost.
    server.post("/v1/completions", prompt=[1] * (CONTEXT - 2), max_tokens=2, ignore_eos=True)


def check_memory(memory: list[float], is_judged: bool, faults: list[str]) -> None:
    size = max(len(memory) // 4, 1)
    quarters = [median(memory[start : start + size]) for start in range(0, len(memory), size)][:4]
    print("MiB resident, by quarter:", ", ".join(f"{quarter:.1f}" for quarter in quarters))
    if is_judged and quarters[-1] > quarters[1] * (1 + MEMORY_TOLERANCE):
        faults.append("memory grew from the second quarter to the last")


def check_answers(alone: Server, findings: Findings) -> None:
    for request, digests in findings.answers.items():
        expected = digest([alone.post(request.path, cache_prompt=False, **request.fields())])
        if digests != {expected}:
            findings.faults.append(f"{request} was not always answered as it is alone")


def soak(
    folder: Path, model: Path, seconds: float, seed: int = 1, more_flags: Sequence[object] = ()
) -> Findings:
    flags = ["-m", model, *more_flags]
    findings = Findings()
    settings = folder / "ternd.yaml"
    write_settings(settings, random.Random(seed))
    crowded = ["--config", settings, "-np", SLOTS, "--kv-cache-tokens", CONTEXT, *flags]
    with running(folder / "crowded", crowded, findings.faults) as server:
        memory = asyncio.run(abuse(server, settings, seconds, seed, findings))
        abuse_beside_a_greedy_tenant(server, settings, seconds, seed, findings)
        try:
            check_nothing_is_left(server)
            for name in FIGURES:
                findings.counts[name] = int(server.metric(f"ternd_{name}_total"))
        except (OSError, AssertionError) as error:
            findings.faults.append(f"afterwards: {error!r}")
    check_memory(memory, seconds >= SECONDS_TO_JUDGE_MEMORY, findings.faults)
    abuse_changing_models(folder, model, more_flags, max(seconds / 4, 1), seed, findings)
    with running(folder / "alone", [*flags, "-np", 1], findings.faults) as alone:
        check_answers(alone, findings)
    return findings


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("-m", "--model", type=Path, help="by default, a tiny hybrid one")
    options, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        model = options.model.resolve() if options.model else Path(name) / "tiny.gguf"
        if not options.model:
            subprocess.run(
                [BUILD_DIR / "tests/write_tiny_model", "qwen35", "q8_0", model], check=True
            )
        findings = soak(Path(name), model, options.seconds, options.seed, flags)
    for what, count in sorted(findings.counts.items()):
        print(f"{count:>10}  {what}")
    print("\n".join(findings.faults[:20]) or "No faults.")
    sys.exit(1 if findings.faults else 0)


if __name__ == "__main__":
    main()
