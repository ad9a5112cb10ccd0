"""Schemas as pydantic and zod write them, each with values to try: some valid and some not."""

import datetime
import ipaddress
import uuid
from typing import Annotated, Any, Literal

import pydantic

Case = tuple[dict[str, Any], list[Any]]


def of_type(annotation: Any, *values: Any) -> Case:
    return pydantic.TypeAdapter(annotation).json_schema(), list(values)


def string(pattern: str, format_name: str | None, *values: str) -> Case:
    named = {"format": format_name} if format_name else {}
    return {"type": "string", "pattern": pattern} | named, list(values)


def field(kind: Any, **limits: Any) -> Any:
    return Annotated[kind, pydantic.Field(**limits)]


ZOD_DATE = (
    r"(?:(?:\d\d[2468][048]|\d\d[13579][26]|\d\d0[48]|[02468][048]00|[13579][26]00)-02-29|\d{4}-"
    r"(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)|(?:02)-"
    r"(?:0[1-9]|1\d|2[0-8])))"
)
UUID = "123e4567-e89b-12d3-a456-426614174000"

CASES: dict[str, Case] = {
    "pydantic url": of_type(pydantic.HttpUrl, "https://a.example/b?c=d#e", "no url"),
    "pydantic timedelta": of_type(datetime.timedelta, "P3DT12H30M5S", "3 days"),
    "pydantic date": of_type(datetime.date, "2024-02-29", "2023-02-29"),
    "pydantic uuid": of_type(uuid.UUID, UUID, UUID[1:]),
    "pydantic ipv6": of_type(ipaddress.IPv6Address, "2001:db8::1", "1::2::3"),
    "pydantic secret": of_type(field(pydantic.SecretStr, max_length=5), "a b", "too long"),
    "pydantic code": of_type(field(str, pattern=r"^[A-Z]+-\d+$", max_length=5), "AB-12", "AB-123"),
    "pydantic step": of_type(field(int, multiple_of=15, ge=0, lt=1440), 1425, 1440, 20),
    "pydantic set": of_type(set[Literal["a", "b", "c"]], ["c", "a"], ["a", "a"]),
    "pydantic enum keys": of_type(dict[Literal["a", "b"], bool], {"b": True}, {"c": True}),
    "pydantic pattern keys": of_type(
        dict[Annotated[str, pydantic.Field(pattern="^k", max_length=3)], bool],
        {"k1": True},
        {"k": 1},
        {"k123": True},
    ),
    "pydantic 2.12 decimal": string(r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$", None, "-1.50", "-.", "1e"),
    "pydantic 2.12 short decimal": string(
        r"^(?!^[-+.]*$)[+-]?0*(?:\d{0,3}|(?=[\d.]{1,6}0*$)\d{0,3}\.\d{0,2}0*$)", None, "12.5", "+"
    ),
    "zod 4.4 email": string(
        r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+"
        r"[A-Za-z]{2,}$",
        "email",
        "ada.lovelace+notes@mail.example.org",
        "a..b@example.org",
    ),
    "zod 4.4 datetime": string(
        "^" + ZOD_DATE + r"T(?:(?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?:Z))$",
        "date-time",
        "2024-02-29T23:59:59.5Z",
        "2024-02-29T23:59:59+01:00",
    ),
    "zod 4.4 duration": string(
        r"^P(?:(\d+W)|(?!.*W)(?=\d|T\d)(\d+Y)?(\d+M)?(\d+D)?(T(?=\d)(\d+H)?(\d+M)?"
        r"(\d+([.,]\d+)?S)?)?)$",
        "duration",
        "PT5M",
        "P1DT",
    ),
    "zod 4.4 uuid": string(
        "^([0-9a-fA-F]{8}-[0-9a-fA-F]{4}-[1-8][0-9a-fA-F]{3}-[89abAB][0-9a-fA-F]{3}-[0-9a-fA-F]{12}"
        "|00000000-0000-0000-0000-000000000000|ffffffff-ffff-ffff-ffff-ffffffffffff)$",
        "uuid",
        UUID,
        UUID.replace("-a", "-c"),
    ),
    "zod 4.4 hostname": string(
        r"^(?=.{1,253}\.?$)[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
        r"(?:\.[a-zA-Z0-9](?:[-0-9a-zA-Z]{0,61}[0-9a-zA-Z])?)*\.?$",
        "hostname",
        "a-b.example",
        "a-.example",
    ),
    "zod 4.4 base64": string(
        "^$|^(?:[0-9a-zA-Z+/]{4})*(?:(?:[0-9a-zA-Z+/]{2}==)|(?:[0-9a-zA-Z+/]{3}=))?$",
        "base64",
        "dGVybg==",
        "dGVybg=",
    ),
}
