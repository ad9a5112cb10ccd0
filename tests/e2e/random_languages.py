"""Seeded regular expressions and grammars, and texts that lie near their edges."""

import json
import random

ALPHABET = 'ab1 _\n"\\é日'
CHARACTERS = ["a", "b", "1", " ", '"', "é", r"\\", r"\n", r"\u65e5"]
CLASSES = [".", r"\d", r"\w", r"\s", r"\W", r"\S", "[ab]", "[^a]", r"[^\s\d]", r"[\w-]", "[ -é]"]
COUNTS = ["*", "+", "?", "*?", "{2}", "{1,}", "{0,2}", "{2,3}?"]


def regex_part(rng: random.Random, depth: int) -> str:
    if depth == 0:
        return rng.choice(rng.choice([CHARACTERS, CLASSES])) + rng.choice(["", rng.choice(COUNTS)])
    first, second = (regex_part(rng, rng.randrange(depth)) for _ in range(2))
    return rng.choice(
        [first + second, f"({first}|{second})", f"(?:{first}){rng.choice(COUNTS)}{second}"]
    )


def regex(rng: random.Random) -> str:
    """Its only $ is an anchor."""
    start = rng.choice(["", "^", "^", f"^(?{rng.choice('=!')}{regex_part(rng, 1)})"])
    return start + regex_part(rng, 3) + rng.choice(["", "$", "$"])


def grammar(rng: random.Random) -> tuple[str, str]:
    """One language in GBNF and in Lark. Its rules recurse on any side, and may be ambiguous."""

    def item(depth: int) -> tuple[str, str]:
        if depth > 0 and rng.random() < 0.25:
            gbnf, lark = (f"({each})" for each in alternatives(depth - 1))
        elif rng.random() < 0.4:
            gbnf = lark = f"r{rng.randrange(3)}"
        else:
            gbnf = lark = json.dumps(rng.choice(ALPHABET), ensure_ascii=False)
        counts = rng.choice(
            [("", "")] * 8 + [("*", "*"), ("+", "+"), ("?", "?"), ("{1,2}", "~1..2")]
        )
        return gbnf + counts[0], lark + counts[1]

    def alternatives(depth: int) -> list[str]:
        rows = [[item(depth) for _ in range(rng.randint(1, 3))] for _ in range(rng.randint(1, 2))]
        return [" | ".join(" ".join(each[i] for each in row) for row in rows) for i in (0, 1)]

    gbnf, lark = "root ::= r0\n", "start: r0\n"
    for number in range(3):
        bodies, way_out = alternatives(1), rng.choice(['"a"', '"b"', ""])
        gbnf += f"r{number} ::= {bodies[0]} | {way_out}\n"
        lark += f"r{number}: {bodies[1]} | {way_out}\n"
    return gbnf, lark


def texts_near(texts: list[str], rng: random.Random, count: int, longest: int = 12) -> list[str]:
    """Each has one small change to one of `texts`, and is short."""
    near = []
    for _ in range(count):
        text = "".join(c if c in ALPHABET else rng.choice(ALPHABET) for c in rng.choice(texts))
        place = rng.randint(0, len(text))
        added = "".join(rng.choices(ALPHABET, k=rng.randint(0, 1)))
        near.append((text[:place] + added + text[place + rng.randint(0, 1) :])[:longest])
    return near
