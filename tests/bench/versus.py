#!/usr/bin/env python3
"""Compares ternd's speed with ik_llama.cpp's, and checks ternd's peak memory.

    tests/bench/versus.py build/ternd PATH/TO/ik_llama.cpp/build/bin MODEL.gguf... -t 2

For a file that ik_llama.cpp cannot read, OURS.gguf=THEIRS.gguf gives it another of the same shape.

The two take turns, since a shared machine's speed drifts. Figures are medians over the rounds, in
tokens a second, and a ratio is the median of the rounds' ratios.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

PROMPT_TOKENS = 256
STREAMS = 8
TESTS = [f"{PROMPT_TOKENS}-token prompt", "One stream", f"{STREAMS} streams"]
MB = 10**6
MEMORY_ALLOWANCE = 300 * MB  # beyond the file and the cache in use


@dataclass(frozen=True)
class Job:
    model: Path
    peer_model: Path
    threads: int
    tokens: int  # that each stream generates


@dataclass(frozen=True)
class Finished:
    stdout: str
    stderr: str
    peak_bytes: int


@dataclass(frozen=True)
class TerndRun:
    speeds: list[float]  # in the order of TESTS
    peak_bytes: int
    cache_bytes: int


def run(*arguments: object) -> Finished:
    command = [str(argument) for argument in arguments]
    # A folder of its own, because ik_llama.cpp leaves a log file where it runs.
    with tempfile.TemporaryDirectory() as folder:
        out, err = Path(folder, "stdout"), Path(folder, "stderr")
        with out.open("w") as stdout, err.open("w") as stderr:
            process = subprocess.Popen(command, cwd=folder, stdout=stdout, stderr=stderr)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        result = Finished(out.read_text(), err.read_text(errors="replace"), usage.ru_maxrss * 1024)
    if process.returncode != 0:
        sys.exit(f"{shlex.join(command)} failed:\n{result.stderr[-2000:]}")
    return result


def run_ternd(ternd: Path, job: Job) -> TerndRun:
    flags = f"-t {job.threads} -p {PROMPT_TOKENS} -n {job.tokens} -np {STREAMS} -r 1 --device cpu"
    finished = run(ternd, "bench", "-m", job.model, "--json", *flags.split())
    results = json.loads(finished.stdout)["results"]
    return TerndRun(
        speeds=[result["tokens_per_second"] for result in results],
        peak_bytes=finished.peak_bytes,
        cache_bytes=max(result["cache_bytes"] for result in results),
    )


def batched_bench_speeds(finished: Finished) -> tuple[float, float]:
    """Of prefill and of decoding, in the last row of llama-batched-bench's table."""
    rows = [line.split("|") for line in finished.stderr.splitlines() if line.startswith("|")]
    cells = dict(zip((name.strip() for name in rows[0]), rows[-1], strict=True))
    return float(cells["S_PP t/s"]), float(cells["S_TG t/s"])


def run_peer(folder: Path, job: Job) -> list[float]:
    """With its weights repacked and flash attention, and like ternd after a full warm-up."""
    prompts, tokens = f"{PROMPT_TOKENS},{PROMPT_TOKENS}", f"{job.tokens},{job.tokens}"
    flags = f"-t {job.threads} -p {prompts} -n {tokens} -r 1 -rtr 1 -fa 1 -o json"
    single = json.loads(run(folder / "llama-bench", "-m", job.peer_model, *flags.split()).stdout)
    _, prefill, _, decode = (result["avg_ts"] for result in single)

    flags = f"-t {job.threads} -npp 1 -ntg {tokens} -npl {STREAMS} -rtr -fa on"
    flags += f" -c {STREAMS * (job.tokens + 1) + 256}"
    batched = run(folder / "llama-batched-bench", "-m", job.peer_model, *flags.split())
    return [prefill, decode, batched_bench_speeds(batched)[1]]


def report(job: Job, ours: Sequence[TerndRun], theirs: Sequence[list[float]]) -> None:
    model = job.model
    peer = "ik_llama.cpp" + ("" if job.peer_model == model else f" on {job.peer_model.name}")
    print(f"\n| {model.name} | ternd | {peer} | Ratio | Range of ratios |")
    print("|---|--:|--:|--:|--:|")
    for index, test in enumerate(TESTS):
        our = [each.speeds[index] for each in ours]
        their = [speeds[index] for speeds in theirs]
        ratios = [a / b for a, b in zip(our, their, strict=True)]
        figures = f"{median(our):.1f} | {median(their):.1f} | {median(ratios):.2f}"
        print(f"| {test} | {figures} | {min(ratios):.2f}-{max(ratios):.2f} |")

    peak, cache, size = max(r.peak_bytes for r in ours), ours[0].cache_bytes, model.stat().st_size
    bound = size + cache + MEMORY_ALLOWANCE
    print(
        f"\nternd's peak memory is {peak // MB} MB, {'within' if peak <= bound else 'OVER'} "
        f"{bound // MB} MB (file {size // MB} + cache {cache // MB} + {MEMORY_ALLOWANCE // MB})."
    )


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def existing(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).absolute()


def model_pair(text: str) -> tuple[Path, Path]:
    ours, _, theirs = (text, "", "") if Path(text).exists() else text.partition("=")
    return existing(ours), existing(theirs or ours)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("ternd", type=existing)
    parser.add_argument("peer", type=existing, help="holds llama-bench and llama-batched-bench")
    parser.add_argument("models", type=model_pair, nargs="+", metavar="OURS[=THEIRS]")
    parser.add_argument("-t", "--threads", type=positive, required=True)
    parser.add_argument("-n", "--tokens", type=positive, default=32, help="for each stream (32)")
    parser.add_argument("-r", "--rounds", type=positive, default=5, help="(5)")
    arguments = parser.parse_args()

    for model, peer_model in arguments.models:
        job = Job(model, peer_model, arguments.threads, arguments.tokens)
        ours, theirs = [], []
        for number in range(1, arguments.rounds + 1):
            ours.append(run_ternd(arguments.ternd, job))
            theirs.append(run_peer(arguments.peer, job))
            pairs = (f"{a:.1f}/{b:.1f}" for a, b in zip(ours[-1].speeds, theirs[-1], strict=True))
            print(f"round {number}:", *pairs, file=sys.stderr)
        report(job, ours, theirs)


if __name__ == "__main__":
    main()
