"""Kills the daemon while it writes to the disk tier, again and again."""

import functools
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from disk_tier import ask, ask_of_picture, bytes_on_disk, disk_flags, page_files, prompt_of
from harness import PATIENCE_SECONDS, Server

# The tier holds so many first turns, so most kills also come among evictions.
TIER_TURNS = 5


def text_turn(server, conversation, turn):
    return ask(server, prompt_of(conversation, 700 + 100 * turn))


SUBJECTS = {
    "dense": (("llama", "q8_0"), "f16", text_turn),
    "hybrid": (("qwen35", "q8_0"), "turbo3", text_turn),
    "windowed": (("gemma3", "q8_0"), "q8_0", text_turn),
    "pictures": (("qwen35", "q8_0", "pictures"), "f16", ask_of_picture),
}


def kill_while_writing(server, folder, request, pages):
    """Kills it once the request has added so many pages. Gives how many it had added by then."""
    before = set(page_files(folder))

    def added():
        return len(set(page_files(folder)) - before)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(request)  # it may or may not be answered
        deadline = time.monotonic() + PATIENCE_SECONDS
        while added() < pages and time.monotonic() < deadline:
            pass  # a sleep would miss the writes
        server.process.kill()
        server.process.wait()
    assert added() > 0
    return added()


@pytest.mark.parametrize(
    ("subject", "kills"),
    [("hybrid", 3), *(pytest.param(name, 100, marks=pytest.mark.full) for name in SUBJECTS)],
)
def test_replies_equal_cold_ones_after_kills(
    start_server, make_tiny_model, tmp_path, subject, kills
):
    model, cache_type, take_turn = SUBJECTS[subject]
    flags = ("-m", make_tiny_model(*model), "--kv-cache-type", cache_type, "-c", 1024)
    if "pictures" in model:
        flags += ("--mmproj", make_tiny_model("qwen3vl_merger", "f16"))
    cold = start_server(*flags, "-t", 1, "--no-cache-prompt")
    server = start_server(*flags, *disk_flags(tmp_path))
    take_turn(server, 0, 0)
    assert server.stop() == 0
    turn_pages = len(page_files(tmp_path))
    size = max(TIER_TURNS * bytes_on_disk(tmp_path), 1 << 20)

    def start():
        return Server((*flags, *disk_flags(tmp_path, f"{size}B")), tmp_path / "log")

    chance = random.Random(subject)
    interrupted = hits = 0
    for conversation in range(2, 20 * kills):
        server = start()
        try:
            # Of these two conversations, one was cut off and the other has had a whole turn.
            for earlier, turn in [(conversation - 1, 1), (conversation - 2, 2)]:
                cached, reply = take_turn(server, earlier, turn)
                assert (0, reply) == take_turn(cold, earlier, turn)
                hits += cached > 0
            assert server.metric("ternd_cache_disk_damaged_pages_total") == 0
            assert server.metric("ternd_cache_disk_outages_total") == 0
            if interrupted == kills:
                break
            assert server.stop() == 0  # or the kill could come before those turns were written
            server = start()
            request = functools.partial(take_turn, server, conversation, 0)
            pages = chance.randrange(1, turn_pages)
            interrupted += kill_while_writing(server, tmp_path, request, pages) < turn_pages
        finally:
            server.stop()
        assert bytes_on_disk(tmp_path) <= size
    assert interrupted == kills
    assert hits >= kills
