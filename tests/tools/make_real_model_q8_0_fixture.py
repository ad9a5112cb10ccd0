#!/usr/bin/env python3
"""Remakes tests/fixtures/parity/smollm2_135m_q8_0.json.

    tests/tools/make_real_model_q8_0_fixture.py LLAMA_CPP_BIN SmolLM2-135M-Instruct-Q8_0.gguf

It records the log-probabilities that llama.cpp gives, on the file that `ternd pull` converts, to
the tokens of smollm2_135m.json, in their order.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from llama_server import LlamaServer, llama_server

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures" / "parity"


def llama_cpp_logprobs(server: LlamaServer, record: dict[str, Any]) -> Iterator[float]:
    for position, expected in enumerate(record["likeliest"]):
        top = dict(server.likeliest(record["prompt"] + record["reply"][:position], 20))
        # A token that is missing is at most as likely as the last one that is there.
        yield from (top.get(token, min(top.values())) for token, _, _ in expected)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("bin", type=Path)
    parser.add_argument("model", type=Path)
    arguments = parser.parse_args()
    records = json.loads((FIXTURES / "smollm2_135m.json").read_text())
    with llama_server(arguments.bin, arguments.model) as server:
        logprobs = [round(x, 4) for record in records for x in llama_cpp_logprobs(server, record)]
    (FIXTURES / "smollm2_135m_q8_0.json").write_text(json.dumps(logprobs) + "\n")


if __name__ == "__main__":
    main()
