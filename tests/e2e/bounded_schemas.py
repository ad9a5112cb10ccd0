"""JSON Schemas whose values all have a bounded size: some written out, and more from a seed."""

import random
from typing import Any

Schema = dict[str, Any]


def text(most: int, least: int = 0) -> Schema:
    return {"type": "string", "minLength": least, "maxLength": most}


def record(optional: Schema | None = None, /, **required: Any) -> Schema:
    return {
        "type": "object",
        "properties": (optional or {}) | required,
        "required": list(required),
        "additionalProperties": False,
    }


def array(items: Schema, most: int, least: int = 0) -> Schema:
    return {"type": "array", "items": items, "minItems": least, "maxItems": most}


WRITTEN: list[Schema] = [
    record(),
    text(3, 3),
    {"type": "number"},
    record(id={"type": "integer"}, ok={"type": "boolean"}, nothing={"type": "null"}),
    record(p={"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.001}),
    record(big={"type": "integer", "minimum": 2**63 - 9, "maximum": 2**63 - 1}),
    record(**{'qu"o\\te': text(2), "日本語": text(2), "": {"const": {"a": [1, 2.5, None]}}}),
    record(tag={"enum": ["</tool_call>", "<think>", "<|im_end|>", "a\nb"]}),
    record(**{name: {"type": "string", "format": name} for name in ("date", "uuid", "ipv4")}),
    record(when={"type": "string", "format": "date-time"}),
    {"type": "array", "prefixItems": [text(2), {"const": 1}], "items": False, "minItems": 2},
    {"type": ["string", "integer", "null"], "maxLength": 4, "minimum": -3, "maximum": 3},
    {"allOf": [record(n={"type": "integer", "minimum": 5}), {"properties": {"n": {"maximum": 6}}}]},
    {"oneOf": [record(kind={"const": "a"}, v=text(3)), record(kind={"const": "b"}), text(1)]},
    {"type": "integer", "anyOf": [{"maximum": -1000}, {"minimum": 7, "maximum": 8}]},
    record(a={"$ref": "#/$defs/point"}, b=array({"$ref": "#/$defs/point"}, 2))
    | {"$defs": {"point": record(x={"type": "number", "minimum": -1, "maximum": 1})}},
    # Not bounded, but at each level it ends more often than it goes on.
    record(next={"anyOf": [{"$ref": "#"}, {"enum": [None, 0, 1, 2, True, "end"]}]}),
]


def drawn(rng: random.Random, depth: int) -> Schema:
    low = rng.randint(-500, 500)
    least = rng.randint(0, 2)
    if depth == 0:
        scalars: list[Schema] = [
            text(least + rng.randint(0, 9), least),
            {"type": "integer", "minimum": low, "exclusiveMaximum": low + rng.randint(1, 300)},
            {"type": "number", "minimum": low / 8, "maximum": low / 8 + rng.choice([0.125, 40])},
            {"enum": rng.sample(["red", "re", "é", 1, 10, -2.5, True, None, []], 3)},
            {"type": "boolean"},
        ]
        return rng.choice(scalars)
    parts = [drawn(rng, rng.randrange(depth)) for _ in range(4)]
    return rng.choice(
        [
            record({"a": parts[0], "ab": parts[1]}, b=parts[2]),
            record(name=parts[0], value=parts[1]),
            array(parts[0], least + 2, least),
            {"anyOf": parts[:3]},
        ]
    )


BOUNDED_SCHEMAS = WRITTEN + [drawn(random.Random(seed), 3) for seed in range(43)]
