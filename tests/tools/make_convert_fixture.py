"""Records transformers' log-probabilities for the tiny folders. Needs torch and transformers.

PYTHONPATH=tests/e2e python tests/tools/make_convert_fixture.py
"""

import json
import tempfile
from pathlib import Path

import torch
from tiny_folder import VARIANTS, write_tiny_folder
from transformers import AutoModelForCausalLM

FIXTURE = Path(__file__).resolve().parents[1] / "fixtures/convert/transformers.json"
PROMPT = [(7 * position**2 + 3 * position) % 89 for position in range(80)]


def prompt_logprobs(variant: str) -> list[float]:
    """Of each token after the first."""
    with tempfile.TemporaryDirectory() as folder:
        write_tiny_folder(Path(folder), variant)
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        with torch.no_grad():
            rows = model(torch.tensor([PROMPT])).logits[0].log_softmax(-1)
    return [round(rows[index, token].item(), 4) for index, token in enumerate(PROMPT[1:])]


def main() -> None:
    fields = {"prompt": PROMPT} | {variant: prompt_logprobs(variant) for variant in VARIANTS}
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in fields.items()]
    FIXTURE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
