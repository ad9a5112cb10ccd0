#!/usr/bin/env python3
"""Lists llama-server's flags: their spellings, how many values they take, and their variables.

tests/tools/llama_flags.py LLAMA_CPP_BIN > tests/fixtures/llama_server_flags.txt
"""

import re
import subprocess
import sys
from pathlib import Path

HELP_COLUMN = 40


def describe(entry: str) -> str:
    head = entry.splitlines()[0]
    if head[HELP_COLUMN - 2 : HELP_COLUMN] == "  ":
        head = head[:HELP_COLUMN]
    words = re.sub(r"<[^>]*>", "X", head).split()
    names = [word.rstrip(",") for word in words if word.startswith("-")]
    variables = re.findall(r"\(env: (LLAMA_\w+)\)", entry)
    return " ".join([",".join(names), str(len(words) - len(names)), *variables])


def main() -> None:
    command = [str(Path(sys.argv[1]) / "llama-server"), "--help"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for entry in re.split(r"(?m)^(?=-)", text):
        if re.match(r"--?[A-Za-z]", entry):
            print(describe(entry))


if __name__ == "__main__":
    main()
