"""Times ik_llama.cpp with its own tools, and finds its best settings."""

import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from programs import Failed, Finished, run
from workload import EIGHT_STREAMS, ONE_STREAM, PREFILL, STREAMS, Job, Speeds

# -thp needs reserved huge pages and does nothing beside -rtr. This gives any setting that reads the
# weights into allocated memory the transparent ones that ternd has.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}

SETTINGS = ["-rtr", "-rtr -mqkv -muge", "-thp -mqkv -muge"]
DEEP_SETTINGS = [
    *(f"{flags} -ctk q8_0 -ctv q8_0" for flags in SETTINGS),
    *(f"-rtr -ctk {kind} -ctv {kind}" for kind in ["f16", "q6_0", "q4_0", "iq4_nl"]),
    "-rtr -ctk q8_KV -ctv q8_0",
]
SWITCHES = {"-rtr", "-thp", "-mqkv", "-muge"}  # to which llama-bench wants a value


def batched_bench_speeds(finished: Finished) -> tuple[float, float]:
    """Of prefill and of decoding, in the last row of llama-batched-bench's table."""
    rows = [line.split("|") for line in finished.stderr.splitlines() if line.startswith("|")]
    cells = dict(zip((name.strip() for name in rows[0]), rows[-1], strict=True))
    return float(cells["S_PP t/s"]), float(cells["S_TG t/s"])


def time_batch(
    folder: Path, job: Job, setting: str, prompt: int, streams: int
) -> tuple[float, float]:
    """This tool gives every row the same token."""
    flags = f"-t {job.threads} -npp {prompt} -ntg {job.tokens} -npl {streams} -fa on {setting}"
    flags += f" -c {streams * (prompt + job.tokens) + 256}"
    program = folder / "llama-batched-bench"
    return batched_bench_speeds(
        run(program, "-m", job.peer_model, *flags.split(), environment=HUGE_PAGES)
    )


def time_alone(folder: Path, job: Job, setting: str, tests: Sequence[str], runs: int) -> Speeds:
    """On random tokens. All but the last run are a warm-up."""
    prompt = job.prompt if PREFILL in tests else 0
    tokens = job.tokens if ONE_STREAM in tests else 0
    flags = f"-t {job.threads} -p {prompt} -n {tokens} -r {runs} -fa 1 -o json"
    flags += "".join(f" {flag} 1" if flag in SWITCHES else f" {flag}" for flag in setting.split())
    program = folder / "llama-bench"
    text = run(program, "-m", job.peer_model, *flags.split(), environment=HUGE_PAGES).stdout
    results = json.loads(text[text.index("[") :])
    return {PREFILL if each["n_prompt"] else ONE_STREAM: each["samples_ts"][-1] for each in results}


def time_setting(folder: Path, job: Job, setting: str, tests: Sequence[str], runs: int) -> Speeds:
    if job.is_deep:
        return dict(zip(job.tests, time_batch(folder, job, setting, job.prompt, 1), strict=True))
    speeds: Speeds = {}
    if PREFILL in tests or ONE_STREAM in tests:
        speeds |= time_alone(folder, job, setting, tests, runs)
    if EIGHT_STREAMS in tests:
        speeds[EIGHT_STREAMS] = time_batch(folder, job, setting, 1, STREAMS)[1]
    return speeds


def best_settings(folder: Path, job: Job, candidates: Sequence[str]) -> dict[str, str]:
    """For each test, from one short trial of each candidate."""
    if len(candidates) == 1:
        return dict.fromkeys(job.tests, candidates[0])
    short = job if job.is_deep else replace(job, tokens=max(1, job.tokens // 2))
    trials: dict[str, Speeds] = {}
    for setting in candidates:
        try:
            trials[setting] = time_setting(folder, short, setting, job.tests, runs=1)
        except Failed as failure:
            print(f"  left out: {failure}", file=sys.stderr)
        else:
            print(f"  {setting}:", *(f"{v:.1f}" for v in trials[setting].values()), file=sys.stderr)
    if not trials:
        raise Failed(f"the peer cannot run {job.peer_model}")
    return {test: max((trials[name][test], name) for name in trials)[1] for test in job.tests}


def time_peer(folder: Path, job: Job, settings: dict[str, str]) -> Speeds:
    """Each test at its own setting."""
    speeds: Speeds = {}
    for setting in dict.fromkeys(settings.values()):
        tests = [test for test in job.tests if settings[test] == setting]
        measured = time_setting(folder, job, setting, tests, runs=2)
        speeds |= {test: measured[test] for test in tests}
    return speeds
