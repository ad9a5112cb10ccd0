#!/usr/bin/env python3
"""Times Qwen's vision tower on a 1280 x 720 picture, beside llama.cpp's on the same threads.

    tests/bench/tower_speed.py build -t 2 --peer PATH/TO/llama-mtmd-cli

The tower has random weights and four of the 27 layers, at their real sizes. Each program reports
its own time for the tower alone. The peer gets the picture at the 1280 x 704 that ternd makes of
it, since it would round the size up. Its flash attention is off, which in llama.cpp b9079 is
many times faster for heads of 72. The programs take turns, and each one's best round counts.
"""

import argparse
import base64
import io
import re
import tempfile
from pathlib import Path

from PIL import Image
from programs import Failed, existing, positive, run
from responsiveness import Server, serve


def time_ternd(server: Server) -> float:
    def seconds() -> float:
        with server.open("/metrics") as reply:
            series = rb"^ternd_image_encoding_seconds_total\S* (\S+)"
            return sum(map(float, re.findall(series, reply.read(), re.MULTILINE)))

    before = seconds()
    file = io.BytesIO()
    # New noise each time, so that nothing is cached.
    Image.effect_noise((1280, 720), 64).save(file, "PNG")
    url = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
    content = [{"type": "image_url", "image_url": {"url": url}}]
    body = {"messages": [{"role": "user", "content": content}], "max_tokens": 1}
    server.call("/v1/chat/completions", body)
    return seconds() - before


def time_peer(program: Path, flags: list[str], picture: Path, flash: str) -> float:
    flags = [*flags, "--image", str(picture), "-p", "x", "-n", "1", "-fa", flash, "--no-warmup"]
    finished = run(program, *flags, "--chat-template", "chatml")
    if not (found := re.search(r"encoded in (\d+) ms", finished.stdout + finished.stderr)):
        raise Failed(f"{program} did not report its time")
    return int(found[1]) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", type=existing, help="ternd's build folder, with its tests")
    parser.add_argument("--peer", type=existing, action="append", required=True)
    parser.add_argument("--type", default="F16", help="of the matrices: F16, BF16 or Q8_0")
    parser.add_argument("--flash", default="off", help="the peer's -fa")
    parser.add_argument("-t", "--threads", type=positive, default=2)
    parser.add_argument("-r", "--rounds", type=positive, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        model, projector, picture = (Path(folder, name) for name in ("m.gguf", "p.gguf", "p.png"))
        writer = arguments.build / "tests" / "write_tiny_model"
        run(writer, "qwen35", "Q8_0", model, "pictures")
        run(writer, "qwen3vl_merger", arguments.type, projector, "real-width")
        Image.effect_noise((1280, 704), 64).save(picture)

        flags = ["-m", str(model), "--mmproj", str(projector), "-t", str(arguments.threads)]
        times: dict[str, list[float]] = {}
        with serve(str(arguments.build / "ternd"), [*flags, "--device", "cpu"]) as server:
            for _ in range(arguments.rounds):
                times.setdefault("ternd", []).append(time_ternd(server))
                for peer in arguments.peer:
                    seconds = time_peer(peer, flags, picture, arguments.flash)
                    times.setdefault(str(peer), []).append(seconds)

    best = {name: min(rounds) for name, rounds in times.items()}
    for name, seconds in best.items():
        print(f"{seconds:7.2f} s  {name}")
    ours = best.pop("ternd")
    print(f"ternd is {min(best.values()) / ours:.2f} times as fast")


if __name__ == "__main__":
    main()
