"""Records the ids that SmolLM2's own tokenizer gives to awkward texts. Needs `tokenizers`.

python tests/tools/make_tokenizer_fixture.py SmolLM2-135M-Instruct/tokenizer.json
"""

import argparse
import json
from pathlib import Path

from tokenizers import Tokenizer

FIXTURE = Path(__file__).resolve().parents[1] / "fixtures/tokenizer/smollm2.json"

TEXTS = [
    "",
    "The ferry leaves at 07:45, and it's never late; they'd've told us. DON'T RUN!",
    "Pi is 3.14159265, a mole 6.02e23, and 1,000,000 is 10^6. ½ ² Ⅷ ٣٤ ５６",
    "def mean(xs):\n    if not xs:\n        return None\n\n    return sum(xs) / len(xs)\n",
    'for (int i = 0; i < n; ++i) {\r\n\tout[i] <<= 2;  // "shift"\r\n}\r\n',
    '{"path": "C:\\\\tmp\\\\a.txt", "tags": ["<b>", null], "mail": "a_b@example.org"}',
    " ",
    "  two before,   three between and two after  ",
    "a \n \n\n\t \tb\n   1\n  ",
    "no\u00a0break\u2003em\u3000wide\u2028line\u0085next \u180evowel  \u200bzero",
    " " * 70 + "=" * 70 + "a" * 70,
    "Grüße aus Zürich, ça va? Señor Ødegård",
    "composed \u00e9, decomposed e\u0301, stacked a\u0308\u0304",
    "Привет, мир! Γειά σου. שלום. مرحبا",
    "今天天气很好。ありがとう、감사합니다 สวัสดี नमस्ते",
    "👩\u200d🚀 🇳🇴 👍🏽 ❤\ufe0f 𝒳",
    "bell\x07 null\x00 escape\x1b[0m and th\x04e bytes\x1d without a token",
    "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n",
    "<|im_start <|im_end|><|im_end|> <<|endoftext|>> <repo_name>x<file_sep>",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizer_json")
    tokenizer = Tokenizer.from_file(parser.parse_args().tokenizer_json).compile()
    records = [json.dumps({"text": t, "ids": list(tokenizer.encode(t).ids)}) for t in TEXTS]
    FIXTURE.write_text("[\n" + ",\n".join(records) + "\n]\n")


if __name__ == "__main__":
    main()
