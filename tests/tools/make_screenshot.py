#!/usr/bin/env python3
"""Retakes docs/images/chat.png: the page, with a real model's answer.

build/venv/bin/python tests/tools/make_screenshot.py -hf HuggingFaceTB/SmolLM2-360M-Instruct
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from browser import Browser, find_chromium
from harness import REPOSITORY, Server

QUESTION = "Write a short Python function that tells whether a word is a palindrome."
IMAGE = REPOSITORY / "docs/images/chat.png"


def take(browser: Browser, url: str) -> None:
    browser.emulate(900, 560)
    browser.open(url)
    browser.wait_for_texts("#model:not(:empty)")
    browser.type(QUESTION)
    browser.press("Enter")
    browser.wait_for_texts(".reply:not([aria-busy])")
    height = browser.evaluate("innerHeight + turns.offsetHeight - scroller.offsetHeight")
    browser.emulate(900, height + 1)
    browser.screenshot(IMAGE)


def main() -> None:
    program = find_chromium()
    if not program or len(sys.argv) < 3:
        sys.exit(f"{__doc__}\nIt needs Chromium, and the flags of `ternd serve` for a model.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        server = Server([*sys.argv[1:], "--temp", 0], Path(scratch) / "ternd.log")
        try:
            with Browser(program, Path(scratch)) as browser:
                take(browser, server.url)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
